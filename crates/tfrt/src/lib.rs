//! Internal to tenrace: the passes of TensorFlow's TFRT and MLRT runtimes.

mod graph;

use tenrace_passes::Pass;

pub use graph::PASSES as GRAPH_PASSES;

/// The passes that lower to the runtimes' own dialects.
pub const PASSES: &[Pass] = &[];
