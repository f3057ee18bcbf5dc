//! Compiled kernels in executable memory, and the one place where their code is called.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tenrace_codegen::{Code, Executable, Function, Target};
use tenrace_pool::{Direction, Pool};
use tenrace_prims::open::Extent;
use tenrace_tensor::Result;

use crate::emit::spec::Spec;
use crate::emit::{self, Launch, codegen_error, describe};

/// Runs machine code in place of the CPU, for tests of a target that the host lacks: the code, and its arguments.
pub type Emulator = unsafe fn(&[u8], &[u64]) -> u64;

/// What kernels run on.
#[derive(Clone)]
pub struct Processor {
    pub pool: Arc<Pool>,
    pub emulator: Option<Emulator>,
}

pub struct CompiledKernel {
    pub name: String,
    pub code: Code,
    pub flops: u64,
    /// Roughly, the bytes that it reads and writes.
    pub traffic: u64,
    /// Holds the kernels that were compiled together, of which this is the one at `index`.
    executable: Arc<Executable>,
    index: usize,
    pub launch: Launch,
    /// See [`Spec::open_loops`].
    open_loops: Vec<(Extent, usize)>,
}

impl Processor {
    /// Has `call` do the tasks of `launch`, on the pool if they are worth it at this `fill` of their capacity.
    pub fn launch(
        &self,
        launch: Launch,
        fill: f64,
        direction: Direction,
        call: &(impl Fn(usize, Range<usize>) + Sync),
    ) {
        let direction = if launch.alternates { direction } else { Direction::Forwards };
        let work = |thread, tasks: Range<usize>| match direction {
            Direction::Forwards => call(thread, tasks),
            Direction::Backwards => {
                for task in tasks.rev() {
                    call(thread, task..task + 1);
                }
            }
        };
        if launch.is_shared(fill) {
            self.pool.run_towards(direction, launch.tasks, &work);
        } else {
            work(0, 0..launch.tasks);
        }
    }
}

/// Where to write each kernel's SSA after each pass, and its disassembly.
#[derive(Clone, Copy)]
pub struct Dump<'a> {
    pub folder: &'a Path,
    /// The number in the name of the first kernel's files.
    pub first_number: usize,
}

/// Compiles `specs` on all threads, into one piece of executable memory.
pub fn compile(specs: &[&Spec], target: &Target, pool: &Pool, dump: Option<Dump>) -> Result<Vec<CompiledKernel>> {
    let indices: Vec<usize> = (0..specs.len()).collect();
    let compiled = pool.map(&indices, |&index| -> Result<(Code, Launch)> {
        let (function, launch) = emit::kernel(specs[index], target);
        let code = match dump {
            Some(dump) => compile_and_dump(function, specs[index], target, dump.folder, dump.first_number + index)?,
            None => tenrace_codegen::compile(function, target, None).map_err(codegen_error)?,
        };
        Ok((code, launch))
    });
    let compiled = compiled.into_iter().collect::<Result<Vec<_>>>()?;
    let codes: Vec<&Code> = compiled.iter().map(|(code, _)| code).collect();
    let executable = Arc::new(Executable::new(&codes).map_err(codegen_error)?);

    let mut kernels = Vec::with_capacity(specs.len());
    for (index, (code, launch)) in compiled.into_iter().enumerate() {
        let spec = specs[index];
        kernels.push(CompiledKernel {
            name: describe::name(&spec.kernel),
            code,
            flops: describe::flops(&spec.kernel),
            traffic: describe::traffic(&spec.kernel),
            executable: executable.clone(),
            index,
            launch,
            open_loops: spec.open_loops(),
        });
    }
    Ok(kernels)
}

fn compile_and_dump(function: Function, spec: &Spec, target: &Target, folder: &Path, number: usize) -> Result<Code> {
    let name = describe::name(&spec.kernel);
    let mut text = format!("// {name}\n// {:?}\n", spec.kernel);
    let mut note = |pass: &str, ir: String| text += &format!("\n// after {pass}\n{ir}");
    let code = tenrace_codegen::compile(function, target, Some(&mut note)).map_err(codegen_error)?;
    let path = folder.join(format!("kernel-{number:03}"));
    std::fs::create_dir_all(folder)?;
    let nests = Vec::from_iter(spec.kernel.nests().into_iter().map(ToString::to_string));
    std::fs::write(path.with_extension("nest"), nests.join("\n"))?;
    std::fs::write(path.with_extension("ssa"), text)?;
    std::fs::write(path.with_extension("s"), format!("; {name}\n{}", code.disassemble()))?;
    Ok(code)
}

impl CompiledKernel {
    /// A kernel of `tasks` heavy tasks from a function that no spec describes.
    pub fn from_function(name: &str, function: Function, tasks: usize, target: &Target) -> Result<CompiledKernel> {
        let code = tenrace_codegen::compile(function, target, None).map_err(codegen_error)?;
        let executable = Arc::new(Executable::new(&[&code]).map_err(codegen_error)?);
        Ok(CompiledKernel {
            name: name.into(),
            code,
            flops: 0,
            traffic: 0,
            executable,
            index: 0,
            launch: Launch::new(tasks, f64::INFINITY),
            open_loops: Vec::new(),
        })
    }

    /// The share of its work at capacity that a call with these `sizes` does.
    pub fn fill(&self, sizes: &[usize]) -> f64 {
        self.open_loops.iter().map(|(extent, capacity)| extent.at(sizes) as f64 / *capacity as f64).product()
    }

    /// Does all the kernel's tasks, on the pool if they are worth it. A caller that repeats the kernel alternates the
    /// `direction`: see [`Launch::alternates`].
    ///
    /// # Safety
    /// `operands` must hold the addresses of the operands that came with the kernel's spec, in buffers of the sizes
    /// that it was checked against, which nothing else writes, or reads if the kernel does, until this returns. Without
    /// an emulator, the kernel's target must be the host's. Buffers for each thread must be for all of the pool's.
    #[allow(unsafe_code)]
    pub unsafe fn call(&self, operands: &[usize], sizes: &[usize], processor: &Processor, direction: Direction) {
        // SAFETY: the caller vouches for the operands, and different tasks write different elements.
        let call = |thread, tasks| unsafe { self.call_tasks(tasks, operands, thread, processor.emulator) };
        processor.launch(self.launch, self.fill(sizes), direction, &call);
    }

    /// Does some of the kernel's tasks.
    ///
    /// # Safety
    /// As for [`CompiledKernel::call`], though only the bytes that these tasks touch need be there.
    #[allow(unsafe_code)]
    pub unsafe fn call_tasks(
        &self,
        tasks: Range<usize>,
        operands: &[usize],
        thread: usize,
        emulator: Option<Emulator>,
    ) {
        type Entry = tenrace_codegen::entry_type!(fn(*const usize, usize, usize, usize));
        let table = operands.as_ptr();
        if let Some(emulate) = emulator {
            let arguments = [table.expose_provenance(), tasks.start, tasks.end, thread].map(|word| word as u64);
            // SAFETY: these are the arguments that every kernel takes, and the caller vouches for the operands.
            unsafe { emulate(self.code.bytes(), &arguments) };
            return;
        }
        // SAFETY: every kernel is generated with this signature, or ignores its last register, and `executable` keeps its code mapped.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(self.executable.entry(self.index));
            entry(table, tasks.start, tasks.end, thread);
        }
    }
}
