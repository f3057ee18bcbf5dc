//! Short calls. Waking a thread costs more than they do, so they get no help from the pool, and the shortest stay on
//! the network's thread. What counts as short is learnt from each signature's last call.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tenrace_runtime::{Interrupt, Pool, Session};
use tenrace_tensor::{ErrorKind, Result, Tensor};

const ALONE: Duration = Duration::from_micros(300);
const IN_PLACE: Duration = Duration::from_micros(50);
/// A call in place that takes this long after all is given up, and queued.
const MOST_IN_PLACE: Duration = Duration::from_millis(1);

/// Calls one signature, and keeps the time and the shapes of the last call.
pub struct Paced {
    session: std::sync::Arc<Session>,
    index: usize,
    nanos: AtomicU64,
    elements: AtomicU64,
    shapes: AtomicU64,
}

fn shapes(inputs: &[Tensor]) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    inputs.iter().fold(0, |hash, input| hasher.hash_one((hash, input.shape())))
}

impl Paced {
    pub fn new(session: std::sync::Arc<Session>, index: usize) -> Paced {
        Paced { session, index, nanos: u64::MAX.into(), elements: 1.into(), shapes: 0.into() }
    }

    pub fn call(&self, inputs: Vec<Tensor>, interrupt: &Interrupt) -> Result<Vec<Tensor>> {
        let (elements, shapes) = (inputs.iter().map(|input| input.len() as u64).sum::<u64>().max(1), shapes(&inputs));
        let expected = self.nanos.load(Relaxed).saturating_mul(elements.div_ceil(self.elements.load(Relaxed)));
        let (start, call) = (Instant::now(), || self.session.call(self.index, inputs, interrupt));
        let outputs = if Duration::from_nanos(expected) < ALONE { Pool::without_workers(call) } else { call() };
        self.nanos.store(if outputs.is_ok() { start.elapsed().as_nanos() as u64 } else { u64::MAX }, Relaxed);
        self.elements.store(elements, Relaxed);
        self.shapes.store(shapes, Relaxed);
        outputs
    }

    /// Makes the call at once, if the last was very short, had these shapes, and can be made twice without harm.
    pub fn try_in_place(&self, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let is_short = Duration::from_nanos(self.nanos.load(Relaxed)) < IN_PLACE;
        if !is_short || self.shapes.load(Relaxed) != shapes(inputs) || self.session.module().changes_state(self.index) {
            return None;
        }
        let interrupt = Interrupt { cancelled: None, deadline: Some(Instant::now() + MOST_IN_PLACE) };
        Some(self.call(inputs.to_vec(), &interrupt))
            .filter(|it| !it.as_ref().is_err_and(|it| it.kind == ErrorKind::Cancelled))
    }
}
