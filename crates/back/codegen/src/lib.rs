//! Internal to tenrace: kernel SSA, its optimiser, register allocation and the back ends.
//!
//! A [`Builder`] makes a [`Function`], [`compile`] turns it into position-independent [`Code`], and an [`Executable`]
//! maps code so that it can run. `docs/codegen.md` describes the steps between.
//!
//! To read the source in the order in which a function meets it, start with `ir` and `builder`. Then come `passes`,
//! which apply compiled rules through `rewrite`; the register allocator in `allocate`; and the assembler of one of the
//! back ends `amd64`, `arm64` and `armv7`. `wasm` needs no allocator. `verify` and `interpret` check the rest.

mod allocate;
mod amd64;
mod arm64;
mod armv7;
mod builder;
mod code;
mod evaluate;
mod interpret;
mod ir;
mod ops;
mod passes;
mod print;
mod rewrite;
mod target;
mod verify;
pub mod wasm;

use std::fmt;

pub use amd64::windows_entry;
pub use builder::{Builder, If, Loop};
pub use code::{Code, Executable, LoopReport};
pub use interpret::interpret;
pub use ir::{Function, Ty, Value, Width};
pub use ops::Kind;
pub use passes::{Dump, compile};
pub use target::{Feature, Isa, Target, Tuning};

/// Why there is no code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    fn new(message: String) -> Error {
        Error(message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
