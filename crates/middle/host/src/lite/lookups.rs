//! Looking up the rows of a table.

use tenrace_ir::keys;
use tenrace_tensor::{DType, Result, Tensor, bail, element_count, ensure};

use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::{dims, index, int_vector, sizes};

/// The rows for some keys, of a table whose keys ascend, and whether each was found. A row that was not is zeros.
pub fn sorted_table(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (wanted, keys, table) = (int_vector(&inputs[0], "lookup")?, int_vector(&inputs[1], "keys")?, &inputs[2]);
    let [rows, ref inner @ ..] = *table.shape() else { bail!("the values must not be a scalar") };
    ensure!(rows == keys.len(), "there are {} keys, but {rows} rows of values", keys.len());
    let found = Vec::from_iter(wanted.iter().map(|key| keys.binary_search(key).ok()));
    let hits = Tensor::vector(&Vec::from_iter(found.iter().map(|row| u8::from(row.is_some()))));
    let shape = [&[wanted.len()], inner].concat();
    if let Ok(strings) = table.strings() {
        ensure!(inner.is_empty(), "a table of strings must be a vector");
        let strings = found.iter().map(|row| row.map_or_else(Vec::new, |row| strings[row].clone()));
        return Ok(vec![Tensor::from_strings(&shape, strings.collect())?, hits]);
    }
    let (mut result, width) = (Tensor::zeros(table.dtype(), &shape)?, element_count(inner)? * table.dtype().size());
    for (place, row) in found.into_iter().enumerate().filter_map(|(place, row)| Some((place, row?))) {
        result.bytes_mut()[place * width..][..width].copy_from_slice(&table.bytes()[row * width..][..width]);
    }
    Ok(vec![result, hits])
}

/// Weighted sums of rows. The ids are the values of a sparse tensor, whose last axis is summed.
pub fn sparse_embedding(node: Node) -> Result<Kernel> {
    type Divisor = fn(&[f32]) -> f32;
    let choices: [(&str, Divisor); 3] = [
        ("SUM", |_| 1.0),
        ("MEAN", |weights| weights.iter().sum()),
        ("SQRTN", |weights| weights.iter().map(|weight| weight * weight).sum::<f32>().sqrt()),
    ];
    let divisor = node.choice(keys::COMBINER, &choices)?;
    Ok(one_result(move |inputs| {
        let (ids, [count, rank]) = (int_vector(&inputs[0], "ids")?, dims(&inputs[1], "indices")?);
        let (dense, weights, table) = (sizes(&inputs[2], "dense_shape")?, inputs[3].values::<f32>()?, &inputs[4]);
        let fits = rank > 0 && dense.len() == rank && ids.len() == count && weights.len() == count;
        ensure!(fits, "the ids, indices, shape and weights are not those of one sparse tensor");
        let [rows, ref inner @ ..] = *table.shape() else { bail!("the values must not be a scalar") };
        let outer = &dense[..rank - 1];
        let (mut result, width) = (Tensor::zeros(DType::F32, &[outer, inner].concat())?, element_count(inner)?);

        let bucket = |place: &[i64]| {
            place.iter().zip(outer).try_fold(0, |bucket, (&at, &size)| Ok(bucket * size + index(at, size, "indices")?))
        };
        let buckets = inputs[1].to_i64s()?.chunks_exact(rank).map(bucket).collect::<Result<Vec<usize>>>()?;
        let mut start = 0;
        for run in buckets.chunk_by(|a, b| a == b) {
            let (sums, own) = (&mut result.values_mut::<f32>()?[run[0] * width..][..width], start..start + run.len());
            for (&id, weight) in ids[own.clone()].iter().zip(&weights[own.clone()]) {
                let row = &table.values::<f32>()?[index(id, rows, "ids")? * width..];
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
            }
            let divisor = divisor(&weights[own.clone()]);
            sums.iter_mut().for_each(|sum| *sum /= divisor);
            start = own.end;
        }
        Ok(result)
    }))
}
