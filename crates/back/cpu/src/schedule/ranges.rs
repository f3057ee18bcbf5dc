//! Which bytes of a buffer each task of a kernel touches.

use std::ops::Range;

use tenrace_codegen::Target;

use super::kernel::Kernel;
use super::loops::LoopSchedule;
use super::tiling::{Tiling, row_loop, split_rows};
use super::transforms::block_of_each_patch;
use crate::buffer::BufferId;
use crate::nests::Nest;

/// More tasks than this are not worth listing.
const MOST_TASKS: usize = 1 << 20;

/// For each task, a range that holds all the bytes that it touches. From task to task, neither end ever falls.
pub type TaskRanges = Vec<Range<usize>>;

/// A loop that tasks count, and the iterations of it that each takes.
struct TaskLoop {
    dim: usize,
    pieces: Vec<Range<usize>>,
}

/// What the tasks of `kernel` touch of `buffer`, which has `size` bytes and which `kernel` names once. `None` where
/// that is not known.
pub fn task_ranges(kernel: &Kernel, buffer: BufferId, size: usize, target: &Target) -> Option<TaskRanges> {
    if kernel.is_open() || kernel.nests().into_iter().any(Nest::scatters) {
        return None;
    }
    match kernel {
        Kernel::Loops { nests, .. } if nests.len() == 1 => {
            ranges_of_nest(&nests[0], &task_loops_of_plain_loops(nests, target), buffer, size)
        }
        // The right factor is read by panels, and perhaps past its last column.
        Kernel::Tiles(nest, tiling) if tiling.right_factor(nest).buffer != buffer => {
            ranges_of_nest(nest, &task_loops_of_tiles(nest, tiling, target), buffer, size)
        }
        Kernel::InputTransform(transform) if transform.points == buffer => {
            Some(block_of_each_patch(&transform.patches, transform.channels))
        }
        Kernel::OutputTransform(transform) if transform.products == buffer => {
            Some(block_of_each_patch(&transform.patches, transform.channels))
        }
        _ => None,
    }
}

fn even_pieces(nest: &Nest, dim: usize, grain: usize) -> TaskLoop {
    let extent = nest.extents[dim];
    let pieces = (0..extent).step_by(grain).map(|start| start..extent.min(start + grain));
    TaskLoop { dim, pieces: pieces.collect() }
}

fn task_loops_of_plain_loops(nests: &[Nest], target: &Target) -> Vec<TaskLoop> {
    let LoopSchedule { task_loop, grain, .. } = LoopSchedule::new(nests, 0, target);
    let mut loops: Vec<TaskLoop> = (0..task_loop).map(|dim| even_pieces(&nests[0], dim, 1)).collect();
    loops.push(even_pieces(&nests[0], task_loop, grain));
    loops
}

fn task_loops_of_tiles(nest: &Nest, tiling: &Tiling, target: &Target) -> Vec<TaskLoop> {
    let task_loop = |dim: usize| {
        if dim != row_loop(nest) {
            return even_pieces(nest, dim, tiling.grain(nest, dim, target.lanes));
        }
        let mut pieces = Vec::new();
        let mut start = 0;
        for tiles in split_rows(nest.extents[dim], tiling.height) {
            for _ in 0..tiles.count {
                pieces.push(start..start + tiles.height);
                start += tiles.height;
            }
        }
        TaskLoop { dim, pieces }
    };
    tiling.task_order(nest).into_iter().map(task_loop).collect()
}

/// `task_loops` are in the order in which tasks count them, outermost first.
fn ranges_of_nest(nest: &Nest, task_loops: &[TaskLoop], buffer: BufferId, size: usize) -> Option<TaskRanges> {
    let access = nest.accesses().find(|access| access.address.buffer == buffer)?;
    let tasks: usize = task_loops.iter().map(|task_loop| task_loop.pieces.len()).product();
    if !access.address.is_direct() || tasks > MOST_TASKS {
        return None;
    }
    let at = &access.address.at;

    // The least and the greatest position over the loops that every task runs whole, and then with each other loop.
    let mut inner_extents = nest.extents.clone();
    for task_loop in task_loops {
        inner_extents[task_loop.dim] = 1;
    }
    let mut spans = vec![at.range(&inner_extents)];
    for TaskLoop { dim, pieces } in task_loops {
        let mut finer = Vec::with_capacity(spans.len() * pieces.len());
        for (low, high) in spans {
            for piece in pieces {
                let first = piece.start as i64 * at.strides[*dim];
                let last = (piece.end - 1) as i64 * at.strides[*dim];
                finer.push((low + first.min(last), high + first.max(last)));
            }
        }
        spans = finer;
    }

    // A padded window reaches outside the buffer, where it is not read.
    let byte = |position: i64| (position * access.dtype.size() as i64).clamp(0, size as i64) as usize;
    let mut ranges: TaskRanges = spans.into_iter().map(|(low, high)| byte(low)..byte(high + 1)).collect();
    widen_to_ascend(&mut ranges);
    Some(ranges)
}

fn widen_to_ascend(ranges: &mut TaskRanges) {
    for task in 1..ranges.len() {
        ranges[task].end = ranges[task].end.max(ranges[task - 1].end);
    }
    for task in (1..ranges.len()).rev() {
        ranges[task - 1].start = ranges[task - 1].start.min(ranges[task].start);
    }
}
