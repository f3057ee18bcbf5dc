//! Ragged tensors inside variants, which is how `tf.map_fn` passes their rows through lists.

use std::sync::Arc;

use tenrace_ir::{Kind, keys};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Error, Handle, Result, Tensor, bail, ensure};

use super::{Kernel, Node, kernel, rows, vector};

/// Each level of splits starts with 0, ascends, and ends with the number of rows of the next level or of the values.
#[derive(Clone)]
struct Ragged {
    splits: Vec<Vec<usize>>,
    values: Tensor,
}

pub(super) fn prepare(node: Node) -> Result<Option<Kernel>> {
    Ok(Some(match node.graph.kind(node.op) {
        Kind::TfRaggedTensorToVariant => {
            let batched = node.get(keys::BATCHED_INPUT)?;
            Box::new(move |inputs| Ok(vec![encode(Ragged::new(inputs)?, batched)?]))
        }
        Kind::TfRaggedTensorFromVariant => {
            let inner = node.get(keys::INPUT_RAGGED_RANK)?;
            let types = node.graph.results(node.op).iter().map(|&result| node.graph.ty(result).dtype());
            let types: Vec<DType> = types.collect::<Option<_>>().unwrap_or_default();
            let Some((&dtype, splits)) = types.split_last() else { bail!("the type of a result is not supported") };
            let splits = splits.to_vec();
            Box::new(move |inputs| decode(&inputs[0], inner, splits.len(), dtype)?.into_tensors(&splits))
        }
        Kind::TfRaggedTensorToVariantGradient => {
            let dtype = node.result_dtype()?;
            kernel(move |[encoded, splits, shape]| Ok([gradient_of_values(&encoded, &splits, &shape, dtype)?]))
        }
        _ => return Ok(None),
    }))
}

impl Ragged {
    /// From the splits of each level, then the values.
    fn new(mut parts: Vec<Tensor>) -> Result<Ragged> {
        let Some(values) = parts.pop() else { bail!("it must have an operand") };
        ensure!(!matches!(values.dtype(), DType::Variant | DType::Resource), "the values must not be handles");
        let mut splits: Vec<Vec<usize>> = Vec::new();
        for part in parts.iter().rev() {
            let total = splits.last().map_or_else(|| rows::split_shape(&values).map(|x| x.0), |x| Ok(x.len() - 1))?;
            let level = vector(part, "the splits")?;
            let is_valid = level.first() == Some(&0) && level.is_sorted() && level.last() == Some(&(total as i64));
            ensure!(is_valid, "the splits must ascend from 0 to the number of rows that they divide, {total}");
            splits.push(level.into_iter().map(|split| split as usize).collect());
        }
        splits.reverse();
        // A variable may keep the variant after the call has ended.
        Ok(Ragged { splits, values: values.into_owned() })
    }

    fn row_count(&self) -> Result<usize> {
        self.splits.first().map_or_else(|| rows::split_shape(&self.values).map(|x| x.0), |level| Ok(level.len() - 1))
    }

    fn rows(&self) -> Result<Vec<Ragged>> {
        let Some((outer, inner)) = self.splits.split_first() else {
            return Ok(rows::unstack(&self.values)?
                .into_iter()
                .map(|values| Ragged { splits: Vec::new(), values })
                .collect());
        };
        let mut levels = Vec::new();
        let mut lengths = Vec::new();
        for bounds in outer.windows(2) {
            let mut start = bounds[0];
            let mut end = bounds[1];
            let mut splits = Vec::new();
            for level in inner {
                splits.push(Vec::from_iter(level[start..=end].iter().map(|split| split - level[start])));
                (start, end) = (level[start], level[end]);
            }
            levels.push(splits);
            lengths.push((end - start) as i64);
        }
        let values = rows::split(&self.values, &Tensor::vector(&lengths))?;
        Ok(levels.into_iter().zip(values).map(|(splits, values)| Ragged { splits, values }).collect())
    }

    fn into_tensors(self, types: &[DType]) -> Result<Vec<Tensor>> {
        let tensor = |(level, &to): (&Vec<usize>, &DType)| {
            let fits = to == DType::I64 || (to == DType::I32 && level.last() <= Some(&(i32::MAX as usize)));
            ensure!(fits, "{to} cannot hold the splits");
            evaluate(&Prim::Convert { to }, &[&Tensor::vector(&Vec::from_iter(level.iter().map(|&x| x as i64)))])
        };
        self.splits.iter().zip(types).map(tensor).chain([Ok(self.values)]).collect()
    }
}

/// A scalar that holds all of `ragged` or, if `batched`, a vector of its rows.
fn encode(ragged: Ragged, batched: bool) -> Result<Tensor> {
    let (shape, parts) = if batched { (vec![ragged.row_count()?], ragged.rows()?) } else { (Vec::new(), vec![ragged]) };
    Tensor::from_handles(DType::Variant, &shape, parts.into_iter().map(|part| Arc::new(part) as Handle).collect())
}

/// Stacks the parts in `encoded`. They have `inner` levels of splits, unless that is -1, and the result has `levels`.
fn decode(encoded: &Tensor, inner: i64, levels: usize, dtype: DType) -> Result<Ragged> {
    let shape = encoded.shape();
    let own = levels.saturating_sub(encoded.shape().len());
    let fits = (inner == -1 || inner == own as i64) && (levels == 0 || levels >= shape.len());
    ensure!(fits, "a variant of the shape {shape:?} and the ragged rank {inner} cannot give the ragged rank {levels}");
    let mut parts = Vec::new();
    for handle in encoded.handles()? {
        let part: &Ragged =
            handle.downcast_ref().ok_or_else(|| Error::invalid("the variant is not a ragged tensor"))?;
        let found = part.values.dtype();
        let rank = part.splits.len();
        ensure!((found, rank) == (dtype, own), "expected {dtype} of the ragged rank {own}, found {found} of {rank}");
        parts.push(part);
    }
    if shape.is_empty() {
        return Ok(parts[0].clone());
    }
    // Dense parts without splits around them stack along a new axis, and others join along their first.
    let mut pieces = Vec::new();
    let mut row: Option<&[usize]> = None;
    for Ragged { values, .. } in &parts {
        let (count, own) = if levels == 0 { (1, values.shape()) } else { rows::split_shape(values)? };
        let first = *row.get_or_insert(own);
        ensure!(first == own, "the parts must have rows of one shape, but have {first:?} and {own:?}");
        pieces.push((count, Some(values)));
    }
    let values = rows::join(dtype, row.unwrap_or_default(), &pieces)?;
    let mut splits = Vec::new();
    if levels == 0 {
        return Ok(Ragged { splits, values });
    }
    let mut count = 1usize;
    for sizes in shape.windows(2) {
        count = super::length(count.saturating_mul(sizes[0]).try_into().unwrap_or(i64::MAX), "the number of rows")?;
        splits.push(Vec::from_iter((0..=count).map(|place| place.saturating_mul(sizes[1]))));
    }
    splits.push(running_totals(parts.iter().map(|part| part.row_count()).collect::<Result<Vec<_>>>()?));
    for level in 0..own {
        splits.push(running_totals(parts.iter().flat_map(|part| part.splits[level].windows(2)).map(|x| x[1] - x[0])));
    }
    Ok(Ragged { splits, values })
}

/// The values of the gradients in `encoded`, one after the other. A row that has no gradient counts as zeros.
fn gradient_of_values(encoded: &Tensor, splits: &Tensor, shape: &Tensor, dtype: DType) -> Result<Tensor> {
    let (splits, sizes) = (vector(splits, "row_splits")?, vector(shape, "dense_values_shape")?);
    let shape =
        sizes.into_iter().map(|size| usize::try_from(size).map_err(Error::invalid)).collect::<Result<Vec<_>>>()?;
    let (Some((&total, row)), handles) = (shape.split_first(), encoded.handles()?) else {
        bail!("the values must not be a scalar")
    };
    let lengths = if encoded.shape().is_empty() {
        vec![total as i64]
    } else {
        splits.windows(2).map(|it| it[1].wrapping_sub(it[0])).collect()
    };
    ensure!(lengths.len() == handles.len(), "there are {} gradients for {} rows", handles.len(), lengths.len());
    let mut pieces = Vec::new();
    for (handle, length) in handles.iter().zip(lengths) {
        let values = handle.downcast_ref::<Ragged>().map(|part| &part.values);
        let count = values.and_then(|values| values.shape().first().copied()).unwrap_or(length as usize);
        let fits = |values: &Tensor| values.dtype() == dtype && values.shape() == [&[count], row].concat();
        ensure!(values.is_none_or(fits), "a gradient does not have the type and the rows of the values");
        pieces.push((count, values));
    }
    rows::join(dtype, row, &pieces)?.reshaped(&shape)
}

/// The splits of rows that have these lengths.
fn running_totals(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut total = 0usize;
    let ends = lengths.into_iter().map(|length| {
        total = total.saturating_add(length);
        total
    });
    std::iter::once(0).chain(ends).collect()
}
