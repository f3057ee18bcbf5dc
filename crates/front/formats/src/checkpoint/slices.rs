//! Slices of a partitioned variable: how they are named, and how they are put together.

use std::ops::Range;

use tenrace_tensor::{DType, Error, Result, Tensor, ensure, row_major_strides};

use crate::proto::TensorSliceProto;

/// A range along each axis.
pub type Slice = Vec<Range<usize>>;

/// The sizes of a slice.
pub fn shape_of(slice: &Slice) -> Vec<usize> {
    slice.iter().map(Range::len).collect()
}

/// A slice of `shape`, from a start and length (or `None` for all) along each axis.
fn within(shape: &[usize], extents: Vec<Option<(usize, usize)>>) -> Option<Slice> {
    let range = |(&size, extent): (&usize, &Option<(usize, usize)>)| {
        let (start, length) = extent.unwrap_or((0, size));
        Some(start..start.checked_add(length).filter(|&end| end <= size)?)
    };
    shape.iter().zip(&extents).map(range).collect::<Option<_>>().filter(|_| extents.len() == shape.len())
}

/// The slice that `RestoreV2` spells as the whole shape and an extent an axis: `10 4 0,5:-`. Nothing means all.
pub fn parse(spec: &str, shape: &[usize]) -> Result<Slice> {
    let Some((whole, extents)) = spec.rsplit_once(' ') else { return Ok(shape.iter().map(|&size| 0..size).collect()) };
    let extent = |text: &str| match text.split_once(',') {
        Some((start, length)) => Some(Some((start.parse().ok()?, length.parse().ok()?))),
        None => (text == "-").then_some(None),
    };
    let same_shape = whole.split_whitespace().map(|size| size.parse().ok()).eq(shape.iter().copied().map(Some));
    let extents = extents.split(':').map(extent).collect::<Option<_>>().filter(|_| same_shape);
    extents.and_then(|extents| within(shape, extents)).ok_or_else(|| {
        Error::invalid(format_args!("the model asks for the slice '{spec}', but its shape is {shape:?}"))
    })
}

impl TensorSliceProto {
    /// The ranges that this slice covers in a tensor of `shape`.
    pub fn ranges(&self, shape: &[usize]) -> Result<Slice> {
        let size = |value: u64| value.try_into().unwrap_or(usize::MAX);
        let extents = self.extent.iter().map(|extent| extent.length.map(|length| (size(extent.start), size(length))));
        within(shape, extents.collect()).ok_or_else(|| Error::invalid("one of its slices lies outside it"))
    }

    /// The key of this slice of the tensor `name`, in an encoding that keeps the order of numbers and strings.
    pub fn key(&self, name: &str) -> Vec<u8> {
        let mut key = vec![0];
        for byte in name.bytes() {
            key.push(byte);
            key.extend((byte == 0).then_some(0xff));
        }
        key.extend([0, 1]);
        key.extend(if self.extent.is_empty() { vec![0] } else { vec![1, self.extent.len() as u8] });
        for extent in &self.extent {
            for value in [i128::from(extent.start), extent.length.map_or(-1, i128::from)] {
                // Seven bits a byte, behind one header bit a byte.
                let length = (value.max(0) + 1).cast_unsigned().next_power_of_two().ilog2() as usize / 7 + 1;
                let header = ((1 << length) - 1) << (7 * length);
                key.extend(&(value ^ header).to_be_bytes()[16 - length..]);
            }
        }
        key
    }
}

/// The part that two slices have in common.
pub fn overlap(a: &Slice, b: &Slice) -> Slice {
    a.iter().zip(b).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect()
}

/// The slice `wanted`, from pieces that cover it.
pub fn assemble(dtype: DType, wanted: &Slice, pieces: &[(Slice, Tensor)]) -> Result<Tensor> {
    if let Some((_, tensor)) = pieces.iter().find(|(slice, _)| slice == wanted) {
        return Ok(tensor.clone());
    }
    let (shape, count) = (shape_of(wanted), |slice: &Slice| slice.iter().map(Range::len).product::<usize>());
    let covered = pieces.iter().fold(0usize, |sum, (slice, _)| sum.saturating_add(count(&overlap(slice, wanted))));
    ensure!(covered == count(wanted), "its slices do not cover it");
    if dtype == DType::String {
        let mut strings = vec![Vec::new(); covered];
        for (slice, tensor) in pieces {
            copy(tensor.strings()?, slice, &mut strings, wanted, 1);
        }
        return Tensor::from_strings(&shape, strings);
    }
    let mut whole = Tensor::zeros(dtype, &shape)?;
    for (slice, tensor) in pieces {
        copy(tensor.bytes(), slice, whole.bytes_mut(), wanted, dtype.size());
    }
    Ok(whole)
}

/// Copies the overlap of two slices a row at a time. An element is `width` items.
fn copy<T: Clone>(source: &[T], from: &Slice, target: &mut [T], to: &Slice, width: usize) {
    let common = overlap(from, to);
    let (sizes, row) = (shape_of(&common), common.last().map_or(1, Range::len));
    let strides = [&common, from, to].map(|slice| row_major_strides(&shape_of(slice)));
    for first in (0..sizes.iter().product()).step_by(row.max(1)) {
        let offset = |slice: &Slice, own: &[usize]| {
            let place = |axis: usize| common[axis].start - slice[axis].start + first / strides[0][axis] % sizes[axis];
            width * (0..sizes.len()).map(|axis| place(axis) * own[axis]).sum::<usize>()
        };
        let values = &source[offset(from, &strides[1])..][..row * width];
        target[offset(to, &strides[2])..][..row * width].clone_from_slice(values);
    }
}

/// `whole` with `piece` in the place of its `slice`.
pub fn patched(mut whole: Tensor, slice: &Slice, piece: &Tensor) -> Result<Tensor> {
    let (all, dtype) = (parse("", whole.shape())?, whole.dtype());
    ensure!(
        piece.dtype() == dtype && piece.shape() == shape_of(slice),
        "a slice has another type or shape than its place"
    );
    if dtype != DType::String {
        copy(piece.bytes(), slice, whole.bytes_mut(), &all, dtype.size());
        return Ok(whole);
    }
    let mut strings = whole.strings()?.to_vec();
    copy(piece.strings()?, slice, &mut strings, &all, 1);
    Tensor::from_strings(whole.shape(), strings)
}
