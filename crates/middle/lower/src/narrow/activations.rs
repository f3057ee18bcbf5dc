//! Rounds activations to integers, each row or sample over its own range.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::DType;

use crate::{Cx, Result};

/// How some float32 activations are to be rounded.
#[derive(Clone)]
pub(crate) struct Rounding {
    pub source: Value,
    /// Each slice that spans these has a range of its own.
    pub axes: Vec<usize>,
    /// The range runs from the least value to the greatest, and is not even about zero.
    pub asymmetric: bool,
}

/// The range of each slice, as levels from `-most - 1` to `most`. Its values have the rank of the activations.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    /// The float32 distance between two levels.
    pub step: Value,
    /// The int32 level of zero.
    pub zero: Value,
    most: i64,
}

impl Cx<'_> {
    /// The least and the greatest value of each slice, and of zero.
    pub(crate) fn range_with_zero(&mut self, x: Value, axes: &[usize]) -> Result<[Value; 2]> {
        let least = self.reduce(Combine::Min, x, axes, true)?;
        let most = self.reduce(Combine::Max, x, axes, true)?;
        Ok([self.formula([least], |[least]| least.min(0))?, self.formula([most], |[most]| most.max(0))?])
    }

    /// A slice with a NaN or an infinity gets a step that is not finite, and so results that are not.
    pub(super) fn grid(&mut self, rounding: &Rounding, most: i64) -> Result<Grid> {
        let Rounding { source, axes, asymmetric } = rounding;
        let least_step = f64::from(f32::MIN_POSITIVE);
        if !asymmetric {
            let sizes = self.apply(Prim::Abs, &[*source])?;
            let size = self.reduce(Combine::Max, sizes, axes, true)?;
            let step = self.formula([size], |[size]| (size / most).max(least_step))?;
            return Ok(Grid { step, zero: self.zeros(DType::I32, self.shape(step))?, most });
        }
        let [low, high] = self.range_with_zero(*source, axes)?;
        let step = self.formula([low, high], |[low, high]| ((high - low) / (2 * most + 1)).max(least_step))?;
        let zero = self.formula([low, step], |[low, step]| (-(low / step) - (most + 1)).round().to(DType::I32))?;
        Ok(Grid { step, zero, most })
    }

    /// The level of each element of `x` as `dtype`, and the grid for those. As uint8 the levels are 128 higher. As int16
    /// they are counted from that of zero, so that a sum of their products needs no correction.
    pub(super) fn levels_on(&mut self, x: Value, grid: Grid, dtype: DType) -> Result<(Value, Option<Value>)> {
        let offset = if dtype == DType::U8 { 128 } else { 0 };
        let zero = self.add(grid.zero, offset)?;
        let levels = self.formula([x, grid.step, zero], |[x, step, zero]| {
            let level = (x * (1.0 / step) + zero.to(DType::F32)).round().to(DType::I32);
            let level = level.max(offset - grid.most - 1).min(offset + grid.most);
            if dtype == DType::I16 { (level - zero).to(dtype) } else { level.to(dtype) }
        })?;
        Ok((levels, (dtype != DType::I16 && !self.is_splat(zero, 0.0)).then_some(zero)))
    }
}
