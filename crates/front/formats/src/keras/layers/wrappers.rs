//! Layers that call other layers.

use serde_json::Value as Json;
use tenrace_ir::{Kind, Value, tf};
use tenrace_tensor::{Result, ensure};

use super::inner_owner;
use super::recurrent::{Given, mask_of_steps};
use crate::keras::call::{Call, Flow};
use crate::keras::model::{Arguments, Layer, Tree};
use crate::keras::slots::Role;
use crate::keras::{Version, network};

/// A model inside another.
pub fn model(call: &mut Call) -> Result<Vec<Flow>> {
    call.ignore_all_settings();
    let mut flows = call.inputs().into_iter();
    let input = call.required("an input", call.argument(Some(0), &["inputs"]))?;
    let input = input.map(&mut |&flow| Ok(flows.next().unwrap_or(flow)))?;
    let (owner, layer) = (call.owner.clone(), call.layer);
    network::nested(call, &owner, layer, input)
}

pub fn pipeline(call: &mut Call) -> Result<Vec<Flow>> {
    call.ignore(&["layers"]);
    call.ignore_default_training();
    let (owner, layers, input) = (call.owner.clone(), call.layer.layers()?, call.raw_input()?);
    network::sequence(call, &owner, &layers, Tree::Tensor(input))
}

/// The results of the layer in the setting and the attribute `layer`.
fn call_inner(call: &mut Call, input: Flow) -> Result<Vec<Flow>> {
    let inner = call.inner("layer")?;
    let owner = inner_owner(&call.owner, 0, "layer", &inner, false);
    super::call(call, owner, &inner, Arguments::of(Tree::Tensor(input)))
}

/// Only training changes the weights.
pub fn spectral_normalization(call: &mut Call) -> Result<Vec<Flow>> {
    call.ignore(&["power_iterations"]);
    call.slot("vector u", Role::Unread, tenrace_ir::Type::unranked(call.policy.variables));
    call_inner(call, call.raw_input()?)
}

/// `x`, whose first two axes are the batch and the steps, with those as one.
fn steps_as_batch(call: &mut Call, x: Value) -> Result<Value> {
    let sizes = call.sizes(x)?;
    ensure!(sizes.len() >= 2, "its input has no axis of steps");
    let count = call.scaled(sizes[0], sizes[1], 0)?;
    call.reshape(x, &[&[count], &sizes[2..]].concat())
}

/// The result of `build` for each step of `sequence`. It takes all steps as one batch.
pub fn for_each_step(
    call: &mut Call,
    sequence: Value,
    build: impl FnOnce(&mut Call, Value) -> Result<Value>,
) -> Result<Value> {
    let batch = steps_as_batch(call, sequence)?;
    let y = build(call, batch)?;
    let (outer, inner) = (call.sizes(sequence)?, call.sizes(y)?);
    call.reshape(y, &[&outer[..2], inner.get(1..).unwrap_or_default()].concat())
}

pub fn time_distributed(call: &mut Call) -> Result<Vec<Flow>> {
    let Flow { value: sequence, mask } = call.raw_input()?;
    // A mask of the steps is the wrapper's own. One with more axes is for the layer inside.
    let is_inner = |call: &Call, mask: Value| call.rank(mask).is_ok_and(|rank| rank > 2);
    let inner_mask = mask.filter(|&mask| is_inner(call, mask)).map(|mask| steps_as_batch(call, mask)).transpose()?;
    let mut given_mask = None;
    let value = for_each_step(call, sequence, |call, value| {
        let results = call_inner(call, Flow { value, mask: inner_mask })?;
        ensure!(results.len() == 1, "the layer inside must have one result");
        given_mask = results[0].mask;
        Ok(results[0].value)
    })?;
    let mask = match (call.version, given_mask, mask) {
        (Version::Three, ..) => mask_of_steps(call, mask),
        (_, Some(inner), _) => Some(for_each_step(call, sequence, |_, _| Ok(inner))?),
        (_, None, Some(mask)) => {
            let inner_axes = Vec::from_iter(2..call.rank(mask)? as i64);
            Some(call.reduce(Kind::TfAny, mask, inner_axes, false)?)
        }
        (_, None, None) => None,
    };
    Ok(vec![Flow { value, mask }])
}

pub fn bidirectional(call: &mut Call) -> Result<Vec<Flow>> {
    let Given { input, states, mask_of_result } = Given::to(call)?;
    let forward = call.inner("layer")?.json;
    let flag = |layer: &Json, name: &str| layer["config"][name] == true;
    let returns_sequences = flag(forward, "return_sequences");
    let mut layers = [forward.clone(), call.setting("backward_layer").unwrap_or(forward).clone()];
    ensure!(layers.iter().all(|layer| layer["config"].is_object()), "its layers have no settings");
    layers[1]["config"]["go_backwards"] = (!flag(forward, "go_backwards")).into();

    let (mut outputs, mut last_states) = (Vec::new(), Vec::new());
    for (order, (layer, attribute)) in layers.iter_mut().zip(["forward_layer", "backward_layer"]).enumerate() {
        layer["config"]["zero_output_for_mask"] = returns_sequences.into();
        layer["shared_object_id"] = Json::Null;
        let layer = Layer::of(layer)?;
        let own_states = states.iter().flat_map(|all| all.iter().skip(order * all.len() / 2).take(all.len() / 2));
        let flows = [input].into_iter().chain(own_states.map(|&state| state.into()));
        let owner = inner_owner(&call.owner, order, attribute, &layer, false);
        let mut results =
            super::call(call, owner, &layer, Arguments::of(Tree::List(flows.map(Tree::Tensor).collect())))?;
        last_states.extend(results.drain(1..));
        outputs.push(results[0].value);
    }
    if returns_sequences {
        outputs[1] = call.build(tf::ReverseV2(outputs[1], vec![i64::from(!flag(forward, "time_major"))]))?;
    }
    let is_merged = call.layer.settings.get("merge_mode").is_none_or(|mode| !mode.is_null());
    if is_merged {
        outputs = vec![match call.text("merge_mode", "concat")? {
            "concat" => call.concatenate(&outputs, -1)?,
            "sum" => call.apply(Kind::TfAddV2, &outputs)?,
            "mul" => call.apply(Kind::TfMul, &outputs)?,
            "ave" => call.build(tf::Mul(tf::AddV2(outputs[0], outputs[1]), 0.5))?,
            _ => return call.unsupported("merge_mode"),
        }];
    }
    let mask = mask_of_result.filter(|_| returns_sequences);
    Ok(outputs.into_iter().map(|value| Flow { value, mask }).chain(last_states).collect())
}
