//! How lent threads share an object's tasks: the protocol of `tenrace_pool`, as generated code.
//!
//! The caller writes a job and opens the gate. Each thread starts on its own share and then takes what is left of the
//! others'. The caller works too, closes the gate, and waits only for the helpers that are inside it. An object makes no
//! system call, so a helper spins between jobs until it is dismissed.

use tenrace_codegen::{Function, Kind, Target, Ty, Width};

use super::format::MOST_THREADS;
use crate::emit::{Bundle, CodeBuilder};

/// Keeps apart what different threads write: a cache line, and the neighbour that is fetched with it.
const APART: i64 = 128;
// Bytes from the start of a team. All but the job are four bytes wide.
const GATE: i64 = 0;
/// Written only while the gate is closed and empty.
const JOB: i64 = 8;
/// How many helpers have come.
const JOINED: i64 = APART;
/// Held by the call that the helpers serve.
const BUSY: i64 = 2 * APART;
/// For each thread, how many tasks of its share are claimed.
const CLAIMED: i64 = 3 * APART;
pub const BYTES: usize = CLAIMED as usize + MOST_THREADS * APART as usize;

// The gate counts the helpers inside a job in its low bits, then has two flags, then numbers the job.
const INSIDE: i64 = 0xff;
const OPEN: i64 = 1 << 8;
const QUIT: i64 = 1 << 9;
const NEXT_JOB: i64 = 1 << 10;

/// A routine with its operands, and the order of its tasks.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The routine's address is here, and its operands follow.
    pub slot: Bundle<'a>,
    /// 1 to do the last task first, or 0.
    pub backwards: Bundle<'a>,
}

impl<'a> Job<'a> {
    /// Does the tasks `start..end`, of which there is at least one.
    pub fn work(self, start: Bundle<'a>, end: Bundle<'a>, thread: Bundle<'a>) {
        let routine = self.slot.word(0);
        let operands = self.slot.after(1);
        // Forwards, that is one call. Backwards, it is one for each task.
        start.code.again_while([end], |[end]| {
            let first = self.backwards.ne(0).select(end - 1, start);
            routine.call([operands, first, end, thread]);
            (start.lt(first), [first])
        });
    }
}

/// The address of a team.
#[derive(Clone, Copy)]
pub struct Team<'a>(pub Bundle<'a>);

/// Gives what was there.
fn atomic_add<'a>(at: Bundle<'a>, n: i64) -> Bundle<'a> {
    let n = at.like(n).value();
    at.map(|b, at| b.atomic_add(at, n, Width::B32)).cast(Ty::Ptr)
}

/// Gives what was there.
fn compare_and_swap<'a>(at: Bundle<'a>, expected: Bundle<'a>, new: Bundle<'a>) -> Bundle<'a> {
    at.map(|b, at| b.atomic_cas(at, expected.value(), new.value(), Width::B32)).cast(Ty::Ptr)
}

impl<'a> Team<'a> {
    /// This team, now serving this call; or null if it is null or serves another.
    pub fn take(self) -> Team<'a> {
        let code = self.0.code;
        let null = self.0.like(0);
        let try_to_take = || [compare_and_swap(self.0.plus(BUSY), null, code.size(1)).eq(0).select(self.0, null)];
        Team(code.either(self.0.ne(0), try_to_take, || [null])[0])
    }

    /// Undoes [`Team::take`].
    pub fn give_back(self) {
        self.0.code.only_if(self.0.ne(0), || {
            atomic_add(self.0.plus(BUSY), -1);
        });
    }

    /// How many helpers can work; none if the team is null.
    pub fn helpers(self) -> Bundle<'a> {
        let joined = || [self.0.plus(JOINED).read_atomically(Width::B32).min(MOST_THREADS as i64 - 1)];
        self.0.code.either(self.0.ne(0), joined, || [self.0.like(0)])[0]
    }

    /// Has the first `threads` threads do `tasks` tasks, and waits until they are done.
    pub fn share(self, job: Job<'a>, tasks: Bundle<'a>, threads: Bundle<'a>) {
        let code = self.0.code;
        let gate = self.0.plus(GATE);
        let zero = code.size(0);
        code.for_range((zero, threads, 1), |thread| self.claimed(thread).write(zero, Width::B32));
        // A share has `each` tasks, and the first few shares have one more.
        let each = tasks.binary(Kind::DivU, threads);
        let fields = [job.slot, job.backwards, threads, each, tasks - each * threads];
        for (index, field) in fields.into_iter().enumerate() {
            self.0.plus(JOB).after(index).set_word(field);
        }
        atomic_add(gate, NEXT_JOB + OPEN);
        self.work(zero);
        let closed = code.size(!OPEN).value();
        let state = gate.map(|b, at| b.atomic_and(at, closed, Width::B32)).cast(Ty::Ptr);
        code.only_if((state & INSIDE).ne(0), || {
            code.again_while([], |[]| {
                code.with(|b| b.pause());
                ((gate.read_atomically(Width::B32) & INSIDE).ne(0), [])
            });
        });
    }

    fn claimed(self, owner: Bundle<'a>) -> Bundle<'a> {
        self.0.plus(CLAIMED).advanced(owner, APART)
    }

    /// Does tasks until none is unclaimed. Each claim is half of what a share has left, so threads end together.
    fn work(self, thread: Bundle<'a>) {
        let code = self.0.code;
        let [slot, backwards, threads, each, spare] = self.0.plus(JOB).words();
        let job = Job { slot, backwards };
        let smallest_claim = each.binary(Kind::Shr, 5).max(1);
        // A helper that came after the job was cut up has no share and, in a pipeline, no line buffers.
        let turns = thread.lt(threads).select(threads, 0);
        code.for_range((thread, thread + turns, 1), |turn| {
            let owner = turn.lt(threads).select(turn, turn - threads);
            let start = each * owner + spare.min(owner);
            let size = each + owner.lt(spare).cast(Ty::Ptr);
            let counter = self.claimed(owner);
            code.again_while([], |[]| {
                let claimed = counter.read_atomically(Width::B32);
                code.only_if(claimed.lt(size), || {
                    let end = (claimed + (size - claimed).binary(Kind::Shr, 1).max(smallest_claim)).min(size);
                    code.only_if(compare_and_swap(counter, claimed, end).eq(claimed), || {
                        let first = start + backwards.ne(0).select(size - end, claimed);
                        job.work(first, first + (end - claimed), thread);
                    });
                });
                (claimed.lt(size), [])
            });
        });
    }
}

/// `void help(void *team)`: works on the team's jobs until it is dismissed. A thread too many returns at once.
pub fn help(target: &Target) -> Function {
    let code = CodeBuilder::new("help", target, &[Ty::Ptr]);
    let [team] = code.params();
    let gate = team.plus(GATE);
    let thread = atomic_add(team.plus(JOINED), 1) + 1;
    code.only_if(thread.lt(MOST_THREADS as i64), || {
        // No job's number has its low bits set.
        code.again_while([code.size(INSIDE)], |[last_job]| {
            let state = gate.read_atomically(Width::B32);
            let job = state & -NEXT_JOB;
            let wait = || {
                code.with(|b| b.pause());
                [last_job]
            };
            let serve = || {
                Team(team).work(thread);
                atomic_add(gate, -1);
                [job]
            };
            let enter = || code.either(compare_and_swap(gate, state, state + 1).eq(state), serve, || [last_job]);
            let last_job = code.either((state & OPEN).ne(0) & job.ne(last_job), enter, wait);
            ((state & QUIT).eq(0), last_job)
        });
    });
    code.finish()
}

/// `void dismiss(void *team)`: has every helper return, even one that is yet to come.
pub fn dismiss(target: &Target) -> Function {
    let code = CodeBuilder::new("dismiss", target, &[Ty::Ptr]);
    let [team] = code.params();
    let quit = code.size(QUIT).value();
    team.plus(GATE).map(|b, at| b.atomic_or(at, quit, Width::B32));
    code.finish()
}
