//! Finds the weights of a product: what is constant in its right factor, as narrow as the program has it.

use tenrace_ir::Value;
use tenrace_prims::{Formula, Prim};
use tenrace_tensor::{DType, Result, Tensor};

use super::NodeId;
use super::convert::Converter;
use super::integers::Interval;
use crate::affine::row_major;

/// How many ops may be looked through between a product and its weights.
const MOST_OPS: usize = 8;

/// A constant node, seen with its axes in another order.
#[derive(Clone)]
pub(super) struct Weights {
    /// The product's right factor.
    factor: Value,
    pub node: NodeId,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<i64>,
    pub bound: Option<Bound>,
    /// With these, the factor is the weights times a float32 for each block, which is an index of its first axis, and
    /// for each index of its last. The node has the scales as a matrix.
    pub block_scales: Option<NodeId>,
}

/// What a `core.bounded` says.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    pub axis: usize,
    pub run: usize,
    pub sums: Interval,
}

impl Weights {
    pub fn transposed(self, order: &[usize]) -> Weights {
        let shape = order.iter().map(|&axis| self.shape[axis]).collect();
        let strides = order.iter().map(|&axis| self.strides[axis]).collect();
        let moved = |bound: Bound| Some(Bound { axis: order.iter().position(|&axis| axis == bound.axis)?, ..bound });
        Weights { shape, strides, bound: self.bound.and_then(moved), ..self }
    }

    /// `None` if the weights are transposed. A bound on single weights is all that is kept.
    fn reshaped(self, shape: &[usize]) -> Option<Weights> {
        if self.strides != row_major(&self.shape) {
            return None;
        }
        let bound = self.bound.map(|bound| Bound { axis: 0, run: 1, ..bound });
        Some(Weights { shape: shape.to_vec(), strides: row_major(shape), bound, ..self })
    }

    /// The values that integer weights can have.
    pub fn range(&self) -> Interval {
        let of_type = Interval::of(self.dtype);
        let Some(Bound { sums, .. }) = self.bound else { return of_type };
        Interval { low: of_type.low.max(sums.low), high: of_type.high.min(sums.high) }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Converter<'_> {
    /// The weights of a product whose right factor is `factor`, if that is constant.
    pub(super) fn weights(&self, factor: Value) -> Option<Weights> {
        if !self.nodes[self.ids[&factor]].is_constant {
            return None;
        }
        let weights = self.weights_in_blocks(factor).unwrap_or_else(|| self.narrowest(factor, MOST_OPS));
        Some(Weights { factor, ..weights })
    }

    /// The primitive that gives `value`, and its operands.
    pub(super) fn definition(&self, value: Value) -> Option<(Prim, &[Value])> {
        let graph = self.program.graph();
        let op = graph.definition(value)?;
        Some((self.program.prim(op)?, graph.operands(op)))
    }

    /// The constant `value`, from before at most `depth` ops that only widen integers and rearrange.
    fn narrowest(&self, value: Value, depth: usize) -> Weights {
        let shape = self.program.shape(value);
        let looked_through = self.definition(value).filter(|_| depth > 0).and_then(|(prim, operands)| {
            let source = || self.narrowest(operands[0], depth - 1);
            match prim {
                Prim::Transpose { order } => Some(source().transposed(&order)),
                Prim::Reshape { .. } => source().reshaped(shape),
                Prim::Bounded { axis, run, least, most } => {
                    let sums = Interval { low: least, high: most };
                    Some(Weights { bound: Some(Bound { axis, run, sums }), ..source() })
                }
                Prim::Convert { to } => {
                    let from = self.program.dtype(operands[0]);
                    (from.is_integer() && to.is_signed() && from.size() < to.size()).then(source)
                }
                _ => None,
            }
        });
        looked_through.unwrap_or_else(|| Weights {
            factor: value,
            node: self.ids[&value],
            dtype: self.program.dtype(value),
            shape: shape.to_vec(),
            strides: row_major(shape),
            bound: None,
            block_scales: None,
        })
    }

    /// `factor`, if it is int8 of the shape `[blocks, block, outputs]` times float32 of `[blocks, 1, outputs]`.
    fn weights_in_blocks(&self, factor: Value) -> Option<Weights> {
        let (Prim::Mul, &[floats, spread]) = self.definition(factor)? else { return None };
        let (Prim::Convert { to: DType::F32 }, &[integers]) = self.definition(floats)? else { return None };
        let (Prim::Broadcast { .. }, &[scales]) = self.definition(spread)? else { return None };
        let &[blocks, _, outputs] = self.program.shape(factor) else { return None };
        let scales_node = self.ids[&scales];
        let is_matrix = self.program.shape(scales) == [blocks, 1, outputs] && self.as_constant(scales_node).is_some();
        if self.program.dtype(integers) != DType::I8 || !is_matrix {
            return None;
        }
        Some(Weights { block_scales: Some(scales_node), ..self.narrowest(integers, MOST_OPS) })
    }

    /// The elements of the factor, where no packing is going to compute them. `None` if its formula is too long.
    pub(super) fn evaluate_factor(&self, weights: &Weights, to: DType) -> Result<Option<Tensor>> {
        let Some(formula) = Formula::of(self.program.graph(), weights.factor) else { return Ok(None) };
        tenrace_prims::evaluate(&Prim::Convert { to }, &[&formula.evaluate()?]).map(Some)
    }

    /// For each index along the last axis of integer `weights`, the sum of `term` of its weights.
    pub(super) fn column_sums(&self, weights: &Weights, term: impl Fn(i64) -> i64) -> Result<Option<Vec<i64>>> {
        let Some(tensor) = self.as_constant(weights.node) else { return Ok(None) };
        // The commonest type is read without a copy.
        Ok(Some(match tensor.values::<i8>() {
            Ok(values) => column_sums_of(weights, values, term),
            Err(_) => column_sums_of(weights, &tensor.to_i64s()?, term),
        }))
    }
}

fn column_sums_of<T: Copy + Into<i64>>(weights: &Weights, values: &[T], term: impl Fn(i64) -> i64) -> Vec<i64> {
    let last = weights.shape.len() - 1;
    let columns = weights.shape[last];
    let mut sums = vec![0; columns];
    for (number, run) in values.chunks_exact(weights.strides[last] as usize).enumerate() {
        sums[number % columns] += run.iter().map(|&weight| term(weight.into())).sum::<i64>();
    }
    sums
}
