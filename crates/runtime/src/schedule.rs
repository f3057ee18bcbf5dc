//! The order in which a region's ops run.
//!
//! Time is divided into phases. Host ops take the even phases and the other ops the odd ones, and each op goes into the
//! earliest phase of its kind that is no earlier than those of the ops that it depends on:
//!
//! ```text
//! %a = tf.Relu(%x)                   phase 1
//! %s = tf.AsString(%a)     host      phase 2
//! %v = tf.ReadVariableOp   host      phase 0
//! %b = tf.Mul(%a, %v)                phase 1
//! ```
//!
//! A stable sort by phase gives the read, `Relu`, `Mul`, `AsString`. It keeps every dependence, and leaves as few
//! segments as there can be. The reads and writes of one resource count as dependences, so they keep their order.
//!
//! An update in place is one piece with its assignment, in a host phase. It also waits for the earlier ops that read the
//! old value, since a value that they still needed would have to be copied.

use rustc_hash::FxHashMap;
use tenrace_ir::{Graph, Kind, Op, Value};
use tenrace_passes::{Effects, control_dependencies};
use tenrace_tensor::DType;

/// Whether the stages that use `value` hold it themselves, so that no piece of a routine computes it.
pub(crate) fn is_constant(graph: &Graph, value: Value) -> bool {
    graph.constant(value).is_some() || tenrace_lower::is_weights(graph, value)
}

/// The values from outside that the regions of `op` use, but for constants.
pub(crate) fn captures_of(graph: &Graph, op: Op) -> Vec<Value> {
    if graph.regions(op).is_empty() {
        return Vec::new();
    }
    graph.captures(op).into_iter().filter(|&value| !is_constant(graph, value)).collect()
}

/// The operands of `op`, then its captures.
pub(crate) fn inputs_of(graph: &Graph, op: Op) -> Vec<Value> {
    [graph.operands(op), &captures_of(graph, op)].concat()
}

pub(crate) fn is_handle(graph: &Graph, value: Value) -> bool {
    matches!(graph.ty(value).dtype(), Some(DType::Resource | DType::Variant))
}

/// In which phases an op can run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Lowered,
    Host,
    /// It changes its first operand, and the next op assigns the result to a variable.
    InPlace,
}

/// Ops run in the order of a stable sort by this.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    phase: usize,
    /// A position in program order: the op's own, or that of the op that it waits for.
    position: usize,
}

/// The rank of each op. `ops` are in program order, each with its role.
///
/// A list is a buffer only if its whole life lies in one stage, so the op that makes it waits for its first user.
pub(crate) fn ranks(graph: &Graph, effects: &Effects, ops: &[(Op, Role)]) -> Vec<Rank> {
    let phases = phases(graph, effects, ops);
    let mut ranks = Vec::from_iter(phases.into_iter().enumerate().map(|(position, phase)| Rank { phase, position }));
    let mut first_uses: FxHashMap<Value, Rank> = FxHashMap::default();
    for (&(op, role), rank) in ops.iter().zip(&mut ranks).rev() {
        let makes_list =
            matches!(graph.kind(op), Kind::TfTensorListReserve | Kind::TfTensorListFromTensor | Kind::TfTensorArrayV3);
        if makes_list
            && role == Role::Lowered
            && let Some(&first_use) = graph.results(op).iter().filter_map(|value| first_uses.get(value)).min()
        {
            *rank = first_use;
        }
        for value in inputs_of(graph, op) {
            let first_use = first_uses.entry(value).or_insert(*rank);
            *first_use = (*first_use).min(*rank);
        }
    }
    ranks
}

/// The earliest phase that each op can run in.
fn phases(graph: &Graph, effects: &Effects, ops: &[(Op, Role)]) -> Vec<usize> {
    let controls = control_dependencies(graph, effects, &Vec::from_iter(ops.iter().map(|&(op, _)| op)));
    let mut phases: Vec<usize> = Vec::new();
    let mut phase_of_value: FxHashMap<Value, usize> = FxHashMap::default();
    let mut last_reads: FxHashMap<Value, usize> = FxHashMap::default();
    for (position, &(op, role)) in ops.iter().enumerate() {
        let earliest_of = |at: usize| {
            let inputs = inputs_of(graph, ops[at].0);
            let of_inputs = inputs.into_iter().filter_map(|value| phase_of_value.get(&value).copied());
            of_inputs.chain(controls[at].iter().filter_map(|&earlier| phases.get(earlier).copied())).max().unwrap_or(0)
        };
        let mut earliest = earliest_of(position);
        if role == Role::InPlace {
            let last_read = last_reads.get(&graph.operands(op)[0]).copied().unwrap_or(0);
            earliest = earliest.max(earliest_of(position + 1)).max(last_read);
        }
        let is_host = role != Role::Lowered;
        let is_host_phase = earliest.is_multiple_of(2);
        let phase = if is_host == is_host_phase { earliest } else { earliest + 1 };
        for &result in graph.results(op) {
            phase_of_value.insert(result, phase);
        }
        for value in inputs_of(graph, op) {
            let last_read = last_reads.entry(value).or_default();
            *last_read = phase.max(*last_read);
        }
        phases.push(phase);
    }
    phases
}
