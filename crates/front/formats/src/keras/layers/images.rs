//! Layers that prepare pictures.

use tenrace_ir::{Kind, UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use crate::keras::builder::{Builder, Size};
use crate::keras::call::Call;
use crate::keras::json;

/// How a picture is resized.
#[derive(Clone, Copy)]
pub struct Method<'a> {
    pub name: &'a str,
    /// The kernel widens as the picture shrinks.
    pub antialiases: bool,
}

impl<'a> From<&'a str> for Method<'a> {
    fn from(name: &'a str) -> Method<'a> {
        Method { name, antialiases: false }
    }
}

/// A batch of pictures `x` with another height and width, in its own type.
pub fn resize(b: &mut Builder, x: Value, sizes: [Size; 2], method: Method) -> Result<Value> {
    let (dims, shape) = (b.dims_of_rank(x, 4)?, b.vector(&sizes)?);
    let Method { name: method, antialiases } = method;
    let mut with_kernel = |kernel: &str| {
        let old = [b.size(x, 1)?, b.size(x, 2)?];
        let old = b.vector(&old)?;
        let scale = tf::RealDiv(tf::Cast(shape, DType::F32), tf::Cast(old, DType::F32));
        let unmoved = Tensor::vector(&[0f32; 2]);
        b.build(tf::ScaleAndTranslate(x, shape, scale, unmoved).kernel_type(kernel).antialias(antialiases))
    };
    let y = match method {
        "lanczos3" | "lanczos5" | "gaussian" | "mitchellcubic" => with_kernel(method)?,
        "bilinear" if antialiases => with_kernel("triangle")?,
        "bicubic" if antialiases => with_kernel("keyscubic")?,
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
fn crop_and_resize(b: &mut Builder, x: Value, sizes: [Size; 2], method: Method) -> Result<Value> {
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
    let method = Method { name: call.text("interpolation", "bilinear")?, antialiases: call.flag("antialias", false)? };
    let crops = call.flag("crop_to_aspect_ratio", false)?;
    to_size(
        call,
        |call, x, sizes| if crops { crop_and_resize(call, x, sizes, method) } else { resize(call, x, sizes, method) },
    )
}

/// Pictures that are known to be too small are enlarged.
pub fn center_crop(call: &mut Call) -> Result<Value> {
    to_size(call, |call, x, sizes| {
        let is_small = call.dims(x)?[1..3].iter().zip(sizes).any(|(&own, size)| own != UNKNOWN && own < size.dim());
        if is_small { crop_and_resize(call, x, sizes, "bilinear".into()) } else { middle(call, x, sizes) }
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
    to_size(call, |call, x, sizes| crop_and_resize(call, x, sizes, "bilinear".into()))
}

/// A layer that acts only in training, since Keras 3.8.
pub fn late_augmentation(call: &mut Call) -> Result<Value> {
    ensure!(call.is_since_3(8), "before Keras 3.8 it acts outside training too; save the model without it");
    super::augmentation(call)
}

/// Stretches each channel of each picture over the whole range. One that is all of one value stays as it is.
pub fn auto_contrast(call: &mut Call) -> Result<Value> {
    call.ignore_default_training();
    if call.has_channels_first()? {
        return call.unsupported("data_format");
    }
    let pair = |json: &serde_json::Value| Some([json::number(&json[0])?, json::number(&json[1])?]);
    let [least, most] = call.read("value_range", "two numbers", pair)?.unwrap_or([0.0, 255.0]);
    let x = call.float_input()?;
    call.dims_of_rank(x, 4)?;
    let (low, high) = (call.reduce(Kind::TfMin, x, vec![1, 2], true)?, call.reduce(Kind::TfMax, x, vec![1, 2], true)?);
    let stretched = tf::AddV2(tf::Mul(tf::RealDiv(tf::Sub(x, low), tf::Sub(high, low)), most - least), least);
    call.build(tf::SelectV2(tf::Less(low, high), stretched, x))
}

pub fn rescaling(call: &mut Call) -> Result<Value> {
    let x = call.float_input()?;
    let mut number = |name, default: f64| {
        let given = call.setting(name).map_or(Ok(Tensor::scalar(default)), json::tensor)?;
        let (given, dtype) = (call.constant(given), call.dtype(x));
        call.cast(given, dtype)
    };
    let (scale, offset) = (number("scale", 1.0)?, number("offset", 0.0)?);
    call.build(tf::AddV2(tf::Mul(x, scale), offset))
}
