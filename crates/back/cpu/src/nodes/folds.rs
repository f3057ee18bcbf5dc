//! Reductions, scans, pooling and matrix products as folds over views.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, Result, Tensor, element_count};

use super::convert::Converter;
use super::convolution::{ConvolutionSizes, Filter, WindowAxis};
use super::weights::Weights;
use super::words::Layer;
use super::{Fold, NodeId, NodeKind, PaddedAxis, Shaped};
use crate::affine::{View, row_major};
use crate::arithmetic::Number;

/// A reduction this long with few results is done in pieces, which threads can share and which round less.
const LONG_REDUCTION: usize = 1 << 15;
const FEW_RESULTS: usize = 3;
const PIECES: usize = 32;

impl Converter<'_> {
    /// The totals of `prim`, of the type `accumulator`. `shape` is not empty. `weights` are the second operand,
    /// where that is constant, with the value of the first.
    pub(super) fn fold_op(
        &mut self,
        prim: &Prim,
        operands: &[Shaped],
        weights: Option<(Value, Weights)>,
        shape: &[usize],
        accumulator: DType,
    ) -> Result<NodeId> {
        let count = shape.iter().product();
        if operands.iter().any(|operand| operand.shape.contains(&0)) {
            let combine = match prim {
                Prim::Reduce { combine, .. } | Prim::Window { combine, .. } => *combine,
                _ => Combine::Add,
            };
            return self.identities(combine, accumulator, count);
        }
        let unwidened = operands[0].node;
        let widen = |x: &Shaped| Shaped { node: self.cast(x.node, accumulator), shape: x.shape.clone() };
        let operands: Vec<Shaped> = operands.iter().map(widen).collect();
        let x = &operands[0];
        match prim {
            Prim::Reduce { combine, axes, .. } => {
                let (operand, _) = self.axes_last(x, axes);
                Ok(self.reduce(*combine, operand, count))
            }
            Prim::Scan { combine, axis } => {
                let (operand, view) = self.axes_last(x, &[*axis]);
                Ok(self.push(NodeKind::Scan(Fold::new(*combine, operand, shape[*axis]), view), accumulator, count))
            }
            Prim::Window { combine, sizes, strides, dilations, low, .. } => {
                let window_axis =
                    |a: usize| WindowAxis::new(x.shape[a], shape[a], sizes[a], strides[a], dilations[a], low[a] as i64);
                let axes: Vec<WindowAxis> = (0..shape.len()).map(window_axis).collect();
                let space = [shape, sizes].concat();
                let (windows, padded_axes) =
                    self.windows(x.node, &space, vec![0; space.len()], &axes, &row_major(&x.shape), [0, shape.len()])?;
                Ok(self.fold(*combine, windows, count, padded_axes))
            }
            Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, .. } => {
                let rank = x.shape.len();
                let sums_last_axes =
                    lhs_batch.is_empty() && lhs_contracting.iter().copied().eq(rank - lhs_contracting.len()..rank);
                let faster = match (weights.filter(|_| sums_last_axes), &rhs_contracting[..]) {
                    (Some((left, weights)), [0, 1]) if accumulator == DType::F32 => self.sum_in_blocks(left, &weights),
                    // A dense layer is a convolution without spatial axes.
                    (Some((_, weights)), &[summed]) if weights.shape.len() == 2 => {
                        let weights = weights.transposed(&[summed, 1 - summed]);
                        let (inputs, outputs) = (weights.shape[0], weights.shape[1]);
                        let sizes = ConvolutionSizes { batch: count / outputs, groups: 1, inputs, outputs };
                        self.narrow_layer(unwidened, Layer { weights: &weights, axes: &[], sizes }, accumulator)?
                    }
                    _ => None,
                };
                if let Some(sum) = faster {
                    return Ok(sum);
                }
                let order = Vec::from_iter(0..shape.len());
                let product = |converter: &mut Self, sides: &[Shaped]| {
                    converter.dot(sides, [lhs_batch, rhs_batch], [lhs_contracting, rhs_contracting], shape, &order)
                };
                if accumulator.is_complex() && self.program.open().is_none() {
                    return self.by_real_products(&operands, product);
                }
                product(self, &operands)
            }
            Prim::Conv { strides, dilations, input_dilations, low, groups, .. } => {
                let filter = &operands[1];
                let rank = strides.len();
                let sizes = ConvolutionSizes {
                    batch: shape[0],
                    groups: *groups,
                    inputs: filter.shape[rank],
                    outputs: filter.shape[rank + 1] / groups,
                };
                let window_axis = |a: usize| {
                    WindowAxis::new(x.shape[a + 1], shape[a + 1], filter.shape[a], strides[a], dilations[a], low[a])
                };
                let axes: Vec<WindowAxis> = (0..rank).map(window_axis).collect();
                let mut filter = Filter { node: filter.node, offset: 0, strides: row_major(&filter.shape) };
                if input_dilations.iter().any(|&dilation| dilation != 1) {
                    return self.transposed_convolution(x.node, &filter, &axes, sizes, input_dilations, shape);
                }
                let as_given = Shaped { node: unwidened, shape: x.shape.clone() };
                if weights.is_none() && self.is_filter_gradient(&as_given, &axes, sizes) {
                    return self.filter_gradient(x, &operands[1], &axes, sizes);
                }
                if let Some((_, weights)) = &weights {
                    let layer = Layer { weights, axes: &axes, sizes };
                    if let Some(sum) = self.narrow_layer(unwidened, layer, accumulator)? {
                        return Ok(sum);
                    }
                    if let Some(sum) = self.winograd_convolution(x.node, layer)? {
                        return Ok(sum);
                    }
                    // The weights of a depthwise layer are few, and are read as they lie.
                    if sizes.outputs == 1
                        && self.as_constant(filter.node).is_none()
                        && let Some(tensor) = self.evaluate_factor(weights, accumulator)?
                    {
                        filter.node = self.constant(tensor);
                    }
                }
                self.convolution(x.node, &filter, axes, sizes)
            }
            other => unreachable!("{other:?} is not a fold"),
        }
    }

    /// The sums of `layer` over words of the narrow numbers `x`, if there is such a way to do them.
    fn narrow_layer(&mut self, x: NodeId, layer: Layer, accumulator: DType) -> Result<Option<NodeId>> {
        match accumulator {
            _ if layer.weights.block_scales.is_some() => Ok(None),
            DType::I32 => self.integer_convolution(x, layer),
            DType::F32 => self.sum_of_bfloats(x, layer),
            _ => Ok(None),
        }
    }

    /// A `product` of complex `sides` as four of their parts, since only those get tiles.
    fn by_real_products(
        &mut self,
        sides: &[Shaped],
        product: impl Fn(&mut Self, &[Shaped]) -> Result<NodeId>,
    ) -> Result<NodeId> {
        let dtype = self.dtype(sides[0].node);
        let Number::Complex(part_type) = Number::in_nest(dtype) else { unreachable!("the sides are complex") };
        let [[a, b], [c, d]] = [&sides[0], &sides[1]].map(|side| {
            [Prim::Real, Prim::Imag].map(|part| {
                let node = self.push(NodeKind::Map(part, vec![side.node]), part_type, self.count(side.node));
                Shaped { node, shape: side.shape.clone() }
            })
        });
        let mut parts = Vec::new();
        for (join, pairs) in [(Prim::Sub, [[&a, &c], [&b, &d]]), (Prim::Add, [[&a, &d], [&b, &c]])] {
            let [first, second] = pairs.map(|pair| product(self, &pair.map(Shaped::clone)));
            parts.push(self.map(join, &[first?, second?]));
        }
        let count = self.count(parts[0]);
        Ok(self.push(NodeKind::Map(Prim::Complex, parts), dtype, count))
    }

    /// `count` times the total of no elements.
    pub(super) fn identities(&mut self, combine: Combine, dtype: DType, count: usize) -> Result<NodeId> {
        let reduce = Prim::Reduce { combine, axes: vec![0], accumulator: dtype, result: dtype };
        let identity = self.constant(tenrace_prims::evaluate(&reduce, &[&Tensor::zeros(dtype, &[0])?])?);
        Ok(self.splat(identity, count))
    }

    /// Folds `operand` down to `count` totals.
    pub(super) fn fold(
        &mut self,
        combine: Combine,
        operand: NodeId,
        count: usize,
        padded_axes: Vec<PaddedAxis>,
    ) -> NodeId {
        let length = self.count(operand) / count;
        let fold = Fold { padded_axes, ..Fold::new(combine, operand, length) };
        self.push(NodeKind::Fold(fold), self.dtype(operand), count)
    }

    pub(super) fn sum_of_products(&mut self, factors: [NodeId; 2], count: usize, padded: Vec<PaddedAxis>) -> NodeId {
        let products = self.map(Prim::Mul, &factors);
        self.fold(Combine::Add, products, count, padded)
    }

    /// `x` with `axes` moved to the end, and the view that does it.
    fn axes_last(&mut self, x: &Shaped, axes: &[usize]) -> (NodeId, View) {
        let others = (0..x.shape.len()).filter(|axis| !axes.contains(axis));
        let order = others.chain(axes.iter().copied());
        let from = row_major(&x.shape);
        let (shape, strides): (Vec<usize>, Vec<i64>) = order.map(|axis| (x.shape[axis], from[axis])).unzip();
        (self.view(x.node, 0, &shape, &strides), View::new(0, &shape, &strides))
    }

    fn reduce(&mut self, combine: Combine, operand: NodeId, count: usize) -> NodeId {
        let length = self.count(operand) / count;
        if length < LONG_REDUCTION || count > FEW_RESULTS || self.program.open().is_some() {
            return self.fold(combine, operand, count, Vec::new());
        }
        let rest = length % PIECES;
        let pieces = self.view(operand, 0, &[count, length - rest], &[length as i64, 1]);
        let piece_totals = self.fold(combine, pieces, count * PIECES, Vec::new());
        let total = self.fold(combine, piece_totals, count, Vec::new());
        match combine.prim() {
            Some(join) if rest > 0 => {
                let tail = self.view(operand, (length - rest) as i64, &[count, rest], &[length as i64, 1]);
                let tail_total = self.fold(combine, tail, count, Vec::new());
                self.map(join, &[total, tail_total])
            }
            _ => total,
        }
    }

    /// Both operands are viewed over one space: the batch axes, the free axes of each in turn, and the summed axes.
    /// The result has the axes of `shape` in the given `order`.
    pub(super) fn dot(
        &mut self,
        sides: &[Shaped],
        batch: [&[usize]; 2],
        summed: [&[usize]; 2],
        shape: &[usize],
        order: &[usize],
    ) -> Result<NodeId> {
        let mut space = Vec::from_iter(order.iter().map(|&axis| shape[axis]));
        space.extend(summed[0].iter().map(|&axis| sides[0].shape[axis]));
        element_count(&space)?;
        let mut next_free = batch[0].len();
        let factors = [0, 1].map(|side| {
            let mut strides = vec![0; space.len()];
            for (axis, stride) in row_major(&sides[side].shape).into_iter().enumerate() {
                let place_among = |axes: &[usize]| axes.iter().position(|&other| other == axis);
                if let Some(place) = place_among(batch[side]) {
                    strides[place] = stride;
                } else if let Some(place) = place_among(summed[side]) {
                    strides[shape.len() + place] = stride;
                } else {
                    strides[next_free] = stride;
                    next_free += 1;
                }
            }
            let ordered = order.iter().map(|&axis| strides[axis]).chain(strides[shape.len()..].iter().copied());
            self.view(sides[side].node, 0, &space, &Vec::from_iter(ordered))
        });
        Ok(self.sum_of_products(factors, shape.iter().product(), Vec::new()))
    }
}
