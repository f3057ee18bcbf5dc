//! Arithmetic on the values of sparse tensors. These ops only work out which values meet; the interpreter's primitives do
//! the rest, for every type of number.

use std::collections::BTreeMap;

use tenrace_ir::keys;
use tenrace_prims::{Combine, Prim, evaluate};
use tenrace_tensor::{Result, Tensor, element_count, ensure};

use super::number::scattered;
use super::{Sparse, index_matrix, place_in};
use crate::Kernel;
use crate::canvas::{Canvas, pick};
use crate::node::{Node, one_result};
use crate::operands::{from_f64s, index, sizes};

/// Combines each value with the element at its place in a dense tensor, which broadcasts.
pub fn with_dense(prim: Prim) -> Kernel {
    one_result(move |inputs| {
        let (sparse, shape, dense) = (Sparse::from(inputs, 0)?, sizes(&inputs[2], "sp_shape")?, &inputs[3]);
        let fits = dense.shape().iter().rev().zip(shape.iter().rev()).all(|(&own, &whole)| own == 1 || own == whole);
        ensure!(
            fits && dense.shape().len() <= shape.len(),
            "the shape {:?} does not broadcast to {shape:?}",
            dense.shape()
        );
        let place = |at: &[i64]| {
            let own = at[at.len() - dense.shape().len()..].iter().zip(dense.shape());
            place_in(&Vec::from_iter(own.map(|(&at, &size)| if size == 1 { 0 } else { at })), dense.shape())
        };
        let others = pick(dense, &sparse.coordinates().map(place).collect::<Result<Vec<_>>>()?)?;
        let divides_by_zero = prim == Prim::Div && others.to_i64s().is_ok_and(|divisors| divisors.contains(&0));
        ensure!(!divides_by_zero, "integer division by zero");
        evaluate(&prim, &[sparse.values, &others])
    })
}

/// Combines two tensors wherever either has a value. The other then has a zero.
pub fn with_sparse(prim: Prim) -> Kernel {
    Box::new(move |inputs| {
        let both = [Sparse::from(inputs, 0)?, Sparse::from(inputs, 3)?];
        ensure!(both[0].shape == both[1].shape, "the shapes {:?} and {:?} differ", both[0].shape, both[1].shape);
        let mut union = BTreeMap::from_iter(both.iter().flat_map(Sparse::coordinates).map(|at| (at, 0)));
        union.values_mut().enumerate().for_each(|(place, slot)| *slot = place);
        let [first, second] = both.each_ref().map(|sparse| {
            let mut values = Canvas::new(sparse.values.dtype(), &[union.len()])?;
            sparse
                .coordinates()
                .enumerate()
                .try_for_each(|(entry, at)| values.copy(union[at], sparse.values, entry, 1))?;
            values.finish()
        });
        Ok(vec![index_matrix(union.keys(), both[0].rank())?, evaluate(&prim, &[&first?, &second?])?])
    })
}

pub fn add_to_dense(inputs: &[Tensor]) -> Result<Tensor> {
    let (sparse, dense) = (Sparse::from(inputs, 0)?, &inputs[3]);
    ensure!(
        sizes(&inputs[2], "a_shape")? == dense.shape(),
        "the shapes {:?} and {:?} differ",
        sparse.shape,
        dense.shape()
    );
    let places = sparse.coordinates().map(|at| place_in(at, dense.shape())).collect::<Result<Vec<_>>>()?;
    scattered(Combine::Add, &dense.reshaped(&[dense.len()])?, &places, sparse.values)?.reshaped(dense.shape())
}

/// Over the values of each line. As in TensorFlow, the results come in row-major order, whatever that of the entries.
pub fn softmax(inputs: &[Tensor]) -> Result<Tensor> {
    let (sparse, logits, mut shares) = (Sparse::from(inputs, 0)?, inputs[1].to_f64s()?, Vec::new());
    for entries in sparse.lines()?.values() {
        let largest = entries.iter().map(|&entry| logits[entry]).fold(f64::NEG_INFINITY, f64::max);
        let powers = entries.iter().map(|&entry| (logits[entry] - largest).exp());
        let total: f64 = powers.clone().sum();
        shares.extend(powers.map(|power| power / total));
    }
    from_f64s(inputs[1].dtype(), &[shares.len()], &shares)
}

/// Reduces the values that are there. An op with one result gives a dense tensor, which is zero where there are none.
pub fn reduce(node: Node, combine: Combine) -> Result<Kernel> {
    let (keep_dims, is_dense) = (node.get(keys::KEEP_DIMS)?, node.graph.results(node.op).len() == 1);
    Ok(Box::new(move |inputs| {
        let sparse = Sparse::from(inputs, 0)?;
        let (rank, mut is_kept) = (sparse.rank(), vec![true; sparse.rank()]);
        for axis in inputs[3].to_i64s()? {
            is_kept[index(if axis < 0 { axis + rank as i64 } else { axis }, rank, "reduction_axes")?] = false;
        }
        let reduced = |all: &[i64], filler: i64| {
            let parts = all.iter().zip(&is_kept);
            Vec::from_iter(parts.filter_map(|(&own, &is_kept)| is_kept.then_some(own).or(keep_dims.then_some(filler))))
        };
        let mut groups = BTreeMap::from_iter(sparse.coordinates().map(|at| (reduced(at, 0), 0)));
        groups.values_mut().enumerate().for_each(|(place, slot)| *slot = place);
        let places = Vec::from_iter(sparse.coordinates().map(|at| groups[&reduced(at, 0)]));
        let start = Canvas::filled(&combine.identity(sparse.values.dtype())?, &[groups.len()])?.finish()?;
        let (totals, shape) =
            (scattered(combine, &start, &places, sparse.values)?, Tensor::vector(&reduced(&sparse.shape, 1)));
        if !is_dense {
            return Ok(vec![index_matrix(groups.keys(), shape.len())?, totals, shape]);
        }
        let shape = sizes(&shape, "input_shape")?;
        let zeros = Tensor::zeros(totals.dtype(), &[element_count(&shape)?])?;
        let places = groups.keys().map(|at| place_in(at, &shape)).collect::<Result<Vec<_>>>()?;
        Ok(vec![scattered(Combine::Replace, &zeros, &places, &totals)?.reshaped(&shape)?])
    }))
}
