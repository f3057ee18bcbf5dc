//! Turns a convolution between SpaceToBatchND and BatchToSpaceND into a dilated one.

use tenrace_ir::geometry::{same_padding, window_span};
use tenrace_ir::rewriter::int32_vector;
use tenrace_ir::shapes::{channels_first, infer_by_rule, normal_axis};
use tenrace_ir::{Graph, Kind, LayoutRole, NewOp, Op, Place, Rewriter, UNKNOWN, Value, keys, tf};
use tenrace_tensor::Result;

use crate::Options;
use crate::edit::constant_ints;

/// The ops from the one after SpaceToBatchND to the one before BatchToSpaceND, and how they are to run instead.
pub struct Found {
    pub input: Value,
    pub chain: Vec<Op>,
    dilations: [i64; 4],
    /// Before and after each axis of the input.
    amounts: Vec<i64>,
    is_same: bool,
}

/// Rewrites them all.
pub fn run(graph: &mut Graph, _: &Options) -> Result<()> {
    rewrite_where(graph, |_, _| true)
}

/// Rewrites those along one axis. The others are left, since only without its dilation can a 3x3 convolution take
/// Winograd's short cut, which saves more than the two copies cost.
pub(crate) fn run_on_sequences(graph: &mut Graph, _: &Options) -> Result<()> {
    rewrite_where(graph, |graph, found| found.chain.iter().any(|&op| graph.kind(op) == Kind::TfSqueeze))
}

/// Rewrites the convolutions that `wanted` picks.
pub fn rewrite_where(graph: &mut Graph, wanted: fn(&Graph, &Found) -> bool) -> Result<()> {
    for op in graph.walk(graph.top()) {
        if let Some(found) = (graph.kind(op) == Kind::TfBatchToSpaceND).then(|| find(graph, op)).flatten()
            && wanted(graph, &found)
        {
            rewrite(graph, op, found)?;
        }
    }
    Ok(())
}

/// Whether ops of this kind slide a filter over an image.
pub fn is_convolution(kind: Kind) -> bool {
    kind.info().layout == Some(LayoutRole::Layer) && kind.info().filter.is_some()
}

fn find(graph: &Graph, end: Op) -> Option<Found> {
    let (mut value, mut chain) = (graph.operands(end)[0], Vec::new());
    let mut take = |wanted: &dyn Fn(Op) -> bool| {
        let op = graph.definition(value).filter(|&op| wanted(op) && channels_first(graph, op) == Some(false))?;
        value = graph.operands(op)[0];
        chain.push(op);
        Some(op)
    };
    let is = |kind| move |op| graph.kind(op) == kind;
    let is_idle_pad = |op| {
        is(Kind::TfPad)(op)
            && constant_ints(graph, graph.operands(op)[1]).is_some_and(|all| all.iter().all(|&n| n == 0))
    };
    take(&is(Kind::TfBiasAdd));
    take(&is_idle_pad);
    let squeeze = take(&is(Kind::TfSqueeze));
    let convolution = take(&|op| is_convolution(graph.kind(op)))?;
    let expand = take(&is(Kind::TfExpandDims));
    let start = take(&is(Kind::TfSpaceToBatchND))?;

    let only_axis = |axes: Vec<i64>| normal_axis(*axes.first().filter(|_| axes.len() == 1)?, 4);
    let added = match (expand, squeeze) {
        (None, None) => 4,
        (Some(expand), Some(squeeze)) => only_axis(constant_ints(graph, graph.operands(expand)[1])?)
            .filter(|&axis| axis > 0 && graph.get(squeeze, keys::SQUEEZE_DIMS).and_then(only_axis) == Some(axis))?,
        _ => return None,
    };
    let is_unit = |key| graph.get(convolution, key) == Some(vec![1; 4]);
    (is_unit(keys::STRIDES) && is_unit(keys::DILATIONS) && graph.get(convolution, keys::PADDING)? == "VALID")
        .then_some(())?;
    let ints = |op: Op, place: usize| constant_ints(graph, graph.operands(op)[place]);
    let (block, paddings, crops) = (ints(start, 1)?, ints(start, 2)?, ints(end, 2)?);
    (ints(end, 1)? == block && paddings.len() == 2 * block.len() && crops.len() == paddings.len()).then_some(())?;

    // What is cropped from the result is what the same amount of padding gave.
    let (mut dilations, mut padding) = ([1; 4], [[0; 2]; 4]);
    for (index, &size) in block.iter().enumerate() {
        let axis = Some(index + 1 + usize::from(index + 1 >= added)).filter(|&axis| axis <= 2 && size > 0)?;
        dilations[axis] = size;
        for side in 0..2 {
            padding[axis][side] =
                paddings[2 * index + side].checked_sub(crops[2 * index + side]).filter(|&n| n >= 0)?;
        }
    }
    let filter = graph.ty(graph.operands(convolution)[1]).static_shape().filter(|shape| shape.len() == 4);
    let is_same = |axis: usize| {
        let Some(size) = filter.map(|shape| shape[axis - 1]).filter(|&size| size > 0) else { return false };
        let span = window_span(size, dilations[axis] as usize);
        padding[axis] == same_padding(UNKNOWN, span, 1).map(|side| side as i64)
    };
    chain.pop();
    chain.reverse();
    let amounts = (0..4).filter(|&axis| axis != added).flat_map(|axis| padding[axis]).collect();
    Some(Found { input: value, chain, dilations, amounts, is_same: is_same(1) && is_same(2) })
}

fn rewrite(graph: &mut Graph, end: Op, Found { input, chain, dilations, amounts, is_same }: Found) -> Result<()> {
    let (mut value, unranked) = (input, graph.ty(input).with_dims(None));
    if !is_same && amounts.iter().any(|&amount| amount > 0) {
        let amounts = int32_vector(&amounts).reshaped(&[amounts.len() / 2, 2])?;
        value = Rewriter::before(graph, end).build(tf::Pad(value, amounts))?;
    }
    for &op in &chain {
        if graph.kind(op) == Kind::TfPad {
            continue;
        }
        let mut new = NewOp { results: vec![unranked.clone()], ..graph.template(op) };
        new.operands[0] = value;
        if is_convolution(new.kind) {
            new = new.attr("dilations", dilations.to_vec()).attr("padding", if is_same { "SAME" } else { "VALID" });
        }
        let copy = graph.insert(Place::Before(end), new);
        infer_by_rule(graph, copy);
        value = graph.result(copy);
    }
    if graph.result_type(end).static_shape().is_some() {
        graph.set_type(value, graph.result_type(end));
    }
    let mut pending = graph.operands(end).to_vec();
    graph.replace(end, &[value]);
    // The old ops go, with the constants that only they used.
    while let Some(value) = pending.pop() {
        let is_old = |&op: &Op| {
            chain.contains(&op) || graph.kind(op) == Kind::TfSpaceToBatchND || graph.constant(value).is_some()
        };
        if let Some(op) =
            graph.definition(value).filter(|op| !graph.is_erased(*op) && !graph.is_used(value) && is_old(op))
        {
            pending.extend(graph.operands(op));
            graph.erase(op);
        }
    }
    Ok(())
}
