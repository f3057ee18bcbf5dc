//! The functions of `keras.activations`, by name.

use serde_json::Value as Json;
use tenrace_ir::{Kind, Value, tf};
use tenrace_tensor::{Error, Result};

use super::builder::Builder;
use super::call::Call;
use super::model::{Arguments, EXPORT, Layer, Tree};
use super::{Version, json, layers};

type Function = fn(&mut Builder, Value) -> Result<Value>;

/// Each with the defaults of its parameters.
const ACTIVATIONS: &[(&str, Function)] = &[
    ("celu", |b, x| elu(b, x, 1.0)),
    ("elu", |b, x| elu(b, x, 1.0)),
    ("exponential", |b, x| b.apply(Kind::TfExp, &[x])),
    ("gelu", |b, x| gelu(b, x, false)),
    ("glu", glu),
    ("hard_shrink", |b, x| b.build(tf::SelectV2(tf::Greater(tf::Abs(x), 0.5), x, 0.0))),
    ("hard_sigmoid", hard_sigmoid),
    ("hard_silu", hard_silu),
    ("hard_swish", hard_silu),
    ("hard_tanh", |b, x| clip(b, x, -1.0, 1.0)),
    ("leaky_relu", |b, x| b.build(tf::LeakyRelu(x).alpha(0.2))),
    ("linear", |_, x| Ok(x)),
    ("log_sigmoid", |b, x| b.build(tf::Neg(tf::Softplus(tf::Neg(x))))),
    ("log_softmax", |b, x| along(b, Kind::TfLogSoftmax, x, -1)),
    ("log_softmax_v2", |b, x| along(b, Kind::TfLogSoftmax, x, -1)),
    ("mish", |b, x| b.build(tf::Mul(x, tf::Tanh(tf::Softplus(x))))),
    ("relu", |b, x| b.apply(Kind::TfRelu, &[x])),
    ("relu6", |b, x| b.apply(Kind::TfRelu6, &[x])),
    ("selu", |b, x| b.apply(Kind::TfSelu, &[x])),
    ("sigmoid", |b, x| b.apply(Kind::TfSigmoid, &[x])),
    ("silu", silu),
    ("soft_shrink", |b, x| clip(b, x, -0.5, 0.5).and_then(|inner| b.build(tf::Sub(x, inner)))),
    ("softmax", |b, x| along(b, Kind::TfSoftmax, x, -1)),
    ("softmax_v2", |b, x| along(b, Kind::TfSoftmax, x, -1)),
    ("softplus", |b, x| b.apply(Kind::TfSoftplus, &[x])),
    ("softsign", |b, x| b.apply(Kind::TfSoftsign, &[x])),
    ("sparse_plus", sparse_plus),
    ("sparse_sigmoid", |b, x| clip(b, x, -1.0, 1.0).and_then(|x| b.build(tf::Mul(tf::AddV2(x, 1.0), 0.5)))),
    ("sparsemax", sparsemax),
    ("squareplus", |b, x| b.build(tf::Mul(tf::AddV2(x, tf::Sqrt(tf::AddV2(tf::Square(x), 4.0))), 0.5))),
    ("swish", silu),
    ("tanh", |b, x| b.apply(Kind::TfTanh, &[x])),
    ("tanh_shrink", |b, x| b.build(tf::Sub(x, tf::Tanh(x)))),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    ACTIVATIONS.iter().map(|&(name, _)| name)
}

pub fn by_name(name: &str) -> Option<Function> {
    ACTIVATIONS.iter().find(|(own, _)| *own == name).map(|&(_, function)| function)
}

impl Call<'_> {
    /// Applies the activation that the setting `name` holds, or else the one named `default`.
    pub fn activate(&mut self, name: &str, default: &str, x: Value) -> Result<Value> {
        let default = Json::from(default);
        let setting = self.setting(name).unwrap_or(&default);
        let function_name = match setting["class_name"].as_str() {
            // A function that Keras does not export by this name, or one of TensorFlow's.
            Some("function") => {
                let module = setting["module"].as_str().unwrap_or_default();
                setting["config"]
                    .as_str()
                    .filter(|_| ["keras", "tf_keras", "tensorflow"].iter().any(|it| module.starts_with(it)))
            }
            Some(class) if class != "__lambda__" => {
                let layer = Layer::of(setting)?;
                let owner = layers::inner_owner(&self.owner, 0, "activation", &layer, false);
                return Ok(layers::call(self, owner, &layer, Arguments::of(Tree::Tensor(x.into())))?[0].value);
            }
            _ => setting.as_str(),
        };
        match function_name.and_then(by_name) {
            Some(function) => function(self, x),
            None => Err(Error::unsupported(format_args!(
                "its {name} {} is not one of Keras's, and code in a file is never run; {EXPORT}",
                json::brief(setting)
            ))),
        }
    }
}

pub fn clip(b: &mut Builder, x: Value, least: f64, most: f64) -> Result<Value> {
    b.build(tf::Maximum(tf::Minimum(x, most), least))
}

/// An op of this `kind`, which works along the last axis, along `axis`.
pub fn along(b: &mut Builder, kind: Kind, x: Value, axis: i64) -> Result<Value> {
    let moved = b.move_axis(x, axis, -1)?;
    let y = b.apply(kind, &[moved])?;
    b.move_axis(y, -1, axis)
}

pub fn elu(b: &mut Builder, x: Value, alpha: f64) -> Result<Value> {
    let y = b.apply(Kind::TfElu, &[x])?;
    if alpha == 1.0 { Ok(y) } else { b.build(tf::SelectV2(tf::Greater(x, 0.0), y, tf::Mul(y, alpha))) }
}

pub fn gelu(b: &mut Builder, x: Value, is_approximate: bool) -> Result<Value> {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
    if is_approximate {
        let inner = tf::Mul(tf::AddV2(x, tf::Mul(tf::Mul(tf::Square(x), x), 0.044_715)), FRAC_2_PI.sqrt());
        return b.build(tf::Mul(tf::Mul(x, 0.5), tf::AddV2(tf::Tanh(inner), 1.0)));
    }
    b.build(tf::Mul(tf::Mul(x, 0.5), tf::Erfc(tf::Mul(x, -FRAC_1_SQRT_2))))
}

/// Zero up to `threshold`, or a line of that `slope` below it; and at most `most`.
pub fn relu(b: &mut Builder, x: Value, slope: f64, most: Option<f64>, threshold: f64) -> Result<Value> {
    let above = match (most, threshold == 0.0) {
        (None, true) if slope != 0.0 => return b.build(tf::LeakyRelu(x).alpha(slope)),
        (Some(6.0), true) => b.build(tf::Relu6(x))?,
        (_, true) => b.build(tf::Relu(x))?,
        (_, false) => b.build(tf::SelectV2(tf::Greater(x, threshold), x, 0.0))?,
    };
    let above = match most {
        Some(most) if (most, threshold) != (6.0, 0.0) => clip(b, above, 0.0, most)?,
        _ => above,
    };
    if slope == 0.0 { Ok(above) } else { b.build(tf::Sub(above, tf::Mul(tf::Relu(tf::Sub(threshold, x)), slope))) }
}

fn silu(b: &mut Builder, x: Value) -> Result<Value> {
    b.build(tf::Mul(x, tf::Sigmoid(x)))
}

/// Keras 3 gave the name to a gentler slope.
fn hard_sigmoid(b: &mut Builder, x: Value) -> Result<Value> {
    if b.version == Version::Two {
        let line = b.build(tf::AddV2(tf::Mul(x, 0.2), 0.5))?;
        return clip(b, line, 0.0, 1.0);
    }
    b.build(tf::RealDiv(tf::Relu6(tf::AddV2(x, 3.0)), 6.0))
}

fn hard_silu(b: &mut Builder, x: Value) -> Result<Value> {
    b.build(tf::Mul(x, tf::RealDiv(tf::Relu6(tf::AddV2(x, 3.0)), 6.0)))
}

fn glu(b: &mut Builder, x: Value) -> Result<Value> {
    let halves = b.build(tf::Split(-1, x, 2))?;
    b.build(tf::Mul(halves[0], tf::Sigmoid(halves[1])))
}

fn sparse_plus(b: &mut Builder, x: Value) -> Result<Value> {
    let parabola = tf::Mul(tf::Square(tf::Relu(tf::AddV2(x, 1.0))), 0.25);
    b.build(tf::SelectV2(tf::Less(x, 1.0), parabola, x))
}

/// The nearest point whose elements are not negative and add up to 1. It is `x` less a threshold, and that is the greatest
/// of `(the sum of the k largest - 1) / k`.
fn sparsemax(b: &mut Builder, x: Value) -> Result<Value> {
    let count = b.size(x, -1)?;
    let [sorted, _] = b.build(tf::TopKV2(x, count))?;
    let counts = b.build(tf::AddV2(tf::Range(0, count, 1), 1))?;
    let counts = b.cast_like(counts, x)?;
    let thresholds = tf::RealDiv(tf::Sub(tf::Cumsum(sorted, -1), 1.0), counts);
    let y = b.build(tf::Relu(tf::Sub(x, tf::Max(thresholds, -1).keep_dims(true))))?;
    b.shaped_like(y, x)
}
