//! The small tables that narrow weights need, each made by a pass over all the weights, and so once for a model.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use tenrace_prims::{Formula, Prim, evaluate};
use tenrace_tensor::{DType, Result, Tensor};

/// The terms that share a scale, in weights of 4 bits.
pub(super) const BLOCK: usize = 32;
/// The most that the weights of a run may add up to, if their products with uint8 are to add up to an int16.
pub(super) const MOST_OF_A_RUN: i64 = 128;
pub(super) const MOST_OF_A_SHORT: i64 = i16::MAX as i64;

/// What is wanted of a matrix of weights, whose rows are the terms of its sums.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Request {
    /// A scale for each column that makes it int16, whose sizes add up to at most `total`.
    Shorts { total: i64 },
    /// A scale for each column that makes it int8. With a `run` above 1, no choice among so many neighbours in a column
    /// then adds up to more than [`MOST_OF_A_RUN`].
    Bytes { run: usize },
    /// A scale for each [`BLOCK`] of each column that makes it integers from -8 to 7.
    Nibbles,
    /// The weights are integers already, and these are their scales, as a matrix of columns by blocks.
    Stored(Tensor),
}

#[derive(Clone)]
pub(super) struct Tables {
    /// float32, as a matrix of blocks by columns.
    pub scales: Tensor,
    /// The sum of each column: of its integers as int32 if it is one block, and of their real values otherwise.
    pub sums: Tensor,
}

#[derive(Default)]
pub(super) struct TableCache(Mutex<HashMap<(Formula, Request), Option<Tables>>>);

impl TableCache {
    /// `None` if a weight is not finite. Every call gives the very same tensors, so all plans share one packed copy.
    pub fn get(&self, matrix: Formula, request: Request) -> Result<Option<Tables>> {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (matrix, request);
        if let Some(tables) = cache.get(&key) {
            return Ok(tables.clone());
        }
        let tables = make(&key.0, &key.1)?;
        key.0.release();
        cache.insert(key, tables.clone());
        Ok(tables)
    }
}

/// A matrix as it lies in memory, which may be column by column.
struct Matrix {
    elements: Tensor,
    by_columns: bool,
    rows: usize,
    columns: usize,
}

/// So many columns are gathered at a time, which is a cache line of each row.
const COLUMNS_AT_ONCE: usize = 16;

impl Matrix {
    fn of(formula: &Formula) -> Result<Matrix> {
        let elements = formula.untransposed().unwrap_or(formula).evaluate()?;
        let by_columns = formula.untransposed().is_some();
        let [rows, columns] = [by_columns, !by_columns].map(|axis| elements.shape()[usize::from(axis)]);
        Ok(Matrix { elements, by_columns, rows, columns })
    }

    /// Visits the columns in order.
    fn for_each_column(&self, mut visit: impl FnMut(&[f32])) -> Result<()> {
        for first in (0..self.columns).step_by(COLUMNS_AT_ONCE) {
            let count = COLUMNS_AT_ONCE.min(self.columns - first);
            let mut columns = vec![0.0; count * self.rows];
            match self.elements.dtype() {
                DType::I8 => self.gather::<i8>(first, &mut columns)?,
                _ => self.gather::<f32>(first, &mut columns)?,
            }
            columns.chunks_exact(self.rows).for_each(&mut visit);
        }
        Ok(())
    }

    /// Fills `columns` with those from `first` on, one after another.
    fn gather<T: tenrace_tensor::Element + Into<f32>>(&self, first: usize, columns: &mut [f32]) -> Result<()> {
        let elements = self.elements.values::<T>()?;
        if self.by_columns {
            columns.iter_mut().zip(&elements[first * self.rows..]).for_each(|(slot, &weight)| *slot = weight.into());
            return Ok(());
        }
        let count = columns.len() / self.rows;
        for (row, weights) in elements.chunks_exact(self.columns).enumerate() {
            for (column, &weight) in weights[first..][..count].iter().enumerate() {
                columns[column * self.rows + row] = weight.into();
            }
        }
        Ok(())
    }
}

/// The nearest whole number, with ties to even as `core.round` has them. `x` is small.
fn rounded(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    (x + ROUNDER) - ROUNDER
}

/// The greatest absolute value, or a NaN. As integers, the sizes of floats keep their order, and are quick to compare.
fn largest_size(numbers: impl Iterator<Item = f32>) -> f32 {
    f32::from_bits(numbers.map(|x| x.abs().to_bits() as i32).max().unwrap_or(0) as u32)
}

fn byte_scale(column: &[f32], run: usize) -> f32 {
    let scale = largest_size(column.iter().copied()) / 127.0;
    if run == 1 {
        return scale;
    }
    // The weights above zero add up to half of `Σ |w| + Σ w`, and those below likewise.
    let worst_choice = |run: &[f32]| (run.iter().map(|w| w.abs()).sum::<f32>() + run.iter().sum::<f32>().abs()) / 2.0;
    // Rounding may add a half to each.
    let room = MOST_OF_A_RUN as f32 - run as f32 / 2.0;
    largest_size([scale, largest_size(column.chunks_exact(run).map(worst_choice)) / room].into_iter())
}

fn short_scale(column: &[f32], total: i64) -> f32 {
    // Rounding may add a half to each. The other half is for the rounding of the scale and of the quotients.
    let room = (total - column.len() as i64) as f64;
    let by_sum = column.iter().map(|weight| f64::from(weight.abs())).sum::<f64>() / room;
    largest_size([by_sum as f32, largest_size(column.iter().copied()) / MOST_OF_A_SHORT as f32].into_iter())
}

/// The largest weight of the block becomes -8, whichever its sign, since there is no 8.
fn nibble_scale(block: &[f32]) -> f32 {
    let size = largest_size(block.iter().copied());
    (if block.contains(&size) { -size } else { size }) / 8.0
}

fn make(formula: &Formula, request: &Request) -> Result<Option<Tables>> {
    let matrix = Matrix::of(formula)?;
    let stored_scales = match request {
        Request::Stored(scales) => Some(evaluate(&Prim::Convert { to: DType::F32 }, &[scales])?),
        _ => None,
    };
    let stored_scales = stored_scales.as_ref().map(Tensor::values::<f32>).transpose()?;
    let (blocks, least, most) = match request {
        Request::Shorts { .. } => (1, -MOST_OF_A_SHORT as f32, MOST_OF_A_SHORT as f32),
        Request::Bytes { .. } => (1, -127.0, 127.0),
        Request::Nibbles => (matrix.rows / BLOCK, -8.0, 7.0),
        Request::Stored(scales) => (scales.shape()[1], -128.0, 127.0),
    };

    let mut scales = vec![0.0; blocks * matrix.columns];
    let mut integer_sums = Vec::new();
    let mut real_sums = Vec::new();
    matrix.for_each_column(|column| {
        let number = real_sums.len();
        let (mut integer_sum, mut real_sum) = (0, 0.0);
        for (place, block) in column.chunks_exact(matrix.rows / blocks).enumerate() {
            // A block of zeros can have any scale.
            let usable = |scale: f32| if scale.abs() < f32::MIN_POSITIVE { 1.0 } else { scale };
            let (scale, divisor) = match (request, stored_scales) {
                (Request::Shorts { total }, _) => [usable(short_scale(block, *total)); 2].into(),
                (Request::Bytes { run }, _) => [usable(byte_scale(block, *run)); 2].into(),
                (_, Some(stored)) => (stored[number * blocks + place], 1.0),
                _ => [usable(nibble_scale(block)); 2].into(),
            };
            let levels = block.iter().map(|weight| rounded(weight / divisor).clamp(least, most));
            let sum = levels.fold(0i32, |sum, level| sum.wrapping_add(level as i32));
            scales[place * matrix.columns + number] = scale;
            integer_sum = sum;
            real_sum += f64::from(scale) * f64::from(sum);
        }
        integer_sums.push(integer_sum);
        real_sums.push(real_sum as f32);
    })?;
    if !scales.iter().all(|scale| scale.is_finite()) {
        return Ok(None);
    }
    let sums = if blocks == 1 { Tensor::vector(&integer_sums) } else { Tensor::vector(&real_sums) };
    Ok(Some(Tables { scales: Tensor::new(&[blocks, matrix.columns], &scales)?, sums }))
}
