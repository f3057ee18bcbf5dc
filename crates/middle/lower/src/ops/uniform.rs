//! TensorFlow's `UniformQuantize` ops, whose integers have a scale and a zero point: `real = scale * (level - zero)`.

use tenrace_ir::Value;
use tenrace_prims::Combine;
use tenrace_tensor::{DType, Tensor, ensure};

use crate::{Cx, Result};

/// What the integers of one tensor stand for. The scale and the zero point are ready to broadcast to it.
#[derive(Clone, Copy)]
pub(crate) struct Affine {
    scale: Value,
    zero: Value,
    least: i64,
    most: i64,
}

impl Cx<'_> {
    /// Reads the attributes `quantization_axis`, `_min_val` and `_max_val` that start with `prefix`.
    pub fn affine(&mut self, x: Value, scales: Value, zeros: Value, prefix: &str) -> Result<Affine> {
        let number =
            |name: &str| self.attr_int(self.op, 0, &format!("{prefix}quantization_{name}")).unwrap_or_default();
        let [axis, least, most] = ["axis", "min_val", "max_val"].map(number);
        let (scale, zero) =
            (self.per_index(scales, x, axis, "scales")?, self.per_index(zeros, x, axis, "zero_points")?);
        let is_positive = self.lt(0, scale)?;
        self.check(is_positive, scale, "a scale must be positive, but is {}")?;
        Ok(Affine { scale, zero, least, most })
    }

    fn levels_of(&mut self, x: Value, Affine { scale, zero, least, most }: Affine, dtype: DType) -> Result<Value> {
        self.formula([x, scale, zero], |[x, scale, zero]| {
            let levels = (x * (1.0 / scale) + 0.5).floor().to(DType::F64) + zero.to(DType::F64);
            levels.max(least).min(most).to(dtype)
        })
    }

    pub fn uniform_quantize(&mut self, x: Value, affine: Affine) -> Result<Value> {
        self.levels_of(x, affine, self.result_dtype()?)
    }

    /// How many steps each level lies from zero, as int32.
    fn steps_from_zero(&mut self, x: Value, affine: Affine) -> Result<Value> {
        self.formula([x, affine.zero], |[x, zero]| x.to(DType::I32) - zero)
    }

    pub fn uniform_dequantize(&mut self, x: Value, affine: Affine) -> Result<Value> {
        let steps = self.steps_from_zero(x, affine)?;
        self.formula([steps, affine.scale], |[steps, scale]| steps.to(DType::F32) * scale)
    }

    /// `steps` of the product of `scales`, as int64 steps of the scale of `to`. The ratio has 31 bits, and halves go up.
    fn steps_rescaled(&mut self, steps: Value, scales: &[Value], to: Affine) -> Result<Value> {
        let ratios = self.formula_list(&[&[to.scale], scales].concat(), |terms| {
            let wide = Vec::from_iter(terms.into_iter().map(|term| term.to(DType::F64)));
            vec![wide[2..].iter().fold(wide[1], |product, &scale| product * scale) / wide[0]]
        })?;
        let ratios = self.value(ratios[0])?;
        let (mut multipliers, mut shifts) = (Vec::new(), Vec::new());
        for &ratio in ratios.values::<f64>()? {
            ensure!(
                ratio > 0.0 && ratio.is_finite(),
                "the ratio of its scales must be positive and finite, but is {ratio}"
            );
            let exponent = (ratio.log2().floor() + 1.0).clamp(-31.0, 30.0);
            multipliers.push((ratio * (31.0 - exponent).exp2()).round().min(f64::from(i32::MAX)) as i64);
            shifts.push(31 - exponent as i64);
        }
        let multipliers = self.constant(Tensor::new(ratios.shape(), &multipliers)?);
        let shifts = self.constant(Tensor::new(ratios.shape(), &shifts)?);
        self.formula([steps, multipliers, shifts], |[steps, multiplier, shift]| {
            (steps.to(DType::I64) * multiplier + shift.literal(1.0).shift_left(shift - 1)).shift_right(shift)
        })
    }

    /// The op's result, from int64 steps of its scale.
    fn levels_of_steps(&mut self, steps: Value, Affine { zero, least, most, .. }: Affine) -> Result<Value> {
        let dtype = self.result_dtype()?;
        self.formula([steps, zero], |[steps, zero]| (steps + zero.to(DType::I64)).max(least).min(most).to(dtype))
    }

    fn in_steps_of(&mut self, x: Value, from: Affine, to: Affine) -> Result<Value> {
        let steps = self.steps_from_zero(x, from)?;
        self.steps_rescaled(steps, &[from.scale], to)
    }

    pub fn uniform_requantize(&mut self, x: Value, from: Affine, to: Affine) -> Result<Value> {
        let steps = self.in_steps_of(x, from, to)?;
        self.levels_of_steps(steps, to)
    }

    /// The operands are the two terms, and then the scales and zero points of each and of the result, here and below.
    pub fn uniform_add(&mut self, operands: Vec<Value>) -> Result<Value> {
        let (x, y) = (operands[0], operands[1]);
        let (left, right) =
            (self.affine(x, operands[2], operands[3], "lhs_")?, self.affine(y, operands[4], operands[5], "rhs_")?);
        let whole = self.broadcast_beside(x, y)?;
        let to = self.affine(whole, operands[6], operands[7], "output_")?;
        let (x, y) = (self.in_steps_of(x, left, to)?, self.in_steps_of(y, right, to)?);
        let sum = self.add(x, y)?;
        self.levels_of_steps(sum, to)
    }

    pub fn uniform_clip(&mut self, x: Value, min: Value, max: Value, axis: i64) -> Result<Value> {
        let (min, max) = (self.per_index(min, x, axis, "min")?, self.per_index(max, x, axis, "max")?);
        self.formula([x, min, max], |[x, min, max]| x.max(min).min(max))
    }

    /// A product of matrices or a convolution. A hybrid one has floats on the left, and only the right has scales.
    pub fn uniform_product(&mut self, operands: Vec<Value>, is_convolution: bool) -> Result<Value> {
        let (x, weights, is_hybrid) = (operands[0], operands[1], operands.len() == 4);
        let [batch_axis, result_batch_axis, result_feature_axis] =
            if is_convolution { self.uniform_convolution_axes(x)? } else { [0, 0, 1] };
        let (x, left) = match is_hybrid {
            true => self.levels_by_own_range(x, batch_axis)?,
            false => (x, self.affine(x, operands[2], operands[3], "lhs_")?),
        };
        let first = if is_hybrid { 2 } else { 4 };
        let right = self.affine(weights, operands[first], operands[first + 1], "rhs_")?;
        let (x, weights) = (self.steps_from_zero(x, left)?, self.steps_from_zero(weights, right)?);
        let sums = match is_convolution {
            true => self.uniform_convolution(x, weights)?,
            false => self.hlo_dot(self.matrix(x)?, self.matrix(weights)?)?,
        };
        let [left, right] =
            [(left.scale, result_batch_axis), (right.scale, result_feature_axis)].map(|(scale, axis)| {
                let (vector, is_one) = (self.reshape(scale, [self.count(scale)])?, self.rank(scale) == 0);
                self.per_index(vector, sums, if is_one { -1 } else { axis as i64 }, "scales")
            });
        if is_hybrid {
            return self.formula([sums, left?, right?], |[sums, left, right]| sums * left * right);
        }
        let to = self.affine(sums, operands[6], operands[7], "output_")?;
        let steps = self.steps_rescaled(sums, &[left?, right?], to)?;
        self.levels_of_steps(steps, to)
    }

    /// `x` as int8, where the levels of each index along `axis` span its elements and zero.
    fn levels_by_own_range(&mut self, x: Value, axis: usize) -> Result<(Value, Affine)> {
        let others = Vec::from_iter((0..self.rank(x)).filter(|&other| other != axis));
        let ends = [self.reduce(Combine::Min, x, &others, true)?, self.reduce(Combine::Max, x, &others, true)?];
        let [scale, zero] = self.formulas(ends, |[min, max]| {
            let (min, max) = (min.min(0.0).to(DType::F64), max.max(0.0).to(DType::F64));
            let scale = min.eq(max).select(1.0, (max - min) / 255.0);
            [scale.to(DType::F32), (-128.0 - min / scale).round_away().max(-128.0).min(127.0).to(DType::I32)]
        })?;
        let affine = Affine { scale, zero, least: -128, most: 127 };
        Ok((self.levels_of(x, affine, DType::I8)?, affine))
    }
}
