//! Turns the op tables and rules into Rust.

mod amd64;
mod arm64;
mod armv7;
mod tables;
mod wasm;

use tenrace_rules::{Result, Row, compile, read_table, variant_name, write_output};

/// Every trait that a row may have.
const TRAITS: &[&str] = &[
    "on",
    "result",
    "commutative",
    "traps",
    "reads",
    "writes",
    "control",
    "constant",
    "inline",
    "sinks",
    "code",
    "a32",
    "a64",
    "avx2",
    "avx512",
    "wasm",
    "early",
    "temporary",
    "convention",
];

/// The traits that give an op its `Role`. An op with none of them is pure.
const ROLES: [&str; 6] = ["traps", "reads", "writes", "control", "constant", "inline"];

fn main() -> Result<()> {
    let table = read_table(&["ops/generic.ops", "ops/amd64.ops", "ops/arm64.ops", "ops/armv7.ops", "ops/wasm.ops"])?;
    let infos = table.rows.iter().map(op_info).collect::<Result<String>>()?;
    write_output("ops.rs", &format!("{}static INFOS: &[OpInfo] = &[\n{infos}];\n", table.kind_enum()))?;
    compile(&table, &["rules/generic.rules"], "simplify")?;
    compile(&table, &["rules/split.rules"], "split")?;

    compile(&table, &["rules/amd64.rules"], "select")?;
    let avx2 = amd64::tables(&table, "avx2")?;
    let avx512 = amd64::tables(&table, "avx512")?;
    write_output("amd64.rs", &(avx2 + &avx512))?;

    compile(&table, &["rules/arm64.rules"], "select_arm64")?;
    write_output("arm64.rs", &arm64::tables(&table)?)?;

    compile(&table, &["rules/dec64.rules"], "dec64")?;
    compile(&table, &["rules/armv7.rules"], "select_a32")?;
    write_output("armv7.rs", &armv7::tables(&table)?)?;

    compile(&table, &["rules/wasm.rules"], "select_wasm")?;
    write_output("wasm.rs", &wasm::encoder(&table)?)
}

/// The Rust source of the row's `OpInfo`.
fn op_info(row: &Row) -> Result<String> {
    row.check_traits(TRAITS)?;
    if row.attrs.len() > 3 {
        return Err(row.position.error("an op has room for three attributes"));
    }
    let (operands, variadic) = row.arity();
    let attrs: Vec<&str> = row.attrs.iter().map(|attr| attr.name.as_str()).collect();
    let operand_types = operand_types(row)?;
    let result = result_type(row);
    let role = role(row)?;
    let commutative = row.has("commutative");
    let sinks = row.has("sinks");
    Ok(format!(
        "OpInfo {{ operands: {operands}, variadic: {variadic}, attrs: &{attrs:?}, operand_types: {operand_types}, \
         result: ResultType::{result}, role: Role::{role}, commutative: {commutative}, sinks: {sinks} }},\n"
    ))
}

/// The types in the set that the row names with `on=`.
fn operand_types(row: &Row) -> Result<String> {
    let names: &[&str] = match row.text("on") {
        None => &[],
        Some("any") => &["I64", "Ptr", "Flag", "F32x", "F64x", "I32x", "Mask"],
        Some("integer") => &["I64", "Ptr", "I32x"],
        Some("scalar") => &["I64", "Ptr"],
        Some("vector") => &["F32x", "F64x", "I32x"],
        Some("words") => &["F32x", "I32x"],
        Some("pointer") => &["Ptr"],
        Some("flag") => &["Flag"],
        Some("float") => &["F32x", "F64x"],
        Some("single") => &["F32x"],
        Some("double") => &["F64x"],
        Some("halves") => &["I16x"],
        Some("lanes") => &["I32x"],
        Some("mask") => &["Mask"],
        Some(other) => return Err(row.position.error(format!("`{other}` is not a set of types"))),
    };
    let types: Vec<String> = names.iter().map(|name| format!("Ty::{name}")).collect();
    Ok(tables::slice(&types))
}

/// The row's variant of `ResultType`.
fn result_type(row: &Row) -> String {
    match row.text("result") {
        None => "First".into(),
        Some(word @ ("none" | "condition" | "last")) => variant_name(word),
        Some(ty) => format!("Is(Ty::{ty})"),
    }
}

/// The row's variant of `Role`.
fn role(row: &Row) -> Result<String> {
    let roles: Vec<&str> = ROLES.into_iter().filter(|role| row.has(role)).collect();
    match roles[..] {
        [] => Ok("Pure".into()),
        [role] => Ok(variant_name(role)),
        [first, second, ..] => Err(row.position.error(format!("`{second}` contradicts `{first}`"))),
    }
}
