//! Builds a dot or a convolution in the precision that it is to have.

use tenrace_ir::Value;
use tenrace_prims::{ByteProducts, Formula, Prim};
use tenrace_tensor::DType;

use super::levels::Levels;
use super::{Narrowing, Precision, ROUNDING_SUFFIX, Rounding};
use crate::{Cx, Result};

/// A layer with fewer weights, or fewer terms in each sum, gains less from narrow products than rounding its input costs.
const FEWEST_WEIGHTS: usize = 4097;
const FEWEST_TERMS: usize = 32;
/// With more terms, a sum of products of bytes could overflow an int32.
const MOST_TERMS: usize = 1 << 16;
/// The terms of a sum lie side by side in a multiple of this, so that they fill whole words.
const TERMS_IN_A_WORD: usize = 4;
/// From these sizes on, Winograd's method saves more than products of twice the rate do.
const FEWEST_WINOGRAD_CHANNELS: usize = 16;
const LEAST_WINOGRAD_SIDE: usize = 12;

/// A dot or a convolution, seen as a product with a matrix of weights.
struct Layer<'p> {
    prim: &'p Prim,
    x: Value,
    /// The axes of the weights that are summed over, in order, and then the others.
    order: Vec<usize>,
    /// The rows and the columns of the matrix.
    terms: usize,
    outputs: usize,
    /// The sizes of the axes of the result that the columns stand for.
    output_shape: Vec<usize>,
    /// The shape of the weights as the op has them.
    filter_shape: Vec<usize>,
}

impl Cx<'_> {
    /// The result of `prim`, if it is a product in float32 sums that is to be built in fewer bits.
    pub(crate) fn narrowed(&mut self, prim: &Prim, operands: &[Value]) -> Result<Option<Value>> {
        let may_move = matches!(prim, Prim::Dot { .. }) && self.origins.loop_bodies.contains(&self.builder.region());
        self.narrowed_or_deferred(prim, operands, may_move)
    }

    /// As [`Cx::narrowed`], for a product that is known to stay in its loop.
    pub(crate) fn narrowed_in_place(&mut self, prim: &Prim, operands: &[Value]) -> Result<Option<Value>> {
        self.narrowed_or_deferred(prim, operands, false)
    }

    fn narrowed_or_deferred(&mut self, prim: &Prim, operands: &[Value], may_move: bool) -> Result<Option<Value>> {
        let (Some(narrowing), &[x, weights]) = (self.narrowing, operands) else { return Ok(None) };
        let (&Prim::Dot { accumulator: DType::F32, result, .. } | &Prim::Conv { accumulator: DType::F32, result, .. }) =
            prim
        else {
            return Ok(None);
        };
        let is_candidate = self.count(weights) >= FEWEST_WEIGHTS && self.count(x) > 0 && self.dtype(x).is_float();
        if !is_candidate || Formula::of(self.builder.graph(), weights).is_none() {
            return Ok(None);
        }
        // From here on the operands are known to fit each other.
        let wide = self.builder.apply(prim.clone(), operands)?;
        let Some(layer) = self.layer(prim, x, weights) else { return Ok(None) };
        let name = self.builder.location().unwrap_or_default();
        let precision = narrowing.precisions.of(&name);

        let y = if let Some(levels) = self.levels_of_model(narrowing, &layer, weights)? {
            let rounding = self.origins.rounded.get(&x).cloned();
            if rounding.is_some() || precision >= Precision::Int8 || levels.blocks() > 1 {
                self.integer_product(narrowing, &layer, &levels, rounding)?
            } else {
                Some(self.product_with_integer_weights(&layer, &levels)?)
            }
        } else if may_move && precision != Precision::Float32 {
            self.origins.deferred.insert(wide);
            Some(wide)
        } else {
            let (y, bytes) = self.in_precision(narrowing, &layer, weights, precision)?;
            narrowing.note_layer(name, bytes);
            y
        };
        y.map(|y| self.convert(y, result)).transpose()
    }

    /// `None` for a product with batch axes, and for a convolution in groups or with holes in its input.
    fn layer<'p>(&self, prim: &'p Prim, x: Value, weights: Value) -> Option<Layer<'p>> {
        let shape = self.shape(weights);
        let summed = match prim {
            Prim::Dot { rhs_batch, rhs_contracting, .. } if rhs_batch.is_empty() => rhs_contracting.clone(),
            Prim::Conv { groups: 1, input_dilations, .. } if input_dilations.iter().all(|&dilation| dilation == 1) => {
                Vec::from_iter(0..shape.len() - 1)
            }
            _ => return None,
        };
        let others = Vec::from_iter((0..shape.len()).filter(|axis| !summed.contains(axis)));
        let output_shape = Vec::from_iter(others.iter().map(|&axis| shape[axis]));
        let outputs = output_shape.iter().product();
        Some(Layer {
            prim,
            x,
            order: [summed, others].concat(),
            terms: self.count(weights) / outputs,
            outputs,
            output_shape,
            filter_shape: shape,
        })
    }

    fn as_matrix(&mut self, layer: &Layer, weights: Value) -> Result<Value> {
        // Weights that lie output by output stay one transpose away from their constant.
        let graph = self.builder.graph();
        let (source, order) = match graph.definition(weights).and_then(|op| Some((Prim::of(graph, op)?, op))) {
            Some((Prim::Transpose { order }, op)) => {
                (graph.operands(op)[0], layer.order.iter().map(|&axis| order[axis]).collect())
            }
            _ => (weights, layer.order.clone()),
        };
        let free = layer.output_shape.len();
        if order.iter().copied().eq((free..order.len()).chain(0..free)) {
            let by_columns = self.reshape(source, [layer.outputs, layer.terms])?;
            return self.transpose(by_columns, [1, 0]);
        }
        let ordered = self.transpose(source, order)?;
        self.reshape(ordered, [layer.terms, layer.outputs])
    }

    /// Whether the layer's sums can be of words of bytes.
    fn suits_integers(&self, layer: &Layer, weights: Value) -> bool {
        let side_by_side = match layer.prim {
            Prim::Conv { .. } => self.shape(weights)[self.rank(weights) - 2],
            _ => layer.terms,
        };
        (FEWEST_TERMS..=MOST_TERMS).contains(&layer.terms)
            && side_by_side.is_multiple_of(TERMS_IN_A_WORD)
            && layer.outputs > 1
    }

    /// The integers that the model stores for `weights`, if their scales lie along the layer's outputs.
    fn levels_of_model(&mut self, narrowing: &Narrowing, layer: &Layer, weights: Value) -> Result<Option<Levels>> {
        let Some(stored) = self.stored_weights(weights)?.filter(|_| self.suits_integers(layer, weights)) else {
            return Ok(None);
        };
        let is_output_axis = |axis: usize| {
            layer.order[layer.order.len() - layer.output_shape.len()..].contains(&axis)
                && self.shape(weights)[axis] == layer.outputs
        };
        if !stored.axis.is_none_or(is_output_axis)
            || (stored.scales.shape()[1] > 1 && matches!(layer.prim, Prim::Conv { .. }))
        {
            return Ok(None);
        }
        let matrix = self.as_matrix(layer, stored.integers)?;
        self.stored_levels(narrowing, &stored, matrix)
    }

    /// The float32 result of a layer with float `weights`, unless it stays as it is; and the bytes that its weights take.
    fn in_precision(
        &mut self,
        narrowing: &Narrowing,
        layer: &Layer,
        weights: Value,
        mut precision: Precision,
    ) -> Result<(Option<Value>, usize)> {
        let (count, dtype) = (self.count(weights), self.dtype(weights));
        let has_dot_products = matches!(narrowing.multipliers.bytes, ByteProducts::Signed | ByteProducts::Unsigned);
        let beats_winograd = precision >= Precision::Int8 && has_dot_products;
        if precision == Precision::Float32 || (!beats_winograd && self.suits_winograd(layer)) {
            return Ok((None, count * dtype.size()));
        }
        if precision == Precision::Bfloat16 && dtype == DType::F32 {
            // Rounding the activations would only cost time on a machine that widens them again.
            let factors = if narrowing.multipliers.bfloat16 { DType::BF16 } else { DType::F32 };
            let rounded = self.convert(weights, DType::BF16)?;
            let operands = [self.convert(layer.x, factors)?, self.convert(rounded, factors)?];
            return Ok((Some(self.builder.apply(summed_in(layer.prim, DType::F32), &operands)?), 2 * count));
        }
        if precision >= Precision::Int16 && self.suits_integers(layer, weights) {
            if matches!(layer.prim, Prim::Conv { .. }) && !self.is_pointwise(layer) {
                precision = precision.min(Precision::Int8);
            }
            let matrix = self.as_matrix(layer, weights)?;
            let matrix = self.convert(matrix, DType::F32)?;
            if let Some(levels) = self.new_levels(narrowing, matrix, precision)? {
                return Ok((self.integer_product(narrowing, layer, &levels, None)?, levels.bytes(count)));
            }
        }
        Ok((None, count * dtype.size()))
    }

    /// Whether the layer is a convolution that the CPU compiler does with a quarter of the products, if it stays float32.
    fn suits_winograd(&mut self, layer: &Layer) -> bool {
        let (Prim::Conv { strides, dilations, .. }, &[3, 3, inputs, outputs]) = (layer.prim, &layer.filter_shape[..])
        else {
            return false;
        };
        let is_dense = strides.iter().chain(dilations).all(|&step| step == 1);
        if !is_dense || inputs.min(outputs) < FEWEST_WINOGRAD_CHANNELS || self.dtype(layer.x) != DType::F32 {
            return false;
        }
        let sides = self.shape(layer.x)[1..3].to_vec();
        // No side can equal an odd number when it is doubled, so the order has only two outcomes.
        sides.iter().for_each(|&side| self.note_order(2 * side as i64, 2 * LEAST_WINOGRAD_SIDE as i64 - 1));
        sides.iter().all(|&side| side >= LEAST_WINOGRAD_SIDE)
    }

    /// Whether the layer is a convolution each of whose outputs comes from the one pixel in its place.
    fn is_pointwise(&self, layer: &Layer) -> bool {
        let Prim::Conv { strides, low, high, .. } = layer.prim else { return false };
        self.shape(layer.x).last() == Some(&layer.terms)
            && strides.iter().all(|&stride| stride == 1)
            && low.iter().chain(high).all(|&padding| padding == 0)
    }

    /// The input of a dot with its summed axes merged into a last one. That of a convolution is so already.
    fn as_rows(&mut self, layer: &Layer, x: Value) -> Result<Value> {
        let Prim::Dot { lhs_contracting, .. } = layer.prim else { return Ok(x) };
        let shape = self.shape(x);
        let free = Vec::from_iter((0..shape.len()).filter(|axis| !lhs_contracting.contains(axis)));
        let ordered = self.transpose(x, [&free[..], lhs_contracting].concat())?;
        self.reshape(ordered, Vec::from_iter(free.iter().map(|&axis| shape[axis]).chain([layer.terms])))
    }

    /// `y`, whose last axis is the outputs, with the axes that those stand for.
    fn with_output_axes(&mut self, layer: &Layer, y: Value) -> Result<Value> {
        let shape = self.shape(y);
        self.reshape(y, [&shape[..shape.len() - 1], &layer.output_shape].concat())
    }

    /// The layer on activations that stay floats. The scales of the weights are applied to the sums.
    fn product_with_integer_weights(&mut self, layer: &Layer, levels: &Levels) -> Result<Value> {
        let x = self.as_rows(layer, layer.x)?;
        let (prim, shape) = self.over_rows(layer, x, DType::F32);
        let integers = self.reshape(levels.integers, shape)?;
        let weights = self.convert_like(integers, x)?;
        let sums = self.builder.apply(prim, &[x, weights])?;
        let scales = self.constant(levels.tables.scales.reshaped(&[layer.outputs])?);
        let y = self.mul(sums, scales)?;
        self.with_output_axes(layer, y)
    }

    /// The layer's op for the input `rows` and sums of `dtype`, and the shape that it takes the matrix of weights in.
    fn over_rows(&self, layer: &Layer, rows: Value, dtype: DType) -> (Prim, Vec<usize>) {
        match layer.prim {
            Prim::Conv { .. } => (summed_in(layer.prim, dtype), layer.filter_shape.clone()),
            _ => (dot(vec![self.rank(rows) - 1], dtype), vec![layer.terms, layer.outputs]),
        }
    }

    /// The layer on activations that are rounded: as the model says with `rounding`, or else over the least range that
    /// each sum allows. `None` if the model's ranges cut across the sums.
    fn integer_product(
        &mut self,
        narrowing: &Narrowing,
        layer: &Layer,
        levels: &Levels,
        rounding: Option<Rounding>,
    ) -> Result<Option<Value>> {
        let is_dense = matches!(layer.prim, Prim::Dot { .. }) || (self.is_pointwise(layer) && rounding.is_none());
        let summed_axes = match layer.prim {
            Prim::Dot { lhs_contracting, .. } => lhs_contracting.clone(),
            _ => Vec::from_iter(1..self.rank(layer.x)),
        };
        if rounding.as_ref().is_some_and(|rounding| rounding.axes != summed_axes) {
            return Ok(None);
        }
        let name = self.builder.location();
        self.builder.locate(name.as_deref().map(|name| format!("{name}{ROUNDING_SUFFIX}").into()));
        let source = self.as_rows(layer, rounding.as_ref().map_or(layer.x, |rounding| rounding.source))?;
        let mut source = self.convert(source, DType::F32)?;
        let axes = if is_dense { vec![self.rank(source) - 1] } else { summed_axes };
        let asymmetric = rounding.map_or(levels.most_of_activations.is_none(), |rounding| rounding.asymmetric);
        let most = levels.most_of_activations.unwrap_or(i8::MAX.into());
        let grid = self.grid(&Rounding { source, axes, asymmetric }, most)?;

        let dtype = levels.activation_type(narrowing.multipliers.bytes);
        let (mut prim, mut shape) = self.over_rows(layer, source, DType::I32);
        if is_dense {
            (prim, shape) = (dot(vec![self.rank(source) - 1], DType::I32), vec![layer.terms, layer.outputs]);
        } else if dtype != DType::I16 {
            source = self.take_padding(&mut prim, source)?;
        }
        let (x, zero) = self.levels_on(source, grid, dtype)?;
        self.builder.locate(name);
        let sums = if levels.blocks() > 1 {
            self.sums_in_blocks(x, zero, levels)?
        } else {
            let weights = self.bounded_integers(levels, &shape, shape.len() - 2)?;
            self.scaled_sums(prim, [x, weights], zero, levels)?
        };
        let y = self.mul(sums, grid.step)?;
        self.with_output_axes(layer, y).map(Some)
    }

    /// `x` with the padding of the convolution `prim`, which then has none. Zero has a level of its own in each sample,
    /// so padding cannot be left out of the sums.
    fn take_padding(&mut self, prim: &mut Prim, x: Value) -> Result<Value> {
        let Prim::Conv { low, high, .. } = prim else { return Ok(x) };
        let [low, high] = [low, high].map(|padding| {
            let taken = padding.iter_mut().map(|amount| std::mem::replace(amount, 0.min(*amount)).max(0) as usize);
            Vec::from_iter([0].into_iter().chain(taken).chain([0]))
        });
        let zero = self.scalar(0, DType::F32)?;
        self.apply(Prim::Pad { interior: vec![0; low.len()], low, high }, &[x, zero])
    }

    /// The sums of products of the two `integers`, less what the level `zero` adds to them, times the weights' scales.
    fn scaled_sums(&mut self, prim: Prim, integers: [Value; 2], zero: Option<Value>, levels: &Levels) -> Result<Value> {
        // The two factors must have one type.
        let operands = [self.convert(integers[0], DType::I16)?, self.convert(integers[1], DType::I16)?];
        let mut sums = self.builder.apply(prim, &operands)?;
        if let Some(zero) = zero {
            let column_sums = self.constant(levels.tables.sums.clone());
            sums = self.formula([sums, zero, column_sums], |[sums, zero, column_sums]| sums - zero * column_sums)?;
        }
        let scales = self.constant(levels.tables.scales.reshaped(&[levels.tables.scales.len()])?);
        self.formula([sums, scales], |[sums, scales]| sums.to(DType::F32) * scales)
    }

    /// As [`Cx::scaled_sums`], for weights with a scale for each block. The product is written in floats, in the one form
    /// in which the CPU compiler sums each block in integers.
    fn sums_in_blocks(&mut self, x: Value, zero: Option<Value>, levels: &Levels) -> Result<Value> {
        let [terms, outputs] = self.shape_of_rank(levels.integers, "the weights")?;
        let blocks = [levels.blocks(), terms / levels.blocks()];
        let rank = self.rank(x);
        let x = self.reshape(x, [&self.shape(x)[..rank - 1], &blocks].concat())?;
        let x = self.convert(x, DType::F32)?;
        let integers = self.bounded_integers(levels, &[blocks[0], blocks[1], outputs], 1)?;
        let scales = self.constant(levels.tables.scales.reshaped(&[blocks[0], 1, outputs])?);
        let weights = self.formula([integers, scales], |[integers, scales]| integers.to(DType::F32) * scales)?;
        let sums = self.builder.apply(dot(vec![rank - 1, rank], DType::F32), &[x, weights])?;
        let Some(zero) = zero else { return Ok(sums) };
        let column_sums = self.constant(levels.tables.sums.clone());
        self.formula([sums, zero, column_sums], |[sums, zero, column_sums]| sums - zero.to(DType::F32) * column_sums)
    }
}

/// The product of these axes of the input with the first axes of the weights.
fn dot(lhs_contracting: Vec<usize>, dtype: DType) -> Prim {
    let rhs_contracting = Vec::from_iter(0..lhs_contracting.len());
    let (lhs_batch, rhs_batch) = (Vec::new(), Vec::new());
    Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator: dtype, result: dtype }
}

/// The same dot or convolution, with sums and a result of `dtype`.
fn summed_in(prim: &Prim, dtype: DType) -> Prim {
    let mut prim = prim.clone();
    if let Prim::Dot { accumulator, result, .. } | Prim::Conv { accumulator, result, .. } = &mut prim {
        (*accumulator, *result) = (dtype, dtype);
    }
    prim
}
