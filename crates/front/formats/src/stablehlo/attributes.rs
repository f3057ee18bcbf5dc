//! The attributes of a StableHLO op in the flat form that VHLO has, and in the types that an `hlo` row declares.
//!
//! Text groups some attributes and spells others as enumerations:
//!
//! | in text | flat |
//! | --- | --- |
//! | `#stablehlo<comparison_direction GE>` | `"GE"` |
//! | `#stablehlo.gather<offset_dims = [1], index_vector_dim = 1>` | `offset_dims = [1]` and `index_vector_dim = 1` |
//! | `#stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>` | `input_batch_dimension = 0`, and eight more |

use tenrace_ir::{Attr, AttrType, Attrs, Kind};
use tenrace_tensor::{DType, Error, Result};

/// The attributes that cannot change an answer by more than rounding. Products and functions always have the full
/// precision of their type, and every sort is stable.
#[rustfmt::skip]
const HINTS: &[&str] = &[
    "precision_config", "algorithm", "accumulation_type", "allow_imprecise_accumulation", "num_primitive_operations",
    "lhs_precision_type", "rhs_precision_type", "lhs_component_count", "rhs_component_count", "result_accuracy",
    "indices_are_sorted", "unique_indices", "is_stable", "known_expanding_dimensions", "known_nonexpanding_dimensions",
];

const GROUPS: [&str; 3] = ["dimension_numbers", "dot_dimension_numbers", "scatter_dimension_numbers"];

/// For each operand and the result of a convolution: its name, then the letter and the role of its two other axes.
const CONV_SIDES: [(&str, [(&str, &str); 2]); 3] = [
    ("input", [("b", "batch"), ("f", "feature")]),
    ("kernel", [("i", "input_feature"), ("o", "output_feature")]),
    ("output", [("b", "batch"), ("f", "feature")]),
];

pub fn flattened(attrs: &Attrs) -> Result<Attrs> {
    let mut flat = Attrs::default();
    for (name, attr) in attrs.iter() {
        let text = if let Attr::Opaque(text) = attr { &**text } else { "" };
        let body = text.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>'));
        match body {
            Some(body) if GROUPS.contains(&name) => {
                let read = if body.contains('=') { entries(body, &mut flat) } else { layouts(body, &mut flat) };
                read.ok_or_else(|| Error::invalid(format_args!("its {name} are malformed")))?;
            }
            Some(body) if text.starts_with("#stablehlo<") => {
                flat.set(name.to_owned(), body.split_whitespace().last().unwrap_or_default());
            }
            _ => flat.set(name.to_owned(), attr.clone()),
        }
    }
    Ok(flat)
}

/// `a = [1, 2], b = 3`
fn entries(text: &str, flat: &mut Attrs) -> Option<()> {
    let mut rest = text.trim_start().trim_start_matches("raw");
    while let Some((name, after)) = rest.split_once('=') {
        let value;
        (value, rest) = match after.trim_start().strip_prefix('[') {
            Some(list) => {
                let (items, after) = list.split_once(']')?;
                let items = items.split(',').map(str::trim).filter(|item| !item.is_empty());
                (Attr::DenseArray(DType::I64, items.map(|item| item.parse().ok()).collect::<Option<_>>()?), after)
            }
            None => {
                let (number, after) = after.split_once(',').unwrap_or((after, ""));
                (number.trim().parse::<i64>().ok()?.into(), after)
            }
        };
        flat.set(name.trim_matches(|c: char| c == ',' || c.is_whitespace()).to_owned(), value);
    }
    Some(())
}

/// `[b, 0, f]x[0, i, o]->[b, 0, f]`, or nothing at all.
fn layouts(text: &str, flat: &mut Attrs) -> Option<()> {
    let lists = Vec::from_iter(text.split('[').skip(1).filter_map(|list| Some(list.split_once(']')?.0)));
    if lists.len() != CONV_SIDES.len() && !text.trim().is_empty() {
        return None;
    }
    for (list, (side, roles)) in lists.into_iter().zip(CONV_SIDES) {
        let axes = Vec::from_iter(list.split(',').map(str::trim));
        let place = |label: &str| axes.iter().position(|&axis| axis == label).map(|place| place as i64);
        for (letter, role) in roles {
            flat.set(format!("{side}_{role}_dimension"), place(letter)?);
        }
        let spatial = (0..axes.len().saturating_sub(2)).map(|axis| place(&axis.to_string())).collect::<Option<_>>()?;
        flat.set(format!("{side}_spatial_dimensions"), Attr::DenseArray(DType::I64, spatial));
    }
    Some(())
}

/// The flat attributes as the row of `kind` wants them. One that it lacks stays, for the op to be refused.
pub fn for_row(flat: &Attrs, kind: Kind) -> Attrs {
    // A name with a dialect, such as `mhlo.sharding`, is a note that any tool may drop.
    let matters = |(name, _): &(&str, &Attr)| !name.contains('.') && !HINTS.contains(name);
    let converted = |(name, attr): (&str, &Attr)| {
        let is_list = kind.info().attr(name).is_some_and(|row| row.ty == AttrType::Ints);
        let list = integers(attr).filter(|_| is_list).map(|values| Attr::DenseArray(DType::I64, values));
        (name.to_owned(), list.unwrap_or_else(|| attr.clone()))
    };
    flat.iter().filter(matters).map(converted).collect()
}

/// A list of integers or flags, however it is spelled.
pub fn integers(attr: &Attr) -> Option<Vec<i64>> {
    let of_tensor = || attr.as_tensor()?.to_i64s().ok();
    attr.as_ints().or_else(|| attr.as_list(|item| item.as_bool().map(i64::from))).or_else(of_tensor)
}
