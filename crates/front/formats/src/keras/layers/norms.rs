//! Normalisations. They compute in float32 at least, whatever their policy.

use tenrace_ir::{Kind, Type, UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Result, ensure};

use crate::keras::builder::{Builder, Size};
use crate::keras::call::Call;
use crate::keras::slots::Role;
use crate::keras::{Version, json};

/// What Keras adds to keep a divisor from zero, unless a layer says otherwise.
const EPSILON: f64 = 1e-7;

/// The result of `build` on the widened input, in the type that the layer computes in.
fn widened(call: &mut Call, build: impl FnOnce(&mut Call, Value) -> Result<Value>) -> Result<Value> {
    let (x, compute) = (call.raw_input()?.value, call.policy.compute);
    let x = call.cast(x, if compute == DType::F64 { compute } else { DType::F32 })?;
    let y = build(call, x)?;
    call.cast(y, compute)
}

/// The axes of `x` that the setting `axis` names, in order.
fn axes_of(call: &Call, x: Value) -> Result<Vec<i64>> {
    let axes = call.integers("axis")?.unwrap_or(vec![-1]).into_iter().map(|axis| Ok(call.axis(x, axis)? as i64));
    let mut axes = axes.collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    Ok(axes)
}

/// `values`, which has an element for each place along the `axes` of `x`, in a shape that broadcasts to `x`.
fn spread(b: &mut Builder, values: Value, x: Value, axes: &[i64]) -> Result<Value> {
    let rank = b.rank(x)? as i64;
    if axes.iter().copied().eq(rank - axes.len() as i64..rank) {
        return Ok(values);
    }
    let sizes = (0..rank).map(|axis| if axes.contains(&axis) { b.size(x, axis) } else { Ok(Size::Fixed(1)) });
    let sizes = sizes.collect::<Result<Vec<_>>>()?;
    b.reshape(values, &sizes)
}

/// The next weight, which has an element for each place along the `axes` of `x`, ready to broadcast.
fn parameter(call: &mut Call, name: &'static str, role: Role, x: Value, axes: &[i64]) -> Result<Value> {
    let dims = axes.iter().map(|&axis| call.dim(x, axis)).collect::<Result<Vec<_>>>()?;
    let values = call.weight_as(name, role, &dims, call.dtype(x))?;
    spread(call, values, x, axes)
}

/// `y` times the layer's gamma and plus its beta, where it has those.
fn affine(call: &mut Call, mut y: Value, axes: &[i64], has_beta: bool) -> Result<Value> {
    for (is_there, name, kind) in [(call.flag("scale", true)?, "gamma", Kind::TfMul), (has_beta, "beta", Kind::TfAddV2)]
    {
        if is_there {
            let values = parameter(call, name, Role::Trainable, y, axes)?;
            y = call.apply(kind, &[y, values])?;
        }
    }
    Ok(y)
}

/// `x` less its mean over `axes`, and the reciprocal of its standard deviation there.
fn moments(b: &mut Builder, x: Value, axes: &[i64], epsilon: f64) -> Result<(Value, Value)> {
    let centred = b.build(tf::Sub(x, tf::Mean(x, axes.to_vec()).keep_dims(true)))?;
    let variance = tf::Mean(tf::Square(centred), axes.to_vec()).keep_dims(true);
    Ok((centred, b.build(tf::Rsqrt(tf::AddV2(variance, epsilon)))?))
}

pub fn batch(call: &mut Call) -> Result<Value> {
    call.ignore(&["momentum", "synchronized", "fused", "virtual_batch_size", "renorm_clipping", "renorm_momentum"]);
    widened(call, |call, x| {
        let axes = axes_of(call, x)?;
        if axes.len() != 1 {
            return call.unsupported("axis");
        }
        let (dims, dtype) = ([call.dim(x, axes[0])?], call.dtype(x));
        let mut optional = |flag, name, default| match call.flag(flag, true)? {
            true => call.weight_as(name, Role::Trainable, &dims, dtype),
            false => call.scalar(default, dtype),
        };
        let (gamma, beta) = (optional("scale", "gamma", 1.0)?, optional("center", "beta", 0.0)?);
        let mean = call.weight_as("moving mean", Role::Fixed, &dims, dtype)?;
        let variance = call.weight_as("moving variance", Role::Fixed, &dims, dtype)?;
        // Renormalisation keeps more statistics, which only training reads.
        for _ in 0..3 * usize::from(call.flag("renorm", false)?) {
            call.slot("statistics", Role::Unread, Type::unranked(dtype));
        }
        let epsilon = call.number("epsilon", 1e-3)?;
        let factors = call.build(tf::Mul(tf::Rsqrt(tf::AddV2(variance, epsilon)), gamma))?;
        let offsets = call.build(tf::Sub(beta, tf::Mul(mean, factors)))?;
        let moved = call.move_axis(x, axes[0], -1)?;
        let y = call.build(tf::AddV2(tf::Mul(moved, factors), offsets))?;
        call.move_axis(y, -1, axes[0])
    })
}

pub fn layer(call: &mut Call) -> Result<Value> {
    widened(call, |call, x| {
        let (axes, epsilon) = (axes_of(call, x)?, call.number("epsilon", 1e-3)?);
        let (centred, factor) = moments(call, x, &axes, epsilon)?;
        let has_beta = call.flag("center", true)?;
        if call.flag("rms_scaling", false)? {
            call.ignore(&["scale"]);
            let gamma = parameter(call, "gamma", Role::Trainable, x, &axes)?;
            return call.build(tf::Mul(tf::Mul(x, factor), gamma));
        }
        let y = call.build(tf::Mul(centred, factor))?;
        affine(call, y, &axes, has_beta)
    })
}

pub fn group(call: &mut Call) -> Result<Value> {
    ensure!(call.version == Version::Three || call.raw_input()?.mask.is_none(), "a mask on its input is not supported");
    widened(call, |call, x| {
        let axis = call.integer("axis")?.unwrap_or(-1);
        let moved = call.move_axis(x, axis, -1)?;
        let (sizes, channels) = (call.sizes(moved)?, call.dim(moved, -1)?);
        let groups =
            Some(call.integer("groups")?.unwrap_or(32)).filter(|&groups| groups > 0).map_or(channels, |it| it as usize);
        ensure!(
            channels != UNKNOWN && channels > 0 && channels.is_multiple_of(groups),
            "its channels are no {groups} equal groups"
        );
        let last = sizes.len() as i64 - 1;
        let split = [groups, channels / groups].map(|size| Size::Fixed(size as i64));
        let grouped = call.reshape(moved, &[&sizes[..last as usize], &split].concat())?;
        let epsilon = call.number("epsilon", 1e-3)?;
        let (centred, factor) = moments(call, grouped, &Vec::from_iter((1..last).chain([last + 1])), epsilon)?;
        let y = call.build(tf::Mul(centred, factor))?;
        let y = call.reshape(y, &sizes)?;
        let y = affine(call, y, &[last], call.flag("center", true)?)?;
        call.move_axis(y, -1, axis)
    })
}

pub fn root_mean_square(call: &mut Call) -> Result<Value> {
    widened(call, |call, x| {
        let (axes, epsilon) = (axes_of(call, x)?, call.number("epsilon", 1e-6)?);
        let scale = parameter(call, "scale", Role::Trainable, x, &axes)?;
        let factor = tf::Rsqrt(tf::AddV2(tf::Mean(tf::Square(x), axes).keep_dims(true), epsilon));
        call.build(tf::Mul(tf::Mul(x, factor), scale))
    })
}

/// `x` over its length along `axes`, whose square counts as `least` at least.
pub fn of_unit_length(b: &mut Builder, x: Value, axes: Vec<i64>, least: f64) -> Result<Value> {
    b.build(tf::Mul(x, tf::Rsqrt(tf::Maximum(tf::Sum(tf::Square(x), axes).keep_dims(true), least))))
}

pub fn unit(call: &mut Call) -> Result<Value> {
    widened(call, |call, x| {
        let (axes, least) = (axes_of(call, x)?, if call.version == Version::Two { 1e-12 } else { 1e-24 });
        of_unit_length(call, x, axes, least)
    })
}

/// By a mean and a variance that are given, or that were adapted to data.
pub fn adapted(call: &mut Call) -> Result<Value> {
    let (x, compute) = (call.float_input()?, call.policy.compute);
    let is_overall = call.layer.settings.get("axis").is_some_and(serde_json::Value::is_null);
    let axes = if is_overall { Vec::new() } else { axes_of(call, x)? };
    let mut statistic = |name| match call.setting(name) {
        None => parameter(call, name, Role::Fixed, x, &axes),
        Some(given) => {
            let given = json::tensor(given)?;
            let shape = if given.len() == 1 { given.reshaped(&[])? } else { given };
            let is_scalar = shape.shape().is_empty();
            let values = call.constant(shape);
            let values = call.cast(values, compute)?;
            if is_scalar { Ok(values) } else { spread(call, values, x, &axes) }
        }
    };
    let (mean, variance) = (statistic("mean")?, statistic("variance")?);
    if call.setting("mean").is_none() {
        call.slot("count", Role::Unread, Type::unranked(DType::I64));
    }
    let deviation = call.build(tf::Maximum(tf::Sqrt(variance), EPSILON))?;
    match call.flag("invert", false)? {
        true => call.build(tf::AddV2(tf::Mul(x, deviation), mean)),
        false => call.build(tf::RealDiv(tf::Sub(x, mean), deviation)),
    }
}
