//! Signatures for a model that has none, as those of TF Hub often do, from the functions of its objects.
//!
//! `tf.saved_model.load(path)(x)` calls the root object's `__call__`. That is a `tf.function` with a concrete function for
//! each kind of call that was traced. The one for inference becomes the signature `serving_default`: the main graph gets
//! a placeholder for each argument, a node for each object that the function captures, and a call.
//!
//! The root's other functions, and those of its children that can be called, become signatures of their own names.

use foldhash::HashMap;
use prost::Message;
use tenrace_ir::{Attr, Attrs, keys};
use tenrace_tensor::{Error, Result, bail, ensure};

use super::objects::{self, ROOT};
use super::structure::{self, Arguments, Leaf};
use crate::calling::{self, CALL, Nested};
use crate::graph::{Library, Nodes, Port, Signature};
use crate::node;
use crate::proto::{self, AssetFileDef, FunctionSpec, GraphDef, NodeDef, SavedObject, SavedObjectGraph};

/// What the names of the children start with that TensorFlow and Keras add for their own use.
const INTERNAL: [&str; 5] = ["_", "call_and_return_", "keras_api", "layer-", "layer_with_weights-"];
/// What the names of the new nodes start with.
const SCOPE: &str = "saved_functions";

/// A concrete function, with the Python function that it was traced from.
#[derive(Clone, Copy)]
struct Trace<'m> {
    name: &'m str,
    spec: Option<&'m FunctionSpec>,
}

/// Adds the nodes for the model's functions to `def`, and gives their signatures. Where it `has_signatures` of its own,
/// that is only for its `__call__`, and keeps that name.
pub fn add_signatures(
    def: &mut GraphDef,
    model: &SavedObjectGraph,
    assets: &[AssetFileDef],
    has_signatures: bool,
    for_python: bool,
) -> Result<Vec<Signature>> {
    let captured = objects::captures(model, &Nodes::new(&def.node)?)?.into_iter();
    let tensors = captured.map(|(node, id)| (id, node.name.clone())).collect();
    let mut caller = Caller { model, assets, library: Library::new(def)?, tensors, nodes: Vec::new() };
    let (mut signatures, mut obstacle) = (Vec::new(), None);
    for (name, function) in callables(model).into_iter().filter(|(name, _)| *name == CALL || !has_signatures) {
        let is_described = for_python && name == CALL;
        let name = if name == CALL && !has_signatures { "serving_default" } else { name };
        for (place, trace) in traces_for_inference(model, function).into_iter().enumerate() {
            let name = if place == 0 { name.to_owned() } else { format!("{name}_{place}") };
            match caller.signature(&name, trace) {
                Ok(made) => signatures.push(Signature { calling: made.calling.filter(|_| is_described), ..made }),
                Err(error) => _ = obstacle.get_or_insert(error.within(format_args!("the function for '{name}'"))),
            }
        }
    }
    def.node.append(&mut caller.nodes);
    obstacle.filter(|_| signatures.is_empty() && !has_signatures).map_or(Ok(signatures), Err)
}

fn child<'m>(model: &'m SavedObjectGraph, object: &SavedObject, name: &str) -> Option<&'m SavedObject> {
    model.nodes.get(object.children.iter().find(|child| child.local_name == name)?.node_id as usize)
}

/// Each function of the root, by name.
fn callables(model: &SavedObjectGraph) -> Vec<(&str, &SavedObject)> {
    let mut found = Vec::new();
    for member in model.nodes.get(ROOT as usize).iter().flat_map(|root| &root.children) {
        let (name, Some(object)) = (&*member.local_name, model.nodes.get(member.node_id as usize)) else { continue };
        if name == CALL {
            found.push((CALL, object));
        } else if !INTERNAL.iter().any(|prefix| name.starts_with(prefix)) {
            found.push((name, child(model, object, CALL).unwrap_or(object)));
        }
    }
    found
}

fn traces(function: &SavedObject) -> Vec<Trace<'_>> {
    let traced = function
        .function
        .iter()
        .flat_map(|own| own.concrete_functions.iter().map(|name| Trace { name, spec: own.function_spec.as_ref() }));
    let bare = function.bare_concrete_function.iter();
    traced
        .chain(bare.map(|own| Trace { name: &own.concrete_function_name, spec: own.function_spec.as_ref() }))
        .collect()
}

fn arguments<'m>(model: &'m SavedObjectGraph, trace: Trace<'m>) -> Option<Arguments<'m>> {
    Some(Arguments::new(model.concrete_functions.get(trace.name)?.canonicalized_input_signature.as_ref()?, trace.spec))
}

/// The traces without training that leave the most parameters at their defaults, one for each list of types. Those that
/// leave the most sizes open come first.
fn traces_for_inference<'m>(model: &'m SavedObjectGraph, function: &'m SavedObject) -> Vec<Trace<'m>> {
    let all = traces(function).into_iter().filter_map(|trace| Some((trace, arguments(model, trace)?)));
    let mut all = Vec::from_iter(all.filter(|(_, arguments)| !arguments.is_training()));
    let fewest = all.iter().map(|(_, arguments)| arguments.departures()).min();
    all.retain(|(_, arguments)| Some(arguments.departures()) == fewest);
    let types = |arguments: &Arguments<'m>| Vec::from_iter(arguments.nested().1.into_iter().map(|leaf| leaf.spec));
    all.sort_by_cached_key(|(_, arguments)| {
        let sizes = types(arguments).into_iter().flatten().flat_map(|spec| &spec.shape).flat_map(|shape| &shape.dim);
        sizes.filter(|dim| dim.size >= 0).count()
    });
    let mut seen = foldhash::HashSet::default();
    all.retain(|(_, arguments)| {
        seen.insert(Vec::from_iter(types(arguments).iter().flatten().map(|spec| spec.encode_to_vec())))
    });
    all.into_iter().map(|(trace, _)| trace).collect()
}

/// Makes the nodes that call functions.
struct Caller<'m> {
    model: &'m SavedObjectGraph,
    assets: &'m [AssetFileDef],
    library: Library,
    /// The tensor that stands for each object so far.
    tensors: HashMap<u32, String>,
    nodes: Vec<NodeDef>,
}

impl Caller<'_> {
    /// Adds a node, and gives its name.
    fn add(&mut self, op: &str, hint: &str, input: Vec<String>, attrs: Attrs) -> Result<String> {
        let name = format!("{SCOPE}/{}/{}", self.nodes.len(), hint.replace([':', '^'], "_"));
        self.nodes.push(NodeDef { name: name.clone(), input, ..node::with_attrs(op, &attrs)? });
        Ok(name)
    }

    fn signature(&mut self, name: &str, trace: Trace) -> Result<Signature> {
        let (parameters, leaves) = arguments(self.model, trace).map(|arguments| arguments.nested()).unwrap_or_default();
        let def = self.library.get(trace.name)?;
        let (dtypes, result_count) = (Vec::from_iter(def.inputs().map(|(_, dtype)| dtype)), def.outputs().count());
        let mut inputs = Vec::new();
        for (Leaf { key, spec }, dtype) in leaves.into_iter().zip(dtypes) {
            let dims = spec.and_then(|spec| spec.shape.as_ref()).map_or(Ok(None), |shape| shape.dims())?;
            let attrs = [("dtype", proto::element_type(dtype)?.into()), ("shape", Attr::Shape(dims))];
            let tensor = self.add("Placeholder", &key, Vec::new(), Attrs::from_iter(attrs))?;
            inputs.push(Port::new(key, &tensor));
        }
        let call = self.call(trace, inputs.iter().map(|port| port.tensor.clone()).collect(), true)?;
        let results = self.model.concrete_functions.get(trace.name).and_then(|own| own.output_signature.as_ref());
        let (result, results) = results.map_or((Nested::List(Vec::new()), Vec::new()), structure::results);
        ensure!(results.len() == result_count, "it gives {result_count} tensors, but describes {}", results.len());
        let outputs =
            results.into_iter().enumerate().map(|(place, leaf)| Port::new(leaf.key, &format!("{call}:{place}")));
        let calling = Some(calling::describe(&parameters, &result));
        Ok(Signature { name: name.to_owned(), inputs, outputs: outputs.collect(), calling })
    }

    /// Calls `trace` with `operands`, and then with what it captures.
    fn call(&mut self, trace: Trace, mut operands: Vec<String>, may_create: bool) -> Result<String> {
        for &id in self.model.concrete_functions.get(trace.name).iter().flat_map(|own| &own.bound_inputs) {
            if !self.tensors.contains_key(&id) {
                let tensor = self.stand_in(id, may_create)?;
                self.tensors.insert(id, tensor);
            }
            operands.push(self.tensors[&id].clone());
        }
        let def = self.library.get(trace.name)?;
        let types = |ports: Vec<(&str, i32)>| ports.into_iter().map(|(_, dtype)| proto::element_type(dtype)).collect();
        let [takes, gives]: [Result<Vec<_>>; 2] = [def.inputs().collect(), def.outputs().collect()].map(types);
        let (takes, gives) = (takes?, gives?);
        ensure!(takes.len() == operands.len(), "it takes {} tensors, but describes {}", takes.len(), operands.len());
        let mut attrs =
            Attrs::from_iter([("f", Attr::Symbol(trace.name.into())), ("Tin", takes.into()), ("Tout", gives.into())]);
        if trace.spec.is_some_and(|spec| spec.jit_compile == 1) {
            attrs.set(keys::XLA_MUST_COMPILE.name, true);
        }
        self.add("StatefulPartitionedCall", "call", operands, attrs)
    }

    /// A tensor for the object `id`. A table is what its own function creates, if `may_create`.
    fn stand_in(&mut self, id: u32, may_create: bool) -> Result<String> {
        let Some(object) = self.model.nodes.get(id as usize) else { bail!("there is no object {id}") };
        if let Some(variable) = &object.variable {
            let dims = variable.shape.as_ref().map_or(Ok(None), |shape| shape.dims())?;
            let attrs = [("dtype", proto::element_type(variable.dtype)?.into()), ("shape", Attr::Shape(dims))];
            return self.add("VarHandleOp", &variable.name, Vec::new(), Attrs::from_iter(attrs));
        }
        let creator = child(self.model, object, "_create_resource").and_then(|creator| traces(creator).pop());
        if let Some(creator) = creator.filter(|_| may_create) {
            return self.call(creator, Vec::new(), false);
        }
        let asset = object.asset.and_then(|asset| self.assets.get(asset.asset_file_def_index as usize));
        let name = asset.and_then(|asset| asset.tensor_info.as_ref()?.name.clone());
        let name = name.or_else(|| object.constant.as_ref().map(|constant| constant.operation.clone()));
        name.ok_or_else(|| Error::unsupported(format_args!("it captures object {id}, which is of an unknown kind")))
    }
}
