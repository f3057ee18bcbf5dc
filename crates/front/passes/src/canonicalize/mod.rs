//! A greedy worklist that removes dead ops, folds constants and applies the rules in `rules/`.

mod constants;
mod context;

use tenrace_ir::{Graph, Kind, Op, Replacement, SecondaryMap, Value};
use tenrace_tensor::{Error, Result};

pub use self::constants::{constant_value, gather_constants};
pub use self::context::Cx;
use crate::Options;
use crate::edit::constant_before;
use crate::effects::Effects;
use crate::executor::flat_functions;
use crate::fold::Folder;

include!(concat!(env!("OUT_DIR"), "/running.rs"));
include!(concat!(env!("OUT_DIR"), "/common.rs"));

/// Ops to look at. One that is waiting keeps its place, so the first visits are in program order.
#[derive(Default)]
struct Worklist {
    stack: Vec<Op>,
    waiting: SecondaryMap<Op, bool>,
}

impl Worklist {
    fn push(&mut self, op: Op) {
        if !std::mem::replace(&mut self.waiting[op], true) {
            self.stack.push(op);
        }
    }

    fn pop(&mut self) -> Option<Op> {
        self.stack.pop().inspect(|&op| self.waiting[op] = false)
    }

    /// Replaces `op`, and queues the ops that may now match a rule or be dead.
    fn replace(&mut self, graph: &mut Graph, op: Op, values: &[Value]) {
        graph.results(op).iter().flat_map(|&result| graph.uses(result)).for_each(|(user, _)| self.push(user));
        let mut inputs = graph.operands(op).to_vec();
        if !graph.regions(op).is_empty() {
            inputs.extend(graph.captures(op));
        }
        graph.replace(op, values);
        let unused = inputs.into_iter().filter(|&input| !graph.is_used(input));
        unused.filter_map(|input| graph.producer(input)).for_each(|producer| self.push(producer));
    }
}

/// The rules that tf-opt's canonical form has too.
pub fn common_rules(cx: &mut Cx, op: Op) -> Result<Option<Replacement>> {
    common(cx, op)
}

fn rules(cx: &mut Cx, op: Op) -> Result<Option<Replacement>> {
    match running(cx, op)? {
        None => common(cx, op),
        found => Ok(found),
    }
}

pub(crate) fn run(graph: &mut Graph, options: &Options) -> Result<()> {
    let folder = Folder::new(graph);
    rewrite_greedily(graph, options, rules, |graph, op| {
        crate::control::replacement(graph, op).or_else(|| {
            let is_kept = |&value: &Value| options.keep_large_weights && tenrace_lower::is_weights(graph, value);
            if graph.results(op).iter().any(is_kept) {
                return None;
            }
            let tensors = folder.fold(graph, op)?;
            Some(tensors.into_iter().map(|tensor| constant_before(graph, op, tensor)).collect())
        })
    })
}

/// Removes dead ops and replaces ops until nothing changes: by `rules`, or `otherwise` where none of them matches.
pub fn rewrite_greedily(
    graph: &mut Graph,
    options: &Options,
    rules: impl Fn(&mut Cx, Op) -> Result<Option<Replacement>>,
    otherwise: impl Fn(&mut Graph, Op) -> Option<Vec<Value>>,
) -> Result<()> {
    let policy = Policy { is_kept: |_, _| false, accept: keep_shapes };
    sweep(graph, options, &policy, rules, otherwise).map(drop)
}

/// What a [`sweep`] does besides applying rules.
pub struct Policy {
    /// Picks the ops that stay even when they are dead.
    pub is_kept: fn(&Graph, Op) -> bool,
    /// Is given an op, the values that a rule offers for its results, and the ops that the rule built. It settles the
    /// types of the new values, and says whether the replacement may be made.
    pub accept: fn(&mut Graph, Op, &[Value], &[Op]) -> bool,
}

/// Empties a worklist of every op. Says whether any was replaced.
pub fn sweep(
    graph: &mut Graph,
    options: &Options,
    policy: &Policy,
    rules: impl Fn(&mut Cx, Op) -> Result<Option<Replacement>>,
    otherwise: impl Fn(&mut Graph, Op) -> Option<Vec<Value>>,
) -> Result<bool> {
    let effects = Effects::new(graph);
    let mut worklist = Worklist::default();
    let mut changed = false;
    let is_dead = |graph: &Graph, op| effects.is_dead(graph, op) && !(policy.is_kept)(graph, op);
    for function in flat_functions(graph) {
        // Dead code goes first, so that none of it is folded.
        for op in graph.walk(graph.body(function)).into_iter().rev() {
            if is_dead(graph, op) { graph.erase(op) } else { worklist.push(op) }
        }
        while let Some(op) = worklist.pop() {
            if graph.is_erased(op) {
                continue;
            }
            if is_dead(graph, op) {
                worklist.replace(graph, op, &[]);
                continue;
            }
            let mut cx = Cx::new(graph, op, options.fast_math);
            let rewritten = rules(&mut cx, op)?;
            let rule = cx.rule.get();
            let made = cx.inserted().to_vec();
            let values = rewritten.map(|Replacement(values)| values);
            let values = values.filter(|values| (policy.accept)(graph, op, values, &made));
            rule.filter(|_| values.is_some()).into_iter().for_each(crate::trace::record);
            let values = values.or_else(|| otherwise(graph, op));
            if let Some(values) = values.filter(|values| values.len() == graph.results(op).len()) {
                let new = values.iter().filter_map(|&value| graph.producer(value));
                let constants = Vec::from_iter(new.filter(|&new| graph.kind(new) == Kind::TfConst));
                worklist.replace(graph, op, &values);
                made.into_iter().rev().chain(constants).for_each(|new| worklist.push(new));
                changed = true;
            }
        }
    }
    Ok(changed)
}

/// Gives the new values among `values` what was known of the shapes of the results that they replace.
fn keep_shapes(graph: &mut Graph, op: Op, values: &[Value], made: &[Op]) -> bool {
    for (old, &new) in graph.results(op).to_vec().into_iter().zip(values) {
        if graph.producer(new).is_some_and(|producer| made.contains(&producer)) {
            let known = tenrace_ir::shapes::refined(graph.ty(old), graph.ty(new).dims());
            graph.set_type(new, known);
        }
    }
    true
}
