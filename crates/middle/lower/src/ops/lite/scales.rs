//! Moving between real numbers, stored integers and sums of products.

use tenrace_ir::{Attr, Quantization, Value};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Tensor, bail, ensure};

use super::fixed::multiplier_and_shift;
use crate::formula::Term;
use crate::narrow::{Rounding, StoredWeights};
use crate::views::with_rank;
use crate::{Cx, Result};

/// The real numbers between which an activation keeps a result.
#[derive(Clone, Copy)]
pub(crate) struct Bounds(f32, f32);

pub(super) const UNBOUNDED: Bounds = Bounds(f32::NEG_INFINITY, f32::INFINITY);

/// A float32 that truncates to the whole number nearest to `x`, with halves away from zero.
fn nudged(x: Term) -> Term {
    // With a half itself, the greatest float below a half would go up.
    let almost_half = f64::from(0.5f32.next_down());
    x + x.lt(0).select(x.literal(-almost_half), almost_half)
}

/// What the op's attribute says.
impl Cx<'_> {
    fn listed_types(&self) -> Option<&[Attr]> {
        self.source.attrs(self.op).get("_quantization")?.as_array()
    }

    pub fn is_quantized(&self) -> bool {
        self.listed_types().is_some()
    }

    /// That of the operand at `place`. The results follow the operands.
    pub(super) fn quantization(&self, place: usize) -> Result<Quantization> {
        let found = self.listed_types().and_then(|types| types.get(place)?.as_type()?.quantization());
        let found = found.filter(|each| !each.scales.is_empty() && each.scales.len() == each.zero_points.len());
        let Some(found) = found else { bail!("its tensor {place} has no scale") };
        ensure!(found.storage.size() <= 4, "{} cannot be a quantised type", found.storage);
        Ok(found.clone())
    }

    /// The one scale and zero point of an operand or a result.
    pub(super) fn scale_and_zero(&self, place: usize) -> Result<(f64, i64)> {
        let Quantization { scales, zero_points, .. } = self.quantization(place)?;
        ensure!(scales.len() == 1, "its tensor {place} must have one scale, not {}", scales.len());
        Ok((scales[0], zero_points[0]))
    }

    pub fn scale(&self, place: i64) -> Result<f64> {
        Ok(self.scale_and_zero(place as usize)?.0)
    }

    /// The place of the first result.
    pub(super) fn output(&self) -> usize {
        self.operands(self.op).len()
    }

    pub fn between(&self, least: f64, greatest: f64) -> Bounds {
        Bounds(least as f32, greatest as f32)
    }

    pub fn clamping(&self, activation: String) -> Option<Bounds> {
        match activation.as_str() {
            "NONE" => Some(UNBOUNDED),
            "RELU" => Some(Bounds(0.0, f32::INFINITY)),
            "RELU6" => Some(Bounds(0.0, 6.0)),
            "RELU_N1_TO_1" => Some(Bounds(-1.0, 1.0)),
            _ => None,
        }
    }
}

/// Integer arithmetic.
impl Cx<'_> {
    /// Builds an op, or computes it now if its operands are constants, however large. So weights stay constants.
    pub(super) fn eagerly(&mut self, prim: Prim, operands: &[Value]) -> Result<Value> {
        match operands.iter().map(|&x| self.builder.graph().constant(x).cloned()).collect::<Option<Vec<_>>>() {
            Some(tensors) => Ok(self.constant(evaluate(&prim, &Vec::from_iter(&tensors))?)),
            None => self.apply(prim, operands),
        }
    }

    /// One number for all of `x`, or one for each index along `axis`.
    fn spread(&mut self, numbers: Tensor, dtype: DType, x: Value, axis: Option<usize>) -> Result<Value> {
        let numbers = evaluate(&Prim::Convert { to: dtype }, &[&numbers])?;
        let (bytes, size) = (numbers.bytes(), dtype.size());
        match axis.filter(|_| bytes[size..] != bytes[..bytes.len() - size]) {
            Some(axis) => {
                ensure!(axis < self.rank(x), "it has scales along axis {axis} of {:?}", self.shape(x));
                let vector = self.constant(numbers);
                self.along_axis(vector, x, axis, "the scales")
            }
            None => {
                let first = Prim::Slice { starts: vec![0], steps: vec![1], shape: vec![1] };
                Ok(self.constant(evaluate(&first, &[&numbers])?.reshaped(&[])?))
            }
        }
    }

    /// `x` less its zero point, in `dtype`. Padding with the zero point becomes padding with 0, which a convolution
    /// takes over.
    pub(super) fn less_zero_point(&mut self, x: Value, of: &Quantization, dtype: DType) -> Result<Value> {
        let graph = self.builder.graph();
        if let Some(op) = graph.definition(x)
            && let Some(pad @ Prim::Pad { .. }) = Prim::of(graph, op)
            && let &[inner, filler] = graph.operands(op)
            && of.axis.is_none()
            && self.is_splat(filler, of.zero_points[0] as f64)
        {
            let inner = self.convert(inner, dtype)?;
            let operands = [self.sub(inner, of.zero_points[0])?, self.scalar(0, dtype)?];
            return self.apply(pad, &operands);
        }
        // The compiler packs weights straight from their narrow form.
        if of.zero_points.iter().all(|&zero_point| zero_point == 0) {
            return self.convert(x, dtype);
        }
        let wide = self.eagerly(Prim::Convert { to: dtype }, &[x])?;
        let zero_points = self.spread(Tensor::vector(&of.zero_points), dtype, x, of.axis)?;
        let (Some(weights), Some(offsets)) = (self.builder.graph().constant(wide), self.builder.known(zero_points))
        else {
            return self.sub(wide, zero_points);
        };
        let offsets = offsets.reshaped(&with_rank(offsets.shape(), weights.shape().len()))?;
        let offsets = evaluate(&Prim::Broadcast { shape: weights.shape().to_vec() }, &[&offsets])?;
        let centred = evaluate(&Prim::Sub, &[weights, &offsets])?;
        Ok(self.constant(centred))
    }

    /// The operand at `place` less its zero point, as int32.
    pub fn centred(&mut self, x: Value, place: i64) -> Result<Value> {
        self.less_zero_point(x, &self.quantization(place as usize)?, DType::I32)
    }

    /// The same as a factor of a sum of products: in int16, where that holds it.
    pub(super) fn factor(&mut self, x: Value, place: usize) -> Result<Value> {
        let of = self.quantization(place)?;
        let fits = of.storage.size() == 1 || of.storage == DType::I16 && of.zero_points.iter().all(|&zero| zero == 0);
        self.less_zero_point(x, &of, if fits { DType::I16 } else { DType::I32 })
    }

    /// `x` times real factors, one or one for each index along the last axis, as int32.
    pub(super) fn rescaled(&mut self, x: Value, factors: &[f64], rounding: &str) -> Result<Value> {
        ensure!(factors.iter().all(|factor| factor.is_finite()), "a scale is zero or is not finite");
        let (multipliers, shifts): (Vec<i64>, Vec<i64>) = factors.iter().map(|&f| multiplier_and_shift(f)).unzip();
        let axis = self.rank(x).saturating_sub(1);
        if self.dtype(x) != DType::I64 {
            // All of LiteRT's own kernels for uint8 agree to the bit, and models of that age show a step's error plainly.
            let is_exact = rounding == "double" && self.result_dtype()? == DType::U8;
            let rounding = if is_exact { "exact" } else { rounding };
            return self.apply(Prim::Requantize { multipliers, shifts, axis, rounding: rounding.into() }, &[x]);
        }
        if rounding == "single" {
            let factors = self.spread(Tensor::vector(factors), DType::F64, x, Some(axis))?;
            return self
                .formula([x, factors], |[x, factors]| (x.to(DType::F64) * factors + 0.5).floor().to(DType::I32));
        }
        // A sum of 48 bits leaves room for a multiplier of 16.
        ensure!(shifts.iter().all(|&shift| shift < 15), "the scales differ too much for sums of 64 bits");
        let mut each = |numbers: Vec<i64>| self.spread(Tensor::vector(&numbers), DType::I64, x, Some(axis));
        let short = each(multipliers.iter().map(|multiplier| ((multiplier + (1 << 15)) >> 16).min(0x7fff)).collect())?;
        let half = each(shifts.iter().map(|shift| 1 << (14 - shift)).collect())?;
        let bits = each(shifts.iter().map(|shift| 15 - shift).collect())?;
        let product = self.formula([x, short, half], |[x, short, half]| x * short + half)?;
        let scaled = self.apply(Prim::ShiftRight, &[product, bits])?;
        self.convert(scaled, DType::I32)
    }

    /// `x`, whose unit is `scale`, in the unit of the result.
    pub fn in_output_scale(&mut self, x: Value, scale: f64) -> Result<Value> {
        let factor = scale as f32 / self.scale_and_zero(self.output())?.0 as f32;
        self.rescaled(x, &[factor.into()], "double")
    }

    /// `x` within the range of `dtype`, in its own type.
    pub(super) fn saturated(&mut self, x: Value, dtype: DType) -> Result<Value> {
        let (least, greatest) = Quantization::full_range(dtype);
        self.formula([x], |[x]| x.max(least).min(greatest))
    }

    /// The result, from integers that have its scale and its zero point.
    pub(super) fn clamped(&mut self, x: Value, bounds: Bounds) -> Result<Value> {
        let ((scale, zero_point), dtype) = (self.scale_and_zero(self.output())?, self.result_dtype()?);
        let (least, greatest) = Quantization::full_range(dtype);
        let stored =
            |real: f32| ((real / scale as f32).round() as i64).saturating_add(zero_point).clamp(least, greatest);
        self.formula([x], |[x]| x.max(stored(bounds.0)).min(stored(bounds.1)).to(dtype))
    }

    /// The result, from int32 values that have its scale.
    pub fn stored(&mut self, x: Value, bounds: Bounds) -> Result<Value> {
        let moved = self.add(x, self.scale_and_zero(self.output())?.1)?;
        self.clamped(moved, bounds)
    }

    /// The two terms of a sum meet in a scale that is twice the greater of theirs, with this many bits after the point.
    fn common_scale(&self) -> Result<(f64, i64)> {
        let bits = if self.result_dtype()?.size() == 1 { 20 } else { 15 };
        Ok((2.0 * self.scale(0)?.max(self.scale(1)?), 1 << bits))
    }

    pub fn in_common_scale(&mut self, x: Value, place: i64) -> Result<Value> {
        let ((common, unit), x) = (self.common_scale()?, self.centred(x, place)?);
        let fine = self.mul(x, unit)?;
        self.rescaled(fine, &[self.scale(place)? / common], "double")
    }

    pub fn out_of_common_scale(&mut self, x: Value) -> Result<Value> {
        let (common, unit) = self.common_scale()?;
        self.rescaled(x, &[common / (unit as f64 * self.scale_and_zero(self.output())?.0)], "double")
    }
}

/// Between floats and integers.
impl Cx<'_> {
    pub fn quantize(&mut self, x: Value) -> Result<Value> {
        if self.is_integer(x) {
            let (x, factor) = (self.centred(x, 0)?, self.scale(0)? / self.scale(1)?);
            let scaled = self.rescaled(x, &[factor], "double")?;
            return self.stored(scaled, UNBOUNDED);
        }
        let (to, x) = (self.quantization(1)?, self.convert(x, DType::F32)?);
        let scales = self.spread(Tensor::vector(&to.scales), DType::F32, x, to.axis)?;
        let zero_points = self.spread(Tensor::vector(&to.zero_points), DType::I32, x, to.axis)?;
        let (least, greatest) = Quantization::full_range(to.storage);
        let limit = f64::from(1 << 30);
        self.formula([x, scales, zero_points], |[x, scales, zero_points]| {
            let steps = nudged(x / scales).max(-limit).min(limit).to(DType::I32);
            (steps + zero_points).max(least).min(greatest).to(to.storage)
        })
    }

    pub fn dequantize(&mut self, x: Value) -> Result<Value> {
        let from = self.quantization(0)?;
        let scales = self.spread(Tensor::vector(&from.scales), DType::F32, x, from.axis)?;
        let zero_points = self.spread(Tensor::vector(&from.zero_points), DType::F32, x, from.axis)?;
        let real = self
            .formula([x, scales, zero_points], |[x, scales, zero_points]| (x.to(DType::F32) - zero_points) * scales)?;
        if from.storage == DType::I8 && from.zero_points.iter().all(|&zero_point| zero_point == 0) {
            let axis = from.axis.filter(|_| from.scales.len() > 1);
            let scales = Tensor::new(&[from.scales.len(), 1], &from.scales)?;
            let are_nibbles = from.range == (-8, 7) && self.holds_nibbles(x);
            self.origins.stored.insert(real, StoredWeights { integers: x, scales, axis, are_nibbles });
        }
        Ok(real)
    }

    /// Whether `x` is a constant of int8 from -8 to 7. A type may say so of other values.
    fn holds_nibbles(&self, x: Value) -> bool {
        let values = self.builder.graph().constant(x).and_then(|tensor| tensor.values::<i8>().ok());
        values.is_some_and(|values| values.iter().fold(0, |bits, &value| bits | value.wrapping_add(8)) & !15 == 0)
    }

    /// The matrix `values`, with a scale and perhaps a zero point for each `block_size` of a row.
    pub fn dequantize_blocks(&mut self, operands: Vec<Value>, block_size: i64) -> Result<Value> {
        let (values, scales, zero_points) = (operands[0], operands[1], operands[2]);
        let [rows, columns] = self.shape_of_rank(values, "a tensor with a scale for each block")?;
        let block = usize::try_from(block_size).unwrap_or(0);
        ensure!(
            block > 0 && columns.is_multiple_of(block),
            "rows of {columns} are no whole number of blocks of {block_size}"
        );
        let blocks = columns / block;
        ensure!(
            self.count(scales) == rows * blocks,
            "{rows} x {blocks} blocks cannot have {} scales",
            self.count(scales)
        );
        let has_zero_points = self.count(zero_points) > 0;
        let mut for_each_block = |table: Value| {
            let table = self.reshape(table, [rows, blocks, 1])?;
            self.convert(table, DType::F32)
        };
        let factors = for_each_block(scales)?;
        let offsets = if has_zero_points { for_each_block(zero_points)? } else { self.scalar(0, DType::F32)? };
        let in_blocks = self.reshape(values, [rows, blocks, block])?;
        let real = self
            .formula([in_blocks, factors, offsets], |[x, factors, offsets]| (x.to(DType::F32) - offsets) * factors)?;
        let real = self.reshape(real, [rows, columns])?;
        if let Some(scales) = self.builder.known(scales).filter(|_| !has_zero_points && self.dtype(values) == DType::I8)
        {
            let (scales, are_nibbles) = (scales.reshaped(&[rows, blocks])?, self.holds_nibbles(values));
            self.origins.stored.insert(real, StoredWeights { integers: values, scales, axis: Some(0), are_nibbles });
        }
        Ok(real)
    }

    /// `x` with each slice that spans `axes` rounded to 8 bits: over its own range, or over one that is even about 0.
    pub fn rounded(&mut self, x: Value, axes: Vec<usize>, asymmetric: bool) -> Result<Value> {
        let [least, most] = self.range_with_zero(x, &axes)?;
        let rounded = self.formula([x, least, most], |[x, least, most]| {
            let range = if asymmetric { most - least } else { most.max(-least) };
            let (range, levels) = (range.eq(0).select(1, range), if asymmetric { 255f64 } else { 127f64 });
            let whole = |x| nudged(x).to(DType::I32).to(DType::F32);
            if !asymmetric {
                return whole(x * (levels / range)) * (range / levels);
            }
            let scale = range / levels;
            let zero_point = whole(-128.0 - least / scale);
            (whole(zero_point + x * (1.0 / scale)).max(-128).min(127) - zero_point) * scale
        })?;
        self.origins.rounded.insert(rounded, Rounding { source: x, axes, asymmetric });
        Ok(rounded)
    }
}
