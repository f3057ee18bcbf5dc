//! Finds leaves by walking down from the roots. It takes any forest.
//!
//! A step is a chain of loads, and a branch on its outcome would be mispredicted half the time. So several trees are
//! walked at once, without branches: the two children of a node are neighbours, the outcome is added to the index of the
//! first, and a leaf is its own first child.

use std::ops::Range;

use super::conditions::{Condition, Conditions, bit};
use super::features::Batch;
use super::trees::Trees;

/// How many trees are walked at once.
const LANES: usize = 8;
/// The slot of a node whose `threshold` is the index of a rare condition.
const RARE: u32 = u32::MAX;

/// Its condition holds if the slot's value is above `threshold`, or picks a bit that is set.
#[derive(Clone, Copy, Default)]
struct Node {
    slot: u32,
    threshold: u32,
    /// Where its bitmap starts, or 0.
    bitmap: u32,
    negative: u32,
}

pub struct Walk {
    /// The roots come first.
    nodes: Vec<Node>,
    /// The number of the leaf that each node is.
    leaves: Vec<u32>,
    trees: usize,
}

impl Walk {
    pub fn new(trees: &Trees) -> Walk {
        let count = trees.nodes.len();
        let mut walk = Walk { nodes: vec![Node::default(); count], leaves: vec![0; count], trees: trees.roots.len() };
        let mut places = vec![0; count];
        (0..).zip(&trees.roots).for_each(|(place, root)| places[root.node] = place);
        let mut free = trees.roots.len() as u32;
        for (index, node) in trees.nodes.iter().enumerate() {
            let place = places[index];
            let (slot, threshold, bitmap) = match node.condition {
                None => (0, u32::MAX, 0),
                Some(Condition::AtLeast { slot, threshold }) => (slot, threshold - 1, 0),
                Some(Condition::Among { slot, start }) => (slot, u32::MAX, start),
                Some(Condition::Rare(index)) => (RARE, index, 0),
            };
            let negative = if node.condition.is_some() { free } else { place };
            if node.condition.is_some() {
                (places[index + 1], places[node.positive as usize]) = (free, free + 1);
                free += 2;
            }
            walk.nodes[place as usize] = Node { slot, threshold, bitmap, negative };
            walk.leaves[place as usize] = node.first_leaf;
        }
        walk
    }

    /// Calls `visit` with the place of an example among `rows`, a tree, and the leaf that it reaches there. Each example
    /// gets its trees in order.
    #[inline]
    pub fn each_leaf(
        &self,
        conditions: &Conditions,
        batch: &Batch,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        let values = conditions.values(batch, rows.clone());
        for first in (0..self.trees).step_by(LANES) {
            let roots: [u32; LANES] = std::array::from_fn(|lane| (first + lane).min(self.trees - 1) as u32);
            for (example, values) in values.chunks(conditions.stride()).enumerate() {
                let ends = self.descend(roots, values, conditions, batch, rows.start + example);
                for (tree, end) in (first..self.trees).zip(ends) {
                    visit(example, tree, self.leaves[end as usize] as usize);
                }
            }
        }
    }

    fn descend(
        &self,
        mut at: [u32; LANES],
        values: &[u32],
        conditions: &Conditions,
        batch: &Batch,
        row: usize,
    ) -> [u32; LANES] {
        let (nodes, bits) = (&self.nodes[..], &conditions.bits[..]);
        loop {
            let mut moves = 0;
            for at in &mut at {
                let Node { slot, threshold, bitmap, negative } = nodes[*at as usize];
                let holds = match values.get(slot as usize) {
                    Some(&value) => {
                        (value > threshold) | bit(bits, bitmap, std::hint::select_unpredictable(bitmap == 0, 0, value))
                    }
                    None => conditions.rare_holds(threshold, batch, row),
                };
                moves |= *at ^ negative;
                *at = negative + u32::from(holds);
            }
            if moves == 0 {
                return at;
            }
        }
    }
}
