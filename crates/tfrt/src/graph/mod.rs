//! Passes that prepare `tf` ops for a runtime.

use tenrace_passes::Pass;

/// The passes whose input is `tf` ops.
pub const PASSES: &[Pass] = &[];
