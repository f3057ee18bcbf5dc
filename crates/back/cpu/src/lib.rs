//! Internal to tenrace: compiles programs of primitives to plans of generated kernels. `docs/cpu.md` is the guide.
//!
//! A program goes through five steps:
//!
//! 1. `nodes` rewrites each primitive as maps, views and folds over flat values.
//! 2. `nests` fuses nodes into groups, and writes each group as a loop nest.
//! 3. `schedule` decides how each nest runs (tiles, vectors, tasks, pipelines) and where each value lies in memory.
//! 4. `emit` writes each scheduled kernel as SSA, which `jit` compiles and calls.
//! 5. `plan` lists the kernels, the weights and the steps, as plain data.
//!
//! A plan then goes one of two ways. [`Compiler`] loads it into this process, where `run` calls it. `object` writes it
//! as [`Sections`] of code and data that run on their own.
//!
//! A module imports only modules that are declared above it here. Nothing after `schedule` sees a node, and nothing
//! after `emit` sees a loop nest. `tests/cpu/layers.rs` holds the sources to these three rules.

// Shared by all steps.
mod affine;

mod arithmetic;

mod buffer;

mod memory;

mod winograd;

// The steps.
mod nodes;

mod nests;

mod schedule;

mod emit;

mod jit;

mod plan;

// What becomes of a plan.
mod run;

mod compiler;

mod object;

pub use arithmetic::multipliers;
pub use compiler::{Compiler, Options};
pub use jit::Emulator;
pub use object::Sections;
pub use run::{LoadedPlan, StepTime};

/// Whether code is generated for this CPU.
pub fn has_back_end() -> bool {
    matches!(tenrace_codegen::Target::host(), Ok(Some(_)))
}
