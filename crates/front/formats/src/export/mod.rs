//! Writes a module as a GraphDef or a SavedModel. Each function must be an executor graph with one op in each island,
//! as import leaves it.

mod nodes;
mod ops;
mod saved_model;

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::Path;

use prost::Message;
use tenrace_ir::{Attr, Attrs, Dialect, Graph, Kind, Op, Type, Value};
use tenrace_tensor::{Error, Result, bail, ensure};

use self::nodes::NodeList;
pub use self::saved_model::write_saved_model;
use crate::graph::TensorName;
use crate::node::type_number;
use crate::proto::{FunctionDef, FunctionDefLibrary, GraphDef, OpDef, VersionDef, op_def};

/// The version of GraphDef for a module that states none. From it on, no op changes its meaning by version.
const PRODUCER: i32 = 1205;

/// A way to call the module, with the names of the function's inputs and outputs.
pub struct Entry {
    pub name: String,
    pub function: Op,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

/// Writes the one signature of a module that has no state as a GraphDef, with its inputs and outputs named as they are.
pub fn write_graph_def(graph: &Graph, entries: &[Entry], path: &Path) -> Result<()> {
    let stateful = |&op: &Op| graph.dialect(op) == Dialect::TfSavedModel;
    if let Some(op) = graph.ops(graph.top()).find(stateful) {
        bail!("a GraphDef has no place for {}; write a SavedModel, with -o FOLDER/", graph.describe(op));
    }
    let default = entries.iter().find(|entry| ["serving_default", "main"].contains(&&*entry.name));
    let Some(entry) = default.or(entries.first().filter(|_| entries.len() == 1)) else {
        bail!("a GraphDef holds one signature, and there are {}; write a SavedModel, with -o FOLDER/", entries.len())
    };
    let (mut list, body) = (NodeList::default(), graph.body(entry.function));
    let mut arguments = Vec::new();
    for (key, &value) in entry.inputs.iter().zip(graph.arguments(body)) {
        arguments.push(placeholder(&mut list, TensorName::parse(key).node, graph.ty(value))?);
    }
    // The outputs that one node has, by their index there.
    let mut outputs: BTreeMap<&str, (String, BTreeMap<usize, usize>)> = BTreeMap::new();
    for (place, TensorName { node, index, .. }) in entry.outputs.iter().map(|key| TensorName::parse(key)).enumerate() {
        ensure!(index < 1 << 16, "the output '{node}:{index}' cannot be named");
        outputs.entry(node).or_insert_with(|| (list.reserve(node), BTreeMap::new())).1.insert(index, place);
    }
    let fetched = list.add_body(graph, entry.function, arguments)?;
    for (name, places) in outputs.values() {
        let Some((&last, &any)) = places.last_key_value() else { continue };
        let places = Vec::from_iter((0..=last).map(|index| places.get(&index).copied().unwrap_or(any)));
        let types = Vec::from_iter(places.iter().map(|&place| element(graph, graph.yielded(body)[place])));
        let input = places.iter().map(|&place| &fetched.tensors[place]).chain(&fetched.controls).cloned().collect();
        let (op, types) = if last == 0 { ("Identity", types[0].clone().into()) } else { ("IdentityN", types.into()) };
        list.push(name, op, input, &Attrs::from_iter([("T", types)]))?;
    }
    let bytes = graph_def(graph, list, called(graph, entry.function))?;
    crate::output::replace(path, |file| Ok(file.write_all(&bytes)?))
}

fn element(graph: &Graph, value: Value) -> Type {
    graph.ty(value).element().clone()
}

fn dtype(ty: &Type) -> Result<i32> {
    type_number(ty).ok_or_else(|| Error::unsupported(format!("TensorFlow has no {}", tenrace_ir::text::print_type(ty))))
}

fn placeholder(list: &mut NodeList, hint: &str, ty: &Type) -> Result<String> {
    let attrs = [("dtype", ty.element().clone().into()), ("shape", Attr::Shape(ty.dims().map(<[_]>::to_vec)))];
    list.add(hint, "Placeholder", &[], &attrs)
}

/// The names of the functions that the ops of `function` refer to.
fn called(graph: &Graph, function: Op) -> Vec<&str> {
    graph.walk(graph.body(function)).into_iter().flat_map(|op| graph.references(op)).collect()
}

/// The bytes of a GraphDef of `list`, whose library has the functions `pending` and those that they call.
fn graph_def<'a>(graph: &'a Graph, list: NodeList, mut pending: Vec<&'a str>) -> Result<Vec<u8>> {
    let (symbols, mut seen, mut library) = (graph.symbols(), HashSet::new(), FunctionDefLibrary::default());
    while let Some(name) = pending.pop() {
        let function = symbols.get(name).filter(|&&op| graph.kind(op) == Kind::FuncFunc && seen.insert(name));
        if let Some(&function) = function {
            let def = function_def(graph, function, name).map_err(|error| error.within(format_args!("@{name}")))?;
            library.function.push(def.encode_to_vec().into());
            pending.extend(called(graph, function));
        }
    }
    let stated = || graph.attrs(graph.module()).get("tf.versions")?.as_dict()?.get("producer")?.as_int();
    let versions = VersionDef { producer: stated().and_then(|number| number.try_into().ok()).unwrap_or(PRODUCER) };
    let def = GraphDef { node: list.nodes, library: Some(library), versions: Some(versions) };
    ensure!(def.encoded_len() < 1 << 31, "TensorFlow reads no graph of over 2 GiB; leave the weights in variables");
    Ok(def.encode_to_vec())
}

fn function_def(graph: &Graph, function: Op, name: &str) -> Result<FunctionDef> {
    let (mut list, body) = (NodeList::of_function(), graph.body(function));
    let mut ports = |values: &[Value], prefix: &str| -> Result<Vec<op_def::ArgDef>> {
        let port = |(index, &value)| {
            let (name, r#type) = (list.reserve(&format!("{prefix}{index}")), dtype(graph.ty(value))?);
            Ok(op_def::ArgDef { name, r#type, ..Default::default() })
        };
        values.iter().enumerate().map(port).collect()
    };
    let (input_arg, output_arg) = (ports(graph.arguments(body), "arg")?, ports(graph.yielded(body), "result")?);
    let fetched = list.add_body(graph, function, input_arg.iter().map(|port| port.name.clone()).collect())?;
    let controls = fetched.controls.iter().enumerate();
    let control_ret =
        BTreeMap::from_iter(controls.map(|(index, node)| (format!("effect{index}"), node[1..].to_owned())));
    let ret = output_arg.iter().map(|port| port.name.clone()).zip(fetched.tensors).collect();
    let control_output = control_ret.keys().cloned().collect();
    // TensorFlow would merge or fold the calls of a function that is not marked so.
    let is_stateful = true;
    let signature =
        OpDef { name: name.to_owned(), input_arg, output_arg, is_stateful, control_output, attr: Vec::new() };
    Ok(FunctionDef { signature: Some(signature), node_def: list.nodes, ret, control_ret })
}
