//! Runs the steps of a plan, once every buffer has an address.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use tenrace_pool::Direction;
use tenrace_prims::{Interrupt, Prim};
use tenrace_tensor::{Buffer, Error, Result, Tensor, ensure};

use super::profile::Profile;
use super::{LoadedPlan, pipeline, siblings, top_k};
use crate::buffer::{BufferId, TensorBuffer};
use crate::plan::{Call, Place};
use crate::schedule::step::{Action, Step};

/// Operations and bytes of a kernel beside which a look at the interrupt costs nothing.
const HEAVY: u64 = 1 << 20;

/// One call in progress.
pub(super) struct Frame<'a> {
    pub loaded: &'a LoadedPlan,
    pub inputs: &'a [Tensor],
    /// The value of each symbol, if the plan is open.
    pub sizes: &'a [usize],
    /// The address of each buffer. It is valid for the buffer's bytes, which this call alone can write.
    pub buffers: &'a [usize],
    /// The address of each of the plan's operands.
    pub operands: &'a [usize],
    /// The tensors of strings and handles that steps have made.
    pub objects: BTreeMap<BufferId, Tensor>,
    pub interrupt: &'a Interrupt,
    /// Set by a kernel if the call must be made again without Winograd's transforms.
    pub retry_flag: &'a AtomicU32,
    /// Changes with each round of a loop, and with each call.
    pub direction: Direction,
    pub profile: Option<&'a mut Profile>,
}

impl Frame<'_> {
    fn may_take_long(&self, action: &Action<Call>) -> bool {
        match action {
            Action::Run(call) => self.loaded.kernel(call).flops.max(self.loaded.kernel(call).traffic) >= HEAVY,
            Action::Siblings(_) | Action::Pipeline(_) | Action::TopK(_) | Action::Interpret { .. } => true,
            Action::Copy { .. } | Action::Check { .. } | Action::Loop { .. } | Action::Case { .. } => false,
        }
    }

    pub fn run_block(&mut self, steps: &[Step<Call>]) -> Result<()> {
        self.interrupt.poll()?;
        for step in steps {
            if self.may_take_long(&step.action) {
                self.interrupt.poll()?;
            }
            let start = self.profile.is_some().then(Instant::now);
            self.run_step(step)?;
            // The rest would be thrown away. The caller sees the flag, and drops this error too.
            ensure!(self.retry_flag.load(Ordering::Relaxed) == 0, "the call must be made again");
            if let (Some(start), Some(profile)) = (start, &mut self.profile) {
                profile.record(self.loaded, step, self.sizes, start.elapsed().as_secs_f64());
            }
        }
        Ok(())
    }

    fn run_step(&mut self, step: &Step<Call>) -> Result<()> {
        match &step.action {
            Action::Run(call) => {
                let operands = &self.operands[call.operands.clone()];
                // SAFETY: the compiler checked this call's accesses against the buffers' sizes and the target against
                // the host, and kernels write only scratch and outputs.
                unsafe { self.loaded.kernel(call).call(operands, self.sizes, &self.loaded.processor, self.direction) };
            }
            // SAFETY: they are a step of this frame's plan.
            Action::Siblings(calls) => unsafe { siblings::run(self, calls) },
            // SAFETY: as for one kernel, and the addresses are this frame's.
            Action::Pipeline(stages) => unsafe { pipeline::run(self.loaded, stages, self.buffers, self.operands) },
            // SAFETY: as for a pipeline.
            Action::TopK(step) => unsafe { top_k::run(self.loaded, step, self.buffers, self.operands) },
            Action::Copy { from, to } => self.copy(*from, *to),
            Action::Interpret { prim, operands, result } => {
                self.interpret(prim, operands, result).map_err(|error| match &step.origin {
                    Some(node) => error.within(format_args!("node '{node}'")),
                    None => error,
                })?;
            }
            Action::Check { message, ok, witness } => {
                if self.bytes(ok.buffer).contains(&0) {
                    tenrace_prims::check_failure(message, &self.tensor(ok)?, &self.tensor(witness)?)?;
                }
            }
            Action::Loop { flag, condition, body } => loop {
                self.run_block(condition)?;
                if self.bytes(*flag) == [0] {
                    break;
                }
                self.run_block(body)?;
                self.direction = self.direction.reversed();
            },
            Action::Case { index, branches } => {
                let index = u32::from_ne_bytes(self.bytes(*index).try_into().map_err(Error::invalid)?);
                self.run_block(&branches[(index as usize).min(branches.len() - 1)])?;
            }
        }
        Ok(())
    }

    fn copy(&mut self, from: BufferId, to: BufferId) {
        if self.loaded.plan.buffer(to).place != Place::Object {
            // An output that has taken over an input holds it already.
            if self.buffers[from.0] != self.buffers[to.0] {
                self.write(to, self.bytes(from));
            }
        } else if let Some(object) = self.whole_tensor(from).cloned() {
            self.objects.insert(to, object);
        }
    }

    fn interpret(&mut self, prim: &Prim, operands: &[TensorBuffer], result: &TensorBuffer) -> Result<()> {
        let operands = operands.iter().map(|operand| self.tensor(operand)).collect::<Result<Vec<_>>>()?;
        let value = tenrace_prims::evaluate(prim, &operands.iter().collect::<Vec<_>>())?;
        if result.dtype.is_plain() {
            self.write(result.buffer, value.bytes());
        } else {
            self.objects.insert(result.buffer, value);
        }
        Ok(())
    }

    fn bytes(&self, buffer: BufferId) -> &[u8] {
        let start = std::ptr::with_exposed_provenance(self.buffers[buffer.0]);
        // SAFETY: a buffer of plain elements is valid and initialised for its size. No kernel runs while the slice
        // lives, and `write` is never given a slice of the buffer that it writes.
        unsafe { std::slice::from_raw_parts(start, self.loaded.plan.buffer(buffer).bytes) }
    }

    fn write(&self, buffer: BufferId, bytes: &[u8]) {
        let target = self.loaded.plan.buffer(buffer);
        assert!(bytes.len() == target.bytes && matches!(target.place, Place::Scratch(_) | Place::Output(_)));
        let start = std::ptr::with_exposed_provenance_mut(self.buffers[buffer.0]);
        // SAFETY: the buffer is this call's own and has this size, and buffers that are live together do not overlap.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), start, target.bytes) };
    }

    /// The tensor that the buffer already is, if it is one.
    fn whole_tensor(&self, buffer: BufferId) -> Option<&Tensor> {
        match self.loaded.plan.buffer(buffer).place {
            Place::Input(index) => Some(&self.inputs[index]),
            Place::Weights(number) => Some(&self.loaded.plan.weights[number].sources[0]),
            _ => self.objects.get(&buffer),
        }
    }

    pub fn tensor(&self, TensorBuffer { buffer, dtype, shape }: &TensorBuffer) -> Result<Tensor> {
        match self.whole_tensor(*buffer) {
            Some(tensor) if tensor.dtype() == *dtype => tensor.reshaped(shape),
            _ => Tensor::from_buffer(*dtype, shape, Buffer::copy_of(self.bytes(*buffer))),
        }
    }
}
