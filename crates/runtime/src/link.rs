//! Turns a module's functions into routines, with their arguments bound to its variables and assets.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;
use tenrace_ir::{Effect, Graph, Kind, Op, Value};
use tenrace_passes::Effects;
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use crate::device::Device;
use crate::engine::Engine;
use crate::host::Family;
use crate::replicas::MOST_REPLICAS;
use crate::signature::{bound_input, signatures};
use crate::state::Global;
use crate::survey::reachable;
use crate::{Call, Callbacks, Missing, Module, Options, Planner, Routine};

impl Module {
    /// Plans a graph that has been through the load pipeline.
    pub(crate) fn new(graph: Graph, options: &Options, families: &[Family]) -> Result<Module> {
        let effects = &Effects::new(&graph);
        let setup = initializers(&graph);
        let replicas = options.replicas;
        ensure!((1..=MOST_REPLICAS).contains(&replicas), "replicas must be from 1 to {MOST_REPLICAS}, not {replicas}");
        let device = Device::named(options)?;
        let mut linker = Linker::new(&graph, effects, families, device.is_some());
        linker.callbacks = options.callbacks.clone();
        let mut initializers = Vec::new();
        let mut missing_in_setup = Missing::default();
        for &function in &setup {
            let (function, planner) = linker.link(function)?;
            missing_in_setup.extend(&planner.missing);
            initializers.push(function);
        }
        let mut signatures = signatures(&graph, &setup);
        ensure!(!signatures.is_empty(), "the model has no signature; export it with one");
        let mut functions = Vec::new();
        for signature in &mut signatures {
            let (function, planner) = linker.link(signature.function)?;
            signature.missing = planner.missing;
            // A signature that touches no state can do without the initialisers.
            if planner.uses_state {
                signature.missing.extend(&missing_in_setup);
            }
            functions.push(function);
        }
        if !missing_in_setup.is_empty() {
            initializers.clear();
        }
        let Linker { globals, global_names, .. } = linker;
        Ok(Module {
            engine: Engine::new(graph, device, options)?,
            replicas,
            signatures,
            functions,
            initializers,
            interrupt_of_initializers: options.interrupt.clone(),
            globals,
            global_names,
            learned: Default::default(),
            imported: None,
            initial: OnceLock::new(),
            _located: None,
        })
    }
}

/// A function that a session can call.
pub(crate) struct Function {
    pub routine: Arc<Routine>,
    /// The arguments that are bound to globals, in order: the place of each, and the index of its global.
    pub bound: Vec<(usize, usize)>,
    /// Those of all the ops that it can run.
    kinds: FxHashSet<Kind>,
    assigns_variables: bool,
    /// Whether it can write to a variable or a table.
    pub changes_state: bool,
}

impl Function {
    pub fn has(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    pub fn run(&self, mut inputs: Vec<Tensor>, call: &Call) -> Result<Vec<Tensor>> {
        for &(place, global) in &self.bound {
            inputs.insert(place.min(inputs.len()), call.state.globals[global].clone());
        }
        let _turn = if self.assigns_variables { Some(call.state.turns.wait(call.interrupt)?) } else { None };
        self.routine.run(inputs, call)
    }
}

/// Plans a module's functions and numbers the globals that they are bound to.
struct Linker<'a> {
    graph: &'a Graph,
    effects: &'a Effects,
    families: &'a [Family],
    has_device: bool,
    callbacks: Callbacks,
    symbols: BTreeMap<String, Op>,
    pub globals: Vec<Global>,
    /// The symbol of each global.
    pub global_names: Vec<String>,
    global_indices: BTreeMap<Op, usize>,
}

impl<'a> Linker<'a> {
    pub fn new(graph: &'a Graph, effects: &'a Effects, families: &'a [Family], has_device: bool) -> Linker<'a> {
        Linker {
            graph,
            effects,
            families,
            has_device,
            callbacks: Callbacks::default(),
            symbols: graph.symbols(),
            globals: Vec::new(),
            global_names: Vec::new(),
            global_indices: BTreeMap::new(),
        }
    }

    fn symbol(&self, name: &str) -> Result<Op> {
        self.symbols.get(name).copied().ok_or_else(|| Error::invalid(format!("nothing is named @{name}")))
    }

    pub fn link(&mut self, function: Op) -> Result<(Function, Planner<'a>)> {
        let graph = self.graph;
        let mut bound = Vec::new();
        for (place, &argument) in graph.arguments(graph.body(function)).iter().enumerate() {
            let Some(name) = bound_input(graph, function, place) else { continue };
            let symbol = self.symbol(name)?;
            let index = *self.global_indices.entry(symbol).or_insert(self.globals.len());
            if index == self.globals.len() {
                self.globals.push(Global::declared_by(graph, symbol, graph.ty(argument))?);
                self.global_names.push(name.to_owned());
            }
            bound.push((place, index));
        }
        let mut planner = Planner::new(graph, self.effects, self.families);
        planner.has_device = self.has_device;
        planner.callbacks = self.callbacks.clone();
        let ops = reachable(graph, function);
        let kinds = FxHashSet::from_iter(ops.iter().map(|&op| graph.kind(op)));
        let assigns_variables = kinds.contains(&Kind::TfAssignVariableOp);
        let changes_state = ops.iter().any(|&op| writes_state(graph, op));
        Ok((Function { routine: planner.function(function)?, bound, kinds, assigns_variables, changes_state }, planner))
    }
}

fn writes_state(graph: &Graph, op: Op) -> bool {
    let is_handle = |&value: &Value| graph.ty(value).dtype() == Some(DType::Resource);
    // A TensorArray or a stack lasts for one call.
    let is_stack = matches!(graph.kind(op), Kind::TfStackPushV2 | Kind::TfStackPopV2 | Kind::TfStackCloseV2);
    let is_lasting = || graph.operands(op).iter().any(is_handle) && !graph.is_tensor_array_op(op) && !is_stack;
    graph.kind(op).info().effect == Effect::Writes && graph.regions(op).is_empty() && is_lasting()
}

/// The functions that set up a session's state, in order.
pub(crate) fn initializers(graph: &Graph) -> Vec<Op> {
    let symbols = graph.symbols();
    let lists = graph.ops(graph.top()).filter(|&op| graph.kind(op) == Kind::TfSavedModelSessionInitializer);
    let named = lists.flat_map(|op| graph.references(op)).filter_map(|name| symbols.get(name).copied());
    named.filter(|&op| graph.kind(op) == Kind::FuncFunc).collect()
}
