//! Internal to tenrace: the core primitives, a builder that checks them, and the reference interpreter.

mod builder;
mod formula;
mod infer;
mod interpret;
mod interrupt;
mod multipliers;
pub mod open;
mod prim;
mod program;
pub mod rounding;
pub mod top_k;

pub use builder::{Block, Builder, Suspended};
pub use formula::Formula;
pub use interpret::{check_failure, evaluate, interpret};
pub use interrupt::{Interrupt, Watcher};
pub use multipliers::{ByteProducts, Multipliers};
pub use prim::{Combine, Prim};
pub use program::Program;
