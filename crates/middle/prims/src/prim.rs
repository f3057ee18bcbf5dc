//! The typed view of core ops, generated from their rows in the op table.

use std::str::FromStr;

use tenrace_ir::{Attr, Attrs, Graph, Kind, Op};
use tenrace_tensor::{DType, Error, Result, Tensor, bail};

use crate::interpret::convert;

include!(concat!(env!("OUT_DIR"), "/prim.rs"));

impl Prim {
    /// Reads `op`, if it is a well-formed core op.
    pub fn of(graph: &Graph, op: Op) -> Option<Prim> {
        Prim::from_parts(graph.kind(op), graph.attrs(op))
    }

    /// Whether each element of the result depends on the same element of each operand.
    pub fn is_elementwise(&self) -> bool {
        self.kind().info().elementwise
    }
}

fn read_dim(attr: &Attr) -> Option<usize> {
    attr.as_int()?.try_into().ok()
}

fn read_int(attr: &Attr) -> Option<i64> {
    attr.as_int()
}

fn read_dims(attr: &Attr) -> Option<Vec<usize>> {
    attr.as_list(read_dim)
}

fn read_ints(attr: &Attr) -> Option<Vec<i64>> {
    attr.as_ints()
}

fn read_str(attr: &Attr) -> Option<String> {
    attr.as_str().map(String::from)
}

fn read_dtype(attr: &Attr) -> Option<DType> {
    attr.as_type()?.dtype()
}

fn read_tensor(attr: &Attr) -> Option<Tensor> {
    attr.as_tensor().cloned()
}

fn read_combine(attr: &Attr) -> Option<Combine> {
    attr.as_str()?.parse().ok()
}

/// How a reduction or a scatter joins two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combine {
    Add,
    Mul,
    Max,
    Min,
    And,
    Or,
    /// Keeps the later value; for scatter alone.
    Replace,
    /// The maximum of the values that are not NaN, as IEEE 754's `maximumNumber`; for windows of floats alone.
    MaxNumber,
}

const COMBINES: [(Combine, &str, Option<Prim>); 8] = [
    (Combine::Add, "add", Some(Prim::Add)),
    (Combine::Mul, "mul", Some(Prim::Mul)),
    (Combine::Max, "max", Some(Prim::Max)),
    (Combine::Min, "min", Some(Prim::Min)),
    (Combine::And, "and", Some(Prim::And)),
    (Combine::Or, "or", Some(Prim::Or)),
    (Combine::Replace, "replace", None),
    (Combine::MaxNumber, "max_number", None),
];

impl Combine {
    pub fn name(self) -> &'static str {
        COMBINES[self as usize].1
    }

    /// The elementwise op that joins the two values, if one does.
    pub fn prim(self) -> Option<Prim> {
        COMBINES[self as usize].2.clone()
    }

    /// The scalar that a reduction of no elements gives.
    pub fn identity(self, dtype: DType) -> Result<Tensor> {
        let least_signed = || i64::MIN >> (64 - 8 * dtype.size());
        let wide = match self {
            Combine::Add | Combine::Or => Tensor::scalar(0i64),
            Combine::Mul => Tensor::scalar(1i64),
            Combine::MaxNumber => Tensor::scalar(f64::NEG_INFINITY),
            Combine::Max if dtype.is_float() => Tensor::scalar(f64::NEG_INFINITY),
            Combine::Min if dtype.is_float() => Tensor::scalar(f64::INFINITY),
            Combine::Max if dtype.is_signed() => Tensor::scalar(least_signed()),
            Combine::Min if dtype.is_signed() => Tensor::scalar(!least_signed()),
            Combine::Max => Tensor::scalar(0i64),
            Combine::Min | Combine::And => Tensor::scalar(-1i64),
            Combine::Replace => bail!("only a scatter can combine values by \"replace\""),
        };
        convert(&wide, dtype)
    }
}

impl FromStr for Combine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Combine, Error> {
        let found = COMBINES.iter().find(|(_, other, _)| *other == name).map(|(combine, ..)| *combine);
        found.ok_or_else(|| Error::invalid(format!("values cannot be combined by {name:?}")))
    }
}

impl From<Combine> for Attr {
    fn from(combine: Combine) -> Attr {
        combine.name().into()
    }
}
