//! Finds the pieces that a text starts with.

use foldhash::HashMap;

const NO_ID: i32 = -1;

#[derive(Default)]
pub struct Trie {
    /// From a node and a byte to the next node, and the id of the piece that ends there. The root is 0.
    edges: HashMap<u64, (u32, i32)>,
}

fn edge(node: u32, byte: u8) -> u64 {
    u64::from(node) << 8 | u64::from(byte)
}

impl Trie {
    pub fn insert(&mut self, piece: &[u8], id: i32) {
        let mut node = 0;
        for (length, &byte) in (1..).zip(piece) {
            let fresh = self.edges.len() as u32 + 1;
            let next = self.edges.entry(edge(node, byte)).or_insert((fresh, NO_ID));
            if length == piece.len() {
                next.1 = id;
            }
            node = next.0;
        }
    }

    /// The length and the id of each, the shortest first.
    #[inline]
    pub fn prefixes(&self, text: &[u8]) -> impl Iterator<Item = (usize, i32)> {
        let mut node = 0;
        let ids = text.iter().map_while(move |&byte| {
            let id;
            (node, id) = *self.edges.get(&edge(node, byte))?;
            Some(id)
        });
        (1..).zip(ids).filter(|&(_, id)| id != NO_ID)
    }

    pub fn longest_prefix(&self, text: &[u8]) -> Option<usize> {
        self.prefixes(text).last().map(|(length, _)| length)
    }
}
