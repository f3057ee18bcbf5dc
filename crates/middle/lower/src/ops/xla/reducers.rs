//! Reductions by a function of the model.
//!
//! One that the core does not know is applied to half of the elements against the other half, since XLA leaves the
//! order of a reduction open.

use tenrace_ir::Value;
use tenrace_prims::Combine;
use tenrace_tensor::ensure;

use super::distinct;
use super::functions::{Function, Reducer};
use crate::{Cx, Result};

/// The operands of a reduction.
pub(super) struct Reduced {
    pub inputs: Vec<Value>,
    /// A scalar for each input.
    pub initial: Vec<Value>,
    pub reducer: Reducer,
}

impl Reduced {
    /// The core's way to reduce the one input, if it has one.
    pub fn combine(&self) -> Option<Combine> {
        match self.reducer {
            Reducer::Known(combine) if combine != Combine::Replace && self.inputs.len() == 1 => Some(combine),
            _ => None,
        }
    }
}

impl Cx<'_> {
    /// `operands` are the tensors to reduce together, then the initial value of each.
    pub(super) fn reduced(&mut self, operands: &[Value], function: Function) -> Result<Reduced> {
        ensure!(operands.len().is_multiple_of(2), "each input needs an initial value");
        let (inputs, initial) = operands.split_at(operands.len() / 2);
        self.same_shape(inputs)?;
        initial.iter().try_for_each(|&value| self.ensure_rank(value, 0, "init_value"))?;
        let (inputs, initial) = (self.promoted(function, inputs)?, self.promoted(function, initial)?);
        let reducer = if let [only] = inputs[..] {
            self.as_reducer(function, self.dtype(only))
        } else {
            Reducer::Other(function)
        };
        Ok(Reduced { inputs, initial, reducer })
    }

    /// Joins the initial values to `totals`, unless they are neutral.
    pub(super) fn with_initial(&mut self, reduced: &Reduced, totals: Vec<Value>) -> Result<Vec<Value>> {
        if let Some(combine) = reduced.combine()
            && self.builder.known(reduced.initial[0]) == Some(combine.identity(self.dtype(totals[0]))?)
        {
            return Ok(totals);
        }
        self.join(reduced.reducer, &reduced.initial, &totals)
    }

    /// Reduces `axis` of `parts`, which is not empty, and removes it.
    pub(super) fn fold_axis(&mut self, reducer: Reducer, mut parts: Vec<Value>, axis: usize) -> Result<Vec<Value>> {
        self.note_exact(self.shape(parts[0])[axis]);
        let mut odd_ones = Vec::new();
        while let size @ 2.. = self.shape(parts[0])[axis] {
            let mut piece = |start, size| parts.iter().map(|&x| self.slice_axis(x, axis, start, size)).collect();
            let [front, back, odd]: [Result<Vec<_>>; 3] =
                [piece(0, size / 2), piece(size / 2, size / 2), piece(size - size % 2, size % 2)];
            odd_ones.extend((size % 2 == 1).then_some(odd?));
            parts = self.join(reducer, &front?, &back?)?;
        }
        for odd in odd_ones.iter().rev() {
            parts = self.join(reducer, &parts, odd)?;
        }
        parts.into_iter().map(|x| self.index_axis(x, axis, 0)).collect()
    }

    pub fn xla_reduce(&mut self, operands: Vec<Value>, axes: Vec<i64>, function: Function) -> Result<Vec<Value>> {
        let reduced = self.reduced(&operands, function)?;
        let shape = self.shape(reduced.inputs[0]);
        let mut axes = distinct(&axes, shape.len(), "dimensions_to_reduce")?;
        axes.sort_unstable();
        let mut totals = reduced.inputs.clone();
        if let Some(combine) = reduced.combine() {
            totals[0] = self.reduce(combine, totals[0], axes, false)?;
        } else if axes.iter().any(|&axis| shape[axis] == 0) {
            let kept = Vec::from_iter((0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]));
            return reduced.initial.iter().map(|&value| self.broadcast(value, &kept)).collect();
        } else {
            for axis in axes.into_iter().rev() {
                totals = self.fold_axis(reduced.reducer, totals, axis)?;
            }
        }
        self.with_initial(&reduced, totals)
    }
}
