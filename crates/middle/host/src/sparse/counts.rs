//! Counting the values in each row of a dense, ragged or sparse tensor, into a sparse one.

use std::collections::BTreeMap;

use tenrace_ir::{Kind, keys};
use tenrace_prims::Combine;
use tenrace_tensor::{Result, Tensor, bail, ensure};

use super::number::scattered;
use super::{Sparse, index_matrix};
use crate::Kernel;
use crate::canvas::{Canvas, pick};
use crate::node::Node;
use crate::operands::{index, row_splits, size};

/// The values, how many rows they lie in unless they are a vector, and the row of each.
fn rows_of(kind: Kind, inputs: &[Tensor]) -> Result<(&Tensor, Option<usize>, Vec<usize>)> {
    let values = &inputs[usize::from(kind != Kind::TfDenseCountSparseOutput)];
    let (height, rows) = match (kind, values.shape()) {
        (Kind::TfRaggedCountSparseOutput, _) => {
            let splits = row_splits(&inputs[0], values.len(), "splits")?;
            let rows = splits.windows(2).enumerate().flat_map(|(row, span)| (span[0]..span[1]).map(move |_| row));
            (Some(splits.len() - 1), rows.collect())
        }
        (Kind::TfSparseCountSparseOutput, _) if inputs[2].len() > 1 => {
            let sparse = Sparse::from(inputs, 0)?;
            let height = size(sparse.shape[0], "dense_shape")?;
            (Some(height), sparse.coordinates().map(|at| index(at[0], height, "indices")).collect::<Result<_>>()?)
        }
        (_, &[count]) => (None, vec![0; count]),
        (_, &[height, width]) => (Some(height), (0..values.len()).map(|place| place / width).collect()),
        (_, shape) => bail!("`values` must be a vector or a matrix, but has the shape {shape:?}"),
    };
    Ok((values, height, rows))
}

pub fn prepare(node: Node) -> Result<Kernel> {
    let (kind, is_binary) = (node.graph.kind(node.op), node.get(keys::BINARY_OUTPUT)?);
    let (least_bins, most_bins) =
        (node.get(keys::MINLENGTH)?, Some(node.get(keys::MAXLENGTH)?).filter(|&bins| bins >= 0));
    Ok(Box::new(move |inputs| {
        let ((values, height, rows), weights) = (rows_of(kind, inputs)?, &inputs[inputs.len() - 1]);
        let fits = weights.is_empty() || weights.shape() == values.shape();
        ensure!(fits, "the weights have the shape {:?}, but the values {:?}", weights.shape(), values.shape());
        let values = values.to_i64s()?;
        ensure!(values.iter().all(|&value| value >= 0), "the values must not be negative");
        let counted =
            Vec::from_iter((0..values.len()).filter(|&entry| most_bins.is_none_or(|bins| values[entry] < bins)));
        let bin_of = |&entry: &usize| [rows[entry] as i64, values[entry]];
        let mut bins = BTreeMap::from_iter(counted.iter().map(|entry| (bin_of(entry), 0)));
        bins.values_mut().enumerate().for_each(|(place, slot)| *slot = place);

        let ones = |count| Canvas::filled(&Combine::Mul.identity(weights.dtype())?, &[count])?.finish();
        let terms = if weights.is_empty() { ones(counted.len())? } else { pick(weights, &counted)? };
        let (zeros, places) = (
            Tensor::zeros(weights.dtype(), &[bins.len()])?,
            Vec::from_iter(counted.iter().map(|entry| bins[&bin_of(entry)])),
        );
        let counts = if is_binary { ones(bins.len())? } else { scattered(Combine::Add, &zeros, &places, &terms)? };
        let seen = bins.keys().map(|[_, value]| value.saturating_add(1)).max().unwrap_or(1);
        let shape = Vec::from_iter(
            height.map(|rows| rows as i64).into_iter().chain([most_bins.unwrap_or(seen.max(least_bins))]),
        );
        Ok(vec![
            index_matrix(bins.keys().map(|at| &at[2 - shape.len()..]), shape.len())?,
            counts,
            Tensor::vector(&shape),
        ])
    }))
}
