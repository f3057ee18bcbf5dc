//! Layers that prepare pictures.

use tenrace_ir::{UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Error, Result, ensure};

use crate::keras::builder::{Builder, Size};
use crate::keras::call::Call;
use crate::keras::json;

/// A batch of pictures `x` with another height and width, in its own type.
pub fn resize(b: &mut Builder, x: Value, sizes: [Size; 2], method: &str) -> Result<Value> {
    let (dims, shape) = (b.dims_of_rank(x, 4)?, b.vector(&sizes)?);
    let y = match method {
        "nearest" => b.build(tf::ResizeNearestNeighbor(x, shape).half_pixel_centers(true))?,
        "bilinear" => b.build(tf::ResizeBilinear(x, shape).half_pixel_centers(true))?,
        "bicubic" => b.build(tf::ResizeBicubic(x, shape).half_pixel_centers(true))?,
        "area" => b.build(tf::ResizeArea(x, shape))?,
        _ => return Err(Error::unsupported(format_args!("the interpolation '{method}' is not supported"))),
    };
    let y = b.with_dims(y, &[dims[0], sizes[0].dim(), sizes[1].dim(), dims[3]]);
    b.cast_like(y, x)
}

/// The middle of each picture, of this height and width. It is an error if a picture is smaller.
fn middle(b: &mut Builder, x: Value, sizes: [Size; 2]) -> Result<Value> {
    let mut start = |axis: usize| {
        let whole = b.size(x, axis as i64 + 1)?;
        b.build(tf::FloorDiv(tf::Sub(whole, sizes[axis]), 2)).map(Size::Varying)
    };
    let (zero, all) = (Size::Fixed(0), Size::Fixed(-1));
    let starts = [zero, start(0)?, start(1)?, zero];
    let (starts, extents, dims) = (b.vector(&starts)?, b.vector(&[all, sizes[0], sizes[1], all])?, b.dims(x)?);
    let y = b.build(tf::Slice(x, starts, extents))?;
    Ok(b.with_dims(y, &[dims[0], sizes[0].dim(), sizes[1].dim(), dims[3]]))
}

/// Resizes the largest middle part of each picture that has the shape of `sizes`.
fn crop_and_resize(b: &mut Builder, x: Value, sizes: [Size; 2], method: &str) -> Result<Value> {
    let whole = [b.size(x, 1)?, b.size(x, 2)?];
    let mut kept = |axis: usize| {
        let fitting = tf::FloorDiv(tf::Mul(whole[1 - axis], sizes[axis]), sizes[1 - axis]);
        b.build(tf::Maximum(tf::Minimum(fitting, whole[axis]), 1)).map(Size::Varying)
    };
    let kept = [kept(0)?, kept(1)?];
    let cropped = middle(b, x, kept)?;
    resize(b, cropped, sizes, method)
}

/// A layer that gives pictures of its `height` and `width`, which `build` takes.
fn to_size(call: &mut Call, build: impl FnOnce(&mut Call, Value, [Size; 2]) -> Result<Value>) -> Result<Value> {
    let sizes = [call.count("height")?, call.count("width")?].map(|size| Size::Fixed(size as i64));
    call.ignore_default_training();
    call.with_channels_last(|call, x| {
        let compute = call.policy.compute;
        let x = call.cast(x, if compute.is_float() { compute } else { DType::F32 })?;
        let y = build(call, x, sizes)?;
        call.cast(y, compute)
    })
}

pub fn resizing(call: &mut Call) -> Result<Value> {
    // These are for `pad_to_aspect_ratio`, which is left unread.
    call.ignore(&["fill_mode", "fill_value"]);
    let (method, crops) = (call.text("interpolation", "bilinear")?, call.flag("crop_to_aspect_ratio", false)?);
    to_size(
        call,
        |call, x, sizes| if crops { crop_and_resize(call, x, sizes, method) } else { resize(call, x, sizes, method) },
    )
}

/// Pictures that are known to be too small are enlarged.
pub fn center_crop(call: &mut Call) -> Result<Value> {
    to_size(call, |call, x, sizes| {
        let is_small = call.dims(x)?[1..3].iter().zip(sizes).any(|(&own, size)| own != UNKNOWN && own < size.dim());
        if is_small { crop_and_resize(call, x, sizes, "bilinear") } else { middle(call, x, sizes) }
    })
}

/// Outside training, early releases resize, and late ones do nothing.
pub fn random_crop(call: &mut Call) -> Result<Value> {
    if call.is_since_3(8) {
        return super::augmentation(call);
    }
    ensure!(
        !call.is_since_3(5),
        "Keras 3.5 to 3.7 give it no clear meaning outside training; save the model without it"
    );
    to_size(call, |call, x, sizes| crop_and_resize(call, x, sizes, "bilinear"))
}

pub fn rescaling(call: &mut Call) -> Result<Value> {
    let x = call.float_input()?;
    let mut number = |name, default: f64| {
        let given = call.setting(name).map_or(Ok(tenrace_tensor::Tensor::scalar(default)), json::tensor)?;
        let (given, dtype) = (call.constant(given), call.dtype(x));
        call.cast(given, dtype)
    };
    let (scale, offset) = (number("scale", 1.0)?, number("offset", 0.0)?);
    call.build(tf::AddV2(tf::Mul(x, scale), offset))
}
