//! The primitives that only move elements, as views, reads and parts.

use tenrace_prims::Prim;

use super::convert::Converter;
use super::{NodeId, NodeKind, Part, Shaped};
use crate::affine::{DynamicIndex, View, row_major};

impl Converter<'_> {
    /// The result of `prim`, whose `shape` is not empty.
    pub(super) fn movement(&mut self, prim: Prim, operands: &[Shaped], shape: &[usize]) -> NodeId {
        let x = &operands[0];
        let count = shape.iter().product();
        let from = row_major(&x.shape);
        let to = row_major(shape);
        let whole = Part::new(x.node, View::identity(count));
        let kind = match prim {
            Prim::Transpose { order } => {
                let strides: Vec<i64> = order.iter().map(|&axis| from[axis]).collect();
                return self.view(x.node, 0, shape, &strides);
            }
            Prim::Broadcast { .. } => {
                let strides: Vec<i64> =
                    x.shape.iter().zip(from).map(|(&size, stride)| if size == 1 { 0 } else { stride }).collect();
                return self.view(x.node, 0, shape, &strides);
            }
            Prim::Slice { starts, steps, .. } => {
                // The step along an axis of one element can be anything.
                let strides: Vec<i64> =
                    steps.iter().zip(&from).map(|(step, stride)| step.wrapping_mul(*stride)).collect();
                return self.view(x.node, position(&starts, &from), shape, &strides);
            }
            Prim::Pad { low, interior, .. } => return self.pad(x, operands[1].node, &low, &interior, shape),
            Prim::Concatenate { axis } => {
                let mut parts = Vec::new();
                let mut start = 0;
                for operand in operands.iter().filter(|operand| operand.shape[axis] > 0) {
                    parts.push(Part::new(operand.node, View::new(start as i64 * to[axis], &operand.shape, &to)));
                    start += operand.shape[axis];
                }
                NodeKind::Assemble(parts)
            }
            Prim::DynamicSlice { .. } => {
                let indices = self.dynamic_starts(&operands[1..], &x.shape, shape);
                NodeKind::Read(x.node, View::new(0, shape, &from), indices)
            }
            Prim::DynamicUpdateSlice | Prim::Scatter { .. } if operands[1].shape.contains(&0) => return x.node,
            Prim::DynamicUpdateSlice if operands[1].shape == shape => return operands[1].node,
            Prim::DynamicUpdateSlice => {
                let update = &operands[1];
                let indices = self.dynamic_starts(&operands[2..], shape, &update.shape);
                let update = Part { indices, ..Part::new(update.node, View::new(0, &update.shape, &to)) };
                NodeKind::Assemble(vec![whole, update])
            }
            Prim::Gather { axis } => {
                let size = x.shape[axis] as i64;
                let stride = from[axis];
                // The result is [axes before the gathered one, indices, axes after it].
                let space = [x.shape[..axis].iter().product(), operands[1].shape.iter().product(), stride as usize];
                let value = self.view(operands[1].node, 0, &space, &[0, 1, 0]);
                let index = DynamicIndex { value, stride, last: size - 1 };
                NodeKind::Read(x.node, View::new(0, &space, &[size * stride, 0, 1]), vec![index])
            }
            Prim::Scatter { combine } => {
                // The updates are [indices, elements of a row].
                let space = [operands[1].shape[0], to[0] as usize];
                let value = self.view(operands[1].node, 0, &space, &[1, 0]);
                let updates = Part {
                    value: operands[2].node,
                    to: View::new(0, &space, &[0, 1]),
                    indices: vec![DynamicIndex { value, stride: to[0], last: shape[0] as i64 - 1 }],
                    scatter: Some(combine),
                    layout: None,
                };
                NodeKind::Assemble(vec![whole, updates])
            }
            other => unreachable!("{other:?} does not move elements"),
        };
        self.push(kind, self.dtype(x.node), count)
    }

    /// The run-time offsets of a `part` of a `whole`.
    fn dynamic_starts(&mut self, starts: &[Shaped], whole: &[usize], part: &[usize]) -> Vec<DynamicIndex> {
        let strides = row_major(whole);
        let mut indices = Vec::new();
        for axis in 0..whole.len() {
            if part[axis] < whole[axis] {
                let value = self.splat(starts[axis].node, part.iter().product());
                indices.push(DynamicIndex { value, stride: strides[axis], last: (whole[axis] - part[axis]) as i64 });
            }
        }
        indices
    }

    /// `x` in a tensor of `shape`, with `low` of the scalar `filler` before it and `interior` between its elements.
    pub(super) fn pad(
        &mut self,
        x: &Shaped,
        filler: NodeId,
        low: &[usize],
        interior: &[usize],
        shape: &[usize],
    ) -> NodeId {
        let count = shape.iter().product();
        if x.shape.contains(&0) {
            return self.splat(filler, count);
        }
        let to = row_major(shape);
        let mut parts = Vec::new();
        let mut fill = |offset: i64, slab: &[usize]| {
            let value = self.splat(filler, slab.iter().product());
            parts.push(Part::new(value, View::new(offset, slab, &to)));
        };
        if interior.iter().any(|&gap| gap > 0) {
            fill(0, shape);
        } else {
            // The two slabs of each axis leave out what the earlier axes' slabs have filled.
            for axis in 0..shape.len() {
                let end = low[axis] + x.shape[axis];
                for (start, size) in [(0, low[axis]), (end, shape[axis] - end)] {
                    if size > 0 {
                        let slab = [&x.shape[..axis], &[size], &shape[axis + 1..]].concat();
                        fill(position(&low[..axis], &to) + start as i64 * to[axis], &slab);
                    }
                }
            }
        }
        let strides: Vec<i64> =
            to.iter().zip(interior).map(|(stride, &gap)| stride.wrapping_mul(gap as i64 + 1)).collect();
        parts.push(Part::new(x.node, View::new(position(low, &to), &x.shape, &strides)));
        self.push(NodeKind::Assemble(parts), self.dtype(x.node), count)
    }
}

/// The flat position of the element at `index`.
pub(super) fn position(index: &[usize], strides: &[i64]) -> i64 {
    index.iter().zip(strides).map(|(&index, stride)| index as i64 * stride).sum()
}
