//! Internal to tenrace: `tenrace opt`, with tf-opt's passes, and the tools that watch them.
//!
//! Loading and converting know nothing of this crate. Their passes have one mode and no string options. Where tf-opt's
//! pass of the same name does something else, it is built here from their public pieces.

mod check;
mod diagnostics;
mod export;
mod html;
mod inputs;
mod lite;
mod passes;
mod pipeline;
mod registry;
mod rules;
mod tfrt;

pub use check::{Answers, Verdict};
pub use diagnostics::{verify_diagnostics, with_caret};
pub use export::{write_graph_def, write_saved_model};
pub use html::{PassesPage, blocked_page, graph_page};
pub use inputs::TRIALS;
pub use pipeline::{parse_pipeline, run_named, split};
use registry::Settings;
pub use registry::{Pass, Step, passes};
pub use rules::{Rules, apply_rules};
pub use tenrace_passes::Options;
pub use tfrt::to_tf as raise_runtime_forms;
