//! Follows the calls of a model's layers from its inputs to its outputs, and makes the signature of those.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;
use tenrace_ir::{Attr, Attrs, Graph, Type, UNKNOWN, Value};
use tenrace_tensor::{DType, Error, MAX_RANK, Result, bail, ensure};

use super::builder::Builder;
use super::call::{Flow, policy};
use super::model::{Arguments, Layer, Network, Source, Tree};
use super::slots::{Slots, Step};
use super::{Release, json, layers};
use crate::calling::{self, Nested};

const INPUT_LAYER: &str = "InputLayer";

/// The graph of `model`, with a placeholder for each of its weights. If it is `for_python`, it says how that calls it.
pub fn build(model: &Layer, release: Release, for_python: bool) -> Result<(Graph, Slots)> {
    let mut builder = Builder::new(release);
    let (mut input_names, mut output_names) = (Vec::new(), Vec::new());
    let (outputs, trees) = if model.is_sequential() {
        let layers = model.layers()?;
        let (Some(first), Some(last)) = (layers.first(), layers.last()) else { bail!("the model has no layers") };
        let input = builder.argument(input_type(first, Some(model))?);
        input_names.push(if first.class == INPUT_LAYER {
            first.name.to_owned()
        } else {
            format!("{}_input", first.name)
        });
        let outputs = sequence(&mut builder, &[], &layers, Tree::Tensor(input.into()))?;
        output_names.extend(outputs.iter().map(|_| last.name.to_owned()));
        let results = Tree::List(outputs.iter().map(|_| Tree::Tensor(())).collect());
        (outputs, [Tree::Tensor(()), results])
    } else {
        let network = Network::of(model)?;
        let mut inputs = Vec::new();
        for source in network.inputs.tensors() {
            inputs.push(builder.argument(input_type(&network.layers[source.layer], None)?).into());
        }
        add_names(&network, &network.inputs, None, &mut input_names);
        add_names(&network, &network.outputs, None, &mut output_names);
        let trees = [network.inputs.map(&mut |_| Ok(()))?, network.outputs.map(&mut |_| Ok(()))?];
        (follow(&mut builder, &[], &network, inputs)?, trees)
    };
    ensure!(!outputs.is_empty(), "the model has no outputs");
    let results = Vec::from_iter(outputs.iter().map(|flow| flow.value));
    let (input_names, output_names) = (distinct(input_names), distinct(output_names));
    let (mut graph, slots) = builder.finish(&results, index_paths(&input_names), index_paths(&output_names));
    if for_python {
        let training = ("training".to_owned(), Nested::Constant(false.into()));
        let parameters = [("inputs".to_owned(), as_python_has_it(&trees[0], &input_names)), training];
        let calling = calling::describe(&parameters, &as_python_has_it(&trees[1], &output_names));
        for function in graph.functions() {
            graph.attrs_mut(function).set(calling::CALLING, calling.as_str());
        }
    }
    Ok((graph, slots))
}

/// `tree` with `names` for its tensors. Keras takes a list of one tensor as that tensor.
fn as_python_has_it(tree: &Tree<()>, names: &[String]) -> Nested {
    fn named<'a>(tree: &Tree<()>, names: &mut impl Iterator<Item = &'a String>) -> Nested {
        match tree {
            Tree::Tensor(()) => Nested::Tensor(names.next().cloned().unwrap_or_default()),
            Tree::Plain(json) => Nested::Constant(json.clone()),
            Tree::List(items) => Nested::List(items.iter().map(|item| named(item, names)).collect()),
            Tree::Dict(fields) => {
                Nested::Dict(fields.iter().map(|(key, it)| (key.clone(), named(it, names))).collect())
            }
        }
    }
    match tree {
        Tree::List(items) if matches!(items[..], [Tree::Tensor(())]) => named(&items[0], &mut names.iter()),
        _ => named(tree, &mut names.iter()),
    }
}

/// The name of each tensor of `tree`: its key in a dictionary, or else the name of its layer.
fn add_names(network: &Network, tree: &Tree<Source>, key: Option<&str>, names: &mut Vec<String>) {
    match tree {
        Tree::Tensor(source) => names.push(key.unwrap_or(network.layers[source.layer].name).to_owned()),
        Tree::Plain(_) => {}
        Tree::List(items) => items.iter().for_each(|item| add_names(network, item, key, names)),
        Tree::Dict(fields) => fields.iter().for_each(|(key, field)| add_names(network, field, Some(key), names)),
    }
}

/// A name that is taken gets a number, as in Keras 2: `lstm`, `lstm_1`, `lstm_2`.
fn distinct(names: Vec<String>) -> Vec<String> {
    let mut taken = HashSet::<String>::from_iter(names.iter().cloned());
    let mut counts = HashMap::<&str, usize>::new();
    let mut keys = Vec::new();
    for name in &names {
        let (count, mut unique) = (counts.entry(name).or_default(), name.clone());
        while *count > 0 && taken.contains(&unique) {
            unique = format!("{name}_{count}");
            *count += 1;
        }
        *count = (*count).max(1);
        taken.insert(unique.clone());
        keys.push(unique);
    }
    keys
}

fn index_paths(keys: &[String]) -> Attr {
    let path = |key: &String| Attr::Dict(Attrs::from_iter([("tf_saved_model.index_path", vec![key.as_str()].into())]));
    Attr::Array(keys.iter().map(path).collect())
}

/// The type of the input that `layer` declares. It is an InputLayer, or the first layer of the `sequential` model.
fn input_type(layer: &Layer, sequential: Option<&Layer>) -> Result<Type> {
    let declared = || {
        let mut places = vec![&layer.json["config"]["batch_shape"], &layer.json["config"]["batch_input_shape"]];
        if let Some(model) = sequential {
            places.extend([&model.json["config"]["build_input_shape"], &model.json["build_config"]["input_shape"]]);
        }
        let Some(sizes) = places.into_iter().find_map(Json::as_array) else {
            bail!("the shape of its input is not in the file; start the model with `keras.Input(shape)`")
        };
        let size = |size: &Json| {
            if size.is_null() { Some(UNKNOWN) } else { u32::try_from(size.as_u64()?).ok().map(|size| size as usize) }
        };
        let dims = sizes.iter().map(size).collect::<Option<Vec<_>>>().filter(|dims| dims.len() <= MAX_RANK);
        let Some(dims) = dims else { bail!("{} is no shape", json::brief(&Json::from(sizes.clone()))) };
        if ["sparse", "ragged"].iter().any(|&key| layer.json["config"][key] == true) {
            return Err(Error::unsupported("its input is sparse or ragged; give the model a dense one"));
        }
        let dtype = policy(&layer.json["config"]["dtype"])?.map_or(DType::F32, |policy| policy.variables);
        Ok(Type::ranked(dtype, &dims))
    };
    declared().map_err(|error: Error| error.within(format_args!("layer '{}'", layer.name)))
}

/// The results of a model that is called as a layer.
pub fn nested(builder: &mut Builder, owner: &[Step], model: &Layer, input: Tree<Flow>) -> Result<Vec<Flow>> {
    if model.is_sequential() {
        let layers = model.layers()?;
        let mut input = input;
        if let Some(first) = layers.first().filter(|first| first.class == INPUT_LAYER) {
            input = input.map(&mut |&flow| as_input_of(builder, first, flow))?;
        }
        return sequence(builder, owner, &layers, input);
    }
    let network = Network::of(model)?;
    let sources = network.inputs.tensors();
    let given = match (&input, &network.inputs) {
        // A dictionary may be given for a list of inputs, by their names.
        (Tree::Dict(fields), Tree::List(_)) => {
            let named = |source: &&Source| fields.iter().find(|(key, _)| key == network.layers[source.layer].name);
            sources.iter().filter_map(named).flat_map(|(_, field)| field.tensors()).collect()
        }
        _ => input.tensors(),
    };
    ensure!(given.len() == sources.len(), "it takes {} inputs, and is given {}", sources.len(), given.len());
    let conformed =
        sources.iter().zip(given).map(|(source, &flow)| as_input_of(builder, &network.layers[source.layer], flow));
    let inputs = conformed.collect::<Result<_>>()?;
    follow(builder, owner, &network, inputs)
}

/// `flow` with the type that an input `layer` declares. A last axis of size 1 comes or goes as that needs.
fn as_input_of(builder: &mut Builder, layer: &Layer, flow: Flow) -> Result<Flow> {
    let ty = input_type(layer, None)?;
    let (wanted, given) = (ty.dims().unwrap_or_default(), builder.dims(flow.value)?);
    let mut value: Value = builder.cast(flow.value, ty.dtype().unwrap_or(DType::F32))?;
    if given.len() == wanted.len() + 1 && given.last() == Some(&1) {
        value = builder.squeeze(value, -1)?;
    } else if given.len() + 1 == wanted.len() && wanted.last() == Some(&1) {
        value = builder.expand(value, -1)?;
    }
    Ok(Flow { value, ..flow })
}

/// The owner of the layer at `order` in the list of a model's layers.
pub fn member(owner: &[Step], order: usize, layer: &Layer) -> Vec<Step> {
    layers::inner_owner(owner, order, "layers", layer, true)
}

/// Each of `layers` takes the results of the one before.
pub fn sequence(builder: &mut Builder, owner: &[Step], layers: &[Layer], mut input: Tree<Flow>) -> Result<Vec<Flow>> {
    for (order, layer) in layers.iter().enumerate().filter(|(_, layer)| layer.class != INPUT_LAYER) {
        let results = layers::call(builder, member(owner, order, layer), layer, Arguments::of(input))?;
        input = Tree::List(results.into_iter().map(Tree::Tensor).collect());
    }
    Ok(input.tensors().into_iter().copied().collect())
}

/// Makes each call that the outputs need, after those that it needs itself. A model may be too deep for recursion.
fn follow(builder: &mut Builder, owner: &[Step], network: &Network, inputs: Vec<Flow>) -> Result<Vec<Flow>> {
    let call_of = |source: &Source| (source.layer, source.call);
    let mut results: HashMap<(usize, usize), Vec<Flow>> =
        network.inputs.tensors().into_iter().zip(inputs).map(|(source, flow)| (call_of(source), vec![flow])).collect();
    let result = |results: &HashMap<_, Vec<Flow>>, source: &Source| match results[&call_of(source)].get(source.result) {
        Some(&flow) => Ok(flow),
        None => bail!("its layer '{}' has no result {}", network.layers[source.layer].name, source.result),
    };
    let mut pending = Vec::from_iter(network.outputs.tensors().into_iter().rev().map(call_of));
    let mut started = HashSet::new();
    while let Some(&(place, number)) = pending.last() {
        let layer = &network.layers[place];
        if results.contains_key(&(place, number)) {
            pending.pop();
            continue;
        }
        let Some(arguments) = network.calls[place].get(number) else {
            bail!("its layer '{}' has no call {number}", layer.name)
        };
        let needed = arguments.tensors().into_iter().rev().map(call_of).filter(|call| !results.contains_key(call));
        let needed = Vec::from_iter(needed);
        if needed.is_empty() {
            let arguments = arguments.map(&mut |source| result(&results, source))?;
            results.insert((place, number), layers::call(builder, member(owner, place, layer), layer, arguments)?);
        } else {
            ensure!(started.insert((place, number)), "its layer '{}' needs its own result", layer.name);
            pending.extend(needed);
        }
    }
    network.outputs.tensors().into_iter().map(|source| result(&results, source)).collect()
}
