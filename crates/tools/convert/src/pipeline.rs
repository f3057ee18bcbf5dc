//! The passes of a conversion, and their order.

use tenrace_passes::Pass;
use tenrace_passes::pipeline::{CANONICALIZE, CSE, INFER_SHAPES};

use crate::{control, export, legalize, lists, optimize, prepare, projections, sort, state, widen};

pub const LEGALIZE_STATE: Pass = Pass { name: "tfl-legalize-state", run: state::run };
pub const LOWER_LISTS: Pass = Pass { name: "tfl-lower-static-tensor-list", run: lists::run };
pub const EXPAND_CASES: Pass = Pass { name: "tfl-expand-cases", run: control::expand_cases };
pub const FIND_DILATIONS: Pass = Pass { name: "tfl-identify-dilated-conv", run: tenrace_passes::dilated::run };
pub const EXPAND_EINSUM: Pass = Pass { name: "tf-einsum", run: tenrace_passes::expand::einsum::run };
pub const PREPARE: Pass = Pass { name: "tfl-prepare-tf", run: prepare::run };
pub const PREPARE_WITH_ERF: Pass = Pass { name: "tfl-prepare-tf", run: prepare::run_with_erf };
pub const LEGALIZE: Pass = Pass { name: "tfl-legalize-tf", run: legalize::run };
pub const OPTIMIZE: Pass = Pass { name: "tfl-optimize", run: optimize::run };
pub const WIDEN: Pass = Pass { name: "tfl-widen-operands", run: widen::run };
pub const LEGALIZE_LOOPS: Pass = Pass { name: "tfl-legalize-tf-while", run: control::legalize_loops };
pub const HOIST_PROJECTIONS: Pass = Pass { name: "tfl-hoist-projections", run: projections::run };
pub const OUTLINE_BRANCHES: Pass = Pass { name: "tfl-outline-branches", run: control::outline_branches };
pub const OUTLINE_LOOPS: Pass = Pass { name: "tfl-while-loop-outline", run: control::outline_loops };
pub const PREPARE_EXPORT: Pass = Pass { name: "tfl-prepare-export", run: export::run };
pub const SORT: Pass = Pass { name: "tfl-partitioned-topological-sort", run: sort::run };

/// From what [`tenrace_passes::prepare`] leaves to builtins.
pub const PIPELINE: &[Pass] = &[
    LEGALIZE_STATE,
    LOWER_LISTS,
    EXPAND_CASES,
    FIND_DILATIONS,
    EXPAND_EINSUM,
    PREPARE,
    INFER_SHAPES,
    CANONICALIZE,
    // Folding has made constants and shapes that more rules wait for.
    EXPAND_EINSUM,
    PREPARE,
    LEGALIZE,
    CSE,
    OPTIMIZE,
    // What is left is an Erf that is part of no GELU, or has operands that its kernel does not take.
    WIDEN,
    PREPARE_WITH_ERF,
    LEGALIZE,
    LEGALIZE_LOOPS,
    OPTIMIZE,
    HOIST_PROJECTIONS,
    CSE,
];

/// From builtins to what a file can hold.
pub const FINISH: &[Pass] = &[CSE, OUTLINE_BRANCHES, OUTLINE_LOOPS, PREPARE_EXPORT, SORT];
