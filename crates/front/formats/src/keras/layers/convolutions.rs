//! Convolutions along one, two or three axes. TensorFlow has none along one, so there a second axis of size 1 is added.

use tenrace_ir::{UNKNOWN, Value, tf};
use tenrace_tensor::{Result, ensure};

use super::dense::with_bias;
use crate::keras::builder::{Builder, Size};
use crate::keras::call::Call;

/// How a filter slides, with an entry for each spatial axis.
#[derive(Clone)]
pub struct Window {
    pub taps: Vec<i64>,
    pub strides: Vec<i64>,
    pub dilations: Vec<i64>,
    pub padding: Padding,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Padding {
    Valid,
    Same,
    /// All of it is before the first step.
    Causal,
}

impl Padding {
    pub fn of(call: &Call) -> Result<Padding> {
        match &call.text("padding", "valid")?.to_lowercase()[..] {
            "valid" => Ok(Padding::Valid),
            "same" => Ok(Padding::Same),
            "causal" if call.spatial_axes() == 1 => Ok(Padding::Causal),
            _ => call.unsupported("padding"),
        }
    }

    /// As an attribute of an op whose input has its causal padding already.
    pub fn name(self) -> &'static str {
        if self == Padding::Same { "SAME" } else { "VALID" }
    }
}

/// An attribute of an op, from the `entries` of the spatial axes.
pub fn for_all_axes(entries: &[i64]) -> Vec<i64> {
    [if entries.len() == 1 { &[1, 1][..] } else { &[1] }, entries, &[1]].concat()
}

/// The result of `build` on `x`, which has at least two spatial axes for it.
pub fn as_image(b: &mut Builder, x: Value, build: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Result<Value> {
    if b.rank(x)? > 3 {
        return build(b, x);
    }
    let image = b.expand(x, 1)?;
    let y = build(b, image)?;
    b.squeeze(y, 1)
}

impl Window {
    pub fn of(call: &Call) -> Result<Window> {
        let axes = call.spatial_axes();
        let (taps, strides) = (call.counts("kernel_size", axes, None)?, call.counts("strides", axes, Some(1))?);
        Ok(Window {
            taps,
            strides,
            dilations: call.counts("dilation_rate", axes, Some(1))?,
            padding: Padding::of(call)?,
        })
    }

    /// Along one axis, and not dilated.
    pub fn plain(taps: i64, stride: i64, padding: Padding) -> Window {
        Window { taps: vec![taps], strides: vec![stride], dilations: vec![1], padding }
    }

    /// The same taps, side by side at every place of the input.
    pub fn dense(&self) -> Window {
        let ones = vec![1; self.taps.len()];
        Window { taps: self.taps.clone(), strides: ones.clone(), dilations: ones, padding: Padding::Same }
    }

    /// The shape of a kernel with these last two axes.
    pub fn kernel(&self, channels: [usize; 2]) -> Vec<usize> {
        self.taps.iter().map(|&taps| taps as usize).chain(channels).collect()
    }

    /// How far the taps along `axis` reach.
    fn span(&self, axis: usize) -> i64 {
        (self.taps[axis] - 1) * self.dilations[axis] + 1
    }

    fn slide(
        &self,
        b: &mut Builder,
        x: Value,
        kernel: Value,
        op: impl FnOnce(&mut Builder, Value, Value) -> Result<Value>,
    ) -> Result<Value> {
        let x = if self.padding == Padding::Causal { b.pad(x, &[[0, 0], [self.span(0) - 1, 0], [0, 0]])? } else { x };
        let kernel = if self.taps.len() == 1 { b.expand(kernel, 0)? } else { kernel };
        as_image(b, x, |b, image| op(b, image, kernel))
    }

    pub fn convolve(&self, b: &mut Builder, x: Value, kernel: Value) -> Result<Value> {
        let (strides, dilations, padding) =
            (for_all_axes(&self.strides), for_all_axes(&self.dilations), self.padding.name());
        self.slide(b, x, kernel, |b, x, kernel| match self.taps.len() {
            3 => b.build(tf::Conv3D(x, kernel, strides, padding).dilations(dilations)),
            _ => b.build(tf::Conv2D(x, kernel, strides, padding).dilations(dilations)),
        })
    }

    /// For each place where the window lies wholly inside `x`, the channels of all its taps.
    pub fn patches(&self, b: &mut Builder, x: Value) -> Result<Value> {
        ensure!(self.taps.len() < 3, "there are no patches along three axes");
        let mut dims = b.dims_of_rank(x, self.taps.len() + 2)?;
        for (axis, size) in dims[1..=self.taps.len()].iter_mut().enumerate().filter(|(_, size)| **size != UNKNOWN) {
            ensure!(*size as i64 >= self.span(axis), "its input is shorter than its window");
            *size = ((*size as i64 - self.span(axis)) / self.strides[axis] + 1) as usize;
        }
        if let Some(channels) = dims.last_mut().filter(|channels| **channels != UNKNOWN) {
            *channels = channels.saturating_mul(self.taps.iter().product::<i64>() as usize);
        }
        let [taps, strides, dilations] = [&self.taps, &self.strides, &self.dilations].map(|it| for_all_axes(it));
        let patches = as_image(b, x, |b, x| b.build(tf::ExtractImagePatches(x, taps, strides, dilations, "VALID")))?;
        Ok(b.with_dims(patches, &dims))
    }

    fn convolve_each_channel(&self, b: &mut Builder, x: Value, kernel: Value) -> Result<Value> {
        ensure!(self.taps.len() < 3, "there is no depthwise convolution along three axes");
        // The op wants one stride for both axes. Along an axis of size 1, any will do.
        let strides = for_all_axes(&[self.strides[0], self.strides[self.strides.len() - 1]]);
        self.slide(b, x, kernel, |b, x, kernel| {
            b.build(
                tf::DepthwiseConv2dNative(x, kernel, strides, self.padding.name())
                    .dilations(for_all_axes(&self.dilations)),
            )
        })
    }
}

/// A layer whose `products` take the input and give so many channels. The bias and the activation follow.
fn layer(call: &mut Call, products: impl FnOnce(&mut Call, Window, Value) -> Result<(Value, usize)>) -> Result<Value> {
    let y = call.with_channels_last(|call, x| {
        let (window, compute) = (Window::of(call)?, call.policy.compute);
        let x = call.cast(x, compute)?;
        let (y, channels) = products(call, window, x)?;
        with_bias(call, y, channels)
    })?;
    call.activate("activation", "linear", y)
}

pub fn convolution(call: &mut Call) -> Result<Value> {
    layer(call, |call, window, x| {
        let (filters, groups) = (call.count("filters")?, call.counts("groups", 1, Some(1))?[0] as usize);
        let inputs = Some(call.dim(x, -1)?)
            .filter(|&channels| channels != UNKNOWN)
            .map_or(UNKNOWN, |channels| channels / groups);
        let kernel = call.weight("kernel", &window.kernel([inputs, filters]))?;
        Ok((window.convolve(call, x, kernel)?, filters))
    })
}

/// The depthwise part of a layer, and the channels that it gives.
fn each_channel(call: &mut Call, window: &Window, x: Value) -> Result<(Value, usize)> {
    let (inputs, multiplier) = (call.dim(x, -1)?, call.counts("depth_multiplier", 1, Some(1))?[0] as usize);
    // Keras 2 writes this for every kind of convolution.
    call.ignore(&["groups"]);
    let kernel = call.weight("depthwise kernel", &window.kernel([inputs, multiplier]))?;
    Ok((
        window.convolve_each_channel(call, x, kernel)?,
        if inputs == UNKNOWN { UNKNOWN } else { inputs.saturating_mul(multiplier) },
    ))
}

pub fn depthwise(call: &mut Call) -> Result<Value> {
    layer(call, |call, window, x| each_channel(call, &window, x))
}

pub fn separable(call: &mut Call) -> Result<Value> {
    layer(call, |call, window, x| {
        let ((y, channels), filters) = (each_channel(call, &window, x)?, call.count("filters")?);
        let pointwise = Window { taps: vec![1; window.taps.len()], ..window }.dense();
        let kernel = call.weight("pointwise kernel", &pointwise.kernel([channels, filters]))?;
        Ok((pointwise.convolve(call, y, kernel)?, filters))
    })
}

pub fn transposed(call: &mut Call) -> Result<Value> {
    layer(call, |call, window, x| {
        ensure!(window.padding != Padding::Causal, "a transposed convolution cannot be causal");
        let (filters, extra) = (call.count("filters")?, call.integers("output_padding")?.unwrap_or_default());
        call.ignore(&["groups"]);
        let kernel = call.weight("kernel", &window.kernel([filters, call.dim(x, -1)?]))?;
        let mut sizes = vec![call.size(x, 0)?];
        for (axis, &stride) in window.strides.iter().enumerate() {
            let span = window.span(axis);
            // The output is `stride` places for each of the input's but the last, and so many for that.
            let last = match (window.padding, extra.get(axis).or(extra.first())) {
                (Padding::Same, None) => stride,
                (Padding::Same, Some(extra)) => span % 2 + extra,
                (_, None) => span.max(stride),
                (_, Some(extra)) => span + extra,
            };
            let size = call.size(x, axis as i64 + 1)?;
            sizes.push(call.scaled(size, Size::Fixed(stride), last - stride)?);
        }
        sizes.push(Size::Fixed(filters as i64));
        if window.taps.len() == 1 {
            sizes.insert(1, Size::Fixed(1));
        }
        let (shape, padding) = (call.vector(&sizes)?, window.padding.name());
        let (strides, dilations) = (for_all_axes(&window.strides), for_all_axes(&window.dilations));
        let y = window.slide(call, x, kernel, |b, x, kernel| {
            let y = match window.taps.len() {
                3 => b.build(tf::Conv3DBackpropInputV2(shape, kernel, x, strides, padding).dilations(dilations))?,
                _ => b.build(tf::Conv2DBackpropInput(shape, kernel, x, strides, padding).dilations(dilations))?,
            };
            Ok(b.with_dims(y, &Vec::from_iter(sizes.iter().map(|size| size.dim()))))
        })?;
        Ok((y, filters))
    })
}

/// A convolution with a kernel and a bias of its own for each place.
pub fn locally_connected(call: &mut Call) -> Result<Value> {
    // The other implementations, and the other format, lay their weights out in other ways.
    if call.integer("implementation")?.is_some_and(|number| number != 1) {
        return call.unsupported("implementation");
    }
    if call.has_channels_first()? {
        return call.unsupported("data_format");
    }
    let (x, window, filters) = (call.float_input()?, Window::of(call)?, call.count("filters")?);
    if window.padding != Padding::Valid {
        return call.unsupported("padding");
    }
    let patches = window.patches(call, x)?;
    let mut sizes = call.sizes(patches)?;
    let terms = sizes.pop().expect("patches have channels");
    let places = sizes[1..].iter().try_fold(Size::Fixed(1), |count, &size| call.scaled(count, size, 0))?;
    let patches = call.reshape(patches, &[sizes[0], places, terms])?;
    let kernel = call.weight("kernel", &[places.dim(), terms.dim(), filters])?;
    let products = call.build(tf::Einsum([patches, kernel], "bpt,ptf->bpf"))?;
    sizes.push(Size::Fixed(filters as i64));
    let mut y = call.reshape(products, &sizes)?;
    if let Some(bias) = call.weight_if("use_bias", "bias", &call.dims(y)?[1..])? {
        y = call.build(tf::AddV2(y, bias))?;
    }
    call.activate("activation", "linear", y)
}
