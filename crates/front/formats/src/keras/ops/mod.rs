//! Ops that a model applies between its layers: the nodes of `keras.ops` in Keras 3, and `TFOpLambda` in Keras 2.
//!
//! The two name an op and its parameters differently, and Keras 3 keeps some of those among the settings. A name is only
//! ever looked up in the table here.

mod arithmetic;
mod arrays;
mod node;
mod parameters;

use tenrace_ir::{Kind, Value};
use tenrace_tensor::{Error, Result};

pub use self::parameters::promoted;
use super::activations;
use super::call::{Call, Flow};
use super::model::EXPORT;

#[derive(Clone, Copy)]
enum Op {
    /// An op of TensorFlow on one tensor.
    Unary(Kind),
    /// The same, where integers become floats first.
    Real(Kind),
    /// On two, which are brought to one type.
    Binary(Kind),
    /// The same, with its operands the other way round.
    Reflected(Kind),
    Reduction(Kind),
    One(fn(&mut Call) -> Result<Value>),
    Many(fn(&mut Call) -> Result<Vec<Value>>),
}

use self::Op::{Binary, Many, One, Real, Reduction, Reflected, Unary};

/// Names in lower case, without underscores or the module that they are in. An activation needs no row.
const OPS: &[(&str, Op)] = &[
    ("abs absolute", Unary(Kind::TfAbs)),
    ("ceil", Real(Kind::TfCeil)),
    ("floor", Real(Kind::TfFloor)),
    ("identity copy stopgradient converttotensor", Unary(Kind::TfIdentity)),
    ("isfinite", Unary(Kind::TfIsFinite)),
    ("isinf", Unary(Kind::TfIsInf)),
    ("isnan", Unary(Kind::TfIsNan)),
    ("logicalnot", Unary(Kind::TfLogicalNot)),
    ("negative", Unary(Kind::TfNeg)),
    ("round rint", One(arithmetic::round)),
    ("sign", Unary(Kind::TfSign)),
    ("square", Unary(Kind::TfSquare)),
    ("acos arccos", Real(Kind::TfAcos)),
    ("acosh arccosh", Real(Kind::TfAcosh)),
    ("asin arcsin", Real(Kind::TfAsin)),
    ("asinh arcsinh", Real(Kind::TfAsinh)),
    ("atan arctan", Real(Kind::TfAtan)),
    ("atanh arctanh", Real(Kind::TfAtanh)),
    ("cos", Real(Kind::TfCos)),
    ("cosh", Real(Kind::TfCosh)),
    ("erf", Real(Kind::TfErf)),
    ("erfc", Real(Kind::TfErfc)),
    ("exp", Real(Kind::TfExp)),
    ("expm1", Real(Kind::TfExpm1)),
    ("log", Real(Kind::TfLog)),
    ("log1p", Real(Kind::TfLog1p)),
    ("reciprocal", Real(Kind::TfReciprocal)),
    ("rsqrt", Real(Kind::TfRsqrt)),
    ("sin", Real(Kind::TfSin)),
    ("sinh", Real(Kind::TfSinh)),
    ("sqrt", Real(Kind::TfSqrt)),
    ("tan", Real(Kind::TfTan)),
    //
    ("add biasadd", Binary(Kind::TfAddV2)),
    ("atan2 arctan2", Binary(Kind::TfAtan2)),
    ("divide truediv truedivide realdiv", Binary(Kind::TfRealDiv)),
    ("dividenonan", Binary(Kind::TfDivNoNan)),
    ("floordiv floordivide", Binary(Kind::TfFloorDiv)),
    ("floormod mod", Binary(Kind::TfFloorMod)),
    ("maximum", Binary(Kind::TfMaximum)),
    ("minimum", Binary(Kind::TfMinimum)),
    ("multiply", Binary(Kind::TfMul)),
    ("pow power", Binary(Kind::TfPow)),
    ("squareddifference", Binary(Kind::TfSquaredDifference)),
    ("subtract", Binary(Kind::TfSub)),
    ("equal eq", Binary(Kind::TfEqual)),
    ("notequal ne", Binary(Kind::TfNotEqual)),
    ("less", Binary(Kind::TfLess)),
    ("lessequal", Binary(Kind::TfLessEqual)),
    ("greater", Reflected(Kind::TfLess)),
    ("greaterequal", Reflected(Kind::TfLessEqual)),
    ("logicaland", Binary(Kind::TfLogicalAnd)),
    ("logicalor", Binary(Kind::TfLogicalOr)),
    //
    ("all reduceall", Reduction(Kind::TfAll)),
    ("any reduceany", Reduction(Kind::TfAny)),
    ("max amax reducemax", Reduction(Kind::TfMax)),
    ("mean reducemean", Reduction(Kind::TfMean)),
    ("min amin reducemin", Reduction(Kind::TfMin)),
    ("prod reduceprod", Reduction(Kind::TfProd)),
    ("sum reducesum", Reduction(Kind::TfSum)),
    ("var reducevariance", One(arithmetic::variance)),
    (
        "std reducestd",
        One(|call| arithmetic::variance(call).and_then(|variance| call.apply(Kind::TfSqrt, &[variance]))),
    ),
    ("argmax", One(|call| arithmetic::place_of_extreme(call, Kind::TfArgMax))),
    ("argmin", One(|call| arithmetic::place_of_extreme(call, Kind::TfArgMin))),
    ("cumsum", One(arithmetic::running_sum)),
    //
    ("clip clipbyvalue", One(arithmetic::clip)),
    ("einsum", One(arithmetic::einsum)),
    ("elu", One(arithmetic::elu)),
    ("gelu", One(arithmetic::gelu)),
    ("l2normalize normalize", One(arithmetic::normalize)),
    ("leakyrelu", One(arithmetic::leaky_relu)),
    ("logsoftmax", One(|call| arithmetic::softmax(call, Kind::TfLogSoftmax))),
    ("softmax", One(|call| arithmetic::softmax(call, Kind::TfSoftmax))),
    ("matmul", One(arithmetic::product)),
    ("relu", One(arithmetic::relu)),
    ("where", One(arithmetic::select)),
    //
    ("broadcastto", One(arrays::broadcast)),
    ("cast", One(arrays::cast)),
    ("concat concatenate", One(arrays::concatenate)),
    ("depthtospace", One(|call| arrays::move_blocks(call, Kind::TfDepthToSpace))),
    ("spacetodepth", One(|call| arrays::move_blocks(call, Kind::TfSpaceToDepth))),
    ("expanddims", One(arrays::expand)),
    ("flip reverse", One(arrays::reverse)),
    ("gather take", One(arrays::gather)),
    ("getitem", One(arrays::item)),
    ("moveaxis", One(arrays::move_axis)),
    ("onehot", One(arrays::one_hot)),
    ("oneslike", One(|call| arrays::filled_like(call, 1.0))),
    ("zeroslike", One(|call| arrays::filled_like(call, 0.0))),
    ("pad", One(arrays::pad)),
    ("range", One(arrays::range)),
    ("repeat", One(arrays::repeat)),
    ("reshape", One(arrays::reshape)),
    ("resize", One(arrays::resize)),
    ("shape", One(arrays::shape)),
    ("split", Many(arrays::split)),
    ("squeeze", One(arrays::squeeze)),
    ("stack", One(arrays::stack)),
    ("swapaxes", One(arrays::swap_axes)),
    ("tile", One(arrays::tile)),
    ("transpose", One(arrays::transpose)),
    ("unstack", Many(arrays::unstack)),
];

/// Whether a layer of this class is Keras 2's wrapper of an op.
pub fn is_wrapper(class: &str) -> bool {
    matches!(class, "TFOpLambda" | "SlicingOpLambda" | "TensorFlowOpLayer")
}

/// `compat.v1.math.reduce_sum` as `reducesum`.
fn plain_name(name: &str) -> String {
    name.rsplit('.').next().unwrap_or_default().replace('_', "").to_lowercase()
}

pub fn build(call: &mut Call) -> Result<Vec<Flow>> {
    if call.layer.class == "TensorFlowOpLayer" {
        return Ok(node::build(call)?.into_iter().map(Flow::from).collect());
    }
    let full_name = call.text("function", call.layer.class)?;
    let name = plain_name(full_name);
    // These modules have other functions of the same names.
    let is_other = ["strings.", "sparse.", "ragged.", "random.", "raw_ops.", "experimental.", "v1.image."];
    let row = OPS.iter().find(|(names, _)| names.split(' ').any(|own| own == name));
    let activation = activations::names().find(|own| plain_name(own) == name).and_then(activations::by_name);
    let values = match (row.map(|&(_, op)| op), activation) {
        _ if is_other.iter().any(|module| full_name.contains(module)) => None,
        (Some(op), _) => Some(apply(call, op)?),
        (None, Some(function)) => Some(vec![call.first().and_then(|x| function(call, x))?]),
        (None, None) => None,
    };
    let values =
        values.ok_or_else(|| Error::unsupported(format_args!("the op '{full_name}' is not supported; {EXPORT}")))?;
    Ok(values.into_iter().map(Flow::from).collect())
}

fn apply(call: &mut Call, op: Op) -> Result<Vec<Value>> {
    let value = match op {
        Many(build) => return build(call),
        One(build) => build(call)?,
        Unary(kind) => call.first().and_then(|x| call.apply(kind, &[x]))?,
        Real(kind) => call.first_as_float().and_then(|x| call.apply(kind, &[x]))?,
        Binary(kind) => arithmetic::operands(call, kind).and_then(|[x, y]| call.apply(kind, &[x, y]))?,
        Reflected(kind) => arithmetic::operands(call, kind).and_then(|[x, y]| call.apply(kind, &[y, x]))?,
        Reduction(kind) => arithmetic::reduction(call, kind)?,
    };
    Ok(vec![value])
}
