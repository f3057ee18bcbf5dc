//! Joins a product to the top-k that reads it, so that the scores are never all in memory.
//!
//! The product's tasks come block by block of its columns. A thread computes one block into a buffer of its own, and
//! offers each row of that to its selections while it is in cache. The threads' selections are merged at the end.

use tenrace_codegen::Target;

use super::kernel::Kernel;
use super::step::{Action, BlockProduct, Step, TopK, count_mentions};
use super::tiling::{column_loop, row_loop};
use crate::arithmetic::WORD_BYTES;
use crate::buffer::{Buffers, Storage};

pub fn join(steps: &mut Vec<Step<Kernel>>, buffers: &mut Buffers, target: &Target, threads: usize) {
    let mentions = count_mentions(steps, buffers);
    join_block(steps, buffers, &mentions, target, threads);
}

fn join_block(
    steps: &mut Vec<Step<Kernel>>,
    buffers: &mut Buffers,
    mentions: &[usize],
    target: &Target,
    threads: usize,
) {
    for mut step in std::mem::take(steps) {
        for block in step.blocks_mut() {
            join_block(block, buffers, mentions, target, threads);
        }
        if let Action::TopK(top_k) = &mut step.action
            && buffers[top_k.scores].is_scratch()
            && mentions[top_k.scores.0] == 2
            && let Some(Step { action: Action::Run(previous), .. }) = steps.last()
            && let Some(product) = in_blocks(previous, top_k, target)
        {
            let bytes_per_thread = WORD_BYTES * top_k.rows * product.columns_per_block;
            buffers[top_k.scores].storage = Storage::PerThread(bytes_per_thread * threads);
            top_k.product = Some(product);
            step.fused.extend(steps.pop().into_iter().flat_map(|previous| previous.fused));
        }
        steps.push(step);
    }
}

/// `kernel` changed to write each block as a matrix of its own, if it is a product whose one result is the scores.
fn in_blocks(kernel: &Kernel, top_k: &TopK<Kernel>, target: &Target) -> Option<BlockProduct<Kernel>> {
    let Kernel::Tiles(nest, tiling) = kernel else { return None };
    let [store] = &nest.stores[..] else { return None };
    let row_stride = store.to.at.strides[row_loop(nest)];
    let is_matrix = nest.parallel_extents() == [top_k.rows, top_k.columns]
        && (top_k.rows == 1 || row_stride == top_k.columns as i64)
        && store.to.at.offset == 0;
    if store.to.buffer != top_k.scores || !store.to.is_direct() || !is_matrix || nest.is_open() {
        return None;
    }
    let mut nest = nest.clone();
    let mut tiling = tiling.clone();
    // A block's scores and its weights each take at most a sixth of the cache.
    let panel_bytes = WORD_BYTES * tiling.vectors * target.lanes * top_k.rows.max(nest.reduction_length());
    tiling.panels_per_task = (target.l2 / 6 / panel_bytes).max(1);
    let columns_per_block = tiling.grain(&nest, column_loop(&nest), target.lanes);
    // Each thread's selections cost about as much as a block or two.
    if top_k.columns < 8 * columns_per_block.max(top_k.k) {
        return None;
    }
    nest.stores[0].to.at.strides[0] = columns_per_block as i64;
    let tasks_per_block = top_k.rows.div_ceil(tiling.height);
    Some(BlockProduct { kernel: Kernel::Tiles(nest, tiling), columns_per_block, tasks_per_block })
}
