//! Runs a top-k on all threads: by rows if the scores are in memory, and by blocks of columns if it computes them.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;
use tenrace_prims::top_k::Selection;

use super::LoadedPlan;
use crate::plan::Call;
use crate::schedule::step::{BlockProduct, TopK};

const FLOAT_BYTES: usize = size_of::<f32>();
/// Fewer scores than this are not worth waking other threads for.
const FEWEST_SHARED_SCORES: usize = 1 << 14;

/// # Safety
/// `top_k` must be a step of `loaded`. `buffers` and `operands` must be the addresses of the plan's buffers and
/// operands in a call that does nothing else until this returns.
pub unsafe fn run(loaded: &LoadedPlan, top_k: &TopK<Call>, buffers: &[usize], operands: &[usize]) {
    let step = Step { loaded, top_k, buffers, operands };
    match &top_k.product {
        Some(product) => step.by_blocks(product),
        None => step.by_rows(),
    }
}

/// One call of [`run`].
struct Step<'a> {
    loaded: &'a LoadedPlan,
    top_k: &'a TopK<Call>,
    buffers: &'a [usize],
    operands: &'a [usize],
}

impl Step<'_> {
    /// `count` floats of the buffer of scores, from the element `first` on. No other thread may be writing them.
    fn scores(&self, first: usize, count: usize) -> &[f32] {
        assert!(FLOAT_BYTES * (first + count) <= self.loaded.plan.buffer(self.top_k.scores).allocated_bytes);
        let start = std::ptr::with_exposed_provenance(self.buffers[self.top_k.scores.0] + FLOAT_BYTES * first);
        // SAFETY: they are inside the buffer, which is aligned and initialised.
        unsafe { std::slice::from_raw_parts(start, count) }
    }

    /// Writes the result of `row`, which one thread alone does.
    fn finish(&self, row: usize, selection: Selection) {
        let count = 2 * self.top_k.k;
        let start = self.buffers[self.top_k.result.0] + row * count * size_of::<i32>();
        // SAFETY: the result has that many words for each row, and is this call's own.
        selection
            .finish(unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(start), count) });
    }

    fn by_rows(&self) {
        let TopK { rows, columns, k, .. } = *self.top_k;
        let work = |_thread, rows: Range<usize>| {
            for row in rows {
                let mut selection = Selection::new(k);
                selection.offer(self.scores(row * columns, columns), 0);
                self.finish(row, selection);
            }
        };
        if rows * columns < FEWEST_SHARED_SCORES {
            work(0, 0..rows)
        } else {
            self.loaded.processor.pool.run(rows, &work)
        }
    }

    fn by_blocks(&self, product: &BlockProduct<Call>) {
        let TopK { rows, columns, k, .. } = *self.top_k;
        let pool = &self.loaded.processor.pool;
        let width = product.columns_per_block;
        let by_thread = Vec::from_iter((0..pool.threads()).map(|_| Mutex::new(vec![Selection::new(k); rows])));
        pool.run(columns.div_ceil(width), &|thread, blocks: Range<usize>| {
            let mut selections = by_thread[thread].lock().unwrap_or_else(PoisonError::into_inner);
            let own = thread * rows * width;
            for block in blocks {
                let first_column = block * width;
                self.compute_block(product, block, own as isize - first_column as isize);
                for (row, selection) in selections.iter_mut().enumerate() {
                    selection.offer(self.scores(own + row * width, width.min(columns - first_column)), first_column);
                }
            }
        });
        let by_thread = by_thread.into_iter().map(|lock| lock.into_inner().unwrap_or_else(PoisonError::into_inner));
        let by_thread = Vec::from_iter(by_thread);
        pool.run(rows, &|_, rows: Range<usize>| {
            for row in rows {
                let mut merged = Selection::new(k);
                for selections in &by_thread {
                    merged.merge(&selections[row]);
                }
                self.finish(row, merged);
            }
        });
    }

    /// Calls the product for one block, with the address of the scores moved by `shift` elements.
    fn compute_block(&self, product: &BlockProduct<Call>, block: usize, shift: isize) {
        let call = &product.kernel;
        let mut table: SmallVec<[usize; 16]> = self.operands[call.operands.clone()].into();
        for (address, operand) in table.iter_mut().zip(self.loaded.plan.operands_of(call)) {
            if operand.buffer == self.top_k.scores {
                *address = address.wrapping_add_signed(shift * FLOAT_BYTES as isize);
            }
        }
        let tasks = block * product.tasks_per_block..(block + 1) * product.tasks_per_block;
        // SAFETY: as for any call of a kernel; and these tasks write one block, which the shift puts in the thread's
        // own part of the buffer.
        unsafe { self.loaded.kernel(call).call_tasks(tasks, &table, 0, self.loaded.processor.emulator) };
    }
}
