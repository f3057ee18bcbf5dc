//! A module with state of its own: what callers call.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use tenrace_cpu::StepTime;
use tenrace_prims::Interrupt;
use tenrace_tensor::{Result, Tensor};

use crate::batching::{Batcher, Batching, Scheduler};
use crate::replicas::run_split;
use crate::{Call, Module, Options, State, lock};

/// One stream of calls on a model. Sessions share weights and compiled code, but no variables. Concurrent calls on
/// one session are safe.
pub struct Session {
    module: Arc<Module>,
    /// Replaced whole by a reset.
    state: RwLock<Arc<State>>,
    batcher: Option<Batcher>,
}

impl Session {
    /// Starts from the state that the model has once it is loaded. Only a module's first session runs its initialisers.
    pub fn new(module: Arc<Module>) -> Result<Session> {
        Ok(Session { state: RwLock::new(Arc::new(module.initial_state()?.fork()?)), module, batcher: None })
    }

    /// A session of a [variant](Module::variant) of this module, on the same variables and tables until a reset.
    pub fn share(&self, variant: Arc<Module>) -> Result<Session> {
        let state = self.state().share(&self.module, &variant)?;
        Ok(Session { state: RwLock::new(Arc::new(state)), module: variant, batcher: None })
    }

    /// Has each `tf.BatchFunction` join concurrent calls, and run them on `scheduler`.
    pub fn with_scheduler(self, scheduler: Arc<Scheduler>) -> Session {
        Session { batcher: Some(Batcher::new(scheduler)), ..self }
    }

    /// Goes back to the state that a new session has. Calls that are under way finish on the old state.
    pub fn reset(&self) -> Result<()> {
        let fresh = Arc::new(self.module.initial_state()?.fork()?);
        let _old = std::mem::replace(&mut *self.state.write().unwrap_or_else(PoisonError::into_inner), fresh);
        Ok(())
    }

    /// Loads a model and starts its first session.
    pub fn load(path: &Path, options: &Options) -> Result<Session> {
        Session::new(Arc::new(Module::load(path, options)?)).map_err(|error| error.within(path.display()))
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    pub(crate) fn state(&self) -> Arc<State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Calls the signature at `index`. Inputs and outputs are in its order. No output borrows from an input's owner
    /// or from a file.
    pub fn call(&self, index: usize, inputs: Vec<Tensor>, interrupt: &Interrupt) -> Result<Vec<Tensor>> {
        self.run(index, inputs, None, interrupt)
    }

    /// Calls the signature at `index`, and returns the time of each step in place of the outputs.
    pub fn profile(&self, index: usize, inputs: Vec<Tensor>, interrupt: &Interrupt) -> Result<Vec<StepTime>> {
        let times = Mutex::default();
        self.run(index, inputs, Some(&times), interrupt)?;
        Ok(std::mem::take(&mut lock(&times)))
    }

    /// The steps of a call in the order that they run, each with its median time over `calls` calls.
    pub fn median_profile(&self, index: usize, inputs: &[Tensor], calls: usize) -> Result<Vec<StepTime>> {
        let call = |_| self.profile(index, inputs.to_vec(), &Interrupt::default());
        let mut runs: Vec<Vec<StepTime>> = (0..calls).map(call).collect::<Result<_>>()?;
        let mut steps = runs.pop().unwrap_or_default();
        // State can send calls down different branches.
        runs.retain(|run| run.iter().map(|step| &step.name).eq(steps.iter().map(|step| &step.name)));
        for (place, step) in steps.iter_mut().enumerate() {
            let mut times: Vec<f64> = runs.iter().map(|run| run[place].seconds).chain([step.seconds]).collect();
            times.sort_unstable_by(f64::total_cmp);
            step.seconds = times[times.len() / 2];
        }
        Ok(steps)
    }

    fn run(
        &self,
        index: usize,
        inputs: Vec<Tensor>,
        profile: Option<&Mutex<Vec<StepTime>>>,
        interrupt: &Interrupt,
    ) -> Result<Vec<Tensor>> {
        let signature = &self.module.signatures()[index];
        signature.check_runnable()?;
        let state = self.state();
        let batching = self.batcher.as_ref().map(|batcher| Batching { batcher, module: &self.module, state: &state });
        let call = &Call { profile, batching, ..Call::new(&self.module.engine, &state, interrupt) };
        let outputs = if self.module.replicas > 1 && inputs.len() == signature.inputs.len() {
            run_split(&self.module, index, &inputs, call)
        } else {
            signature.check_inputs(&inputs).and_then(|()| self.module.functions[index].run(inputs, call))
        };
        let outputs = outputs.map(|outputs| outputs.into_iter().map(|it| it.into_local().into_owned()).collect());
        // This comes last, since fetching the outputs from a device can fail too.
        if let Some(device) = &self.module.engine.device {
            device.check()?;
        }
        outputs
    }
}
