//! Imports what a GraphDef's signatures reach: their nodes, and the library functions that those call.

mod body;
mod nodes;
mod ops;
mod signature;

use foldhash::{HashMap, HashSet};
use tenrace_ir::{Attr, Attrs, Effect, Graph, Kind, NewOp, Op, Place, Type};
use tenrace_tensor::{Error, Result, Tensor};

use self::body::{Body, Output};
pub use self::nodes::{Library, Nodes, TensorName};
use self::ops::Context;
pub use self::ops::{ANONYMOUS, result_types, rewrites};
pub use self::signature::{Port, Signature};
use crate::proto::{self, GraphDef, NodeDef};

/// An attribute of an op in a function that nothing declares. A function names outputs and does not count them, so this
/// lists the output that each result is, such as `y:0`.
pub const USED_OUTPUTS: &str = "_used_outputs";
/// An attribute of the op that restores a table: where its keys and its values are in the checkpoint.
pub const CHECKPOINT_KEYS: &str = "_checkpoint_keys";

/// What lies outside the graph, and stands in for some of its nodes.
pub trait Externals {
    /// A name for what stands in for `node`, if anything does. Nodes with the same name share it.
    fn name_for(&self, node: &str) -> Option<&str>;

    /// The op that defines it, still without a symbol. `ty` is the type of the node's tensor.
    fn define(&mut self, name: &str, ty: &Type) -> Result<NewOp>;
}

/// Builds one module.
pub struct ModuleBuilder<'a> {
    graph: Graph,
    context: Context<'a>,
    nodes: &'a Nodes<'a>,
    externals: Option<&'a mut dyn Externals>,
    /// The symbol of each external that is in the module.
    bound: HashMap<String, String>,
    symbols: HashSet<String>,
    initializers: Vec<Attr>,
}

impl<'a> ModuleBuilder<'a> {
    pub fn new(def: &GraphDef, nodes: &'a Nodes<'a>, library: &'a Library) -> ModuleBuilder<'a> {
        let (mut graph, producer) = (Graph::default(), def.versions.map_or(0, |versions| versions.producer));
        let versions = Attrs::from_iter([("producer", Attr::Int(producer.into(), tenrace_tensor::DType::I32.into()))]);
        graph.attrs_mut(graph.module()).set("tf.versions", Attr::Dict(versions));
        graph.attrs_mut(graph.module()).set("tf_saved_model.semantics", Attr::Unit);
        let context = Context { library, producer, function: None };
        let (bound, symbols) = Default::default();
        ModuleBuilder { graph, context, nodes, externals: None, bound, symbols, initializers: Vec::new() }
    }

    pub fn with_externals(self, externals: &'a mut dyn Externals) -> ModuleBuilder<'a> {
        ModuleBuilder { externals: Some(externals), ..self }
    }

    /// A symbol like `hint` that nothing else has.
    fn fresh_symbol(&mut self, hint: &str) -> String {
        let mut symbol = hint.to_owned();
        while self.context.library.contains(&symbol) || !self.symbols.insert(symbol.clone()) {
            symbol = format!("{symbol}_{}", self.symbols.len());
        }
        symbol
    }

    /// The type that the graph gives a tensor.
    fn tensor_type(&self, name: TensorName) -> Result<Type> {
        let node = self.nodes.get(name.node)?;
        let new = self.context.convert(node).map_err(|error| node.blame(error))?.new;
        let ty = new.results.get(name.index).cloned().or((new.kind == Kind::Unknown).then(ops::unknown_type));
        ty.ok_or_else(|| Error::invalid(format_args!("node '{}' has no output {}", name.node, name.index)))
    }

    /// The type of what may be fed as `port`.
    fn input_type(&self, port: &Port) -> Result<Type> {
        let (node, mut ty) = (self.nodes.get(port.name().node)?, self.tensor_type(port.name())?);
        if let (true, Type::Resource(held)) = (ops::is_reference_variable(node), ty.element()) {
            ty = held.first().cloned().unwrap_or_else(ops::unknown_type);
        }
        if let ("PlaceholderWithDefault", Some(Attr::Shape(dims))) = (&*node.op, node.get("shape")?) {
            ty = ty.with_dims(dims);
        }
        Ok(if ty.dims().is_some() { ty } else { ty.with_dims(port.dims.clone()) })
    }

    /// Starts a function on the main graph with the nodes that `outputs` and `targets` need.
    fn start<'s>(
        &'s mut self,
        name: &str,
        inputs: &'s [Port],
        outputs: &[TensorName<'s>],
        targets: &[&str],
    ) -> Result<(Op, Body<'s, 's>)> {
        let types = inputs.iter().map(|port| self.input_type(port)).collect::<Result<Vec<_>>>()?;
        let symbol = self.fresh_symbol(name);
        let function = self.graph.add_function(&symbol, &types);
        let arguments = self.graph.arguments(self.graph.body(function)).iter().map(|&value| Output::new(value, false));
        let mut given: HashMap<_, _> = inputs.iter().map(Port::name).zip(arguments).collect();
        let mut argument_attrs = Vec::from_iter(inputs.iter().map(index_path));

        let (mut order, mut by_symbol) = (Vec::new(), HashMap::default());
        for node in self.nodes.order(outputs, targets, |name| given.contains_key(&name))? {
            let Some((symbol, ty)) = self.bind(node).map_err(|error| node.blame(error))? else {
                order.push(node);
                continue;
            };
            let value = *by_symbol.entry(symbol).or_insert_with_key(|symbol| {
                argument_attrs.push(dict("tf_saved_model.bound_input", Attr::Symbol(symbol.as_str().into())));
                self.graph.add_argument(self.graph.body(function), ty)
            });
            given.insert(TensorName::parse(&node.name), Output::new(value, ops::is_reference_variable(node)));
        }
        if !argument_attrs.is_empty() {
            self.graph.attrs_mut(function).set("arg_attrs", argument_attrs);
        }
        let mut body = Body::new(&mut self.graph, self.context, function, given);
        body.add_nodes(&order, outputs)?;
        Ok((function, body))
    }

    /// The symbol and type of the variable or asset that stands in for `node`, if there is one.
    fn bind(&mut self, node: &NodeDef) -> Result<Option<(String, Type)>> {
        let name = self.externals.as_ref().and_then(|externals| externals.name_for(&node.name));
        let Some(name) = name.map(str::to_owned) else { return Ok(None) };
        let ty = self.tensor_type(TensorName::parse(&node.name))?;
        if let (false, Some(externals)) = (self.bound.contains_key(&name), &mut self.externals) {
            let new = externals.define(&name, &ty)?.at(Some(name.as_str().into()));
            let symbol = self.fresh_symbol(&name);
            let first_function = self.graph.last(self.graph.top()).map_or(Place::End(self.graph.top()), Place::Before);
            self.graph.insert(first_function, new.attr("sym_name", symbol.as_str()));
            self.bound.insert(name.clone(), symbol);
        }
        Ok(Some((self.bound[&name].clone(), ty.with_dims(Some(Vec::new())))))
    }

    /// Adds a public function for `signature`.
    pub fn signature(&mut self, signature: &Signature) -> Result<()> {
        let outputs = Vec::from_iter(signature.outputs.iter().map(Port::name));
        let (function, mut body) = self.start(&signature.name, &signature.inputs, &outputs, &[])?;
        let values = outputs.iter().map(|&name| body.value(name)).collect::<Result<Vec<_>>>()?;
        body.finish(&values, &[]);
        let attrs = self.graph.attrs_mut(function);
        attrs.set("tf_saved_model.exported_names", vec![signature.name.as_str()]);
        if let Some(calling) = &signature.calling {
            attrs.set(crate::CALLING, calling.as_str());
        }
        if !outputs.is_empty() {
            attrs.set("res_attrs", Vec::from_iter(signature.outputs.iter().map(index_path)));
        }
        Ok(())
    }

    /// Adds an initializer that runs the nodes `targets`, unless they do nothing.
    pub fn initializer(&mut self, targets: &[&str]) -> Result<()> {
        if self.nodes.order(&[], targets, |_| false)?.iter().all(|node| node.op == "NoOp") {
            return Ok(());
        }
        let (function, body) = self.start("init", &[], &[], targets)?;
        let controls = Vec::from_iter(targets.iter().filter_map(|name| body.control(name)));
        body.finish(&[], &controls);
        self.mark_initializer(function, "init_op");
        Ok(())
    }

    /// Adds an initializer that fills the table of the node `table` with keys and values, which a checkpoint holds at `keys`.
    pub fn table_initializer(&mut self, table: &str, keys: [&str; 2], contents: [Tensor; 2]) -> Result<()> {
        let (handle, location) = (TensorName::parse(table), Some(table.into()));
        let (function, mut body) = self.start(&format!("restore_{table}"), &[], &[handle], &[])?;
        let mut fill = NewOp::new(Kind::TfLookupTableImportV2, &[body.value(handle)?], Vec::new()).at(location);
        fill.attrs.set(CHECKPOINT_KEYS, keys.to_vec());
        for (type_attr, tensor) in ["Tin", "Tout"].into_iter().zip(contents) {
            fill.attrs.set(type_attr, tensor.dtype());
            let constant = NewOp::new(Kind::TfConst, &[], vec![Type::of(&tensor)]).attr("value", tensor);
            fill.operands.extend(body.emit(constant.at(fill.location.clone()), &[]).0);
        }
        let (_, control) = body.emit(fill, &[]);
        body.finish(&[], &[control]);
        self.mark_initializer(function, "restore_op");
        Ok(())
    }

    /// The name of each external that is in the module, and its symbol.
    pub fn bound(&self) -> Vec<(String, String)> {
        self.bound.clone().into_iter().collect()
    }

    fn mark_initializer(&mut self, function: Op, kind: &str) {
        self.graph.attrs_mut(function).set("tf_saved_model.initializer_type", kind);
        self.initializers.extend(self.graph.symbol_name(function).map(|name| Attr::Symbol(name.into())));
    }

    /// Adds the library functions that are reached, and verifies the module.
    pub fn finish(mut self) -> Result<Graph> {
        let (library, mut imported) = (self.context.library, HashSet::default());
        let mut pending = self.graph.functions();
        while let Some(function) = pending.pop() {
            let graph = &self.graph;
            let callees = graph.walk(graph.body(function)).into_iter().flat_map(|op| graph.references(op));
            let new = callees.filter(|&name| library.contains(name) && imported.insert(name.to_owned()));
            for name in Vec::from_iter(new.map(str::to_owned)) {
                pending.push(self.function(&name).map_err(|error| error.within(format_args!("function '{name}'")))?);
            }
        }
        if !self.initializers.is_empty() {
            let new = NewOp::new(Kind::TfSavedModelSessionInitializer, &[], Vec::new());
            self.graph.insert(Place::Start(self.graph.top()), new.attr("initializers", self.initializers));
        }
        self.graph.verify()?;
        Ok(self.graph)
    }

    fn function(&mut self, name: &str) -> Result<Op> {
        let def = self.context.library.get(name)?;
        let types = def.inputs().map(|(_, dtype)| proto::element_type(dtype).map(Type::unranked));
        let function = self.graph.add_function(name, &types.collect::<Result<Vec<_>>>()?);
        self.graph.attrs_mut(function).set("sym_visibility", "private");
        let arguments = self.graph.arguments(self.graph.body(function)).iter().map(|&value| Output::new(value, false));
        let given: HashMap<_, _> = def.inputs().map(|(name, _)| TensorName::parse(name)).zip(arguments).collect();

        let mut targets = Vec::from_iter(def.control_ret.values().map(String::as_str));
        if targets.is_empty() {
            // Before functions listed their effects, TensorFlow ran every stateful node.
            let writes =
                |op| Kind::from_name(&format!("tf.{op}")).is_some_and(|kind| kind.info().effect == Effect::Writes);
            targets.extend(def.node_def.iter().filter(|node| writes(&node.op)).map(|node| &*node.name));
        }
        let outputs = def.returned()?;
        let order = Nodes::new(&def.node_def)?.order(&outputs, &targets, |name| given.contains_key(&name))?;
        let mut body = Body::new(&mut self.graph, Context { function: Some(name), ..self.context }, function, given);
        body.add_nodes(&order, &outputs)?;
        let values = outputs.iter().map(|&name| body.value(name)).collect::<Result<Vec<_>>>()?;
        let controls = Vec::from_iter(targets.iter().filter_map(|name| body.control(name)));
        body.finish(&values, &controls);
        Ok(function)
    }
}

fn dict(name: &'static str, value: Attr) -> Attr {
    Attr::Dict(Attrs::from_iter([(name, value)]))
}

fn index_path(port: &Port) -> Attr {
    let path = ("tf_saved_model.index_path", Attr::from(vec![port.key.as_str()]));
    Attr::Dict(Attrs::from_iter([path].into_iter().chain(port.default.clone().map(|value| ("tenrace.default", value)))))
}
