//! Which ops of a region must keep their program order, though no value passes between them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrace_ir::{Attr, Effect, Graph, Kind, Op, Source, Value};
use tenrace_tensor::DType;

use crate::effects::Effects;

/// The shared name of a resource that is shared with nothing.
const ANONYMOUS: &[u8] = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// A variable, a table or other state. Two that differ here are never the same at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// The global tensor with this symbol.
    Global(String),
    /// What ops find by a container and a name in it. Variables and tables do not meet.
    Named { is_variable: bool, container: Arc<[u8]>, name: Arc<[u8]> },
    /// What one op keeps for itself from run to run, such as a random generator.
    Own(Op),
}

impl Resource {
    /// What `op` keeps in a session, or finds there by name. `None` also for an op that makes a new one on each run.
    pub fn kept_by(graph: &Graph, op: Op) -> Option<Resource> {
        let (kind, info) = (graph.kind(op), graph.kind(op).info());
        if is_random(kind) || kind == Kind::TfPrint {
            return Some(Resource::Own(op));
        }
        info.attr("shared_name").filter(|_| info.effect == Effect::Allocates)?;
        let text = |name| Arc::from(graph.attrs(op).get(name).and_then(Attr::as_bytes).unwrap_or_default());
        let (container, name): (Arc<[u8]>, Arc<[u8]>) = (text("container"), text("shared_name"));
        match &*name {
            ANONYMOUS => None,
            [] => Some(Resource::Own(op)),
            _ => Some(Resource::Named { is_variable: kind == Kind::TfVarHandleOp, container, name }),
        }
    }
}

/// Whether ops of this kind change nothing but a random generator of their own.
pub fn is_random(kind: Kind) -> bool {
    kind.info().attr("seed2").is_some() || kind == Kind::TfStatelessRandomGetAlg
}

/// Whether ops of this kind change nothing, but can fail the call.
pub(crate) fn is_check(kind: Kind) -> bool {
    matches!(kind, Kind::TfAssert | Kind::TfCheckNumerics | Kind::TfCheckNumericsV2 | Kind::HloAssert)
}

/// The resource that `handle` stands for, if it can be only one.
pub(crate) fn resource_of(graph: &Graph, handle: Value) -> Option<Resource> {
    graph.ty(handle).dtype().filter(|&dtype| dtype == DType::Resource)?;
    match graph.source(handle) {
        Source::Result(op, _) => {
            Resource::kept_by(graph, op).filter(|_| graph.kind(op).info().effect == Effect::Allocates)
        }
        Source::Argument(region, index) => {
            let symbol = graph.argument_attrs(graph.owner(region), index)?.get("tf_saved_model.bound_input")?;
            Some(Resource::Global(symbol.as_symbol()?.to_owned()))
        }
    }
}

/// The accesses to one resource that a later one may have to wait for.
#[derive(Default)]
struct History {
    write: Option<usize>,
    reads: Vec<usize>,
}

/// The accesses since the last barrier: an op that waits for all before it, and that all after it wait for.
#[derive(Default)]
struct Accesses {
    barrier: Option<usize>,
    all: Vec<usize>,
    known: FxHashMap<Resource, History>,
    wrote_known: bool,
    read_unknown: bool,
}

impl Accesses {
    /// Notes an access to `resource`, or to any at all, and gives the accesses that it waits for.
    fn add(&mut self, index: usize, resource: Option<Resource>, writes: bool) -> Vec<usize> {
        let mut before = Vec::from_iter(self.barrier);
        // A barrier orders more than is needed where many meet many, and so keeps the count of edges linear.
        let is_barrier = if resource.is_some() { writes && self.read_unknown } else { writes || self.wrote_known };
        if is_barrier {
            before.append(&mut self.all);
            *self = Accesses { barrier: Some(index), ..Accesses::default() };
            return before;
        }
        self.all.push(index);
        match resource.map(|resource| self.known.entry(resource).or_default()) {
            None => self.read_unknown = true,
            Some(history) if writes => {
                before.extend(history.reads.drain(..).chain(history.write.replace(index)));
                self.wrote_known = true;
            }
            Some(history) => {
                before.extend(history.write);
                history.reads.push(index);
            }
        }
        before
    }
}

/// For each of `ops`, which are of one region and in an order that they can run in, the places of the earlier ones
/// that it must wait for because of what they do besides computing results.
///
/// Reads and writes of a resource keep their order. A check counts as a read of everything, so that a failed one
/// stops the writes after it and no others; it also comes before later checks, and loops that it may be guarding.
pub fn control_dependencies(graph: &Graph, effects: &Effects, ops: &[Op]) -> Vec<Vec<usize>> {
    let (mut accesses, mut last_check) = (Accesses::default(), None);
    let dependencies = ops.iter().enumerate().map(|(index, &op)| {
        let (kind, effect) = (graph.kind(op), effects.on_resources(graph, op));
        let is_nested = kind.info().effect == Effect::Nested;
        let checks = is_check(kind) || is_nested && effects.of(graph, op) == Effect::Writes;
        let mut before = Vec::from_iter(last_check.filter(|_| checks || is_nested));
        if checks {
            last_check = Some(index);
        }
        if checks || effect >= Effect::Reads && !is_random(kind) {
            // An op with several handles, such as an optimiser's, counts as one that may touch any resource.
            let handles =
                graph.operands(op).iter().filter(|&&it| graph.ty(it).dtype() == Some(DType::Resource)).count();
            let is_plain = !is_nested && !checks && kind != Kind::Unknown && handles == 1;
            let handle = graph.operands(op).first().filter(|_| is_plain);
            let resource = handle.and_then(|&handle| resource_of(graph, handle));
            before.extend(accesses.add(index, resource, effect == Effect::Writes));
        }
        before
    });
    dependencies.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_accesses_that_may_meet_are_ordered() {
        let text = r#"!r = tensor<!tf_type.resource>
        !b = tensor<i1>
        func.func @f(%x: !b, %v: !r {tf_saved_model.bound_input = @v}, %any: !r) {
          %w = "tf.VarHandleOp"() {shared_name = "w", dtype = i1, shape = #tf_type.shape<>} : () -> !r
          %1 = "tf.ReadVariableOp"(%v) : (!r) -> !b
          "tf.Assert"(%x) : (!b) -> ()
          %3 = "tf.ReadVariableOp"(%w) : (!r) -> !b
          "tf.AssignVariableOp"(%v, %x) : (!r, !b) -> ()
          "tf.AssignVariableOp"(%w, %x) : (!r, !b) -> ()
          %6 = "tf.ReadVariableOp"(%v) : (!r) -> !b
          %7 = "tf.ReadVariableOp"(%w) : (!r) -> !b
          %8 = "tf.ReadVariableOp"(%any) : (!r) -> !b
          return
        }
        "tf_saved_model.global_tensor"() {sym_name = "v", is_mutable, type = !b, value = dense<true> : !b} : () -> ()"#;
        let graph = tenrace_ir::text::parse("test.mlir", text).unwrap();
        let ops = Vec::from_iter(graph.ops(graph.body(graph.functions()[0])).take(9));
        let expected: [&[usize]; 9] = [&[], &[], &[], &[], &[1, 2, 3], &[4], &[4], &[4, 5], &[4, 5, 6, 7]];
        assert_eq!(control_dependencies(&graph, &Effects::new(&graph), &ops), expected);
    }
}
