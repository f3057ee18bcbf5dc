//! Internal to tenrace: the thread pool that kernels run on.
//!
//! A job is a count of tasks. Each thread starts on its own share, so that the same rows or weights meet the same
//! core from one job to the next, and then takes what is left of the others'. The caller works too, and never waits
//! for a worker that has not joined the job: one that is asleep, descheduled or lost to a `fork` only costs speed.
//! Between jobs a worker spins for [`SPIN`], then sleeps on a futex.

#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

/// Longer than the gap between two kernels of a call, or between back-to-back calls.
pub const SPIN: Duration = Duration::from_micros(300);

/// The gate counts the workers inside a job in its low bits, then has these flags, then numbers the job.
const OPEN: u64 = 1 << 30;
const QUIT: u64 = 1 << 31;
const INSIDE: u64 = OPEN - 1;
const JOB_SHIFT: u32 = 32;

thread_local!(static ALONE: Cell<bool> = const { Cell::new(false) });

type Work<'a> = dyn Fn(usize, Range<usize>) + Sync + 'a;

/// From which end a thread takes its share of the tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forwards,
    Backwards,
}

impl Direction {
    pub fn reversed(self) -> Direction {
        if self == Direction::Forwards { Direction::Backwards } else { Direction::Forwards }
    }
}

/// Keeps a value's cache line, and the neighbour that is fetched with it, to itself.
#[repr(align(128))]
#[derive(Default)]
struct Padded<T>(T);

#[derive(Default)]
struct Gate {
    state: AtomicU64,
    /// The work, its count of tasks and their direction. Written only while the gate is closed and empty.
    job: UnsafeCell<Option<(*const Work<'static>, usize, Direction)>>,
}

// SAFETY: `job` points to a `Sync` closure, and `state` orders every access to it.
unsafe impl Sync for Gate {}
// SAFETY: as above; the pointer is not owned.
unsafe impl Send for Gate {}

#[derive(Default)]
struct Shared {
    gate: Padded<Gate>,
    /// For each thread, how many tasks of its share are claimed.
    claimed: Vec<Padded<AtomicUsize>>,
    sleepers: AtomicU32,
    /// The futex.
    alarm: AtomicU32,
    panicked: AtomicBool,
    spin: Duration,
}

pub struct Pool {
    shared: Arc<Shared>,
    started: Once,
    /// Held by the caller whose job the workers serve.
    busy: AtomicBool,
}

impl Pool {
    /// A pool of `threads` threads, the caller's included. Workers start with the first job.
    pub fn new(threads: usize) -> Pool {
        Pool::with_spin(threads, SPIN)
    }

    /// A pool whose workers spin for `spin` between jobs. Where other threads need the cores, that should be zero.
    pub fn with_spin(threads: usize, spin: Duration) -> Pool {
        let claimed = (0..threads.max(1)).map(|_| Padded::default()).collect();
        Pool {
            shared: Arc::new(Shared { claimed, spin, ..Shared::default() }),
            started: Once::new(),
            busy: false.into(),
        }
    }

    /// Does `work`, with every job that it starts on this thread alone.
    pub fn without_workers<T>(work: impl FnOnce() -> T) -> T {
        struct Restore(bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                ALONE.set(self.0);
            }
        }
        let _restore = Restore(ALONE.replace(true));
        work()
    }

    pub fn threads(&self) -> usize {
        self.shared.claimed.len()
    }

    /// Calls `work` with the number of a thread and disjoint, non-empty ranges that cover `0..tasks`, and returns when all
    /// are done. While another caller has the workers, this one does its tasks alone.
    pub fn run(&self, tasks: usize, work: &Work) {
        self.run_towards(Direction::Forwards, tasks, work);
    }

    /// As [`Pool::run`]. Each thread has the same share whatever the direction.
    pub fn run_towards(&self, direction: Direction, tasks: usize, work: &Work) {
        if tasks == 0 {
            return;
        }
        if tasks == 1 || self.threads() == 1 || ALONE.get() || self.busy.swap(true, Acquire) {
            return work(0, 0..tasks);
        }
        self.started.call_once(|| self.start_workers());
        let (shared, gate) = (&*self.shared, &self.shared.gate.0);
        shared.claimed.iter().for_each(|claimed| claimed.0.store(0, Relaxed));
        // SAFETY: `busy` excludes other callers and the gate is closed and empty, so nobody reads `job`. Workers use
        // the pointer only while inside the gate, and this call outlasts them, so its lifetime can be erased.
        unsafe {
            *gate.job.get() = Some((std::mem::transmute::<*const Work, *const Work<'static>>(work), tasks, direction))
        };
        gate.state.fetch_add((1 << JOB_SHIFT) + OPEN, SeqCst);
        shared.wake_sleepers();
        shared.work(0, tasks, direction, work);
        gate.state.fetch_and(!OPEN, Relaxed);
        let mut spins = 0u32;
        while gate.state.load(Acquire) & INSIDE != 0 {
            spins = spins.saturating_add(1);
            // A long wait means that the worker lacks a core, perhaps this one.
            if spins < 2000 { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
        let panicked = shared.panicked.load(Relaxed) && shared.panicked.swap(false, Relaxed);
        self.busy.store(false, Release);
        assert!(!panicked, "a task on the thread pool panicked");
    }

    /// Applies `function` to each item, on all threads.
    pub fn map<T: Sync, U: Send>(&self, items: &[T], function: impl Fn(&T) -> U + Sync) -> Vec<U> {
        let results: Vec<Mutex<Option<U>>> = items.iter().map(|_| Mutex::new(None)).collect();
        let next = AtomicUsize::new(0);
        // Items may differ much in cost, so each task takes whichever is next.
        self.run(items.len().min(self.threads()), &|_, _| {
            for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&i| i < items.len()) {
                let result = function(&items[index]);
                *results[index].lock().expect("each slot is locked once") = Some(result);
            }
        });
        results.into_iter().filter_map(|slot| slot.into_inner().ok()?).collect()
    }

    fn start_workers(&self) {
        for index in 1..self.threads() {
            let shared = self.shared.clone();
            // If the system refuses a thread, the others take its share.
            let _ = std::thread::Builder::new().name(format!("tenrace-{index}")).spawn(move || shared.serve(index));
        }
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Pool({})", self.threads())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.gate.0.state.fetch_or(QUIT, SeqCst);
        self.shared.wake_sleepers();
    }
}

impl Shared {
    fn wake_sleepers(&self) {
        if self.sleepers.load(SeqCst) > 0 && self.sleepers.swap(0, SeqCst) > 0 {
            self.alarm.fetch_add(1, SeqCst);
            atomic_wait::wake_all(&self.alarm);
        }
    }

    /// Does tasks until none is unclaimed. Each claim is half of what a share has left, so threads end together.
    fn work(&self, thread: usize, tasks: usize, direction: Direction, work: &Work) {
        let threads = self.claimed.len();
        let boundary = |owner: usize| tasks / threads * owner + (tasks % threads).min(owner);
        let least = (tasks / (threads * 32)).max(1);
        let shares = || {
            for owner in (thread..threads).chain(0..thread) {
                let (start, size) = (boundary(owner), boundary(owner + 1) - boundary(owner));
                let end = |claimed: usize| (claimed + ((size - claimed) / 2).max(least)).min(size);
                let claim = |claimed| (claimed < size).then(|| end(claimed));
                while let Ok(claimed) = self.claimed[owner].0.fetch_update(Relaxed, Relaxed, claim) {
                    match direction {
                        Direction::Forwards => work(thread, start + claimed..start + end(claimed)),
                        Direction::Backwards => work(thread, start + size - end(claimed)..start + size - claimed),
                    }
                }
            }
        };
        if catch_unwind(AssertUnwindSafe(shares)).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }

    fn serve(&self, thread: usize) {
        let gate = &self.gate.0;
        let mut last_job = 0;
        loop {
            let state = self.wait(|state| state & QUIT != 0 || state >> JOB_SHIFT != last_job);
            if state & QUIT != 0 {
                return;
            }
            if state & OPEN != 0 {
                if gate.state.compare_exchange(state, state + 1, AcqRel, Relaxed).is_err() {
                    continue;
                }
                // SAFETY: this worker entered while the gate was open, so the job is written, and its caller keeps it
                // alive and unchanged until the gate is empty.
                let job = unsafe { (*gate.job.get()).map(|(work, tasks, direction)| (&*work, tasks, direction)) };
                if let Some((work, tasks, direction)) = job {
                    self.work(thread, tasks, direction, work);
                }
                gate.state.fetch_sub(1, Release);
            }
            last_job = state >> JOB_SHIFT;
        }
    }

    /// Spins, then sleeps, until the gate's state is `ready`.
    fn wait(&self, ready: impl Fn(u64) -> bool) -> u64 {
        let state = &self.gate.0.state;
        let mut since = None;
        loop {
            for _ in 0..256 {
                let seen = state.load(Relaxed);
                if ready(seen) {
                    return seen;
                }
                std::hint::spin_loop();
            }
            if since.get_or_insert_with(Instant::now).elapsed() >= self.spin {
                let alarm = self.alarm.load(SeqCst);
                self.sleepers.fetch_add(1, SeqCst);
                if !ready(state.load(SeqCst)) {
                    atomic_wait::wait(&self.alarm, alarm);
                }
                since = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_each_task_runs_once(pool: &Pool, tasks: usize) {
        let runs: Vec<AtomicU32> = (0..tasks).map(|_| AtomicU32::new(0)).collect();
        let direction = if tasks.is_multiple_of(3) { Direction::Backwards } else { Direction::Forwards };
        pool.run_towards(direction, tasks, &|_, range| {
            assert!(!range.is_empty());
            runs[range].iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
        });
        assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
    }

    #[test]
    fn each_task_runs_once_under_concurrent_callers() {
        for threads in [1, 2, 5] {
            let pool = Pool::new(threads);
            std::thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(|| (0..400).for_each(|tasks| assert_each_task_runs_once(&pool, tasks)));
                }
            });
        }
    }

    #[test]
    fn idle_workers_sleep_and_wake_for_the_next_job() {
        let pool = Pool::new(3);
        for _ in 0..3 {
            // Each task waits for the other two, so the job ends only if every worker takes one.
            let barrier = std::sync::Barrier::new(3);
            pool.run(3, &|_, _| _ = barrier.wait());
            while pool.shared.sleepers.load(SeqCst) < 2 {
                std::thread::sleep(SPIN);
            }
        }
        assert_each_task_runs_once(&pool, 100);
    }

    #[test]
    fn a_caller_can_do_without_workers() {
        let pool = Pool::new(2);
        Pool::without_workers(|| pool.run(8, &|thread, range| assert_eq!((thread, range), (0, 0..8))));
        assert!(!pool.started.is_completed() && !ALONE.get());
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
        let pool = Pool::new(2);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(8, &|_, range| assert!(!range.contains(&7))))).is_err());
        assert_eq!(pool.map(&[1, 2, 3], |n| n * 2), [2, 4, 6]);
    }
}
