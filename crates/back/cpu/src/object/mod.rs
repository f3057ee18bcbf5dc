//! A whole program as code and weights that need nothing of tenrace to run.
//!
//! It is a plan, written out. What `run` does in Rust, a few fixed `routines` do by walking tables among the
//! weights, so an object's code grows only with its count of different kernels.

mod contents;
mod format;
mod packer;
mod routines;
mod script;
mod team;
mod words;

use std::ops::Range;

use tenrace_codegen::Target;
use tenrace_prims::Program;
use tenrace_tensor::{Error, ErrorKind, Result, ensure};

use self::contents::Contents;
use self::format::{BasedAddress, MOST_THREADS, Record, base, scratch};
use self::script::Script;
use crate::plan::Plan;
use crate::schedule::{Schedule, Variant};

/// A program compiled ahead of time. It has no relocations, and calls nothing outside itself.
///
/// At the start of `code` is `size_t run(void *const *table)`. The table holds the addresses of the code, the weights,
/// the scratch, a team or null, a byte that cancels the call when it is set or null, each input, and each output. An
/// open program has one more input, the sizes, which must be in its domain. The first four are aligned to 64, and no output overlaps anything else. `run` returns 0, 1 if it was cancelled, or 2
/// plus the index in `checks` of one that failed.
///
/// A team starts as zeros. A lent thread calls `help(team)`, works on the calls that name that team, spins between
/// them, and returns after `dismiss(team)`. A call needs no helper to finish, and works alone while another has the
/// team.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sections {
    pub code: Vec<u8>,
    /// Where each function lies in `code`. In WebAssembly the address of a function is its place in this list, and that
    /// of the code is 0.
    pub functions: Vec<Range<usize>>,
    pub weights: Vec<u8>,
    /// The memory that one call needs. What it holds at the start does not matter.
    pub scratch_bytes: usize,
    pub team_bytes: usize,
    /// What each check reports.
    pub checks: Vec<String>,
    /// Where `void help(void *team)` is in `code`.
    pub help_offset: usize,
    /// Where `void dismiss(void *team)` is in `code`.
    pub dismiss_offset: usize,
}

impl Sections {
    /// The most threads that work on a call, its own included. For any further one, `help` returns at once.
    pub const MOST_THREADS: usize = MOST_THREADS;

    /// Compiles `program` for `target`, which need not run here.
    pub fn build(program: &Program, target: &Target) -> Result<Sections> {
        let graph = program.graph();
        let body = program.body();
        let mut types = graph.arguments(body).iter().chain(graph.yielded(body)).map(|&value| program.dtype(value));
        if let Some(dtype) = types.find(|dtype| !dtype.is_plain()) {
            let text = format!("an input or output of type {dtype} cannot be compiled ahead of time");
            return Err(Error::new(ErrorKind::Unsupported, text));
        }
        let mut contents = Contents::new(target);
        contents.routine("run", routines::run)?;
        let help_offset = contents.routine("help", team::help)?.offset as usize;
        let dismiss_offset = contents.routine("dismiss", team::dismiss)?.offset as usize;
        let mut script = Script::new(contents);
        add_program(&mut script, program)?;

        let Script { mut contents, records, checks, scratch_bytes, .. } = script;
        let first_record = contents.table(records.into_iter().flat_map(Record::words));
        let Contents { code, functions, mut weights, .. } = contents;
        let word = target.pointer_bytes();
        weights[..word].copy_from_slice(&(first_record as u64).to_le_bytes()[..word]);
        check_size(scratch_bytes.max(weights.len()), target)?;
        Ok(Sections {
            code,
            functions,
            weights,
            scratch_bytes,
            team_bytes: team::BYTES,
            checks,
            help_offset,
            dismiss_offset,
        })
    }
}

fn most_threads(target: &Target) -> usize {
    if target.is_virtual() { 1 } else { MOST_THREADS }
}

/// Generated code compares offsets as signed words, so no piece of memory may be larger than those reach.
fn check_size(bytes: usize, target: &Target) -> Result<()> {
    let most = usize::try_from(i64::MAX >> (64 - 8 * target.pointer_bytes())).unwrap_or(usize::MAX);
    ensure!(bytes <= most, "the model needs {bytes} bytes in one piece, too many for {}", target.isa.name());
    Ok(())
}

/// Adds all the records of `program`. The first leads to a jump table at the end, which picks a script by the count of
/// helpers.
fn add_program(script: &mut Script, program: &Program) -> Result<()> {
    let target = script.contents.target;
    let schedule = Schedule::new(program, target, Variant::Fastest)?;
    for (_, buffer) in schedule.buffers.iter() {
        check_size(buffer.bytes, target)?;
    }
    let to_jump_table = script.forward_jump();
    let mut retry = None;
    if schedule.may_retry() {
        let plain = Schedule::new(program, target, Variant::Retry)?;
        retry = Some(script.add(&Plan::new(program, plain, target, most_threads(target))?, None)?);
    }
    let starts = add_for_each_team(script, program, &schedule, retry)?;
    script.patch_to_next(to_jump_table);
    script.push(Record::Skip { count: BasedAddress::new(base::SCRATCH, scratch::HELPERS), most: starts.len() - 1 });
    for to in starts {
        script.push(Record::Jump { to });
    }
    Ok(())
}

/// Adds the schedule's records, and gives where they start for no helper, for one, and so on; the last serves any more.
///
/// Which chains gain from a pipeline, and how they are cut up, depends on the count of threads. So there are records
/// for each power of two, all over the same kernels and weights.
fn add_for_each_team(
    script: &mut Script,
    program: &Program,
    schedule: &Schedule,
    retry: Option<usize>,
) -> Result<Vec<usize>> {
    let mut starts = Vec::new();
    let mut start_for_any_team = None;
    for threads in (0..=most_threads(script.contents.target).ilog2()).map(|power| 1 << power) {
        let plan = Plan::new(program, schedule.clone(), script.contents.target, threads)?;
        let start = match start_for_any_team {
            _ if plan.has_buffers_per_thread() => script.add(&plan, retry)?,
            Some(start) => start,
            None => *start_for_any_team.insert(script.add(&plan, retry)?),
        };
        starts.resize(threads, start);
    }
    while matches!(starts[..], [.., before, last] if before == last) {
        starts.pop();
    }
    Ok(starts)
}
