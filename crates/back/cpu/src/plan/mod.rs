//! The last step: a *plan* says which kernel to call on which bytes, as plain data.
//!
//! It holds no code and no address. Kernels and weights are numbers into its lists, and every other buffer is a place
//! that a call gives. So the same plan can be loaded into this process (`run`) or written out for another (`object`).

mod donations;

use std::ops::Range;

use foldhash::HashMap;
use tenrace_codegen::Target;
use tenrace_prims::Program;
use tenrace_prims::open::{Domain, Layout};
use tenrace_tensor::{DType, Result, Tensor};

pub use self::donations::Donation;
use crate::buffer::{BufferId, Storage, TensorBuffer};
use crate::emit::spec::{self, Operand, Spec};
use crate::schedule::packing::Packing;
use crate::schedule::step::{Step, count_mentions, map_kernels};
use crate::schedule::{Schedule, arena};

pub struct Plan {
    /// The type and the shape of each input. The shapes of an open plan are capacities.
    pub inputs: Vec<(DType, Vec<usize>)>,
    pub results: Vec<TensorBuffer>,
    pub open: Option<OpenShapes>,
    pub buffers: Vec<PlacedBuffer>,
    /// No two are the same.
    pub kernels: Vec<Spec>,
    pub weights: Vec<Weights>,
    /// Those of all calls, one after another.
    pub operands: Vec<Operand>,
    pub steps: Vec<Step<Call>>,
    pub arena_bytes: usize,
    /// The most threads that may work on a step which has buffers for each.
    pub threads: usize,
    /// A kernel can set the retry flag.
    pub may_retry: bool,
    pub donations: Vec<Donation>,
}

/// The shapes that an open plan takes and gives. After its inputs it takes the sizes, as a vector of int32.
pub struct OpenShapes {
    pub domain: Domain,
    /// The layout of each axis of each input, and of each result.
    pub inputs: Vec<Vec<Layout>>,
    pub results: Vec<Vec<Layout>>,
}

pub struct PlacedBuffer {
    pub place: Place,
    /// The size of its tensor.
    pub bytes: usize,
    /// The memory that it takes, which is less where each thread holds a piece.
    pub allocated_bytes: usize,
    pub is_per_thread: bool,
}

/// Where a call finds a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Input(usize),
    Output(usize),
    /// A number among the plan's weights.
    Weights(usize),
    /// An offset in the arena.
    Scratch(usize),
    RetryFlag,
    /// It has no address.
    Object,
}

/// One constant as it is, or a packing and the constants that it reads. The packing is [`Packing::detached`].
#[derive(Clone)]
pub struct Weights {
    pub sources: Vec<Tensor>,
    pub packing: Option<Packing>,
}

/// Equal for weights that come from the very same bytes in the same way. Whoever keeps one keeps the sources too, so
/// that their addresses are not reused.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct WeightsId {
    /// The address and the size of each source.
    sources: Vec<(usize, usize)>,
    packing: Option<Packing>,
}

impl Weights {
    pub fn id(&self) -> WeightsId {
        let sources = self.sources.iter().map(|source| (source.bytes().as_ptr().addr(), source.bytes().len()));
        WeightsId { sources: sources.collect(), packing: self.packing.clone() }
    }
}

pub struct Call {
    /// Among the plan's kernels.
    pub kernel: usize,
    /// Among the plan's operands.
    pub operands: Range<usize>,
}

impl Plan {
    /// The plan of `program` for so many `threads`.
    pub fn new(program: &Program, mut schedule: Schedule, target: &Target, threads: usize) -> Result<Plan> {
        schedule.join_chains(target, threads);
        let may_retry = schedule.may_retry();
        let donations = if may_retry { Vec::new() } else { donations::find(&schedule) };
        let arena = arena::place(&schedule.steps, &schedule.buffers)?;
        let (buffers, weights) = place_buffers(&schedule, &arena.offsets);

        let mut numbers: HashMap<Spec, usize> = HashMap::default();
        let mut operands = Vec::new();
        let steps = map_kernels(schedule.steps, &mut |kernel| {
            let (spec, own_operands) = spec::separate_checked(kernel, &schedule.buffers, schedule.sizes);
            let first = operands.len();
            operands.extend(own_operands);
            let next_number = numbers.len();
            Call { kernel: *numbers.entry(spec).or_insert(next_number), operands: first..operands.len() }
        });
        let mut kernels = Vec::from_iter(numbers);
        kernels.sort_unstable_by_key(|&(_, number)| number);

        let graph = program.graph();
        let arguments = graph.arguments(program.body());
        let inputs = &arguments[..program.open().map_or(arguments.len(), |open| open.inputs)];
        let open = program.open().map(|open| {
            let layouts = |&value| open.axes(value).iter().map(|axis| axis.layout.clone()).collect();
            let results = graph.yielded(program.body()).iter().map(layouts).collect();
            OpenShapes { domain: open.domain.clone(), inputs: inputs.iter().map(layouts).collect(), results }
        });
        Ok(Plan {
            inputs: inputs.iter().map(|&value| (program.dtype(value), program.shape(value).to_vec())).collect(),
            results: schedule.results,
            open,
            buffers,
            kernels: kernels.into_iter().map(|(spec, _)| spec).collect(),
            weights,
            operands,
            steps,
            arena_bytes: arena.bytes,
            threads,
            may_retry,
            donations,
        })
    }

    /// Whether it serves no more threads than it was made for.
    pub fn has_buffers_per_thread(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.is_per_thread)
    }

    pub fn operands_of(&self, call: &Call) -> &[Operand] {
        &self.operands[call.operands.clone()]
    }

    pub fn buffer(&self, buffer: BufferId) -> &PlacedBuffer {
        &self.buffers[buffer.0]
    }
}

/// Gives each buffer its place. A constant that is only read packed is left out of the weights.
fn place_buffers(schedule: &Schedule, arena_offsets: &[usize]) -> (Vec<PlacedBuffer>, Vec<Weights>) {
    let mut mentions = count_mentions(&schedule.steps, &schedule.buffers);
    for result in &schedule.results {
        mentions[result.buffer.0] += 1;
    }
    let packings: HashMap<BufferId, &Packing> = schedule.packed.iter().map(|(id, packing)| (*id, packing)).collect();
    let mut placed = Vec::with_capacity(schedule.buffers.count());
    let mut weights = Vec::new();
    let mut add_weights = |sources: Vec<Tensor>, packing: Option<Packing>| {
        weights.push(Weights { sources, packing });
        Place::Weights(weights.len() - 1)
    };
    for (id, buffer) in schedule.buffers.iter() {
        let place = match &buffer.storage {
            Storage::Input(index) => Place::Input(*index),
            Storage::Output(index) => Place::Output(*index),
            Storage::Constant(tensor) if mentions[id.0] > 0 => add_weights(vec![tensor.clone()], None),
            Storage::Packed => {
                let (sources, packing) = packings[&id].detached(&schedule.buffers);
                add_weights(sources, Some(packing))
            }
            Storage::Scratch | Storage::PerThread(_) => Place::Scratch(arena_offsets[id.0]),
            Storage::RetryFlag => Place::RetryFlag,
            Storage::Object | Storage::Constant(_) | Storage::WinogradFilter(_) => Place::Object,
        };
        let is_per_thread = matches!(buffer.storage, Storage::PerThread(_));
        placed.push(PlacedBuffer {
            place,
            bytes: buffer.bytes,
            allocated_bytes: buffer.allocated_bytes(),
            is_per_thread,
        });
    }
    (placed, weights)
}
