//! What all calls of a model share, and what one call carries.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once};

use tenrace_core::{Interrupt, Program, interpret};
use tenrace_cpu::{Compiler, Plan, StepTime};
use tenrace_ir::Graph;
use tenrace_pool::Pool;
use tenrace_tensor::{Error, Result, Tensor, ensure};
use tenrace_text::{PrintOptions, print_with};

use crate::batching::Batching;
use crate::cache::Cache;
use crate::stage::Stage;
use crate::{Options, State, lock};

const MAX_THREADS: usize = 1024;
const MAX_STAGES: usize = 4096;
const MAX_STAGE_BYTES: usize = 1 << 30;
/// About what an op and its result take in a graph's arenas.
const BYTES_PER_OP: usize = 512;

/// The prepared graph, the means to compile parts of it, and the parts compiled so far.
pub(crate) struct Engine {
    pub graph: Graph,
    /// `None` where every program is interpreted.
    pub compiler: Option<Compiler>,
    pub stages: Mutex<Cache<Arc<Stage>>>,
    /// How many programs have been built.
    pub built: AtomicUsize,
    /// Where the model may read files.
    pub folders: Vec<PathBuf>,
    pub pool: Arc<Pool>,
    dump: Option<PathBuf>,
}

impl Engine {
    pub fn new(graph: Graph, options: &Options) -> Result<Engine> {
        let threads = options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        ensure!((1..=MAX_THREADS).contains(&threads), "threads must be from 1 to {MAX_THREADS}, not {threads}");
        ensure!(!(options.interpret && options.no_fallback), "interpret and no_fallback exclude each other");
        let pool = options.pool.clone().unwrap_or_else(|| Arc::new(Pool::new(threads)));
        Ok(Engine {
            graph,
            compiler: if options.interpret { None } else { compiler(pool.clone(), options)? },
            stages: Mutex::new(Cache::new(MAX_STAGES, MAX_STAGE_BYTES)),
            built: AtomicUsize::new(0),
            folders: Vec::new(),
            pool,
            dump: options.dump.clone(),
        })
    }

    pub fn build(&self, program: Program) -> Result<Code> {
        let number = self.built.fetch_add(1, Ordering::Relaxed);
        if let Some(folder) = &self.dump {
            let file = folder.join(format!("core-{number:03}.mlir"));
            let text = print_with(
                program.graph(),
                &PrintOptions { elide_above: Some(64), locations: true, ..PrintOptions::default() },
            );
            let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, text));
            written.map_err(|error| Error::from(error).within(file.display()))?;
        }
        Ok(match &self.compiler {
            Some(compiler) => Code::Compiled(Box::new(compiler.compile(&program)?)),
            None => Code::Interpreted(program),
        })
    }
}

fn compiler(pool: Arc<Pool>, options: &Options) -> Result<Option<Compiler>> {
    let cpu_options = tenrace_cpu::Options { no_fallback: options.no_fallback, dump: options.dump.clone() };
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
    Compiled(Box<Plan>),
    Interpreted(Program),
}

impl Code {
    pub fn run(&self, inputs: &[Tensor], call: &Call) -> Result<Vec<Tensor>> {
        match (self, call.profile) {
            (Code::Compiled(plan), None) => plan.run(inputs, call.interrupt),
            (Code::Compiled(plan), Some(profile)) => {
                let (outputs, times) = plan.profile(inputs, call.interrupt)?;
                lock(profile).extend(times);
                Ok(outputs)
            }
            (Code::Interpreted(program), _) => {
                call.timed("interpreter", None, || interpret(program, inputs, call.interrupt))
            }
        }
    }

    pub fn footprint(&self) -> usize {
        match self {
            Code::Compiled(plan) => plan.footprint(),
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
    pub state: &'a State,
    pub interrupt: &'a Interrupt,
}

impl Call<'_> {
    /// Does `work`, and enters it in the profile if this call keeps one.
    pub(crate) fn timed<T>(&self, name: &str, node: Option<&Arc<str>>, work: impl FnOnce() -> T) -> T {
        let Some(profile) = self.profile else { return work() };
        let (start, entered) = (std::time::Instant::now(), lock(profile).len());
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
