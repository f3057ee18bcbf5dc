//! Machine code, and the memory in which it runs.

use std::ops::Range;

use tenrace_platform::ExecutableMemory;

use crate::{Error, Isa, amd64, arm64, armv7};

/// What code must be aligned to, for its loops and constants to be aligned.
pub(crate) const ALIGNMENT: usize = 64;

/// One compiled function: position-independent instructions, and after them their constants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Code {
    pub(crate) isa: Isa,
    pub(crate) bytes: Vec<u8>,
    /// Where the instructions end.
    pub(crate) text_end: usize,
    /// The bytes of each innermost loop.
    pub(crate) inner_loops: Vec<Range<usize>>,
}

/// What one iteration of an innermost loop holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopReport {
    pub instructions: usize,
    pub multiply_adds: usize,
    /// Spills and reloads.
    pub stack_accesses: usize,
    /// Copies from one register to another.
    pub moves: usize,
}

impl Code {
    /// The entry point is the first byte. The code runs at any address, and best at a multiple of 64. For
    /// WebAssembly, it is the body of a function.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The instructions, one a line.
    pub fn disassemble(&self) -> String {
        let text = &self.bytes[..self.text_end];
        match self.isa {
            Isa::Avx2 | Isa::Avx512 => amd64::disassemble(text),
            Isa::Arm64 => arm64::disassemble(text),
            Isa::Armv7 => armv7::disassemble(text),
            Isa::Wasm32 => format!("; {} bytes of WebAssembly\n", text.len()),
        }
    }

    /// A report on each innermost loop, in order, read back from the instructions.
    pub fn inner_loops(&self) -> Vec<LoopReport> {
        let report = match self.isa {
            Isa::Avx2 | Isa::Avx512 => amd64::report,
            Isa::Arm64 => arm64::report,
            Isa::Armv7 => armv7::report,
            Isa::Wasm32 => return Vec::new(),
        };
        self.inner_loops.iter().map(|range| report(&self.bytes[range.clone()])).collect()
    }
}

/// Functions in executable memory, which is never writable at the same time and is unmapped on drop.
#[derive(Debug)]
pub struct Executable {
    memory: ExecutableMemory,
    /// The offset of each function.
    entries: Vec<usize>,
}

impl Executable {
    /// Copies `codes` into one new mapping.
    pub fn new(codes: &[&Code]) -> Result<Executable, Error> {
        let mut entries = Vec::new();
        let mut size = 0;
        for code in codes {
            entries.push(size);
            size += code.bytes.len().next_multiple_of(ALIGNMENT);
        }
        let refused = |error| {
            Error::new(format!("cannot map {size} bytes of executable memory: {error}; TENRACE_CPU=none needs none"))
        };
        let fill = |memory: &mut [u8]| {
            for (code, &entry) in codes.iter().zip(&entries) {
                memory[entry..][..code.bytes.len()].copy_from_slice(&code.bytes);
            }
        };
        let memory = ExecutableMemory::new(size, fill).map_err(refused)?;
        Ok(Executable { memory, entries })
    }

    /// The address of the function at `index`, valid while `self` lives.
    pub fn entry(&self, index: usize) -> *const u8 {
        self.memory.bytes()[self.entries[index]..].as_ptr()
    }
}

/// The type of a pointer to a compiled function. On x86-64 those follow the System V convention, even on Windows.
#[cfg(target_arch = "x86_64")]
#[macro_export]
macro_rules! entry_type {
    ($($signature:tt)*) => { unsafe extern "sysv64" $($signature)* };
}

/// The type of a pointer to a compiled function.
#[cfg(not(target_arch = "x86_64"))]
#[macro_export]
macro_rules! entry_type {
    ($($signature:tt)*) => { unsafe extern "C" $($signature)* };
}
