//! tf-opt's passes over TensorFlow graphs.
//!
//! Where loading has a pass of the same name, an option such as `for-running` or `flatten` asks for that one.

mod buffers;
mod canonical;
mod control;
mod devices;
mod einsum;
mod executor;
mod freeze;
mod fusion;
mod inline;
mod layout;
mod lower;
mod optimize;
mod promote;
mod shapes;
mod transposes;

use tenrace_ir::{Graph, Kind, NewOp, Op, Type, Value};
use tenrace_passes::edit::insert_before;
use tenrace_passes::pipeline::{
    CSE, DECOMPOSE_VARIABLES, DILATE, FIND_IMMUTABLE, FUNCTIONALIZE, INLINE_DEVICES, REMOVE_DEAD_SYMBOLS, STABILIZE,
    XLA_MEANING,
};

use crate::registry::{OFF, ON, Pass};

pub(crate) const PASSES: &[Pass] = &[
    Pass { name: "canonicalize", options: &[("for-running", OFF), ("test-convergence", OFF)], run: canonical::run },
    Pass {
        name: "inline",
        options: &[("default-pipeline", &["canonicalize", ""]), ("flatten", OFF)],
        run: inline::run,
    },
    Pass { name: "test-tf-lower-tf", options: &[], run: lower::run },
    Pass { name: "tf-broadcast-fold", options: &[], run: canonical::fold_broadcasts },
    Pass { name: "tf-device-cluster-formation", options: &[], run: devices::form_clusters },
    Pass { name: "tf-device-cluster-outlining", options: &[], run: devices::outline_clusters },
    Pass { name: "tf-device-launch-outlining", options: &[], run: devices::outline_launches },
    Pass { name: "tf-einsum", options: &[("sums", OFF)], run: einsum::run },
    Pass { name: "tf-executor-break-up-islands", options: &[], run: executor::break_up },
    Pass { name: "tf-executor-graph-pruning", options: &[("only-fetched", OFF)], run: executor::prune },
    Pass { name: "tf-executor-island-coarsening", options: &[], run: executor::coarsen },
    Pass {
        name: "tf-executor-to-functional-conversion",
        options: &[("keep-control-flow", OFF)],
        run: executor::to_functional,
    },
    Pass {
        name: "tf-functional-control-flow-to-regions",
        options: &[("allow-passthrough-args", OFF), ("flatten", OFF)],
        run: control::regions::run,
    },
    Pass { name: "tf-functional-to-executor-conversion", options: &[], run: executor::from_functional },
    Pass { name: "tf-fused-kernel-matcher", options: &[], run: fusion::contractions },
    Pass { name: "tf-gpu-op-fusion", options: &[], run: fusion::batch_norms },
    Pass { name: "tf-hoist-loop-invariant", options: &[("only-safe", OFF)], run: control::hoist::run },
    Pass { name: "tf-layout-assignment", options: &[("force-data-format", &["", "NHWC", "NCHW"])], run: layout::run },
    Pass {
        name: "tf-move-transposes",
        options: &[("direction", &["begin", "end"]), ("fold-transpose-in-ops", ON), ("only-to-cancel", OFF)],
        run: transposes::run,
    },
    Pass { name: "tf-optimize", options: &[("all-weights", OFF)], run: optimize::run },
    Pass { name: "tf-promote-resources-to-args", options: &[("functions", &["main", "*"])], run: promote::promote },
    Pass { name: "tf-region-control-flow-to-functional", options: &[], run: control::to_functions },
    Pass { name: "tf-remove-unused-while-results", options: &[("chains", OFF)], run: control::unused::run },
    Pass { name: "tf-saved-model-freeze-global-tensors", options: &[("allow-mutable-tensors", OFF)], run: freeze::run },
    Pass {
        name: "tf-shape-inference",
        options: &[("for-running", OFF), ("max-iterations", &["10", "*"]), ("input-arg-shapes", &["", "*"])],
        run: shapes::run,
    },
    Pass { name: "tf-tensor-array-ops-decomposition", options: &[], run: buffers::arrays::run },
    Pass { name: "tf-tensor-list-ops-decomposition", options: &[], run: buffers::lists::run },
    // These are the passes of loading, as they are.
    Pass { name: CSE.name, options: &[], run: |graph, settings| settings.run(CSE, graph) },
    Pass {
        name: DECOMPOSE_VARIABLES.name,
        options: &[],
        run: |graph, settings| settings.run(DECOMPOSE_VARIABLES, graph),
    },
    Pass { name: XLA_MEANING.name, options: &[], run: |graph, settings| settings.run(XLA_MEANING, graph) },
    Pass { name: DILATE.name, options: &[], run: |graph, settings| settings.run(DILATE, graph) },
    Pass { name: FIND_IMMUTABLE.name, options: &[], run: |graph, settings| settings.run(FIND_IMMUTABLE, graph) },
    Pass { name: FUNCTIONALIZE.name, options: &[], run: |graph, settings| settings.run(FUNCTIONALIZE, graph) },
    Pass { name: INLINE_DEVICES.name, options: &[], run: |graph, settings| settings.run(INLINE_DEVICES, graph) },
    Pass {
        name: REMOVE_DEAD_SYMBOLS.name,
        options: &[],
        run: |graph, settings| settings.run(REMOVE_DEAD_SYMBOLS, graph),
    },
    Pass { name: STABILIZE.name, options: &[], run: |graph, settings| settings.run(STABILIZE, graph) },
];

/// `value` with the type `ty`. Loading never needs such a cast, but tf-opt keeps every declared type.
fn cast_before(graph: &mut Graph, op: Op, value: Value, ty: Type) -> Value {
    if *graph.ty(value) == ty {
        return value;
    }
    insert_before(graph, op, NewOp::new(Kind::TfCast, &[value], vec![ty]).attr("Truncate", false))
}
