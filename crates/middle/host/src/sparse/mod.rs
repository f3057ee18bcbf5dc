//! Ops on sparse and ragged tensors, which travel as several dense ones.

mod arithmetic;
mod counts;
mod cross;
mod elementwise;
mod gradients;
mod layout;
mod number;
mod ragged;
mod sets;

use std::borrow::Cow;
use std::collections::BTreeMap;

use tenrace_ir::{Graph, Kind, Op};
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{Result, Tensor, ensure};

use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::{dims, int_vector};

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let node = Node { graph, op };
    Ok(Some(match graph.kind(op) {
        Kind::TfRaggedBincount => arithmetic::ragged_bincount(node)?,
        Kind::TfRaggedCross => cross::ragged_cross(node)?,
        Kind::TfRaggedGather => Box::new(ragged::gather),
        Kind::TfRaggedRange => ragged::range(node)?,
        Kind::TfRaggedTensorToSparse => Box::new(ragged::to_sparse),
        Kind::TfRaggedTensorToTensor => ragged::to_tensor(node)?,
        Kind::TfSparseAdd => Box::new(arithmetic::add),
        Kind::TfSparseBincount => arithmetic::sparse_bincount(node)?,
        Kind::TfSparseConcat => layout::concat(node)?,
        Kind::TfSparseCross => cross::sparse_cross(node)?,
        Kind::TfSparseCrossHashed => cross::sparse_cross_hashed(node)?,
        Kind::TfSparseCrossV2 => cross::sparse_cross_v2(node)?,
        Kind::TfSparseFillEmptyRows => Box::new(layout::fill_empty_rows),
        Kind::TfSparseReduceSum => arithmetic::reduce_sum(node)?,
        Kind::TfSparseReorder => Box::new(layout::reorder),
        Kind::TfSparseReshape => Box::new(layout::reshape),
        Kind::TfSparseSegmentMean | Kind::TfSparseSegmentMeanWithNumSegments => arithmetic::segments(Some(|rows| rows)),
        Kind::TfSparseSegmentSqrtN | Kind::TfSparseSegmentSqrtNWithNumSegments => arithmetic::segments(Some(f64::sqrt)),
        Kind::TfSparseSegmentSum | Kind::TfSparseSegmentSumWithNumSegments => arithmetic::segments(None),
        Kind::TfSparseSlice => Box::new(layout::slice),
        Kind::TfSparseTensorDenseMatMul => arithmetic::matmul(node)?,
        Kind::TfSparseToDense => layout::to_dense(node)?,
        Kind::TfRaggedFillEmptyRows => Box::new(layout::fill_empty_ragged_rows),
        Kind::TfSparseSplit => layout::split(node),
        Kind::TfSparseDenseCwiseAdd => elementwise::with_dense(Prim::Add),
        Kind::TfSparseDenseCwiseDiv => elementwise::with_dense(Prim::Div),
        Kind::TfSparseDenseCwiseMul => elementwise::with_dense(Prim::Mul),
        Kind::TfSparseSparseMaximum => elementwise::with_sparse(Prim::Max),
        Kind::TfSparseSparseMinimum => elementwise::with_sparse(Prim::Min),
        Kind::TfSparseTensorDenseAdd => one_result(elementwise::add_to_dense),
        Kind::TfSparseSoftmax => one_result(elementwise::softmax),
        Kind::TfSparseReduceMax | Kind::TfSparseReduceMaxSparse => elementwise::reduce(node, Combine::Max)?,
        Kind::TfSparseReduceSumSparse => elementwise::reduce(node, Combine::Add)?,
        Kind::TfDenseCountSparseOutput | Kind::TfRaggedCountSparseOutput | Kind::TfSparseCountSparseOutput => {
            counts::prepare(node)?
        }
        Kind::TfDenseToDenseSetOperation | Kind::TfDenseToSparseSetOperation | Kind::TfSparseToSparseSetOperation => {
            sets::operation(node)?
        }
        Kind::TfSetSize => sets::sizes(node)?,
        Kind::TfEditDistance => sets::edit_distance(node)?,
        Kind::TfSparseAddGrad => Box::new(gradients::of_sum),
        Kind::TfSparseSliceGrad => one_result(gradients::of_slice),
        Kind::TfRaggedFillEmptyRowsGrad | Kind::TfSparseFillEmptyRowsGrad => Box::new(gradients::of_filling),
        Kind::TfSparseSegmentMeanGrad | Kind::TfSparseSegmentMeanGradV2 => gradients::of_segments(node, |rows| rows),
        Kind::TfSparseSegmentSqrtNGrad | Kind::TfSparseSegmentSqrtNGradV2 => gradients::of_segments(node, f64::sqrt),
        Kind::TfSparseSegmentSumGrad | Kind::TfSparseSegmentSumGradV2 => gradients::of_segments(node, |_| 1.0),
        _ => return Ok(None),
    }))
}

/// A sparse tensor whose three parts fit together. Its indices may still lie outside its shape.
struct Sparse<'a> {
    indices: Cow<'a, [i64]>,
    values: &'a Tensor,
    shape: Vec<i64>,
}

impl<'a> Sparse<'a> {
    fn new(indices: &'a Tensor, values: &'a Tensor, shape: &Tensor) -> Result<Sparse<'a>> {
        let ([count, rank], [found], shape) =
            (dims(indices, "indices")?, dims(values, "values")?, int_vector(shape, "shape")?);
        ensure!(count == found, "there are {count} indices, but {found} values");
        ensure!(rank == shape.len(), "indices of length {rank} do not fit the shape {shape:?}");
        let indices = indices.values().map(Cow::Borrowed).or_else(|_| indices.to_i64s().map(Cow::Owned))?;
        Ok(Sparse { indices, values, shape })
    }

    /// The `count` tensors at the front of `inputs`: all their indices, then their values, then their shapes.
    fn list(inputs: &'a [Tensor], count: usize) -> Result<Vec<Sparse<'a>>> {
        ensure!(count <= inputs.len() / 3, "{} operands are too few for {count} sparse tensors", inputs.len());
        (0..count).map(|at| Sparse::new(&inputs[at], &inputs[count + at], &inputs[2 * count + at])).collect()
    }

    fn rank(&self) -> usize {
        self.shape.len()
    }

    fn at(&self, entry: usize) -> &[i64] {
        &self.indices[entry * self.rank()..][..self.rank()]
    }

    fn coordinates(&self) -> impl Iterator<Item = &[i64]> + Clone {
        (0..self.values.len()).map(|entry| self.at(entry))
    }

    /// The tensor in three operands from `first` on.
    fn from(inputs: &'a [Tensor], first: usize) -> Result<Sparse<'a>> {
        Sparse::new(&inputs[first], &inputs[first + 1], &inputs[first + 2])
    }

    /// The entries of each line along the last axis that has any, by its other coordinates, and in the order of that axis.
    fn lines(&self) -> Result<BTreeMap<&[i64], Vec<usize>>> {
        ensure!(self.rank() >= 2, "it must have at least 2 dimensions, but has the shape {:?}", self.shape);
        let mut lines = BTreeMap::<_, Vec<usize>>::new();
        self.coordinates()
            .enumerate()
            .for_each(|(entry, at)| lines.entry(&at[..at.len() - 1]).or_default().push(entry));
        lines.values_mut().for_each(|entries| entries.sort_by_key(|&entry| self.at(entry)));
        Ok(lines)
    }
}

/// The row-major place of the coordinates `at` in `shape`.
fn place_in(at: &[i64], shape: &[usize]) -> Result<usize> {
    let is_inside = at.iter().zip(shape).all(|(&at, &size)| (at as u64) < size as u64);
    ensure!(is_inside, "the index {at:?} is outside the shape {shape:?}");
    Ok(at.iter().zip(shape).fold(0, |place, (&at, size)| place * size + at as usize))
}

/// A matrix with a row for each of `coordinates`.
fn index_matrix<C: AsRef<[i64]>>(coordinates: impl IntoIterator<Item = C>, rank: usize) -> Result<Tensor> {
    let rows = Vec::from_iter(coordinates);
    Tensor::new(&[rows.len(), rank], &Vec::from_iter(rows.iter().flat_map(|at| at.as_ref().iter().copied())))
}
