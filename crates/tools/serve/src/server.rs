//! What all requests share, and the way of one from its inputs to its outputs.

use std::sync::{Arc, mpsc};
use std::time::Instant;

use tenrace_runtime::batching::{Outcome, Parameters, Queue, Scheduler, Task, Ticket};
use tenrace_runtime::{Interrupt, Options, Pool};
use tenrace_tensor::{Error, ErrorKind, Result, Tensor, ensure};
use tokio::sync::oneshot;
use tonic::{Code, Status};

use crate::budget::{Budget, Lease};
use crate::config;
use crate::flags::Flags;
use crate::memory::MemoryLimits;
use crate::metrics::Metrics;
use crate::models::{Endpoint, Registry, Reload, Route};

/// From this many bytes on, reading or writing a message would hold up other connections.
const LARGE: usize = 256 << 10;

pub struct Server {
    pub flags: Flags,
    /// How models load, where the flags say nothing.
    pub defaults: tenrace_runtime::Options,
    pub models: Registry,
    pub reloads: mpsc::Sender<Reload>,
    pub metrics: Metrics,
    pub budget: Arc<Budget>,
    /// For the plans of each version.
    pub plan_bytes: usize,
    pub pool: Arc<Pool>,
    pub scheduler: Arc<Scheduler>,
    pub batching: Option<Parameters>,
}

/// One request for inference.
pub struct Visit {
    pub api: &'static str,
    pub entrypoint: &'static str,
    pub start: Instant,
    pub deadline: Option<Instant>,
    pub lease: Arc<Lease>,
}

pub fn status(error: Error) -> Status {
    let code = match error.kind {
        ErrorKind::Invalid => Code::InvalidArgument,
        ErrorKind::Broken => Code::Internal,
        ErrorKind::Unsupported => Code::Unimplemented,
        ErrorKind::Io => Code::Unavailable,
        ErrorKind::Cancelled => Code::DeadlineExceeded,
    };
    Status::new(code, error.message)
}

/// Does `work` on a message of so many bytes.
pub fn in_proportion<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes < LARGE { work() } else { tokio::task::block_in_place(work) }
}

pub fn size_of_tensors<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> usize {
    let size = |tensor: &Tensor| match tensor.buffer() {
        Some(buffer) => buffer.bytes().len(),
        None => tensor.strings().unwrap_or_default().iter().map(|string| size_of_val(string) + string.len()).sum(),
    };
    tensors.into_iter().map(size).sum()
}

impl Server {
    pub fn new(
        flags: Flags,
        memory: MemoryLimits,
        defaults: tenrace_runtime::Options,
        reloads: mpsc::Sender<Reload>,
    ) -> Result<Server> {
        let running = &flags.running;
        let file = running.batching_parameters_file.as_deref();
        ensure!(running.enable_batching || file.is_none(), "--batching_parameters_file needs --enable_batching");
        tenrace_runtime::check_device(&running.device)?;
        let config::Batching { parameters, threads: batch_threads, thread_pool_name } = config::batching(file)?;
        let max_in_flight_bytes = flags.limits.max_in_flight_bytes.unwrap_or(memory.in_flight_bytes);
        tracing::info!(max_in_flight_bytes, plan_bytes = memory.plan_bytes, "limits");
        let threads = |given: u16| {
            [given, running.tensorflow_session_parallelism]
                .into_iter()
                .find(|&n| n > 0)
                .map_or(tenrace_platform::cores(), usize::from)
        };
        Ok(Server {
            models: Registry::default(),
            reloads,
            metrics: Metrics::new(&thread_pool_name).map_err(Error::invalid)?,
            budget: Budget::new(max_in_flight_bytes),
            plan_bytes: memory.plan_bytes,
            // A worker that spun between jobs would take a core from the network's threads.
            pool: Pool::with_spin(threads(running.tensorflow_intra_op_parallelism), Default::default()).into(),
            scheduler: Scheduler::new(batch_threads.unwrap_or(threads(running.tensorflow_inter_op_parallelism)))?
                .into(),
            batching: running.enable_batching.then_some(parameters),
            defaults: Options { precision: running.precision.clone(), rules: running.rules.clone(), ..defaults },
            flags,
        })
    }

    /// Counts a request for the model `name` with the outcome of `reply`.
    pub async fn counted<T>(
        &self,
        name: &str,
        visit: &Visit,
        reply: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let result = reply.await;
        let code = result.as_ref().map_or_else(Status::code, |_| Code::Ok);
        // Names that clients make up must not each get a series.
        let name = if code == Code::Ok || self.models.knows(name) { name } else { "" };
        self.metrics.request(name, visit, code);
        result
    }

    /// Refuses a large request before it is parsed, if it would find its queue full.
    pub fn check_room(&self, endpoint: &Endpoint, bytes: usize) -> Result<(), Status> {
        let is_full = bytes >= LARGE && self.scheduler.is_full(endpoint.usual_queue());
        if is_full { Err(full()) } else { Ok(()) }
    }

    /// Calls a signature for the outputs at `places`, which rise. If this future is dropped or the deadline passes, the
    /// work is cancelled.
    pub async fn call(
        &self,
        endpoint: &Endpoint,
        inputs: Vec<Tensor>,
        places: &[usize],
        visit: &Visit,
    ) -> Result<Vec<Tensor>, Status> {
        let route = endpoint.route(&inputs, places).map_err(status)?;
        let is_batched = matches!(*route.queue, Queue::Batched(_));
        let series = &endpoint.series;
        series.parse.observe(visit.start.elapsed().as_secs_f64());

        let input_bytes = size_of_tensors(&inputs);
        visit.lease.grow(input_bytes)?;
        let Outcome { result, waited, computed, batch_rows } =
            self.queued(endpoint, route, inputs, visit.deadline).await?;
        visit.lease.shrink(input_bytes);

        series.queue.observe(waited.as_secs_f64());
        series.compute.observe(computed.as_secs_f64());
        batch_rows.inspect(|&rows| series.batch_rows.observe(rows as f64));
        if is_batched {
            self.metrics.batched_call(waited, batch_rows.is_some());
        }
        self.metrics.call(&endpoint.spec.name, visit.api, computed);
        let outputs = result.map_err(status)?;
        visit.lease.grow(size_of_tensors(&outputs))?;
        Ok(outputs)
    }

    async fn queued(
        &self,
        endpoint: &Endpoint,
        route: Route,
        inputs: Vec<Tensor>,
        deadline: Option<Instant>,
    ) -> Result<Outcome, Status> {
        let (sender, receiver) = oneshot::channel();
        let done = Box::new(move |outcome| _ = sender.send(outcome));
        let task = Task { batched: inputs.len(), inputs, work: route.work, done };
        let (mut ticket, _cancel) = match &endpoint.waiters {
            None => (Some(self.scheduler.add(&route.queue, task).map_err(status)?), None),
            Some(waiters) => (None, Some(on_own_thread(task, waiters)?)),
        };
        // The requests that came with this one go first, so that one waking serves them all.
        tokio::task::yield_now().await;
        ticket.iter_mut().for_each(Ticket::start);
        let outcome = match deadline {
            None => receiver.await,
            Some(deadline) => (tokio::time::timeout_at(deadline.into(), receiver).await)
                .map_err(|_| Status::deadline_exceeded("the request passed its deadline"))?,
        };
        outcome.map_err(|_| Status::internal("the call failed"))
    }
}

fn full() -> Status {
    Status::unavailable("the queue is full; try again later")
}

struct CancelOnDrop(Arc<std::sync::atomic::AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, std::sync::atomic::Ordering::Relaxed);
    }
}

/// Runs a call that will wait for a `tf.BatchFunction`, and so must not take one of the threads that run batches.
fn on_own_thread(task: Task, waiters: &Arc<tokio::sync::Semaphore>) -> Result<CancelOnDrop, Status> {
    let (permit, since) = (waiters.clone().try_acquire_owned().map_err(|_| full())?, Instant::now());
    let cancel = CancelOnDrop(Arc::default());
    let interrupt = Interrupt::on(cancel.0.clone());
    tokio::task::spawn_blocking(move || {
        let (waited, result) = (since.elapsed(), interrupt.poll().and_then(|()| (task.work)(task.inputs, &interrupt)));
        drop(permit);
        (task.done)(Outcome { result, waited, computed: since.elapsed() - waited, batch_rows: None });
    });
    Ok(cancel)
}
