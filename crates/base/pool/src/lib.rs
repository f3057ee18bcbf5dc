//! Internal to tenrace: the thread pool that kernels run on.
//!
//! A job is a count of tasks. Each thread starts on its own share, so that the same rows or weights meet the same
//! core from one job to the next, and then takes what is left of the others'. The caller works too, and never waits
//! for a worker that has not joined the job: one that is asleep or descheduled only costs speed.
//! Between jobs a worker spins for [`SPIN`], then sleeps on a futex.

pub mod background;
mod fork;
mod protocol;
mod sync;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use crate::fork::generation;
use crate::protocol::{Shared, Work};

/// Longer than the gap between two kernels of a call, or between back-to-back calls.
pub const SPIN: Duration = Duration::from_micros(300);

thread_local!(static ALONE: Cell<bool> = const { Cell::new(false) });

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

pub struct Pool {
    shared: Arc<Shared>,
    /// The [`generation`] of the process in which the workers were started, or 0.
    started: AtomicU32,
}

impl Pool {
    /// A pool of `threads` threads, the caller's included. Workers start with the first job, and again after a fork.
    pub fn new(threads: usize) -> Pool {
        Pool::with_spin(threads, SPIN)
    }

    /// A pool whose workers spin for `spin` between jobs. Where other threads need the cores, that should be zero.
    pub fn with_spin(threads: usize, spin: Duration) -> Pool {
        Pool { shared: Arc::new(Shared::new(threads, spin)), started: AtomicU32::new(0) }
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
        self.shared.threads()
    }

    /// Calls `work` with the number of a thread and disjoint, non-empty ranges that cover `0..tasks`, and returns when all
    /// are done. While another caller has the workers, this one does its tasks alone.
    pub fn run(&self, tasks: usize, work: &Work) {
        self.run_towards(Direction::Forwards, tasks, work);
    }

    /// As [`Pool::run`]. Each thread has the same share whatever the direction.
    pub fn run_towards(&self, direction: Direction, tasks: usize, work: &Work) {
        self.start(direction, tasks, work, &|| ());
    }

    /// As [`Pool::run`]. Once the caller has no tasks left, it calls `waiting` over and over until the others are done.
    pub fn run_watched(&self, tasks: usize, work: &Work, waiting: &dyn Fn()) {
        self.start(Direction::Forwards, tasks, work, waiting);
    }

    fn start(&self, direction: Direction, tasks: usize, work: &Work, waiting: &dyn Fn()) {
        if tasks == 0 {
            return;
        }
        if tasks == 1 || self.threads() == 1 || ALONE.get() {
            return work(0, 0..tasks);
        }
        let now = generation();
        if self.started.load(Relaxed) != now && self.started.swap(now, Relaxed) != now {
            self.start_workers();
        }
        self.shared.run(direction, tasks, work, waiting);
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
        self.shared.quit();
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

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
            while pool.shared.sleepers.load(Relaxed) < 2 {
                std::thread::sleep(SPIN);
            }
        }
        assert_each_task_runs_once(&pool, 100);
    }

    #[test]
    fn a_caller_that_waits_can_end_a_worker_s_task() {
        let (pool, both, stop) = (Pool::new(2), std::sync::Barrier::new(2), AtomicU32::new(0));
        let work = |thread, _| {
            both.wait();
            while thread == 1 && stop.load(Relaxed) == 0 {
                std::thread::yield_now();
            }
        };
        pool.run_watched(2, &work, &|| stop.store(1, Relaxed));
        assert_eq!(stop.into_inner(), 1);
    }

    #[test]
    fn a_caller_can_do_without_workers() {
        let pool = Pool::new(2);
        Pool::without_workers(|| pool.run(8, &|thread, range| assert_eq!((thread, range), (0, 0..8))));
        assert!(pool.started.load(Relaxed) == 0 && !ALONE.get());
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
        let pool = Pool::new(2);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(8, &|_, range| assert!(!range.contains(&7))))).is_err());
        assert_eq!(pool.map(&[1, 2, 3], |n| n * 2), [2, 4, 6]);
    }
}
