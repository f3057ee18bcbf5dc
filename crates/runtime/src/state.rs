//! What calls can change: one [`State`] a session.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use rustc_hash::FxHashMap;
use tenrace_ir::{Attr, Graph, Kind, Op, Type};
use tenrace_passes::Resource;
use tenrace_tensor::{DType, Error, Result, Tensor, bail};

use crate::forests::ForestSlot;
use crate::tables::Table;
use crate::turn::Turns;
use crate::{Module, lock};

/// What the handle of a resource variable points to.
#[derive(Default)]
pub struct Variable(Mutex<Option<Tensor>>);

impl Variable {
    fn holding(value: Option<Tensor>) -> Variable {
        Variable(Mutex::new(value))
    }

    /// The value, which is `None` until something assigns one.
    pub fn lock(&self) -> MutexGuard<'_, Option<Tensor>> {
        lock(&self.0)
    }
}

/// A handle to a new resource.
pub(crate) fn handle_to(resource: impl Any + Send + Sync) -> Result<Tensor> {
    Tensor::from_handles(DType::Resource, &[], vec![Arc::new(resource)])
}

/// What `handle` points to, which must be a `T`. Messages call it `kind`.
pub(crate) fn resource<'a, T: Any>(handle: &'a Tensor, kind: &str) -> Result<&'a T> {
    let found = if let Ok([only]) = handle.handles() { only.downcast_ref() } else { None };
    found.ok_or_else(|| Error::invalid(format!("it is given something other than the handle of a {kind}")))
}

/// The variables and other resources of one session.
pub struct State {
    /// The value or the handle of each of the module's globals.
    pub(crate) globals: Vec<Tensor>,
    /// For each op that keeps something in a session, its place in `kept`. Ops that name one resource share a place.
    places: Arc<FxHashMap<Op, usize>>,
    kept: Vec<Arc<OnceLock<Tensor>>>,
    /// Calls that assign variables take turns, since an update is a read and a write with arithmetic between.
    pub(crate) turns: Arc<Turns>,
}

impl State {
    pub(crate) fn new(graph: &Graph, globals: &[Global]) -> Result<State> {
        let mut resources = FxHashMap::default();
        let mut places = FxHashMap::default();
        for op in graph.walk(graph.top()) {
            if let Some(resource) = Resource::kept_by(graph, op) {
                let next = resources.len();
                places.insert(op, *resources.entry(resource).or_insert(next));
            }
        }
        Ok(State {
            globals: globals.iter().map(Global::instantiate).collect::<Result<_>>()?,
            places: Arc::new(places),
            kept: (0..resources.len()).map(|_| Arc::default()).collect(),
            turns: Arc::default(),
        })
    }

    /// A state that starts with the variables and tables of this one, and shares their memory until it changes them.
    /// Random generators and counters start afresh.
    pub(crate) fn fork(&self) -> Result<State> {
        let globals = self.globals.iter().map(|global| Ok(forked(global)?.unwrap_or_else(|| global.clone())));
        let globals = globals.collect::<Result<_>>()?;
        let mut kept = Vec::new();
        for place in &self.kept {
            let copy = place.get().map(forked).transpose()?.flatten();
            kept.push(Arc::new(copy.map(OnceLock::from).unwrap_or_default()));
        }
        Ok(State { globals, places: self.places.clone(), kept, turns: Arc::default() })
    }

    /// A state for `variant` that has the very variables and tables of this one, which belongs to `original`.
    pub(crate) fn share(&self, original: &Module, variant: &Module) -> Result<State> {
        let mut state = State::new(variant.graph(), &variant.globals)?;
        state.turns = self.turns.clone();

        let globals = FxHashMap::from_iter(original.global_names.iter().zip(&self.globals));
        for (name, global) in variant.global_names.iter().zip(&mut state.globals) {
            if let Some(&shared) = globals.get(name) {
                *global = shared.clone();
            }
        }

        // What an op keeps for itself, such as a random generator, has no name to be found by.
        let named = |module: &Module, op| {
            Resource::kept_by(module.graph(), op).filter(|resource| matches!(resource, Resource::Named { .. }))
        };
        let places = self.places.iter().filter_map(|(&op, &place)| Some((named(original, op)?, place)));
        let places = FxHashMap::from_iter(places);
        for (&op, &place) in state.places.iter() {
            if let Some(&shared) = named(variant, op).and_then(|resource| places.get(&resource)) {
                state.kept[place] = self.kept[shared].clone();
            }
        }
        Ok(state)
    }

    /// The handles of the resources that ops find by name, and those names. Variables are made here if they are not there yet.
    pub(crate) fn named(&self, graph: &Graph) -> Result<BTreeMap<String, Tensor>> {
        let mut named = BTreeMap::new();
        for (&op, &place) in self.places.iter() {
            let Some(Resource::Named { is_variable, container, name }) = Resource::kept_by(graph, op) else { continue };
            if is_variable {
                self.of(op, || handle_to(Variable::default()))?;
            }
            let parts = [&container, &name].map(|part| String::from_utf8_lossy(part));
            let name = if container.is_empty() { parts[1].to_string() } else { parts.join("/") };
            named.extend(self.kept[place].get().map(|handle| (name, handle.clone())));
        }
        Ok(named)
    }

    /// A state for one replica. It has copies of the variables, which share their memory until they change, and the very
    /// tables and random generators of this one. Also the handles of each variable: this state's, and the copy's.
    pub(crate) fn for_replica(&self, graph: &Graph) -> Result<(State, Vec<[Tensor; 2]>)> {
        self.named(graph)?;
        let mut pairs = Vec::new();
        let mut copy = |handle: &Tensor| {
            let copy = forked(handle)?.filter(|copy| resource::<Variable>(copy, "variable").is_ok());
            pairs.extend(copy.clone().map(|copy| [handle.clone(), copy]));
            Ok::<_, Error>(copy)
        };
        let globals = self.globals.iter().map(|global| Ok(copy(global)?.unwrap_or_else(|| global.clone())));
        let (globals, mut kept) = (globals.collect::<Result<_>>()?, self.kept.clone());
        for place in &mut kept {
            if let Some(copy) = place.get().map(&mut copy).transpose()?.flatten() {
                *place = Arc::new(copy.into());
            }
        }
        Ok((State { globals, places: self.places.clone(), kept, turns: Arc::default() }, pairs))
    }

    /// The handle of what `op` keeps in this session. `create` makes it on first use, or always if `op` is anonymous.
    pub(crate) fn of(&self, op: Op, create: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        let Some(place) = self.places.get(&op).map(|&index| &self.kept[index]) else { return create() };
        match place.get() {
            Some(handle) => Ok(handle.clone()),
            None => create().map(|new| place.get_or_init(|| new).clone()),
        }
    }
}

/// A handle to a copy of what `handle` points to, if that is a variable or a table. A forest is its own copy.
fn forked(handle: &Tensor) -> Result<Option<Tensor>> {
    let Ok([held]) = handle.handles() else { return Ok(None) };
    if held.is::<ForestSlot>() {
        return Ok(Some(handle.clone()));
    }
    let variable = held.downcast_ref().map(|variable: &Variable| handle_to(Variable::holding(variable.lock().clone())));
    variable.or_else(|| held.downcast_ref().map(|table: &Table| handle_to(table.fork()))).transpose()
}

/// What a function's argument can be bound to, as each session starts with it.
pub(crate) enum Global {
    Value(Tensor),
    Variable(Option<Tensor>),
}

impl Global {
    /// The global that the symbol `op` declares, for an argument of type `ty`.
    pub fn declared_by(graph: &Graph, op: Op, ty: &Type) -> Result<Global> {
        let attrs = graph.attrs(op);
        let value = attrs.get("value").and_then(Attr::as_tensor).cloned();
        Ok(match (graph.kind(op), value, attrs.get("filename").and_then(Attr::as_bytes)) {
            (Kind::TfSavedModelAsset, _, Some(file)) => Global::Value(Tensor::from_strings(&[], vec![file.to_vec()])?),
            (Kind::TfSavedModelGlobalTensor, value, _) if ty.dtype() == Some(DType::Resource) => {
                Global::Variable(value)
            }
            (Kind::TfSavedModelGlobalTensor, Some(value), _) => Global::Value(value),
            _ => bail!("an argument is bound to {}, which has no value to give it", graph.describe(op)),
        })
    }

    fn instantiate(&self) -> Result<Tensor> {
        match self {
            Global::Value(tensor) => Ok(tensor.clone()),
            Global::Variable(initial) => handle_to(Variable::holding(initial.clone())),
        }
    }
}
