//! The helpers of `rules/simplify.rules`.

// A pattern that takes any number of operands is compiled to a test that there are at least none.
#![allow(unused_comparisons)]

use std::ops::Deref;

use tenrace_ir::{Attr, Graph, Kind, Op, Type, Value};
use tenrace_tensor::{DType, Error, Result, Tensor};

use super::Builder;
use crate::interpret::convert;
use crate::open::LEAST_CAPACITY;
use crate::{Combine, Prim};

type Replacement = Value;

include!(concat!(env!("OUT_DIR"), "/simplify.rs"));

/// The value that the rules put in the place of `op`, if any.
pub(super) fn replacement(builder: &mut Builder, op: Op) -> Result<Option<Value>> {
    if simplify_covers(builder.graph.kind(op)) { simplify(&mut Cx(builder), op) } else { Ok(None) }
}

pub(crate) struct Cx<'a>(pub(super) &'a mut Builder);

impl Deref for Cx<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.0.graph
    }
}

impl Cx<'_> {
    fn make<const N: usize, const M: usize>(
        &mut self,
        kind: Kind,
        _: Option<Type>,
        operands: [Value; N],
        attrs: [(usize, &'static str, Attr); M],
    ) -> Result<Value> {
        self.0.apply_parts(kind, &attrs.into_iter().map(|(_, name, attr)| (name, attr)).collect(), &operands)
    }

    fn shape(&self, value: Value) -> Vec<usize> {
        self.0.shape(value).to_vec()
    }

    fn dtype(&self, value: Value) -> DType {
        self.0.dtype(value)
    }

    fn type_of(&self, value: Value) -> Type {
        self.ty(value).clone()
    }

    fn dims(&self, ty: Type) -> Vec<usize> {
        ty.dims().expect("a core value has a static shape").to_vec()
    }

    fn dtype_of(&self, ty: Type) -> DType {
        ty.dtype().expect("a core value is a tensor")
    }

    fn count(&self, shape: Vec<usize>) -> usize {
        shape.iter().product()
    }

    fn is_empty(&self, value: Value) -> bool {
        self.0.shape(value).contains(&0)
    }

    /// Whether a slice of `value` must stay though it takes everything, since it does so only at the capacity.
    fn is_probed_table(&self, value: Value) -> bool {
        self.0.is_probing && self.constant(value).is_some_and(|table| table.len() >= LEAST_CAPACITY)
    }

    fn is_zero(&self, value: Value) -> bool {
        self.0.splat_value(value).is_some_and(|scalar| scalar.bytes().iter().all(|&byte| byte == 0))
    }

    fn all_zeros(&self, list: Vec<usize>) -> bool {
        list.iter().all(|&item| item == 0)
    }

    fn all_ones<T: From<u8> + PartialEq>(&self, list: Vec<T>) -> bool {
        list.iter().all(|item| *item == T::from(1))
    }

    fn splat_value(&self, value: Value) -> Option<Tensor> {
        self.0.splat_value(value)
    }

    fn splat_choice(&self, condition: Value, then: Value, otherwise: Value) -> Option<Value> {
        Some(if self.0.splat_value(condition)?.bytes() == [1] { then } else { otherwise })
    }

    fn splat(&mut self, scalar: Tensor, ty: Type) -> Result<Value> {
        self.0.splat(&scalar, &self.dims(ty))
    }

    fn spread(&mut self, scalar: Value, ty: Type) -> Result<Value> {
        let shape = self.dims(ty);
        let element = self.0.apply(Prim::Reshape { shape: vec![1; shape.len()] }, &[scalar])?;
        self.0.apply(Prim::Broadcast { shape }, &[element])
    }

    fn identity(&mut self, combine: impl AsRef<str>, accumulator: DType, ty: Type) -> Result<Value> {
        let identity = combine.as_ref().parse::<Combine>()?.identity(accumulator)?;
        self.splat(convert(&identity, self.dtype_of(ty.clone()))?, ty)
    }

    fn composed(&self, first: Vec<usize>, second: Vec<usize>) -> Vec<usize> {
        second.iter().map(|&axis| first[axis]).collect()
    }

    fn moves_only_unit_axes(&self, x: Value, order: Vec<usize>) -> bool {
        order.iter().filter(|&&axis| self.0.shape(x)[axis] != 1).is_sorted()
    }

    /// The steps with 1 for each that is never taken, unless they are so already.
    fn plain_steps(&self, steps: Vec<i64>, shape: Vec<usize>) -> Option<Vec<i64>> {
        let plain: Vec<i64> = steps.iter().zip(shape).map(|(&step, size)| if size == 1 { 1 } else { step }).collect();
        (plain != steps).then_some(plain)
    }

    fn moved(&self, origins: Vec<usize>, strides: Vec<i64>, starts: Vec<usize>) -> Vec<i64> {
        (0..origins.len()).map(|axis| origins[axis] as i64 + strides[axis] * starts[axis] as i64).collect()
    }

    fn multiplied(&self, first: Vec<i64>, second: Vec<i64>) -> Vec<i64> {
        first.iter().zip(second).map(|(first, second)| first * second).collect()
    }

    /// The one part of a concatenation that a slice reads, and where the slice starts in it.
    pub(super) fn sliced_part(
        &self,
        parts: Vec<Value>,
        axis: usize,
        mut starts: Vec<usize>,
        steps: Vec<i64>,
        shape: Vec<usize>,
    ) -> Option<(Value, Vec<usize>)> {
        for part in parts {
            let size = self.0.shape(part)[axis];
            if starts[axis] < size {
                let last = starts[axis] as i64 + (shape[axis] as i64 - 1) * steps[axis];
                return (0..size as i64).contains(&last).then_some((part, starts));
            }
            starts[axis] -= size;
        }
        None
    }

    fn slice(&mut self, (x, starts): (Value, Vec<usize>), steps: Vec<i64>, shape: Vec<usize>) -> Result<Value> {
        self.0.apply(Prim::Slice { starts, steps, shape }, &[x])
    }

    fn without_empty(&self, parts: Vec<Value>) -> Option<Vec<Value>> {
        let kept: Vec<Value> = parts.iter().copied().filter(|&part| !self.is_empty(part)).collect();
        (kept != parts).then_some(kept)
    }

    fn concatenate(&mut self, parts: Vec<Value>, axis: usize) -> Result<Value> {
        self.0.apply(Prim::Concatenate { axis }, &parts)
    }

    /// A convolution's `padding` plus that of a pad, which must leave batch and channels alone.
    fn with_spatial_padding(&self, padding: Vec<i64>, pad: Vec<usize>) -> Option<Vec<i64>> {
        let [0, spatial @ .., 0] = &pad[..] else { return None };
        let sum = |(&own, &added): (&i64, &usize)| i32::try_from(own + added as i64).ok().map(i64::from);
        padding.iter().zip(spatial).map(sum).collect()
    }
}
