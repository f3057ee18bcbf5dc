//! The C header.

use crate::BANNER;
use crate::interface::{ALIGNMENT, FIRST_CHECK, Interface, Parameter, fill};

pub(crate) fn text(interface: &Interface) -> String {
    let Interface { name, parameters, .. } = interface;
    let (upper, has_state) = (name.to_ascii_uppercase(), interface.state_bytes > 0);
    let shape = |it: &Parameter| {
        let prefix = format!("#define {upper}_{}", it.identifier.to_ascii_uppercase());
        // C has no empty initialiser.
        let sizes = if it.shape.is_empty() { &[1] } else { &it.shape[..] };
        let sizes = Vec::from_iter(sizes.iter().map(usize::to_string)).join(", ");
        let (about, count, rank) = (quoted(&it.description), it.count, it.shape.len());
        format!("/* {about} */\n{prefix}_COUNT {count}\n{prefix}_RANK {rank}\n{prefix}_SHAPE {{{sizes}}}\n")
    };
    let declare =
        |it: &Parameter| format!("    {}{} *{},\n", if it.is_output { "" } else { "const " }, it.c_type, it.identifier);
    let declared = parameters.iter().map(declare).chain(has_state.then(|| format!("    {name}_state *state,\n")));
    let declared_sizes = String::from_iter(interface.sizes.iter().map(|it| format!("    size_t {},\n", it.identifier)));
    let declared = [declared_sizes.clone()].into_iter().chain(declared);
    let size_names = interface.sizes.iter().map(|it| &*it.identifier);
    let arguments = size_names.clone().chain(parameters.iter().map(|it| &*it.identifier));
    let arguments = arguments.chain(has_state.then_some("state"));
    let size_arguments = String::from_iter(size_names.map(|size| format!("{size}, ")));
    let shape_function = |it: &Parameter| {
        let axes = it.open_shape.as_ref().filter(|_| it.is_output)?;
        let stores = axes.iter().enumerate().map(|(axis, size)| format!("    shape[{axis}] = (size_t)({size});\n"));
        Some(format!(
            "/* Gives the shape of {id} in a call with these sizes, if they are in range. */\n\
             static inline int {name}_{id}_shape(\n{declared_sizes}    size_t shape[{rank}]) {{\n    \
             int64_t sizes[{count}];\n    if (!{name}_sizes({size_arguments}sizes)) return {upper}_BAD_SIZES;\n\
             {stores}    return {upper}_OK;\n}}\n\n",
            id = it.identifier,
            rank = axes.len(),
            count = interface.sizes.len(),
            stores = String::from_iter(stores),
        ))
    };
    let mut size_checks = String::new();
    for (number, size) in interface.sizes.iter().enumerate() {
        size_checks += &format!("    if ({}) return false;\n", size.is_refused());
        size_checks += &format!("    sizes[{number}] = (int64_t)({});\n", size.symbol_value());
    }
    size_checks.extend(interface.conflicts.iter().map(|conflict| format!("    if ({conflict}) return false;\n")));
    let narrowed = (0..interface.sizes.len()).map(|number| format!("(int32_t)sizes[{number}]"));
    let table = interface.table(
        |it| format!("{}{}", if it.is_output { "" } else { "(void *)(uintptr_t)" }, it.identifier),
        |offset| format!("(char *)state + {offset}"),
        "symbols".to_owned(),
        |offset| format!("base + {offset}"),
    );
    let case = |(code, message): (usize, &String)| format!("    case {code}: return {};\n", quoted(message));
    let values = [
        ("BANNER", BANNER.to_owned()),
        ("name", name.clone()),
        ("NAME", upper.clone()),
        ("SIGNATURE", quoted(&interface.signature)),
        ("TARGET", interface.target.clone()),
        ("ALIGNMENT", ALIGNMENT.to_string()),
        ("SCRATCH", interface.scratch_bytes.to_string()),
        ("TEAM_WORDS", (interface.team_bytes / size_of::<u64>()).to_string()),
        ("STATE", interface.state_bytes.to_string()),
        ("NEXT_STATE", interface.next_state.to_string()),
        ("INITIAL", interface.initial_state.len().to_string()),
        ("SHAPES", parameters.iter().map(shape).collect()),
        ("FIRST_CHECK", FIRST_CHECK.to_string()),
        ("CODE_COUNT", (FIRST_CHECK + interface.messages.len()).to_string()),
        ("MESSAGES", (FIRST_CHECK..).zip(&interface.messages).map(case).collect()),
        ("BAD_SIZES", interface.bad_sizes_code().to_string()),
        ("SIZE_COUNT", interface.sizes.len().to_string()),
        ("SIZE_PARAMETERS", declared_sizes.clone()),
        ("SIZE_ARGUMENTS", size_arguments.clone()),
        ("SIZE_CHECKS", size_checks),
        ("SYMBOLS", Vec::from_iter(narrowed).join(", ")),
        ("SHAPE_FUNCTIONS", parameters.iter().filter_map(shape_function).collect()),
        ("PARAMETERS", declared.collect()),
        ("ARGUMENTS", arguments.map(|argument| format!("{argument}, ")).collect()),
        ("TABLE", table.iter().map(|entry| format!("        {entry},\n")).collect()),
    ];
    fill(include_str!("header.h.in"), interface, &values)
}

/// A string literal that can also stand in a comment: it has no asterisk, trigraph or line break.
fn quoted(text: &str) -> String {
    let mut literal = String::from('"');
    for byte in text.bytes() {
        match byte {
            b'?' if literal.ends_with('?') => literal.push_str("\\077"),
            b' '..=b'~' if !b"\"\\*".contains(&byte) => literal.push(byte.into()),
            _ => literal.push_str(&format!("\\{byte:03o}")),
        }
    }
    literal + "\""
}
