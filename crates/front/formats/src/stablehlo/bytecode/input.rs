//! The numbers, sections and lists that MLIR's bytecode is made of.

use tenrace_tensor::{Error, Result, ensure};

/// The bit of a section's first byte that says that its data is aligned.
const IS_ALIGNED: u8 = 0x80;

pub fn damaged() -> Error {
    Error::invalid("its bytecode is damaged or cut short")
}

/// The part of a file that is still to be read.
#[derive(Clone, Copy, Default)]
pub struct Input<'a> {
    rest: &'a [u8],
    /// Where that starts in the file.
    offset: usize,
}

impl<'a> Input<'a> {
    pub fn new(file: &'a [u8]) -> Input<'a> {
        Input { rest: file, offset: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn take(&mut self, length: usize) -> Result<Input<'a>> {
        let taken = Input { rest: self.rest.split_off(..length).ok_or_else(damaged)?, offset: self.offset };
        self.offset += length;
        Ok(taken)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?.rest[0])
    }

    /// The trailing zeros of its first byte count its further bytes, and the bits above them are its value.
    pub fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let further = first.trailing_zeros();
        let high = self.take(further as usize)?.rest.iter().rfold(0u64, |value, &byte| value << 8 | u64::from(byte));
        Ok(if first == 0 { high } else { (high << 8 | u64::from(first)) >> (further + 1) })
    }

    /// The lowest bit is the sign.
    pub fn signed(&mut self) -> Result<i64> {
        let zigzag = self.number()?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    pub fn index(&mut self) -> Result<usize> {
        self.number()?.try_into().map_err(|_| damaged())
    }

    /// An index, and the flag in the bit below it.
    pub fn flagged(&mut self) -> Result<(usize, bool)> {
        self.index().map(|both| (both >> 1, both & 1 == 1))
    }

    /// A length, and so many bytes.
    pub fn blob(&mut self) -> Result<Input<'a>> {
        let length = self.index()?;
        self.take(length)
    }

    /// A count, and so many items, each of which has a byte or more.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.index()?).map(|_| item(self)).collect()
    }

    /// The text up to a zero byte.
    pub fn terminated(&mut self) -> Result<&'a [u8]> {
        let length = self.rest.iter().position(|&byte| byte == 0).ok_or_else(damaged)?;
        Ok(&self.take(length + 1)?.rest[..length])
    }

    /// The number of a section, and its data.
    pub fn section(&mut self) -> Result<(u8, Input<'a>)> {
        let (first, length) = (self.byte()?, self.index()?);
        if first & IS_ALIGNED != 0 {
            let alignment = self.index()?;
            ensure!(alignment.is_power_of_two(), "{}", damaged());
            self.take(self.offset.wrapping_neg() % alignment)?;
        }
        Ok((first & !IS_ALIGNED, self.take(length)?))
    }
}

/// The item of a table at `index`.
pub fn entry<T>(table: &[T], index: usize) -> Result<&T> {
    table.get(index).ok_or_else(damaged)
}
