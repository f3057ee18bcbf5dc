//! Runs TensorFlow models by compiling them to machine code.
//!
//! ```
//! use tenrace::{Model, Tensor};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let model = Model::load("examples/iris")?;
//! let flowers = Tensor::new(&[1, 4], &[5.1f32, 3.5, 1.4, 0.2])?;
//! let outputs = model.signature("serving_default")?.call([("flowers", flowers)])?;
//! assert!(outputs["setosa"].values::<f32>()?[0] > 0.99);
//! # Ok::<(), tenrace::Error>(())
//! ```
//!
//! A signature is compiled when it is first called with a set of input shapes, so that call is the slow one.
//! [`Compilation`] compiles one ahead of time instead, to code that needs no tenrace to run.
//!
//! The default feature `cli` builds the whole `tenrace` command. A program that only runs models can turn it off, and
//! name the parts that it needs: `devices` for [`Options::device`], and `tfopt` for [`Options::rules`] and to load
//! MLIR in TFRT's dialects.

#![deny(missing_docs)]

mod call;
#[cfg(feature = "command")]
#[doc(hidden)]
pub mod cli;
mod compile;
mod error;
mod model;
mod options;
mod tensor;

pub use call::{CallOptions, Cancellation};
pub use compile::{Compilation, Sizes};
pub use error::{Error, ErrorKind, Result};
pub use model::{Model, Signature, TensorSpec};
pub use options::{OpError, Options};
pub use tensor::{DType, Element, Tensor};
