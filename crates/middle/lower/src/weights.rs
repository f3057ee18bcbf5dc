//! Weights that stay as the file has them.
//!
//! A model may cast or dequantise its weights before it multiplies by them. Folding that would leave a second, wider copy
//! in memory. So such ops stay in the graph, and count as constants: they are lowered anew wherever their result is used,
//! and the compiler evaluates them as it packs the weights.

use tenrace_ir::{Graph, Kind, Op, Value};

/// Smaller tensors are simply folded.
const FEWEST_ELEMENTS: usize = 4097;
/// The most ops between a conversion and a layer.
const MOST_VIEWS: usize = 4;

/// Whether `value` is a large constant that is converted, and perhaps rearranged, only for layers to read.
pub fn is_weights(graph: &Graph, value: Value) -> bool {
    is_converted_constant(graph, value, MOST_VIEWS)
}

fn is_converted_constant(graph: &Graph, value: Value, views_left: usize) -> bool {
    let Some(op) = graph.producer(value) else { return false };
    if is_view(graph, op) {
        return views_left > 0 && is_converted_constant(graph, graph.operands(op)[0], views_left - 1);
    }
    let converts = matches!(graph.kind(op), Kind::TfCast | Kind::TflDequantize | Kind::TflBlockwiseDequantize);
    let is_large = |&source: &Value| {
        graph.constant(source).is_some_and(|tensor| tensor.len() >= FEWEST_ELEMENTS && tensor.dtype().is_plain())
    };
    converts
        && graph.operands(op).first().is_some_and(is_large)
        && others_are_constants(graph, op)
        && graph.ty(value).dtype().is_some_and(|dtype| dtype.is_float())
        && only_layers_read(graph, value, MOST_VIEWS)
}

fn is_view(graph: &Graph, op: Op) -> bool {
    let moves = matches!(graph.kind(op), Kind::TfIdentity | Kind::TfReshape | Kind::TfTranspose | Kind::TfExpandDims);
    moves && !graph.operands(op).is_empty() && graph.results(op).len() == 1 && others_are_constants(graph, op)
}

/// Whether all operands of `op` but the first are.
fn others_are_constants(graph: &Graph, op: Op) -> bool {
    graph.operands(op)[1..].iter().all(|&operand| graph.constant(operand).is_some())
}

fn only_layers_read(graph: &Graph, value: Value, views_left: usize) -> bool {
    graph.uses(value).all(|(user, place)| match graph.kind(user) {
        _ if is_view(graph, user) => views_left > 0 && only_layers_read(graph, graph.result(user), views_left - 1),
        Kind::TflLstmSteps | Kind::TflRnnSteps | Kind::TflSvdfStep => true,
        Kind::TfGatherV2 => place == 0,
        Kind::TfMatMul | Kind::TfBatchMatMulV2 | Kind::TfBatchMatMulV3 | Kind::TfEinsum => place == 1,
        Kind::TfConv2D | Kind::TfConv3D | Kind::TfConv2DBackpropInput => place == 1,
        _ => false,
    })
}
