//! Tests of the code generator: machine code against the interpreter, and the quality of the code.

mod allocation;
mod arm64;
mod atomics;
mod ops;
mod passes;
mod random;
mod run;
mod wasm;
