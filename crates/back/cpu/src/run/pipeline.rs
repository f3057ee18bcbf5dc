//! Runs a pipeline: each thread takes chunks, and follows their commands on line buffers of its own.

#![allow(unsafe_code)]

use std::ops::Range;

use smallvec::SmallVec;

use super::LoadedPlan;
use crate::plan::Call;
use crate::schedule::step::{Command, LineBuffer, Pipeline};

/// # Safety
/// `pipeline` must be a step of `loaded`. `buffers` and `operands` must be the addresses of the plan's buffers and
/// operands in a call that does nothing else until this returns.
pub unsafe fn run(loaded: &LoadedPlan, pipeline: &Pipeline<Call>, buffers: &[usize], operands: &[usize]) {
    loaded.processor.pool.run(pipeline.chunks.len(), &|thread, chunks: Range<usize>| {
        let worker = Worker { loaded, pipeline, buffers, operands, thread };
        for command in pipeline.chunks[chunks].iter().flatten() {
            match command {
                Command::Slide { line_buffer, kept } => worker.slide(pipeline.line_buffers[*line_buffer], kept.clone()),
                Command::Call { stage, tasks, input_origin, output_origin } => {
                    worker.call(*stage, tasks.clone(), *input_origin, *output_origin);
                }
            }
        }
    });
}

/// One thread in a call of [`run`].
struct Worker<'a> {
    loaded: &'a LoadedPlan,
    pipeline: &'a Pipeline<Call>,
    buffers: &'a [usize],
    operands: &'a [usize],
    thread: usize,
}

impl Worker<'_> {
    /// Where this thread's line buffer starts, among those of all threads.
    fn own_offset(&self, line_buffer: LineBuffer) -> usize {
        self.thread * line_buffer.bytes_per_thread
    }

    fn slide(&self, line_buffer: LineBuffer, kept: Range<usize>) {
        let address = self.buffers[line_buffer.buffer.0] + self.own_offset(line_buffer);
        let start = std::ptr::with_exposed_provenance_mut::<u8>(address);
        // SAFETY: these bytes are this thread's alone.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, line_buffer.bytes_per_thread) };
        bytes.copy_within(kept, 0);
    }

    /// Calls a stage with each operand in a line buffer shifted, so that its origin falls at the line buffer's start.
    fn call(&self, stage: usize, tasks: Range<usize>, input_origin: usize, output_origin: usize) {
        let call = &self.pipeline.stages[stage];
        let mut table: SmallVec<[usize; 16]> = self.operands[call.operands.clone()].into();
        let sides = [(self.pipeline.input_of(stage), input_origin), (self.pipeline.output_of(stage), output_origin)];
        for (line_buffer, origin) in sides {
            let Some(line_buffer) = line_buffer else { continue };
            for (address, operand) in table.iter_mut().zip(self.loaded.plan.operands_of(call)) {
                if operand.buffer == line_buffer.buffer {
                    *address = address.wrapping_add(self.own_offset(line_buffer)).wrapping_sub(origin);
                }
            }
        }
        // SAFETY: as for any call of a kernel; and the line buffers hold all that these tasks touch of their tensors.
        unsafe { self.loaded.kernel(call).call_tasks(tasks, &table, self.thread, self.loaded.processor.emulator) };
    }
}
