//! Gives the functions that were saved under `jit_compile` the meaning that XLA gives them.
//!
//! Some ops answer otherwise under XLA than in TensorFlow's own kernels:
//!
//! | op | under XLA |
//! | --- | --- |
//! | a gather or a slice | an index out of range is clamped |
//! | a scatter | an update out of range is dropped |
//! | a cast of a float to an integer | it saturates, and NaN becomes 0 |
//! | a stateless random op | it draws other numbers from the same seed |
//! | an assertion | it is not checked |
//!
//! The pass erases the assertions, and marks the others with [`keys::XLA_MEANING`] for whatever runs them. A function may
//! be called from outside XLA too, so the marks go on copies.

use std::collections::{BTreeMap, BTreeSet};

use tenrace_ir::{Attr, Effect, Graph, Kind, Mapping, Op, Place, keys};
use tenrace_tensor::{DType, Result};

use crate::Options;
use crate::symbols::{Symbols, is_call};

pub(crate) fn run(graph: &mut Graph, _: &Options) -> Result<()> {
    let is_compiled = |&op: &Op| is_call(graph, op) && graph.flag(op, keys::XLA_MUST_COMPILE);
    let mut pending = Vec::from_iter(graph.walk(graph.top()).into_iter().filter(is_compiled));
    let mut copies = Copies { symbols: graph.symbols(), names: BTreeMap::new() };
    while let Some(op) = pending.pop() {
        let mut new_ops = Vec::new();
        for name in Vec::from_iter(graph.references(op).into_iter().map(String::from)) {
            new_ops.extend(copies.make(graph, name));
        }
        graph.rename_references(op, &|name| copies.names.get(name).cloned());
        for op in new_ops {
            if graph.kind(op) == Kind::TfAssert {
                graph.erase(op);
            } else if differs(graph, op) {
                graph.attrs_mut(op).set(keys::XLA_MEANING.name, true);
            } else if !graph.references(op).is_empty() {
                pending.push(op);
            }
        }
    }
    Ok(())
}

struct Copies {
    symbols: Symbols,
    /// The name of the copy of each function.
    names: BTreeMap<String, String>,
}

impl Copies {
    /// Copies the function `name`, unless that has been done, and gives the new ops.
    fn make(&mut self, graph: &mut Graph, name: String) -> Vec<Op> {
        let function = self.symbols.get(&name).filter(|&&symbol| graph.kind(symbol) == Kind::FuncFunc);
        let Some(&function) = function.filter(|_| !self.names.contains_key(&name)) else { return Vec::new() };
        let mut new_name = format!("{name}_xla");
        while self.symbols.contains_key(&new_name) {
            new_name.push('_');
        }
        let copy = graph.copy_op(None, function, Place::After(function), &mut Mapping::new());
        let attrs = graph.attrs_mut(copy);
        attrs.set("sym_name", new_name.as_str());
        attrs.set("sym_visibility", Attr::from("private"));
        attrs.remove(keys::EXPORTED_NAMES.name);
        self.symbols.insert(new_name.clone(), copy);
        self.names.insert(name, new_name);
        graph.walk(graph.body(copy))
    }
}

fn differs(graph: &Graph, op: Op) -> bool {
    let name = graph.name(op);
    let has = |values: &[tenrace_ir::Value], test: fn(DType) -> bool| graph.ty(values[0]).dtype().is_some_and(test);
    match graph.kind(op) {
        Kind::TfCast => has(graph.operands(op), DType::is_float) && has(graph.results(op), DType::is_integer),
        Kind::TfSlice | Kind::TfStridedSlice | Kind::TfStatelessShuffle => true,
        // TensorFlow folds it with its own kernel, before XLA sees it.
        Kind::TfStatelessMultinomial => !follows_from_constants(graph, op),
        _ => ["Gather", "Scatter", "StatelessRandom", "StatelessTruncated"].iter().any(|family| {
            // A list's or a ragged tensor's op of such a name has no kernel of that kind.
            ["tf.", "tf.Resource", "tf.Tensor"].iter().any(|prefix| name.starts_with(&format!("{prefix}{family}")))
        }),
    }
}

fn follows_from_constants(graph: &Graph, op: Op) -> bool {
    let (mut pending, mut seen) = (vec![op], BTreeSet::new());
    while let Some(op) = pending.pop() {
        if graph.kind(op).info().effect != Effect::None {
            return false;
        }
        for &operand in graph.operands(op) {
            let Some(producer) = graph.producer(operand) else { return false };
            pending.extend(seen.insert(producer).then_some(producer));
        }
    }
    true
}
