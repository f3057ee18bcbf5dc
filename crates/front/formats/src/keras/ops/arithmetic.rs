//! Ops that compute, and that have parameters.

use serde_json::Value as Json;
use tenrace_ir::{Kind, NewOp, Type, UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Result, ensure};

use crate::keras::call::Call;
use crate::keras::layers::of_unit_length;
use crate::keras::model::Tree;
use crate::keras::{Version, activations, json};

const AXIS: &[&str] = &["axis", "dim", "dimension", "reduction_indices"];
const KEEPS: &[&str] = &["keepdims", "keep_dims"];

/// The two operands of an op of this `kind`.
pub fn operands(call: &mut Call, kind: Kind) -> Result<[Value; 2]> {
    let trees = [call.needed(0, &["x1", "x"])?, call.needed(1, &["y", "x2", "other", "b", "bias"])?];
    let values = call.alike(&trees)?;
    let dtype = match kind {
        Kind::TfLogicalAnd | Kind::TfLogicalOr => DType::Bool,
        Kind::TfRealDiv
            if call.dtype(values[0]).is_integer()
                && call.version == Version::Two
                && call.dtype(values[0]).size() >= 4 =>
        {
            DType::F64
        }
        Kind::TfRealDiv if !call.dtype(values[0]).is_float() => DType::F32,
        _ => call.dtype(values[0]),
    };
    Ok([call.cast(values[0], dtype)?, call.cast(values[1], dtype)?])
}

/// The axes of `x` that the op names, or all of them; and whether they are kept.
fn reduced_axes(call: &Call, x: Value) -> Result<(Vec<i64>, bool)> {
    Ok((call.axes(1, AXIS)?.unwrap_or(Vec::from_iter(0..call.rank(x)? as i64)), call.switch(KEEPS)?))
}

pub fn reduction(call: &mut Call, kind: Kind) -> Result<Value> {
    let x = call.first()?;
    let x = match kind {
        Kind::TfAll | Kind::TfAny => call.cast(x, DType::Bool)?,
        Kind::TfMean if call.version == Version::Three => call.first_as_float()?,
        Kind::TfSum | Kind::TfProd if call.dtype(x) == DType::Bool => call.cast(x, DType::I32)?,
        _ => x,
    };
    let (axes, keeps) = reduced_axes(call, x)?;
    call.reduce(kind, x, axes, keeps)
}

pub fn variance(call: &mut Call) -> Result<Value> {
    let x = call.first_as_float()?;
    let (axes, keeps) = reduced_axes(call, x)?;
    call.build(tf::Mean(tf::Square(tf::Sub(x, tf::Mean(x, axes.clone()).keep_dims(true))), axes).keep_dims(keeps))
}

/// Without an axis, Keras 3 takes all elements as one row, and TensorFlow the first axis.
fn along_one_axis(call: &mut Call) -> Result<(Value, i64)> {
    let (x, axis) = (call.first()?, call.one_axis(1, AXIS)?);
    let is_flat = axis.is_none() && call.version == Version::Three;
    Ok((if is_flat { call.build(tf::Reshape(x, vec![-1]))? } else { x }, axis.unwrap_or(0)))
}

pub fn place_of_extreme(call: &mut Call, kind: Kind) -> Result<Value> {
    let (x, axis) = along_one_axis(call)?;
    let default = if call.version == Version::Two { DType::I64 } else { DType::I32 };
    let dtype = call.named_type(usize::MAX, &["output_type"])?.unwrap_or(default);
    let dimension = call.scalar(axis as f64, DType::I32)?;
    let places = call.rewriter().results_of(NewOp::new(kind, &[x, dimension], vec![Type::unranked(dtype)]))[0];
    if call.switch(KEEPS)? { call.expand(places, axis) } else { Ok(places) }
}

pub fn running_sum(call: &mut Call) -> Result<Value> {
    let (x, axis) = along_one_axis(call)?;
    let dtype = call.named_type(usize::MAX, &["dtype"])?.unwrap_or(if call.dtype(x) == DType::Bool {
        DType::I32
    } else {
        call.dtype(x)
    });
    let sums = tf::Cumsum(call.cast(x, dtype)?, axis)
        .exclusive(call.switch(&["exclusive"])?)
        .reverse(call.switch(&["reverse"])?);
    call.build(sums)
}

pub fn round(call: &mut Call) -> Result<Value> {
    ensure!(call.one_axis(1, &["decimals"])?.unwrap_or(0) == 0, "it can round only to whole numbers");
    let x = call.first()?;
    call.apply(Kind::TfRound, &[x])
}

pub fn clip(call: &mut Call) -> Result<Value> {
    let trees = [
        call.needed(0, &["x"])?,
        call.needed(1, &["x_min", "clip_value_min"])?,
        call.needed(2, &["x_max", "clip_value_max"])?,
    ];
    let values = call.alike(&trees)?;
    call.build(tf::Maximum(tf::Minimum(values[0], values[2]), values[1]))
}

pub fn select(call: &mut Call) -> Result<Value> {
    let condition = call.tensor(0, &["condition"])?;
    let condition = call.cast(condition, DType::Bool)?;
    let trees = [call.needed(1, &["x", "x1"])?, call.needed(2, &["y", "x2"])?];
    let values = call.alike(&trees)?;
    call.build(tf::SelectV2(condition, values[0], values[1]))
}

pub fn product(call: &mut Call) -> Result<Value> {
    let [x, y] = operands(call, Kind::TfBatchMatMulV2)?;
    let (is_row, is_column) = (call.rank(x)? == 1, call.rank(y)? == 1);
    let x = if is_row { call.expand(x, 0)? } else { x };
    let y = if is_column { call.expand(y, 1)? } else { y };
    let product = tf::BatchMatMulV2(x, y).adj_x(call.switch(&["transpose_a"])?).adj_y(call.switch(&["transpose_b"])?);
    let product = call.build(product)?;
    let product = if is_row { call.squeeze(product, -2)? } else { product };
    if is_column { call.squeeze(product, -1) } else { Ok(product) }
}

pub fn einsum(call: &mut Call) -> Result<Value> {
    let equation = call.required("subscripts", call.setting("subscripts").and_then(Json::as_str))?.replace(' ', "");
    let trees = Vec::from_iter((0..).map_while(|place| call.argument(Some(place), &[])));
    let values = call.alike(&trees)?;
    let terms = equation.split_once("->").filter(|_| values.len() <= 2 && !equation.contains('.'));
    let Some((inputs, output)) = terms else { return call.unsupported("subscripts") };
    let mut known = Vec::new();
    for (term, &value) in inputs.split(',').zip(&values) {
        known.extend(term.chars().zip(call.dims(value)?).filter(|&(_, size)| size != UNKNOWN && size != 1));
    }
    let size = |letter| known.iter().find(|&&(own, _)| own == letter).map_or(UNKNOWN, |&(_, size)| size);
    let y = call.build(tf::Einsum(values, &equation))?;
    Ok(call.with_dims(y, &Vec::from_iter(output.chars().map(size))))
}

fn number(call: &Call, place: usize, names: &[&str]) -> Result<Option<f64>> {
    call.plain(place, names, json::number)
}

pub fn elu(call: &mut Call) -> Result<Value> {
    let (x, alpha) = (call.first_as_float()?, number(call, 1, &["alpha"])?.unwrap_or(1.0));
    activations::elu(call, x, alpha)
}

pub fn gelu(call: &mut Call) -> Result<Value> {
    let (x, is_approximate) = (call.first_as_float()?, call.switch(&["approximate"])?);
    activations::gelu(call, x, is_approximate)
}

pub fn leaky_relu(call: &mut Call) -> Result<Value> {
    let (x, slope) = (call.first_as_float()?, number(call, 1, &["negative_slope", "alpha"])?.unwrap_or(0.2));
    activations::relu(call, x, slope, None, 0.0)
}

pub fn relu(call: &mut Call) -> Result<Value> {
    let (x, slope) = (call.first()?, number(call, 1, &["negative_slope"])?.unwrap_or(0.0));
    let (most, threshold) = (number(call, 2, &["max_value"])?, number(call, 3, &["threshold"])?.unwrap_or(0.0));
    activations::relu(call, x, slope, most, threshold)
}

pub fn softmax(call: &mut Call, kind: Kind) -> Result<Value> {
    let (x, axis) = (call.first_as_float()?, call.one_axis(1, AXIS)?);
    // For Keras 3, no axis means all of them.
    if axis.is_none() && call.version == Version::Three {
        return call.unsupported("axis");
    }
    activations::along(call, kind, x, axis.unwrap_or(-1))
}

pub fn normalize(call: &mut Call) -> Result<Value> {
    let x = call.first_as_float()?;
    let ((axes, _), epsilon) = (reduced_axes(call, x)?, number(call, usize::MAX, &["epsilon"])?);
    ensure!(
        call.parameter(2, &["order"]).is_none_or(|order| matches!(order, Tree::Plain(order) if order == 2)),
        "its order must be 2"
    );
    let least = if call.version == Version::Two { epsilon.unwrap_or(1e-12) } else { epsilon.unwrap_or(1e-7).powi(2) };
    of_unit_length(call, x, axes, least)
}
