//! Splits each op that computes on a variable into a read, an op on values, and an assignment.
//!
//! The arithmetic then fuses with its neighbours. A read of a value that is already at hand is dropped, so that it
//! does not have to wait for the assignment before it.

use rustc_hash::FxHashMap;
use tenrace_ir::{Effect, Graph, Kind, NewOp, Op, Place, Region, Type, Value};
use tenrace_tensor::{Error, Result};

use super::freeze::make_pure;
use super::optimizers;
use crate::Options;
use crate::edit::insert_before;
use crate::effects::Effects;
use crate::executor::flat_functions;
use crate::order::{Resource, resource_of};

pub(crate) fn decompose(graph: &mut Graph, _: &Options) -> Result<()> {
    let effects = Effects::new(graph);
    for function in flat_functions(graph) {
        let (body, ops) = (graph.body(function), graph.walk(graph.body(function)));
        let regions = Vec::from_iter(ops.iter().flat_map(|&op| graph.regions(op)).copied().chain([body]));
        for op in ops {
            split(graph, op).map_err(|error| error.within(graph.describe(op)))?;
        }
        regions.into_iter().for_each(|region| forward(graph, &effects, region));
    }
    Ok(())
}

/// The op on values that gives the variable's new contents, and how it combines old and new elements.
fn update_of(kind: Kind) -> Option<(Kind, Option<&'static str>)> {
    use Kind::*;
    Some(match kind {
        TfAssignAddVariableOp => (TfUpdated, Some("add")),
        TfAssignSubVariableOp => (TfUpdated, Some("sub")),
        TfResourceScatterUpdate => (TfUpdatedRows, Some("replace")),
        TfResourceScatterAdd => (TfUpdatedRows, Some("add")),
        TfResourceScatterSub => (TfUpdatedRows, Some("sub")),
        TfResourceScatterMul => (TfUpdatedRows, Some("mul")),
        TfResourceScatterDiv => (TfUpdatedRows, Some("div")),
        TfResourceScatterMin => (TfUpdatedRows, Some("min")),
        TfResourceScatterMax => (TfUpdatedRows, Some("max")),
        TfResourceScatterNdUpdate => (TfTensorScatterUpdate, None),
        TfResourceScatterNdAdd => (TfTensorScatterAdd, None),
        TfResourceScatterNdSub => (TfTensorScatterSub, None),
        TfResourceScatterNdMin => (TfTensorScatterMin, None),
        TfResourceScatterNdMax => (TfTensorScatterMax, None),
        TfResourceStridedSliceAssign => (TfTensorStridedSliceUpdate, None),
        _ => return None,
    })
}

/// Whether ops of this kind become a read, an op on values, and perhaps an assignment.
pub(crate) fn is_decomposed(kind: Kind) -> bool {
    let is_gather = matches!(kind, Kind::TfResourceGather | Kind::TfResourceGatherNd);
    is_gather || update_of(kind).is_some() || optimizers::variables_of(kind).is_some()
}

fn split(graph: &mut Graph, op: Op) -> Result<()> {
    let (kind, update) = (graph.kind(op), update_of(graph.kind(op)));
    if let Some(count) = optimizers::variables_of(kind) {
        optimizers::split(graph, op, count);
        return Ok(());
    }
    // A value of the variable's element type.
    let sample = match kind {
        Kind::TfResourceGather | Kind::TfResourceGatherNd => graph.results(op).first(),
        _ if update.is_some() => graph.operands(op).last(),
        _ => return Ok(()),
    };
    let (Some(&handle), Some(&sample)) = (graph.operands(op).first(), sample) else {
        return Err(Error::invalid("an operand or a result is missing"));
    };
    let ty = Type::unranked(graph.ty(sample).element().clone());
    let old = insert_before(graph, op, NewOp::new(Kind::TfReadVariableOp, &[handle], vec![ty.clone()]));
    let Some((pure, combine)) = update else { return make_pure(graph, op, old) };
    let mut new = NewOp { kind: pure, results: vec![ty], ..graph.template(op) };
    new.operands[0] = old;
    for hint in ["dtype", "Tindices", "use_locking"] {
        new.attrs.remove(hint);
    }
    if let Some(combine) = combine {
        new.attrs.set("combine", combine);
    }
    let new = insert_before(graph, op, new);
    let assign = NewOp::new(Kind::TfAssignVariableOp, &[handle, new], Vec::new());
    graph.insert(Place::Before(op), assign.at(graph.location(op)));
    graph.erase(op);
    Ok(())
}

/// Replaces each read in `region` with the value last assigned or read, where nothing between can have changed it.
fn forward(graph: &mut Graph, effects: &Effects, region: Region) {
    // Handles that may stand for any variable are told apart as values.
    let mut known: FxHashMap<Resource, Value> = FxHashMap::default();
    let mut unknown: FxHashMap<Value, Value> = FxHashMap::default();
    for op in Vec::from_iter(graph.ops(region)) {
        let resource = graph.operands(op).first().and_then(|&handle| resource_of(graph, handle));
        match (graph.kind(op), graph.operands(op), resource) {
            (Kind::TfReadVariableOp, &[handle], resource) => {
                let read = graph.result(op);
                let value = *match resource {
                    Some(resource) => known.entry(resource).or_insert(read),
                    None => unknown.entry(handle).or_insert(read),
                };
                if value != read && graph.ty(value).dtype() == graph.ty(read).dtype() {
                    graph.replace(op, &[value]);
                }
            }
            (Kind::TfAssignVariableOp, &[_, value], Some(resource)) => {
                unknown = FxHashMap::default();
                known.insert(resource, value);
            }
            (Kind::TfAssignVariableOp, &[handle, value], None) => {
                (known, unknown) = (FxHashMap::default(), FxHashMap::from_iter([(handle, value)]));
            }
            _ if effects.on_resources(graph, op) == Effect::Writes => (known, unknown) = Default::default(),
            _ => {}
        }
    }
}
