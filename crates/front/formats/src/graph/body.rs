//! The body of one function: a `tf_executor.graph` with an island for each node.

use foldhash::HashMap;
use tenrace_ir::rewriter::MAX_RESULTS;
use tenrace_ir::{Attr, Dialect, Graph, Kind, NewOp, Op, Place, Region, Type, Value};
use tenrace_tensor::{Result, bail, ensure};

use super::TensorName;
use super::ops::{self, Context, Converted};
use crate::proto::NodeDef;

/// What an edge carries.
#[derive(Clone, Copy)]
pub struct Output {
    value: Value,
    /// A TF1 reference: `value` is the variable's handle, and each consumer reads it when it runs.
    is_reference: bool,
    /// The write that such a read must wait for.
    after: Option<Value>,
}

impl Output {
    pub fn new(value: Value, is_reference: bool) -> Output {
        Output { value, is_reference, after: None }
    }
}

/// A node that is in the body.
#[derive(Default)]
struct Placed<'a> {
    outputs: Vec<Output>,
    ports: Vec<(&'a str, usize)>,
    control: Option<Value>,
    /// For an unknown op in a function, the outputs that are used, in the order of its results.
    used: Vec<TensorName<'a>>,
}

/// Builds the body of a function.
pub struct Body<'a, 'g> {
    graph: &'g mut Graph,
    context: Context<'a>,
    function: Op,
    /// Holds the region until the types of the graph's results are known.
    holder: Op,
    region: Region,
    given: HashMap<TensorName<'a>, Output>,
    placed: HashMap<&'a str, Placed<'a>>,
}

impl<'a, 'g> Body<'a, 'g> {
    /// An empty body for `function`, in which the tensors `given` need no node.
    pub fn new(
        graph: &'g mut Graph,
        context: Context<'a>,
        function: Op,
        given: HashMap<TensorName<'a>, Output>,
    ) -> Self {
        let holder = graph.insert(Place::End(graph.body(function)), NewOp::new(Kind::TfExecutorGraph, &[], Vec::new()));
        let region = graph.add_region(holder, &[]);
        Body { graph, context, function, holder, region, given, placed: HashMap::default() }
    }

    /// Adds nodes that are in order. `outputs` are the tensors that will be asked for.
    pub fn add_nodes(&mut self, order: &[&'a NodeDef], outputs: &[TensorName<'a>]) -> Result<()> {
        let mut uses: HashMap<&str, Vec<TensorName>> = HashMap::default();
        for name in order.iter().flat_map(|node| node.operands()).chain(outputs.iter().copied()) {
            uses.entry(name.node).or_default().push(name);
        }
        for node in order {
            let placed = self.add_node(node, uses.remove(&*node.name).unwrap_or_default());
            self.placed.insert(&node.name, placed.map_err(|error| node.blame(error))?);
        }
        let mut back_edges = order.iter().filter(|node| node.is_back_edge());
        back_edges.try_for_each(|node| self.close_loop(node).map_err(|error| node.blame(error)))
    }

    fn add_node(&mut self, node: &'a NodeDef, uses: Vec<TensorName<'a>>) -> Result<Placed<'a>> {
        let Converted { mut new, ports } = self.context.convert(node)?;
        let is_undeclared = new.kind == Kind::Unknown && ports.is_empty();
        let used = if is_undeclared { guess_results(&mut new, uses)? } else { Vec::new() };
        if node.is_back_edge() {
            new.results.push(Type::Opaque("!tf_executor.token".into()));
            let (values, control) = self.emit(new, &[]);
            return Ok(Placed { outputs: vec![Output::new(values[0], false)], ports, control: Some(control), used });
        }
        let (inputs, mut controls) = self.inputs(node)?;
        let reference = inputs.first().copied().filter(|first| first.is_reference);
        let on_resource = reference.and_then(|_| ops::on_resource(&new));
        // A loop variable is carried by its value.
        let stays = node.op == "RefEnter" && new.attrs.get("is_constant").and_then(Attr::as_bool) == Some(true);
        // In TensorFlow an Identity shares the variable's memory, which an assignment of the same shape overwrites.
        let aliases = node.op == "Identity" && reference.is_some_and(|first| self.has_fixed_shape(first.value));
        let passes_reference =
            reference.is_some() && (stays || aliases || matches!(&*node.op, "RefIdentity" | "RefSwitch"));
        let keeps_handle = on_resource.is_some() || passes_reference;
        // An optimiser takes several variables.
        let declared =
            on_resource.as_ref().map_or(0, |new| new.kind.info().takes.iter().take_while(|&&it| it == "-").count());
        let handles = declared.max(keeps_handle.into()).min(inputs.len());
        new = on_resource.unwrap_or(new);
        for reference in &inputs[..handles] {
            new.operands.push(reference.value);
            controls.extend(reference.after);
            if passes_reference {
                new.results.fill(self.graph.ty(reference.value).clone());
                new.attrs.set("T", tenrace_tensor::DType::Resource);
            }
        }
        new.operands.extend(self.read_all(node, &inputs[handles..], &controls));
        let (values, control) = self.emit(new, &controls);
        let is_reference = passes_reference || ops::is_reference_variable(node);
        let outputs = match reference {
            // An assignment gives the variable again, to be read after it.
            Some(reference) if keeps_handle && values.is_empty() => vec![Output { after: Some(control), ..reference }],
            _ => values.into_iter().map(|value| Output::new(value, is_reference)).collect(),
        };
        Ok(Placed { outputs, ports, control: Some(control), used })
    }

    fn has_fixed_shape(&self, handle: Value) -> bool {
        let Type::Resource(held) = self.graph.ty(handle).element() else { return false };
        held.first().and_then(Type::static_shape).is_some()
    }

    /// Ends a loop with the sink that belongs to the source that `node` became.
    fn close_loop(&mut self, node: &'a NodeDef) -> Result<()> {
        let (inputs, controls) = self.inputs(node)?;
        let source = self.placed[&*node.name].control.and_then(|control| self.graph.producer(control));
        let token = source.map(|source| self.graph.results(source)[1]);
        let operands = Vec::from_iter(token.into_iter().chain(self.read_all(node, &inputs, &controls)).chain(controls));
        let sink = NewOp::new(Kind::TfExecutorNextIterationSink, &operands, Vec::new());
        self.graph.insert(Place::End(self.region), sink.at(Some(node.name.as_str().into())));
        Ok(())
    }

    /// The node's data and control inputs.
    fn inputs(&self, node: &'a NodeDef) -> Result<(Vec<Output>, Vec<Value>)> {
        let inputs = node.operands().map(|name| self.output(name)).collect::<Result<_>>()?;
        Ok((inputs, node.controls().filter_map(|name| self.control(name)).collect()))
    }

    /// The token that says that `node` has run, unless it needed no op.
    pub fn control(&self, node: &str) -> Option<Value> {
        self.placed.get(node)?.control
    }

    fn output(&self, name: TensorName<'a>) -> Result<Output> {
        if let Some(&given) = self.given.get(&name) {
            return Ok(given);
        }
        let find = |placed: &Placed| {
            let index = match name.port {
                None => name.index,
                Some(_) if !placed.used.is_empty() => placed.used.binary_search_by_key(&key(&name), key).ok()?,
                Some(port) => {
                    let place = placed.ports.iter().position(|&(own, size)| own == port && name.index < size)?;
                    placed.ports[..place].iter().map(|(_, size)| size).sum::<usize>() + name.index
                }
            };
            placed.outputs.get(index).copied()
        };
        let Some(output) = self.placed.get(name.node).and_then(find) else {
            let port = name.port.map(|port| format!("{port}:")).unwrap_or_default();
            bail!("node '{}' has no output {port}{}", name.node, name.index);
        };
        Ok(output)
    }

    /// The values of `inputs`. A reference is read when its consumer could run: after its controls and other inputs.
    fn read_all(&mut self, consumer: &NodeDef, inputs: &[Output], controls: &[Value]) -> Vec<Value> {
        let mut before = Vec::new();
        if inputs.iter().any(|input| input.is_reference) {
            before.extend(controls);
            // A merge runs on any one of its inputs, so it waits for no other.
            for input in inputs.iter().filter(|_| !consumer.op.ends_with("Merge")) {
                let island =
                    self.graph.producer(input.value).filter(|&op| self.graph.kind(op) == Kind::TfExecutorIsland);
                before.extend(
                    island.and_then(|op| self.graph.results(op).last().copied()).into_iter().chain(input.after),
                );
            }
        }
        inputs.iter().map(|&input| self.read(input, &consumer.name, &before)).collect()
    }

    fn read(&mut self, input: Output, location: &str, controls: &[Value]) -> Value {
        let Type::Resource(held) = self.graph.ty(input.value).element() else { return input.value };
        let Some(element) = held.first().filter(|_| input.is_reference).map(|ty| ty.element().clone()) else {
            return input.value;
        };
        let new = NewOp::new(Kind::TfReadVariableOp, &[input.value], vec![Type::unranked(element.clone())]);
        let controls = Vec::from_iter(controls.iter().copied().chain(input.after));
        self.emit(new.attr("dtype", element).at(Some(location.into())), &controls).0[0]
    }

    /// The value of a tensor.
    pub fn value(&mut self, name: TensorName<'a>) -> Result<Value> {
        Ok(self.read(self.output(name)?, name.node, &[]))
    }

    /// Appends an op, in an island unless it is the executor's own. Gives its results and its control token.
    pub fn emit(&mut self, mut new: NewOp, controls: &[Value]) -> (Vec<Value>, Value) {
        let mut controls = controls.to_vec();
        controls.sort_unstable();
        controls.dedup();
        let graph = &mut *self.graph;
        let types = Vec::from_iter(new.results.iter().cloned().chain([Type::Control]));
        let op = if new.kind.info().dialect == Dialect::TfExecutor {
            new.operands.extend(controls);
            graph.insert(Place::End(self.region), NewOp { results: types, ..new })
        } else {
            let location = new.location.clone();
            let island = NewOp::new(Kind::TfExecutorIsland, &controls, types).at(location.clone());
            let island = graph.insert(Place::End(self.region), island);
            let inside = Place::End(graph.add_region(island, &[]));
            let op = graph.insert(inside, new);
            graph.insert(inside, NewOp::new(Kind::TfExecutorYield, graph.results(op), Vec::new()).at(location));
            island
        };
        let results = graph.results(op);
        (results[..results.len() - 1].to_vec(), results[results.len() - 1])
    }

    /// Ends the function, which returns `values` once the ops of `controls` have run too.
    pub fn finish(self, values: &[Value], controls: &[Value]) {
        let graph = self.graph;
        let fetch = NewOp::new(Kind::TfExecutorFetch, &[values, controls].concat(), Vec::new());
        graph.insert(Place::End(self.region), fetch);
        let op = graph.insert(Place::After(self.holder), NewOp::new(Kind::TfExecutorGraph, &[], graph.types(values)));
        graph.move_regions(self.holder, op);
        graph.erase(self.holder);
        let results = graph.results(op).to_vec();
        graph.finish_function(self.function, &results);
    }
}

fn key<'a>(name: &TensorName<'a>) -> (Option<&'a str>, usize) {
    (name.port, name.index)
}

/// Gives an unknown op as many results as its uses need. In a function, also gives the output that each result is.
fn guess_results<'a>(new: &mut NewOp, mut uses: Vec<TensorName<'a>>) -> Result<Vec<TensorName<'a>>> {
    let last = uses.iter().map(|name| name.index).max();
    ensure!(last < Some(MAX_RESULTS), "an op can have at most {MAX_RESULTS} results");
    uses.retain(|name| name.port.is_some());
    uses.sort_by_key(key);
    uses.dedup();
    if !uses.is_empty() {
        let outputs = uses.iter().map(|name| format!("{}:{}", name.port.unwrap_or_default(), name.index));
        new.attrs.set(super::USED_OUTPUTS, Vec::from_iter(outputs));
    }
    new.results = vec![ops::unknown_type(); uses.len().max(last.map_or(0, |last| last + 1))];
    Ok(uses)
}
