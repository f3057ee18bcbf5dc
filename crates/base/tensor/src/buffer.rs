//! Shared bytes: our own, a mapped file's, or a caller's array.

use std::ops::Range;
use std::sync::Arc;

use crate::words::Words;
use crate::{Error, ErrorKind, Result};

/// A mapped file.
pub trait Mapping: AsRef<[u8]> + Send + Sync {
    /// Lets the system take back the memory under `range`. The bytes are read from the file again if they are touched.
    fn release(&self, range: Range<usize>);
}

/// Bytes that lie elsewhere, as on a GPU.
pub trait Remote: std::any::Any + Send + Sync {
    /// The same copy at every call, which owns its bytes.
    fn fetch(&self) -> &Buffer;
}

enum Storage {
    Owned(Words),
    Foreign(Box<dyn AsRef<[u8]> + Send + Sync>),
    Mapped(Box<dyn Mapping>),
    Remote(Box<dyn Remote>),
}

/// A range of reference-counted bytes. Cloning and slicing copy nothing.
#[derive(Clone)]
pub struct Buffer {
    storage: Arc<Storage>,
    range: Range<usize>,
}

impl Buffer {
    pub fn zeroed(length: usize) -> Result<Buffer> {
        Buffer::allocated(length, Words::zeroed)
    }

    /// It may hold the bytes of an earlier tensor.
    pub(crate) fn stale(length: usize) -> Result<Buffer> {
        Buffer::allocated(length, Words::stale)
    }

    /// A large buffer starts on a cache line, so that no vector of a kernel lies across two.
    fn allocated(length: usize, allocate: fn(usize) -> Option<Words>) -> Result<Buffer> {
        const LINE_BYTES: usize = 64;
        let alignment = if length >= 64 * LINE_BYTES { LINE_BYTES } else { 8 };
        let words = allocate(length.div_ceil(8) + alignment / 8 - 1).ok_or_else(|| {
            Error::new(ErrorKind::Io, format_args!("there is no memory for a tensor of {length} bytes"))
        })?;
        let start = words.0.as_ptr().addr().wrapping_neg() % alignment;
        Ok(Buffer { storage: Arc::new(Storage::Owned(words)), range: start..start + length })
    }

    pub fn copy_of(bytes: &[u8]) -> Buffer {
        let mut words = vec![0u64; bytes.len().div_ceil(8)];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Buffer { storage: Arc::new(Storage::Owned(Words(words))), range: 0..bytes.len() }
    }

    /// Borrows the bytes of `owner` for as long as any clone or slice lives.
    pub fn foreign(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Buffer {
        let range = 0..owner.as_ref().len();
        Buffer { storage: Arc::new(Storage::Foreign(Box::new(owner))), range }
    }

    /// As [`Buffer::foreign`], for bytes that can be [released](Buffer::release).
    pub fn mapped(file: impl Mapping + 'static) -> Buffer {
        Buffer { range: 0..file.as_ref().len(), storage: Arc::new(Storage::Mapped(Box::new(file))) }
    }

    pub(crate) fn from_remote(remote: impl Remote, length: usize) -> Buffer {
        Buffer { storage: Arc::new(Storage::Remote(Box::new(remote))), range: 0..length }
    }

    pub(crate) fn remote(&self) -> Option<&dyn Remote> {
        if let Storage::Remote(remote) = &*self.storage { Some(&**remote) } else { None }
    }

    /// The bytes of a remote buffer as a local one.
    pub(crate) fn fetched(&self) -> Option<Buffer> {
        self.remote().map(|remote| remote.fetch().clone())
    }

    /// Says that the bytes will not be read again soon, so that those of a mapped file need not stay in memory.
    pub fn release(&self) {
        if let Storage::Mapped(file) = &*self.storage {
            file.release(self.range.clone());
        }
    }

    /// A part of this buffer, or `None` where `range` leaves it.
    pub fn slice(&self, range: Range<usize>) -> Option<Buffer> {
        if let Some(local) = self.fetched() {
            return local.slice(range);
        }
        let start = self.range.start;
        (range.start <= range.end && range.end <= self.range.len())
            .then(|| Buffer { storage: self.storage.clone(), range: start + range.start..start + range.end })
    }

    pub fn bytes(&self) -> &[u8] {
        match &*self.storage {
            Storage::Owned(Words(words)) => &bytemuck::cast_slice(words)[self.range.clone()],
            Storage::Foreign(owner) => &(**owner).as_ref()[self.range.clone()],
            Storage::Mapped(file) => &(**file).as_ref()[self.range.clone()],
            Storage::Remote(remote) => remote.fetch().bytes(),
        }
    }

    /// Whether the bytes are borrowed from someone else, who may change them once the call is over.
    pub fn is_foreign(&self) -> bool {
        matches!(*self.storage, Storage::Foreign(_) | Storage::Mapped(_))
    }

    /// Whether nothing else can see the bytes, so that writing them copies nothing.
    pub fn is_sole_owner(&self) -> bool {
        matches!(*self.storage, Storage::Owned(_)) && Arc::strong_count(&self.storage) == 1
    }

    /// The bytes for writing, copied first unless this buffer alone owns them.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if !matches!(Arc::get_mut(&mut self.storage), Some(Storage::Owned(_))) {
            *self = Buffer::copy_of(self.bytes());
        }
        match Arc::get_mut(&mut self.storage) {
            Some(Storage::Owned(Words(words))) => &mut bytemuck::cast_slice_mut(words)[self.range.clone()],
            _ => unreachable!("a fresh copy has one owner"),
        }
    }
}
