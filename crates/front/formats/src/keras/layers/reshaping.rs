//! Layers that only move, repeat or drop elements.

use serde_json::Value as Json;
use tenrace_ir::{UNKNOWN, Value, tf};
use tenrace_tensor::{Result, ensure};

use super::images::resize;
use crate::keras::builder::{Index, Size};
use crate::keras::call::Call;
use crate::keras::json;

/// `x` with these sizes after its first axis. One may be -1, for what the others leave.
fn reshape_samples(call: &mut Call, x: Value, target: &[i64]) -> Result<Value> {
    let sizes = call.sizes(x)?;
    ensure!(!sizes.is_empty(), "its input has no batch axis");
    let others = target.iter().filter(|&&size| size != -1).fold(1i64, |product, &size| product.saturating_mul(size));
    ensure!(others > 0 && target.iter().all(|&size| size >= -1), "{target:?} is no shape");
    // The op cannot work the size out where the batch is empty.
    let left = match sizes[1..].iter().try_fold(Size::Fixed(1), |count, &size| call.scaled(count, size, 0))? {
        Size::Fixed(count) => {
            let fits = if target.contains(&-1) { count % others == 0 } else { count == others };
            ensure!(fits, "samples of {count} elements cannot have the shape {target:?}");
            Size::Fixed(count / others)
        }
        Size::Varying(count) if others == 1 => Size::Varying(count),
        Size::Varying(_) => Size::Fixed(-1),
    };
    let target = target.iter().map(|&size| if size == -1 { left } else { Size::Fixed(size) });
    call.reshape(x, &Vec::from_iter([sizes[0]].into_iter().chain(target)))
}

pub fn reshape(call: &mut Call) -> Result<Value> {
    let (x, target) = (call.input()?, call.required("target_shape", call.integers("target_shape")?)?);
    reshape_samples(call, x, &target)
}

pub fn flatten(call: &mut Call) -> Result<Value> {
    let x = call.input()?;
    let x = if call.has_channels_first()? && call.rank(x)? > 1 { call.move_axis(x, 1, -1)? } else { x };
    reshape_samples(call, x, &[-1])
}

pub fn permute(call: &mut Call) -> Result<Value> {
    let (x, order) = (call.input()?, call.required("dims", call.integers("dims")?)?);
    call.build(tf::Transpose(x, [vec![0], order].concat()))
}

pub fn repeat_vector(call: &mut Call) -> Result<Value> {
    let (x, times) = (call.input()?, call.count("n")? as i64);
    call.dims_of_rank(x, 2)?;
    call.build(tf::Tile(tf::ExpandDims(x, 1), vec![1, times, 1]))
}

/// For each spatial axis, the amounts before and after it that the setting `name` gives. One number stands for a pair.
fn margins(call: &Call, name: &str) -> Result<Vec<[i64; 2]>> {
    let amount = |json| json::integer(json).filter(|amount| (0..=i64::from(i32::MAX)).contains(amount));
    let pair = |json| match Json::as_array(json).map(Vec::as_slice) {
        Some([before, after]) => Some([amount(before)?, amount(after)?]),
        _ => Some([amount(json)?; 2]),
    };
    let axes = call.spatial_axes();
    let pairs = |json| match Json::as_array(json) {
        Some(each) if axes > 1 && each.len() == axes => each.iter().map(pair).collect(),
        _ => Some(vec![pair(json)?; axes]),
    };
    call.required(name, call.read(name, "amounts for each axis", pairs)?)
}

pub fn zero_padding(call: &mut Call) -> Result<Value> {
    let amounts = [vec![[0, 0]], margins(call, "padding")?, vec![[0, 0]]].concat();
    call.with_channels_last(|call, x| call.pad(x, &amounts))
}

pub fn cropping(call: &mut Call) -> Result<Value> {
    let ranges = margins(call, "cropping")?.into_iter().map(|[before, after]| Index::between(before, -after));
    let indices = Vec::from_iter([Index::ALL].into_iter().chain(ranges));
    call.with_channels_last(|call, x| call.index(x, &indices))
}

pub fn up_sampling(call: &mut Call) -> Result<Value> {
    let (factors, method) =
        (call.counts("size", call.spatial_axes(), Some(2))?, call.text("interpolation", "nearest")?);
    call.with_channels_last(|call, x| {
        if method == "nearest" {
            return (1..).zip(factors).try_fold(x, |x, (axis, factor)| call.repeat_elements(x, axis, factor));
        }
        ensure!(factors.len() == 2 && call.dim(x, -1)? != UNKNOWN, "only pictures can be interpolated");
        let mut grown = |axis: usize| {
            let size = call.size(x, axis as i64 + 1)?;
            call.scaled(size, Size::Fixed(factors[axis]), 0)
        };
        let sizes = [grown(0)?, grown(1)?];
        resize(call, x, sizes, method.into())
    })
}
