//! Pools: of windows, of whole axes, and of as many parts as are asked for.

use tenrace_ir::{Kind, NewOp, Type, UNKNOWN, Value, tf};
use tenrace_tensor::{Result, ensure};

use super::convolutions::{Padding, as_image, for_all_axes};
use crate::keras::builder::Index;
use crate::keras::call::Call;

/// The ops for two spatial axes and for three.
pub const AVERAGE: [Kind; 2] = [Kind::TfAvgPool, Kind::TfAvgPool3D];
pub const MAXIMUM: [Kind; 2] = [Kind::TfMaxPool, Kind::TfMaxPool3D];
/// An adaptive pool takes an op for each place of its output along an axis.
const MOST_ADAPTIVE_PLACES: i64 = 4096;

pub fn window(call: &mut Call, kinds: [Kind; 2]) -> Result<Value> {
    let (axes, padding) = (call.spatial_axes(), Padding::of(call)?);
    ensure!(padding != Padding::Causal, "a pool cannot be causal");
    let sizes = call.counts("pool_size", axes, Some(2))?;
    let strides = if call.setting("strides").is_some() { call.counts("strides", axes, None)? } else { sizes.clone() };
    call.with_channels_last(|call, x| {
        as_image(call, x, |b, x| {
            let pool = NewOp::new(kinds[usize::from(axes == 3)], &[x], vec![Type::unranked(b.dtype(x))]);
            let pool = pool.attr("ksize", for_all_axes(&sizes)).attr("strides", for_all_axes(&strides));
            Ok(b.rewriter().results_of(pool.attr("padding", padding.name()))[0])
        })
    })
}

/// The input, and its spatial axes.
fn with_spatial_axes(call: &mut Call) -> Result<(Value, Vec<i64>)> {
    let (x, count) = (call.input()?, call.spatial_axes());
    call.dims_of_rank(x, count + 2)?;
    let first = if call.has_channels_first()? { 2 } else { 1 };
    Ok((x, (first..).take(count).collect()))
}

pub fn global(call: &mut Call, kind: Kind) -> Result<Value> {
    let ((x, axes), keeps) = (with_spatial_axes(call)?, call.flag("keepdims", false)?);
    call.reduce(kind, x, axes, keeps)
}

/// That of a sequence leaves out the steps that are masked.
pub fn global_average(call: &mut Call) -> Result<Value> {
    let Some(mask) = call.raw_input()?.mask.filter(|_| call.spatial_axes() == 1) else {
        return global(call, Kind::TfMean);
    };
    let ((x, axes), keeps) = (with_spatial_axes(call)?, call.flag("keepdims", false)?);
    let mask = call.expand(mask, 3 - axes[0])?;
    let counts = tf::Sum(tf::Cast(mask, call.dtype(x)), axes.clone()).keep_dims(keeps);
    call.build(tf::RealDiv(tf::Sum(tf::SelectV2(mask, x, 0.0), axes).keep_dims(keeps), counts))
}

/// Of `n` places, part `i` of `m` spans from `floor(i n / m)` to `ceil((i + 1) n / m)`. The axes are pooled one by one.
pub fn adaptive(call: &mut Call, kind: Kind) -> Result<Value> {
    let (mut x, axes) = with_spatial_axes(call)?;
    for (&axis, count) in axes.iter().zip(call.counts("output_size", axes.len(), None)?) {
        let size = call.dim(x, axis)?;
        ensure!(size != UNKNOWN && size > 0, "the spatial sizes of its input must be known");
        ensure!(count <= MOST_ADAPTIVE_PLACES, "it has more than {MOST_ADAPTIVE_PLACES} outputs along an axis");
        let mut parts = Vec::new();
        for place in 0..count as usize {
            let bounds = [place * size / count as usize, ((place + 1) * size).div_ceil(count as usize)];
            let part = call.index_axis(x, axis, Index::between(bounds[0] as i64, bounds[1] as i64))?;
            parts.push(call.reduce(kind, part, vec![axis], true)?);
        }
        x = call.concatenate(&parts, axis)?;
    }
    Ok(x)
}
