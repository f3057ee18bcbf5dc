//! Reading and writing at places that tensors of indices name.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, Tensor, bail, element_count, ensure};

use super::slice::{Selection, Start};
use crate::{Cx, Result};

/// The narrowest of int32 and int64 that counts `count` places.
pub(crate) fn place_type(count: usize) -> DType {
    if i32::try_from(count).is_ok() { DType::I32 } else { DType::I64 }
}

impl Cx<'_> {
    /// Whether a `bad_indices_policy` lets indices be out of range.
    pub fn ignores_bad_indices(&self, policy: String) -> Option<bool> {
        ["", "DEFAULT", "ERROR", "IGNORE"].contains(&policy.as_str()).then_some(policy == "IGNORE")
    }

    /// Places along an axis of `length`, as a constant.
    pub fn place_table(&mut self, shape: &[usize], places: &[i64], length: usize) -> Result<Value> {
        let table = match place_type(length) {
            DType::I32 => Tensor::new(shape, &Vec::from_iter(places.iter().map(|&place| place as i32))),
            _ => Tensor::new(shape, places),
        };
        Ok(self.constant(table?))
    }

    /// Whether each element of `x` is in `0..length`.
    pub fn is_within(&mut self, x: Value, length: usize) -> Result<Value> {
        let (above, below) = (self.le(0, x)?, self.lt(x, length as i64)?);
        self.and(above, below)
    }

    /// The row-major places in `sizes` of the coordinates along the last axis of `indices`, as a vector. Coordinates
    /// out of range fail the call, or, if `lenient`, give -1.
    fn flat_places(&mut self, indices: Value, sizes: &[usize], lenient: bool) -> Result<Value> {
        ensure!(self.is_integer(indices), "indices must be integers, not {}", self.dtype(indices));
        // XLA clamps the indices of a gather, and drops the updates of a scatter that lie outside.
        let lenient = lenient || self.has_xla_meaning() && self.kind(self.op) != tenrace_ir::Kind::TfGatherNd;
        let rows = element_count(&self.shape(indices)[..self.rank(indices) - 1])?;
        let (indices, dtype) = (self.reshape(indices, [rows, sizes.len()])?, place_type(element_count(sizes)?));
        let (mut places, mut valid) = (self.zeros(dtype, [rows])?, self.scalar(1, DType::Bool)?);
        for (axis, &size) in sizes.iter().enumerate() {
            let mut column = self.index_axis(indices, 1, axis)?;
            if lenient {
                let wide = self.convert(column, DType::I64)?;
                let inside = self.is_within(wide, size)?;
                valid = self.and(valid, inside)?;
            } else {
                let message = format!("the index {{}} into dimension {axis} is not in [0, {size})");
                column = self.check_indices(column, 0..size as i64, &message)?;
            }
            let (origins, column) = (self.mul(places, size as i64)?, self.convert(column, dtype)?);
            places = if axis == 0 { column } else { self.add(origins, column)? };
        }
        self.select(valid, places, -1)
    }

    /// The shape of `indices` without its last axis, and the size of that axis, which `shape` must have room for.
    fn index_depth(&self, indices: Value, shape: &[usize]) -> Result<(Vec<usize>, usize)> {
        let mut outer = self.shape(indices);
        let Some(depth) = outer.pop() else { bail!("indices must be at least 1-dimensional, but is a scalar") };
        ensure!(depth <= shape.len(), "{depth} coordinates are too many for the shape {shape:?}");
        Ok((outer, depth))
    }

    pub fn gather_nd(&mut self, x: Value, indices: Value, lenient: bool) -> Result<Value> {
        self.ensure_least_rank(x, 1, "params")?;
        let shape = self.shape(x);
        let (outer, depth) = self.index_depth(indices, &shape)?;
        let ((sizes, inner), rows) = (shape.split_at(depth), element_count(&outer)?);
        ensure!(rows == 0 || self.count(x) > 0, "nothing can be gathered from params of the shape {shape:?}");
        let places = self.flat_places(indices, sizes, lenient)?;
        let table = self.reshape(x, [element_count(sizes)?, element_count(inner)?])?;
        let mut gathered = self.apply(Prim::Gather { axis: 0 }, &[table, places])?;
        if lenient {
            let (column, zero) = (self.insert_axis(places, 1)?, self.zeros(self.dtype(x), [])?);
            let valid = self.le(0, column)?;
            gathered = self.select(valid, gathered, zero)?;
        }
        self.reshape(gathered, [&outer, inner].concat())
    }

    /// `x` with `updates` combined into the slices that `indices` name.
    pub fn scatter_nd(
        &mut self,
        x: Value,
        indices: Value,
        updates: Value,
        how: Combine,
        lenient: bool,
    ) -> Result<Value> {
        self.ensure_least_rank(x, 1, "the output")?;
        self.ensure_least_rank(updates, 1, "updates")?;
        let (shape, found) = (self.shape(x), self.shape(updates));
        let (outer, depth) = self.index_depth(indices, &shape)?;
        let (sizes, inner) = shape.split_at(depth);
        let expected = [&outer, inner].concat();
        ensure!(found == expected, "updates must have the shape {expected:?}, not {found:?}");
        ensure!(depth > 0 || outer.is_empty(), "the last dimension of indices must not be empty");
        if self.count(indices) == 0 && self.count(updates) == 0 {
            return Ok(x);
        }
        ensure!(self.count(x) > 0, "there are indices and updates for the empty shape {shape:?}");
        self.ensure_least_rank(indices, 2, "indices")?;

        let combine = match (self.dtype(x), how) {
            (DType::Bool, Combine::Add | Combine::Max) => Combine::Or,
            (DType::Bool, Combine::Min) => Combine::And,
            _ => how,
        };
        let (places, width) = (self.flat_places(indices, sizes, lenient)?, element_count(inner)?);
        let table = self.reshape(x, [element_count(sizes)?, width])?;
        let rows = self.reshape(updates, [self.count(places), width])?;
        let scattered = self.scatter_rows(table, places, rows, combine)?;
        self.reshape(scattered, shape)
    }

    /// `x` with `rows` combined into its rows at `places`. As in TensorFlow, a minimum or a maximum passes over an
    /// update that is NaN, and keeps a NaN of `x`.
    pub fn scatter_rows(&mut self, x: Value, places: Value, mut rows: Value, combine: Combine) -> Result<Value> {
        if matches!(combine, Combine::Min | Combine::Max) && self.dtype(rows).is_float() {
            let is_number = self.apply(Prim::Eq, &[rows, rows])?;
            let neutral = self.constant(combine.identity(self.dtype(rows))?);
            rows = self.select(is_number, rows, neutral)?;
        }
        self.apply(Prim::Scatter { combine }, &[x, places, rows])
    }

    /// `x` with `rows` combined into its rows at `indices`, which wrap around.
    pub fn combine_rows(&mut self, x: Value, indices: Value, rows: Value, combine: Combine) -> Result<Value> {
        self.ensure_least_rank(x, 1, "x")?;
        let indices = self.wrapped_around(indices, self.shape(x)[0])?;
        self.apply(Prim::Scatter { combine }, &[x, indices, rows])
    }

    /// The integers in `x` modulo `length`, never negative.
    pub fn wrapped_around(&mut self, x: Value, length: usize) -> Result<Value> {
        ensure!(self.is_integer(x), "expected an integer tensor, found {}", self.dtype(x));
        let (wide, divisor) = (self.convert(x, DType::I64)?, self.scalar(length.max(1) as i64, DType::I64)?);
        let rest = self.apply(Prim::Rem, &[wide, divisor])?;
        let (negative, raised) = (self.lt(rest, 0)?, self.add(rest, divisor)?);
        self.select(negative, raised, rest)
    }

    /// `x` with `value`, which broadcasts, in the place of what `selection` takes.
    pub fn replace_selection(&mut self, x: Value, selection: Selection, value: Value) -> Result<Value> {
        let value = self.broadcast(value, &selection.shape)?;
        let update = self.reshape(value, Vec::from_iter(selection.spans.iter().map(|span| span.size)))?;
        if selection.spans.iter().all(|span| span.step == 1) {
            let mut operands = vec![x, update];
            for span in &selection.spans {
                operands.push(match span.start {
                    Start::Fixed(start) => self.scalar(start as i64, place_type(start))?,
                    Start::Computed(start) => start,
                });
            }
            return self.apply(Prim::DynamicUpdateSlice, &operands);
        }
        let (shape, count, changed) = (self.shape(x), self.count(x), self.count(update));
        let places = self.iota(place_type(count), [count], 0)?;
        let places = self.reshape(places, &shape)?;
        let places = self.take(places, Selection { shape: vec![changed], ..selection })?;
        let (flat, update) = (self.reshape(x, [count])?, self.reshape(update, [changed])?);
        let scattered = self.apply(Prim::Scatter { combine: Combine::Replace }, &[flat, places, update])?;
        self.reshape(scattered, shape)
    }

    pub fn one_hot(&mut self, indices: Value, depth: Value, on: Value, off: Value, axis: i64) -> Result<Value> {
        for (scalar, name) in [(depth, "depth"), (on, "on_value"), (off, "off_value")] {
            self.ensure_rank(scalar, 0, name)?;
        }
        ensure!(self.is_integer(indices), "indices must be integers, not {}", self.dtype(indices));
        let (depth, rank) = (self.sizes(depth, "depth")?[0], self.rank(indices));
        ensure!((-1..=rank as i64).contains(&axis), "axis must be -1 or in [0, {rank}], but is {axis}");
        let axis = usize::try_from(axis).unwrap_or(rank);
        let dtype = if self.dtype(indices).size() == 8 { DType::I64 } else { place_type(depth) };
        let indices = self.convert(indices, dtype)?;
        let indices = self.insert_axis(indices, axis)?;
        let mut shape = self.shape(indices);
        shape[axis] = depth;
        let classes = self.iota(dtype, shape, axis)?;
        let hot = self.apply(Prim::Eq, &[indices, classes])?;
        self.select(hot, on, off)
    }

    pub fn invert_permutation(&mut self, x: Value) -> Result<Value> {
        let ([length], dtype) = (self.shape_of_rank(x, "x")?, self.dtype(x));
        let places = self.check_indices(x, 0..length as i64, &format!("{{}} is not in [0, {length})"))?;
        let (blank, counts) = (self.zeros(dtype, [length])?, self.iota(dtype, [length], 0)?);
        let inverse = self.apply(Prim::Scatter { combine: Combine::Replace }, &[blank, places, counts])?;
        let back = self.apply(Prim::Gather { axis: 0 }, &[inverse, places])?;
        let once = self.apply(Prim::Eq, &[back, counts])?;
        self.check(once, x, "{} is in the permutation twice")?;
        Ok(inverse)
    }

    /// The coordinates in `dims` of row-major places, along a new first axis.
    pub fn unravel_index(&mut self, places: Value, dims: Value) -> Result<Value> {
        ensure!(self.rank(places) <= 1, "indices must be a scalar or a vector, not {:?}", self.shape(places));
        self.ensure_rank(dims, 1, "dims")?;
        let (sizes, dtype) = (self.shape_from(dims, "dims")?, self.dtype(places));
        let count = element_count(&sizes)?;
        ensure!(count > 0 && !sizes.is_empty(), "dims must hold positive sizes, but is {sizes:?}");
        let mut rest =
            self.check_indices(places, 0..count as i64, &format!("the index {{}} is not in [0, {count})"))?;
        let mut coordinates = Vec::new();
        for &size in sizes.iter().rev() {
            let size = self.scalar(size as i64, self.dtype(rest))?;
            coordinates.insert(0, self.apply(Prim::Rem, &[rest, size])?);
            rest = self.div(rest, size)?;
        }
        let packed = self.pack(coordinates, 0)?;
        self.convert(packed, dtype)
    }

    /// For axes of the data format `from`, which may count from the end, the same axes in the format `to`.
    pub fn axes_in_format(&mut self, axes: Value, from: String, to: String) -> Result<Value> {
        let places: Option<Vec<i64>> = from.chars().map(|letter| Some(to.find(letter)? as i64)).collect();
        let Some(places) = places.filter(|_| from.len() == to.len()) else {
            bail!("{to:?} is not a permutation of {from:?}")
        };
        let (table, indices) = (self.constant(Tensor::vector(&places)), self.wrapped_around(axes, places.len())?);
        let mapped = self.apply(Prim::Gather { axis: 0 }, &[table, indices])?;
        self.convert_like(mapped, axes)
    }
}
