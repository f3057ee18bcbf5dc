//! Tries in the double-array layout of Darts-clone, which TF Text's and SentencePiece's models hold.
//!
//! A node is an index into an array of units. Its unit has the byte that leads to it, and an offset: the child by the
//! byte `b` is at `node ^ offset ^ b`. A key's value is in the unit of the child by 0.

use super::flat::Words;

/// A unit that holds a value has its top bit set, so that it matches no byte.
const LABEL: u32 = 1 << 31 | 0xff;
const HAS_VALUE: u32 = 1 << 8;
/// The offset counts in steps of 256.
const IS_FAR: u32 = 1 << 9;

#[derive(Clone, Copy)]
pub struct DoubleArray<'a>(pub Words<'a>);

#[derive(Clone, Copy)]
pub struct Cursor {
    pub node: u32,
    unit: u32,
}

impl Cursor {
    fn children(self) -> u32 {
        self.node ^ ((self.unit >> 10) << if self.unit & IS_FAR == 0 { 0 } else { 8 })
    }
}

impl<'a> DoubleArray<'a> {
    pub const ROOT: u32 = 0;

    #[inline]
    pub fn at(self, node: u32) -> Cursor {
        Cursor { node, unit: self.0.get(node as usize).unwrap_or(0) }
    }

    #[inline]
    pub fn step(self, from: Cursor, byte: u8) -> Option<Cursor> {
        let node = from.children() ^ u32::from(byte);
        self.0.get(node as usize).filter(|unit| unit & LABEL == u32::from(byte)).map(|unit| Cursor { node, unit })
    }

    #[inline]
    pub fn walk(self, from: Cursor, bytes: &[u8]) -> Option<Cursor> {
        bytes.iter().try_fold(from, |cursor, &byte| self.step(cursor, byte))
    }

    /// The value of the key that ends here.
    #[inline]
    pub fn value(self, cursor: Cursor) -> Option<u32> {
        (cursor.unit & HAS_VALUE != 0)
            .then(|| self.0.get(cursor.children() as usize))
            .flatten()
            .map(|unit| unit << 1 >> 1)
    }

    /// The keys that `text` starts with, the shortest first: the length and the value of each.
    pub fn prefixes(self, text: &[u8]) -> impl Iterator<Item = (usize, u32)> {
        let mut cursor = self.at(Self::ROOT);
        let path = text.iter().map_while(move |&byte| self.step(cursor, byte).inspect(|&next| cursor = next));
        (1..).zip(path).filter_map(move |(length, cursor)| Some((length, self.value(cursor)?)))
    }
}
