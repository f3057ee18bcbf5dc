//! Shape rules of reductions, products and the layers of networks.

use tenrace_tensor::DType;

use super::site::{Dims, Site, divided_up, minus, plus, size, times};
use super::{Shapes, channels_first, normal_axis};
use crate::geometry::{Equation, Label, broadcast_shapes, same_length};
use crate::keys::Key;
use crate::{Kind, UNKNOWN, keys};

pub(super) fn reduce(site: &Site) -> Option<Dims> {
    let (dims, keep) = (site.dims(0)?, site.flag(keys::KEEP_DIMS));
    let Some(axes) = site.ints(1) else { return keep.then(|| vec![UNKNOWN; dims.len()]) };
    let axes: Vec<usize> = axes.into_iter().map(|axis| normal_axis(axis, dims.len())).collect::<Option<_>>()?;
    let reduced = |axis: usize| if axes.contains(&axis) { keep.then_some(1) } else { Some(dims[axis]) };
    Some((0..dims.len()).filter_map(reduced).collect())
}

pub(super) fn matmul(site: &Site) -> Option<Dims> {
    let is_plain = site.graph.kind(site.op) == Kind::TfMatMul;
    let dims = |operand| site.dims(operand).or(is_plain.then_some(&[UNKNOWN, UNKNOWN]));
    let ((left_batch, left), (right_batch, right)) =
        (dims(0)?.split_last_chunk::<2>()?, dims(1)?.split_last_chunk::<2>()?);
    let rows = left[usize::from(site.flag(keys::TRANSPOSE_A) || site.flag(keys::ADJ_X))];
    let columns = right[usize::from(!site.flag(keys::TRANSPOSE_B) && !site.flag(keys::ADJ_Y))];
    Some([broadcast_shapes(left_batch, right_batch)?, vec![rows, columns]].concat())
}

pub(super) fn einsum(site: &Site) -> Option<Dims> {
    let text = site.get(keys::EQUATION).filter(|text| text.is_ascii() && !text.contains(' '))?;
    let equation = Equation::parse(&text)?;
    let mut sizes = [UNKNOWN; 128];
    let mut batch = Vec::new();
    for (operand, subscripts) in equation.inputs.iter().enumerate() {
        let (before, after) = subscripts.around_ellipsis();
        let (leading, rest) = site.dims(operand)?.split_at_checked(before.len())?;
        let (middle, trailing) = rest.split_at(rest.len().checked_sub(after.len())?);
        batch = broadcast_shapes(&batch, middle)?;
        for (&letter, &size) in before.iter().zip(leading).chain(after.iter().zip(trailing)) {
            sizes[usize::from(letter)] = sizes[usize::from(letter)].min(size);
        }
    }
    let size_of = |label| match label {
        Label::Letter(letter) => sizes[usize::from(letter)],
        Label::Batch(from_last) => batch[batch.len() - 1 - from_last],
    };
    Some(equation.output.labels(batch.len()).into_iter().map(size_of).collect())
}

/// The channel axis and the first spatial axis of an op's data.
fn layout(site: &Site, rank: usize) -> Option<(usize, usize)> {
    Some(if channels_first(site.graph, site.op)? { (1, 2) } else { (rank - 1, 1) })
}

/// The shape of the first operand after a window of these spatial sizes has slid over it.
fn slide(site: &Site, window: &[usize]) -> Option<Dims> {
    slide_by(site, window, &attr_sizes(site, keys::STRIDES)?, attr_sizes(site, keys::DILATIONS))
}

fn attr_sizes(site: &Site, key: Key<Vec<i64>>) -> Option<Dims> {
    Some(site.get(key)?.into_iter().map(|value| size(Some(value))).collect())
}

fn slide_by(site: &Site, window: &[usize], strides: &[usize], dilations: Option<Dims>) -> Option<Dims> {
    let rank = window.len() + 2;
    let mut dims = Some(site.owned_dims(0).unwrap_or(vec![UNKNOWN; rank])).filter(|dims| dims.len() == rank)?;
    let dilations = dilations.unwrap_or(vec![1; rank]);
    let (padding, explicit) = (site.get(keys::PADDING)?, attr_sizes(site, keys::EXPLICIT_PADDINGS).unwrap_or_default());
    let (channels, first) = layout(site, rank)?;
    (strides.len() == rank && dilations.len() == rank && strides[0] == 1 && strides[channels] == 1).then_some(())?;
    for (axis, &width) in (first..).zip(window) {
        let reach = times(minus(width, 1), dilations[axis]);
        let places = |padded: usize| divided_up(minus(padded, reach), strides[axis]);
        dims[axis] = match padding.as_str() {
            "SAME" => same_length(dims[axis], strides[axis]),
            "VALID" => places(dims[axis]),
            "EXPLICIT" => places(plus(dims[axis], plus(*explicit.get(2 * axis)?, *explicit.get(2 * axis + 1)?))),
            _ => return None,
        };
    }
    Some(dims)
}

pub(super) fn convolution(site: &Site) -> Option<Dims> {
    let Some(filter) = site.dims(1) else {
        let mut dims = vec![UNKNOWN; site.get(keys::STRIDES)?.len()];
        *dims.first_mut()? = site.dims(0).and_then(<[_]>::first).map_or(UNKNOWN, |&batch| batch);
        return Some(dims);
    };
    let (window, &[inputs, outputs]) = filter.split_last_chunk()?;
    let mut dims = slide(site, window)?;
    let is_multiplier = site.graph.kind(site.op).info().filter?.is_multiplier;
    dims[layout(site, window.len() + 2)?.0] = if is_multiplier { times(inputs, outputs) } else { outputs };
    Some(dims)
}

/// TFLite's convolutions in two dimensions. Most of its ops are lowered to find their shapes, but to lower one of these
/// on quantised data computes all its scales, which would delay loading.
pub(super) fn quantized_convolution(site: &Site) -> Option<Dims> {
    let data = *site.graph.operands(site.op).first()?;
    if site.graph.ty(data).dtype().is_some_and(DType::is_float) {
        return None;
    }
    let axes = site.graph.kind(site.op).info().filter?;
    let filter = site.dims(1).filter(|dims| dims.len() == 4)?;
    let per_axis = |height, width| Some(vec![1, size(site.get(height)), size(site.get(width)), 1]);
    let window = Vec::from_iter(axes.spatial_axes().map(|axis| filter[axis]));
    let dilations = per_axis(keys::DILATION_H_FACTOR, keys::DILATION_W_FACTOR);
    let mut dims = slide_by(site, &window, &per_axis(keys::STRIDE_H, keys::STRIDE_W)?, dilations)?;
    dims[3] = filter[axes.outputs];
    Some(dims)
}

pub(super) fn pool(site: &Site) -> Option<Dims> {
    pool_by(site, &attr_sizes(site, keys::KSIZE)?, &attr_sizes(site, keys::STRIDES)?)
}

pub(super) fn pool_by_operands(site: &Site) -> Option<Dims> {
    pool_by(site, &site.shape_operand(1)?, &site.shape_operand(2)?)
}

fn pool_by(site: &Site, ksize: &[usize], strides: &[usize]) -> Option<Dims> {
    let spatial = ksize.len().checked_sub(2)?;
    let (channels, first) = layout(site, ksize.len())?;
    (ksize[0] == 1 && ksize[channels] == 1).then(|| slide_by(site, &ksize[first..first + spatial], strides, None))?
}

pub(super) fn patches(site: &Site) -> Option<Dims> {
    let &[1, height, width, 1] = &attr_sizes(site, keys::KSIZES)?[..] else { return None };
    let mut dims = slide_by(site, &[height, width], &attr_sizes(site, keys::STRIDES)?, attr_sizes(site, keys::RATES))?;
    dims[3] = times(dims[3], times(height, width));
    Some(dims)
}

/// The data, and four statistics with one number for each channel.
pub(super) fn batch_norm(site: &Site) -> Shapes {
    let of_data = || {
        let dims = site.dims(0).filter(|dims| dims.len() > 2)?;
        Some(dims[layout(site, dims.len())?.0])
    };
    let of_vectors = (1..3).filter_map(|operand| site.dims(operand)?.first().copied());
    let channels = of_vectors.chain(of_data()).min().unwrap_or(UNKNOWN);
    [vec![site.owned_dims(0)], vec![Some(vec![channels]); 4]].concat()
}

pub(super) fn resize(site: &Site) -> Option<Dims> {
    let &[batch, _, _, channels] = site.dims(0).unwrap_or(&[UNKNOWN; 4]) else { return None };
    let &[height, width] = &site.shape_operand(1).unwrap_or(vec![UNKNOWN; 2])[..] else { return None };
    Some(vec![batch, height, width, channels])
}

type Scaling = fn(usize, usize) -> usize;

/// Moves square blocks between the channels and the two spatial axes.
pub(super) fn move_blocks(site: &Site, spatial: Scaling, depth: Scaling) -> Option<Dims> {
    let (mut dims, block) = (site.owned_dims(0).unwrap_or(vec![UNKNOWN; 4]), size(site.get(keys::BLOCK_SIZE)));
    (dims.len() == 4).then_some(())?;
    let (channels, first) = layout(site, 4)?;
    dims[channels] = depth(dims[channels], times(block, block));
    dims[first..first + 2].iter_mut().for_each(|size| *size = spatial(*size, block));
    Some(dims)
}

/// Moves blocks between the batch and the axes after it. `spatial` takes a size, its padding or crop, and its block.
pub(super) fn move_batches(site: &Site, batch: Scaling, spatial: fn(usize, usize, usize) -> usize) -> Option<Dims> {
    let (mut dims, blocks) = (site.owned_dims(0)?, site.shape_operand(1)?);
    let margins = site.shape_operand(2).unwrap_or(vec![UNKNOWN; 2 * blocks.len()]);
    (dims.len() > blocks.len() && margins.len() == 2 * blocks.len()).then_some(())?;
    dims[0] = batch(dims[0], blocks.iter().copied().fold(1, times));
    for ((size, &block), pair) in dims[1..].iter_mut().zip(&blocks).zip(margins.chunks(2)) {
        *size = spatial(*size, plus(pair[0], pair[1]), block);
    }
    Some(dims)
}
