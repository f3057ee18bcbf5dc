//! Page-aligned memory for arenas and packed weights.

use memmap2::{MmapOptions, MmapRaw};
use tenrace_pool::Pool;
use tenrace_tensor::{Error, ErrorKind, Result};

const HUGE_PAGE: usize = 2 << 20;

/// Starts out zeroed. Only generated code and plans touch it, through raw pointers.
pub struct Memory(MmapRaw);

impl Memory {
    pub fn new(bytes: usize) -> Result<Memory> {
        // A whole count of huge pages is placed on their boundary.
        let huge = bytes >= HUGE_PAGE;
        let length = if huge { bytes.next_multiple_of(HUGE_PAGE) } else { bytes.max(1) };
        let refused =
            |error| Error::new(ErrorKind::Io, format!("there is no memory for {bytes} bytes of tensors: {error}"));
        let map = MmapOptions::new().len(length).map_anon().map_err(refused)?;
        #[cfg(target_os = "linux")]
        if huge {
            // Only advice: without huge pages everything still works. The last, partial one is left in small pages.
            let _ = map.advise_range(memmap2::Advice::HugePage, 0, bytes - bytes % HUGE_PAGE);
        }
        Ok(Memory(map.into()))
    }

    /// Has the system provide the first `bytes` now, each thread its own pages. Left to the first writes, that would
    /// take a fault for each small page, and threads that meet in a huge one would each clear a copy of it.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn populate(&self, bytes: usize, pool: &Pool) {
        #[cfg(target_os = "linux")]
        pool.run(bytes.div_ceil(HUGE_PAGE), &|_, pages| {
            let start = pages.start * HUGE_PAGE;
            let end = bytes.min(pages.end * HUGE_PAGE);
            let _ = self.0.advise_range(memmap2::Advice::PopulateWrite, start, end - start);
        });
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// The address of the first byte.
    pub fn address(&self) -> usize {
        self.0.as_mut_ptr().expose_provenance()
    }
}
