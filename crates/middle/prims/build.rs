//! Generates `Prim`, the typed view of the core's rows, and compiles the builder's rules.

use std::fmt::Write;

use tenrace_rules::{Result, Row, Table, variant_name};

fn main() -> Result<()> {
    let table = tenrace_rules::read_table(&[std::env::var("DEP_TENRACE_IR_OPS").unwrap_or_default()])?;
    tenrace_rules::compile(&table, &["rules"], "simplify")?;
    tenrace_rules::write_output("prim.rs", &prim(&table)?)
}

fn prim(table: &Table) -> Result<String> {
    let (mut variants, mut readers, mut writers, mut kinds) = <(String, String, String, String)>::default();
    for row in &table.rows {
        let Some(variant) = row.name.strip_prefix("core.").map(variant_name) else { continue };
        let (mut fields, mut reads, mut names, mut attrs) =
            (String::new(), String::new(), String::new(), String::new());
        for attr in &row.attrs {
            let (name, ty) = (&attr.name, &attr.ty);
            let _ = write!(fields, "{name}: {}, ", rust_type(row, ty)?);
            let _ = write!(reads, "{name}: read_{ty}(attrs.get({name:?})?)?, ");
            let _ = write!(names, "{name}, ");
            let _ = write!(attrs, "({name:?}, Attr::from({name})), ");
        }
        let braced = |text: String| if text.is_empty() { text } else { format!(" {{ {text}}}") };
        let _ =
            writeln!(variants, "#[doc = {:?}] {variant}{},", format!("`{}`. {}", row.name, row.doc), braced(fields));
        let rest = if row.attrs.is_empty() { "" } else { " { .. }" };
        let _ = writeln!(kinds, "Prim::{variant}{rest} => Kind::Core{variant},");
        let _ = writeln!(readers, "Kind::Core{variant} => Prim::{variant}{},", braced(reads));
        let _ = writeln!(writers, "Prim::{variant}{} => (Kind::Core{variant}, vec![{attrs}]),", braced(names));
    }
    Ok(format!(
        "/// A core op with its attributes.\n#[derive(Clone, Debug, PartialEq, Eq, Hash)]\npub enum Prim {{\n{variants}}}\n\
         impl Prim {{\n/// The primitive that a kind and attributes stand for, if they are well formed.\n\
         pub fn from_parts(kind: Kind, attrs: &Attrs) -> Option<Prim> {{ Some(match kind {{\n{readers}_ => return None }}) }}\n\
         /// Its row in the op table.\npub fn kind(&self) -> Kind {{ match self {{\n{kinds}}} }}\n\
         /// The kind and attributes that stand for this in a graph.\n\
         pub fn into_parts(self) -> (Kind, Attrs) {{ let (kind, attrs) = match self {{\n{writers}}};\n\
         (kind, attrs.into_iter().collect()) }}\n}}\n"
    ))
}

fn rust_type(row: &Row, ty: &str) -> Result<&'static str> {
    Ok(match ty {
        "dim" => "usize",
        "int" => "i64",
        "dims" => "Vec<usize>",
        "ints" => "Vec<i64>",
        "str" => "String",
        "dtype" => "DType",
        "tensor" => "Tensor",
        "combine" => "Combine",
        _ => return Err(row.position.error(format!("a core attribute cannot have the type {ty}"))),
    })
}
