//! Layers that make one tensor of several. The versions of Keras differ in what they do with masks here.

use tenrace_ir::{Kind, Value, tf};
use tenrace_tensor::{DType, Result, bail, ensure};

use super::norms::of_unit_length;
use crate::keras::call::{Call, Flow};
use crate::keras::ops;

/// The inputs, in one type.
fn inputs(call: &mut Call) -> Result<Vec<Flow>> {
    let mut flows = call.inputs();
    ensure!(!flows.is_empty(), "it has no inputs");
    for flow in &mut flows {
        flow.value = call.autocast(flow.value)?;
    }
    let dtype = flows.iter().map(|flow| call.dtype(flow.value)).reduce(ops::promoted).expect("there is one");
    flows.into_iter().map(|flow| Ok(Flow { value: call.cast(flow.value, dtype)?, ..flow })).collect()
}

fn combined(call: &mut Call, kind: Kind, values: &[Value]) -> Result<Option<Value>> {
    let Some((&first, rest)) = values.split_first() else { return Ok(None) };
    rest.iter().try_fold(first, |total, &next| call.apply(kind, &[total, next])).map(Some)
}

/// Whether a step is masked only if it is in all inputs. In earlier releases, one is enough.
fn is_masked_by_all(call: &Call) -> bool {
    call.is_since_3(4)
}

/// What such a release puts in the place of a masked element, so that it takes no part.
fn neutral_element(kind: Kind) -> Option<f64> {
    match kind {
        Kind::TfMul => Some(1.0),
        Kind::TfMaximum => Some(f64::NEG_INFINITY),
        Kind::TfMinimum => Some(f64::INFINITY),
        _ => None,
    }
}

pub fn elementwise(call: &mut Call, kind: Kind) -> Result<Vec<Flow>> {
    let mut flows = inputs(call)?;
    let rank =
        flows.iter().map(|flow| call.rank(flow.value)).collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
    for flow in &mut flows {
        while call.rank(flow.value)? < rank {
            flow.value = call.expand(flow.value, 1)?;
        }
    }
    let masks = Vec::from_iter(flows.iter().filter_map(|flow| flow.mask));
    let mask = match is_masked_by_all(call) {
        false => combined(call, Kind::TfLogicalAnd, &masks)?,
        true if masks.len() == flows.len() => combined(call, Kind::TfLogicalOr, &masks)?,
        true => None,
    };
    let neutral = neutral_element(kind).filter(|_| is_masked_by_all(call));
    let mut terms = Vec::new();
    for &Flow { value, mask } in &flows {
        terms.push(match mask.zip(neutral) {
            Some((mask, neutral)) => call.build(tf::SelectV2(tf::ExpandDims(mask, -1), value, neutral))?,
            None => value,
        });
    }
    let mut value = combined(call, kind, &terms)?.expect("there is an input");
    if let Some(mask) = mask.filter(|_| neutral.is_some()) {
        // Where all are masked, a product is zero, and a maximum or a minimum is the first input.
        let dtype = call.dtype(value);
        let other = if kind == Kind::TfMul { call.scalar(0.0, dtype)? } else { flows[0].value };
        value = call.build(tf::SelectV2(tf::ExpandDims(mask, -1), value, other))?;
    }
    Ok(vec![Flow { value, mask }])
}

pub fn average(call: &mut Call) -> Result<Vec<Flow>> {
    let (sum, count) = (elementwise(call, Kind::TfAddV2)?[0], call.inputs().len());
    Ok(vec![Flow { value: call.build(tf::RealDiv(sum.value, count as f64))?, ..sum }])
}

pub fn concatenate(call: &mut Call) -> Result<Vec<Flow>> {
    let (flows, axis) = (inputs(call)?, call.integer("axis")?.unwrap_or(-1));
    let value = call.concatenate(&Vec::from_iter(flows.iter().map(|flow| flow.value)), axis)?;
    if flows.iter().all(|flow| flow.mask.is_none()) {
        return Ok(vec![value.into()]);
    }
    // Each mask gets a last axis, along which they are combined if the inputs are joined along that.
    let mut masks = Vec::new();
    for flow in &flows {
        let mask = match flow.mask {
            Some(mask) => mask,
            None => {
                let sizes = call.sizes(flow.value)?;
                call.fill(&sizes[..sizes.len().saturating_sub(1)], 1.0, DType::Bool)?
            }
        };
        masks.push(call.aligned_mask(mask, flow.value)?);
    }
    let joined = call.concatenate(&masks, axis)?;
    let kind = if is_masked_by_all(call) { Kind::TfAny } else { Kind::TfAll };
    Ok(vec![Flow { value, mask: Some(call.reduce(kind, joined, vec![-1], false)?) }])
}

/// For each sample, the product of two tensors over one axis of each.
pub fn dot(call: &mut Call) -> Result<Value> {
    let [left, right] = inputs(call)?[..] else { bail!("it takes two inputs") };
    let axes = call.required("axes", call.integers("axes")?.filter(|axes| !axes.is_empty()))?;
    let (mut factors, mut terms, mut dims) = (Vec::new(), Vec::new(), vec![call.dim(left.value, 0)?]);
    for (x, axis, first_letter) in [(left.value, axes[0], b'c'), (right.value, axes[axes.len() - 1], b'C')] {
        let (summed, own) = (call.axis(x, axis)?, call.dims(x)?);
        ensure!(summed > 0 && own.len() < 24, "it cannot sum over the axis {axis}");
        let letter = |axis: usize| {
            if axis == 0 {
                'a'
            } else if axis == summed {
                'b'
            } else {
                char::from(first_letter + axis as u8)
            }
        };
        terms.push(String::from_iter((0..own.len()).map(letter)));
        dims.extend((1..own.len()).filter(|&axis| axis != summed).map(|axis| own[axis]));
        factors.push(if call.flag("normalize", false)? { of_unit_length(call, x, vec![axis], 1e-12)? } else { x });
    }
    let kept = terms.concat().replace(['a', 'b'], "");
    let y = call.build(tf::Einsum(factors, &format!("{}->a{kept}", terms.join(","))))?;
    let y = call.with_dims(y, &dims);
    if dims.len() == 1 { call.expand(y, 1) } else { Ok(y) }
}
