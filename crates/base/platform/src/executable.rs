//! Memory that holds generated code. No thread can both write it and run it.

use std::io;

#[derive(Debug)]
pub struct ExecutableMemory(mapping::Mapping);

impl ExecutableMemory {
    /// Maps `size` bytes, lets `fill` write them, and then makes them executable.
    pub fn new(size: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<ExecutableMemory> {
        mapping::new(size, fill).map(ExecutableMemory)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
mod mapping {
    pub use memmap2::Mmap as Mapping;

    pub fn new(size: usize, fill: impl FnOnce(&mut [u8])) -> std::io::Result<Mapping> {
        let mut memory = memmap2::MmapMut::map_anon(size)?;
        fill(&mut memory);
        let memory = memory.make_exec()?;
        // On ARM, fetching instructions does not see what has only been written as data.
        #[cfg(all(target_arch = "aarch64", unix))]
        {
            unsafe extern "C" {
                fn __clear_cache(start: *const u8, end: *const u8);
            }
            let range = memory.as_ptr_range();
            // SAFETY: the range is mapped and readable, and its contents do not change.
            unsafe { __clear_cache(range.start, range.end) }
        }
        Ok(memory)
    }
}

/// Apple silicon runs generated code only from pages mapped with `MAP_JIT`. Each thread sees all of those as either writable
/// or executable, and starts with the second.
#[cfg(all(target_os = "macos", target_arch = "aarch64"))]
mod mapping {
    use std::ffi::c_void;
    use std::{io, ptr, slice};

    unsafe extern "C" {
        fn sys_icache_invalidate(start: *mut c_void, bytes: usize);
    }

    #[derive(Debug)]
    pub struct Mapping {
        address: usize,
        size: usize,
    }

    pub fn new(size: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Mapping> {
        let mut code = vec![0; size.max(1)];
        fill(&mut code[..size]);
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT;
        // SAFETY: the mapping is new and as long as `code`, and this thread runs no generated code while it may write.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), code.len(), access, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::pthread_jit_write_protect_np(0);
            ptr::copy_nonoverlapping(code.as_ptr(), start.cast(), code.len());
            libc::pthread_jit_write_protect_np(1);
            sys_icache_invalidate(start, code.len());
            Ok(Mapping { address: start.expose_provenance(), size: code.len() })
        }
    }

    impl std::ops::Deref for Mapping {
        type Target = [u8];

        fn deref(&self) -> &[u8] {
            // SAFETY: these bytes stay mapped until `self` is dropped, and nothing writes them.
            unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.size) }
        }
    }

    impl Drop for Mapping {
        fn drop(&mut self) {
            // SAFETY: the mapping is ours, and no borrow of it is left.
            unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.address), self.size) };
        }
    }
}
