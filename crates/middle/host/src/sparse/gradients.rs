//! The gradients of sparse and ragged ops.

use std::collections::HashMap;

use tenrace_prims::{Combine, Prim, evaluate};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use super::number::scattered;
use crate::Kernel;
use crate::canvas::{Canvas, pick};
use crate::node::Node;
use crate::operands::{convert, dims, from_f64s, index, int_vector, offsets, scalar_int, size};

/// For each of an operand's `indices`, the `gradient` of the result's entry there, or zero if it has none. The result's
/// indices count from `origin`.
fn at_indices(gradient: &Tensor, indices: &Tensor, result_indices: &Tensor, origin: &[i64]) -> Result<Tensor> {
    let ([count, rank], [given]) = (dims(indices, "the indices")?, dims(gradient, "the gradient")?);
    let fits = rank > 0 && origin.len() == rank && result_indices.shape() == [given, rank];
    ensure!(fits, "{given} gradients at indices of the shape {:?} do not fit the operand's", result_indices.shape());
    let moved = |at: &[i64]| Vec::from_iter(at.iter().zip(origin).map(|(at, origin)| at.wrapping_add(*origin)));
    let entries: HashMap<_, _> = result_indices.values()?.chunks_exact(rank).map(moved).zip(0..).collect();
    let mut result = Canvas::new(gradient.dtype(), &[count])?;
    for (place, at) in indices.values::<i64>()?.chunks_exact(rank).enumerate() {
        if let Some(&entry) = entries.get(at) {
            result.copy(place, gradient, entry, 1)?;
        }
    }
    result.finish()
}

pub fn of_sum(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let origin = vec![0; dims::<2>(&inputs[3], "sum_indices")?[1]];
    inputs[1..3].iter().map(|indices| at_indices(&inputs[0], indices, &inputs[3], &origin)).collect()
}

pub fn of_slice(inputs: &[Tensor]) -> Result<Tensor> {
    at_indices(&inputs[0], &inputs[1], &inputs[3], &int_vector(&inputs[2], "input_start")?)
}

/// The gradients of the values, and that of the default value, which stands at all other places.
pub fn of_filling(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (gradient, [count]) = (&inputs[1], dims(&inputs[1], "grad_values")?);
    let places =
        int_vector(&inputs[0], "reverse_index_map")?.into_iter().map(|place| index(place, count, "reverse_index_map"));
    let (places, mut is_value) = (places.collect::<Result<Vec<_>>>()?, vec![0; count]);
    places.iter().for_each(|&place| is_value[place] = 1);
    let totals = scattered(Combine::Add, &Tensor::zeros(gradient.dtype(), &[2])?, &is_value, gradient)?;
    Ok(vec![pick(gradient, &places)?, pick(&totals, &[0])?.reshaped(&[])?])
}

/// `divisor` is that of a segment with so many rows. An op with two results gives only the rows that are named, and their
/// indices.
pub fn of_segments(node: Node, divisor: fn(f64) -> f64) -> Kernel {
    let is_sparse = node.graph.results(node.op).len() == 2;
    Box::new(move |inputs| {
        let (gradient, dtype, mut shape) = (&inputs[0], inputs[0].dtype(), inputs[0].shape().to_vec());
        ensure!(!shape.is_empty(), "`grad` must not be a scalar");
        let height = size(scalar_int(&inputs[3], "output_dim0")?, "output_dim0")?;
        let checked = |tensor: &Tensor, bound: usize, name: &str| {
            int_vector(tensor, name)?.into_iter().map(|value| index(value, bound, name)).collect::<Result<Vec<_>>>()
        };
        let (mut rows, ids) = (checked(&inputs[1], height, "indices")?, checked(&inputs[2], shape[0], "segment_ids")?);
        ensure!(rows.len() == ids.len(), "there are {} indices, but {} segment ids", rows.len(), ids.len());
        let mut members = HashMap::<usize, f64>::new();
        ids.iter().for_each(|&id| *members.entry(id).or_default() += 1.0);

        let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
        let shares = evaluate(&Prim::Gather { axis: 0 }, &[&convert(gradient, wide)?, &offsets(DType::I64, &ids)?])?;
        let column = [vec![ids.len()], vec![1; shape.len() - 1]].concat();
        let divisors = from_f64s(wide, &column, &Vec::from_iter(ids.iter().map(|id| divisor(members[id]))))?;
        let shares = evaluate(
            &Prim::Div,
            &[&shares, &evaluate(&Prim::Broadcast { shape: shares.shape().to_vec() }, &[&divisors])?],
        )?;

        let mut named = rows.clone();
        named.sort_unstable();
        named.dedup();
        shape[0] = if is_sparse { named.len() } else { height };
        for row in rows.iter_mut().filter(|_| is_sparse) {
            *row = named.partition_point(|other| other < row);
        }
        let sums = convert(&scattered(Combine::Add, &Tensor::zeros(wide, &shape)?, &rows, &shares)?, dtype)?;
        [Ok(sums)].into_iter().chain(is_sparse.then(|| offsets(inputs[1].dtype(), &named))).collect()
    })
}
