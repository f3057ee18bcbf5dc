//! Generates a sum of products as register tiles: matrix products, and convolutions of every kind.
//!
//! A task is the rows of one tile, across a block of panels. A tile's sums stay in registers for all of the reduction
//! loops, and go through the nest's epilogue from there:
//!
//! ```text
//! for each task:
//!     find its outer indices, its rows and its block of panels
//!     for the group of tiles that its rows are in:         groups.rs
//!         for each panel of the block:
//!             sums = 0
//!             for the reduction loops:                     reduction.rs
//!                 sums += left * right                     multiply.rs
//!             store epilogue(sums)
//! ```
//!
//! Padding is never read. Taps above and below the input are left out by loop bounds, and a tile at the left or right
//! edge has code of its own, in which each tap skips the rows that it would pad.

mod groups;
mod multiply;
mod reduction;

use tenrace_codegen::Kind;

use self::groups::TileGroup;
use self::multiply::{Cursor, Multiplier};
use self::reduction::ReductionLoops;
use super::bundle::Bundle;
use super::elementwise::constant;
use super::epilogue::{self, DeferredEpilogue};
use super::evaluate::{Context, Evaluator, Iteration};
use super::prefetch::{self, LINE, Stream};
use super::tasks::{Count, Launch, TaskRange};
use crate::arithmetic::{Products, registers};
use crate::nests::{Access, Address, ExprId, Nest};
use crate::schedule::loops::MOST_INTERLEAVED;
use crate::schedule::tiling::{Tiling, column_loop, row_loop};

/// A lower tile repeats even a long epilogue for each row.
const FEWEST_LOOPED_ROWS: usize = 4;
/// Prefetches are paced for this many tasks on a block of panels, where the true count is a run-time value.
const TYPICAL_OPEN_TASKS: usize = 6;

/// Emits the `tasks`, which count the parallel loops in [`Tiling::task_order`].
pub fn emit<'a>(context: Context<'a>, nest: &Nest, tiling: &Tiling, tasks: TaskRange<'a>) -> Launch {
    let lanes = context.code.lanes;
    let order = tiling.task_order(nest);
    let count = |&dim: &usize| Count::of_loop(context, nest, dim, tiling.grain(nest, dim, lanes));
    let counts = Vec::from_iter(order.iter().map(count));
    let place_of = |dim: usize| order.iter().position(|&other| other == dim).unwrap_or_default();
    let sharers = &counts[place_of(column_loop(nest)) + 1..];
    let mut tasks_per_block = sharers.iter().map(|count| count.most).product::<usize>();
    if sharers.iter().any(|count| count.actual.is_some()) {
        tasks_per_block = tasks_per_block.min(TYPICAL_OPEN_TASKS);
    }
    let emitter = TileEmitter {
        context,
        nest,
        tiling,
        left: tiling.left_factor(nest),
        right: tiling.right_factor(nest),
        left_bytes: tiling.left_bytes(nest) as i64,
        right_bytes: tiling.right_bytes(nest) as i64,
        rows: row_loop(nest),
        columns: column_loop(nest),
        tasks_per_block,
        deferred: DeferredEpilogue::new(context, nest),
    };
    let launched = tasks.for_each(&counts, |number, digits| {
        let by_loop: Vec<_> = (0..nest.parallel).map(|dim| digits[place_of(dim)]).collect();
        emitter.task(number, &by_loop);
    });

    let columns = nest.extents[emitter.columns];
    let rows: usize = nest.extents[..emitter.columns].iter().product();
    let multiply_adds = (nest.iterations() / columns * columns.div_ceil(lanes)) as f64;
    // With few rows, the time goes in fetching the right factor.
    let per_register = if matches!(nest.products, Products::SmallQuads { .. }) { 1.0 } else { 0.5 } + 0.7 / rows as f64;
    let cycles = multiply_adds * per_register * registers(nest.exprs[tiling.left].dtype) as f64;
    Launch { alternates: tiling.packed && rows <= tiling.height && !nest.is_open(), ..Launch::new(launched, cycles) }
}

struct TileEmitter<'a, 's> {
    context: Context<'a>,
    nest: &'s Nest,
    tiling: &'s Tiling,
    left: &'s Address,
    right: &'s Address,
    /// The sizes of their elements.
    left_bytes: i64,
    right_bytes: i64,
    /// The loops of the rows and of the columns.
    rows: usize,
    columns: usize,
    /// How many tasks in a row read the same block of panels.
    tasks_per_block: usize,
    deferred: Option<DeferredEpilogue<'a, 's>>,
}

/// The tiles of one task: the same rows in each panel of a block.
struct Strip<'a, 's> {
    /// At the first row.
    iteration: Iteration<'a>,
    group: &'s TileGroup,
    /// Where the block's right factor starts.
    block_start: Bundle<'a>,
    streams: Vec<Stream<'a>>,
}

impl<'a> TileEmitter<'a, '_> {
    /// The task `number`, which has one of `digits` for each parallel loop.
    fn task(&self, number: Bundle<'a>, digits: &[Option<Bundle<'a>>]) {
        let code = self.context.code;
        let mut outer = self.context.first_iteration(self.nest);
        for (index, &digit) in outer.indices.iter_mut().zip(&digits[..self.rows]) {
            index.variable = digit;
        }
        let tile = digits[self.rows].unwrap_or_else(|| code.size(0));
        let block = digits[self.columns].unwrap_or_else(|| code.size(0));

        let groups = match self.open_rows() {
            Some(_) => groups::of_every_height(self.tiling.height.min(self.nest.extents[self.rows])),
            None => groups::of_static_rows(self.nest, self.tiling),
        };
        // The start and the end of the rows that have been summed.
        let mut summed = vec![code.size(0); 2];
        for group in &groups {
            let (row_in_group, is_in_group) = self.find_in_group(tile, group);
            summed = code.when(is_in_group, &summed, || {
                self.strip(outer.with(self.rows, row_in_group, group.first_row as i64), group, block, number);
                let row = row_in_group.unwrap_or_else(|| code.size(0));
                vec![row.plus(group.first_row as i64), row.plus((group.first_row + group.height) as i64)]
            });
        }
        if let Some(epilogue) = self.deferred {
            let width = self.tiling.grain(self.nest, self.columns, code.lanes);
            epilogue.emit(&outer, [summed[0], summed[1]], block * width as i64, width);
        }
    }

    /// The count of rows, if it is a run-time value.
    fn open_rows(&self) -> Option<Bundle<'a>> {
        self.context.extent(self.nest, self.rows)
    }

    /// The first row of `tile` within `group`, unless that is always 0, and whether the tile is in the group at all.
    fn find_in_group(&self, tile: Bundle<'a>, group: &TileGroup) -> (Option<Bundle<'a>>, Bundle<'a>) {
        if let Some(rows) = self.open_rows() {
            let most = self.tiling.height as i64;
            let row = tile * most;
            return (Some(row), (rows - row).min(most).eq(group.height as i64));
        }
        let tile_in_group = tile.plus(-(group.first_tile as i64));
        let row = if group.tiles > 1 { Some(tile_in_group * group.height as i64) } else { None };
        (row, tile_in_group.binary(Kind::LtU, group.tiles as i64))
    }

    /// Where the direct load `id` is at `iteration`.
    fn pointer(&self, id: ExprId, iteration: &Iteration<'a>) -> Bundle<'a> {
        let address = self.nest.direct_load(id).expect("tiles only load their factors and scales");
        self.context.locate(address, iteration, self.nest.exprs[id].dtype.size()).value()
    }

    /// Whether the tensor at `address`, with elements of `size` bytes, is small enough to be likely in the core's caches.
    fn is_cached(&self, address: &Address, size: i64) -> bool {
        let (low, high) = address.at.range(&self.nest.extents);
        (high - low) * size <= self.context.target.l2 as i64 / 2
    }

    /// From one panel of the right factor to the next.
    fn panel_bytes(&self) -> i64 {
        self.right_bytes * self.tiling.panel_stride
    }

    /// The tiles of the task `number`, from left to right.
    fn strip(&self, iteration: Iteration<'a>, group: &TileGroup, block: Bundle<'a>, number: Bundle<'a>) {
        let code = self.context.code;
        let panels = self.tiling.panels_per_task as i64;
        let first_panel = block * panels;
        let block_start = self.pointer(self.tiling.right, &iteration).advanced(first_panel, self.panel_bytes());
        let streams = self.prefetch_streams(&iteration, block_start, number);
        let strip = Strip { iteration, group, block_start, streams };

        let width = self.tiling.vectors * code.lanes;
        let whole_panels = (self.nest.extents[self.columns] / width) as i64;
        let spare_columns = self.nest.extents[self.columns] % width;
        let mut end = first_panel + panels;
        if let Some(columns) = self.context.extent(self.nest, self.columns) {
            end = end.min(columns.div_ceil(width));
        }
        if whole_panels > 0 {
            code.for_range((first_panel, end.min(whole_panels), 1), |panel| self.tile(&strip, panel, width));
        }
        if spare_columns > 0 {
            let has_last_panel = end.gt(whole_panels);
            code.only_if(has_last_panel, || self.tile(&strip, code.size(whole_panels), spare_columns));
        }
    }

    /// Whether tasks prefetch as they go. A stage's factors are in cache, or are read again by the next band.
    fn has_streams(&self) -> bool {
        self.tiling.packed && self.context.band.is_none() && !self.context.target.is_virtual()
    }

    /// What the task `number` fetches while it runs: for its deferred epilogue, and for later tasks.
    fn prefetch_streams(
        &self,
        iteration: &Iteration<'a>,
        block_start: Bundle<'a>,
        number: Bundle<'a>,
    ) -> Vec<Stream<'a>> {
        let mut streams = Vec::new();
        if !self.has_streams() {
            return streams;
        }
        let block_bytes = self.panel_bytes() * self.tiling.panels_per_task as i64;
        for access in self.distant_accesses().filter(|access| self.is_streamed(access)) {
            let size = access.dtype.size();
            let bytes = size * self.tiling.height * self.nest.extents[self.columns];
            let start = self.context.locate(access.address, iteration, size).value();
            streams.push(Stream::new(start, bytes as i64, block_bytes));
        }
        let block_columns = self.tiling.grain(self.nest, self.columns, self.context.code.lanes);
        let has_blocks = block_columns < self.nest.extents[self.columns];

        // The tasks that share a block each fetch their part of the next block.
        let sharers = self.tasks_per_block as i64;
        let has_next = has_blocks || !self.is_cached(self.right, self.right_bytes);
        let has_room = block_bytes <= self.context.target.l2 as i64 / 3;
        if has_next && has_room && sharers > 1 {
            let part_bytes = (block_bytes + sharers - 1) / sharers;
            let next_block = block_start + block_bytes;
            let part = next_block.advanced(number.binary(Kind::RemU, sharers), part_bytes);
            streams.push(Stream::new(part, part_bytes, block_bytes));
        }

        // Where the rows of the left factor follow one another, a task also fetches the next tile's. Threads that
        // divide the columns each read all rows, so even a small factor is partly in another core's cache.
        let row_stride = self.left.at.strides[self.rows];
        let may_be_far = has_blocks || !self.is_cached(self.left, self.left_bytes);
        if may_be_far && row_stride == self.nest.reduction_length() as i64 {
            let tile_bytes = self.left_bytes * row_stride * self.tiling.height as i64;
            streams.push(Stream::new(self.pointer(self.tiling.left, iteration) + tile_bytes, tile_bytes, block_bytes));
        }
        streams
    }

    /// The tile of `strip` in `panel`, which has `width` columns.
    fn tile(&self, strip: &Strip<'a, '_>, panel: Bundle<'a>, width: usize) {
        let Self { context: Context { code, .. }, nest, tiling, .. } = *self;
        let column = panel * (tiling.vectors * code.lanes) as i64;
        let mut left = self.pointer(tiling.left, &strip.iteration);
        if tiling.depthwise {
            left = left.advanced(column, self.left_bytes);
        }
        let right = self.pointer(tiling.right, &strip.iteration).advanced(panel, self.panel_bytes());
        let corner = strip.iteration.with(self.columns, Some(column), 0);
        let height = strip.group.height;
        if !tiling.depthwise {
            self.prefetch_epilogue(&corner, height, width);
        }

        let multiplier = Multiplier::new(code, nest, tiling, width);
        let sum_type = nest.reduction().expect("a product has a sum").dtype;
        let zeros = vec![constant(code, sum_type, 0); height * multiplier.vectors];
        let scales = nest.block_scale().map(|scales| self.pointer(scales, &corner));
        let loops = ReductionLoops { context: self.context, code, nest, tiling, strip, panel_start: right, multiplier };
        let sums = loops.emit(nest.parallel, &Cursor { left, right, scales, rows: 0..height }, zeros);

        if self.deferred.is_none() && height >= FEWEST_LOOPED_ROWS && epilogue::is_long(nest) {
            return self.store_in_a_loop(&corner, &sums, height, width);
        }
        for (row, sums) in sums.chunks(multiplier.vectors).enumerate() {
            let mut iteration = corner.clone();
            iteration.indices[self.rows].constant += row as i64;
            self.store_row(iteration, sums, width);
        }
    }

    /// Stores a tile with one copy of its epilogue, where that is long and the result has no room for the sums. Each
    /// iteration takes the first row of the sums, and moves the others up.
    fn store_in_a_loop(&self, corner: &Iteration<'a>, sums: &[Bundle<'a>], height: usize, width: usize) {
        let vectors = sums.len() / height;
        let top = corner.indices[self.rows];
        self.context.code.repeat((0, height as i64, 1), sums, |row, mut sums| {
            let row = top.variable.map_or(row, |top| top + row);
            self.store_row(corner.with(self.rows, Some(row), top.constant), &sums[..vectors], width);
            sums.copy_within(vectors.., 0);
            sums
        });
    }

    /// Passes the `sums` of the `width` columns from `start` on to the epilogue, a few vectors at a time.
    fn store_row(&self, start: Iteration<'a>, sums: &[Bundle<'a>], width: usize) {
        let code = self.context.code;
        let span = MOST_INTERLEAVED * code.lanes;
        for (number, sums) in sums.chunks(MOST_INTERLEAVED).enumerate() {
            let first = number * span;
            let count = span.min(width - first);
            let mut iteration = start.clone().across(self.columns, count);
            iteration.indices[self.columns].constant = first as i64;
            if let Some(epilogue) = self.deferred {
                for (index, &sum) in sums.iter().enumerate() {
                    let column = index * code.lanes;
                    epilogue.sums_at(&iteration, column).store(sum, code.lanes.min(count - column));
                }
            } else if let Some(reduction) = self.nest.reduction() {
                let mut evaluator = Evaluator::new(self.context, self.nest, &iteration);
                evaluator.set(reduction.id, code.each(sums.len(), |index| sums[index]));
                evaluator.store_epilogue();
            }
        }
    }

    /// What the epilogue reads and writes in rows, of tensors that are too large to be in cache.
    fn distant_accesses(&self) -> impl Iterator<Item = Access<'_>> {
        self.nest.accesses().filter(|access| {
            let address = access.address;
            let is_factor = address == self.left
                || address == self.right
                || address.at.innermost_loop() >= Some(self.nest.parallel);
            let is_contiguous = address.is_direct() && address.at.strides[self.columns] == 1;
            // Rows that seem to overlap are those of a buffer for one block, which is used again and again.
            let is_one_block = (1..self.nest.extents[self.columns] as i64).contains(&address.at.strides[self.rows]);
            !is_factor && is_contiguous && !is_one_block && !self.is_cached(address, access.dtype.size() as i64)
        })
    }

    /// Whether a task needs one stretch of `access`, and not before its end. A stream then fetches that. An optimiser's step
    /// touches six such tensors, and so many lines at once would hold the multiply-adds up until most had come.
    fn is_streamed(&self, access: &Access) -> bool {
        let columns = self.nest.extents[self.columns];
        let has_whole_rows = self.tiling.grain(self.nest, self.columns, self.context.code.lanes) >= columns;
        let is_one_stretch = has_whole_rows && access.address.at.strides[self.rows] == columns as i64;
        is_one_stretch && self.deferred.is_some() && self.has_streams()
    }

    /// Asks for the lines that the epilogue of the tile at `corner` will read and write, so that they arrive while the
    /// tile is summed.
    fn prefetch_epilogue(&self, corner: &Iteration<'a>, height: usize, width: usize) {
        for access in self.distant_accesses().filter(|access| !self.is_streamed(access)) {
            let address = access.address;
            let size = access.dtype.size();
            let start = self.context.locate(address, corner, size);
            let bytes = (width * size) as i64;
            let row_bytes = address.at.strides[self.rows] * size as i64;
            // The line at the left edge has come with the last panel, unless this one starts on a new line.
            let skipped = (bytes - 1) % LINE;
            for row in 0..height as i64 {
                prefetch::lines(start.plus(row * row_bytes + skipped), bytes);
            }
        }
    }
}

#[cfg(test)]
mod tests;
