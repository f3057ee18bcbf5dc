//! TensorFlow's `QuantizeV2` and `Dequantize`, which map a range of floats to all the levels of an integer type. Loading
//! has made `qint8` and its kin plain integers.

use tenrace_ir::Value;
use tenrace_tensor::{DType, ensure};

use crate::{Cx, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// The ends of the range are the first and the last level.
    MinCombined,
    /// The same, moved so that a level falls on zero.
    MinFirst,
    /// Level 0 is zero. It says whether the lowest level is left out.
    Scaled { is_narrow: bool },
}

/// The least and the greatest value of an integer type.
pub(super) fn level_range(dtype: DType) -> Result<[f64; 2]> {
    ensure!(dtype.is_integer() && dtype.size() <= 4, "{dtype} is not a type of quantised integers");
    let count = f64::from(8 * dtype.size() as u32).exp2();
    Ok(if dtype.is_signed() { [-count / 2.0, count / 2.0 - 1.0] } else { [0.0, count - 1.0] })
}

impl Cx<'_> {
    pub fn quantize_mode(&self, name: String, is_narrow: bool) -> Option<Mode> {
        let modes = [
            ("MIN_COMBINED", Mode::MinCombined),
            ("MIN_FIRST", Mode::MinFirst),
            ("SCALED", Mode::Scaled { is_narrow }),
        ];
        modes.into_iter().find(|&(own, _)| own == name).map(|(_, mode)| mode)
    }

    /// One number for all of `x` if `axis` is -1, or else a vector along that axis, ready to broadcast.
    pub fn per_index(&mut self, numbers: Value, x: Value, axis: i64, name: &str) -> Result<Value> {
        ensure!((-1..self.rank(x) as i64).contains(&axis), "the axis {axis} is out of range for {:?}", self.shape(x));
        if axis >= 0 {
            return self.along_axis(numbers, x, axis as usize, name);
        }
        ensure!(self.count(numbers) == 1, "{name} must be one number, but has the shape {:?}", self.shape(numbers));
        self.reshape(numbers, [])
    }

    /// The levels, and the range that they stand for. It holds zero, and is at least the part `least_width` of its ends wide.
    pub fn quantize_range(
        &mut self,
        operands: Vec<Value>,
        mode: Mode,
        to_even: bool,
        axis: i64,
        least_width: f64,
    ) -> Result<Vec<Value>> {
        let (x, dtype) = (operands[0], self.result_dtype()?);
        let (min, max) =
            (self.per_index(operands[1], x, axis, "min_range")?, self.per_index(operands[2], x, axis, "max_range")?);
        let ([least, most], ordered) = (level_range(dtype)?, self.le(min, max)?);
        self.check(ordered, min, "min_range is {}, which is above max_range")?;
        let [levels, min, max] = self.formulas([x, min, max], |[x, given_min, given_max]| {
            let min = given_min.min(0.0);
            let max = given_max.max(min + given_min.abs().max(given_max.abs()).max(1.0) * least_width).max(0.0);
            let scale = (most - least) / (max - min);
            let [levels, min, max] = match mode {
                Mode::MinCombined if least < 0.0 => {
                    [((x.min(max).max(min) - min) * scale + least).round_away(), min, max]
                }
                Mode::MinCombined => [((x.min(max).max(min) - min) * scale + 0.5).floor(), min, max],
                Mode::MinFirst => [(x * scale).round_away() - ((min * scale).round_away() - least), min, max],
                Mode::Scaled { is_narrow } => {
                    let least = least + f64::from(is_narrow);
                    let [by_min, by_max] = [(least, min), (most, max)]
                        .map(|(level, end)| (level * end).gt(0.0).select(level / end, f64::from(f32::MAX)));
                    let scale = by_min.min(by_max);
                    let scaled = x.min(most / scale).max(least / scale) * scale;
                    [if to_even { scaled.round() } else { scaled.round_away() }, least / scale, most / scale]
                }
            };
            // Float32 cannot hold the ends of a 32-bit type.
            let levels = if dtype.size() == 4 { levels.to(DType::F64) } else { levels };
            [levels.max(least).min(most).to(dtype), min, max]
        })?;
        let shape = Vec::from_iter((axis >= 0).then(|| self.count(min)));
        Ok(vec![levels, self.reshape(min, &shape)?, self.reshape(max, &shape)?])
    }

    pub fn dequantize_range(&mut self, x: Value, min: Value, max: Value, mode: Mode, axis: i64) -> Result<Value> {
        let (min, max) = (self.per_index(min, x, axis, "min_range")?, self.per_index(max, x, axis, "max_range")?);
        let ([least, most], dtype) = (level_range(self.dtype(x))?, self.result_dtype()?);
        self.formula([x, min, max], |[x, min, max]| {
            let (x, step) = (x.to(DType::F32), (max - min) / (most - least));
            let real = match mode {
                Mode::MinCombined => (x - least) * step + min,
                Mode::MinFirst => (min.eq(max).select(min, (min / step).round_away() * step) - least * step) + x * step,
                Mode::Scaled { .. } if least == 0.0 => x * (max / most),
                Mode::Scaled { is_narrow } => x * (min / (least + f64::from(is_narrow))).max(max / most),
            };
            real.to(dtype)
        })
    }
}
