//! Reads the flexbuffers that hold the options of custom operators.
//!
//! A flexbuffer ends with its root's offset, type and width. Offsets point back, a length precedes its items, and the
//! types of a vector's items follow them.

use std::ffi::CStr;

use tenrace_ir::{Attr, Attrs};

pub const STRING: u8 = 5;
const MAP: u8 = 9;
pub const VECTOR: u8 = 10;
/// The vectors whose items are all of one type come after it, in the order of those types.
const FLOATS: u8 = 13;
const FLAGS: u8 = 36;
/// Entries can share their bytes, so a small map could otherwise spell a vast one.
const MOST_ENTRIES: usize = 256;

/// The items of a vector, or the values of a map.
struct Items<'a> {
    bytes: &'a [u8],
    start: usize,
    width: usize,
    count: usize,
    /// The type of all the items, if they do not each have one.
    ty: Option<u8>,
}

fn bits(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let digits = bytes.get(at..at.checked_add(width)?).filter(|_| (1..=8).contains(&width))?;
    Some(digits.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn size(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    bits(bytes, at, width)?.try_into().ok()
}

fn follow(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    at.checked_sub(size(bytes, at, width)?)
}

impl<'a> Items<'a> {
    /// The root, if it is of the type `sort`.
    fn root(bytes: &'a [u8], sort: u8) -> Option<Items<'a>> {
        let (rest, &[ty, root_width]) = bytes.split_last_chunk()?;
        let start = follow(bytes, rest.len().checked_sub(root_width.into())?, root_width.into())?;
        let width = 1 << (ty & 3);
        let count = size(bytes, start.checked_sub(width)?, width)?;
        (ty >> 2 == sort && count <= bytes.len()).then_some(Items { bytes, start, width, count, ty: None })
    }

    /// Where an item is, its type, and the width of what it points to.
    fn item(&self, index: usize) -> Option<(usize, u8, usize)> {
        let ty = self
            .ty
            .map(|ty| ty << 2)
            .or_else(|| self.bytes.get(self.start + self.count * self.width + index).copied())?;
        Some((self.start + index * self.width, ty >> 2, 1 << (ty & 3)))
    }

    fn string(&self, index: usize) -> Option<&'a [u8]> {
        let (at, _, width) = self.item(index)?;
        let start = follow(self.bytes, at, self.width)?;
        self.bytes.get(start..)?.get(..size(self.bytes, start.checked_sub(width)?, width)?)
    }

    /// A number or a flag. `Some(None)` for an item of any other type.
    fn scalar(&self, index: usize) -> Option<Option<Attr>> {
        let (at, ty, width) = match self.item(index)? {
            // The same types as 1 to 3, out of line.
            (at, ty @ 6..=8, width) => (follow(self.bytes, at, self.width)?, ty - 5, width),
            (at, ty, _) => (at, ty, self.width),
        };
        let (bits, spare) = (bits(self.bytes, at, width)?, 64 - 8 * width);
        Some(match (ty, width) {
            (1, _) => Some(((bits << spare).cast_signed() >> spare).into()),
            (2, _) => Some(bits.cast_signed().into()),
            (3, 4) => Some(f64::from(f32::from_bits(bits as u32)).into()),
            (3, 8) => Some(f64::from_bits(bits).into()),
            (26, _) => Some((bits != 0).into()),
            _ => None,
        })
    }
}

/// The second of a vector of two strings.
pub fn second_string(bytes: &[u8]) -> Option<&[u8]> {
    Items::root(bytes, VECTOR).filter(|items| items.count == 2)?.string(1)
}

/// The entries of a map that are strings, numbers, flags, or vectors of the last two. In front of a map's length stand the offset
/// and the width of a vector of its keys.
pub fn entries(bytes: &[u8]) -> Option<Attrs> {
    let items = Items::root(bytes, MAP).filter(|items| items.count <= MOST_ENTRIES)?;
    let keys = follow(bytes, items.start.checked_sub(3 * items.width)?, items.width)?;
    let key_width = size(bytes, items.start - 2 * items.width, items.width).filter(|&width| width <= 8)?;
    let mut attrs = Attrs::default();
    for index in 0..items.count {
        let key = bytes.get(follow(bytes, keys + index * key_width, key_width)?..)?;
        let key = CStr::from_bytes_until_nul(key).ok()?.to_string_lossy().into_owned();
        let value = match items.item(index)? {
            (_, STRING, _) => Some(Attr::Str(items.string(index)?.into())),
            (at, ty @ (VECTOR..=FLOATS | FLAGS), width) => {
                let start = follow(bytes, at, items.width)?;
                let count = size(bytes, start.checked_sub(width)?, width).filter(|&count| count <= bytes.len())?;
                let ty = (ty != VECTOR).then(|| ty - VECTOR);
                let vector = Items { bytes, start, width, count, ty };
                (0..count).map(|index| vector.scalar(index)).collect::<Option<Option<Vec<_>>>>()?.map(Attr::Array)
            }
            _ => items.scalar(index)?,
        };
        value.into_iter().for_each(|value| attrs.set(key.clone(), value));
    }
    Some(attrs)
}
