//! Compiles the rows of `ops/wasm.ops` to calls of `wasm_encoder`, whose methods have the instructions' names.

use tenrace_rules::{Result, Row, Table, variant_name};

/// The Rust source of `encode`.
pub fn encoder(table: &Table) -> Result<String> {
    let mut arms = String::new();
    for row in table.rows.iter().filter(|row| !row.has("inline")) {
        let Some(name) = row.name.strip_prefix("wasm.") else { continue };
        let mut immediates = Some(immediates(row)?);
        let call = |instruction| format!(".{instruction}({})", immediates.take().unwrap_or_default());
        let calls = String::from_iter(row.text("wasm").unwrap_or(name).split(' ').map(call));
        arms += &format!("Kind::{} => sink{calls},\n", variant_name(&row.name));
    }
    Ok(format!(
        "/// Writes the instructions of `inst`, whose operands are on the stack. Says whether it is an op of this back end.\n\
         fn encode(sink: &mut InstructionSink, inst: &Inst, access: MemArg) -> bool {{\n\
         match inst.kind {{\n{arms}_ => return false,\n}};\ntrue\n}}\n"
    ))
}

/// The Rust source of the arguments of the row's first instruction.
fn immediates(row: &Row) -> Result<String> {
    let access = row.operands.first().is_some_and(|(name, _)| name == "at").then_some("access");
    let own = match Vec::from_iter(row.attrs.iter().map(|attr| attr.name.as_str()))[..] {
        [] => None,
        ["lane"] => Some("inst.attrs[0] as u8"),
        ["size", "order"] => Some("shuffled_bytes(inst.attrs[0], inst.attrs[1])"),
        _ => return Err(row.position.error("no instruction takes these attributes")),
    };
    Ok(Vec::from_iter(access.into_iter().chain(own)).join(", "))
}
