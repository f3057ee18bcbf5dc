//! The ops that count, or only move elements.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, bail, element_count, ensure};

use super::{distinct, index_type, inverse, steps};
use crate::values::non_negative;
use crate::{Cx, Result};

impl Cx<'_> {
    pub fn as_shape(&self, sizes: Vec<i64>) -> Result<Vec<usize>> {
        let shape = non_negative(&sizes, "a size")?;
        element_count(&shape)?;
        Ok(shape)
    }

    pub fn as_axis(&self, axis: i64) -> Result<usize> {
        Ok(non_negative(&[axis], "the dimension")?[0])
    }

    /// Distinct axes of `x`, in the order given.
    pub fn distinct_axes(&self, x: Value, axes: Vec<i64>) -> Result<Vec<usize>> {
        distinct(&axes, self.rank(x), "the dimensions")
    }

    /// An iota in the type of the op's result.
    pub fn counted(&mut self, sizes: Vec<i64>, axis: i64) -> Result<Value> {
        let (shape, dtype) = (self.as_shape(sizes)?, self.result_dtype()?);
        let axis = distinct(&[axis], shape.len(), "iota_dimension")?[0];
        let counts = self.iota(if dtype.is_integer() { dtype } else { index_type(shape[axis]) }, shape, axis)?;
        self.convert(counts, dtype)
    }

    pub fn dimension_size(&mut self, x: Value, axis: i64) -> Result<Value> {
        let (axis, sizes) = (self.axis(x, axis)?, self.shape_vector(x)?);
        self.index_axis(sizes, 0, axis)
    }

    pub fn broadcast_in_front(&mut self, x: Value, sizes: Vec<i64>) -> Result<Value> {
        self.broadcast(x, [self.as_shape(sizes)?, self.shape(x)].concat())
    }

    /// Axis `i` of `x` becomes axis `places[i]` of the result.
    pub fn broadcast_in_dim(&mut self, x: Value, places: Vec<i64>, sizes: Vec<i64>) -> Result<Value> {
        let (own, shape) = (self.shape(x), self.as_shape(sizes)?);
        let places = distinct(&places, shape.len(), "broadcast_dimensions")?;
        ensure!(places.len() == own.len(), "broadcast_dimensions must have an entry for each axis of {own:?}");
        let mut aligned = vec![1; shape.len()];
        for (&place, &size) in places.iter().zip(&own) {
            aligned[place] = size;
        }
        let aligned = self.rearrange(x, &own, &inverse(&places), &aligned)?;
        self.broadcast(aligned, shape)
    }

    pub fn slice_between(&mut self, x: Value, starts: Vec<i64>, limits: Vec<i64>, strides: Vec<i64>) -> Result<Value> {
        let whole = self.shape(x);
        let steps = steps(&strides, whole.len(), "strides")?;
        let is_inside = |axis: usize| (0..=limits[axis]).contains(&starts[axis]) && limits[axis] <= whole[axis] as i64;
        let fits = starts.len() == whole.len() && limits.len() == whole.len() && (0..whole.len()).all(is_inside);
        ensure!(fits, "a slice from {starts:?} to {limits:?} does not fit the shape {whole:?}");
        let mut shape = Vec::new();
        for (axis, &size) in whole.iter().enumerate() {
            self.note_order(limits[axis], size as i64);
            self.note_order(starts[axis], limits[axis]);
            shape.push(((limits[axis] - starts[axis]) as usize).div_ceil(steps[axis]));
        }
        let steps = steps.into_iter().map(|step| step as i64).collect();
        self.apply(Prim::Slice { starts: non_negative(&starts, "a start")?, steps, shape }, &[x])
    }

    /// JAX writes a slice of a symbolic size at a computed place as one from `start` to `start + size`. Its shape then
    /// follows from the sizes alone, so the starts stay data.
    pub fn real_dynamic_slice(&mut self, x: Value, starts: Value, limits: Value, strides: Value) -> Result<Value> {
        let (rank, graph) = (self.rank(x), self.builder.graph());
        let sum = graph.definition(limits).filter(|&op| Prim::of(graph, op) == Some(Prim::Add));
        let sizes = sum.and_then(|op| match *graph.operands(op) {
            [first, sizes] | [sizes, first] if first == starts => Some(sizes),
            _ => None,
        });
        let strides = self.per_axis(strides, rank, "strides")?;
        if let Some(sizes) = sizes.filter(|_| strides.iter().all(|&stride| stride == 1)) {
            return self.xla_dynamic_slice(x, starts, sizes);
        }
        let (starts, limits) = (self.per_axis(starts, rank, "the starts")?, self.per_axis(limits, rank, "the limits")?);
        self.slice_between(x, starts, limits, strides)
    }

    pub fn slice_at(&mut self, x: Value, starts: Vec<Value>, shape: Vec<usize>) -> Result<Value> {
        self.apply(Prim::DynamicSlice { shape }, &[vec![x], starts].concat())
    }

    pub fn update_at(&mut self, x: Value, update: Value, starts: Vec<Value>) -> Result<Value> {
        self.apply(Prim::DynamicUpdateSlice, &[vec![x, update], starts].concat())
    }

    pub fn xla_dynamic_slice(&mut self, x: Value, starts: Value, sizes: Value) -> Result<Value> {
        let (shape, starts) = (self.sizes(sizes, "size_indices")?, self.start_scalars(starts, x)?);
        self.slice_at(x, starts, shape)
    }

    pub fn xla_dynamic_update_slice(&mut self, x: Value, update: Value, starts: Value) -> Result<Value> {
        let starts = self.start_scalars(starts, x)?;
        self.update_at(x, update, starts)
    }

    /// The elements of a vector that has one for each axis of `x`.
    fn start_scalars(&mut self, starts: Value, x: Value) -> Result<Vec<Value>> {
        let (rank, shape) = (self.rank(x), self.shape(starts));
        ensure!(shape == [rank], "the start indices must have the shape [{rank}], not {shape:?}");
        (0..rank).map(|axis| self.index_axis(starts, 0, axis)).collect()
    }

    pub fn xla_pad(&mut self, x: Value, value: Value, low: Value, high: Value, interior: Value) -> Result<Value> {
        let rank = self.rank(x);
        let (low, high) = (self.per_axis(low, rank, "padding_low")?, self.per_axis(high, rank, "padding_high")?);
        let interior = self.per_axis(interior, rank, "padding_interior")?;
        self.pad_by(x, value, low, high, interior)
    }

    pub fn pad_by(&mut self, x: Value, value: Value, low: Vec<i64>, high: Vec<i64>, holes: Vec<i64>) -> Result<Value> {
        self.pad_or_crop(x, value, [&low, &high], non_negative(&holes, "the interior padding")?)
    }

    /// Negative padding removes elements, after the interior has been padded.
    pub(super) fn pad_or_crop(
        &mut self,
        x: Value,
        value: Value,
        edges: [&[i64]; 2],
        interior: Vec<usize>,
    ) -> Result<Value> {
        edges.into_iter().flatten().for_each(|&size| self.note_order(size, 0));
        let [low, high] = edges.map(|edge| Vec::from_iter(edge.iter().map(|&size| size.max(0) as usize)));
        let mut padded = self.apply(Prim::Pad { low, high, interior }, &[x, value])?;
        for (axis, size) in self.shape(padded).into_iter().enumerate() {
            let [front, back] = edges.map(|edge| edge[axis].min(0).unsigned_abs() as usize);
            let Some(left) = size.checked_sub(front.saturating_add(back)) else {
                bail!("the padding removes more than dimension {axis} holds");
            };
            if left < size {
                padded = self.slice_axis(padded, axis, front, left)?;
            }
        }
        Ok(padded)
    }

    pub fn assert_showing(&mut self, ok: Value, values: Vec<Value>, message: String) -> Result<Vec<Value>> {
        self.ensure_rank(ok, 0, "the condition")?;
        let mut shown = Vec::new();
        for value in if values.is_empty() { vec![ok] } else { values } {
            let wide = self.convert(value, DType::I64)?;
            shown.push(self.reshape(wide, [1])?);
        }
        let witness = self.concatenate(shown, 0)?;
        let ok = self.broadcast(ok, self.shape(witness))?;
        // JAX asserts how the shapes relate. The ops that follow would fail too, and say less of the cause.
        if let (Some(ok), Some(witness)) = (self.builder.known(ok), self.builder.known(witness)) {
            tenrace_prims::check_failure(&message, &ok, &witness)?;
        }
        self.check(ok, witness, &message)?;
        Ok(Vec::new())
    }
}
