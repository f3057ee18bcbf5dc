//! Internal to tenrace: lowers TensorFlow's ops to the core, for operands of known shapes.
//!
//! Each op is a rule in `rules/FAMILY.rules`. What a rule cannot say is a helper in `ops/FAMILY.rs`: a method of
//! `Cx`, written in the vocabulary that all families share:
//!
//! - `cx`: the op being lowered, and the types of values;
//! - `arithmetic`: building ops, with broadcasting and literals; conversions, reductions and run-time checks;
//! - `formula`: long elementwise formulas, written with operators;
//! - `views`: axes, reshape, transpose, broadcast, slice and concatenate;
//! - `values`: operands whose values are needed now, such as shapes and axes;
//! - `spatial`: data formats, padding, and the elements under sliding windows;
//! - `loops`: loops of a fixed number of trips;
//! - `adjoint`: the gradient of whatever another helper builds.
//!
//! Whichever rule builds a product with constant weights, `narrow` may build it in fewer bits.

mod adjoint;
mod arithmetic;
mod control;
mod cx;
mod formula;
mod loops;
mod lowering;
mod narrow;
mod ops;
mod rules;
mod spatial;
mod support;
mod values;
mod views;
mod weights;

pub use control::{Contents, is_variable_op, may_lower};
pub use lowering::{Lowering, Stop, evaluate, result_types};
pub use narrow::{Narrowing, Precision, Precisions, ROUNDING_SUFFIX};
pub use ops::{all_reduce, may_lower_top_k};
pub use support::{has_rules, supports};
pub use weights::is_weights;

pub(crate) use cx::Cx;

/// What helpers return. `bail!`, `ensure!` and `?` turn an error into a [`Stop`].
pub(crate) type Result<T> = std::result::Result<T, Stop>;
