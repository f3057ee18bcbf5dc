//! Sorts the tiles down the rows into groups that can share their code.
//!
//! Tiles differ in their height, and in which of their rows each tap reaches without padding. Take a convolution of 3
//! taps, padded by 1, whose 16 outputs along the width are the rows of four tiles:
//!
//! ```text
//! tiles       tap 0        tap 1        tap 2
//! 0           rows 1..4    rows 0..4    rows 0..4
//! 1 and 2     rows 0..4    rows 0..4    rows 0..4
//! 3           rows 0..4    rows 0..4    rows 0..3
//! ```
//!
//! That makes three groups, and none of them tests anything in its loops.

use std::ops::Range;

use crate::nests::{Guard, Nest};
use crate::schedule::tiling::{TilesOfHeight, Tiling, row_loop, split_rows};

/// Successive tiles down the rows that have the same code.
pub struct TileGroup {
    pub first_tile: usize,
    pub tiles: usize,
    pub first_row: usize,
    pub height: usize,
    /// Empty unless a guard moves with the rows.
    pub tap_ranges: Vec<TapRange>,
}

/// Successive taps, and the rows of a tile for which they are inside the input.
#[derive(PartialEq, Eq)]
pub struct TapRange {
    pub taps: Range<usize>,
    pub rows: Range<usize>,
}

/// The reduction loop that holds the taps of `guard`.
pub fn tap_loop(guard: &Guard) -> usize {
    guard.at.innermost_loop().unwrap_or_default()
}

/// For a run-time count of rows: the last tile may have any height, and its place is not known.
pub fn of_every_height(most: usize) -> Vec<TileGroup> {
    let group = |height| TileGroup { first_tile: 0, tiles: 0, first_row: 0, height, tap_ranges: Vec::new() };
    (1..=most).rev().map(group).collect()
}

pub fn of_static_rows(nest: &Nest, tiling: &Tiling) -> Vec<TileGroup> {
    let rows = row_loop(nest);
    let guard = nest.guards.iter().find(|guard| guard.at.strides[rows] != 0);
    let mut groups: Vec<TileGroup> = Vec::new();
    let mut first_tile = 0;
    let mut first_row = 0;
    for TilesOfHeight { height, count } in split_rows(nest.extents[rows], tiling.height) {
        let end_tile = first_tile + count;
        while first_tile < end_tile {
            // Without a guard, all tiles of one height are alike.
            let tiles = if guard.is_some() { 1 } else { count };
            let tap_ranges = match guard {
                Some(guard) => tap_ranges(nest, guard, first_row, height),
                None => Vec::new(),
            };
            match groups.last_mut() {
                Some(group) if group.height == height && group.tap_ranges == tap_ranges => group.tiles += tiles,
                _ => groups.push(TileGroup { first_tile, tiles, first_row, height, tap_ranges }),
            }
            first_tile += tiles;
            first_row += tiles * height;
        }
    }
    groups
}

fn tap_ranges(nest: &Nest, guard: &Guard, first_row: usize, height: usize) -> Vec<TapRange> {
    let row_stride = guard.at.strides[row_loop(nest)];
    let tap_stride = guard.at.strides[tap_loop(guard)];
    let mut ranges: Vec<TapRange> = Vec::new();
    for tap in 0..nest.extents[tap_loop(guard)] {
        let is_inside = |&row: &usize| {
            let index = guard.at.offset + (first_row + row) as i64 * row_stride + tap as i64 * tap_stride;
            (0..guard.limit).contains(&index)
        };
        let Some(first) = (0..height).find(is_inside) else { continue };
        let last = (first..height).rfind(is_inside).unwrap_or(first);
        let rows = first..last + 1;
        match ranges.last_mut() {
            Some(range) if range.taps.end == tap && range.rows == rows => range.taps.end += 1,
            _ => ranges.push(TapRange { taps: tap..tap + 1, rows }),
        }
    }
    ranges
}
