//! Separates what a kernel's code depends on from where its operands are, so that layers of one shape share their code.

use tenrace_prims::open::Extent;
use tenrace_tensor::Tensor;

use crate::buffer::{BufferId, Buffers};
use crate::schedule::kernel::{Kernel, OperandMut};
use crate::schedule::packing::Packing;

/// All that a kernel's code depends on, the target aside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    /// Its buffers are numbers of operands, and its addresses have no offsets.
    pub kernel: Kernel,
    /// For each operand, whether the kernel writes its buffer. The last operand of an open kernel is the sizes.
    pub written: Vec<bool>,
}

/// A place in a buffer. It may lie outside the buffer if guards keep the accesses inside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Operand {
    pub buffer: BufferId,
    /// In bytes.
    pub offset: isize,
}

impl Operand {
    /// Its address, given that of each buffer.
    pub fn address(self, buffers: &[usize]) -> usize {
        buffers[self.buffer.0].wrapping_add_signed(self.offset)
    }
}

impl Spec {
    /// Whether a call must come from a thread that the plan has buffers for.
    pub fn has_buffers_per_thread(&self) -> bool {
        matches!(self.kernel, Kernel::Bands(_))
    }

    /// The elements that each open loop of its largest nest takes, and the most that it can take.
    pub fn open_loops(&self) -> Vec<(Extent, usize)> {
        if let Kernel::Relayout(relayout) = &self.kernel {
            return relayout.layout.factors().iter().map(|factor| (factor.extent.clone(), factor.capacity)).collect();
        }
        let Some(nest) = self.kernel.nests().into_iter().max_by_key(|nest| nest.iterations()) else {
            return Vec::new();
        };
        let loops = nest.open.iter().zip(&nest.extents);
        loops.filter_map(|(open, most)| open.as_ref().map(|open| (open.extent.clone(), most * open.grain))).collect()
    }
}

/// The spec and the operands of `kernel`. `sizes` is the buffer that holds the sizes of the call.
///
/// Generated code checks nothing, so this is where every access is proved to be inside its buffer.
pub fn separate_checked(kernel: Kernel, buffers: &Buffers, sizes: BufferId) -> (Spec, Vec<Operand>) {
    assert!(kernel.is_in_bounds(buffers), "a kernel would leave its buffers: {kernel:?}");
    let (mut spec, mut operands) = separate(kernel);
    if spec.kernel.is_open() {
        spec.written.push(false);
        operands.push(Operand { buffer: sizes, offset: 0 });
    }
    (spec, operands)
}

/// The copies that do a detached packing, proved to stay inside their buffers: the result, and then the `sources`.
pub fn separate_packing(packing: &Packing, sources: &[Tensor]) -> Vec<(Spec, Vec<Operand>)> {
    packing.checked_kernels(sources).into_iter().map(separate).collect()
}

fn separate(mut kernel: Kernel) -> (Spec, Vec<Operand>) {
    let written_buffers = kernel.writes();
    let mut operands: Vec<Operand> = Vec::new();
    kernel.for_each_operand(&mut |mut place| {
        let offset = match &mut place {
            OperandMut::Address(address, dtype) => {
                std::mem::take(&mut address.at.offset) as isize * dtype.size() as isize
            }
            OperandMut::Whole(_) => 0,
        };
        let operand = Operand { buffer: *place.buffer(), offset };
        let number = operands.iter().position(|&other| other == operand).unwrap_or(operands.len());
        if number == operands.len() {
            operands.push(operand);
        }
        *place.buffer() = BufferId(number);
    });
    let written = operands.iter().map(|operand| written_buffers.contains(&operand.buffer)).collect();
    (Spec { kernel, written }, operands)
}
