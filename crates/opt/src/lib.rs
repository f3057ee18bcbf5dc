//! Internal to tenrace: pipelines of any passes, and the tools that watch them.

mod check;
mod diagnostics;
mod inputs;
mod pipeline;

pub use check::{Answers, Verdict};
pub use diagnostics::{verify_diagnostics, with_caret};
pub use pipeline::{flatten, passes, split};
pub use tenrace_passes::{Options, Step};
