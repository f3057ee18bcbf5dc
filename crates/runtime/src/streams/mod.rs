//! Decides whether the pieces of a routine run one after another or as concurrent streams.
//!
//! Costs depend on shapes, on trip counts and on the machine, so only the first run goes by estimates. After that, a
//! run now and then is done in order and timed, and its times are the costs.

mod flow;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tenrace_ir::{Graph, Op, Value};
use tenrace_passes::{Effects, Stream, Streams, Task};
use tenrace_tensor::Result;

use self::flow::Flow;
use crate::frame::{Frame, Layout};
use crate::{Call, lock};

/// The least that is worth a thread, in nanoseconds: a few times what it takes to wake one. An estimate counts an
/// element as a nanosecond.
pub(crate) const THRESHOLD: u64 = 100_000;
/// Runs 1, 4, 16 and 64 are timed, and then one in this many.
const TIMED_EVERY: u64 = 256;
/// Streams are given up after this many runs in a row that were slower than the timed one. That happens where the
/// pieces' own kernels made better use of the threads.
const MAX_LOSSES: u32 = 2;

/// Runs the piece with a given index on a frame that has its inputs.
pub(crate) type RunPiece<'a> = dyn Fn(usize, &mut Frame) -> Result<()> + Sync + 'a;

struct Plan {
    streams: Vec<Stream>,
    /// What the pieces took in order.
    to_beat: u64,
    losses: AtomicU32,
}

/// The streams of one routine.
pub(crate) struct Scheduler {
    flow: Flow,
    runs: AtomicU64,
    plan: Mutex<Option<Arc<Plan>>>,
    /// Whether there is a plan, so that cheap routines take no lock.
    is_planned: AtomicBool,
}

fn nanoseconds_since(start: Instant) -> u64 {
    start.elapsed().as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Scheduler {
    /// `ops` are in the order that they run, each with the index of its piece, and `estimates` has the cost of each
    /// piece. `None` if no two pieces could ever run together.
    pub fn new(
        graph: &Graph,
        effects: &Effects,
        layout: &Layout,
        ops: &[(Op, usize)],
        results: &[Value],
        estimates: &[u64],
    ) -> Option<Scheduler> {
        let flow = (estimates.len() > 1).then(|| Flow::new(graph, effects, layout, ops, results))?;
        if flow.nodes.iter().enumerate().all(|(piece, node)| node.before.last().copied() == piece.checked_sub(1)) {
            return None;
        }
        let scheduler = Scheduler { flow, runs: 0.into(), plan: Mutex::default(), is_planned: false.into() };
        scheduler.replan(estimates, u64::MAX);
        Some(scheduler)
    }

    fn set_plan(&self, plan: Option<Plan>) {
        self.is_planned.store(plan.is_some(), Relaxed);
        *lock(&self.plan) = plan.map(Arc::new);
    }

    fn replan(&self, costs: &[u64], to_beat: u64) {
        let total = costs.iter().copied().fold(0, u64::saturating_add);
        if total < 2 * THRESHOLD {
            return self.set_plan(None);
        }
        let tasks = self.flow.nodes.iter().zip(costs).map(|(node, &cost)| Task { cost, inputs: node.before.clone() });
        let Streams { streams, critical_path } = Streams::new(&Vec::from_iter(tasks), THRESHOLD);
        let gains = streams.len() > 1 && critical_path < total - total / 10;
        self.set_plan(gains.then(|| Plan { streams, to_beat, losses: 0.into() }));
    }

    /// Runs all the pieces on `frame`, unless there is nothing to gain or to learn: then it is for the caller to run
    /// them in order.
    pub fn run(&self, frame: &mut Frame, call: &Call, run: &RunPiece) -> Option<Result<()>> {
        if call.engine.pool.threads() == 1 || call.profile.is_some() {
            return None;
        }
        // Concurrent callers may lose a count, which does no harm.
        let number = self.runs.load(Relaxed);
        self.runs.store(number + 1, Relaxed);
        if matches!(number, 1 | 4 | 16 | 64) || number > 0 && number.is_multiple_of(TIMED_EVERY) {
            return Some(self.time(frame, call, run));
        }
        let plan = self.is_planned.load(Relaxed).then(|| lock(&self.plan).clone())??;
        let start = Instant::now();
        let outcome = self.flow.run(&plan.streams, frame, call, run);
        if nanoseconds_since(start) < plan.to_beat {
            plan.losses.store(0, Relaxed);
        } else if plan.losses.fetch_add(1, Relaxed) + 1 >= MAX_LOSSES {
            self.set_plan(None);
        }
        Some(outcome)
    }

    fn time(&self, frame: &mut Frame, call: &Call, run: &RunPiece) -> Result<()> {
        let built = call.engine.built.load(Relaxed);
        let costs = (0..self.flow.nodes.len()).map(|piece| {
            let start = Instant::now();
            run(piece, frame).map(|()| nanoseconds_since(start))
        });
        let costs = costs.collect::<Result<Vec<_>>>()?;
        // The time to compile says nothing about later runs.
        if call.engine.built.load(Relaxed) == built {
            self.replan(&costs, costs.iter().sum());
        } else if lock(&self.plan).as_ref().is_some_and(|plan| plan.to_beat == u64::MAX) {
            self.set_plan(None);
        }
        Ok(())
    }
}
