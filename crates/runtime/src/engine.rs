//! What all calls of a model share, and what one call carries.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};

use rustc_hash::FxHashSet;
use tenrace_cpu::{Compiler, LoadedPlan, StepTime};
use tenrace_ir::text::{PrintOptions, print_with};
use tenrace_ir::{Graph, Kind, Op};
use tenrace_lower::{Narrowing, Precisions};
use tenrace_pool::Pool;
use tenrace_prims::{Interrupt, Program, interpret};
use tenrace_tensor::{Error, Result, Tensor, ensure};

use crate::batching::Batching;
use crate::cache::Cache;
use crate::device::{Device, DeviceCode, Placement};
use crate::files::ModelFiles;
use crate::replicas::Replica;
use crate::stage::Stage;
use crate::{Options, State, lock};

const MAX_THREADS: usize = 1024;
const MAX_STAGES: usize = 4096;
/// About the least that a plugin keeps for a program.
const EXECUTABLE_BYTES: usize = 1 << 20;
/// About what an op and its result take in a graph's arenas.
const BYTES_PER_OP: usize = 512;

/// The prepared graph, the means to compile parts of it, and the parts compiled so far.
pub(crate) struct Engine {
    pub graph: Arc<Graph>,
    /// `None` where every program is interpreted.
    pub compiler: Option<Compiler>,
    pub device: Option<Device>,
    /// `None` on a device, which multiplies in floats.
    pub narrowing: Option<Arc<Narrowing>>,
    pub stages: Mutex<Cache<Arc<Stage>>>,
    /// How many programs have been built.
    pub built: AtomicUsize,
    pub files: ModelFiles,
    pub pool: Arc<Pool>,
    /// The ops that no input reaches, found when a call first fails.
    pub independent_ops: OnceLock<FxHashSet<Op>>,
    dump: Option<PathBuf>,
}

impl Engine {
    pub fn new(graph: Graph, device: Option<Device>, options: &Options) -> Result<Engine> {
        let threads = options.threads.unwrap_or_else(tenrace_platform::cores);
        ensure!((1..=MAX_THREADS).contains(&threads), "threads must be from 1 to {MAX_THREADS}, not {threads}");
        ensure!(!(options.interpret && options.no_fallback), "interpret and no_fallback exclude each other");
        let pool = options.pool.clone().unwrap_or_else(|| Arc::new(Pool::new(threads)));
        let compiler = if options.interpret { None } else { compiler(pool.clone(), options)? };
        let is_lowered = options.precisions != Precisions::default();
        ensure!(device.is_none() || !is_lowered, "a lower precision is only for the CPU; on a GPU, there is tf32");
        let multipliers = compiler.as_ref().map(|it| tenrace_cpu::multipliers(it.target())).unwrap_or_default();
        let narrowing = device.is_none().then(|| Arc::new(Narrowing::new(options.precisions.clone(), multipliers)));
        Ok(Engine {
            graph: Arc::new(graph),
            device,
            compiler,
            narrowing,
            stages: Mutex::new(Cache::new(MAX_STAGES, options.max_plan_bytes)),
            built: AtomicUsize::new(0),
            files: ModelFiles::default(),
            pool,
            independent_ops: OnceLock::new(),
            dump: options.dump.clone(),
        })
    }

    pub fn build(&self, program: Program, placement: Placement) -> Result<Code> {
        let number = self.built.fetch_add(1, Ordering::Relaxed);
        let print = PrintOptions { elide_above: Some(64), locations: true, ..PrintOptions::default() };
        self.dump(&format!("core-{number:03}.mlir"), || print_with(program.graph(), &print))?;
        if let (Some(device), Placement::Device(number_of_device)) = (&self.device, placement)
            && computes(&program)
            && device.can_run(&program)
        {
            let code = device.write(&program)?;
            self.dump(&format!("stablehlo-{number:03}.mlir"), || code.text().to_owned())?;
            return Ok(Code::OnDevice(Box::new(code), number_of_device));
        }
        Ok(match &self.compiler {
            Some(compiler) => Code::Compiled(Box::new(compiler.compile(&program)?)),
            None => Code::Interpreted(program),
        })
    }

    /// Notes among the dumps why a stage could not be open.
    pub fn dump_refusal(&self, error: &Error) {
        // The note is only a help, so a folder that cannot be written is left for the next dump to report.
        let _ = self.dump(&format!("not-open-{:03}.txt", self.built.load(Ordering::Relaxed)), || format!("{error}\n"));
    }

    fn dump(&self, name: &str, text: impl FnOnce() -> String) -> Result<()> {
        let Some(folder) = &self.dump else { return Ok(()) };
        let file = folder.join(name);
        let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, text()));
        written.map_err(|error| Error::from(error).within(file.display()))
    }
}

/// Whether `program` reads an argument or has work to do. One that only gives constants, such as a shape, needs no device.
fn computes(program: &Program) -> bool {
    let graph = program.graph();
    graph.arguments(program.body()).iter().any(|&argument| graph.is_used(argument))
        || graph.ops(program.body()).any(|op| !matches!(graph.kind(op), Kind::CoreConstant | Kind::FuncReturn))
}

fn compiler(pool: Arc<Pool>, options: &Options) -> Result<Option<Compiler>> {
    let cpu_options =
        tenrace_cpu::Options { no_fallback: options.no_fallback, dump: options.dump.clone(), guard: options.guard };
    let compiler = Compiler::new(pool, cpu_options)?;
    if compiler.is_none() {
        if options.no_fallback {
            return Err(Error::unsupported("there is no back end for this CPU, and falling back is turned off"));
        }
        static NOTICE: Once = Once::new();
        NOTICE.call_once(|| eprintln!("tenrace: there is no back end for this CPU, so models are interpreted, slowly"));
    }
    Ok(compiler)
}

/// A core program in the form that runs.
pub(crate) enum Code {
    Compiled(Box<LoadedPlan>),
    Interpreted(Program),
    /// With the number of the device that its ops ask for.
    OnDevice(Box<DeviceCode>, usize),
}

impl Code {
    /// `sizes` are those of an open plan. The inputs are donated, as to [`LoadedPlan::run`].
    pub fn run(&self, inputs: &mut [Tensor], sizes: &[usize], call: &Call) -> Result<Vec<Tensor>> {
        match (self, call.profile) {
            (Code::Compiled(plan), None) => plan.run(inputs, sizes, call.interrupt),
            (Code::Compiled(plan), Some(profile)) => {
                let (outputs, times) = plan.profile(inputs, sizes, call.interrupt)?;
                lock(profile).extend(times);
                Ok(outputs)
            }
            (Code::OnDevice(code, number), _) => {
                let device = call.engine.device.as_ref().expect("the device made this code");
                let target = device.numbered(call.replica.map_or(*number, |replica| replica.number));
                call.timed(device.platform(), None, || Ok(code.run(device, &[target], &[&*inputs])?.concat()))
            }
            (Code::Interpreted(program), _) => {
                call.timed("interpreter", None, || interpret(program, inputs, call.interrupt))
            }
        }
    }

    /// Whether a result takes over the memory of the input at `index`, if that has no other owner.
    pub fn takes_over(&self, index: usize) -> bool {
        matches!(self, Code::Compiled(plan) if plan.takes_over(index))
    }

    pub fn footprint(&self) -> usize {
        match self {
            Code::Compiled(plan) => plan.footprint(),
            Code::OnDevice(code, _) => EXECUTABLE_BYTES + 16 * code.text().len(),
            Code::Interpreted(program) => program.graph().walk(program.body()).len() * BYTES_PER_OP,
        }
    }
}

/// One call of a signature, as its routines and host ops see it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) profile: Option<&'a Mutex<Vec<StepTime>>>,
    pub(crate) batching: Option<Batching<'a>>,
    pub(crate) replica: Option<Replica<'a>>,
    pub state: &'a State,
    pub interrupt: &'a Interrupt,
}

impl<'a> Call<'a> {
    pub(crate) fn new(engine: &'a Engine, state: &'a State, interrupt: &'a Interrupt) -> Call<'a> {
        Call { engine, profile: None, batching: None, replica: None, state, interrupt }
    }

    /// Does `work`, and enters it in the profile if this call keeps one.
    pub(crate) fn timed<T>(&self, name: &str, node: Option<&Arc<str>>, work: impl FnOnce() -> T) -> T {
        let Some(profile) = self.profile else { return work() };
        let start = std::time::Instant::now();
        let entered = lock(profile).len();
        let result = work();
        let elapsed = start.elapsed().as_secs_f64();
        // The steps of a loop's body have entries of their own.
        let mut profile = lock(profile);
        let seconds = (elapsed - profile[entered..].iter().map(|step| step.seconds).sum::<f64>()).max(0.0);
        profile.push(StepTime {
            name: name.to_owned(),
            node: node.cloned(),
            fused: Vec::new(),
            seconds,
            flops: 0,
            bytes: 0,
        });
        result
    }
}
