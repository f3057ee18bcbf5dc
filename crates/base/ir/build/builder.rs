//! Generates what the rewriter needs of each row: how its operands are typed, and its function in the typed builder.

use std::fmt::Write;

use tenrace_rules::{AttrDecl, Row, Table, variant_name};

/// Rust source of the module `tf`.
pub fn generate(table: &Table) -> String {
    let mut out = String::new();
    for row in &table.rows {
        let is_typed = row.has("returns") || row.results.is_empty();
        // `Rewriter::tensor` builds constants.
        let is_buildable = is_typed && !row.has("regions") && row.name != "tf.Const" && !row.name.contains('>');
        if is_buildable && let Some(name) = row.name.strip_prefix("tf.") {
            out += &function(row, name, &takes(row));
        }
    }
    out
}

/// How each operand of the row is typed.
pub fn takes(row: &Row) -> Vec<&str> {
    match row.text("takes") {
        Some(operands) => operands.split_whitespace().collect(),
        None => undeclared_takes(row),
    }
}

/// For a row without `takes`. The operands of an elementwise op have one type, but for a condition. Any other op that
/// returns `T`, as XLA's do, has it from its first operand.
fn undeclared_takes(row: &Row) -> Vec<&'static str> {
    let mut takes = Vec::new();
    for (place, (name, is_variadic)) in row.operands.iter().enumerate() {
        let is_data = if row.has("elementwise") {
            name != "condition"
        } else {
            place == 0 && !is_variadic && row.text("returns") == Some("T")
        };
        takes.push(if is_data { "T" } else { "-" });
    }
    takes
}

/// The function for one op, and the methods for its optional attributes.
fn function(row: &Row, name: &str, takes: &[&str]) -> String {
    let mut parameters = String::new();
    let mut calls = String::new();
    for (operand, is_variadic) in &row.operands {
        let operand = identifier(operand);
        if *is_variadic {
            let _ = write!(parameters, "{operand}: impl IntoIterator<Item: Into<Operand>>, ");
            let _ = write!(calls, ".operands({operand})");
        } else {
            let _ = write!(parameters, "{operand}: impl Into<Operand>, ");
            let _ = write!(calls, ".operand({operand})");
        }
    }
    let mut methods = String::new();
    for attr in &row.attrs {
        let Some(Setting { parameter, call }) = setting(row, attr, takes) else { continue };
        if attr.default.is_none() {
            let _ = write!(parameters, "{parameter}, ");
            calls += &call;
        } else {
            let method = identifier(&attr.name);
            let _ = writeln!(methods, "#[inline] pub fn {method}(self, {parameter}) -> Self {{ self{call} }}");
        }
    }
    let results = match &row.results[..] {
        [(_, false)] => "Value".to_owned(),
        ports if ports.iter().any(|(_, is_variadic)| *is_variadic) => "Vec<Value>".to_owned(),
        ports => format!("[Value; {}]", ports.len()),
    };
    let draft = if methods.is_empty() { format!("Draft<{results}>") } else { format!("Draft<{results}, {name}>") };
    let mut out = format!(
        "/// `tf.{name}`.\n#[inline] pub fn {name}({parameters}) -> {draft} {{ Draft::new(Kind::{}){calls} }}\n",
        variant_name(&row.name)
    );
    if !methods.is_empty() {
        let _ = writeln!(out, "/// The options of `tf.{name}`.\npub enum {name} {{}}\nimpl {draft} {{\n{methods}}}");
    }
    out
}

/// How a caller gives an attribute: as this parameter, which this call of a method of `Draft` passes on.
struct Setting {
    parameter: String,
    call: String,
}

/// `None` for a derived attribute that the caller has no say in.
fn setting(row: &Row, attr: &AttrDecl, takes: &[&str]) -> Option<Setting> {
    let name = identifier(&attr.name);
    let ty = match attr.ty.as_str() {
        "derived" => open_result_attr(row, &attr.name, takes)?,
        "bool" => "bool",
        "int" => "i64",
        "ints" => "Vec<i64>",
        "float" => "f64",
        "floats" => "Vec<f64>",
        "str" | "func" => "&str",
        "strs" => "Vec<String>",
        "dtype" => "DType",
        "dtypes" => "Vec<DType>",
        "shape" => "Option<Vec<usize>>",
        _ => "Attr",
    };
    let value = match attr.ty.as_str() {
        "func" => format!("Attr::Symbol({name}.into())"),
        "shape" => format!("Attr::Shape({name})"),
        _ => name.clone(),
    };
    let method = if attr.is_derived() { "derived" } else { "attr" };
    Some(Setting { parameter: format!("{name}: {ty}"), call: format!(".{method}({:?}, {value})", attr.name) })
}

/// The Rust type of the attribute `name`, if it counts or types results and no operand decides it.
fn open_result_attr(row: &Row, name: &str, takes: &[&str]) -> Option<&'static str> {
    if takes.iter().any(|entry| entry.split(['*', '.']).any(|word| word == name)) {
        return None;
    }
    for (entry, (_, is_variadic)) in row.text("returns")?.split_whitespace().zip(&row.results) {
        match entry.trim_end_matches('&').split_once('*') {
            Some((counter, _)) if counter == name => return Some("usize"),
            Some((_, ty)) if ty == name => return Some("DType"),
            None if entry.trim_end_matches('&') == name => {
                return Some(if *is_variadic { "Vec<DType>" } else { "DType" });
            }
            _ => {}
        }
    }
    None
}

/// The name of an operand or an attribute in Rust. A capital is lowered, and a keyword gets an underscore.
fn identifier(name: &str) -> String {
    let name = name.to_lowercase();
    if matches!(name.as_str(), "ref" | "type") { name + "_" } else { name }
}
