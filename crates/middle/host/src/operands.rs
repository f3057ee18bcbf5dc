//! Checked views of operands, and results whose size the data decides.

use tenrace_ir::geometry::broadcast_shapes;
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure, row_major_strides};

/// The shape of the operand `name`, which must have `N` dimensions.
pub fn dims<const N: usize>(tensor: &Tensor, name: &str) -> Result<[usize; N]> {
    tensor.shape().try_into().map_err(|_| {
        let expected = ["a scalar", "a vector", "a matrix"].get(N).map_or(format!("of rank {N}"), |&word| word.into());
        Error::invalid(format!("`{name}` must be {expected}, but has the shape {:?}", tensor.shape()))
    })
}

pub fn scalar_string<'a>(tensor: &'a Tensor, name: &str) -> Result<&'a [u8]> {
    dims::<0>(tensor, name)?;
    Ok(&tensor.strings()?[0])
}

pub fn scalar_int(tensor: &Tensor, name: &str) -> Result<i64> {
    dims::<0>(tensor, name)?;
    Ok(tensor.to_i64s()?[0])
}

pub fn int_vector(tensor: &Tensor, name: &str) -> Result<Vec<i64>> {
    dims::<1>(tensor, name)?;
    tensor.to_i64s()
}

/// `value` as a size.
pub fn size(value: i64, name: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| Error::invalid(format!("`{name}` must not be negative, but has {value}")))
}

/// A vector of sizes.
pub fn sizes(tensor: &Tensor, name: &str) -> Result<Vec<usize>> {
    int_vector(tensor, name)?.into_iter().map(|value| size(value, name)).collect()
}

/// `value` as an index below `bound`.
#[inline]
pub fn index(value: i64, bound: usize, name: &str) -> Result<usize> {
    ensure!((value as u64) < bound as u64, "`{name}` has {value}, which is not in [0, {bound})");
    Ok(value as usize)
}

/// The places where the rows of a ragged tensor with `total` values start, and the last one ends.
pub fn row_splits(tensor: &Tensor, total: usize, name: &str) -> Result<Vec<usize>> {
    let splits = sizes(tensor, name)?;
    ensure!(splits.first() == Some(&0), "`{name}` must start with 0");
    ensure!(splits.is_sorted(), "`{name}` must not decrease");
    ensure!(splits.last() == Some(&total), "`{name}` must end with the number of values, {total}");
    Ok(splits)
}

/// A vector of int32 or int64 offsets.
pub fn offsets(dtype: DType, values: &[usize]) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(dtype, &[values.len()])?;
    match dtype {
        DType::I64 => tensor.values_mut()?.iter_mut().zip(values).for_each(|(slot, &value)| *slot = value as i64),
        DType::I32 => {
            ensure!(values.iter().all(|&value| i32::try_from(value).is_ok()), "there are too many values for int32");
            tensor.values_mut()?.iter_mut().zip(values).for_each(|(slot, &value)| *slot = value as i32);
        }
        _ => bail!("offsets must be int32 or int64, not {dtype}"),
    }
    Ok(tensor)
}

/// An empty vector with room for `count` items, or an error where memory is short.
pub fn reserved<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| Error::invalid(format!("there is no memory for {count} elements")))?;
    Ok(items)
}

/// The shape that two shapes broadcast to.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    broadcast_shapes(a, b).ok_or_else(|| Error::invalid(format!("the shapes {a:?} and {b:?} do not broadcast")))
}

/// Maps a place in a tensor of the shape `to` to its place in one of the shape `from`, which broadcasts to it.
pub fn broadcast_places(from: &[usize], to: &[usize]) -> impl Fn(usize) -> usize + use<> {
    let axes = from.iter().zip(row_major_strides(from)).rev().zip(row_major_strides(to).into_iter().rev());
    let axes: Vec<_> = axes.map(|((&size, stride), step)| (size, stride, step)).filter(|axis| axis.0 > 1).collect();
    move |place| axes.iter().map(|&(size, stride, step)| place / step % size * stride).sum()
}

/// `tensor` in another element type.
pub fn convert(tensor: &Tensor, to: DType) -> Result<Tensor> {
    evaluate(&Prim::Convert { to }, &[tensor])
}

/// A tensor of floats that were computed in double precision.
pub fn from_f64s(dtype: DType, shape: &[usize], values: &[f64]) -> Result<Tensor> {
    convert(&Tensor::new(shape, values)?, dtype)
}
