//! Tensors as lists of rows, along their first axis.

use std::ops::Range;

use tenrace_tensor::{Buffer, DType, Error, Result, Tensor, element_count, ensure, row_major_strides};

/// The count of rows that all of `tensors` share.
pub fn count(tensors: &[Tensor]) -> Result<usize> {
    let rows = tensors.first().and_then(|tensor| tensor.shape().first());
    rows.copied().filter(|_| tensors.iter().all(|tensor| tensor.shape().first() == rows)).ok_or_else(|| {
        let shapes = Vec::from_iter(tensors.iter().map(Tensor::shape));
        Error::invalid(format!(
            "tensors in a batch need a first axis of one size, and these have the shapes {shapes:?}"
        ))
    })
}

/// A tensor whose elements are these runs of elements, one after another.
fn gather<'a>(dtype: DType, shape: &[usize], runs: impl Iterator<Item = (&'a Tensor, Range<usize>)>) -> Result<Tensor> {
    if dtype == DType::String {
        let mut strings = Vec::new();
        for (tensor, run) in runs {
            strings.extend_from_slice(&tensor.strings()?[run]);
        }
        return Tensor::from_strings(shape, strings);
    }
    ensure!(dtype.is_plain(), "tensors of type {dtype} cannot be batched");
    let (size, mut filled) = (dtype.size(), 0);
    let mut buffer = Buffer::zeroed(element_count(shape)?.saturating_mul(size))?;
    let bytes = buffer.bytes_mut();
    for (tensor, run) in runs {
        let source = &tensor.bytes()[run.start * size..run.end * size];
        bytes[filled..][..source.len()].copy_from_slice(source);
        filled += source.len();
    }
    Tensor::from_buffer(dtype, shape, buffer)
}

/// The given rows of each part, one after another. The parts agree in all but their count of rows.
pub fn join(parts: &[(&Tensor, Range<usize>)]) -> Result<Tensor> {
    let first = parts[0].0;
    let alike = |other: &Tensor| other.dtype() == first.dtype() && other.shape()[1..] == first.shape()[1..];
    ensure!(parts.iter().all(|(tensor, _)| alike(tensor)), "the rows of a batch differ in type or shape");
    let (mut shape, row) = (first.shape().to_vec(), element_count(&first.shape()[1..])?);
    shape[0] = parts.iter().map(|(_, rows)| rows.len()).sum();
    gather(first.dtype(), &shape, parts.iter().map(|(tensor, rows)| (*tensor, rows.start * row..rows.end * row)))
}

/// All rows of each tensor.
pub fn join_whole<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<Tensor> {
    join(&Vec::from_iter(tensors.into_iter().map(|tensor| (tensor, 0..tensor.shape()[0]))))
}

/// `tensor`, which is not empty, grown to `shape` with copies of its first element, as TensorFlow Serving pads.
pub(super) fn pad(tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let (from, to) = (row_major_strides(tensor.shape()), row_major_strides(shape));
    let source = |index: usize| {
        let place = |axis: usize| Some(index / to[axis] % shape[axis]).filter(|&at| at < tensor.shape()[axis]);
        (0..shape.len()).map(|axis| Some(place(axis)? * from[axis])).sum::<Option<usize>>().unwrap_or(0)
    };
    gather(tensor.dtype(), shape, (0..element_count(shape)?).map(source).map(|index| (tensor, index..index + 1)))
}
