//! Activations that are layers, and so have settings.

use tenrace_ir::{Kind, Value, tf};
use tenrace_tensor::{DType, Result};

use crate::keras::builder::Builder;
use crate::keras::call::Call;
use crate::keras::{activations, json};

/// From this release of Keras 3 on, a softmax gives zeros where it is masked.
pub const CLEARS_SINCE: u32 = 10;

pub fn activation(call: &mut Call) -> Result<Value> {
    let x = call.input()?;
    call.activate("activation", "linear", x)
}

pub fn elu(call: &mut Call) -> Result<Value> {
    let (x, alpha) = (call.input()?, call.number("alpha", 1.0)?);
    activations::elu(call, x, alpha)
}

pub fn leaky_relu(call: &mut Call) -> Result<Value> {
    let (x, slope) = (call.input()?, call.number("negative_slope", call.number("alpha", 0.3)?)?);
    activations::relu(call, x, slope, None, 0.0)
}

pub fn prelu(call: &mut Call) -> Result<Value> {
    let x = call.input()?;
    let mut dims = call.dims(x)?;
    for axis in call.integers("shared_axes")?.unwrap_or_default() {
        dims[call.axis(x, axis)?] = 1;
    }
    let slopes = call.weight("alpha", dims.get(1..).unwrap_or_default())?;
    call.build(tf::SelectV2(tf::Less(x, 0.0), tf::Mul(x, slopes), x))
}

pub fn relu(call: &mut Call) -> Result<Value> {
    let (x, most) = (call.input()?, call.read("max_value", "a number", json::number)?);
    let (slope, threshold) = (call.number("negative_slope", 0.0)?, call.number("threshold", 0.0)?);
    activations::relu(call, x, slope, most, threshold)
}

pub fn thresholded_relu(call: &mut Call) -> Result<Value> {
    let (x, threshold) = (call.input()?, call.number("theta", 1.0)?);
    activations::relu(call, x, 0.0, None, threshold)
}

pub fn softmax(call: &mut Call) -> Result<Value> {
    let (x, axes) = (call.input()?, call.integers("axis")?.unwrap_or(vec![-1]));
    let mask = call.tensor_argument(Some(1), "mask").map(|mask| mask.value).or(call.raw_input()?.mask);
    let clears = call.is_since_3(CLEARS_SINCE);
    masked_softmax(call, x, &axes, mask, clears)
}

/// A softmax over `axes` together, in which the scores where `mask` is false are very low. If it `clears`, their results
/// are zero even where nothing else is left.
pub fn masked_softmax(b: &mut Builder, x: Value, axes: &[i64], mask: Option<Value>, clears: bool) -> Result<Value> {
    let mask = mask.map(|mask| b.cast(mask, DType::Bool)).transpose()?;
    let lowest = if b.dtype(x) == DType::F16 { -3e4 } else { -1e9 };
    let scores = mask.map_or(Ok(x), |mask| b.build(tf::SelectV2(mask, x, lowest)))?;
    let y = if let [axis] = *axes {
        activations::along(b, Kind::TfSoftmax, scores, axis)?
    } else {
        let grown = b.build(tf::Exp(tf::Sub(scores, tf::Max(scores, axes.to_vec()).keep_dims(true))))?;
        b.build(tf::RealDiv(grown, tf::Sum(grown, axes.to_vec()).keep_dims(true)))?
    };
    mask.filter(|_| clears).map_or(Ok(y), |mask| b.build(tf::SelectV2(mask, y, 0.0)))
}
