//! `TensorFlowOpLayer`, in which Keras up to TensorFlow 2.3 keeps an op between layers.
//!
//! Its settings are one node of a GraphDef, in protobuf's JSON form, and those of the node's operands that are constants.
//! For `2 * x`:
//!
//! ```text
//! "node_def": {"op": "Mul", "attr": {"T": {"type": "DT_FLOAT"}}}, "constants": {"0": 2.0}
//! ```

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use tenrace_ir::{Attr, Effect, Kind, NewOp, Value};
use tenrace_tensor::{DType, Error, Result, bail, ensure};

use crate::keras::call::Call;
use crate::keras::json;
use crate::keras::model::EXPORT;
use crate::{graph, pbtxt, proto};

/// One value of an attribute, from the `field` that holds it.
fn attr(field: &str, value: &Json) -> Option<Attr> {
    Some(match (field, value) {
        ("b", _) => value.as_bool()?.into(),
        ("f", _) => Attr::float(f64::from(json::number(value)? as f32), DType::F32),
        ("i", Json::String(digits)) => digits.parse::<i64>().ok()?.into(),
        ("s", Json::String(text)) => Attr::Str(BASE64_STANDARD.decode(text).ok()?.into()),
        ("type", Json::String(name)) => proto::element_type(pbtxt::data_type(name)?.try_into().ok()?).ok()?.into(),
        ("list", Json::Object(fields)) => match fields.iter().next() {
            Some((field, items)) => items.as_array()?.iter().map(|item| attr(field, item)).collect::<Option<_>>()?,
            None => Vec::<Attr>::new(),
        }
        .into(),
        _ => return None,
    })
}

/// The constant at `place` among the operands of `new`. The file does not state its type.
fn constant(call: &mut Call, new: &NewOp, place: usize, json: &Json) -> Result<Value> {
    let tensor = json::tensor(json)?;
    let takes = new.kind.info().takes;
    let is_plain_list = takes.iter().all(|word| !word.contains('*'));
    let word = takes.get(place).filter(|_| is_plain_list);
    let stated = word.and_then(|word| new.attrs.get(word)?.as_type()?.dtype());
    let dtype = stated.unwrap_or(match tensor.dtype() {
        DType::F64 => DType::F32,
        DType::I64 => DType::I32,
        other => other,
    });
    let value = call.constant(tensor);
    call.cast(value, dtype)
}

pub fn build(call: &mut Call) -> Result<Vec<Value>> {
    let node = call.required("node_def", call.setting("node_def"))?;
    let name = node["op"].as_str().unwrap_or_default();
    let mut new = NewOp::named(&format!("tf.{name}"), &[], Vec::new());
    if new.kind == Kind::Unknown || new.kind.info().effect != Effect::None {
        return Err(Error::unsupported(format_args!("the op '{name}' is not supported; {EXPORT}")));
    }
    // Names that start with an underscore are TensorFlow's notes to itself.
    for (key, value) in node["attr"].as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with('_')) {
        let field = value.as_object().and_then(|fields| fields.iter().next());
        let Some(value) = field.and_then(|(field, value)| attr(field, value)) else {
            bail!("the attribute '{key}' of its op is {}, which tenrace does not read", json::brief(value))
        };
        new.attrs.set(key.clone(), value);
    }

    let constants = call.read("constants", "a dictionary", Json::as_object)?;
    let mut inputs = call.inputs().into_iter();
    for place in 0..inputs.len() + constants.map_or(0, |constants| constants.len()) {
        let operand = match constants.and_then(|constants| constants.get(&place.to_string())) {
            Some(json) => constant(call, &new, place, json)?,
            None => call.required("an input", inputs.next())?.value,
        };
        new.operands.push(operand);
    }
    let ports = new.kind.info().operands;
    let fits = new.operands.len() == ports.len() || ports.iter().any(|port| port.variadic);
    ensure!(fits, "its inputs and constants do not fit the op '{name}'");
    new.results = graph::result_types(&new)?;
    ensure!(new.results.iter().all(|ty| ty.dtype().is_some()), "the op '{name}' gives no plain tensor");
    let op = call.rewriter().insert(new);
    Ok(call.graph.results(op).to_vec())
}
