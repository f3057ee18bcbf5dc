//! Products and convolutions in fewer bits than float32: where the model stores its weights so, or its user asks.
//!
//! Every `core.dot` and `core.conv` with constant weights is offered to this module as it is built, whichever op of the
//! model it comes from. If it is to be narrow, it is built otherwise. With int8, a product `y = x w` becomes:
//!
//! ```text
//! q = round(x / step) + zero            each row of x has its own step and zero, found as it comes
//! v = round(w / scale)                  each column of w has its own scale
//! y = (q v - zero Σ v) step scale       the sums are of integers
//! ```
//!
//! `v` is not computed here. It is a formula over `w`, which the compiler evaluates as it packs the weights. Only the
//! scales and the sums `Σ v` are, once for a model.
//!
//! `layers` sees the operands as matrices, `levels` finds or makes integer weights, and `activations` rounds `x`.

mod activations;
mod layers;
mod levels;
mod tables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use tenrace_ir::{Region, Value};
use tenrace_prims::Multipliers;

pub(crate) use self::activations::Rounding;
pub(crate) use self::levels::StoredWeights;
use self::tables::TableCache;

/// The ops that round a layer's activations have the layer's name with this after it.
pub const ROUNDING_SUFFIX: &str = "/Rounding";

/// In how few bits a layer multiplies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Precision {
    /// As the model has it.
    #[default]
    Float32,
    Bfloat16,
    /// Weights and activations in as many of 16 bits as keep their sums within 32, which is 11 to 14 each.
    Int16,
    /// Weights of 8 bits, with a scale for each output. Activations are rounded to 8 bits as they come.
    Int8,
    /// Weights of 4 bits, with a scale for each block of 32. Activations are as for `Int8`.
    Int4,
}

impl Precision {
    pub const ALL: [Precision; 5] =
        [Precision::Float32, Precision::Bfloat16, Precision::Int16, Precision::Int8, Precision::Int4];

    pub fn name(self) -> &'static str {
        match self {
            Precision::Float32 => "float32",
            Precision::Bfloat16 => "bfloat16",
            Precision::Int16 => "int16",
            Precision::Int8 => "int8",
            Precision::Int4 => "int4",
        }
    }

    pub fn from_name(name: &str) -> Option<Precision> {
        Precision::ALL.into_iter().find(|precision| precision.name() == name)
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The precision of each layer. A *layer* is all the products with constant weights that come from nodes of one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Precisions {
    pub by_layer: BTreeMap<String, Precision>,
    /// For the layers that are not named.
    pub others: Precision,
}

impl Precisions {
    pub fn everywhere(precision: Precision) -> Precisions {
        Precisions { by_layer: BTreeMap::new(), others: precision }
    }

    pub fn of(&self, layer: &str) -> Precision {
        self.by_layer.get(layer).copied().unwrap_or(self.others)
    }
}

/// What all the lowerings of one model share.
pub struct Narrowing {
    precisions: Precisions,
    multipliers: Multipliers,
    tables: TableCache,
    /// The bytes of the weights of each layer that has been lowered, and that could be narrower than the model has it.
    layers: Mutex<BTreeMap<Arc<str>, usize>>,
}

impl Narrowing {
    pub fn new(precisions: Precisions, multipliers: Multipliers) -> Narrowing {
        Narrowing { precisions, multipliers, tables: TableCache::default(), layers: Mutex::default() }
    }

    pub fn precisions(&self) -> &Precisions {
        &self.precisions
    }

    /// The layers so far to which a precision can apply, each with the bytes that its weights take in the one it has.
    pub fn layers(&self) -> BTreeMap<Arc<str>, usize> {
        self.layers.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn note_layer(&self, layer: Arc<str>, bytes: usize) {
        self.layers.lock().unwrap_or_else(PoisonError::into_inner).insert(layer, bytes);
    }
}

/// What one lowering knows of values that stand for integers, or that are to.
#[derive(Default)]
pub(crate) struct Origins {
    /// The activations that the model rounds to 8 bits.
    pub rounded: HashMap<Value, Rounding>,
    /// The weights that it stores as integers.
    pub stored: HashMap<Value, StoredWeights>,
    /// The bodies of loops. A product in one may yet be moved ahead of its loop, and done for all steps at once.
    pub loop_bodies: HashSet<Region>,
    /// The products there that are left wide until that is known.
    pub deferred: HashSet<Value>,
}
