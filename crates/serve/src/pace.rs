//! A server's pool sleeps between jobs, and waking it costs more than a short call does. So a call that is expected to
//! be short runs on one thread. The expectation is the signature's last call, scaled to the size of the inputs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tenrace_runtime::batching::Work;
use tenrace_runtime::{Interrupt, Pool, Session};
use tenrace_tensor::Tensor;

const SHORT: Duration = Duration::from_micros(300);

/// Calls the signature at `index`.
pub fn paced(session: Arc<Session>, index: usize) -> Arc<Work> {
    let (last_nanos, last_elements) = (AtomicU64::new(u64::MAX), AtomicU64::new(1));
    Arc::new(move |inputs: Vec<Tensor>, interrupt: &Interrupt| {
        let elements = inputs.iter().map(|input| input.len() as u64).sum::<u64>().max(1);
        let expected = last_nanos.load(Relaxed).saturating_mul(elements) / last_elements.load(Relaxed);
        let (start, call) = (Instant::now(), || session.call(index, inputs, interrupt));
        let outputs = if Duration::from_nanos(expected) < SHORT { Pool::without_workers(call) } else { call() };
        last_nanos.store(start.elapsed().as_nanos() as u64, Relaxed);
        last_elements.store(elements, Relaxed);
        outputs
    })
}
