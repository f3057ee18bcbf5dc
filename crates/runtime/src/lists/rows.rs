//! Cutting tensors of any type along their first axis, and joining them along it.

use tenrace_tensor::{Buffer, DType, Result, Tensor, bail, element_count, ensure};

use super::{length, vector};

/// The size of the first axis of `x`, and the shape of one row.
pub(crate) fn split_shape(x: &Tensor) -> Result<(usize, &[usize])> {
    let Some((&rows, row)) = x.shape().split_first() else { bail!("the tensor must have at least one dimension") };
    Ok((rows, row))
}

/// The tensor of `shape` that starts at the element `start` of `x`, which must hold all of it.
fn part(x: &Tensor, start: usize, shape: &[usize]) -> Result<Tensor> {
    let end = start + element_count(shape)?;
    let size = x.dtype().size();
    match x.dtype() {
        DType::String => Tensor::from_strings(shape, x.strings()?[start..end].to_vec()),
        dtype if dtype.is_plain() => {
            Tensor::from_buffer(dtype, shape, Buffer::copy_of(&x.bytes()[start * size..end * size]))
        }
        dtype => Tensor::from_handles(dtype, shape, x.handles()?[start..end].to_vec()),
    }
}

/// The row of `x` at `place`, which it must have.
pub(crate) fn row(x: &Tensor, place: usize) -> Result<Tensor> {
    let row = split_shape(x)?.1;
    part(x, place * element_count(row)?, row)
}

pub(super) fn unstack(x: &Tensor) -> Result<Vec<Tensor>> {
    let (rows, row) = split_shape(x)?;
    let size = element_count(row)?;
    (0..length(rows as i64, "the number of rows")?).map(|place| part(x, place * size, row)).collect()
}

/// Each row of `x` with its entry in `indices`.
pub(super) fn scatter(x: &Tensor, indices: &Tensor) -> Result<Vec<(i64, Tensor)>> {
    let indices = vector(indices, "indices")?;
    let rows = split_shape(x)?.0;
    ensure!(indices.len() == rows, "there are {} indices for {rows} rows", indices.len());
    Ok(indices.into_iter().zip(unstack(x)?).collect())
}

/// `x` cut into pieces with these numbers of rows.
pub(super) fn split(x: &Tensor, lengths: &Tensor) -> Result<Vec<Tensor>> {
    let lengths = vector(lengths, "lengths")?;
    let (rows, row) = split_shape(x)?;
    let total = lengths.iter().try_fold(0usize, |total, &length| total.checked_add(length.try_into().ok()?));
    ensure!(total == Some(rows), "lengths must not be negative, and must add up to the {rows} rows of the tensor");
    let mut start = 0;
    let piece = |length: i64| {
        let piece = part(x, start, &[&[length as usize], row].concat())?;
        start += piece.len();
        Ok(piece)
    };
    lengths.into_iter().map(piece).collect()
}

/// Pieces end to end, as rows of the shape `row`. Each has its number of rows, and is zeros if it is absent.
pub(crate) fn join(dtype: DType, row: &[usize], pieces: &[(usize, Option<&Tensor>)]) -> Result<Tensor> {
    let rows = pieces.iter().fold(0usize, |rows, piece| rows.saturating_add(piece.0));
    let shape = [&[rows], row].concat();
    let size = element_count(row)?;
    if matches!(dtype, DType::Resource | DType::Variant) {
        let written = pieces.iter().filter_map(|piece| piece.1).map(Tensor::handles).collect::<Result<Vec<_>>>()?;
        ensure!(written.len() == pieces.len(), "an element is not written, and a {dtype} has no zero");
        return Tensor::from_handles(dtype, &shape, written.concat());
    }
    let mut joined = Tensor::zeros(dtype, &shape)?;
    let mut strings = joined.strings().map(<[_]>::to_vec).ok();
    let mut start = 0;
    for &(rows, piece) in pieces {
        match (piece, &mut strings) {
            (Some(piece), Some(strings)) => strings[start..][..piece.len()].clone_from_slice(piece.strings()?),
            (Some(piece), None) => {
                joined.bytes_mut()[start * dtype.size()..][..piece.bytes().len()].copy_from_slice(piece.bytes());
            }
            (None, _) => {}
        }
        start += rows * size;
    }
    strings.map_or(Ok(joined), |strings| Tensor::from_strings(&shape, strings))
}

/// The pieces joined, and the number of rows of each.
pub(super) fn concatenate(dtype: DType, row: &[usize], pieces: &[(usize, Option<&Tensor>)]) -> Result<[Tensor; 2]> {
    let lengths = Vec::from_iter(pieces.iter().map(|piece| piece.0 as i64));
    Ok([join(dtype, row, pieces)?, Tensor::vector(&lengths)])
}
