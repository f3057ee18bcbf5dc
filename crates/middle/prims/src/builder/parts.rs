//! Helpers of the rules that look through a concatenation, so that it need never be made.
//!
//! A decoder's step, as Hugging Face writes it, copies its whole cache three times to add one token:
//!
//! ```text
//! keys    = concatenate(cache[0], new_key)      and likewise values, from cache[1]
//! scores  = dot(query, keys)
//! present = stack(keys, values)
//! next    = update(present[:, :-1], present[:, -1:], place)
//! ```
//!
//! The product is taken part by part. The two slices of `present` become `stack(cache[0], cache[1])`, which is `cache`,
//! and `stack(new_key, new_value)`. Then nothing reads `keys`, `values` or `present`, and the update works in place.

use tenrace_ir::{Type, Value};
use tenrace_tensor::{DType, Result};

use super::simplify::Cx;
use crate::Prim;

/// A slice with steps of 1.
#[derive(Clone)]
pub(super) struct Piece {
    of: Value,
    starts: Vec<usize>,
    shape: Vec<usize>,
    /// The shape that it is then seen in.
    seen_as: Vec<usize>,
}

/// Slices that are to be concatenated.
#[derive(Clone)]
pub(super) struct Pieces {
    list: Vec<Piece>,
    axis: usize,
}

/// A product that is to be taken with each part of its right factor.
#[derive(Clone)]
pub(super) struct SplitProduct {
    dot: Prim,
    /// The axis of the left factor that is summed along with the parts, if they are summed over.
    summed_axis: Option<usize>,
    /// The axis of the right factor along which the parts lie, and of the result if they are not summed over.
    part_axis: usize,
    result_axis: usize,
}

impl Cx<'_> {
    /// The primitive that gives `value`, and its operands.
    fn source_of(&self, value: Value) -> Option<(Prim, &[Value])> {
        let op = self.producer(value)?;
        Some((Prim::of(self, op)?, self.operands(op)))
    }

    /// What `value` is made from by adding or removing axes of size 1.
    fn without_unit_axes(&self, value: Value) -> Value {
        let sizes = |value| self.0.shape(value).iter().filter(|&&size| size != 1);
        match self.source_of(value) {
            Some((Prim::Reshape { .. }, &[source])) if sizes(source).eq(sizes(value)) => source,
            _ => value,
        }
    }

    /// The slice of `x` as a slice of one part of a concatenation, if it is that.
    fn piece_of_one_part(&self, x: Value, starts: &[usize], shape: &[usize]) -> Option<Piece> {
        let whole = self.without_unit_axes(x);
        let (Prim::Concatenate { axis }, parts) = self.source_of(whole)? else { return None };
        let mut spans = (0..shape.len()).filter(|&axis| self.0.shape(x)[axis] != 1).map(|a| (starts[a], shape[a]));
        let span_along = |&size: &usize| if size == 1 { Some((0, 1)) } else { spans.next() };
        let spans = self.0.shape(whole).iter().map(span_along).collect::<Option<Vec<_>>>()?;
        let (starts, sizes): (Vec<usize>, Vec<usize>) = spans.into_iter().unzip();
        let (of, starts) = self.sliced_part(parts.to_vec(), axis, starts, vec![1; sizes.len()], sizes.clone())?;
        Some(Piece { of, starts, shape: sizes, seen_as: shape.to_vec() })
    }

    /// For a slice across a stack of concatenations, which takes from one part of each: what it takes.
    pub(super) fn pieces_of_slice(&self, x: Value, starts: Vec<usize>, shape: Vec<usize>) -> Option<Pieces> {
        let (Prim::Concatenate { axis }, parts) = self.source_of(x)? else { return None };
        if shape[axis] != self.0.shape(x)[axis] {
            return None;
        }
        let mut list = Vec::new();
        for &part in parts {
            let mut part_shape = shape.clone();
            part_shape[axis] = self.0.shape(part)[axis];
            list.push(self.piece_of_one_part(part, &starts, &part_shape)?);
        }
        Some(Pieces { list, axis })
    }

    pub(super) fn assemble(&mut self, pieces: Pieces) -> Result<Value> {
        let mut parts = Vec::new();
        for Piece { of, starts, shape, seen_as } in pieces.list {
            let slice = self.0.apply(Prim::Slice { steps: vec![1; starts.len()], starts, shape }, &[of])?;
            parts.push(self.0.apply(Prim::Reshape { shape: seen_as }, &[slice])?);
        }
        self.0.apply(Prim::Concatenate { axis: pieces.axis }, &parts)
    }

    /// The value that `parts` are the successive slices of, if it has their concatenation's type.
    pub(super) fn rejoined(&self, parts: Vec<Value>, axis: usize, ty: Type) -> Option<Value> {
        let whole = *self.source_of(*parts.first()?)?.1.first()?;
        let mut next = 0;
        for part in parts {
            let (Prim::Slice { starts, steps, shape }, &[source]) = self.source_of(part)? else { return None };
            if source != whole || starts[axis] != next || steps.iter().any(|&step| step != 1) {
                return None;
            }
            next += shape[axis];
        }
        if *self.ty(whole) == ty { Some(whole) } else { None }
    }

    /// How to split a product whose right factor is concatenated along `axis`. That pays where the left factor has one
    /// row in each batch, since copying the right factor then takes longer than the product.
    pub(super) fn product_by_parts(
        &self,
        x: Value,
        axis: usize,
        axis_lists: Vec<Vec<usize>>,
        accumulator: DType,
        result: DType,
    ) -> Option<SplitProduct> {
        let [lhs_batch, rhs_batch, lhs_contracting, rhs_contracting] = axis_lists.try_into().ok()?;
        let is_free = |axis: &usize| !lhs_batch.contains(axis) && !lhs_contracting.contains(axis);
        let free_axes = Vec::from_iter((0..self.0.shape(x).len()).filter(is_free));
        let has_one_row = free_axes.iter().all(|&axis| self.0.shape(x)[axis] == 1);
        if !has_one_row || rhs_batch.contains(&axis) || accumulator != DType::F32 || result != DType::F32 {
            return None;
        }
        let summed_axis = rhs_contracting.iter().position(|&other| other == axis).map(|place| lhs_contracting[place]);
        let free_before = (0..axis).filter(|other| !rhs_batch.contains(other) && !rhs_contracting.contains(other));
        let result_axis = lhs_batch.len() + free_axes.len() + free_before.count();
        let dot = Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator, result };
        Some(SplitProduct { dot, summed_axis, part_axis: axis, result_axis })
    }

    pub(super) fn multiply_parts(&mut self, x: Value, first: Value, second: Value, how: SplitProduct) -> Result<Value> {
        let mut products = Vec::new();
        let mut start = 0;
        for part in [first, second] {
            let mut left = x;
            if let Some(axis) = how.summed_axis {
                let mut shape = self.0.shape(x).to_vec();
                let mut starts = vec![0; shape.len()];
                shape[axis] = self.0.shape(part)[how.part_axis];
                starts[axis] = start;
                start += shape[axis];
                left = self.0.apply(Prim::Slice { steps: vec![1; shape.len()], starts, shape }, &[x])?;
            }
            products.push(self.0.apply(how.dot.clone(), &[left, part])?);
        }
        let join = if how.summed_axis.is_some() { Prim::Add } else { Prim::Concatenate { axis: how.result_axis } };
        self.0.apply(join, &products)
    }
}
