//! Runs a plan in this process.
//!
//! This file is the plan with its code and its weights in memory. `call` sets a call's memory up, and `frame` runs the
//! steps in it.

mod call;
mod frame;
mod guard_pages;
mod pipeline;
mod profile;
mod siblings;
mod top_k;
mod workspace;

use std::sync::{Arc, OnceLock};

use tenrace_codegen::Code;
use tenrace_prims::open::Domain;
use tenrace_tensor::{Error, Result, Tensor};

pub use self::profile::StepTime;
pub use self::workspace::Workspaces;
use crate::jit::{CompiledKernel, Processor};
use crate::memory::Memory;
use crate::plan::{Call, Plan};
use crate::schedule::step::Step;

/// A plan that is ready to be called. Any number of threads may run it at once.
pub struct LoadedPlan {
    pub(crate) plan: Plan,
    /// The code of each of the plan's kernels.
    pub(crate) kernels: Vec<Arc<CompiledKernel>>,
    /// For each of the plan's weights, its packed copy if it has one.
    pub(crate) packed: Vec<Option<Arc<PackedWeights>>>,
    pub(crate) processor: Processor,
    pub(crate) workspaces: Arc<Workspaces>,
    /// There is one if any kernel can set the retry flag.
    pub(crate) retry: Option<Box<LazyPlan>>,
    /// Each buffer is to lie beside a guard page.
    pub(crate) uses_guard_pages: bool,
}

/// Weights in a kernel's layout.
pub(crate) struct PackedWeights {
    pub memory: Arc<Memory>,
    pub offset: usize,
    /// Packed weights are cached by the address of their source, which this keeps from being reused.
    pub _sources: Vec<Tensor>,
}

/// A plan that is compiled when it is first needed.
pub(crate) struct LazyPlan {
    compile: Box<dyn Fn() -> Result<LoadedPlan> + Send + Sync>,
    plan: OnceLock<Result<LoadedPlan>>,
}

impl LoadedPlan {
    /// The sizes that it takes, if it is open.
    pub fn domain(&self) -> Option<&Domain> {
        self.plan.open.as_ref().map(|open| &open.domain)
    }

    /// Whether some output takes over the memory of the input at `index`, if the caller is its only owner.
    pub fn takes_over(&self, index: usize) -> bool {
        self.plan.donations.iter().any(|donation| donation.input == index)
    }

    /// Roughly, the bytes that dropping this plan could free, weights aside. A kernel has its code twice, and a spec of
    /// about that size.
    pub fn footprint(&self) -> usize {
        let Plan { buffers, steps, operands, .. } = &self.plan;
        let code_bytes: usize = self.kernels.iter().map(|kernel| kernel.code.bytes().len()).sum();
        3 * code_bytes + size_of_val(&buffers[..]) + size_of_val(&steps[..]) + size_of_val(&operands[..])
    }

    /// The name and the machine code of each kernel outside loops and branches, step by step.
    pub fn kernels(&self) -> Vec<Vec<(&str, &Code)>> {
        let mut steps = Vec::new();
        for calls in self.plan.steps.iter().map(Step::kernels).filter(|calls| !calls.is_empty()) {
            let kernels = calls.iter().map(|call| self.kernel(call));
            steps.push(kernels.map(|kernel| (kernel.name.as_str(), &kernel.code)).collect());
        }
        steps
    }

    /// The bytes of the copies of weights that its kernels read.
    pub fn packed_bytes(&self) -> usize {
        self.plan.weights.iter().filter_map(|weights| weights.packing.as_ref()).map(|packing| packing.bytes()).sum()
    }

    /// The bytes that a call works in, besides its inputs and outputs.
    pub fn arena_bytes(&self) -> usize {
        self.plan.arena_bytes
    }

    fn kernel(&self, call: &Call) -> &CompiledKernel {
        &self.kernels[call.kernel]
    }

    fn address_of_weights(&self, number: usize) -> usize {
        match &self.packed[number] {
            Some(packed) => packed.address(),
            None => self.plan.weights[number].sources[0].bytes().as_ptr().expose_provenance(),
        }
    }
}

impl PackedWeights {
    pub fn address(&self) -> usize {
        self.memory.address() + self.offset
    }
}

impl LazyPlan {
    pub fn new(compile: impl Fn() -> Result<LoadedPlan> + Send + Sync + 'static) -> LazyPlan {
        LazyPlan { compile: Box::new(compile), plan: OnceLock::new() }
    }

    fn get(&self) -> Result<&LoadedPlan> {
        self.plan.get_or_init(&self.compile).as_ref().map_err(Error::clone)
    }
}
