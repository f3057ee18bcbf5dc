//! The fourth step: writes kernels as SSA. Nothing here knows an instruction set: a `Target` gives widths and counts.
//!
//! A kernel is `fn(operands: *const *mut u8, begin: usize, end: usize)`, and does the tasks `begin..end`.
//! One with buffers for each thread also takes the number of its thread, which every caller passes.
//! There is one generator for each kind of [`Kernel`]. They run the loops, and leave the expressions to `evaluate`.

mod bands;
mod blocks;
mod bundle;
mod conversions;
pub mod copy;
pub mod describe;
mod elements;
mod elementwise;
mod epilogue;
mod evaluate;
mod loops;
mod masks;
mod math;
pub mod peak;
mod prefetch;
mod products;
pub mod spec;
mod tasks;
mod tile;
mod winograd;

use tenrace_codegen::{Function, Target, Ty};
use tenrace_tensor::{Error, ErrorKind};

pub use self::bundle::{Bundle, CodeBuilder};
use self::evaluate::Context;
use self::spec::Spec;
pub use self::tasks::Launch;
use self::tasks::TaskRange;
use crate::schedule::kernel::Kernel;

/// The function for `spec`, and how to call it.
pub fn kernel(spec: &Spec, target: &Target) -> (Function, Launch) {
    let parameters = if spec.has_buffers_per_thread() { 4 } else { 3 };
    let code = CodeBuilder::new(&describe::name(&spec.kernel), target, &[Ty::Ptr; 4][..parameters]);
    let [table, begin, end] = code.params();
    let tasks = TaskRange::between(begin, end);
    let load_operand = |index: usize| table.plus((index * target.pointer_bytes()) as i64).map(|b, at| b.load_ptr(at));
    let operands: Vec<Bundle> = (0..spec.written.len()).map(load_operand).collect();
    let sizes = if spec.kernel.is_open() { operands.last().copied() } else { None };

    // A load that a guard or the edge of a tile protects must stay where it is.
    let may_hoist =
        matches!(&spec.kernel, Kernel::Loops { nests, .. } if nests.iter().all(|nest| nest.guards.is_empty()));
    let stable: Vec<bool> = spec.written.iter().map(|&written| may_hoist && !written).collect();
    let context = Context { code: &code, target, operands: &operands, stable: &stable, sizes, band: None };

    let launch = match &spec.kernel {
        Kernel::Loops { nests, shared } => loops::emit(context, nests, *shared, tasks),
        Kernel::Bands(bands) => bands::emit(context, bands, tasks, code.one(|b| b.param(3))),
        Kernel::Relayout(relayout) => copy::relayout(context, relayout, tasks),
        Kernel::Tiles(nest, tiling) => tile::emit(context, nest, tiling, tasks),
        Kernel::InputTransform(transform) => winograd::input::emit(context, transform, tasks),
        Kernel::OutputTransform(transform) => winograd::output::emit(context, transform, tasks),
    };
    (code.finish(), launch)
}

/// An error of the code generator, as this crate reports it.
pub fn codegen_error(error: tenrace_codegen::Error) -> Error {
    Error::new(ErrorKind::Unsupported, format!("cannot generate code: {error}"))
}
