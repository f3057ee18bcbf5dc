//! What the passes share that join kernels and give each thread a piece of the buffers between them.

use tenrace_codegen::Target;

use super::kernel::Kernel;
use super::step::{Step, count_mentions};
use crate::buffer::Buffers;

pub struct Joiner<'a> {
    pub buffers: &'a mut Buffers,
    pub target: &'a Target,
    pub threads: usize,
    /// How often the whole schedule names each buffer.
    pub mentions: Vec<usize>,
}

impl<'a> Joiner<'a> {
    pub fn new(steps: &[Step<Kernel>], buffers: &'a mut Buffers, target: &'a Target, threads: usize) -> Joiner<'a> {
        let mentions = count_mentions(steps, buffers);
        Joiner { buffers, target, threads, mentions }
    }

    /// Applies `join` to each block inside `steps`, and then to `steps` itself.
    pub fn in_every_block(&mut self, steps: &mut Vec<Step<Kernel>>, join: fn(&mut Self, &mut Vec<Step<Kernel>>)) {
        for block in steps.iter_mut().flat_map(Step::blocks_mut) {
            self.in_every_block(block, join);
        }
        join(self, steps);
    }
}
