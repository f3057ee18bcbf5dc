//! Measures the machine's peak rate of multiply-adds, which profiles compare kernels with.

use std::time::Instant;

use tenrace_codegen::Target;
use tenrace_pool::Direction;
use tenrace_tensor::Result;

use crate::emit::peak;
use crate::jit::{CompiledKernel, Processor};
use crate::memory::Memory;
use crate::schedule::arena::ALIGNMENT;

const TASKS_PER_THREAD: usize = 256;
const RUNS: usize = 25;

/// The best of many short runs.
#[allow(unsafe_code)]
pub fn measure_gflops(target: &Target, processor: &Processor) -> Result<f64> {
    let tasks = TASKS_PER_THREAD * processor.pool.threads();
    let kernel = CompiledKernel::from_function("peak", peak::kernel(target), tasks, target)?;
    let vector = Memory::new(ALIGNMENT)?;
    let mut best_seconds = f64::INFINITY;
    for _ in 0..RUNS {
        let start = Instant::now();
        // SAFETY: the kernel reads one vector at its operand, and writes none, since the vector is zero.
        unsafe { kernel.call(&[vector.address()], &[], processor, Direction::Forwards) };
        best_seconds = best_seconds.min(start.elapsed().as_secs_f64());
    }
    Ok(tasks as f64 * peak::flops_per_task(target) as f64 / best_seconds / 1e9)
}
