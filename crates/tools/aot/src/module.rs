//! The Rust module. It has no inner attribute, so that `include!` can take it.

use crate::BANNER;
use crate::interface::{ALIGNMENT, FIRST_CHECK, Interface, Parameter, fill};
use crate::open::SizeParameter;

pub(crate) fn text(interface: &Interface) -> String {
    let (parameters, has_state) = (&interface.parameters, interface.state_bytes > 0);
    let shape = |it: &Parameter| {
        let (upper, rank) = (it.identifier.to_ascii_uppercase(), it.shape.len());
        format!(
            "\n    // {:?}\n    /// The shape of `{}`.\n    pub const {upper}_SHAPE: [usize; {rank}] = {:?};\n",
            it.description, it.identifier, it.shape
        )
    };
    let declare = |it: &Parameter| {
        let mutable = if it.is_output { "mut " } else { "" };
        let length = if it.open_shape.is_some() { String::new() } else { format!("; {}", it.count) };
        format!("        {}: &{mutable}[{}{length}],\n", it.identifier, it.rust_type)
    };
    let declared = parameters.iter().map(declare).chain(has_state.then(|| "        state: &mut State,\n".to_owned()));
    let declared_sizes =
        String::from_iter(interface.sizes.iter().map(|it| format!("        {}: usize,\n", it.identifier)));
    let declared = [declared_sizes.clone()].into_iter().chain(declared);
    let size_names = interface.sizes.iter().map(|it| &*it.identifier);
    let arguments = size_names.clone().chain(parameters.iter().map(|it| &*it.identifier));
    let arguments = arguments.chain(has_state.then_some("state"));
    let size_arguments = Vec::from_iter(size_names).join(", ");

    let mut shape_functions = String::new();
    let mut length_checks = String::new();
    for it in parameters {
        let Some(axes) = &it.open_shape else { continue };
        let (id, rank) = (&it.identifier, axes.len());
        let sizes = Vec::from_iter(axes.iter().map(|size| format!("({size}) as usize"))).join(", ");
        shape_functions += &format!(
            "    /// The shape of `{id}` in a call with these sizes, if they are in range.\n    \
             pub fn {id}_shape(\n{declared_sizes}    ) -> Result<[usize; {rank}], Error> {{\n        \
             let sizes = sizes({size_arguments})?;\n        Ok([{sizes}])\n    }}\n\n"
        );
        let per_element = it.count / it.shape.iter().product::<usize>().max(1);
        length_checks += &format!(
            "        let length = {id}_shape({size_arguments})?.iter().product::<usize>() * {per_element};\n        \
             assert_eq!({id}.len(), length, \"{id} has another length than its shape\");\n"
        );
    }
    let refuse = |tests: &[String]| {
        String::from_iter(
            tests
                .iter()
                .map(|it| format!("        if {it} {{\n            return Err(Error::BAD_SIZES);\n        }}\n")),
        )
    };
    let symbols = Vec::from_iter(interface.sizes.iter().map(|size| format!("({}) as i64", size.symbol_value())));
    let table = interface.table(
        |it| format!("{}.as_{}ptr() as *const u8", it.identifier, if it.is_output { "mut_" } else { "" }),
        |offset| format!("state.0.as_ptr().cast::<u8>().add({offset})"),
        "symbols.as_ptr().cast()".to_owned(),
        |offset| format!("base.add({offset})"),
    );
    let arm = |(code, message): (usize, &String)| format!("                {code} => {message:?},\n");
    let values = [
        ("BANNER", BANNER.to_owned()),
        ("name", interface.name.clone()),
        ("SIGNATURE", format!("{:?}", interface.signature)),
        ("TARGET", interface.target.clone()),
        ("ALIGNMENT", ALIGNMENT.to_string()),
        ("SCRATCH", interface.scratch_bytes.to_string()),
        ("TEAM_WORDS", (interface.team_bytes / size_of::<u64>()).to_string()),
        ("STATE", interface.state_bytes.to_string()),
        ("NEXT_STATE", interface.next_state.to_string()),
        ("INITIAL", interface.initial_state.len().to_string()),
        ("SHAPES", parameters.iter().map(shape).collect()),
        ("MESSAGES", (FIRST_CHECK..).zip(&interface.messages).map(arm).collect()),
        ("BAD_SIZES", interface.bad_sizes_code().to_string()),
        ("SIZE_COUNT", interface.sizes.len().to_string()),
        ("SIZE_PARAMETERS", declared_sizes),
        ("SIZE_ARGUMENTS", size_arguments),
        ("RANGE_CHECKS", refuse(&Vec::from_iter(interface.sizes.iter().map(SizeParameter::is_refused)))),
        ("CONFLICT_CHECKS", refuse(&interface.conflicts)),
        ("SYMBOLS", symbols.join(", ")),
        ("SHAPE_FUNCTIONS", shape_functions),
        ("LENGTH_CHECKS", length_checks),
        ("PARAMETERS", declared.collect()),
        ("ARGUMENTS", arguments.map(|argument| format!("{argument}, ")).collect()),
        ("TABLE", table.iter().map(|entry| format!("                {entry},\n")).collect()),
    ];
    fill(include_str!("module.rs.in"), interface, &values)
}
