//! The weights that layers ask for, before any is read.

use std::collections::BTreeMap;

use tenrace_ir::Value;
use tenrace_tensor::Tensor;

/// One step from a model or a layer to a layer inside it. Steps are ordered as Keras lists the layers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub order: usize,
    /// The Python attribute that holds the layer, or the list that it is in.
    pub attribute: &'static str,
    /// For a layer in a list, its class.
    pub class: Option<String>,
    pub name: String,
    pub is_trainable: bool,
    /// Layers with the same number are one.
    pub shared_id: Option<i64>,
}

/// The way from the outermost model to a layer.
pub type Owner = Vec<Step>;

#[derive(Clone, PartialEq)]
pub enum Role {
    Trainable,
    /// A weight that gradients do not change, such as a moving mean.
    Fixed,
    /// One like that which inference does not read, such as a count of samples.
    Unread,
    /// The weights of a lookup layer's tokens.
    IdfWeights,
    /// The tokens of a lookup layer, which are a text file. It may start with these special ones, which are left out.
    Vocabulary(Tensor),
}

pub struct Slot {
    /// What Keras calls it, for messages.
    pub name: &'static str,
    pub role: Role,
    /// It has the type that the weight must have, but for sizes that are not known.
    pub placeholder: Value,
}

/// The slots of each layer, in the order in which Keras makes its weights.
pub type Slots = BTreeMap<Owner, Vec<Slot>>;

/// The layer as a message names it.
pub fn describe(owner: &[Step]) -> String {
    format!("layer '{}'", Vec::from_iter(owner.iter().map(|step| step.name.as_str())).join("/"))
}
