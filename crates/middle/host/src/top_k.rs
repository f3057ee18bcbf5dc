//! The largest elements of each row. Of equal ones the earlier comes first, and NaN ranks below every number.
//!
//! That is LiteRT's order. TensorFlow has none for NaN: where one lands depends on its column, on k and on the element
//! type. In a long row it passes over a NaN, as we do, unless that is among the first k + 1 columns.

use tenrace_ir::{Graph, Kind, Op, keys};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Element, Result, Tensor, bail, ensure};

use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::{convert, index, scalar_int};

/// How many elements are held against the weakest of the chosen at a time, in a loop that vectorises.
const BLOCK: usize = 32;

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    match graph.kind(op) {
        Kind::TfTopK | Kind::TfTopKV2 => largest(node).map(Some),
        Kind::TfApproxTopK => along_any_axis(node).map(Some),
        Kind::TfNthElement => {
            let from_largest = node.get(keys::REVERSE)?;
            Ok(Some(one_result(move |inputs| nth(&inputs[0], scalar_int(&inputs[1], "n")?, from_largest))))
        }
        _ => Ok(None),
    }
}

/// `x` with its order turned around. Doing so twice gives `x` again.
fn opposite(x: &Tensor) -> Result<Tensor> {
    evaluate(if x.dtype().is_integer() { &Prim::Not } else { &Prim::Neg }, &[x])
}

/// As [`top_k`], for the largest elements or the smallest.
fn extremes(input: &Tensor, k: i64, are_largest: bool) -> Result<Vec<Tensor>> {
    if are_largest {
        return top_k(input, k, true, DType::I32);
    }
    let mut results = top_k(&opposite(input)?, k, true, DType::I32)?;
    results[0] = opposite(&results[0])?;
    Ok(results)
}

/// `ApproxTopK`, which on a CPU is exact.
fn along_any_axis(node: Node) -> Result<Kernel> {
    let (k, axis, are_largest) = (node.get(keys::K)?, node.get(keys::REDUCTION_DIMENSION)?, node.get(keys::IS_MAX_K)?);
    ensure!(
        node.get(keys::AGGREGATE_TO_TOPK)?,
        "without aggregate_to_topk, the size of its result depends on the device"
    );
    Ok(Box::new(move |inputs| {
        let rank = inputs[0].shape().len();
        let mut order = Vec::from_iter(0..rank);
        order.swap(index(if axis < 0 { axis + rank as i64 } else { axis }, rank, "reduction_dimension")?, rank - 1);
        let swapped = |x: &Tensor| evaluate(&Prim::Transpose { order: order.clone() }, &[x]);
        extremes(&swapped(&inputs[0])?, k, are_largest)?.iter().map(swapped).collect()
    }))
}

/// The element of each row that has `n` smaller ones before it, or `n` larger ones.
fn nth(input: &Tensor, n: i64, from_largest: bool) -> Result<Tensor> {
    let Some((&length, batch)) = input.shape().split_last() else { bail!("the input must not be a scalar") };
    let place = Tensor::scalar(index(n, length, "n")? as i64);
    evaluate(&Prim::Gather { axis: batch.len() }, &[&extremes(input, n + 1, from_largest)?[0], &place])
}

fn largest(node: Node) -> Result<Kernel> {
    let Node { graph, op } = node;
    let sorted = node.get(keys::SORTED)?;
    let fixed = (graph.kind(op) == Kind::TfTopK).then(|| node.get(keys::K)).transpose()?;
    let index_type = graph.results(op).get(1).and_then(|&indices| graph.ty(indices).dtype()).unwrap_or(DType::I32);
    ensure!(index_type.is_integer(), "indices must be integers, not {index_type}");
    Ok(Box::new(move |inputs| {
        let k = fixed.map_or_else(|| scalar_int(&inputs[1], "k"), Ok)?;
        top_k(&inputs[0], k, sorted, index_type)
    }))
}

fn top_k(input: &Tensor, k: i64, sorted: bool, index_type: DType) -> Result<Vec<Tensor>> {
    let Some((&length, batch)) = input.shape().split_last() else { bail!("the input must not be a scalar") };
    ensure!((0..=length as i64).contains(&k), "k must be from 0 to the {length} columns of the input, not {k}");
    let (dtype, shape) = (input.dtype(), [batch, &[k as usize]].concat());
    let mut indices = Tensor::zeros(DType::I64, &shape)?;
    let values = match dtype {
        DType::F64 => choose::<f64>(input, &mut indices, sorted),
        DType::U64 => choose::<u64>(input, &mut indices, sorted),
        _ if dtype.is_float() => choose::<f32>(&convert(input, DType::F32)?, &mut indices, sorted),
        _ if dtype.is_integer() => choose::<i64>(&convert(input, DType::I64)?, &mut indices, sorted),
        _ => bail!("{dtype} values have no order"),
    }?;
    Ok(vec![convert(&values, dtype)?, convert(&indices, index_type)?])
}

/// An element and its column.
type Entry<T> = (T, usize);

/// A total order, the best first.
fn rank<T: PartialOrd>(a: &Entry<T>, b: &Entry<T>) -> std::cmp::Ordering {
    b.0.partial_cmp(&a.0).unwrap_or_else(|| is_nan(&a.0).cmp(&is_nan(&b.0))).then(a.1.cmp(&b.1))
}

fn is_nan<T: PartialOrd>(x: &T) -> bool {
    x.partial_cmp(x).is_none()
}

/// Fills `indices`, whose shape gives k, and returns the values.
fn choose<T: Element + PartialOrd>(input: &Tensor, indices: &mut Tensor, sorted: bool) -> Result<Tensor> {
    let mut values = Tensor::zeros(T::DTYPE, indices.shape())?;
    if values.is_empty() {
        return Ok(values);
    }
    let last = input.shape().len() - 1;
    let (length, k) = (input.shape()[last], indices.shape()[last]);
    let outputs = values.values_mut::<T>()?.chunks_exact_mut(k).zip(indices.values_mut::<i64>()?.chunks_exact_mut(k));
    let mut chosen = Vec::new();
    for (row, (values, indices)) in input.values::<T>()?.chunks_exact(length).zip(outputs) {
        chosen.clear();
        chosen.extend(row.iter().copied().zip(0..=k));
        if k < length {
            keep_best(&mut chosen, row);
        }
        if sorted || k == length {
            chosen.sort_unstable_by(rank);
        }
        for (place, &(value, column)) in chosen.iter().enumerate() {
            (values[place], indices[place]) = (value, column as i64);
        }
    }
    Ok(values)
}

/// From the first k + 1 entries of `row` to the best k of all, as a heap with the weakest on top. Unsorted results
/// are in the order of this heap, which is the one that TensorFlow builds.
fn keep_best<T: Copy + PartialOrd>(heap: &mut Vec<Entry<T>>, row: &[T]) {
    let seen = heap.len();
    (0..seen / 2).rev().for_each(|place| sift_down(heap, place));
    drop_weakest(heap);
    for (block, start) in row[seen..].chunks(BLOCK).zip((seen..).step_by(BLOCK)) {
        let weakest = heap[0].0;
        if !is_nan(&weakest) && !block.iter().fold(false, |any, &value| any | (value > weakest)) {
            continue;
        }
        for entry in block.iter().copied().zip(start..) {
            if rank(&entry, &heap[0]).is_lt() {
                drop_weakest(heap);
                push(heap, entry);
            }
        }
    }
}

fn drop_weakest<T: PartialOrd>(heap: &mut Vec<Entry<T>>) {
    heap.swap_remove(0);
    sift_down(heap, 0);
}

fn push<T: PartialOrd>(heap: &mut Vec<Entry<T>>, entry: Entry<T>) {
    let mut place = heap.len();
    heap.push(entry);
    while place > 0 && rank(&heap[(place - 1) / 2], &heap[place]).is_lt() {
        heap.swap(place, (place - 1) / 2);
        place = (place - 1) / 2;
    }
}

fn sift_down<T: PartialOrd>(heap: &mut [Entry<T>], mut place: usize) {
    while let Some(child) = (2 * place + 1..heap.len().min(2 * place + 3)).max_by(|&a, &b| rank(&heap[a], &heap[b]))
        && rank(&heap[place], &heap[child]).is_lt()
    {
        heap.swap(place, child);
        place = child;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns<T: Element>(row: &[T], k: i64, sorted: bool) -> Result<Vec<i64>> {
        top_k(&Tensor::vector(row), k, sorted, DType::I32)?[1].to_i64s()
    }

    #[test]
    fn ties_go_to_the_earlier_column_and_nan_comes_last() {
        assert_eq!(columns(&[f32::NAN, 2.0, 5.0, 2.0], 4, true).unwrap(), [2, 1, 3, 0]);
        assert_eq!(columns(&[f32::NAN, f32::NAN, f32::NAN, -1.0], 1, true).unwrap(), [3]);
        assert_eq!(columns(&Vec::from_iter((0..200u8).map(|x| x % 90)), 3, true).unwrap(), [89, 179, 88]);
    }

    #[test]
    fn unsorted_results_are_in_tensorflows_order() {
        assert_eq!(columns(&[1, 5, 3, 4, 2, 9, 0], 4, false).unwrap(), [2, 3, 1, 5]);
    }

    #[test]
    fn k_must_fit_the_row() {
        assert!(columns(&[1, 2], 0, true).unwrap().is_empty());
        assert!(columns(&[1, 2], 3, true).is_err() && columns(&[1, 2], -1, true).is_err());
    }
}
