//! Sorting by a function of the model, with Batcher's bitonic network.
//!
//! In each step every element meets one partner, whose place is its own xor a mask, and the two are put in order. Eight
//! elements take the masks 1; 3, 1; 7, 2, 1. The first mask of each group turns one of two sorted runs around, so every
//! exchange moves the lesser element down. An element whose partner lies past the end can therefore stay where it is,
//! and any length will do.
//!
//! A step is the same few elementwise ops whatever the data, so the function runs in vector code, and on devices.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, Tensor, ensure};

use super::functions::Function;
use crate::{Cx, Result};

fn masks(length: usize) -> Vec<i32> {
    let mut masks = Vec::new();
    for run in 0..length.next_power_of_two().ilog2() {
        masks.push(((2u32 << run) - 1) as i32);
        masks.extend((0..run).rev().map(|distance| 1 << distance));
    }
    masks
}

impl Cx<'_> {
    /// Sorts `inputs` together along `axis`. Equal elements keep their order.
    pub fn sort(&mut self, inputs: Vec<Value>, axis: i64, is_less: Function) -> Result<Vec<Value>> {
        let shape = self.same_shape(&inputs)?;
        let axis = self.axis(inputs[0], axis)?;
        let length = shape[axis];
        ensure!(i32::try_from(length).is_ok(), "{length} elements are too many to sort");

        // With the sorted axis in front, a step moves whole rows.
        let mut state = inputs.iter().map(|&x| self.move_axis(x, axis, 0)).collect::<Result<Vec<_>>>()?;
        let rows = self.shape(state[0]);
        state.push(self.iota(DType::I32, &rows, 0)?);
        let masks = masks(length);
        let table = self.constant(Tensor::vector(&masks));
        let mut sorted = self.repeat(masks.len(), &state, |cx, step, state| {
            let mask = cx.line_at(table, 0, step)?;
            cx.exchange(state, mask, is_less)
        })?;
        sorted.pop();
        sorted.into_iter().map(|x| self.move_axis(x, 0, axis)).collect()
    }

    /// One step of the network. The last of `own` is the place at which each element started, which breaks ties.
    fn exchange(&mut self, own: &[Value], mask: Value, is_less: Function) -> Result<Vec<Value>> {
        let (length, last) = (self.shape(own[0])[0], own.len() - 1);
        let places = self.iota(DType::I32, [length], 0)?;
        let partners = self.apply(Prim::Xor, &[places, mask])?;
        let other = own.iter().map(|&x| self.apply(Prim::Gather { axis: 0 }, &[x, partners]));
        let other = other.collect::<Result<Vec<_>>>()?;

        let pairs = |a: &[Value], b: &[Value]| a[..last].iter().zip(b).flat_map(|(&a, &b)| [a, b]).collect();
        let (less, greater) = (self.test(is_less, pairs(own, &other))?, self.test(is_less, pairs(&other, own))?);
        let places = self.along_axis(places, own[0], 0, "the places")?;
        let partners = self.along_axis(partners, own[0], 0, "the partners")?;
        let terms = [less, greater, own[last], other[last], places, partners];
        // Partners agree even if the function is no order, so that no element is lost.
        let stays = self.formula(terms, |[less, greater, origin, other_origin, place, partner]| {
            let comes_first = less.ne(greater).select(less, origin.lt(other_origin));
            comes_first.eq(place.lt(partner)) | partner.gt(length as i64 - 1)
        })?;
        own.iter().zip(other).map(|(&own, other)| self.select(stays, own, other)).collect()
    }
}
