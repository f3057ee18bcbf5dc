//! An architecture as layers and their calls, the same for every version of Keras.
//!
//! A functional model lists its layers, and for each the arguments of each *call* of it. A tensor among those is named by
//! the layer that gave it, the number of that call, and its place among that call's results. The two versions write
//! `add([a, b])` so:
//!
//! ```text
//! Keras 2   [["a", 0, 0, {}], ["b", 0, 0, {}]]
//! Keras 3   {"args": [[{"class_name": "__keras_tensor__", "config": {"keras_history": ["a", 0, 0]}}, ...]], "kwargs": {}}
//! ```

use std::collections::HashMap;

use serde_json::{Map, Value as Json};
use tenrace_tensor::{Error, Result, bail, ensure};

use super::{json, layers};

/// Nested arguments or results, with a `T` for each tensor.
#[derive(Clone)]
pub enum Tree<T> {
    Tensor(T),
    /// What has no tensor in it.
    Plain(Json),
    List(Vec<Tree<T>>),
    Dict(Vec<(String, Tree<T>)>),
}

impl<T> Tree<T> {
    /// In the order in which they are written.
    pub fn tensors(&self) -> Vec<&T> {
        match self {
            Tree::Tensor(tensor) => vec![tensor],
            Tree::Plain(_) => Vec::new(),
            Tree::List(items) => items.iter().flat_map(Tree::tensors).collect(),
            Tree::Dict(fields) => fields.iter().flat_map(|(_, field)| field.tensors()).collect(),
        }
    }

    pub fn map<U>(&self, change: &mut impl FnMut(&T) -> Result<U>) -> Result<Tree<U>> {
        Ok(match self {
            Tree::Tensor(tensor) => Tree::Tensor(change(tensor)?),
            Tree::Plain(json) => Tree::Plain(json.clone()),
            Tree::List(items) => Tree::List(items.iter().map(|item| item.map(change)).collect::<Result<_>>()?),
            Tree::Dict(fields) => Tree::Dict(
                fields.iter().map(|(key, field)| Ok((key.clone(), field.map(change)?))).collect::<Result<_>>()?,
            ),
        })
    }

    /// `tensor` says what a part stands for, unless it is only a container. The keys of a dictionary are sorted, as Keras
    /// has them when it flattens one.
    fn read(json: &Json, tensor: &impl Fn(&Json) -> Option<Tree<T>>) -> Tree<T> {
        let tree = tensor(json).unwrap_or_else(|| match json {
            Json::Array(items) => Tree::List(items.iter().map(|item| Tree::read(item, tensor)).collect()),
            Json::Object(fields) => {
                Tree::Dict(fields.iter().map(|(key, field)| (key.clone(), Tree::read(field, tensor))).collect())
            }
            _ => Tree::Plain(json.clone()),
        });
        let is_plain = |tree: &Tree<T>| matches!(tree, Tree::Plain(_));
        match tree {
            Tree::List(items) if items.iter().all(is_plain) => {
                Tree::Plain(items.into_iter().map(Tree::into_plain).collect())
            }
            Tree::Dict(fields) if fields.iter().all(|(_, field)| is_plain(field)) => {
                Tree::Plain(Json::Object(fields.into_iter().map(|(key, field)| (key, field.into_plain())).collect()))
            }
            tree => tree,
        }
    }

    fn into_plain(self) -> Json {
        if let Tree::Plain(json) = self { json } else { Json::Null }
    }
}

/// A result of a call. The layer is counted within its model.
#[derive(Clone, Copy)]
pub struct Source {
    pub layer: usize,
    pub call: usize,
    pub result: usize,
}

#[derive(Clone)]
pub struct Arguments<T> {
    pub positional: Vec<Tree<T>>,
    pub named: Vec<(String, Tree<T>)>,
}

impl<T> Arguments<T> {
    pub fn of(first: Tree<T>) -> Arguments<T> {
        Arguments { positional: vec![first], named: Vec::new() }
    }

    pub fn tensors(&self) -> Vec<&T> {
        self.positional.iter().chain(self.named.iter().map(|(_, tree)| tree)).flat_map(Tree::tensors).collect()
    }

    pub fn map<U>(&self, change: &mut impl FnMut(&T) -> Result<U>) -> Result<Arguments<U>> {
        let positional = self.positional.iter().map(|tree| tree.map(change)).collect::<Result<_>>()?;
        let named =
            self.named.iter().map(|(name, tree)| Ok((name.clone(), tree.map(change)?))).collect::<Result<_>>()?;
        Ok(Arguments { positional, named })
    }
}

/// A layer, an op or a whole model.
#[derive(Clone)]
pub struct Layer<'a> {
    pub class: &'a str,
    pub name: &'a str,
    pub settings: &'a Map<String, Json>,
    /// All that the file says of it.
    pub json: &'a Json,
}

impl<'a> Layer<'a> {
    pub fn of(json: &'a Json) -> Result<Layer<'a>> {
        static NONE: std::sync::LazyLock<Map<String, Json>> = std::sync::LazyLock::new(Map::new);
        let Some(class) = json["class_name"].as_str() else { bail!("{} is no Keras layer", json::brief(json)) };
        let name = json["name"].as_str().or(json["config"]["name"].as_str()).unwrap_or(class);
        Ok(Layer { class, name, settings: json["config"].as_object().unwrap_or(&NONE), json })
    }

    pub fn of_model(json: &'a Json) -> Result<Layer<'a>> {
        let model = Layer::of(json)?;
        if !model.is_model() {
            return Err(Error::unsupported(format_args!(
                "the model is of the class '{}', whose code is not in the file; {EXPORT}",
                model.class
            )));
        }
        Ok(model)
    }

    /// Whether the class is Keras's own. A user's class may have the same name.
    pub fn is_built_in(&self) -> bool {
        let module = self.json.get("module").map(|module| module.as_str().unwrap_or_default());
        let is_of_keras = |module: &str| {
            let package = module.split('.').next().unwrap_or_default();
            ["keras", "tf_keras", "keras_core"].contains(&package) || module.starts_with("tensorflow.python.keras")
        };
        module.is_none_or(is_of_keras)
    }

    /// Whether it is a node of `keras.ops`, which is not among a model's layers.
    pub fn is_op(&self) -> bool {
        let module = self.json["module"].as_str();
        // An `.h5` file names no modules. Some ops share their names with layers, but have none of a layer's settings.
        let is_layer = self.settings.contains_key("trainable")
            || (self.settings.contains_key("dtype") && layers::has_class(self.class));
        let seems_op = self.json["inbound_nodes"][0]["args"].is_array() && !is_layer;
        module.map_or(seems_op, |module| module.contains(".ops") || module.contains(".activations."))
    }

    pub fn is_model(&self) -> bool {
        self.is_sequential() || self.is_functional()
    }

    pub fn is_sequential(&self) -> bool {
        self.class == "Sequential" && self.is_built_in()
    }

    /// A subclass that only calls `super().__init__(inputs, outputs)` may be saved as its graph, but may also have its own
    /// `call`, so it is not taken for one.
    fn is_functional(&self) -> bool {
        matches!(self.class, "Functional" | "Model") && self.is_built_in() && self.settings.contains_key("input_layers")
    }

    /// The layers of a model. The earliest Sequential models have just their list as their settings.
    pub fn layers(&self) -> Result<Vec<Layer<'a>>> {
        let config = &self.json["config"];
        let Some(layers) = config.as_array().or(config["layers"].as_array()) else { bail!("it has no list of layers") };
        layers.iter().map(Layer::of).collect()
    }

    pub fn is_trainable(&self) -> bool {
        self.settings.get("trainable").and_then(Json::as_bool).unwrap_or(true)
    }

    /// What tells that layers in different places are one.
    pub fn shared_id(&self) -> Option<i64> {
        self.json["shared_object_id"].as_i64()
    }
}

/// The remedy for a model that needs code.
pub const EXPORT: &str = "load the model where that code is, and call model.export('folder')";

/// A functional model.
pub struct Network<'a> {
    pub layers: Vec<Layer<'a>>,
    /// For each layer, its calls.
    pub calls: Vec<Vec<Arguments<Source>>>,
    pub inputs: Tree<Source>,
    pub outputs: Tree<Source>,
}

impl<'a> Network<'a> {
    pub fn of(model: &Layer<'a>) -> Result<Network<'a>> {
        let layers = model.layers()?;
        let places =
            HashMap::<&str, usize>::from_iter(layers.iter().enumerate().map(|(place, layer)| (layer.name, place)));
        ensure!(places.len() == layers.len(), "two of its layers have one name");
        let source = |json: &Json| {
            let [name, call, result, ..] = &json.as_array()?[..] else { return None };
            let [call, result] = [call, result].map(|index| usize::try_from(index.as_u64()?).ok());
            Some(Tree::Tensor(Source { layer: *places.get(name.as_str()?)?, call: call?, result: result? }))
        };
        let mut calls = Vec::new();
        for layer in &layers {
            let nodes = layer.json["inbound_nodes"].as_array().map_or(&[][..], Vec::as_slice);
            calls.push(Vec::from_iter(nodes.iter().map(|node| arguments(node, &source))));
        }
        let [inputs, outputs] =
            ["input_layers", "output_layers"].map(|key| Tree::read(&model.json["config"][key], &source));
        let mut network = Network { layers, calls, inputs, outputs };
        network.count_calls_from_zero()?;
        Ok(network)
    }

    /// Keras counts a call of a nested model that is not in the file, the one that defined it. Where it does so differs
    /// from version to version, so the count is corrected wherever it goes one too far.
    fn count_calls_from_zero(&mut self) -> Result<()> {
        let skips_first = |sources: Vec<&Source>| {
            let mut skips = vec![false; self.layers.len()];
            for source in sources {
                skips[source.layer] |=
                    self.layers[source.layer].is_model() && source.call == self.calls[source.layer].len();
            }
            skips
        };
        let mut inside = skips_first(self.calls.iter().flatten().flat_map(Arguments::tensors).collect());
        let mut at_end = skips_first(self.outputs.tensors());
        let is_keras_3 = self.layers.iter().any(|layer| layer.json["inbound_nodes"][0]["args"].is_array());
        for (place, layer) in self.layers.iter().enumerate() {
            if is_keras_3 {
                at_end[place] |=
                    layer.is_functional() && self.outputs.tensors().iter().all(|it| it.layer != place || it.call > 0);
            } else {
                inside[place] |= at_end[place];
                at_end[place] = inside[place];
            }
        }
        let corrected = |skips: &[bool], source: &Source| match source.call.checked_sub(skips[source.layer].into()) {
            Some(call) => Ok(Source { call, ..*source }),
            None => bail!("the calls of its layer '{}' are numbered in two ways", self.layers[source.layer].name),
        };
        for call in self.calls.iter_mut().flatten() {
            *call = call.map(&mut |source| corrected(&inside, source))?;
        }
        self.outputs = self.outputs.map(&mut |source| corrected(&at_end, source))?;
        Ok(())
    }
}

/// The arguments of one call. `source` reads `[layer, call, result]`.
fn arguments(node: &Json, source: &impl Fn(&Json) -> Option<Tree<Source>>) -> Arguments<Source> {
    let named = |fields: &Json, tensor: &dyn Fn(&Json) -> Option<Tree<Source>>| {
        let fields = fields.as_object().into_iter().flatten();
        Vec::from_iter(fields.map(|(name, field)| (name.clone(), Tree::read(field, &tensor))))
    };
    if let Some(positional) = node["args"].as_array() {
        let tensor = |json: &Json| source(&json["config"]["keras_history"]);
        let positional = positional.iter().map(|json| Tree::read(json, &tensor)).collect();
        return Arguments { positional, named: named(&node["kwargs"], &tensor) };
    }
    // Keras 2 writes the first argument, and all the others as a dictionary after each tensor of that.
    let others = std::cell::RefCell::new(Json::Null);
    let first = Tree::read(node, &|json| {
        let leaf = if json[0] == "_CONSTANT_VALUE" { Tree::Plain(json[2].clone()) } else { source(json)? };
        others.replace(json[3].clone());
        Some(leaf)
    });
    Arguments { positional: vec![first], named: named(&others.into_inner(), source) }
}
