//! Internal to tenrace: runs a model's signatures, specialised on the shapes that they are called with.
//!
//! Three things stay apart. A [`Module`] is what was loaded, and never changes. A [`Session`] adds the state that
//! calls change. A [`Call`] is what one call needs while it runs.
//!
//! A model goes through these steps, each of which has a module that explains it.
//!
//! 1. `load` imports it, and `pipeline` runs the passes that leave a graph of `tf` ops.
//! 2. `link` binds each function's arguments to the model's variables and assets.
//! 3. `planner` turns each region into a [`Routine`], which is a list of *pieces*. A piece is either a *host op*, which
//!    plain Rust executes, or a *segment*: consecutive ops that can be lowered to primitives.
//! 4. When a call reaches a segment, `segment` compiles it for the shapes at hand into one or more *stages*. `stage`
//!    says when a later call can use a stage again. Where shapes keep changing, `open` makes one stage for them all.
//!
//! Three things can run side by side: the independent pieces of one call (`streams`), the parts of one call's batch
//! (`replicas`), and many calls joined into one ([`batching`]).

pub mod batching;
mod blame;
mod cache;
mod callbacks;
mod checkpoints;
mod control;
#[cfg(test)]
mod coverage;
mod datasets;
mod device;
mod engine;
mod features;
mod files;
mod forests;
mod frame;
mod host;
mod initial;
mod learned;
mod link;
mod lists;
mod load;
mod missing;
mod module;
mod open;
mod options;
mod pipeline;
mod planner;
pub mod precision;
mod random;
mod replicas;
mod report;
mod routine;
mod schedule;
mod segment;
mod serialized;
mod session;
mod signature;
mod stage;
mod state;
mod streams;
mod survey;
mod tables;
#[cfg(test)]
mod tests;
mod turn;
mod update;
mod variables;
mod variant;

pub use callbacks::{Callback, Callbacks};
pub use device::{Transfers, check_device};
pub use engine::Call;
pub use files::confine_text_assets;
pub use host::HostOp;
pub use initial::Initial;
pub use missing::Missing;
pub use module::Module;
pub use options::{ApplyRules, Options};
pub use planner::Planner;
pub use routine::Routine;
pub use session::Session;
pub use signature::{Signature, Spec};
pub use state::{State, Variable};
pub use survey::{Inspection, Survey};
pub use tenrace_cpu::StepTime;
pub use tenrace_pool::Pool;
pub use tenrace_prims::{Interrupt, Watcher};
pub use variant::Variant;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks data that every update leaves whole, so that a panic in one call does not fail all later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
