//! The compiler of one model: it drives a program through to a plan, and owns what that model's plans share.

mod cache;
mod kernels;
mod peak;
mod self_test;
mod weights;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenrace_codegen::{Feature, Target};
use tenrace_pool::Pool;
use tenrace_prims::Program;
use tenrace_tensor::{Error, Result, ensure};

use self::kernels::KernelCache;
use self::weights::WeightCache;
use crate::arithmetic::full_name;
use crate::jit::{Emulator, Processor};
use crate::plan::{Call, Plan};
use crate::run::{LazyPlan, LoadedPlan, Workspaces};
use crate::schedule::step::{Action, Step};
use crate::schedule::{Schedule, Variant};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Refuse a program in which an op on numbers alone would be interpreted.
    pub no_fallback: bool,
    /// A folder for each kernel's IR and disassembly.
    pub dump: Option<PathBuf>,
    /// Make each call twice, with a guard page before each buffer and then with one after it.
    pub guard: bool,
}

#[derive(Clone)]
pub struct Compiler {
    target: Target,
    options: Options,
    processor: Processor,
    workspaces: Arc<Workspaces>,
    caches: Arc<Mutex<Caches>>,
}

struct Caches {
    kernels: KernelCache,
    weights: WeightCache,
}

impl Compiler {
    /// A compiler for this CPU, or `None` if it has no back end that works.
    pub fn new(pool: Arc<Pool>, options: Options) -> Result<Option<Compiler>> {
        let Some(target) = Target::host().map_err(Error::invalid)? else { return Ok(None) };
        if cfg!(target_os = "macos") && !self_test::passes(&target) {
            return Ok(None);
        }
        Compiler::for_target(target, None, pool, options).map(Some)
    }

    /// A compiler for a target that the host has, or else that `emulator` runs.
    pub fn for_target(
        target: Target,
        emulator: Option<Emulator>,
        pool: Arc<Pool>,
        options: Options,
    ) -> Result<Compiler> {
        ensure!(emulator.is_some() || target.runs_on_host(), "this CPU cannot run {} code", target.isa.name());
        let processor = Processor { pool, emulator };
        let caches = Caches {
            kernels: KernelCache::new(target.clone(), processor.pool.clone(), options.dump.clone()),
            weights: WeightCache::new(processor.clone()),
        };
        Ok(Compiler { target, options, processor, workspaces: Arc::default(), caches: Arc::new(Mutex::new(caches)) })
    }

    pub fn describe_target(&self) -> String {
        let dot_products = if self.target.signed_dot_products() { "dot products" } else { "VNNI" };
        let features = [(Feature::DotProducts, dot_products), (Feature::Bfloat16, "bfloat16")];
        let used =
            Vec::from_iter(features.iter().filter(|(feature, _)| self.target.has(*feature)).map(|(_, name)| *name));
        let isa = self.target.isa.name();
        if used.is_empty() { isa.to_owned() } else { format!("{isa} with {}", used.join(" and ")) }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The rate of multiply-adds on registers that all threads reach together.
    pub fn peak_gflops(&self) -> Result<f64> {
        peak::measure_gflops(&self.target, &self.processor)
    }

    pub fn compile(&self, program: &Program) -> Result<LoadedPlan> {
        self.compile_variant(program, Variant::Fastest)
    }

    fn compile_variant(&self, program: &Program, variant: Variant) -> Result<LoadedPlan> {
        let schedule = Schedule::new(program, &self.target, variant)?;
        let plan = Plan::new(program, schedule, &self.target, self.processor.pool.threads())?;
        self.workspaces.reserve(plan.arena_bytes)?;
        if self.options.no_fallback {
            refuse_fallback(&plan.steps)?;
        }
        let caches = &mut *self.lock_caches();
        Ok(LoadedPlan {
            kernels: caches.kernels.get_all(&plan.kernels)?,
            packed: caches.weights.get_all(&plan.weights, &mut caches.kernels)?,
            processor: self.processor.clone(),
            workspaces: self.workspaces.clone(),
            retry: plan.may_retry.then(|| Box::new(self.plan_for_retry(program))),
            uses_guard_pages: self.options.guard,
            plan,
        })
    }

    fn plan_for_retry(&self, program: &Program) -> LazyPlan {
        let compiler = self.clone();
        let program = program.clone();
        LazyPlan::new(move || compiler.compile_variant(&program, Variant::Retry))
    }

    fn lock_caches(&self) -> MutexGuard<'_, Caches> {
        self.caches.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn refuse_fallback(steps: &[Step<Call>]) -> Result<()> {
    for step in steps {
        if let Action::Interpret { prim, operands, result } = &step.action {
            let are_numbers = operands.iter().chain([result]).all(|tensor| tensor.dtype.is_plain());
            let node = step.origin.as_deref().unwrap_or_default();
            ensure!(!are_numbers, "node '{node}': {} would be interpreted", full_name(prim));
        }
        for block in step.blocks() {
            refuse_fallback(block)?;
        }
    }
    Ok(())
}
