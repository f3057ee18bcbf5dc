//! A typed key for each attribute, so that a misspelt name or a wrong type does not compile.
//!
//! The keys are generated from the rows: `strides: ints` gives [`STRIDES`], and `graph.get(op, keys::STRIDES)` is an
//! `Option<Vec<i64>>`. Where rows give one name several types, each key ends in its type, as [`OFFSET_INT`] does.

use tenrace_tensor::{DType, Tensor};

use crate::{Graph, Op, Type};

/// The name of an attribute, and how to read it as a `T`.
pub struct Key<T> {
    pub name: &'static str,
    read: fn(&Graph, Op, usize, &str) -> Option<T>,
}

impl<T> Key<T> {
    const fn new(name: &'static str, read: fn(&Graph, Op, usize, &str) -> Option<T>) -> Key<T> {
        Key { name, read }
    }
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Key<T> {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl Graph {
    /// An attribute of `op`, or the default in its row. `None` if there is neither, or if it has another type.
    pub fn get<T>(&self, op: Op, key: Key<T>) -> Option<T> {
        (key.read)(self, op, 0, key.name)
    }

    /// A boolean attribute, or its default; `false` if the op has neither.
    pub fn flag(&self, op: Op, key: Key<bool>) -> bool {
        self.get(op, key) == Some(true)
    }
}

include!(concat!(env!("OUT_DIR"), "/keys.rs"));

// Rows call these attributes `derived`, which states no type.
pub const IS_STATELESS: Key<bool> = Key::new("is_stateless", Graph::attr_bool);
pub const N: Key<i64> = Key::new("N", Graph::attr_int);
pub const NCONTEXT_SPARSE: Key<i64> = Key::new("Ncontext_sparse", Graph::attr_int);
pub const NFEATURE_LIST_SPARSE: Key<i64> = Key::new("Nfeature_list_sparse", Graph::attr_int);

// No row lists these, since any op may have them.
pub const DEVICE: Key<String> = Key::new("device", Graph::attr_str);
pub const EXPORTED_NAMES: Key<Vec<String>> = Key::new("tf_saved_model.exported_names", Graph::attr_strs);
pub const NOINLINE: Key<bool> = Key::new("tf._noinline", Graph::attr_bool);
/// Marks an op of a function that TensorFlow compiles with XLA, where XLA gives it another meaning.
pub const XLA_MEANING: Key<bool> = Key::new("_xla_meaning", Graph::attr_bool);
pub const XLA_MUST_COMPILE: Key<bool> = Key::new("_XlaMustCompile", Graph::attr_bool);
