//! Writes a plan's steps as a *script*: the list of records that the routine `run` interprets.
//!
//! An object has no relocations, so no address is known until a call gives the starts of the code, the weights, the
//! scratch, the inputs and the outputs. A script therefore opens with a `Resolve`, which turns a list of (base, offset)
//! pairs into real addresses in the scratch. Those words are *slots*. A kernel and its operands have slots in a row,
//! which is just the table that the kernel takes. Control flow becomes jumps between records:
//!
//! ```text
//! steps                          records
//!                                0  Resolve the slots
//! while less(i, n) -> flag:      1  Jump to 4
//!     step(i, x)                 2  Call the routine in slot 0      step, with i and x in slots 1 and 2
//!                                3  Turn
//!                                4  Call the routine in slot 3      less, with flag, i and n
//!                                5  JumpIfAll flag, to 2
//! y = last(x)                    6  Call ...
//!                                7  Exit with DONE
//! ```
//!
//! The scratch of a call is a header, the arena, an operand table for each thread of a pipeline, and the slots.

use tenrace_tensor::{Error, ErrorKind, Result};

use super::contents::{Contents, PlacedKernel};
use super::format::{BasedAddress, MOST_THREADS, Record, base, commands, scratch, status, weights};
use super::routines;
use crate::arithmetic::{full_name, is_native};
use crate::buffer::{BufferId, RETRY_FLAG_BYTES};
use crate::emit::spec::Operand;
use crate::plan::{Call, Place, Plan};
use crate::schedule::arena::ALIGNMENT;
use crate::schedule::step::{Action, Command, LineBuffer, Pipeline, Step};

/// The routine that copies takes a source and a destination.
const COPY_OPERANDS: usize = 2;
/// Threads count the tasks that they claim in four bytes.
const MOST_SHARED_TASKS: usize = i32::MAX as usize;

/// What all of an object's plans add to.
pub struct Script<'a> {
    pub contents: Contents<'a>,
    pub records: Vec<Record>,
    /// The message of each check.
    pub checks: Vec<String>,
    pub scratch_bytes: usize,
}

impl<'a> Script<'a> {
    pub fn new(contents: Contents<'a>) -> Script<'a> {
        Script { contents, records: Vec::new(), checks: Vec::new(), scratch_bytes: 0 }
    }

    /// Adds a record, and gives its number.
    pub fn push(&mut self, record: Record) -> usize {
        self.records.push(record);
        self.records.len() - 1
    }

    /// Adds a jump whose target [`Script::patch_to_next`] sets.
    pub fn forward_jump(&mut self) -> usize {
        self.push(Record::Jump { to: usize::MAX })
    }

    /// Makes the next record the target of `jump`.
    pub fn patch_to_next(&mut self, jump: usize) {
        let next = self.records.len();
        if let Record::Jump { to } | Record::JumpIfAll { to, .. } = &mut self.records[jump] {
            *to = next;
        }
    }

    /// Adds a whole call of `plan`, and gives the number of its first record. `retry` is the record to go to if the retry
    /// flag is set.
    pub fn add(&mut self, plan: &Plan, retry: Option<usize>) -> Result<usize> {
        let kernels = self.contents.kernels(&plan.kernels)?;
        let threads = if plan.has_buffers_per_thread() { plan.threads } else { 0 };

        let word = self.contents.target.pointer_bytes();
        let most_operands = plan.kernels.iter().map(|spec| spec.written.len()).fold(COPY_OPERANDS, usize::max);
        let operand_tables = scratch::ARENA + plan.arena_bytes;
        let operand_table_bytes = (most_operands * word).next_multiple_of(ALIGNMENT);
        let first_slot = operand_tables + threads * operand_table_bytes;

        // This stands in for the `Resolve`, until the slots are known.
        let start = self.forward_jump();
        let mut writer = Writer {
            script: self,
            plan,
            kernels,
            operand_tables,
            operand_table_bytes,
            first_slot,
            slots: Vec::new(),
            retry,
        };
        writer.whole_call()?;
        let slots = writer.slots;
        let list = self.contents.table(slots.iter().flat_map(|address| address.words()));
        self.records[start] = Record::Resolve { list, count: slots.len(), slot: first_slot };
        self.scratch_bytes = self.scratch_bytes.max((first_slot + slots.len() * word).next_multiple_of(ALIGNMENT));
        Ok(start)
    }

    /// The number of the check that reports `message`. The values that a message would show are not reported.
    fn check_number(&mut self, message: &str) -> usize {
        let text = message.replace("{}", "?");
        if let Some(number) = self.checks.iter().position(|other| *other == text) {
            return number;
        }
        self.checks.push(text);
        self.checks.len() - 1
    }
}

/// One plan as it is written.
struct Writer<'a, 'b> {
    script: &'a mut Script<'b>,
    plan: &'a Plan,
    /// One for each of the plan's.
    kernels: Vec<PlacedKernel>,
    /// Where in the scratch the threads of a pipeline put their shifted operands, and the bytes that each has for them.
    operand_tables: usize,
    operand_table_bytes: usize,
    first_slot: usize,
    /// What each slot is to hold.
    slots: Vec<BasedAddress>,
    retry: Option<usize>,
}

fn retry_flag() -> BasedAddress {
    BasedAddress::new(base::SCRATCH, scratch::RETRY_FLAG)
}

/// Addresses and slots.
impl Writer<'_, '_> {
    fn output(&self, index: usize) -> BasedAddress {
        let inputs = self.plan.inputs.len() + usize::from(self.plan.open.is_some());
        BasedAddress::new(base::INPUTS + inputs + index, 0)
    }

    fn address(&mut self, buffer: BufferId) -> Result<BasedAddress> {
        Ok(match self.plan.buffer(buffer).place {
            Place::Input(index) => BasedAddress::new(base::INPUTS + index, 0),
            Place::Output(index) => self.output(index),
            Place::Weights(number) if self.plan.weights[number].sources[0].dtype().is_plain() => {
                self.script.contents.place(&self.plan.weights[number])?
            }
            Place::Scratch(offset) => BasedAddress::new(base::SCRATCH, scratch::ARENA + offset),
            Place::RetryFlag => retry_flag(),
            Place::Weights(_) | Place::Object => {
                return Err(Error::new(ErrorKind::Unsupported, "strings and handles cannot be compiled ahead of time"));
            }
        })
    }

    /// Gives a routine and its operands slots in a row, and gives the first.
    fn add_slots(&mut self, routine: BasedAddress, operands: &[BasedAddress]) -> usize {
        let slot = self.first_slot + self.slots.len() * self.script.contents.target.pointer_bytes();
        self.slots.push(routine);
        self.slots.extend(operands);
        slot
    }

    fn kernel_slots(&mut self, call: &Call) -> Result<usize> {
        let mut operands = Vec::new();
        for operand in self.plan.operands_of(call) {
            operands.push(self.address(operand.buffer)?.plus(operand.offset));
        }
        Ok(self.add_slots(self.kernels[call.kernel].address, &operands))
    }

    fn copy_slots(&mut self, from: BasedAddress, to: BasedAddress) -> Result<usize> {
        let routine = self.script.contents.routine("copy", routines::copy)?;
        Ok(self.add_slots(routine, &[from, to]))
    }
}

/// Records.
impl Writer<'_, '_> {
    fn whole_call(&mut self) -> Result<()> {
        let Plan { steps, results, .. } = self.plan;
        if self.retry.is_some() {
            self.copy(BasedAddress::new(base::WEIGHTS, weights::ZERO), retry_flag(), RETRY_FLAG_BYTES)?;
        }
        self.block(steps)?;
        for (index, result) in results.iter().enumerate() {
            let buffer = self.plan.buffer(result.buffer);
            if buffer.place != Place::Output(index) {
                let from = self.address(result.buffer)?;
                self.copy(from, self.output(index), buffer.bytes)?;
            }
        }
        self.exit(status::DONE);
        Ok(())
    }

    fn call(&mut self, slot: usize, tasks: usize, most_threads: usize, alternates: bool) {
        if tasks == 0 {
            return;
        }
        let threads = if (2..=MOST_SHARED_TASKS).contains(&tasks) { most_threads } else { 1 };
        self.script.push(Record::Call { slot, tasks, threads, alternates });
    }

    fn copy(&mut self, from: BasedAddress, to: BasedAddress, bytes: usize) -> Result<()> {
        let slot = self.copy_slots(from, to)?;
        self.call(slot, bytes, 1, false);
        Ok(())
    }

    /// Ends the call, unless it must be made again: once the retry flag is set, not even a failed check is to be
    /// trusted.
    fn exit(&mut self, status: usize) {
        let Some(retry) = self.retry else {
            self.script.push(Record::Exit { status });
            return;
        };
        self.script.push(Record::Skip { count: retry_flag(), most: 1 });
        self.script.push(Record::Exit { status });
        self.script.push(Record::Jump { to: retry });
    }

    fn block(&mut self, steps: &[Step<Call>]) -> Result<()> {
        for step in steps {
            self.step(step)?;
        }
        Ok(())
    }

    fn step(&mut self, step: &Step<Call>) -> Result<()> {
        match &step.action {
            Action::Run(_) | Action::Siblings(_) => {
                for call in step.kernels() {
                    let slot = self.kernel_slots(call)?;
                    let launch = self.kernels[call.kernel].launch;
                    let has_own_buffers = self.plan.kernels[call.kernel].has_buffers_per_thread();
                    let most_threads = if has_own_buffers { self.plan.threads } else { MOST_THREADS };
                    let threads = if launch.is_shared(1.0) { most_threads } else { 1 };
                    self.call(slot, launch.tasks, threads, launch.alternates);
                }
            }
            Action::Pipeline(pipeline) => self.pipeline(pipeline)?,
            Action::Copy { from, to } => {
                let source = self.address(*from)?;
                let destination = self.address(*to)?;
                self.copy(source, destination, self.plan.buffer(*to).bytes)?;
            }
            Action::TopK(_) => return Err(Error::unsupported("top-k cannot be compiled ahead of time")),
            Action::Interpret { prim, operands, result } => {
                let mut types = operands.iter().chain([result]).map(|tensor| tensor.dtype);
                let dtype = types.find(|&dtype| !is_native(dtype, self.script.contents.target)).unwrap_or(result.dtype);
                let op = full_name(prim);
                let mut text = format!("{op} of {dtype} has no generated code, so it cannot be compiled ahead of time");
                if let Some(node) = &step.origin {
                    text = format!("node '{node}': {text}");
                }
                return Err(Error::new(ErrorKind::Unsupported, text));
            }
            Action::Check { message, ok, .. } => {
                let number = self.script.check_number(message);
                let bytes = self.address(ok.buffer)?;
                let count = self.plan.buffer(ok.buffer).bytes;
                let if_passed = self.script.push(Record::JumpIfAll { bytes, count, to: usize::MAX });
                self.exit(status::FIRST_CHECK + number);
                self.script.patch_to_next(if_passed);
            }
            Action::Loop { flag, condition, body } => {
                let to_condition = self.script.forward_jump();
                let body_start = self.script.records.len();
                self.block(body)?;
                self.script.push(Record::Turn);
                self.script.patch_to_next(to_condition);
                self.block(condition)?;
                let bytes = self.address(*flag)?;
                self.script.push(Record::JumpIfAll { bytes, count: 1, to: body_start });
            }
            Action::Case { index, branches } => {
                let count = self.address(*index)?;
                self.script.push(Record::Skip { count, most: branches.len() - 1 });
                let jump_table: Vec<usize> = branches.iter().map(|_| self.script.forward_jump()).collect();
                let mut jumps_to_end = Vec::new();
                for (jump, branch) in jump_table.into_iter().zip(branches) {
                    self.script.patch_to_next(jump);
                    self.block(branch)?;
                    jumps_to_end.push(self.script.forward_jump());
                }
                for jump in jumps_to_end {
                    self.script.patch_to_next(jump);
                }
            }
        }
        Ok(())
    }
}

/// Pipelines, as the tables that [`commands`] describes.
impl Writer<'_, '_> {
    fn pipeline(&mut self, pipeline: &Pipeline<Call>) -> Result<()> {
        let mut stage_tables = Vec::new();
        for stage in 0..pipeline.stages.len() {
            stage_tables.push(self.stage_table(pipeline, stage)?);
        }
        let mut slide_tables = Vec::new();
        for &line_buffer in &pipeline.line_buffers {
            slide_tables.push(self.slide_table(line_buffer)?);
        }
        let encode = |command: &Command| -> [i64; commands::WORDS] {
            match command {
                Command::Call { stage, tasks, input_origin, output_origin } => {
                    [stage_tables[*stage], tasks.start, tasks.end, 0, *input_origin, *output_origin].map(|n| n as i64)
                }
                // A negative origin moves the source of the copy forwards.
                Command::Slide { line_buffer, kept } => {
                    [slide_tables[*line_buffer] as i64, 0, kept.len() as i64, 0, -(kept.start as i64), 0]
                }
            }
        };

        let contents = &mut self.script.contents;
        let mut list = vec![self.operand_table_bytes];
        for chunk in &pipeline.chunks {
            list.push(contents.table(chunk.iter().flat_map(encode)));
        }
        list.push(contents.weights.len());
        let list = contents.table(list.into_iter().map(|word| word as i64));
        let routine = contents.routine("pipeline", routines::pipeline)?;
        let operands = [
            BasedAddress::new(base::WEIGHTS, 0),
            BasedAddress::new(base::SCRATCH, 0),
            BasedAddress::new(base::SCRATCH, self.operand_tables),
            BasedAddress::new(base::WEIGHTS, list),
        ];
        let slot = self.add_slots(routine, &operands);
        self.call(slot, pipeline.chunks.len(), self.plan.threads, false);
        Ok(())
    }

    fn stage_table(&mut self, pipeline: &Pipeline<Call>, stage: usize) -> Result<usize> {
        let call = &pipeline.stages[stage];
        let mut words = vec![self.kernel_slots(call)? as i64, call.operands.len() as i64];
        for &Operand { buffer, .. } in self.plan.operands_of(call) {
            words.extend(match (pipeline.input_of(stage), pipeline.output_of(stage)) {
                (Some(input), _) if input.buffer == buffer => [input.bytes_per_thread as i64, commands::INPUT_ORIGIN],
                (_, Some(output)) if output.buffer == buffer => {
                    [output.bytes_per_thread as i64, commands::OUTPUT_ORIGIN]
                }
                _ => [0, commands::NO_ORIGIN],
            });
        }
        Ok(self.script.contents.table(words))
    }

    /// A slide is a call of one more stage, which copies within a line buffer.
    fn slide_table(&mut self, line_buffer: LineBuffer) -> Result<usize> {
        let address = self.address(line_buffer.buffer)?;
        let slot = self.copy_slots(address, address)? as i64;
        let bytes = line_buffer.bytes_per_thread as i64;
        let words = [slot, COPY_OPERANDS as i64, bytes, commands::INPUT_ORIGIN, bytes, commands::NO_ORIGIN];
        Ok(self.script.contents.table(words))
    }
}
