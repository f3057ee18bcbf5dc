//! What a session has learned: its variables and mutable tables, to look at, to save and to start from.
//!
//! A saved checkpoint is the one that the model was loaded from, with the session's values in the place of the old ones. So it
//! has TensorFlow's keys, its graph of objects, and the variables that no signature uses.
//!
//! | state | its name | its key in a checkpoint |
//! | --- | --- | --- |
//! | a variable that the model's checkpoint restores | that of its node | the one that it was read from |
//! | any other global tensor | its symbol | the same |
//! | a variable that ops find by name | its `shared_name` | the same |
//! | a mutable table | | the two that it was read from, or its `shared_name` with `-keys` and `-values` |

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tenrace_formats::checkpoint::{Checkpoint, Contents, Saved, SavedVariable, Stored};
use tenrace_ir::{Attr, Graph};
use tenrace_tensor::{Result, Tensor, bail, ensure};

use crate::state::resource;
use crate::tables::Table;
use crate::{Interrupt, Module, Session, State, Variable, lock};

/// Where a module's state came from.
#[derive(Default)]
pub(crate) struct Learned {
    /// The checkpoint of the model, or the one given in its place.
    checkpoint: Option<Mutex<Checkpoint>>,
    /// The global tensors by name, frozen ones too.
    globals: BTreeMap<String, SavedVariable>,
    /// The values of those that no checkpoint holds.
    unsaved: BTreeMap<String, Tensor>,
    /// Whether the checkpoint was given to a model that has none of its own, and so has yet to restore what ops find by name.
    is_pending: bool,
}

/// The prefix of the checkpoint that `path` stands for: that prefix, or its index.
pub(crate) fn prefix_of(path: &Path) -> Result<PathBuf> {
    let is_index = path.extension().is_some_and(|extension| extension == "index") && path.is_file();
    let prefix = if is_index { path.with_extension("") } else { path.to_owned() };
    let index = prefix.with_added_extension("index");
    ensure!(
        index.exists(),
        "{}: there is no such file; variables are given by the prefix of a checkpoint",
        index.display()
    );
    Ok(prefix)
}

impl Learned {
    /// `given` is the prefix of the checkpoint to start from. An importer that gives one as `saved` has used it already. For
    /// any other, the global tensors of `graph` get their values here.
    pub fn new(graph: &mut Graph, saved: Option<Saved>, given: Option<&Path>) -> Result<Learned> {
        if let Some(Saved { checkpoint, variables }) = saved {
            return Ok(Learned { checkpoint: Some(checkpoint.into()), globals: variables, ..Learned::default() });
        }
        let (mut checkpoint, mut learned) = (given.map(Checkpoint::open).transpose()?, Learned::default());
        for op in tenrace_passes::variables::globals(graph) {
            let (Some(name), Some(old)) =
                (graph.symbol_name(op), graph.attrs(op).get("value").and_then(Attr::as_tensor))
            else {
                continue;
            };
            let (name, stored) = (name.to_owned(), Stored::whole(name.to_owned()));
            match &mut checkpoint {
                Some(checkpoint) => {
                    let new = replacing(old, checkpoint.read(&stored)?, &name)?;
                    graph.attrs_mut(op).set("value", new);
                }
                None => _ = learned.unsaved.insert(name.clone(), old.clone()),
            }
            learned.globals.insert(name.clone(), SavedVariable { symbol: name, stored });
        }
        Ok(Learned { is_pending: checkpoint.is_some(), checkpoint: checkpoint.map(Mutex::new), ..learned })
    }

    /// The value that the global tensor `name` was loaded with.
    fn initial(&self, name: &str) -> Result<Tensor> {
        match &self.checkpoint {
            Some(checkpoint) => lock(checkpoint).read(&self.globals[name].stored),
            None => Ok(self.unsaved[name].clone()),
        }
    }
}

/// `new`, which must be like `old`.
fn replacing(old: &Tensor, new: Tensor, name: &str) -> Result<Tensor> {
    let [had, has] = [old, &new].map(|tensor| format!("{}{:?}", tensor.dtype(), tensor.shape()));
    ensure!(had == has, "the variable '{name}' is {had}, but the checkpoint holds {has}");
    Ok(new)
}

/// The parts of one session's state that calls can change.
#[derive(Default)]
struct Live {
    /// The handle of each variable, by name.
    variables: BTreeMap<String, Tensor>,
    /// The handle of each mutable table, by the keys of its keys and of its values.
    tables: BTreeMap<[String; 2], Tensor>,
}

impl Live {
    /// The value of each variable that has one, by name.
    fn values(&self) -> Result<BTreeMap<String, Tensor>> {
        let mut values = BTreeMap::new();
        for (name, handle) in &self.variables {
            values.extend(variable(handle)?.lock().clone().map(|value| (name.clone(), value.into_local())));
        }
        Ok(values)
    }
}

fn variable(handle: &Tensor) -> Result<&Variable> {
    resource(handle, "variable")
}

fn table(handle: &Tensor) -> Result<&Table> {
    resource(handle, "table")
}

impl Module {
    fn live(&self, state: &State) -> Result<Live> {
        let mut live = Live::default();
        for (name, handle) in state.named(self.graph())? {
            match table(&handle) {
                Ok(table) if table.is_mutable() => _ = live.tables.insert(table.checkpoint_keys(&name), handle),
                Err(_) if variable(&handle).is_ok() => _ = live.variables.insert(name, handle),
                _ => {}
            }
        }
        let names = BTreeMap::from_iter(self.learned.globals.iter().map(|(name, global)| (&global.symbol, name)));
        for (symbol, handle) in self.global_names.iter().zip(&state.globals).filter(|(_, it)| variable(it).is_ok()) {
            live.variables.insert(names.get(symbol).copied().unwrap_or(symbol).clone(), handle.clone());
        }
        Ok(live)
    }

    /// Gives the variables and tables that ops find by name their values from a checkpoint that was given at load.
    pub(crate) fn restore_named(&self, state: &State) -> Result<()> {
        let Some(checkpoint) = self.learned.checkpoint.as_ref().filter(|_| self.learned.is_pending) else {
            return Ok(());
        };
        let (live, mut checkpoint) = (self.live(state)?, lock(checkpoint));
        let has_state = !live.variables.is_empty() || !live.tables.is_empty() || !self.learned.globals.is_empty();
        ensure!(has_state, "it is given a checkpoint, but has no variables: its weights are constants");
        for (name, handle) in &live.variables {
            let mut value = variable(handle)?.lock();
            *value = match value.take() {
                Some(old) => Some(replacing(&old, checkpoint.tensor(name, "")?, name)?),
                None => checkpoint.contains(name).then(|| checkpoint.tensor(name, "")).transpose()?,
            };
        }
        for ([keys, values], handle) in &live.tables {
            table(handle)?.import(&checkpoint.tensor(keys, "")?, &checkpoint.tensor(values, "")?)?;
        }
        Ok(())
    }
}

impl Session {
    /// Does `work` between two calls that assign variables, so that it sees all of a training step or none of it.
    fn between_steps<T>(&self, work: impl FnOnce(Live) -> Result<T>) -> Result<T> {
        let state = self.state();
        let _turn = state.turns.wait(&Interrupt::default())?;
        work(self.module().live(&state)?)
    }

    /// The value of each variable that the signatures use, by name.
    pub fn variables(&self) -> Result<BTreeMap<String, Tensor>> {
        let (learned, mut values) = (&self.module().learned, self.between_steps(|live| live.values())?);
        for name in learned.globals.keys() {
            if !values.contains_key(name) {
                values.insert(name.clone(), learned.initial(name)?);
            }
        }
        Ok(values)
    }

    /// Writes a checkpoint that TensorFlow reads. Whenever that stops, `prefix` has the old checkpoint or the new one.
    pub fn save_variables(&self, prefix: &Path) -> Result<()> {
        let learned = &self.module().learned;
        let mut contents =
            learned.checkpoint.as_ref().map_or_else(|| Ok(Contents::default()), |it| lock(it).contents())?;
        contents.tensors.extend(learned.unsaved.clone());
        self.between_steps(|live| {
            for (name, value) in live.values()? {
                let stored =
                    learned.globals.get(&name).map_or_else(|| Stored::whole(name), |global| global.stored.clone());
                contents.set(&stored.key, &stored.slice, value)?;
            }
            for (keys, handle) in live.tables {
                contents.tensors.extend(keys.into_iter().zip(table(&handle)?.export()?));
            }
            Ok(())
        })?;
        ensure!(!contents.tensors.is_empty(), "the model has no variables to save: its weights are constants");
        contents.write(prefix)
    }

    /// What calls have changed since the model was loaded: variables by name, and tables by their keys in a checkpoint.
    pub fn changes(&self) -> Result<BTreeMap<String, Tensor>> {
        let initial = self.module().live(self.module().initial_state()?)?;
        let before = initial.values()?;
        self.between_steps(|live| {
            let mut changes = live.values()?;
            changes.retain(|name, value| before.get(name) != Some(value));
            for (keys, handle) in live.tables {
                let (old, new) = (initial.tables.get(&keys).map(table).transpose()?, table(&handle)?);
                if old.map_or(new.len() > 0, |old| !old.shares_entries_with(new)) {
                    changes.extend(keys.into_iter().zip(new.export()?));
                }
            }
            Ok(changes)
        })
    }

    /// Makes the [changes](Session::changes) of another session of the same model here.
    pub fn apply_changes(&self, mut changes: BTreeMap<String, Tensor>) -> Result<()> {
        self.between_steps(|live| {
            for (name, handle) in &live.variables {
                if let Some(value) = changes.remove(name) {
                    *variable(handle)?.lock() = Some(value.into_owned());
                }
            }
            for ([keys, values], handle) in &live.tables {
                if let Some((keys, values)) = changes.remove(keys).zip(changes.remove(values)) {
                    table(handle)?.import(&keys, &values)?;
                }
            }
            match changes.keys().next() {
                Some(name) => {
                    bail!("'{name}' is not a variable that this model changes; it is not the model that was trained")
                }
                None => Ok(()),
            }
        })
    }
}
