//! The FlatBuffers in which TF Text's fast ops get their models. They are read in place, at each call, and every offset
//! is checked.

use tenrace_tensor::{Error, Result, Tensor};

pub fn damaged() -> Error {
    Error::invalid("the model that it is given is damaged")
}

/// Little-endian numbers of 32 bits, at any alignment.
#[derive(Clone, Copy)]
pub struct Words<'a>(&'a [[u8; 4]]);

impl<'a> Words<'a> {
    pub fn new(bytes: &'a [u8]) -> Words<'a> {
        Words(bytes.as_chunks().0)
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<u32> {
        self.0.get(index).map(|&word| u32::from_le_bytes(word))
    }

    #[inline]
    pub fn at(self, index: usize) -> Result<u32> {
        self.get(index).ok_or_else(damaged)
    }
}

/// A table. Its fields go by their places in the schema; one that is absent is 0, or empty.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    bytes: &'a [u8],
    at: usize,
    slots: &'a [[u8; 2]],
}

fn word(bytes: &[u8], at: usize) -> Result<u32> {
    Words::new(bytes.get(at..).unwrap_or_default()).at(0)
}

/// Where the offset at `at` points.
fn follow(bytes: &[u8], at: usize) -> Result<usize> {
    at.checked_add(word(bytes, at)? as usize).ok_or_else(damaged)
}

/// The elements, of `size` bytes each, of the vector that the offset at `at` points to; and where they start.
fn vector(bytes: &[u8], at: usize, size: usize) -> Result<(&[u8], usize)> {
    let start = follow(bytes, at)?;
    let length = (word(bytes, start)? as usize).saturating_mul(size);
    Ok((bytes[start + 4..].get(..length).ok_or_else(damaged)?, start + 4))
}

impl<'a> Table<'a> {
    pub fn root(model: &'a Tensor) -> Result<Table<'a>> {
        Table::pointed_to(model.values::<u8>()?, 0)
    }

    fn pointed_to(bytes: &'a [u8], offset: usize) -> Result<Table<'a>> {
        let at = follow(bytes, offset)?;
        let start = at.checked_add_signed((word(bytes, at)? as i32 as isize).wrapping_neg()).ok_or_else(damaged)?;
        let length = word(bytes, start)? as u16;
        let slots = bytes[start..].get(4..length.into()).ok_or_else(damaged)?;
        Ok(Table { bytes, at, slots: slots.as_chunks().0 })
    }

    fn place(self, field: usize) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.slots.get(field)?);
        (offset > 0).then_some(self.at + usize::from(offset))
    }

    pub fn word_or(self, field: usize, default: u32) -> Result<u32> {
        self.place(field).map_or(Ok(default), |at| word(self.bytes, at))
    }

    pub fn word(self, field: usize) -> Result<u32> {
        self.word_or(field, 0)
    }

    pub fn flag(self, field: usize) -> bool {
        self.place(field).and_then(|at| self.bytes.get(at)).is_some_and(|&byte| byte != 0)
    }

    /// A string, or a vector whose elements have `size` bytes.
    pub fn vector(self, field: usize, size: usize) -> Result<&'a [u8]> {
        self.place(field).map_or(Ok(&[]), |at| Ok(vector(self.bytes, at, size)?.0))
    }

    pub fn words(self, field: usize) -> Result<Words<'a>> {
        self.vector(field, 4).map(Words::new)
    }

    pub fn table(self, field: usize) -> Result<Option<Table<'a>>> {
        self.place(field).map(|at| Table::pointed_to(self.bytes, at)).transpose()
    }

    /// One of a vector of strings, or `None` past its end.
    pub fn string_at(self, field: usize, index: usize) -> Result<Option<&'a [u8]>> {
        let Some(at) = self.place(field) else { return Ok(None) };
        let (offsets, start) = vector(self.bytes, at, 4)?;
        (index < offsets.len() / 4).then(|| Ok(vector(self.bytes, start + 4 * index, 1)?.0)).transpose()
    }
}
