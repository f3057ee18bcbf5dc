//! Places scratch buffers in one arena, so that two share bytes only if they are never live together.
//!
//! A buffer is live from the first step that names it to the last. The steps are replayed against a first-fit
//! allocator: a buffer takes the lowest gap that holds it, and gives that back when it dies. Low addresses were used
//! last, so they are likely to be in cache. For a chain of layers that write `a`, `b` and `c`:
//!
//! ```text
//! step          the arena
//! a = f(x)      [ a a a a ]
//! b = g(a)      [ a a a a | b b ]
//! c = h(b)      [ c c c . | b b ]      a is dead
//! ```

use std::collections::BTreeMap;

use tenrace_tensor::{Error, Result};

use super::kernel::Kernel;
use super::step::{Action, Step};
use crate::buffer::{BufferId, Buffers, Storage};

/// A cache line, so that threads that write different buffers never share one.
pub const ALIGNMENT: usize = 64;

pub struct Arena {
    /// For each buffer; 0 for those that are not scratch.
    pub offsets: Vec<usize>,
    pub bytes: usize,
}

/// Within one step, all buffers are allocated before any is freed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Allocate(BufferId),
    Free(BufferId),
}

pub fn place(steps: &[Step<Kernel>], buffers: &Buffers) -> Result<Arena> {
    let mut liveness = Liveness { ranges: vec![None; buffers.count()], now: 0 };
    for step in steps {
        liveness.visit(step);
    }
    let mut events = Vec::new();
    for (id, buffer) in buffers.iter() {
        if let Some(range) = liveness.ranges[id.0]
            && matches!(buffer.storage, Storage::Scratch | Storage::PerThread(_))
        {
            events.push((range.first, Event::Allocate(id)));
            events.push((range.last, Event::Free(id)));
        }
    }
    events.sort_unstable();

    let size = |id: BufferId| buffers[id].allocated_bytes().max(1).next_multiple_of(ALIGNMENT);
    let mut arena = Arena { offsets: vec![0; buffers.count()], bytes: 0 };
    let mut gaps = FreeList::new();
    for (_, event) in events {
        match event {
            Event::Allocate(id) => {
                let start = gaps.allocate(size(id))?;
                arena.offsets[id.0] = start;
                arena.bytes = arena.bytes.max(start + size(id));
            }
            Event::Free(id) => gaps.free(arena.offsets[id.0], size(id)),
        }
    }
    Ok(arena)
}

/// The first and the last step in which a buffer matters.
#[derive(Clone, Copy)]
struct LiveRange {
    first: usize,
    last: usize,
}

/// Numbers the steps, each after those inside it, and finds the live range of each buffer.
struct Liveness {
    ranges: Vec<Option<LiveRange>>,
    now: usize,
}

impl Liveness {
    fn touch(&mut self, buffer: BufferId) {
        let range = self.ranges[buffer.0].get_or_insert(LiveRange { first: self.now, last: self.now });
        range.last = self.now;
    }

    fn visit(&mut self, step: &Step<Kernel>) {
        let start = self.now;
        for inner in step.blocks().into_iter().flatten() {
            self.visit(inner);
        }
        for buffer in step.own_buffers() {
            self.touch(buffer);
        }
        if matches!(step.action, Action::Loop { .. }) {
            // What a loop finds on entry, it needs again in its next round.
            for buffer in step.buffers() {
                if self.ranges[buffer.0].is_some_and(|range| range.first < start) {
                    self.touch(buffer);
                }
            }
        }
        self.now += 1;
    }
}

/// The end of each gap, by its start. No two gaps touch.
struct FreeList(BTreeMap<usize, usize>);

impl FreeList {
    fn new() -> FreeList {
        FreeList(BTreeMap::from([(0, isize::MAX as usize)]))
    }

    fn allocate(&mut self, size: usize) -> Result<usize> {
        let Some((&start, &end)) = self.0.iter().find(|&(start, end)| end - start >= size) else {
            return Err(Error::invalid("the model's tensors do not fit in memory"));
        };
        self.0.remove(&start);
        if start + size < end {
            self.0.insert(start + size, end);
        }
        Ok(start)
    }

    fn free(&mut self, mut start: usize, size: usize) {
        let mut end = start + size;
        if let Some(end_of_next) = self.0.remove(&end) {
            end = end_of_next;
        }
        if let Some((&start_of_previous, &end_of_previous)) = self.0.range(..start).next_back()
            && end_of_previous == start
        {
            start = start_of_previous;
        }
        self.0.insert(start, end);
    }
}
