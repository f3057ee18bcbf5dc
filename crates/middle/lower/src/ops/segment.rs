//! Totals by segment or bin, as scatters. Those of sorted segments, whose number the data decides, are host ops.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, element_count, ensure};

use super::search::counter;
use crate::values::non_negative;
use crate::{Cx, Result};

impl Cx<'_> {
    /// The number of segments or bins in a scalar.
    pub fn segment_count(&mut self, count: Value, name: &str) -> Result<usize> {
        self.ensure_rank(count, 0, name)?;
        Ok(non_negative(&self.ints(count)?, name)?[0])
    }

    /// Slices with a negative id are dropped.
    pub fn unsorted_segments(&mut self, combine: Combine, data: Value, ids: Value, count: usize) -> Result<Value> {
        let (shape, id_shape) = (self.shape(data), self.shape(ids));
        ensure!(
            shape.starts_with(&id_shape),
            "the data's shape {shape:?} must start with that of the ids, {id_shape:?}"
        );
        ensure!(self.is_integer(ids), "segment ids must be integers, not {}", self.dtype(ids));
        let (slice, rows) = (&shape[id_shape.len()..], self.count(ids));
        let start = self.finite_identity(combine, self.dtype(data))?;
        let start = self.widen(start)?;
        let mut totals = self.broadcast(start, [&[count], slice].concat())?;
        if self.count(data) > 0 {
            let ids = self.reshape(ids, [rows])?;
            let ids = self.signed_for(ids, count)?;
            let inside = self.lt(ids, count as i64)?;
            self.check(inside, ids, &format!("the segment id {{}} is not in [0, {count})"))?;
            let updates = self.reshape(data, [&[rows], slice].concat())?;
            let updates = self.widen(updates)?;
            totals = self.apply(Prim::Scatter { combine }, &[totals, ids, updates])?;
        }
        self.convert_like(totals, data)
    }

    /// Indices in a signed type that also holds `most`.
    fn signed_for(&mut self, indices: Value, most: usize) -> Result<Value> {
        let narrow = self.dtype(indices).size() < 4 || self.dtype(indices) == tenrace_tensor::DType::I32;
        self.convert(indices, counter(if narrow { most } else { usize::MAX }))
    }

    /// Counts all the values in one row of bins.
    pub fn bincount(&mut self, values: Value, size: usize, weights: Value) -> Result<Value> {
        let bins = self.bins(values, [1, self.count(values), size], weights, false)?;
        self.reshape(bins, [size])
    }

    /// Counts each row of a matrix apart. If `binary`, a bin only says whether it was hit.
    pub fn dense_bincount(&mut self, values: Value, size: usize, weights: Value, binary: bool) -> Result<Value> {
        let shape = self.shape(values);
        ensure!(shape.len() <= 2, "the input must be at most 2-dimensional, but has the shape {shape:?}");
        let fits = self.count(weights) == 0 || self.shape(weights) == shape;
        ensure!(fits, "weights must be empty or have the shape {shape:?}, not {:?}", self.shape(weights));
        let (batch, row) = shape.split_at(shape.len().saturating_sub(1));
        let bins = self.bins(values, [batch.iter().product(), row.iter().product(), size], weights, binary)?;
        self.reshape(bins, [batch, &[size]].concat())
    }

    /// The bins of all rows, end to end. Values beyond the last bin are dropped, and no weights are weights of 1.
    fn bins(&mut self, values: Value, [rows, length, size]: [usize; 3], weights: Value, binary: bool) -> Result<Value> {
        ensure!(self.is_integer(values), "the input must hold integers, not {}", self.dtype(values));
        let (total, count, given) = (element_count(&[rows, size])?, rows * length, self.count(weights));
        ensure!(given == 0 || given == count, "there must be no weights or {count} of them, not {given}");
        let values = self.reshape(values, [rows, length])?;
        let values = self.signed_for(values, total.max(size))?;
        let natural = self.le(0, values)?;
        self.check(natural, values, "the input must not be negative, but holds {}")?;
        let row = self.iota(self.dtype(values), [rows, 1], 0)?;
        let places = self.formula([values, row], |[x, row]| x.lt(size as i64).select(row * size as i64 + x, -1))?;
        let updates = match binary || given == 0 {
            true => self.scalar(1, self.dtype(weights))?,
            false => self.reshape(weights, [count])?,
        };
        let updates = self.widen(updates)?;
        let (places, updates) = (self.reshape(places, [count])?, self.broadcast(updates, [count])?);
        let (empty, combine) =
            (self.zeros(self.dtype(updates), [total])?, if binary { Combine::Replace } else { Combine::Add });
        let bins = self.apply(Prim::Scatter { combine }, &[empty, places, updates])?;
        self.convert_like(bins, weights)
    }

    /// How many of `values` fall in each of `count` equal parts of `range`. The outer parts take all that lies beyond.
    pub fn histogram(&mut self, values: Value, range: Value, count: usize) -> Result<Value> {
        self.ensure_sizes(range, &[2], "value_range")?;
        ensure!(count > 0, "nbins must be positive");
        let (low, high) = (self.index_axis(range, 0, 0)?, self.index_axis(range, 0, 1)?);
        let (ordered, is_number) = (self.lt(low, high)?, self.apply(Prim::Eq, &[values, values])?);
        self.check(ordered, low, "value_range starts at {}, which is not below its end")?;
        self.check(is_number, values, "the values hold {}")?;
        let bins = self.formula([values, low, high], |[x, low, high]| {
            let step = (high - low).to(DType::F64) / count as f64;
            ((x.max(low) - low).to(DType::F64) / step).min(count as f64 - 1.0).to(DType::I64)
        })?;
        let one = self.scalar(1, self.result_dtype()?)?;
        let ones = self.broadcast(one, self.shape(bins))?;
        self.unsorted_segments(Combine::Add, ones, bins, count)
    }
}
