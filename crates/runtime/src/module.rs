//! A loaded model: everything about it that calls do not change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;
use tenrace_core::Interrupt;
use tenrace_cpu::Compiler;
use tenrace_formats::ImportOptions;
use tenrace_ir::{Effect, Graph, Kind, Op, Value};
use tenrace_passes::Effects;
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use crate::device::{Device, Transfers};
use crate::engine::Engine;
use crate::files::confine_assets;
use crate::host::{FAMILIES, Family};
use crate::replicas::MOST_REPLICAS;
use crate::signature::{bound_input, signatures};
use crate::state::Global;
use crate::survey::reachable;
use crate::{Call, Inspection, Missing, Planner, Routine, Signature, State, Survey};

/// How to load a model.
#[derive(Clone, Debug)]
pub struct Options {
    /// The tags of the MetaGraph to take from a SavedModel.
    pub tags: Option<Vec<String>>,
    /// The tensors of a GraphDef that become inputs.
    pub feeds: Vec<String>,
    /// The tensors of a GraphDef that become outputs.
    pub fetches: Vec<String>,
    /// `None` for one a core.
    pub threads: Option<usize>,
    /// Threads to share with other models, in place of `threads` of its own.
    pub pool: Option<Arc<crate::Pool>>,
    /// As `--device` spells it; `None` for the CPU.
    pub device: Option<String>,
    /// Where Python's packages are, to find a GPU's plugin. With `None`, the `python3` on `PATH` is asked.
    pub packages: Option<Vec<PathBuf>>,
    /// Lets a GPU multiply float32 as TF32.
    pub tf32: bool,
    /// Among how many threads or devices a batch is divided.
    pub replicas: usize,
    pub interpret: bool,
    pub no_fallback: bool,
    pub fast_math: bool,
    /// Runs the ops as they are written, with no pass that only makes them faster.
    pub as_written: bool,
    /// Numbers the nodes that share a name, as those of different functions can, so that a profile tells them apart.
    pub distinct_names: bool,
    /// Where each layer writes what it made. The default is `TENRACE_DUMP`.
    pub dump: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            tags: None,
            feeds: Vec::new(),
            fetches: Vec::new(),
            threads: None,
            pool: None,
            device: None,
            packages: None,
            tf32: false,
            replicas: 1,
            interpret: false,
            no_fallback: false,
            fast_math: false,
            as_written: false,
            distinct_names: false,
            dump: std::env::var_os("TENRACE_DUMP").filter(|folder| !folder.is_empty()).map(PathBuf::from),
        }
    }
}

impl Options {
    /// Adds the tensors that are not yet among the feeds.
    pub fn feed<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) {
        for name in names {
            if !self.feeds.contains(name) {
                self.feeds.push(name.clone());
            }
        }
    }

    /// Reads the model at `path` as it is.
    pub fn import(&self, path: &Path) -> Result<Graph> {
        if let Some(bytes) = tenrace_tflite::open(path)? {
            ensure!(self.fetches.is_empty(), "{}: only the outputs of a .tflite file can be fetched", path.display());
            return tenrace_tflite::read(bytes).map_err(|error| error.within(path.display()));
        }
        let Options { tags, feeds, fetches, .. } = self.clone();
        tenrace_formats::import(path, &ImportOptions { tags, feeds, fetches })
    }

    fn prepare(&self, graph: &mut Graph) -> Result<()> {
        tenrace_tflite::to_tf(graph)?;
        tenrace_tfrt::to_tf(graph)?;
        tenrace_passes::run_named(
            graph,
            if self.as_written { tenrace_passes::ESSENTIAL } else { tenrace_passes::PIPELINE },
            &tenrace_passes::Options { fast_math: self.fast_math, keep_large_weights: true, dump: self.dump.clone() },
        )?;
        if self.distinct_names {
            let mut counts = BTreeMap::new();
            for op in graph.walk(graph.top()) {
                let Some(name) = graph.location(op) else { continue };
                let count = *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1_usize);
                graph.set_location(op, Some(if count == 1 { name } else { format!("{name} #{count}").into() }));
            }
        }
        Ok(())
    }
}

/// A function that a session can call.
pub(crate) struct Function {
    routine: Arc<Routine>,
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
        let _turn = self.assigns_variables.then(|| call.state.turns.wait(call.interrupt)).transpose()?;
        self.routine.run(inputs, call)
    }
}

/// Plans a module's functions and numbers the globals that they are bound to.
struct Linker<'a> {
    graph: &'a Graph,
    effects: &'a Effects,
    families: &'a [Family],
    has_device: bool,
    symbols: BTreeMap<String, Op>,
    globals: Vec<Global>,
    global_indices: BTreeMap<Op, usize>,
}

impl<'a> Linker<'a> {
    fn symbol(&self, name: &str) -> Result<Op> {
        self.symbols.get(name).copied().ok_or_else(|| Error::invalid(format!("nothing is named @{name}")))
    }

    fn link(&mut self, function: Op) -> Result<(Function, Planner<'a>)> {
        let graph = self.graph;
        let mut bound = Vec::new();
        for (place, &argument) in graph.arguments(graph.body(function)).iter().enumerate() {
            let Some(name) = bound_input(graph, function, place) else { continue };
            let symbol = self.symbol(name)?;
            let index = *self.global_indices.entry(symbol).or_insert(self.globals.len());
            if index == self.globals.len() {
                self.globals.push(Global::declared_by(graph, symbol, graph.ty(argument))?);
            }
            bound.push((place, index));
        }
        let mut planner = Planner::new(graph, self.effects, self.families);
        planner.has_device = self.has_device;
        let ops = reachable(graph, function);
        let kinds = FxHashSet::from_iter(ops.iter().map(|&op| graph.kind(op)));
        let (assigns_variables, changes_state) =
            (kinds.contains(&Kind::TfAssignVariableOp), ops.iter().any(|&op| writes_state(graph, op)));
        Ok((Function { routine: planner.function(function)?, bound, kinds, assigns_variables, changes_state }, planner))
    }
}

fn writes_state(graph: &Graph, op: Op) -> bool {
    let is_handle = |&value: &Value| graph.ty(value).dtype() == Some(DType::Resource);
    // A TensorArray lasts for one call.
    let is_lasting = || graph.operands(op).iter().any(is_handle) && !graph.name(op).contains("TensorArray");
    graph.kind(op).info().effect == Effect::Writes && graph.regions(op).is_empty() && is_lasting()
}

/// The functions that set up a session's state, in order.
pub(crate) fn initializers(graph: &Graph) -> Vec<Op> {
    let symbols = graph.symbols();
    let lists = graph.ops(graph.top()).filter(|&op| graph.kind(op) == Kind::TfSavedModelSessionInitializer);
    let named = lists.flat_map(|op| graph.references(op)).filter_map(|name| symbols.get(name).copied());
    named.filter(|&op| graph.kind(op) == Kind::FuncFunc).collect()
}

/// The folder of the model at `path`, without links. Where every file of a SavedModel is a link, as in a cache of
/// downloads, the folder that its graph really lies in counts too.
fn folders(path: &Path) -> Vec<PathBuf> {
    let parent = |file: &Path| Some(file.canonicalize().ok()?.parent()?.to_owned());
    // A checkpoint's prefix names no file of its own.
    let beside = || parent(path).or_else(|| parent(&path.with_added_extension("index")));
    let folder = if path.is_dir() { path.canonicalize().ok() } else { beside() };
    folder.into_iter().chain(parent(&path.join("saved_model.pb"))).collect()
}

/// If `graph` is the MLIR text at `path`, gives its assets their full paths, which must lie in that file's folder.
pub fn confine_text_assets(graph: &mut Graph, path: &Path) -> Result<()> {
    let is_text = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mlir")) && !path.is_dir();
    if is_text { confine_assets(graph, &folders(path)) } else { Ok(()) }
}

/// A model's signatures, weights and compiled code, which any number of sessions share.
pub struct Module {
    pub(crate) engine: Engine,
    pub(crate) replicas: usize,
    signatures: Vec<Signature>,
    /// One for each signature.
    pub(crate) functions: Vec<Function>,
    initializers: Vec<Function>,
    globals: Vec<Global>,
    /// The state after the initialisers, which no call sees: each session starts with a fork of it.
    initial: OnceLock<Result<State>>,
    /// Keeps the files of an archive, which the model may read later.
    _place: Option<tenrace_formats::Located>,
}

impl Module {
    /// Loads a model. It is an error if none of its signatures can run.
    pub fn load(path: &Path, options: &Options) -> Result<Module> {
        let place = tenrace_formats::locate(path)?;
        let module = options.import(&place.path).and_then(|graph| Module::from_graph(graph, &place.path, options));
        Ok(Module { _place: Some(place), ..module? })
    }

    /// Loads a graph that was imported from `path`, or made from the model there.
    pub fn from_graph(mut graph: Graph, path: &Path, options: &Options) -> Result<Module> {
        confine_text_assets(&mut graph, path).map_err(|error| error.within(path.display()))?;
        let module = options.prepare(&mut graph).and_then(|()| Module::new(graph, options, FAMILIES));
        let mut module = module.and_then(Module::if_runnable).map_err(|error| error.within(path.display()))?;
        module.engine.folders = folders(path);
        Ok(module)
    }

    /// Describes a model, even one that cannot run.
    pub fn inspect(path: &Path, options: &Options) -> Result<Inspection> {
        let survey = |graph: &Graph, signature: Signature| {
            let survey = Survey::of(graph, signature.function);
            (signature, survey)
        };
        let imported = options.import(&tenrace_formats::locate(path)?.path)?;
        let (mut graph, options) =
            (imported.clone(), Options { interpret: true, no_fallback: false, device: None, ..options.clone() });
        match options.prepare(&mut graph).and_then(|()| Module::new(graph, &options, FAMILIES)) {
            Ok(Module { engine, signatures, .. }) => {
                let signatures = signatures.into_iter().map(|signature| survey(&engine.graph, signature)).collect();
                Ok(Inspection { signatures, failure: None })
            }
            Err(error) => {
                let effects = Effects::new(&imported);
                let probed = signatures(&imported, &initializers(&imported)).into_iter().map(|signature| {
                    let mut planner = Planner::new(&imported, &effects, FAMILIES);
                    planner.probe(signature.function);
                    survey(&imported, Signature { missing: planner.missing, ..signature })
                });
                Ok(Inspection { signatures: probed.collect(), failure: Some(error) })
            }
        }
    }

    /// Plans a graph that has been through the load pipeline.
    pub(crate) fn new(graph: Graph, options: &Options, families: &[Family]) -> Result<Module> {
        let (symbols, effects, setup) = (graph.symbols(), &Effects::new(&graph), initializers(&graph));
        let replicas = options.replicas;
        ensure!((1..=MOST_REPLICAS).contains(&replicas), "replicas must be from 1 to {MOST_REPLICAS}, not {replicas}");
        let (device, globals, global_indices) = (Device::named(options)?, Vec::new(), BTreeMap::new());
        let has_device = device.is_some();
        let mut linker = Linker { graph: &graph, effects, families, has_device, symbols, globals, global_indices };
        let (mut initializers, mut missing_in_setup) = (Vec::new(), Missing::default());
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
        let globals = linker.globals;
        Ok(Module {
            engine: Engine::new(graph, device, options)?,
            replicas,
            signatures,
            functions,
            initializers,
            globals,
            initial: OnceLock::new(),
            _place: None,
        })
    }

    pub(crate) fn initial_state(&self) -> Result<&State> {
        let initialise = || {
            let state = State::new(&self.engine.graph, &self.globals)?;
            let interrupt = &Interrupt::default();
            let call = Call::new(&self.engine, &state, interrupt);
            for initializer in &self.initializers {
                initializer.run(Vec::new(), &call).map_err(|error| error.within("initialising the model"))?;
            }
            Ok(state)
        };
        self.initial.get_or_init(initialise).as_ref().map_err(Error::clone)
    }

    fn if_runnable(self) -> Result<Module> {
        let errors: Vec<_> = self.signatures.iter().filter_map(|signature| signature.check_runnable().err()).collect();
        if errors.len() < self.signatures.len() {
            return Ok(self);
        }
        Err(Error::unsupported(errors.into_iter().map(|error| error.message).collect::<Vec<_>>().join("\n")))
    }

    /// The graph as the load pipeline has left it.
    pub fn graph(&self) -> &Graph {
        &self.engine.graph
    }

    /// In order of name.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// The index of the signature `name`. With no name, that of the only one or of `serving_default`.
    pub fn find(&self, name: Option<&str>) -> Result<usize> {
        let wanted = name.unwrap_or("serving_default");
        let found = self.signatures.iter().position(|signature| signature.name == wanted);
        if let Some(index) = found.or((name.is_none() && self.signatures.len() == 1).then_some(0)) {
            return Ok(index);
        }
        let names: Vec<String> = self.signatures.iter().map(|signature| format!("'{}'", signature.name)).collect();
        bail!("there is no signature named '{wanted}'; choose from {}", names.join(", "))
    }

    /// Whether the signature at `index` can write to a variable or a table.
    pub fn changes_state(&self, index: usize) -> bool {
        self.functions[index].changes_state
    }

    pub fn has_batch_function(&self, index: usize) -> bool {
        self.functions[index].has(Kind::TfBatchFunction)
    }

    /// Where the parts of the signature at `index` run, in their order, a line each.
    pub fn placement(&self, index: usize) -> Vec<String> {
        self.functions[index].routine.placement(self.graph())
    }

    /// How often the model has used its device, if it has one.
    pub fn transfers(&self) -> Option<Transfers> {
        self.engine.device.as_ref().map(Device::transfers)
    }

    /// The compiler, unless the model is interpreted.
    pub fn compiler(&self) -> Option<&Compiler> {
        self.engine.compiler.as_ref()
    }
}
