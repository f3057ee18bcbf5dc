//! Buffers beside pages that cannot be touched, so that a kernel which leaves one ends the process.

#![allow(unsafe_code)]

use tenrace_tensor::Result;

use crate::memory::Memory;

/// A multiple of every system's page size.
const PAGE: usize = 64 << 10;

/// Which end of each buffer touches a guard page. Only a whole number of pages can touch at both.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Start,
    End,
}

pub struct Guarded {
    memory: Memory,
    offset: usize,
    bytes: usize,
}

impl Guarded {
    /// Full of ones, which are a NaN, so that a result shows if it depends on what nothing wrote.
    pub fn new(bytes: usize, edge: Edge) -> Result<Guarded> {
        let room = bytes.next_multiple_of(PAGE);
        let memory = Memory::new(room + 2 * PAGE)?;
        for page in [memory.address(), memory.address() + PAGE + room] {
            // SAFETY: the page lies in a mapping that nothing else has yet.
            unsafe { tenrace_platform::forbid_access(std::ptr::with_exposed_provenance_mut(page), PAGE) }?;
        }
        let offset = match edge {
            Edge::Start => PAGE,
            Edge::End => PAGE + room - bytes,
        };
        let mut guarded = Guarded { memory, offset, bytes };
        guarded.bytes_mut().fill(0xff);
        Ok(guarded)
    }

    pub fn address(&self) -> usize {
        self.memory.address() + self.offset
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: these bytes lie between the two guards, in a mapping that is ours alone.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(self.address()), self.bytes) }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    /// The system answers a write from a bad address with an error, where a load would end the process.
    fn is_readable(address: usize) -> bool {
        let (_reader, writer) = std::io::pipe().unwrap();
        // SAFETY: only the system reads the address.
        unsafe { libc::write(writer.as_raw_fd(), std::ptr::with_exposed_provenance(address), 1) == 1 }
    }

    #[test]
    fn the_next_byte_cannot_be_read() {
        for bytes in [1, 100, PAGE, 3 << 20] {
            let [first, last] = [Edge::Start, Edge::End].map(|edge| Guarded::new(bytes, edge).unwrap());
            assert!(is_readable(first.address()) && !is_readable(first.address() - 1));
            assert!(is_readable(last.address() + bytes - 1) && !is_readable(last.address() + bytes));
        }
    }
}
