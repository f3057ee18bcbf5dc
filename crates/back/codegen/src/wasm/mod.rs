//! The back end for WebAssembly with SIMD.
//!
//! An engine compiles the module again, and allocates registers as it does. So here each value simply has a local, and
//! the loops and conditionals of kernel SSA are WebAssembly's own. The address of a function is its place in the module's
//! table. All functions have one type, so that any of them can be called through that.

mod encode;
mod lower;
mod module;

pub(crate) use encode::generate;
pub(crate) use lower::select_wasm as select;
pub use module::Module;

/// Every function takes so many `i64`, and gives one.
const PARAMETERS: usize = 6;

/// No buffer may lie below this address, and no access has a larger offset.
///
/// A kernel's sums of addresses wrap round, but an access traps if adding its offset does. So `load(x + 16)` may become
/// `load(x)` with the offset 16 only if `x` is not negative, which this ensures.
pub const LOWEST_ADDRESS: usize = 1 << 20;
