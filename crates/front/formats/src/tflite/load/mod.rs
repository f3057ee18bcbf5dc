//! Makes a module of `tfl` ops fit to run: nearly all become `tf` ops, which the rest of tenrace knows.
//!
//! What stays is arithmetic on quantised integers, the recurrent ops, and the cases that LiteRT treats otherwise than
//! TensorFlow, such as non-max suppression. Every value then has a plain element type; a quantised op that stays lists
//! what its operands and its result stand for in the attribute `_quantization`.

mod context;
mod control;
mod custom;
mod departures;
mod quantized;
mod recurrent;

use tenrace_ir::{Dialect, Graph, Kind, Op, Replacement, Type, Value, keys};
use tenrace_tensor::{Error, Result};

use self::context::Cx;
use self::quantized::QUANTIZATION;

include!(concat!(env!("OUT_DIR"), "/rewrite.rs"));

fn is_lite(graph: &Graph, op: Op) -> bool {
    graph.dialect(op) == Dialect::Tfl
}

/// Applies `step` to each `tfl` op that is there now.
fn for_each(graph: &mut Graph, mut step: impl FnMut(&mut Graph, Op) -> Result<()>) -> Result<()> {
    for op in graph.walk(graph.top()) {
        if !graph.is_erased(op) && is_lite(graph, op) {
            step(graph, op).map_err(|error| error.within(graph.describe(op)))?;
        }
    }
    Ok(())
}

/// Replaces the `tfl` ops of a module. One that has none stays as it is.
pub fn to_tf(graph: &mut Graph) -> Result<()> {
    if !graph.walk(graph.top()).into_iter().any(|op| is_lite(graph, op)) {
        return Ok(());
    }
    let mut setup = control::Setup::default();
    for_each(graph, custom::adopt)?;
    for_each(graph, recurrent::make_state_explicit)?;
    for_each(graph, quantized::settle)?;
    for_each(graph, |graph, op| setup.replace(graph, op))?;
    for_each(graph, apply_rules)?;
    setup.finish(graph)?;
    forget_types(graph);
    graph.verify()
}

fn apply_rules(graph: &mut Graph, op: Op) -> Result<()> {
    if graph.attrs(op).get(QUANTIZATION).is_some() {
        return Ok(());
    }
    let mut cx = Cx::new(graph, op);
    if let Some(Replacement(values)) = rewrite(&mut cx, op)? {
        cx.replace(&values);
    }
    Ok(())
}

/// Leaves each value its stored type, and only signatures their declared shapes. A file's other shapes are those
/// of the inputs that it was converted for, and LiteRT works them out anew too.
fn forget_types(graph: &mut Graph) {
    let forget = |graph: &mut Graph, value: Value, keep_shape: bool| {
        let ty = graph.ty(value);
        if let (Type::Tensor(_), Some(dtype)) = (ty, ty.dtype()) {
            graph.set_type(value, Type::tensor(dtype, ty.dims().filter(|_| keep_shape).map(<[_]>::to_vec)));
        }
    };
    for op in graph.walk(graph.top()) {
        let is_private = graph.get(op, keys::SYM_VISIBILITY).as_deref() == Some("private");
        let keep_shape = matches!(graph.kind(op), Kind::FuncFunc | Kind::TfConst) && !is_private;
        let arguments = graph.regions(op).iter().flat_map(|&region| graph.arguments(region));
        for value in Vec::from_iter(graph.results(op).iter().chain(arguments).copied()) {
            forget(graph, value, keep_shape);
        }
    }
    for function in graph.functions() {
        if graph.last(graph.body(function)).is_some() {
            graph.update_function_type(function);
        }
    }
}
