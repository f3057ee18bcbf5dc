//! The copy between a caller's dense array and the layout that an open plan keeps it in.

use tenrace_prims::open::Layout;

use super::transforms::WholeOperand;
use crate::buffer::BufferId;

/// Copies the elements of `padded` that a call uses to `dense`, or from it. Of `dense` it touches only as many elements
/// as the call has, so that buffer may be shorter than its capacity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Relayout {
    pub layout: Layout,
    pub element_bytes: usize,
    pub dense: BufferId,
    pub padded: BufferId,
    pub to_dense: bool,
}

impl Relayout {
    pub fn operands(&self) -> Vec<WholeOperand> {
        let bytes = self.layout.capacity() * self.element_bytes;
        vec![
            WholeOperand { buffer: self.dense, bytes, writes: self.to_dense },
            WholeOperand { buffer: self.padded, bytes, writes: !self.to_dense },
        ]
    }
}
