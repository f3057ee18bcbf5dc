//! Runs the pieces of a routine as streams on the thread pool.
//!
//! A value that passes between pieces is a future, which the piece that makes it fulfils. No thread ever waits for
//! one: a stream whose next piece is not ready is put down, and any thread may take it up later. So one thread can run
//! all streams, as it must when the pool is busy.

use std::sync::Mutex;

use rustc_hash::FxHashMap;
use tenrace_ir::{Graph, Op, Value};
use tenrace_passes::{Effects, Stream, control_dependencies};
use tenrace_tensor::{Error, Result, Tensor};

use super::RunPiece;
use crate::Call;
use crate::frame::{Frame, Layout, Slot};
use crate::lock;
use crate::schedule::inputs_of;

/// A future, and the slot that its value has in a frame.
type Binding = (usize, Slot);

#[derive(Default)]
pub(super) struct Node {
    /// The pieces that must be done first, and those that wait for this one.
    pub before: Vec<usize>,
    waiting: Vec<usize>,
    awaits: Vec<Binding>,
    promises: Vec<Binding>,
}

/// How the pieces of a routine depend on each other.
pub(super) struct Flow {
    pub nodes: Vec<Node>,
    /// Promises the routine's arguments, and awaits its results.
    caller: Node,
    /// For each future, how many nodes await it.
    readers: Vec<usize>,
    frame_size: usize,
}

impl Flow {
    /// `ops` are in the order that they run, each with the index of its piece.
    pub fn new(graph: &Graph, effects: &Effects, layout: &Layout, ops: &[(Op, usize)], results: &[Value]) -> Flow {
        let caller = ops.last().map_or(0, |&(_, piece)| piece + 1);
        let mut nodes = Vec::from_iter((0..=caller).map(|_| Node::default()));
        let pieces: FxHashMap<Op, usize> = ops.iter().copied().collect();
        let (mut futures, mut readers) = (FxHashMap::default(), Vec::new());
        let uses = ops.iter().map(|&(op, piece)| (inputs_of(graph, op), piece)).chain([(results.to_vec(), caller)]);
        for (values, user) in uses {
            for (value, slot) in values.into_iter().filter_map(|value| Some((value, layout.slot(value)?))) {
                let maker = graph.producer(value).and_then(|op| pieces.get(&op).copied()).unwrap_or(caller);
                if maker == user && user != caller {
                    continue;
                }
                let future = *futures.entry(value).or_insert_with(|| {
                    nodes[maker].promises.push((readers.len(), slot));
                    readers.push(0);
                    readers.len() - 1
                });
                nodes[user].awaits.push((future, slot));
                nodes[user].before.push(maker);
            }
        }
        let controls = control_dependencies(graph, effects, &Vec::from_iter(ops.iter().map(|&(op, _)| op)));
        for (&(_, piece), earlier) in ops.iter().zip(controls) {
            nodes[piece].before.extend(earlier.into_iter().map(|position| ops[position].1));
        }
        for (index, node) in nodes.iter_mut().enumerate() {
            node.before.retain(|&piece| piece < index);
            node.before.sort_unstable();
            node.before.dedup();
            node.awaits.sort_unstable();
            node.awaits.dedup();
            node.awaits.iter().for_each(|&(future, _)| readers[future] += 1);
        }
        for index in 0..caller {
            nodes[index].before.clone().into_iter().for_each(|earlier| nodes[earlier].waiting.push(index));
        }
        Flow { caller: nodes.pop().unwrap_or_default(), nodes, readers, frame_size: layout.size }
    }

    /// Takes the arguments from `frame`, runs every piece, and leaves the results there.
    pub fn run(&self, streams: &[Stream], frame: &mut Frame, call: &Call, run: &RunPiece) -> Result<()> {
        let mut progress = Progress {
            futures: self.readers.iter().map(|&readers| Future { value: None, readers }).collect(),
            blockers: self.nodes.iter().map(|node| node.before.len()).collect(),
            rest: streams.iter().map(|stream| &stream.tasks[..]).collect(),
            running: 0,
            retired: false,
            failure: None,
        };
        progress.fulfil(&self.caller, frame);
        let progress = Mutex::new(progress);
        loop {
            let mut guard = lock(&progress);
            if let Some((_, error)) = guard.failure.take() {
                return Err(error);
            }
            let ready = guard.ready().take(2).collect::<Vec<_>>();
            guard.retired = false;
            match ready[..] {
                [] => {
                    guard.deliver(&self.caller, frame);
                    return Ok(());
                }
                // A piece that runs alone has the pool for its kernels.
                [only] => drop(self.step(only, guard, &progress, run)),
                _ => {
                    drop(guard);
                    let pool = &call.engine.pool;
                    pool.run_watched(pool.threads(), &|_, _| self.work(&progress, run), &|| _ = call.interrupt.poll());
                }
            }
        }
    }

    /// Runs pieces for as long as they can run side by side.
    fn work(&self, progress: &Mutex<Progress>, run: &RunPiece) {
        let (mut guard, mut last) = (lock(progress), None);
        while guard.failure.is_none()
            && (guard.running > 0 || !guard.retired && guard.ready().nth(1).is_some())
            && let Some(stream) = last.filter(|&last| guard.is_ready(last)).or_else(|| guard.ready().next())
        {
            (guard, last) = (self.step(stream, guard, progress, run), Some(stream));
        }
        guard.retired = true;
    }

    /// Runs the next piece of `stream`, with the lock released.
    fn step<'p, 's>(
        &self,
        stream: usize,
        mut guard: Guard<'p, 's>,
        progress: &'p Mutex<Progress<'s>>,
        run: &RunPiece,
    ) -> Guard<'p, 's> {
        let pieces = std::mem::take(&mut guard.rest[stream]);
        let (piece, mut frame) = (pieces[0], Frame::new(self.frame_size));
        guard.deliver(&self.nodes[piece], &mut frame);
        guard.running += 1;
        drop(guard);
        let outcome = run(piece, &mut frame);
        let mut guard = lock(progress);
        guard.running -= 1;
        match outcome {
            Ok(()) => {
                guard.fulfil(&self.nodes[piece], &mut frame);
                self.nodes[piece].waiting.iter().for_each(|&later| guard.blockers[later] -= 1);
                guard.rest[stream] = &pieces[1..];
            }
            Err(_) if guard.failure.as_ref().is_some_and(|&(earlier, _)| earlier < piece) => {}
            Err(error) => guard.failure = Some((piece, error)),
        }
        guard
    }
}

struct Future {
    value: Option<Tensor>,
    /// How many nodes have yet to take the value. The last becomes its only owner, and can update it in place.
    readers: usize,
}

type Guard<'p, 's> = std::sync::MutexGuard<'p, Progress<'s>>;

/// One run of a flow.
struct Progress<'s> {
    futures: Vec<Future>,
    /// For each piece, how many that it waits for are not done.
    blockers: Vec<usize>,
    /// For each stream, the pieces still to run; none while a thread has the stream.
    rest: Vec<&'s [usize]>,
    running: usize,
    /// Whether a thread has left the pool's job, so that only a new job can bring it back.
    retired: bool,
    /// The earliest piece that has failed.
    failure: Option<(usize, Error)>,
}

impl Progress<'_> {
    fn is_ready(&self, stream: usize) -> bool {
        self.rest[stream].first().is_some_and(|&piece| self.blockers[piece] == 0)
    }

    fn ready(&self) -> impl Iterator<Item = usize> {
        (0..self.rest.len()).filter(|&stream| self.is_ready(stream))
    }

    fn fulfil(&mut self, node: &Node, frame: &mut Frame) {
        node.promises.iter().for_each(|&(future, slot)| self.futures[future].value = frame.replace(slot, None));
    }

    fn deliver(&mut self, node: &Node, frame: &mut Frame) {
        for &(future, slot) in &node.awaits {
            let future = &mut self.futures[future];
            future.readers -= 1;
            frame.replace(slot, if future.readers == 0 { future.value.take() } else { future.value.clone() });
        }
    }
}
