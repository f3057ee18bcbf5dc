//! Internal to tenrace: converts TensorFlow graphs to TFLite, quantises them, and compares the results. It also
//! writes a signature as StableHLO, and [chooses](tune) the precision in which each layer of a model is to run.
//!
//! A loaded graph goes through [`pipeline::PIPELINE`], which leaves builtins with loops and branches still in place. That is what
//! the quantiser rewrites, as often as its search needs. [`pipeline::FINISH`] then makes of it what a file can hold.
//!
//! Each pass has one mode. The public modules hold the pieces from which `tfopt` builds TensorFlow's variants.

mod compare;
pub mod context;
pub mod control;
mod convert;
mod export;
pub mod legalize;
mod lists;
pub mod optimize;
pub mod pipeline;
mod prepare;
mod projections;
mod quantize;
mod search;
mod sort;
mod stablehlo;
mod state;
mod trials;
pub mod tune;
mod widen;

pub use compare::{Difference, Runner};
pub use convert::{Conversion, Converter, Progress};
pub use quantize::{Loss, Quantize, Scheme};
pub use stablehlo::{Export, Exported};
pub use trials::{Trial, samples};
