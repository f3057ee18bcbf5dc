//! Products with weights, and the layers that start a mask.

use tenrace_ir::{Kind, UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Result, bail, ensure};

use crate::keras::call::{Call, Flow};
use crate::keras::json;
use crate::keras::slots::Role;

/// `y` plus a bias along its last axis, if the layer has one, and then through the layer's activation.
pub fn finish(call: &mut Call, y: Value, outputs: usize) -> Result<Value> {
    let y = with_bias(call, y, outputs)?;
    call.activate("activation", "linear", y)
}

pub fn with_bias(call: &mut Call, y: Value, outputs: usize) -> Result<Value> {
    match call.weight_if("use_bias", "bias", &[outputs])? {
        Some(bias) if call.rank(y)? > 1 => call.build(tf::BiasAdd(y, bias)),
        Some(bias) => call.build(tf::AddV2(y, bias)),
        None => Ok(y),
    }
}

pub fn dense(call: &mut Call) -> Result<Value> {
    let (x, units) = (call.float_input()?, call.count("units")?);
    let kernel = call.weight("kernel", &[call.dim(x, -1)?, units])?;
    let y = call.product(x, kernel)?;
    finish(call, y, units)
}

/// Each weight counts as its sign, or as zero if it is small. Without a threshold, their mean size scales the result.
pub fn ternary_dense(call: &mut Call) -> Result<Value> {
    let (x, units) = (call.float_input()?, call.count("units")?);
    let stored = call.weight_as("kernel", Role::Trainable, &[call.dim(x, -1)?, units], DType::F32)?;
    let sizes = call.build(tf::Abs(stored))?;
    let kernel = match call.read("threshold", "a number", json::number)? {
        Some(threshold) => call.build(tf::SelectV2(tf::Greater(sizes, threshold), tf::Sign(stored), 0))?,
        None => {
            let mean = call.reduce(Kind::TfMean, sizes, vec![0, 1], true)?;
            call.build(tf::SelectV2(tf::Greater(sizes, tf::Mul(mean, 0.5)), tf::Mul(tf::Sign(stored), mean), 0))?
        }
    };
    let kernel = call.cast_like(kernel, x)?;
    let y = call.product(x, kernel)?;
    finish(call, y, units)
}

/// The letters of one term of an equation, each with its size among `dims`. An ellipsis has the axes that are left over.
fn sized_letters(term: &str, dims: &[usize]) -> Vec<(char, usize)> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    let from_end = after.chars().rev().zip(dims.iter().copied().rev());
    before.chars().zip(dims.iter().copied()).chain(from_end).collect()
}

pub fn einsum_dense(call: &mut Call) -> Result<Value> {
    let (x, equation) = (call.float_input()?, call.text("equation", "")?);
    let terms = equation.split_once(',').and_then(|(input, rest)| Some((input, rest.split_once("->")?)));
    let Some((input, (weights, output))) = terms else { return call.unsupported("equation") };
    let size = |size: &serde_json::Value| {
        json::integer(size).and_then(|size| u32::try_from(size).ok()).map_or(UNKNOWN, |size| size as usize)
    };
    let sizes = |shape: &serde_json::Value| {
        Some(shape.as_array().map_or_else(|| vec![size(shape)], |all| all.iter().map(size).collect()))
    };
    let stated = call.read("output_shape", "a shape", sizes)?.unwrap_or_default();
    // The stated shape leaves out the batch, unless an ellipsis stands for that.
    let stated = if output.starts_with("...") { stated } else { [vec![UNKNOWN], stated].concat() };
    let known = [sized_letters(input, &call.dims(x)?), sized_letters(output, &stated)].concat();
    let size_of =
        |letter| known.iter().find(|&&(own, size)| own == letter && size != UNKNOWN).map_or(UNKNOWN, |&(_, size)| size);

    let kernel = call.weight("kernel", &Vec::from_iter(weights.chars().map(size_of)))?;
    let mut y = call.build(tf::Einsum([x, kernel], equation))?;
    let elided = vec![UNKNOWN; call.rank(x)?.saturating_sub(input.replace("...", "").len())];
    let (before, after) = output.split_once("...").unwrap_or((output, ""));
    let [before, after] = [before, after].map(|letters| Vec::from_iter(letters.chars().map(size_of)));
    call.with_dims(y, &[&before[..], &elided, &after].concat());

    let biased = call.text("bias_axes", "")?;
    if !biased.is_empty() {
        let letters = output.chars().filter(|&letter| letter != '.').skip_while(|&letter| !biased.contains(letter));
        let mut dims = Vec::from_iter(letters.map(|letter| if biased.contains(letter) { size_of(letter) } else { 1 }));
        if output.ends_with("...") {
            dims.extend(elided.iter().map(|_| 1));
        }
        let bias = call.weight("bias", &dims)?;
        y = call.build(tf::AddV2(y, bias))?;
    }
    call.activate("activation", "linear", y)
}

fn table(call: &mut Call) -> Result<Value> {
    let dims = [call.count("input_dim")?, call.count("output_dim")?];
    call.weight_as("embeddings", Role::Trainable, &dims, call.policy.variables)
}

fn look_up(call: &mut Call, table: Value) -> Result<Vec<Flow>> {
    let given = call.raw_input()?.value;
    ensure!(call.dtype(given) != DType::String, "it takes numbers, and is given strings");
    let indices = if call.dtype(given) == DType::I64 { given } else { call.cast(given, DType::I32)? };
    let rows = call.build(tf::GatherV2(table, indices, 0))?;
    let mask = call.flag("mask_zero", false)?.then(|| call.build(tf::NotEqual(given, 0))).transpose()?;
    let compute = call.policy.compute;
    Ok(vec![Flow { value: call.cast(rows, compute)?, mask }])
}

pub fn embedding(call: &mut Call) -> Result<Vec<Flow>> {
    let table = table(call)?;
    look_up(call, table)
}

/// An embedding that can also be called in reverse, to give a score for each token.
pub fn reversible_embedding(call: &mut Call) -> Result<Vec<Flow>> {
    let table = table(call)?;
    let reverse = match call.flag("tie_weights", true)? {
        true => call.transpose(table, [1, 0])?,
        false => call.weight("reverse_embeddings", &[call.dim(table, 1)?, call.dim(table, 0)?])?,
    };
    let (cap, dtype) = (call.number("logit_soft_cap", 0.0)?, call.text("reverse_dtype", call.policy.compute.name())?);
    if !call.is_called_with("reverse") {
        return look_up(call, table);
    }
    call.ignore(&["mask_zero"]);
    let Some(dtype) = DType::from_name(dtype) else { bail!("'{dtype}' is no type") };
    let x = call.raw_input()?.value;
    let (x, reverse) = (call.cast(x, dtype)?, call.cast(reverse, dtype)?);
    let scores = call.product(x, reverse)?;
    Ok(vec![if cap == 0.0 { scores } else { call.build(tf::Mul(tf::Tanh(tf::RealDiv(scores, cap)), cap))? }.into()])
}

pub fn masking(call: &mut Call) -> Result<Vec<Flow>> {
    let (x, padding) = (call.input()?, call.number("mask_value", 0.0)?);
    let mask = call.build(tf::Any(tf::NotEqual(x, padding), -1))?;
    let value = call.build(tf::SelectV2(tf::ExpandDims(mask, -1), x, 0))?;
    Ok(vec![Flow { value, mask: Some(mask) }])
}
