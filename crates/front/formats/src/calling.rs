//! How Python calls a model: which tensors of a signature the nested arguments and results of `model(...)` stand for.
//!
//! It is JSON in an attribute of the signature's function, and the Python package reads it. `f(x, training=False)`, which
//! takes a pair and gives a dictionary, has:
//!
//! ```text
//! {"parameters": [["x", {"tuple": [{"tensor": "x_0"}, {"tensor": "x_1"}]}], ["training", {"constant": false}]],
//!  "result": {"dict": {"y": {"tensor": "y"}}}}
//! ```

use serde_json::{Value as Json, json};

/// The name of that attribute.
pub const CALLING: &str = "tenrace.calling";
/// The name of a SavedModel's own function for `model(...)`, and the start of that of each signature made from it beside
/// the model's own.
pub const CALL: &str = "__call__";

/// A nested Python value, with a key of the signature for each tensor.
pub(crate) enum Nested {
    Tensor(String),
    /// A ragged or a sparse tensor, by the keys of its parts.
    Composite(Vec<String>),
    List(Vec<Nested>),
    Tuple(Vec<Nested>),
    Dict(Vec<(String, Nested)>),
    Constant(Json),
}

impl Nested {
    fn to_json(&self) -> Json {
        let all = |items: &[Nested]| Vec::from_iter(items.iter().map(Nested::to_json));
        match self {
            Nested::Tensor(key) => json!({"tensor": key}),
            Nested::Composite(keys) => json!({"composite": keys}),
            Nested::List(items) => json!({"list": all(items)}),
            Nested::Tuple(items) => json!({"tuple": all(items)}),
            Nested::Dict(entries) => {
                json!({"dict": Json::from_iter(entries.iter().map(|(key, it)| (key, it.to_json())))})
            }
            Nested::Constant(value) => json!({"constant": value}),
        }
    }
}

pub(crate) fn describe(parameters: &[(String, Nested)], result: &Nested) -> String {
    let parameters = Vec::from_iter(parameters.iter().map(|(name, value)| json!([name, value.to_json()])));
    json!({"parameters": parameters, "result": result.to_json()}).to_string()
}
