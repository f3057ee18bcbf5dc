//! The third step: decides how each nest runs, and where each value lies in memory.
//!
//! [`Schedule::new`] has the `scheduler` walk the nodes and make a step for each fused group. On the way, `tiling`
//! gives sums of products register tiles, and `packing` lays their weights out for those. Then `copies` removes copies,
//! and `rows` joins nests that work on the same rows. A caller that knows its count of threads then has kernels joined
//! around buffers of each thread's own, in `bands`, `top_k` and `pipelines`. At last the `arena` places the scratch.

mod align;
pub mod arena;
pub mod bands;
mod copies;
mod filter_transform;
mod joiner;
pub mod kernel;
pub mod loops;
pub mod masks;
pub mod packing;
mod pipelines;
mod ranges;
pub mod relayout;
mod rows;
mod scheduler;
mod siblings;
pub mod step;
pub mod tiling;
mod top_k;
pub mod transforms;

use tenrace_codegen::Target;
use tenrace_prims::Program;
use tenrace_tensor::Result;

use self::kernel::Kernel;
use self::packing::Packing;
use self::scheduler::Scheduler;
use self::step::Step;
use crate::buffer::{BufferId, Buffers, Storage, TensorBuffer};
use crate::nodes;

/// Which of a program's two schedules.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    /// The convolutions that gain from it use Winograd's transforms.
    Fastest,
    /// For a call that has set the retry flag.
    Retry,
}

/// A program's steps and buffers before the count of threads is known.
#[derive(Clone)]
pub struct Schedule {
    pub buffers: Buffers,
    pub steps: Vec<Step<Kernel>>,
    /// How to fill each buffer of packed weights.
    pub packed: Vec<(BufferId, Packing)>,
    pub results: Vec<TensorBuffer>,
    /// The input that holds the sizes of a call, if the program is open.
    pub sizes: BufferId,
}

impl Schedule {
    pub fn new(program: &Program, target: &Target, variant: Variant) -> Result<Schedule> {
        let mut buffers = Buffers::default();
        // The transforms count patches, which no open loop does.
        let winograd = variant == Variant::Fastest && program.open().is_none();
        let nodes = nodes::convert(program, &mut buffers, target, winograd)?;
        let mut scheduler = Scheduler::new(&nodes, &mut buffers, target);
        scheduler.add_all_nodes()?;
        let results = scheduler.add_results();
        let (mut steps, packed) = scheduler.finish();
        copies::coalesce(&mut steps, &buffers);
        rows::fuse_rows(&mut steps, target);
        Ok(Schedule { buffers, steps, packed, results, sizes: nodes.sizes })
    }

    /// Joins the chains of kernels that gain from it, with buffers between them for each of `threads`.
    pub fn join_chains(&mut self, target: &Target, threads: usize) {
        bands::join(&mut self.steps, &mut self.buffers, target, threads);
        top_k::join(&mut self.steps, &mut self.buffers, target, threads);
        pipelines::join(&mut self.steps, &mut self.buffers, target, threads);
        siblings::join(&mut self.steps);
    }

    /// Whether a kernel can ask for the call to be made again, as [`Variant::Retry`].
    pub fn may_retry(&self) -> bool {
        self.buffers.iter().any(|(_, buffer)| matches!(buffer.storage, Storage::RetryFlag))
    }
}
