//! Gathers and scatters, which address windows of a tensor in the same way.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, element_count, ensure};

use super::functions::{Function, Reducer};
use super::{dimension_numbers, distinct, index_type, inverse};
use crate::{Cx, Result};

/// XLA's dimension numbers for a gather and for a scatter, which have the same fields.
#[derive(prost::Message)]
struct Numbers {
    /// The axes of the result, or of the updates, that run within a window.
    #[prost(int64, repeated, tag = "1")]
    window: Vec<i64>,
    /// The operand's axes along which a window has one element and no axis.
    #[prost(int64, repeated, tag = "2")]
    collapsed: Vec<i64>,
    /// The operand's axis for each element of an index vector.
    #[prost(int64, repeated, tag = "3")]
    indexed: Vec<i64>,
    #[prost(int64, tag = "4")]
    vector_axis: i64,
    #[prost(int64, repeated, tag = "5")]
    operand_batch: Vec<i64>,
    #[prost(int64, repeated, tag = "6")]
    index_batch: Vec<i64>,
}

/// The windows that an op addresses, with the operand seen as a table: the axes along which a window is not the whole
/// make the rows.
struct Windows {
    /// The operand's axes, those of the rows first.
    order: Vec<usize>,
    table_shape: Vec<usize>,
    /// The rows of each window: the batch axes of the indices, then one axis for each that makes the rows.
    rows: Value,
    /// Whether each window lies inside the operand without being moved.
    inside: Value,
    /// The shape of all windows' elements in the table's order, and the transpose that gives the op's order.
    shape: Vec<usize>,
    to_op_order: Vec<usize>,
}

impl Numbers {
    /// The operand's axes that a window has too.
    fn kept(&self, rank: usize) -> Result<Vec<usize>> {
        let dropped = distinct(&[&self.collapsed[..], &self.operand_batch].concat(), rank, "the collapsed axes")?;
        let kept = Vec::from_iter((0..rank).filter(|axis| !dropped.contains(axis)));
        ensure!(kept.len() == self.window.len(), "its dimension_numbers do not fit an operand of rank {rank}");
        Ok(kept)
    }
}

impl Cx<'_> {
    /// The numbers in the op's attributes, whose `names` are in the order of the fields.
    fn numbers_named(&self, names: [&str; 5]) -> Numbers {
        let [window, collapsed, indexed, operand_batch, index_batch] = names.map(|name| self.list(name));
        Numbers { window, collapsed, indexed, vector_axis: self.number("index_vector_dim"), operand_batch, index_batch }
    }

    pub fn xla_gather(&mut self, x: Value, indices: Value, sizes: Value) -> Result<Value> {
        let sizes = self.sizes(sizes, "slice_sizes")?;
        self.gather_windows(&dimension_numbers(self)?, x, indices, &sizes)
    }

    pub fn hlo_gather(&mut self, x: Value, indices: Value, sizes: Vec<usize>) -> Result<Value> {
        let numbers = self.numbers_named([
            "offset_dims",
            "collapsed_slice_dims",
            "start_index_map",
            "operand_batching_dims",
            "start_indices_batching_dims",
        ]);
        self.gather_windows(&numbers, x, indices, &sizes)
    }

    fn gather_windows(&mut self, numbers: &Numbers, x: Value, indices: Value, sizes: &[usize]) -> Result<Value> {
        let windows = self.windows(numbers, x, indices, sizes)?;
        let table = self.rearrange(x, &self.shape(x), &windows.order, &windows.table_shape)?;
        let gathered = self.apply(Prim::Gather { axis: 0 }, &[table, windows.rows])?;
        let gathered = self.reshape(gathered, windows.shape)?;
        self.transpose(gathered, windows.to_op_order)
    }

    pub fn xla_scatter(&mut self, x: Value, indices: Value, updates: Value, function: Function) -> Result<Vec<Value>> {
        self.scatter_windows(&dimension_numbers(self)?, &[x, indices, updates], function)
    }

    pub fn hlo_scatter(&mut self, operands: Vec<Value>, function: Function) -> Result<Vec<Value>> {
        let numbers = self.numbers_named([
            "update_window_dims",
            "inserted_window_dims",
            "scatter_dims_to_operand_dims",
            "input_batching_dims",
            "scatter_indices_batching_dims",
        ]);
        self.scatter_windows(&numbers, &operands, function)
    }

    /// `operands` are the inputs, the indices, and the updates of each input. A window that does not fit is skipped
    /// whole.
    fn scatter_windows(&mut self, numbers: &Numbers, operands: &[Value], function: Function) -> Result<Vec<Value>> {
        ensure!(operands.len() % 2 == 1, "each input needs its updates");
        let count = operands.len() / 2;
        let inputs = self.promoted(function, &operands[..count])?;
        let (indices, updates) = (operands[count], self.promoted(function, &operands[count + 1..])?);
        let (shape, given) = (self.same_shape(&inputs)?, self.same_shape(&updates)?);
        let mut sizes = vec![1; shape.len()];
        let window = distinct(&numbers.window, given.len(), "update_window_dims")?;
        numbers.kept(shape.len())?.into_iter().zip(window).for_each(|(axis, own)| sizes[axis] = given[own]);
        if shape.contains(&0) {
            return Ok(inputs);
        }
        let windows = self.windows(numbers, inputs[0], indices, &sizes)?;
        let expected = Vec::from_iter(windows.to_op_order.iter().map(|&axis| windows.shape[axis]));
        ensure!(given == expected, "the updates must have the shape {expected:?}, not {given:?}");

        let rows = self.select(windows.inside, windows.rows, -1)?;
        let rows = self.reshape(rows, [self.count(rows)])?;
        let laid_out = [&[self.count(rows)], &windows.table_shape[1..]].concat();
        let (mut tables, mut update_rows) = (Vec::new(), Vec::new());
        for (input, update) in inputs.into_iter().zip(updates) {
            tables.push(self.rearrange(input, &shape, &windows.order, &windows.table_shape)?);
            update_rows.push(self.rearrange(update, &given, &inverse(&windows.to_op_order), &laid_out)?);
        }
        let ordered = Vec::from_iter(windows.order.iter().map(|&axis| shape[axis]));
        let tables = self.scatter_by(function, tables, rows, &update_rows)?;
        tables.into_iter().map(|table| self.rearrange(table, &ordered, &inverse(&windows.order), &shape)).collect()
    }

    /// Joins each row of `updates` to the row of `tables` that `rows` names, unless that is -1. A function that the core
    /// does not know takes one row a trip of a loop.
    pub(super) fn scatter_by(
        &mut self,
        function: Function,
        tables: Vec<Value>,
        rows: Value,
        updates: &[Value],
    ) -> Result<Vec<Value>> {
        if let (&[table], Reducer::Known(combine)) = (&tables[..], self.as_reducer(function, self.dtype(tables[0]))) {
            return Ok(vec![self.apply(Prim::Scatter { combine }, &[table, rows, updates[0]])?]);
        }
        self.repeat(self.count(rows), &tables, |cx, trip, tables| {
            let row = cx.index_at(rows, trip)?;
            let old = tables.iter().map(|&table| cx.line_at(table, 0, row)).collect::<Result<Vec<_>>>()?;
            let given = updates.iter().map(|&update| cx.line_at(update, 0, trip)).collect::<Result<Vec<_>>>()?;
            let (new, is_inside) = (cx.join(Reducer::Other(function), &old, &given)?, cx.le(0, row)?);
            let mut starts = vec![cx.scalar(0, cx.dtype(row))?; cx.rank(tables[0])];
            starts[0] = row;
            let mut next = Vec::new();
            for ((&table, old), new) in tables.iter().zip(old).zip(new) {
                let line = cx.select(is_inside, new, old)?;
                next.push(cx.update_at(table, line, starts.clone())?);
            }
            Ok(next)
        })
    }

    fn index_at(&mut self, vector: Value, place: Value) -> Result<Value> {
        let one = self.line_at(vector, 0, place)?;
        self.reshape(one, [])
    }

    fn windows(&mut self, numbers: &Numbers, x: Value, indices: Value, sizes: &[usize]) -> Result<Windows> {
        let (shape, rank, kept) = (self.shape(x), self.rank(x), numbers.kept(self.rank(x))?);
        let fits = |axis: usize| sizes[axis] <= shape[axis] && (kept.contains(&axis) || sizes[axis] == 1);
        ensure!(sizes.len() == rank && (0..rank).all(fits), "windows of {sizes:?} do not fit the operand's {shape:?}");
        (0..rank).for_each(|axis| self.note_order(sizes[axis] as i64, shape[axis] as i64));
        let starts = self.window_starts(numbers, &shape, indices)?;
        let mut batch = self.shape(indices);
        if (numbers.vector_axis as usize) < batch.len() {
            batch.remove(numbers.vector_axis as usize);
        }

        let (partial, whole): (Vec<usize>, Vec<usize>) =
            (0..rank).partition(|&axis| starts[axis].is_some() || sizes[axis] < shape[axis]);
        let row_count = element_count(&Vec::from_iter(partial.iter().map(|&axis| shape[axis])))?;
        let rows_shape = Vec::from_iter(batch.iter().copied().chain(partial.iter().map(|&axis| sizes[axis])));
        let (dtype, start_shape) = (index_type(row_count), [&batch[..], &vec![1; partial.len()]].concat());
        let (mut rows, mut inside) = (self.zeros(dtype, &rows_shape)?, self.scalar(1, DType::Bool)?);
        for (place, &axis) in partial.iter().enumerate() {
            let mut along = self.iota(dtype, &rows_shape, batch.len() + place)?;
            if let Some(start) = starts[axis] {
                let (start, last) = (self.reshape(start, &start_shape)?, (shape[axis] - sizes[axis]) as i64);
                let (above, below) = (self.le(0, start)?, self.le(start, last)?);
                inside = [above, below].into_iter().try_fold(inside, |all, holds| self.and(all, holds))?;
                let raised = self.select(above, start, 0)?;
                let clamped = self.select(below, raised, last)?;
                let clamped = self.convert(clamped, dtype)?;
                along = self.add(along, clamped)?;
            }
            let outer = self.mul(rows, shape[axis] as i64)?;
            rows = self.add(outer, along)?;
        }

        let order = [&partial[..], &whole].concat();
        let in_window = Vec::from_iter(order.iter().copied().filter(|axis| kept.contains(axis)));
        let window = distinct(&numbers.window, batch.len() + kept.len(), "the window's axes")?;
        let mut destinations = Vec::from_iter((0..batch.len() + kept.len()).filter(|axis| !window.contains(axis)));
        destinations.extend(in_window.iter().map(|axis| window[kept.partition_point(|own| own < axis)]));
        Ok(Windows {
            table_shape: [row_count].into_iter().chain(whole.iter().map(|&axis| shape[axis])).collect(),
            shape: batch.into_iter().chain(in_window.iter().map(|&axis| sizes[axis])).collect(),
            to_op_order: inverse(&destinations),
            order,
            rows,
            inside,
        })
    }

    /// For each axis of the operand, where each window starts, unless all start at 0.
    fn window_starts(&mut self, numbers: &Numbers, shape: &[usize], mut indices: Value) -> Result<Vec<Option<Value>>> {
        ensure!(self.is_integer(indices), "indices must be integers, not {}", self.dtype(indices));
        let vector_axis = distinct(&[numbers.vector_axis], self.rank(indices) + 1, "index_vector_dim")?[0];
        if vector_axis == self.rank(indices) {
            indices = self.insert_axis(indices, vector_axis)?;
        }
        let wide = if self.dtype(indices) == DType::I32 { index_type(element_count(shape)?) } else { DType::I64 };
        if self.dtype(indices) == DType::U64 {
            indices = self.formula([indices], |[index]| index.min(i64::MAX))?;
        }
        let (indices, mut index_shape) = (self.convert(indices, wide)?, self.shape(indices));
        let axes = distinct(&[&numbers.indexed[..], &numbers.operand_batch].concat(), shape.len(), "the indexed axes")?;
        let batch = distinct(&numbers.index_batch, index_shape.len(), "the batching axes")?;
        let (length, mut starts) = (std::mem::replace(&mut index_shape[vector_axis], 1), vec![None; shape.len()]);
        let fits = length == numbers.indexed.len()
            && batch.iter().map(|&own| index_shape[own]).eq(axes[length..].iter().map(|&axis| shape[axis]));
        ensure!(fits, "its dimension_numbers do not fit indices of the shape {:?}", self.shape(indices));
        for (place, axis) in axes.into_iter().enumerate() {
            starts[axis] = Some(match place.checked_sub(length) {
                None => self.slice_axis(indices, vector_axis, place, 1)?,
                Some(place) => self.iota(wide, &index_shape, batch[place])?,
            });
        }
        Ok(starts)
    }
}
