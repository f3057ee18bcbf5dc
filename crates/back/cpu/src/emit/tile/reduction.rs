//! The reduction loops of one tile, which carry its sums.
//!
//! A loop over padded taps runs only over those that are inside the input. Any other loop is merged with the one inside
//! it if both factors run on without a gap, is cut into blocks if the sum is long, and is unrolled if it is innermost.
//! Where the weights have a scale for each block, the loops inside a block sum integers, and those outside it floats.

use tenrace_codegen::{Kind, Ty};

use super::Strip;
use super::groups::{TapRange, tap_loop};
use super::multiply::{Cursor, Multiplier, Strides};
use crate::arithmetic::{Products, WORD_BYTES};
use crate::emit::blocks;
use crate::emit::bundle::{Bundle, CodeBuilder, IntoBundle};
use crate::emit::evaluate::Context;
use crate::nests::{Guard, Nest};
use crate::schedule::tiling::{Tiling, row_loop};

/// About this many multiply-adds make a round of the innermost loop.
const MULTIPLY_ADDS_PER_ROUND: usize = 40;
/// One row loads a vector for each multiply-add, and waits for those long enough to hide a short loop's overhead.
const MULTIPLY_ADDS_PER_ROUND_OF_ONE_ROW: usize = 16;
const MOST_ITERATIONS_PER_ROUND: usize = 8;
/// An innermost loop of no more multiply-adds than this is unrolled fully.
const MOST_UNROLLED_MULTIPLY_ADDS: usize = 112;
/// Likewise for an outer loop of a depthwise convolution with no more taps than this.
const MOST_UNROLLED_TAPS: usize = 5;

type Sums<'a> = Vec<Bundle<'a>>;

pub struct ReductionLoops<'a, 's> {
    pub context: Context<'a>,
    pub code: &'a CodeBuilder,
    pub nest: &'s Nest,
    pub tiling: &'s Tiling,
    pub strip: &'s Strip<'a, 's>,
    /// Where the tile's right factor starts.
    pub panel_start: Bundle<'a>,
    pub multiplier: Multiplier<'a, 's>,
}

impl<'a> ReductionLoops<'a, '_> {
    /// Adds the products of the loops from `dim` inwards to `sums`.
    pub fn emit(&self, dim: usize, cursor: &Cursor<'a>, mut sums: Sums<'a>) -> Sums<'a> {
        if self.first_loop_of_block() != Some(dim) {
            return self.unscaled(dim, cursor, sums);
        }
        let integers = self.unscaled(dim, cursor, vec![0.into_bundle(self.code, Ty::I32x); sums.len()]);
        self.multiplier.add_scaled(cursor, &integers, &mut sums);
        sums
    }

    /// The outermost reduction loop in which the weights keep one scale, if they have scales.
    fn first_loop_of_block(&self) -> Option<usize> {
        let scales = self.nest.direct_load(self.nest.block_scale()?)?;
        Some(scales.at.innermost_loop().map_or(0, |dim| dim + 1).max(self.nest.parallel))
    }

    /// As [`ReductionLoops::emit`], where no block starts.
    fn unscaled(&self, dim: usize, cursor: &Cursor<'a>, mut sums: Sums<'a>) -> Sums<'a> {
        if dim == self.nest.extents.len() {
            self.multiplier.one_iteration(cursor, &mut sums);
            return sums;
        }
        if let Some(count) = self.context.extent(self.nest, dim) {
            return self.open_loop(dim, count, cursor, sums);
        }
        let all_taps;
        let tap_ranges = match self.guard_of(dim) {
            Some(guard) if guard.at.strides[row_loop(self.nest)] == 0 => {
                return self.taps_inside_input(dim, guard, cursor, sums);
            }
            // The guard moves with the rows, so the tile's group knows which rows each tap reaches.
            Some(_) => &self.strip.group.tap_ranges[..],
            None => {
                all_taps = [TapRange { taps: 0..self.nest.extents[dim], rows: cursor.rows.clone() }];
                &all_taps
            }
        };
        if self.has_taps_in_registers(dim) {
            self.multiplier.all_taps(cursor, self.strides(dim), tap_ranges, &mut sums);
            return sums;
        }
        for TapRange { taps, rows } in tap_ranges {
            let cursor = Cursor { rows: rows.clone(), ..cursor.moved(self.strides(dim), taps.start) };
            sums = self.counted_loop(dim, taps.len(), &cursor, sums);
        }
        sums
    }

    fn strides(&self, dim: usize) -> Strides {
        Strides::along(dim, self.nest, self.tiling)
    }

    fn guard_of(&self, dim: usize) -> Option<&Guard> {
        self.nest.guards.iter().find(|guard| tap_loop(guard) == dim)
    }

    fn is_innermost(&self, dim: usize) -> bool {
        dim + 1 == self.nest.extents.len()
    }

    fn has_taps_in_registers(&self, dim: usize) -> bool {
        self.tiling.taps_in_registers && self.is_innermost(dim)
    }

    fn is_long_sum(&self) -> bool {
        blocks::is_long_sum(self.nest, self.nest.reduction_length())
    }

    /// The loop `dim` over the taps that pass `guard`, which are the same for all rows but known only at run time.
    fn taps_inside_input(&self, dim: usize, guard: &Guard, cursor: &Cursor<'a>, mut sums: Sums<'a>) -> Sums<'a> {
        let taps = self.nest.extents[dim];
        let strides = self.strides(dim);
        let dilation = guard.at.strides[dim];
        let first_index = self.strip.iteration.position(self.code, &guard.at);
        if self.tiling.taps_in_registers && taps <= MOST_UNROLLED_TAPS {
            // Unrolled, each load has one stride from panel to panel, which the processor can prefetch.
            for tap in 0..taps {
                let is_inside = first_index.plus(tap as i64 * dilation).binary(Kind::LtU, guard.limit);
                sums =
                    self.code.when(is_inside, &sums, || self.emit(dim + 1, &cursor.moved(strides, tap), sums.clone()));
            }
            return sums;
        }
        let first_tap_from = |index: i64| ((-first_index + index).max(0) + (dilation - 1)) / dilation;
        let start = first_tap_from(0);
        let end = first_tap_from(guard.limit).min(taps as i64);
        self.code.repeat((start, end, 1), &sums, |tap, sums| {
            let cursor = cursor.advanced(strides, tap);
            let add_tap = |sums| self.emit(dim + 1, &cursor, sums);
            if self.is_long_sum() { blocks::add_block(sums, add_tap) } else { add_tap(sums) }
        })
    }

    /// `count` iterations of the loop `dim`, and the loops inside it.
    fn counted_loop(&self, dim: usize, count: usize, cursor: &Cursor<'a>, mut sums: Sums<'a>) -> Sums<'a> {
        let extents = &self.nest.extents;
        if self.merges_with_next(dim) {
            return self.counted_loop(dim + 1, count * extents[dim + 1], cursor, sums);
        }
        if self.is_long_sum()
            && let Some(block_length) = blocks::rounds_per_block(count, extents[dim + 1..].iter().product())
        {
            return self.in_blocks(dim, count, block_length, cursor, sums);
        }
        let unroll = self.unroll_factor(dim, count, cursor.rows.len());
        let rounds = count / unroll;
        let mut done = 0;
        if rounds > 1 {
            sums = self.unrolled_loop(dim, self.code.size(rounds as i64), unroll, cursor, sums);
            done = rounds * unroll;
        }
        self.straight_line(dim, count - done, &cursor.moved(self.strides(dim), done), sums)
    }

    /// The open loop `dim`, which has `count` iterations, and the loops inside it.
    fn open_loop(&self, dim: usize, count: Bundle<'a>, cursor: &Cursor<'a>, sums: Sums<'a>) -> Sums<'a> {
        let strides = self.strides(dim);
        let capacity = self.nest.extents[dim];
        let unroll = if self.is_innermost(dim) { self.rolled_unroll_factor(cursor.rows.len()) } else { 1 };
        let add_terms = |cursor: &Cursor<'a>, count: Bundle<'a>, sums: Sums<'a>| {
            let rounds = count.binary(Kind::DivU, unroll as i64);
            let sums = self.unrolled_loop(dim, rounds, unroll, cursor, sums);
            if unroll == 1 {
                return sums;
            }
            self.code.repeat((rounds * unroll as i64, count, 1), &sums, |index, sums| {
                self.straight_line(dim, 1, &cursor.advanced(strides, index), sums)
            })
        };
        let block_length = blocks::rounds_per_block(capacity, self.nest.extents[dim + 1..].iter().product());
        let Some(length) = block_length.filter(|_| self.is_long_sum()) else { return add_terms(cursor, count, sums) };
        // One level of blocks, of about as many terms as there are blocks.
        let length = length.min(capacity.isqrt().next_power_of_two().max(blocks::BLOCK));
        self.code.repeat((0, count, length), &sums, |first, sums| {
            let block = cursor.advanced(strides, first);
            blocks::add_block(sums, |zeros| add_terms(&block, (count - first).min(length as i64), zeros))
        })
    }

    /// Whether the loop `dim` and the one inside it are as good as one longer loop.
    fn merges_with_next(&self, dim: usize) -> bool {
        if self.is_innermost(dim) || self.has_taps_in_registers(dim + 1) || self.guard_of(dim + 1).is_some() {
            return false;
        }
        if self.nest.open[dim + 1].is_some() || self.first_loop_of_block() == Some(dim + 1) {
            return false;
        }
        self.strides(dim + 1).times(self.nest.extents[dim + 1]) == self.strides(dim)
    }

    /// As [`ReductionLoops::counted_loop`], in blocks of `length` iterations and a shorter one for the rest.
    fn in_blocks(&self, dim: usize, count: usize, length: usize, cursor: &Cursor<'a>, sums: Sums<'a>) -> Sums<'a> {
        let strides = self.strides(dim);
        let whole = count - count % length;
        let sums = self.code.repeat((0, whole as i64, length), &sums, |first, sums| {
            let block = cursor.advanced(strides, first);
            blocks::add_block(sums, |zeros| self.counted_loop(dim, length, &block, zeros))
        });
        if whole == count {
            return sums;
        }
        let rest = cursor.moved(strides, whole);
        blocks::add_block(sums, |zeros| self.counted_loop(dim, count - whole, &rest, zeros))
    }

    /// How many of the `count` iterations of the loop `dim` make one round, in a tile of so many `rows`.
    fn unroll_factor(&self, dim: usize, count: usize, rows: usize) -> usize {
        if !self.is_innermost(dim) {
            return 1;
        }
        let most = if rows == 1 { 2 * MULTIPLY_ADDS_PER_ROUND_OF_ONE_ROW } else { MOST_UNROLLED_MULTIPLY_ADDS };
        if count * rows * self.multiplier.vectors <= most {
            return count;
        }
        self.rolled_unroll_factor(rows)
    }

    /// As [`ReductionLoops::unroll_factor`], for an innermost loop that is too long to unroll fully.
    fn rolled_unroll_factor(&self, rows: usize) -> usize {
        let multiply_adds = rows * self.multiplier.vectors;
        if self.waits_for_memory() {
            return MOST_ITERATIONS_PER_ROUND;
        }
        if self.tiling.by_lane {
            // With half the registers a tile is half as large, and takes twice the iterations to outweigh the loop.
            return self.code.lanes * 32usize.div_ceil(self.code.vector_registers);
        }
        let per_round = if rows == 1 { MULTIPLY_ADDS_PER_ROUND_OF_ONE_ROW } else { MULTIPLY_ADDS_PER_ROUND };
        per_round.div_ceil(multiply_adds).clamp(self.words_in_halves(), MOST_ITERATIONS_PER_ROUND).next_power_of_two()
    }

    /// How many iterations of the innermost loop are added up before they are widened. Each round starts at a multiple
    /// of this, and so does each longer loop that the innermost one is merged into.
    fn words_in_halves(&self) -> usize {
        match self.nest.products {
            Products::SmallQuads { words } if self.nest.extents[self.nest.extents.len() - 1].is_multiple_of(words) => {
                words
            }
            _ => 1,
        }
    }

    /// Whether the tile must prefetch so fast that the longest round would give a stream most of its parts.
    fn waits_for_memory(&self) -> bool {
        let row_bytes = self.tiling.right_bytes(self.nest) * self.tiling.vectors * self.code.lanes;
        let longest_round = (MOST_ITERATIONS_PER_ROUND * row_bytes) as i64;
        self.strip.streams.iter().any(|stream| 2 * stream.ideal_round() <= 3 * longest_round)
    }

    /// A loop of `rounds` rounds, each `unroll` iterations of the loop `dim`. It carries the addresses of the
    /// cursor, then the position of each stream of prefetches, and then the sums.
    fn unrolled_loop(
        &self,
        dim: usize,
        rounds: Bundle<'a>,
        unroll: usize,
        start: &Cursor<'a>,
        sums: Sums<'a>,
    ) -> Sums<'a> {
        let strides = self.strides(dim);
        // The cursor moves along one strip of the panel, and the tile reads all of them.
        let strips = self.tiling.strips as i64;
        let round_bytes = strides.times(unroll).right * strips;
        // A block is so short that the loop over the blocks takes the place of the innermost one.
        let prefetches = self.first_loop_of_block().map_or(self.is_innermost(dim), |first| first == dim + 1);
        let streams = self.strip.streams.iter().filter(|_| prefetches);
        let streams = Vec::from_iter(streams.map(|stream| stream.split(round_bytes)));
        let mut initial = start.addresses();
        let first_stream = initial.len();
        for stream in &streams {
            let progress = (self.panel_start - self.strip.block_start).advanced(start.right - self.panel_start, strips);
            initial.push(stream.position(progress));
        }
        let first_sum = initial.len();
        initial.extend(sums);

        let mut last = self.code.repeat((0, rounds, 1), &initial, |_, carried| {
            let cursor = start.at(&carried[..first_stream]);
            let mut positions = Vec::new();
            for (stream, &position) in streams.iter().zip(&carried[first_stream..]) {
                positions.push(stream.advance(position, round_bytes));
            }
            let sums = self.straight_line(dim, unroll, &cursor, carried[first_sum..].to_vec());
            [cursor.moved(strides, unroll).addresses(), positions, sums].concat()
        });
        last.split_off(first_sum)
    }

    /// `count` iterations of the loop `dim`, one after another.
    fn straight_line(&self, dim: usize, count: usize, cursor: &Cursor<'a>, mut sums: Sums<'a>) -> Sums<'a> {
        let strides = self.strides(dim);
        if self.tiling.by_lane && self.is_innermost(dim) {
            let per_load = if strides.left == WORD_BYTES as i64 { self.code.lanes } else { 1 };
            for first in (0..count).step_by(per_load) {
                let cursor = cursor.moved(strides, first);
                self.multiplier.by_lane(&cursor, per_load.min(count - first), strides.right, &mut sums);
            }
            return sums;
        }
        let words = self.words_in_halves();
        if words > 1 && self.is_innermost(dim) && count.is_multiple_of(words) {
            for first in (0..count).step_by(words) {
                let cursors = Vec::from_iter((first..first + words).map(|iteration| cursor.moved(strides, iteration)));
                self.multiplier.in_halves(&cursors, &mut sums);
            }
            return sums;
        }
        for iteration in 0..count {
            sums = self.emit(dim + 1, &cursor.moved(strides, iteration), sums);
        }
        sums
    }
}
