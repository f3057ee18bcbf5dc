//! The buffers that a plan reads and writes.

use tenrace_tensor::{DType, Tensor};

/// Names a buffer of a plan or, in a kernel's `Spec`, one of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BufferId(pub usize);

impl BufferId {
    /// Every plan's first buffer is empty.
    pub const NULL: BufferId = BufferId(0);
}

/// What kind of memory a buffer is.
#[derive(Clone, Debug)]
pub enum Storage {
    Input(usize),
    Output(usize),
    Constant(Tensor),
    /// Winograd's transform of these 3x3 filters, as `[point, input, output]`. Only the packed copy ever exists.
    WinogradFilter(Tensor),
    /// Weights in a kernel's own layout, made when the plan is compiled.
    Packed,
    /// A place in the arena.
    Scratch,
    /// So many bytes of the arena, in which each thread holds its piece of a larger tensor.
    PerThread(usize),
    /// Four bytes that a kernel sets if the call must be made again without Winograd's transforms.
    RetryFlag,
    /// A tensor of strings or handles, which only the interpreter touches.
    Object,
}

pub const RETRY_FLAG_BYTES: usize = 4;
/// An open plan is given the value of each symbol as an int32.
pub const SIZE_BYTES: usize = 4;

#[derive(Clone, Debug)]
pub struct Buffer {
    pub storage: Storage,
    /// The size of the tensor that kernels address.
    pub bytes: usize,
}

impl Buffer {
    /// The memory that it takes.
    pub fn allocated_bytes(&self) -> usize {
        match self.storage {
            Storage::PerThread(bytes) => bytes,
            _ => self.bytes,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.storage, Storage::Constant(_) | Storage::WinogradFilter(_))
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self.storage, Storage::Scratch)
    }
}

/// All the buffers of a plan.
#[derive(Clone)]
pub struct Buffers(Vec<Buffer>);

impl Default for Buffers {
    fn default() -> Buffers {
        let null = Buffer { storage: Storage::Object, bytes: 0 };
        Buffers(vec![null])
    }
}

impl Buffers {
    pub fn add(&mut self, storage: Storage, bytes: usize) -> BufferId {
        self.0.push(Buffer { storage, bytes });
        BufferId(self.0.len() - 1)
    }

    /// A buffer for an intermediate value.
    pub fn temporary(&mut self, dtype: DType, count: usize) -> BufferId {
        let storage = if dtype.is_plain() { Storage::Scratch } else { Storage::Object };
        self.add(storage, count * dtype.size())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (BufferId, &Buffer)> {
        self.0.iter().enumerate().map(|(index, buffer)| (BufferId(index), buffer))
    }
}

impl std::ops::Index<BufferId> for Buffers {
    type Output = Buffer;

    fn index(&self, buffer: BufferId) -> &Buffer {
        &self.0[buffer.0]
    }
}

impl std::ops::IndexMut<BufferId> for Buffers {
    fn index_mut(&mut self, buffer: BufferId) -> &mut Buffer {
        &mut self.0[buffer.0]
    }
}

/// A buffer seen as a tensor.
#[derive(Clone, Debug)]
pub struct TensorBuffer {
    pub buffer: BufferId,
    pub dtype: DType,
    pub shape: Vec<usize>,
}
