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
//! - `spatial`: data formats and padding.

mod arithmetic;
mod control;
mod cx;
mod formula;
mod lowering;
mod ops;
mod rules;
mod spatial;
mod support;
mod values;
mod views;

pub use control::{Contents, is_variable_op, may_lower};
pub use lowering::{Lowering, Stop, evaluate, result_types};
pub use ops::{all_reduce, may_lower_top_k};
pub use support::{has_rules, supports};

pub(crate) use cx::Cx;

/// What helpers return. `bail!`, `ensure!` and `?` turn an error into a [`Stop`].
pub(crate) type Result<T> = std::result::Result<T, Stop>;
