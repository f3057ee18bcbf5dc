//! Shapes, and ops that join, split and rearrange whole tensors.

use tenrace_ir::{Attr, Type, UNKNOWN, Value};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Tensor, bail, element_count, ensure};

use crate::values::non_negative;
use crate::views::normal_axis;
use crate::{Cx, Result};

/// Constants and shapes.
impl Cx<'_> {
    /// The value of an `arith.constant`.
    pub fn as_tensor(&self, attr: Attr) -> Option<Tensor> {
        let (wide, to) = match attr {
            Attr::Tensor(tensor) => return Some(tensor),
            Attr::Bool(value) => return Some(Tensor::scalar(value)),
            Attr::Int(value, ty) => (Tensor::scalar(value), ty.dtype()?),
            Attr::Float(bits, dtype) => (Tensor::scalar(f64::from_bits(bits)), dtype),
            _ => return None,
        };
        evaluate(&Prim::Convert { to }, &[&wide]).ok()
    }

    /// The sizes that the model declares for the first result.
    pub fn result_dims(&self) -> Option<Vec<usize>> {
        self.source.ty(*self.source.results(self.op).first()?).dims().map(<[usize]>::to_vec)
    }

    /// `x`, which must have the sizes that `dims` knows.
    pub fn ensure_shape(&self, x: Value, dims: Option<Vec<usize>>) -> Result<Value> {
        let shown = dims.iter().flatten().map(|&size| if size == UNKNOWN { "?".into() } else { size.to_string() });
        let (expected, shape) = (shown.collect::<Vec<_>>().join(", "), self.shape(x));
        let fits = Type::tensor(self.dtype(x), dims).admits(&shape);
        ensure!(fits, "the shape {shape:?} is not compatible with the expected shape [{expected}]");
        Ok(x)
    }

    /// A constant of sizes, in the op's result type.
    pub fn size_tensor(&mut self, shape: &[usize], sizes: &[usize]) -> Result<Value> {
        let dtype = self.result_dtype()?;
        let sizes: Vec<i64> = sizes.iter().map(|&size| size as i64).collect();
        let fit = dtype == DType::I64 || sizes.iter().all(|&size| size <= i32::MAX.into());
        ensure!(fit, "the sizes {sizes:?} are too large for {dtype}");
        Ok(self.constant(evaluate(&Prim::Convert { to: dtype }, &[&Tensor::new(shape, &sizes)?])?))
    }

    pub fn size_scalar(&mut self, size: usize) -> Result<Value> {
        self.size_tensor(&[], &[size])
    }

    /// A size that the model may not know. In a probe it is an argument, so that nothing folds it away.
    fn open_size(&mut self, size: usize) -> Result<Value> {
        let constant = self.size_scalar(size)?;
        if !self.builder.is_probing() {
            return Ok(constant);
        }
        self.size_arguments.push(self.examples.len());
        Ok(self.argument(self.dtype(constant), &[], self.builder.known(constant)))
    }

    pub fn element_total(&mut self, x: Value) -> Result<Value> {
        self.open_size(self.count(x))
    }

    pub fn shape_vector(&mut self, x: Value) -> Result<Value> {
        Ok(self.shape_vectors(vec![x])?[0])
    }

    /// `xs` are the op's operands.
    pub fn shape_vectors(&mut self, xs: Vec<Value>) -> Result<Vec<Value>> {
        let mut vectors = Vec::new();
        for (x, &source) in xs.into_iter().zip(self.source.operands(self.op)) {
            let shape = self.shape(x);
            if !self.builder.is_probing() || shape.is_empty() {
                vectors.push(self.size_tensor(&[shape.len()], &shape)?);
                continue;
            }
            let mut sizes = Vec::new();
            for (axis, size) in shape.into_iter().enumerate() {
                let is_declared = self.source.ty(source).dims().is_some_and(|dims| dims.get(axis) == Some(&size));
                let size = if is_declared { self.size_scalar(size)? } else { self.open_size(size)? };
                sizes.push(self.reshape(size, [1])?);
            }
            vectors.push(self.concatenate(sizes, 0)?);
        }
        Ok(vectors)
    }

    /// A scalar, for which TensorFlow also takes a vector of one.
    pub fn only_element(&mut self, x: Value) -> Result<Value> {
        ensure!(self.count(x) == 1 && self.rank(x) <= 1, "expected a scalar, found the shape {:?}", self.shape(x));
        self.reshape(x, [])
    }

    /// The shape that `sizes` asks of `x`, with the size of a -1 filled in.
    pub fn resolved_shape(&self, x: Value, sizes: Vec<i64>) -> Result<Vec<usize>> {
        let open: Vec<usize> = (0..sizes.len()).filter(|&axis| sizes[axis] == -1).collect();
        ensure!(open.len() <= 1, "only one size may be -1, but the shape is {sizes:?}");
        let known: Vec<i64> = sizes.iter().map(|&size| if size == -1 { 1 } else { size }).collect();
        let mut shape = non_negative(&known, "a size other than -1")?;
        let empty = element_count(&shape)? == 0;
        if let [axis] = open[..] {
            // Where the new shape is empty anyway, the -1 takes up what the other sizes leave.
            let product = |shape: &[usize]| shape.iter().filter(|&&size| size > 0 || !empty).product::<usize>();
            shape[axis] = product(&self.shape(x)) / product(&shape);
        }
        let count = self.count(x);
        ensure!(element_count(&shape)? == count, "a tensor with {count} values cannot take the shape {sizes:?}");
        Ok(shape)
    }
}

/// Rearranging.
impl Cx<'_> {
    pub fn expand_dims(&mut self, x: Value, axis: i64) -> Result<Value> {
        self.insert_axis(x, normal_axis(axis, self.rank(x) + 1)?)
    }

    /// Removes `axes`, or every axis of size 1 if none is named.
    pub fn squeeze(&mut self, x: Value, axes: Vec<i64>) -> Result<Value> {
        let (named, shape) = (axes.iter().map(|&axis| self.axis(x, axis)).collect::<Result<Vec<_>>>()?, self.shape(x));
        if let Some(axis) = named.iter().find(|&&axis| shape[axis] != 1) {
            bail!("dimension {axis} of {shape:?} cannot be squeezed, since its size is not 1");
        }
        let stays = |axis: &usize| if named.is_empty() { shape[*axis] != 1 } else { !named.contains(axis) };
        self.reshape(x, (0..shape.len()).filter(stays).map(|axis| shape[axis]).collect::<Vec<_>>())
    }

    /// The order of the axes of `x` that `perm` spells.
    pub fn permutation(&mut self, x: Value, perm: Value) -> Result<Vec<usize>> {
        let ([length], rank) = (self.shape_of_rank(perm, "perm")?, self.rank(x));
        ensure!(length == rank, "perm must have {rank} entries, not {length}");
        self.ints(perm)?.into_iter().map(|axis| self.axis(x, axis)).collect()
    }

    pub fn tile(&mut self, x: Value, multiples: Vec<usize>) -> Result<Value> {
        let shape = self.shape(x);
        ensure!(multiples.len() == shape.len(), "multiples must have {} entries, not {multiples:?}", shape.len());
        let (mut single, mut repeated, mut tiled) = (Vec::new(), Vec::new(), Vec::new());
        for (&size, &times) in shape.iter().zip(&multiples) {
            if size != 1 && times != 1 {
                single.push(1);
                repeated.push(times);
            }
            single.push(size);
            repeated.push(if size == 1 { times } else { size });
            tiled.push(size.saturating_mul(times));
        }
        let single = self.reshape(x, single)?;
        let repeated = self.broadcast(single, repeated)?;
        self.reshape(repeated, tiled)
    }

    pub fn pad(&mut self, x: Value, paddings: Value, value: Value) -> Result<Value> {
        let [low, high] = self.size_pairs(paddings, self.rank(x), "paddings")?;
        self.apply(Prim::Pad { interior: vec![0; low.len()], low, high }, &[x, value])
    }

    /// `x` has its channels last, here and below.
    pub fn depth_to_space(&mut self, x: Value, block: i64) -> Result<Value> {
        let ([batch, height, width, depth], block) = (self.shape_of_rank(x, "the input")?, block_size(block)?);
        ensure!(depth.is_multiple_of(block * block), "the depth {depth} must be divisible by {}", block * block);
        let depth = depth / (block * block);
        let merged = [batch, height.saturating_mul(block), width.saturating_mul(block), depth];
        self.rearrange(x, &[batch, height, width, block, block, depth], &[0, 1, 3, 2, 4, 5], &merged)
    }

    pub fn space_to_depth(&mut self, x: Value, block: i64) -> Result<Value> {
        let ([batch, height, width, depth], block) = (self.shape_of_rank(x, "the input")?, block_size(block)?);
        let divisible = height.is_multiple_of(block) && width.is_multiple_of(block);
        ensure!(divisible, "the height {height} and the width {width} must be divisible by the block size {block}");
        let (height, width) = (height / block, width / block);
        let merged = [batch, height, width, depth.saturating_mul(block * block)];
        self.rearrange(x, &[batch, height, block, width, block, depth], &[0, 1, 3, 2, 4, 5], &merged)
    }
}

fn block_size(block: i64) -> Result<usize> {
    ensure!((2..=u16::MAX.into()).contains(&block), "block_size must be from 2 to {}, not {block}", u16::MAX);
    Ok(block as usize)
}

/// Joining and splitting.
impl Cx<'_> {
    pub fn pack(&mut self, xs: Vec<Value>, axis: i64) -> Result<Value> {
        let axis = normal_axis(axis, self.same_shape(&xs)?.len() + 1)?;
        let parts = xs.into_iter().map(|x| self.insert_axis(x, axis)).collect::<Result<Vec<_>>>()?;
        self.concatenate(parts, axis)
    }

    pub fn unpack(&mut self, x: Value, axis: usize) -> Result<Vec<Value>> {
        let (shape, parts) = (self.shape(x), self.result_count());
        ensure!(shape[axis] == parts, "dimension {axis} of {shape:?} must be {parts}");
        (0..parts).map(|index| self.index_axis(x, axis, index)).collect()
    }

    pub fn concat(&mut self, xs: Vec<Value>, axis: i64) -> Result<Value> {
        let axis = normal_axis(axis, xs.first().map_or(0, |&x| self.rank(x)))?;
        self.concatenate(xs, axis)
    }

    pub fn split_evenly(&mut self, x: Value, axis: usize) -> Result<Vec<Value>> {
        let (length, parts) = (self.shape(x)[axis], self.result_count());
        ensure!(parts > 0 && length.is_multiple_of(parts), "{parts} parts do not divide the size {length} evenly");
        self.split(x, axis, vec![(length / parts) as i64; parts])
    }

    /// One of the sizes may be -1, for what the others leave.
    pub fn split(&mut self, x: Value, axis: usize, mut sizes: Vec<i64>) -> Result<Vec<Value>> {
        let (length, parts) = (self.shape(x)[axis], self.result_count());
        ensure!(sizes.len() == parts, "size_splits must have {parts} entries, not {sizes:?}");
        let total = |sizes: &[i64]| sizes.iter().fold(0i64, |total, &size| total.saturating_add(size.max(0)));
        if let Some(open) = sizes.iter().position(|&size| size == -1) {
            sizes[open] = (length as i64 - total(&sizes)).max(0);
        }
        ensure!(total(&sizes) == length as i64, "size_splits {sizes:?} must add up to the size {length}");
        let mut end = 0;
        let part = |size: usize| {
            end += size;
            self.slice_axis(x, axis, end - size, size)
        };
        non_negative(&sizes, "size_splits, but for one -1,")?.into_iter().map(part).collect()
    }
}
