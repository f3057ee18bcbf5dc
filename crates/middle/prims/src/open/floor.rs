//! Finds the least sizes for which an open program holds.
//!
//! A probe at small sizes is not the same program op for op: an axis of one element needs no broadcast, no transpose and
//! no reduction. So only its *outline* is compared with the prediction: the ops that compute, with their counts of
//! elements and their scalar operands, and the shapes of the results. A threshold in the lowering changes one of those.

use tenrace_ir::{Kind, Op, Value};
use tenrace_tensor::Result;

use super::axes::whole_numbers;
use super::probes::{Probes, product_at};
use super::{Open, Probe};
use crate::Program;

/// With more symbols than this, a floor is not looked for symbol by symbol.
const MOST_SEARCHED_SYMBOLS: usize = 4;

/// The least sizes, or nearly, whose probe agrees with `open`.
pub(super) fn find(probes: &Probes, open: &Open, probe: &mut dyn FnMut(&[usize]) -> Result<Probe>) -> Vec<usize> {
    let first = &probes.probes[0];
    let mut holds = |sizes: &[usize]| {
        probe(sizes).is_ok_and(|small| small.decisive == first.decisive && agrees(&first.program, open, sizes, &small))
    };
    let middle = probes.middle();
    let mut level = 1;
    let mut floors = loop {
        let sizes = Vec::from_iter(middle.iter().map(|&size| size.min(level)));
        if sizes == middle || holds(&sizes) {
            break sizes;
        }
        level *= 2;
    };
    // One symbol may have kept the others up.
    if level > 1 && (2..=MOST_SEARCHED_SYMBOLS).contains(&floors.len()) {
        for symbol in 0..floors.len() {
            let floor = std::mem::replace(&mut floors[symbol], 1);
            if !holds(&floors) {
                floors[symbol] = floor;
            }
        }
    }
    floors
}

/// Whether the builder drops or changes such an op where an axis has one element.
fn may_vanish(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, CoreReshape | CoreBroadcast | CoreTranspose | CoreSlice | CoreDynamicSlice | CoreConstant)
        || matches!(kind, CoreReduce | CoreConvert | CoreDynamicUpdateSlice)
}

fn outline(program: &Program) -> Vec<Op> {
    let graph = program.graph();
    graph.walk(program.body()).into_iter().filter(|&op| !may_vanish(graph.kind(op))).collect()
}

/// The constant of one element that `value` repeats, if it does.
fn repeated_scalar(program: &Program, mut value: Value) -> Option<Value> {
    let graph = program.graph();
    loop {
        let op = graph.producer(value)?;
        match graph.kind(op) {
            Kind::CoreReshape | Kind::CoreBroadcast => value = graph.operands(op)[0],
            _ => return graph.constant(value).filter(|tensor| tensor.len() == 1).map(|_| value),
        }
    }
}

/// Whether the probe `small`, at `sizes`, has the outline that `open` predicts from `large`.
fn agrees(large: &Program, open: &Open, sizes: &[usize], small: &Probe) -> bool {
    let small = &small.program;
    let has_scalar = |own: Value, other: Value| {
        let found = repeated_scalar(small, other).and_then(|scalar| small.graph().constant(scalar));
        let Some(scalar) = repeated_scalar(large, own) else { return true };
        match (open.numbers(scalar), found) {
            (_, None) => false,
            (Some(products), Some(found)) => {
                whole_numbers(found).is_some_and(|found| product_at(&products[0], sizes) == Some(found[0]))
            }
            (None, Some(found)) => large.graph().constant(scalar).is_some_and(|own| own.bytes() == found.bytes()),
        }
    };
    let is_predicted = |(&own, &other): (&Value, &Value)| {
        let shape = open.axes(own).iter().map(|axis| axis.layout.count_at(sizes));
        shape.eq(small.shape(other).iter().copied()) && has_scalar(own, other)
    };
    let all_predicted =
        |own: &[Value], other: &[Value]| own.len() == other.len() && own.iter().zip(other).all(is_predicted);

    let large_ops = outline(large);
    let small_ops = outline(small);
    large_ops.len() == small_ops.len()
        && large_ops.iter().zip(&small_ops).all(|(&own, &other)| {
            large.graph().kind(own) == small.graph().kind(other)
                && all_predicted(large.graph().operands(own), small.graph().operands(other))
                && all_predicted(large.graph().results(own), small.graph().results(other))
        })
}
