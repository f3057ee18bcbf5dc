//! Totals over sorted segments. The last id decides how many there are.

use tenrace_ir::{Graph, Kind, Op};
use tenrace_prims::{Combine, Prim, evaluate};
use tenrace_tensor::{DType, Result, Tensor, ensure};

use crate::Kernel;
use crate::node::one_result;
use crate::operands::convert;

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let (combine, mean) = match graph.kind(op) {
        Kind::TfSegmentSum => (Combine::Add, false),
        Kind::TfSegmentMean => (Combine::Add, true),
        Kind::TfSegmentProd => (Combine::Mul, false),
        Kind::TfSegmentMax => (Combine::Max, false),
        Kind::TfSegmentMin => (Combine::Min, false),
        _ => return Ok(None),
    };
    Ok(Some(one_result(move |inputs| totals(combine, mean, &inputs[0], &inputs[1]))))
}

/// A segment without members is 0, or 1 if it is a product.
fn totals(combine: Combine, mean: bool, data: &Tensor, ids: &Tensor) -> Result<Tensor> {
    let fits = ids.shape().len() == 1 && data.shape().starts_with(ids.shape());
    ensure!(fits, "segment_ids must be a vector with an id for each row of {:?}, not {:?}", data.shape(), ids.shape());
    ensure!(ids.dtype().is_integer(), "segment ids must be integers, not {}", ids.dtype());
    let numbers = ids.to_i64s()?;
    ensure!(numbers.iter().all(|&id| id >= 0), "segment ids must not be negative");
    ensure!(numbers.is_sorted(), "segment ids must be sorted");
    let mut shape = data.shape().to_vec();
    shape[0] = numbers.last().map_or(0, |&last| last as usize + 1);
    if data.is_empty() {
        return Tensor::zeros(data.dtype(), &shape);
    }

    // A value for each segment, spread over its row.
    let mut column = vec![1; shape.len()];
    column[0] = shape[0];
    let dtype = if matches!(data.dtype(), DType::F16 | DType::BF16) { DType::F32 } else { data.dtype() };
    let spread = |column: &Tensor| evaluate(&Prim::Broadcast { shape: shape.clone() }, &[column]);
    let start = match combine {
        Combine::Add => Tensor::zeros(dtype, &shape)?,
        Combine::Mul => spread(&combine.identity(dtype)?.reshaped(&vec![1; shape.len()])?)?,
        _ => {
            let (mut starts, identity) = (Tensor::zeros(dtype, &column)?, combine.identity(dtype)?);
            let (bytes, size) = (starts.bytes_mut(), dtype.size());
            numbers.iter().for_each(|&id| bytes[id as usize * size..][..size].copy_from_slice(identity.bytes()));
            spread(&starts)?
        }
    };
    let mut totals = evaluate(&Prim::Scatter { combine }, &[&start, ids, &convert(data, dtype)?])?;
    if mean {
        let mut counts = Tensor::zeros(DType::I64, &column)?;
        let members = counts.values_mut::<i64>()?;
        members.fill(1);
        numbers.chunk_by(i64::eq).for_each(|run| members[run[0] as usize] = run.len() as i64);
        totals = evaluate(&Prim::Div, &[&totals, &spread(&convert(&counts, dtype)?)?])?;
    }
    convert(&totals, data.dtype())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(combine: Combine, mean: bool, ids: &[i64]) -> Result<Vec<i64>> {
        totals(combine, mean, &Tensor::vector(&[-3, -4, 5]), &Tensor::vector(ids))?.to_i64s()
    }

    #[test]
    fn segments_without_members_have_a_default() {
        for (combine, mean, expected) in [
            (Combine::Add, false, [-7, 0, 5]),
            (Combine::Add, true, [-3, 0, 5]),
            (Combine::Mul, false, [12, 1, 5]),
            (Combine::Max, false, [-3, 0, 5]),
            (Combine::Min, false, [-4, 0, 5]),
        ] {
            assert_eq!(of(combine, mean, &[0, 0, 2]).unwrap(), expected);
        }
    }

    #[test]
    fn bad_ids_are_refused() {
        for ids in [&[0, 1][..], &[-1, 0, 0], &[1, 0, 2], &[0, 0, i64::MAX]] {
            assert!(of(Combine::Max, false, ids).is_err(), "{ids:?}");
        }
    }
}
