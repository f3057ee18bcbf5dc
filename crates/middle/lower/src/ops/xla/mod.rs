//! The helpers of `rules/hlo.rules` and `rules/xla.rules`: XLA's ops, as StableHLO has them and as TensorFlow wraps them.

mod elementwise;
mod functions;
mod indexing;
mod movement;
mod products;
mod random;
mod reducers;
mod sort;
mod triangular;
mod windows;

use tenrace_ir::{Attr, Value};
use tenrace_tensor::{DType, bail, ensure};

use crate::values::non_negative;
use crate::{Cx, Result};

/// Reads the message in the attribute `dimension_numbers`.
fn dimension_numbers<M: prost::Message + Default>(cx: &Cx) -> Result<M> {
    let bytes = cx.source.attrs(cx.op).get("dimension_numbers").and_then(Attr::as_bytes);
    let Some(Ok(message)) = bytes.map(M::decode) else { bail!("its dimension_numbers are damaged") };
    Ok(message)
}

/// Distinct axes among `rank`, in the order given.
fn distinct(axes: &[i64], rank: usize, name: &str) -> Result<Vec<usize>> {
    let valid = |(place, axis): (usize, &i64)| (0..rank as i64).contains(axis) && !axes[..place].contains(axis);
    ensure!(axes.iter().enumerate().all(valid), "{name} must be different axes below {rank}, but are {axes:?}");
    Ok(axes.iter().map(|&axis| axis as usize).collect())
}

/// The permutation that undoes `order`.
fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places = Vec::from_iter(0..order.len());
    places.sort_by_key(|&place| order[place]);
    places
}

impl Cx<'_> {
    /// A list of integers that the op's row declares.
    fn list(&self, name: &str) -> Vec<i64> {
        self.attr_ints(self.op, 0, name).unwrap_or_default()
    }

    fn number(&self, name: &str) -> i64 {
        self.attr_int(self.op, 0, name).unwrap_or_default()
    }

    fn per_axis(&mut self, x: Value, count: usize, name: &str) -> Result<Vec<i64>> {
        ensure!(self.shape(x) == [count], "{name} must have the shape [{count}], not {:?}", self.shape(x));
        self.ints(x)
    }

    /// The elements of a `rows` by 2 matrix of edges.
    fn padding_matrix(&mut self, padding: Value, rows: usize) -> Result<Vec<i64>> {
        let shape = self.shape(padding);
        ensure!(shape == [rows, 2], "padding must have the shape [{rows}, 2], not {shape:?}");
        self.ints(padding)
    }
}

/// A positive number for each of `count` axes. An empty list stands for ones.
fn steps(values: &[i64], count: usize, name: &str) -> Result<Vec<usize>> {
    if values.is_empty() {
        return Ok(vec![1; count]);
    }
    let fits = values.len() == count && values.iter().all(|&value| value > 0);
    ensure!(fits, "{name} must be {count} positive numbers, but are {values:?}");
    non_negative(values, name)
}

/// The low and the high edges of `count` axes, from a list that has both for each axis in turn, or is empty.
fn edges(padding: &[i64], count: usize) -> Result<[Vec<i64>; 2]> {
    if padding.is_empty() {
        return Ok([vec![0; count], vec![0; count]]);
    }
    ensure!(padding.len() == 2 * count, "padding must have two numbers for each of {count} axes, but is {padding:?}");
    Ok([0, 1].map(|column| padding.iter().skip(column).step_by(2).copied().collect()))
}

/// The type in which to count up to `count`.
fn index_type(count: usize) -> DType {
    if i32::try_from(count).is_ok() { DType::I32 } else { DType::I64 }
}
