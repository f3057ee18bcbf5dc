//! A loaded model: everything about it that calls do not change.

use std::sync::OnceLock;

use tenrace_cpu::Compiler;
use tenrace_ir::{Graph, Kind};
use tenrace_lower::Narrowing;
use tenrace_prims::Interrupt;
use tenrace_tensor::{Error, Result, bail};

use crate::device::{Device, Transfers};
use crate::engine::Engine;
use crate::learned::Learned;
use crate::link::Function;
use crate::state::Global;
use crate::variant::Imported;
use crate::{Call, Signature, State};

/// A model's signatures, weights and compiled code, which any number of sessions share.
pub struct Module {
    pub(crate) engine: Engine,
    pub(crate) replicas: usize,
    pub(crate) signatures: Vec<Signature>,
    /// One for each signature.
    pub(crate) functions: Vec<Function>,
    pub(crate) initializers: Vec<Function>,
    pub(crate) interrupt_of_initializers: Interrupt,
    pub(crate) globals: Vec<Global>,
    /// The symbol of each global.
    pub(crate) global_names: Vec<String>,
    pub(crate) learned: Learned,
    /// Only if it was loaded for a server.
    pub(crate) imported: Option<Imported>,
    /// The state after the initialisers, which no call sees: each session starts with a fork of it.
    pub(crate) initial: OnceLock<Result<State>>,
    /// Keeps the files of an archive, which the model may read later.
    pub(crate) _located: Option<tenrace_formats::Located>,
}

impl Module {
    pub(crate) fn initial_state(&self) -> Result<&State> {
        let initialise = || {
            let state = State::new(&self.engine.graph, &self.globals)?;
            let call = Call::new(&self.engine, &state, &self.interrupt_of_initializers);
            for initializer in &self.initializers {
                initializer.run(Vec::new(), &call).map_err(|error| error.within("initialising the model"))?;
            }
            self.restore_named(&state)?;
            Ok(state)
        };
        self.initial.get_or_init(initialise).as_ref().map_err(Error::clone)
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

    /// The precision of each layer, and the layers that calls have lowered so far. `None` on a device.
    pub fn narrowing(&self) -> Option<&Narrowing> {
        self.engine.narrowing.as_deref()
    }

    /// The compiler, unless the model is interpreted.
    pub fn compiler(&self) -> Option<&Compiler> {
        self.engine.compiler.as_ref()
    }
}
