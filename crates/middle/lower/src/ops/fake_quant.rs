//! Rounding floats to the levels that a quantised model would have.

use std::ops::RangeInclusive;

use tenrace_ir::{Value, fake_quant_levels};
use tenrace_prims::Combine;
use tenrace_tensor::{DType, bail, ensure};

use crate::formula::Term;
use crate::{Cx, Result};

/// The attributes of `QuantizeAndDequantize` that say how it rounds.
#[derive(Clone, Copy)]
pub(crate) struct Rounding {
    signed: bool,
    narrow: bool,
    range_given: bool,
    half_up: bool,
}

/// The least and the greatest value, once the range has been moved so that a level falls on zero.
fn nudged<'a>(min: Term<'a>, max: Term<'a>, levels: &RangeInclusive<i64>) -> [Term<'a>; 2] {
    let (least, most) = (*levels.start() as f64, *levels.end() as f64);
    let scale = (max - min) / (most - least);
    let exact = (least - min / scale).max(least).min(most);
    let zero_point = (exact - exact.floor()).lt(0.5).select(exact.floor(), exact.ceil());
    [(least - zero_point) * scale, (most - zero_point) * scale]
}

impl Cx<'_> {
    pub fn quantised_levels(&self, num_bits: i64, narrow_range: bool) -> Option<RangeInclusive<i64>> {
        fake_quant_levels(num_bits, narrow_range)
    }

    pub fn fake_quant_args(&mut self, x: Value, min: f64, max: f64, levels: RangeInclusive<i64>) -> Result<Value> {
        let (min, max) = (self.scalar(min, DType::F32)?, self.scalar(max, DType::F32)?);
        self.fake_quant(x, min, max, levels, false)
    }

    /// `min` and `max` are scalars, or vectors along the last axis. They are nudged so that a level falls on zero.
    /// The steps are TensorFlow's, because a last bit decides between two levels.
    pub fn fake_quant(
        &mut self,
        x: Value,
        min: Value,
        max: Value,
        levels: RangeInclusive<i64>,
        per_channel: bool,
    ) -> Result<Value> {
        self.ensure_bounds(x, [min, max], per_channel)?;
        self.formula([x, min, max], |[x, min, max]| {
            let (steps, [low, high]) = ((levels.end() - levels.start()) as f64, nudged(min, max, &levels));
            let (scale, inverse) = ((max - min) / steps, steps / (max - min));
            let zero_level = (-low * inverse + 0.5).floor();
            let rounded = ((x.min(high).max(low) - low) * inverse - zero_level + 0.5).floor() * scale;
            (min.eq(0.0) & max.eq(0.0)).select(0.0, rounded)
        })
    }

    fn ensure_bounds(&self, x: Value, [min, max]: [Value; 2], per_channel: bool) -> Result<()> {
        self.ensure_least_rank(x, usize::from(per_channel), "the input")?;
        let shape = self.shape(x).split_off(self.rank(x) - usize::from(per_channel));
        self.ensure_sizes(min, &shape, "min")?;
        self.ensure_sizes(max, &shape, "max")
    }

    pub fn fake_quant_args_gradient(
        &mut self,
        dy: Value,
        x: Value,
        min: f64,
        max: f64,
        levels: RangeInclusive<i64>,
    ) -> Result<Value> {
        let (min, max) = (self.scalar(min, DType::F32)?, self.scalar(max, DType::F32)?);
        Ok(self.fake_quant_gradient(vec![dy, x, min, max], levels, false)?[0])
    }

    /// An element's gradient passes straight through the rounding, or goes to the bound that has clipped it.
    pub fn fake_quant_gradient(
        &mut self,
        operands: Vec<Value>,
        levels: RangeInclusive<i64>,
        per_channel: bool,
    ) -> Result<Vec<Value>> {
        let [dy, x, min, max] = operands[..] else { bail!("it needs 4 operands") };
        let summed = Vec::from_iter(0..self.same_shape(&[dy, x])?.len().saturating_sub(per_channel.into()));
        self.ensure_bounds(x, [min, max], per_channel)?;
        let [dx, below, above] = self.formulas([dy, x, min, max], |[dy, x, min, max]| {
            let ([low, high], has_range) = (nudged(min, max, &levels), min.ne(0.0) | max.ne(0.0));
            let passes = has_range.select(low.le(x) & x.le(high), 1);
            [passes, has_range & x.lt(low), has_range & x.gt(high)].map(|holds| dy * holds.to(dy.dtype))
        })?;
        Ok(vec![
            dx,
            self.reduce(Combine::Add, below, &summed, false)?,
            self.reduce(Combine::Add, above, &summed, false)?,
        ])
    }

    /// The gradient passes within the range, and the bounds get none.
    pub fn quantize_and_dequantize_gradient(
        &mut self,
        dy: Value,
        x: Value,
        min: Value,
        max: Value,
        axis: i64,
    ) -> Result<Vec<Value>> {
        self.same_shape(&[dy, x])?;
        let (low, high) = (self.per_index(min, x, axis, "input_min")?, self.per_index(max, x, axis, "input_max")?);
        let dx = self.formula([dy, x, low, high], |[dy, x, low, high]| dy * (low.le(x) & x.le(high)).to(dy.dtype))?;
        let none = self.zeros(self.dtype(min), self.shape(min))?;
        Ok(vec![dx, none, none])
    }

    pub fn symmetric_rounding(
        &self,
        signed: bool,
        narrow: bool,
        range_given: bool,
        mode: impl AsRef<str>,
    ) -> Option<Rounding> {
        let half_up = mode.as_ref() == "HALF_UP";
        (half_up || mode.as_ref() == "HALF_TO_EVEN").then_some(Rounding { signed, narrow, range_given, half_up })
    }

    /// Rounds to levels that have no offset. There is a range for each index along `axis`, or one if that is -1.
    pub fn quantize_and_dequantize(
        &mut self,
        x: Value,
        min: Value,
        max: Value,
        bits: i64,
        axis: i64,
        rounding: Rounding,
    ) -> Result<Value> {
        let Rounding { signed, narrow, range_given, half_up } = rounding;
        let magnitude = bits.saturating_sub(signed.into());
        ensure!(bits > 0 && bits < 63 - i64::from(signed), "num_bits is out of range: {bits}");
        let most = ((1i64 << magnitude) - 1) as f64;
        let least = if signed { -most - f64::from(!narrow) } else { 0.0 };
        ensure!((-1..self.rank(x) as i64).contains(&axis), "the axis {axis} is out of range for {:?}", self.shape(x));
        ensure!(self.dtype(x).is_float(), "the input must hold floats, not {}", self.dtype(x));
        let axis = usize::try_from(axis).ok();
        let others = Vec::from_iter((0..self.rank(x)).filter(|&other| Some(other) != axis));
        let [min, max] =
            [(min, Combine::Min, "input_min"), (max, Combine::Max, "input_max")].map(|(bound, combine, name)| {
                match (range_given, axis) {
                    (false, _) => self.reduce(combine, x, &others, true),
                    (true, Some(axis)) => self.along_axis(bound, x, axis, name),
                    (true, None) => self.only_element(bound),
                }
            });
        let (min, max, largest) = (min?, max?, self.finite_identity(Combine::Min, self.dtype(x))?);
        if range_given && axis.is_none() {
            let ordered = self.le(min, max)?;
            self.check(ordered, min, "input_min is {}, which is above input_max")?;
        }
        self.formula([x, min, max, largest], |[x, min, max, largest]| {
            let from_min = (least * min).gt(0.0).select(least / min, largest);
            let from_max = (most * max).gt(0.0).select(most / max, largest);
            let by_min = from_min.lt(from_max);
            let (scale, step) = (by_min.select(from_min, from_max), by_min.select(min / least, max / most));
            let (low, high) = (by_min.select(min, least * step), by_min.select(most * step, max));
            let scaled = if range_given { x.min(high).max(low) * scale } else { x * scale };
            (if half_up { (scaled + 0.5).floor() } else { scaled.round() }) * step
        })
    }
}
