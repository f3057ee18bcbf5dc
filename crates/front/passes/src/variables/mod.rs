//! A SavedModel's variables: finding those that nothing writes, and turning them into constants.

mod decompose;
mod freeze;
mod handles;
mod optimizers;

use rustc_hash::{FxHashMap, FxHashSet};
use tenrace_ir::{Attr, Graph, Kind, Op};
use tenrace_tensor::{Result, Tensor};

pub(crate) use self::decompose::{decompose, is_decomposed};
pub(crate) use self::freeze::freeze;
pub use self::freeze::is_mutable;
pub use self::handles::is_handle;
use self::handles::{bound_input, classes};
use crate::Options;

/// The `tf_saved_model.global_tensor` ops.
pub fn globals(graph: &Graph) -> Vec<Op> {
    graph.ops(graph.top()).filter(|&op| graph.kind(op) == Kind::TfSavedModelGlobalTensor).collect()
}

fn initial_value(graph: &Graph, global: Op) -> Option<&Tensor> {
    graph.attrs(global).get("value")?.as_tensor()
}

/// Whether a client can reach the variable by name, and so write it.
fn is_exported(graph: &Graph, global: Op) -> bool {
    graph.attrs(global).get("tf_saved_model.exported_names").and_then(Attr::as_array).is_some_and(|n| !n.is_empty())
}

/// Makes the variables that nothing writes immutable, and removes those that nothing uses.
pub(crate) fn optimize(graph: &mut Graph, _: &Options) -> Result<()> {
    remove_unused_bindings(graph);
    let classes = classes(graph);
    let mut pending = globals(graph);
    pending.retain(|&global| is_exported(graph, global) || initial_value(graph, global).is_none());
    let mut classes_of: FxHashMap<Op, Vec<usize>> = FxHashMap::default();
    for (index, class) in classes.iter().enumerate() {
        class.globals.iter().for_each(|&global| classes_of.entry(global).or_default().push(index));
        if class.obstacle.is_some() {
            pending.extend(&class.globals);
        }
    }
    // A variable that stays needs its handles, and so do the others that flow through them.
    let (mut stays, mut visited) = (FxHashSet::default(), FxHashSet::default());
    while let Some(global) = pending.pop() {
        if stays.insert(global) {
            let indices = classes_of.get(&global).into_iter().flatten().filter(|&&index| visited.insert(index));
            pending.extend(indices.flat_map(|&index| &classes[index].globals));
        }
    }
    for global in globals(graph).into_iter().filter(|global| !stays.contains(global)) {
        graph.attrs_mut(global).remove("is_mutable");
    }
    remove_unused_globals(graph);
    Ok(())
}

fn remove_unused_bindings(graph: &mut Graph) {
    let symbols = graph.symbols();
    let called: FxHashSet<Op> = (graph.functions().into_iter().flat_map(|function| graph.walk(graph.body(function))))
        .flat_map(|op| graph.references(op))
        .filter_map(|name| symbols.get(name).copied())
        .collect();
    for function in graph.functions().into_iter().filter(|function| !called.contains(function)) {
        let arguments = graph.arguments(graph.body(function)).iter().enumerate();
        let keep = Vec::from_iter(
            arguments.map(|(i, &value)| graph.is_used(value) || bound_input(graph, &symbols, function, i).is_none()),
        );
        if keep.contains(&false) {
            graph.retain_function_arguments(function, |index| keep[index]);
        }
    }
}

fn remove_unused_globals(graph: &mut Graph) {
    let used: FxHashSet<&str> = graph.walk(graph.top()).into_iter().flat_map(|op| graph.references(op)).collect();
    let mut unused = globals(graph);
    unused.retain(|&op| !is_exported(graph, op) && !graph.symbol_name(op).is_some_and(|name| used.contains(name)));
    unused.into_iter().for_each(|global| graph.erase(global));
}
