//! The operators whose names start with STABLEHLO_, as ops of StableHLO. Their options have the names of its attributes.

use tenrace_ir::{Attr, NewOp};
use tenrace_tensor::Result;

use super::item;
use crate::tflite::flat::{Table, Ty};

pub const PREFIX: &str = "STABLEHLO_";

/// The options that are enumerations: the field, the attribute, and the name of each value.
const ENUMERATIONS: [(&str, &str, &[&str]); 3] = [
    ("comparison_direction", "comparison_direction", &["EQ", "NE", "GE", "GT", "LE", "LT"]),
    ("compare_type", "compare_type", &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]),
    ("algorithm", "rng_algorithm", &["DEFAULT", "PHILOX", "THREE_FRY"]),
];

/// The op `name`, without operands and results, and the subgraph of each of its regions.
pub fn op(name: &str, options: Option<Table>) -> Result<(NewOp, Vec<i64>)> {
    let mut new = NewOp::named(&format!("stablehlo.{}", name.to_lowercase()), &[], Vec::new());
    let mut subgraphs = Vec::new();
    let Some(options) = options else { return Ok((new, subgraphs)) };
    for field in options.fields() {
        let name = field.name;
        if let Some(&(_, attr, words)) = ENUMERATIONS.iter().find(|(own, ..)| *own == name) {
            new.attrs.set(attr, item(words, options.int(name)?, name)?);
            continue;
        }
        match field.ty {
            Ty::Ints(..) if name.contains("subgraph") => subgraphs.extend(options.ints(name)?),
            _ if name.contains("subgraph") => subgraphs.push(options.int(name)?),
            Ty::Ints(..) => new.attrs.set(name, options.ints(name)?),
            Ty::Bool => new.attrs.set(name, Attr::Bool(options.int(name)? != 0)),
            Ty::Str => new.attrs.set(name, options.text(name)?),
            _ => new.attrs.set(name, options.int(name)?),
        }
    }
    Ok((new, subgraphs))
}
