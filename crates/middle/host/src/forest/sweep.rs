//! Evaluates small trees, such as boosting makes, for a block of examples at once, in vectors of bytes.
//!
//! Every split is tested for every example, in preorder. Each example keeps the leftmost leaf that it can still reach. It
//! is at a split just when that leaf is the split's first. Then, if the condition holds, it skips the negative side:
//!
//! ```text
//!       a           split   first   skip      an example with a, not c
//!     /   \                                   0
//!    b     c        a       0       2         2
//!   / \   / \       b       0       1         2
//!  0   1 2   3      c       2       1         2
//! ```
//!
//! So that a condition is a test of one byte, the block first becomes *columns* of bytes. A number's column counts how
//! many of 255 thresholds it reaches. A category's column has a bit for each of 8 conditions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::conditions::{Condition, Conditions, bit};
use super::trees::Trees;

/// The examples in a block.
pub const BLOCK: usize = 64;
const MAX_LEAVES: usize = 256;
const THRESHOLDS_PER_COLUMN: usize = 255;

type Column = [u8; BLOCK];

/// A split. Its condition holds where the column's byte, under `mask`, is above `level`.
struct Step {
    column: u32,
    mask: u8,
    level: u8,
    first: u8,
    skip: u8,
}

struct Tree {
    steps: Range<usize>,
    first_leaf: usize,
    sum: usize,
}

/// How the columns of one slot are made.
enum Source {
    /// From its thresholds, in order.
    Ranks(Vec<u32>),
    /// A table for each, from the slot's value to the byte.
    Tables(Vec<Vec<u8>>),
}

pub struct Sweep {
    /// With their slots.
    sources: Vec<(usize, Source)>,
    steps: Vec<Step>,
    trees: Vec<Tree>,
    /// Those of the leaves, with room after them so that any byte can index those of a tree.
    values: Vec<f32>,
}

impl Sweep {
    /// `None` unless each tree is small, has no rare condition, and adds one number to one sum.
    pub fn new(trees: &Trees, conditions: &Conditions) -> Option<Sweep> {
        let suits = |sums: &[u32]| sums.len() <= MAX_LEAVES && sums.iter().all(|&sum| sum == sums[0]);
        let mut sums = trees.bounds().map(|(root, end)| &trees.sums[root.first_leaf..end.first_leaf]);
        if trees.values.len() != trees.sums.len() || !sums.all(suits) {
            return None;
        }
        let mut tests: BTreeMap<(u32, bool), BTreeSet<u32>> = BTreeMap::new();
        for condition in trees.nodes.iter().filter_map(|node| node.condition) {
            let (slot, is_number, key) = parts(condition)?;
            tests.entry((slot, is_number)).or_default().insert(key);
        }

        let values = [&trees.values[..], &[0.0; MAX_LEAVES]].concat();
        let mut sweep = Sweep { sources: Vec::new(), steps: Vec::new(), trees: Vec::new(), values };
        let (mut bytes, mut columns) = (BTreeMap::new(), 0);
        for ((slot, is_number), keys) in tests {
            let keys = Vec::from_iter(keys);
            for group in keys.chunks(if is_number { THRESHOLDS_PER_COLUMN } else { 8 }) {
                for (place, &key) in (0..u8::MAX).zip(group) {
                    let (mask, level) = if is_number { (u8::MAX, place) } else { (1 << place, 0) };
                    bytes.insert((slot, is_number, key), (columns, mask, level));
                }
                columns += 1;
            }
            let source = if is_number { Source::Ranks(keys) } else { tables(conditions, slot, &keys) };
            sweep.sources.push((slot as usize, source));
        }

        for (root, end) in trees.bounds() {
            let start = sweep.steps.len();
            for node in &trees.nodes[root.node..end.node] {
                let Some(condition) = node.condition else { continue };
                let (column, mask, level) = bytes[&parts(condition)?];
                let first = (node.first_leaf as usize - root.first_leaf) as u8;
                let skip = (trees.nodes[node.positive as usize].first_leaf - node.first_leaf) as u8;
                sweep.steps.push(Step { column, mask, level, first, skip });
            }
            let sum = trees.sums[root.first_leaf] as usize;
            sweep.trees.push(Tree { steps: start..sweep.steps.len(), first_leaf: root.first_leaf, sum });
        }
        Some(sweep)
    }

    fn columns(&self, values: &[u32], stride: usize) -> Vec<Column> {
        let mut columns = Vec::new();
        for (slot, source) in &self.sources {
            let own: [u32; BLOCK] =
                std::array::from_fn(|example| values.get(example * stride + slot).map_or(0, |&v| v));
            match source {
                Source::Ranks(thresholds) => {
                    let ranks = ranks(thresholds, &own);
                    for below in (0..thresholds.len() as u32).step_by(THRESHOLDS_PER_COLUMN) {
                        columns.push(ranks.map(|rank| (rank as i32 - below as i32).clamp(0, 255) as u8));
                    }
                }
                Source::Tables(tables) => {
                    columns.extend(tables.iter().map(|table| own.map(|value| table[value as usize])))
                }
            }
        }
        columns
    }

    /// Adds all trees to `sums`, which has a block for each sum. `values` are the slots of a block of examples, or fewer.
    pub fn add(&self, values: &[u32], stride: usize, sums: &mut [[f32; BLOCK]]) {
        let columns = self.columns(values, stride);
        for tree in &self.trees {
            let reached = leaves(&self.steps[tree.steps.clone()], &columns);
            let values = &self.values[tree.first_leaf..][..MAX_LEAVES];
            for (sum, &leaf) in sums[tree.sum].iter_mut().zip(&reached) {
                *sum += values[usize::from(leaf)];
            }
        }
    }
}

/// The slot of a condition, whether that is a number's, and its threshold or the start of its bitmap.
fn parts(condition: Condition) -> Option<(u32, bool, u32)> {
    match condition {
        Condition::AtLeast { slot, threshold } => Some((slot, true, threshold)),
        Condition::Among { slot, start } => Some((slot, false, start)),
        Condition::Rare(_) => None,
    }
}

fn tables(conditions: &Conditions, slot: u32, bitmaps: &[u32]) -> Source {
    let byte = |eight: &[u32], value| {
        eight.iter().rfold(0, |byte, &start| byte << 1 | u8::from(bit(&conditions.bits, start, value)))
    };
    let values = 0..=conditions.slots[slot as usize].feature.categories;
    Source::Tables(bitmaps.chunks(8).map(|eight| values.clone().map(|value| byte(eight, value)).collect()).collect())
}

/// How many of the thresholds each value reaches. The binary searches go in step, so that their loads overlap.
fn ranks(thresholds: &[u32], values: &[u32; BLOCK]) -> [u32; BLOCK] {
    let (mut ranks, mut span) = ([0; BLOCK], thresholds.len() as u32 + 1);
    while span > 1 {
        let half = span / 2;
        for (rank, &value) in ranks.iter_mut().zip(values) {
            *rank += std::hint::select_unpredictable(thresholds[(*rank + half - 1) as usize] <= value, half, 0);
        }
        span -= half;
    }
    ranks
}

fn leaves(steps: &[Step], columns: &[Column]) -> Column {
    let mut reached = [0; BLOCK];
    for &Step { column, mask, level, first, skip } in steps {
        for (leaf, &byte) in reached.iter_mut().zip(&columns[column as usize]) {
            let moves = (*leaf == first) & (byte & mask > level);
            *leaf = u8::wrapping_add(*leaf, if moves { skip } else { 0 });
        }
    }
    reached
}
