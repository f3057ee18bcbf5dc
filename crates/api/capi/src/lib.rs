//! The C API, over the public Rust API. As a Rust crate it is internal: the interface is `include/tenrace.h`, which is
//! generated from these sources, doc comments included.
//!
//! Handles cross the boundary as `Option<&T>` and `Option<Box<T>>`, which have the layout of pointers, so the compiler
//! makes us check for null. Only arrays and strings need `unsafe` blocks. No struct's layout and no Rust enum is part
//! of the interface, so that it can grow.

// Exporting an unmangled name counts as unsafe code.
#![allow(unsafe_code)]

mod call;
mod dtype;
mod error;
mod model;
mod op;
mod options;
mod pointers;
mod signature;
mod tensor;
mod variables;

use std::ffi::c_char;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tenrace_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
