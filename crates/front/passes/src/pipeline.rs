//! The passes of loading, and their order.

use tenrace_ir::Graph;
use tenrace_tensor::Result;

use crate::{
    Options, Pass, canonicalize, control, cse, devices, dilated, executor, functionalize, inline, optimize, shapes,
    stabilize, symbols, transposes, variables, xla_meaning,
};

/// Makes an imported model ready to lower: each signature becomes a flat list of `tf` ops in program order.
pub fn prepare(graph: &mut Graph, options: &Options) -> Result<()> {
    crate::run(graph, PIPELINE, options)
}

pub const PRUNE: Pass = Pass { name: "tf-executor-graph-pruning", run: executor::prune };
pub const REMOVE_DEAD_SYMBOLS: Pass = Pass { name: "symbol-dce", run: symbols::remove_dead };
pub const FUNCTIONALIZE: Pass = Pass { name: "tf-functionalize-control-flow", run: functionalize::run };
pub const LIFT_ISLANDS: Pass = Pass { name: "tf-executor-to-functional-conversion", run: executor::to_functional };
pub const INLINE_DEVICES: Pass = Pass { name: "tf-inline-device-regions", run: devices::inline_regions };
pub const XLA_MEANING: Pass = Pass { name: "tenrace-xla-meaning", run: xla_meaning::run };
pub const INLINE: Pass = Pass { name: "inline", run: inline::run };
pub const FIND_IMMUTABLE: Pass = Pass { name: "tf-saved-model-optimize-global-tensors", run: variables::optimize };
pub const FREEZE: Pass = Pass { name: "tf-saved-model-freeze-global-tensors", run: variables::freeze };
pub const INFER_SHAPES: Pass = Pass { name: "tf-shape-inference", run: shapes::run };
pub const CANONICALIZE: Pass = Pass { name: "canonicalize", run: canonicalize::run };
pub const TO_REGIONS: Pass = Pass { name: "tf-functional-control-flow-to-regions", run: control::to_regions };
pub const DECOMPOSE_VARIABLES: Pass = Pass { name: "tenrace-decompose-variables", run: variables::decompose };
pub const CANCEL_TRANSPOSES: Pass = Pass { name: "tf-move-transposes", run: transposes::run };
pub const DILATE: Pass = Pass { name: "tenrace-dilate-sequences", run: dilated::run_on_sequences };
pub const NARROW_LOOPS: Pass = Pass { name: "tf-remove-unused-while-results", run: control::remove_unused_results };
pub const HOIST: Pass = Pass { name: "tf-hoist-loop-invariant", run: control::hoist_invariants };
pub const CSE: Pass = Pass { name: "cse", run: cse::run };
pub const FOLD_SCALES: Pass = Pass { name: "tf-optimize", run: optimize::run };
/// The pass that follows TensorFlow's optimiser. LiteRT has no such step, so a TFLite model loads without it.
pub const STABILIZE: Pass = Pass { name: "tf-stabilize-numerics", run: stabilize::run };

/// What [`prepare`] runs.
pub const PIPELINE: &[Pass] = &[
    PRUNE,
    REMOVE_DEAD_SYMBOLS,
    FUNCTIONALIZE,
    LIFT_ISLANDS,
    INLINE_DEVICES,
    XLA_MEANING,
    INLINE,
    STABILIZE,
    FIND_IMMUTABLE,
    FREEZE,
    INFER_SHAPES,
    CANONICALIZE,
    // A branch on a constant has become a call, and the branch not taken may have been a variable's only writer.
    TO_REGIONS,
    INLINE,
    FIND_IMMUTABLE,
    FREEZE,
    DECOMPOSE_VARIABLES,
    // Loops stop carrying what they never change, so the shapes and constants outside reach their bodies.
    CANONICALIZE,
    INFER_SHAPES,
    DILATE,
    CANCEL_TRANSPOSES,
    // Again, for the formulas that needless reshapes, transposes, loops and branches have hidden.
    STABILIZE,
    CANONICALIZE,
    NARROW_LOOPS,
    HOIST,
    CSE,
    FOLD_SCALES,
    REMOVE_DEAD_SYMBOLS,
];

/// The part of [`PIPELINE`] without which a model cannot run. What it leaves is the reference for all other passes.
pub const ESSENTIAL: &[Pass] = &[
    PRUNE,
    FUNCTIONALIZE,
    LIFT_ISLANDS,
    INLINE_DEVICES,
    XLA_MEANING,
    TO_REGIONS,
    INLINE,
    STABILIZE,
    DECOMPOSE_VARIABLES,
];

/// Whether [`PIPELINE`] turns every TensorFlow op of this kind into others.
pub fn rewrites(kind: tenrace_ir::Kind) -> bool {
    use tenrace_ir::Kind::*;
    let is_call = matches!(kind, TfPartitionedCall | TfStatefulPartitionedCall);
    let branches = matches!(kind, TfIf | TfStatelessIf | TfCase | TfStatelessCase | TfWhile | TfStatelessWhile);
    is_call || branches || variables::is_decomposed(kind)
}

/// What the order of [`PIPELINE`] must respect: the last run of the second pass comes after a run of the first.
pub const ORDERING: &[(Pass, Pass, &str)] = &[
    (PRUNE, LIFT_ISLANDS, "once lifted, a stray write would run"),
    (PRUNE, FUNCTIONALIZE, "a loop that nothing fetches would run"),
    (FUNCTIONALIZE, LIFT_ISLANDS, "only islands can be lifted"),
    (LIFT_ISLANDS, INLINE, "a graph cannot be inlined into an island"),
    (LIFT_ISLANDS, XLA_MEANING, "an island cannot lose its op"),
    (XLA_MEANING, INLINE, "only a call says that XLA compiles its callee"),
    (INLINE, FIND_IMMUTABLE, "variables that share a callee are judged together"),
    (FIND_IMMUTABLE, FREEZE, "only immutable ones freeze"),
    (FREEZE, CANONICALIZE, "weights fold only as constants"),
    (FREEZE, DECOMPOSE_VARIABLES, "only what is left needs a session"),
    (INFER_SHAPES, CANONICALIZE, "rules remove what shapes show to be idle"),
    (TO_REGIONS, INLINE, "the new regions only call their functions"),
    (CANONICALIZE, HOIST, "what a loop passes on unchanged must have become a capture"),
    (NARROW_LOOPS, CSE, "what only started a dropped value is dead"),
    (CANONICALIZE, INLINE, "a branch on a constant becomes a call"),
    (CANONICALIZE, DILATE, "paddings and crops must have become constants"),
    (CANONICALIZE, CANCEL_TRANSPOSES, "an Identity hides a transpose"),
    (CANCEL_TRANSPOSES, CANONICALIZE, "transposes of constants are left to be folded"),
    (CANCEL_TRANSPOSES, FOLD_SCALES, "a transpose hides a batch norm from its convolution"),
    (CANONICALIZE, FOLD_SCALES, "a spelled-out batch norm's scale must be one constant"),
    (INLINE, STABILIZE, "a formula may start in one function and end in another"),
    (STABILIZE, CANONICALIZE, "the ops of the formula as it was written are left dead"),
    (CSE, FOLD_SCALES, "twin layers should be merged before their weights are copied"),
];
