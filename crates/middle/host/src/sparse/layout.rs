//! Sparse ops that move entries and compute nothing with their values.

use tenrace_ir::keys;
use tenrace_tensor::{Error, Result, Tensor, bail, ensure, row_major_strides};

use super::Sparse;
use crate::Kernel;
use crate::canvas::{Canvas, pick};
use crate::node::{Node, one_result};
use crate::operands::{dims, index, int_vector, reserved, scalar_int, size, sizes};

pub fn to_dense(node: Node) -> Result<Kernel> {
    let validates = node.get(keys::VALIDATE_INDICES)?;
    Ok(one_result(move |inputs| {
        let (count, rank) = match *inputs[0].shape() {
            [] => (1, 1),
            [count] => (count, 1),
            [count, rank] => (count, rank),
            ref shape => bail!("`sparse_indices` must be a scalar, a vector or a matrix, but has the shape {shape:?}"),
        };
        let (indices, shape, values) = (inputs[0].to_i64s()?, sizes(&inputs[1], "output_shape")?, &inputs[2]);
        ensure!(shape.len() == rank, "indices of length {rank} do not fit the shape {shape:?}");
        let is_shared = values.shape().is_empty();
        ensure!(is_shared || values.shape() == [count], "there are {count} indices, but values {:?}", values.shape());
        dims::<0>(&inputs[3], "default_value")?;
        let (mut canvas, strides, mut previous) =
            (Canvas::filled(&inputs[3], &shape)?, row_major_strides(&shape), None);
        // Without coordinates every entry is the one element, so there is no use in going through them all.
        for entry in (0..count).skip(if rank == 0 && !validates { count.saturating_sub(1) } else { 0 }) {
            let at = &indices[entry * rank..][..rank];
            let inside = at.iter().zip(&shape).all(|(&at, &size)| (at as u64) < size as u64);
            ensure!(inside, "index {entry}, {at:?}, is outside the shape {shape:?}");
            let place = at.iter().zip(&strides).map(|(&at, stride)| at as usize * stride).sum();
            let in_order = previous.replace(place).is_none_or(|previous| previous < place);
            ensure!(
                in_order || !validates,
                "index {entry}, {at:?}, is repeated or out of order; see tf.sparse.reorder"
            );
            canvas.copy(place, values, if is_shared { 0 } else { entry }, 1)?;
        }
        canvas.finish()
    }))
}

impl Sparse<'_> {
    /// The indices and values of the listed entries.
    fn select(&self, entries: &[usize]) -> Result<Vec<Tensor>> {
        let indices: Vec<_> = entries.iter().flat_map(|&entry| self.at(entry)).copied().collect();
        Ok(vec![Tensor::new(&[entries.len(), self.rank()], &indices)?, pick(self.values, entries)?])
    }

    fn sorted(&self) -> Result<Vec<Tensor>> {
        let mut order: Vec<_> = (0..self.values.len()).collect();
        order.sort_by_key(|&entry| self.at(entry));
        self.select(&order)
    }
}

pub fn reorder(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Sparse::new(&inputs[0], &inputs[1], &inputs[2])?.sorted()
}

/// The number of elements of a dense shape, which may be far more than memory holds.
fn volume(shape: &[i64]) -> Result<i64> {
    let volume = shape.iter().try_fold(1i64, |volume, &size| volume.checked_mul(size).filter(|_| size >= 0));
    volume.ok_or_else(|| Error::invalid(format!("the shape {shape:?} is negative or too large")))
}

pub fn reshape(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [count, rank] = dims(&inputs[0], "input_indices")?;
    let (from, mut to) = (int_vector(&inputs[1], "input_shape")?, int_vector(&inputs[2], "new_shape")?);
    ensure!(rank == from.len(), "indices of length {rank} do not fit the shape {from:?}");
    let total = volume(&from)?;
    if let Some(unknown) = to.iter().position(|&size| size == -1) {
        let known = volume(&[&to[..unknown], &to[unknown + 1..]].concat())?;
        ensure!(known > 0 && total % known == 0, "the shape {from:?} cannot become {to:?}");
        to[unknown] = total / known;
    }
    ensure!(volume(&to)? == total, "the shape {from:?} cannot become {to:?}");
    if from == to {
        return Ok(inputs[..2].to_vec());
    }
    ensure!(count == 0 || total > 0, "a tensor of the shape {from:?} cannot have entries");
    let (old, mut result) = (inputs[0].values::<i64>()?, Tensor::zeros(inputs[0].dtype(), &[count, to.len()])?);
    for (entry, new) in result.values_mut::<i64>()?.chunks_mut(to.len().max(1)).enumerate() {
        let at = old[entry * rank..].iter().zip(&from);
        let mut place = at.fold(0i64, |place, (&at, &size)| place.wrapping_mul(size).wrapping_add(at));
        for axis in (1..to.len()).rev() {
            (new[axis], place) = (place % to[axis], place / to[axis]);
        }
        new[0] = place;
    }
    Ok(vec![result, Tensor::vector(&to)])
}

pub fn concat(node: Node) -> Result<Kernel> {
    let axis = node.get(keys::CONCAT_DIM)?;
    Ok(Box::new(move |inputs| {
        let count = inputs.len() / 3;
        ensure!(count > 0 && inputs.len() == 3 * count, "it needs indices, values and a shape for each tensor");
        let parts = Sparse::list(inputs, count)?;
        let (mut shape, rank) = (parts[0].shape.clone(), parts[0].rank() as i64);
        ensure!((-rank..rank).contains(&axis), "there is no axis {axis} in the shape {shape:?}");
        let axis = axis.rem_euclid(rank) as usize;
        let total = parts.iter().map(|part| part.values.len()).sum();
        let (mut indices, mut values, mut written) = (Vec::new(), Canvas::new(parts[0].values.dtype(), &[total])?, 0);
        shape[axis] = 0;
        for part in &parts {
            let agrees =
                part.rank() == shape.len() && (0..shape.len()).all(|at| at == axis || part.shape[at] == shape[at]);
            ensure!(agrees, "the shapes {:?} and {:?} differ off axis {axis}", parts[0].shape, part.shape);
            volume(&part.shape)?;
            let moved = |(place, &at): (usize, &i64)| if place == axis { at.wrapping_add(shape[axis]) } else { at };
            indices.extend(part.coordinates().flat_map(|at| at.iter().enumerate().map(moved)));
            values.copy(written, part.values, 0, part.values.len())?;
            written += part.values.len();
            shape[axis] =
                (shape[axis].checked_add(part.shape[axis])).ok_or_else(|| Error::invalid("it is too large"))?;
        }
        volume(&shape)?;
        let dense_shape = Tensor::vector(&shape);
        let mut results = Sparse { indices: indices.into(), values: &values.finish()?, shape }.sorted()?;
        results.push(dense_shape);
        Ok(results)
    }))
}

pub fn slice(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let sparse = Sparse::new(&inputs[0], &inputs[1], &inputs[2])?;
    let (start, size) = (int_vector(&inputs[3], "start")?, int_vector(&inputs[4], "size")?);
    let fits = start.len() == sparse.rank() && size.len() == sparse.rank();
    ensure!(fits, "`start` and `size` must each have {} elements", sparse.rank());
    volume(&sparse.shape)?;
    let extent = |axis: usize| size[axis].min(sparse.shape[axis].saturating_sub(start[axis]).max(0));
    let shape: Vec<_> = (0..sparse.rank()).map(extent).collect();
    volume(&shape)?;
    let inside = |at: &[i64]| (0..at.len()).all(|axis| (0..size[axis]).contains(&at[axis].saturating_sub(start[axis])));
    let mut results =
        sparse.select(&Vec::from_iter((0..sparse.values.len()).filter(|&entry| inside(sparse.at(entry)))))?;
    results[0].values_mut::<i64>()?.iter_mut().zip(start.iter().cycle()).for_each(|(at, start)| *at -= start);
    results.push(Tensor::vector(&shape));
    Ok(results)
}

/// Cuts a tensor into as many parts as the op has, of which the first ones are longer by one where they cannot be equal.
pub fn split(node: Node) -> Kernel {
    let count = node.graph.results(node.op).len() as i64 / 3;
    Box::new(move |inputs| {
        let (given, shape) = (scalar_int(&inputs[0], "split_dim")?, int_vector(&inputs[3], "shape")?);
        let axis = index(if given < 0 { given + shape.len() as i64 } else { given }, shape.len(), "split_dim")?;
        let length = shape[axis];
        ensure!((1..=length).contains(&count), "an axis of size {length} cannot be split into {count} parts");
        let part = |number: i64| {
            let (mut start, mut size) = (vec![0; shape.len()], shape.clone());
            start[axis] = number * (length / count) + number.min(length % count);
            size[axis] = length / count + i64::from(number < length % count);
            slice(&[&inputs[1..], &[Tensor::vector(&start), Tensor::vector(&size)]].concat())
        };
        let parts = (0..count).map(part).collect::<Result<Vec<_>>>()?;
        Ok((0..3).flat_map(|which| parts.iter().map(move |part| part[which].clone())).collect())
    })
}

/// The row of each value is an index of a sparse vector.
pub fn fill_empty_ragged_rows(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let ([count], rows) = (dims(&inputs[0], "value_rowids")?, scalar_int(&inputs[2], "nrows")?);
    let sparse = [inputs[0].reshaped(&[count, 1])?, inputs[1].clone(), Tensor::vector(&[rows]), inputs[3].clone()];
    let mut results = fill_empty_rows(&sparse)?;
    results[0] = results[0].reshaped(&[results[0].len()])?;
    Ok(results)
}

pub fn fill_empty_rows(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let sparse = Sparse::new(&inputs[0], &inputs[1], &inputs[2])?;
    dims::<0>(&inputs[3], "default_value")?;
    ensure!(sparse.rank() > 0, "`dense_shape` must not be empty");
    let (height, rank) = (size(sparse.shape[0], "dense_shape")?, sparse.rank());
    // First the number of entries in each row, then where its next one goes.
    let mut next = reserved(height)?;
    next.resize(height, 0);
    sparse.coordinates().try_for_each(|at| index(at[0], height, "indices").map(|row| next[row] += 1))?;
    let is_empty: Vec<_> = next.iter().map(|&count| count == 0).collect();
    let total = next.iter_mut().fold(0, |start, count: &mut usize| start + std::mem::replace(count, start).max(1));

    let mut result = Tensor::zeros(inputs[0].dtype(), &[total, rank])?;
    let (indices, mut values) = (result.values_mut::<i64>()?, Canvas::filled(&inputs[3], &[total])?);
    next.iter().zip(0..).for_each(|(&place, row)| indices[place * rank] = row);
    let mut places = Vec::with_capacity(sparse.values.len());
    for (entry, at) in sparse.coordinates().enumerate() {
        let place = &mut next[at[0] as usize];
        indices[*place * rank..][..rank].copy_from_slice(at);
        values.copy(*place, sparse.values, entry, 1)?;
        places.push(*place as i64);
        *place += 1;
    }
    Ok(vec![result, values.finish()?, Tensor::vector(&is_empty), Tensor::vector(&places)])
}
