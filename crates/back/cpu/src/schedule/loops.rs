//! How a kernel of plain loops runs: which loop of each nest is vectorised, and how the loops are cut into tasks.

use tenrace_codegen::Target;

use crate::arithmetic;
use crate::nests::{Nest, Term};

/// The most vectors that go through a nest's expressions side by side, which hides the latency of long chains.
pub const MOST_INTERLEAVED: usize = 4;
/// A task of about this many cycles is long beside its own overhead and short beside a thread's share.
const TASK_CYCLES: f64 = 1000.0;
/// What it takes to join the lanes of a vector into one total.
const JOIN_CYCLES: f64 = 6.0;
/// A body that costs more than this is likely to need many registers.
const HEAVY_BODY_CYCLES: f64 = 16.0;

pub struct LoopSchedule {
    /// One for each nest.
    pub vectorisations: Vec<Vectorisation>,
    /// The estimated cycles of the whole kernel.
    pub cycles: f64,
    /// A task is one iteration of each loop outside this one, and `grain` iterations of this one.
    pub task_loop: usize,
    pub grain: usize,
}

/// How a nest uses vectors.
#[derive(Clone, Copy)]
pub struct Vectorisation {
    /// The loop across the lanes: the innermost parallel loop, or the innermost reduction loop.
    pub dim: Option<usize>,
    /// The iterations of that loop that one round of its body covers, in interleaved vectors.
    width: usize,
    /// The estimated cycles of the whole nest.
    cycles: f64,
}

impl LoopSchedule {
    /// The first `shared` loops are common to all `nests`, so none of them is vectorised, and tasks count no other.
    pub fn new(nests: &[Nest], shared: usize, target: &Target) -> LoopSchedule {
        let vectorisations: Vec<_> = nests.iter().map(|nest| Vectorisation::best(nest, shared, target)).collect();
        let cycles: f64 = vectorisations.iter().map(|vectorisation| vectorisation.cycles).sum();
        let nest = &nests[0];

        let cycles_per_iteration = |dim: usize| cycles / nest.extents[..=dim].iter().product::<usize>() as f64;
        let innermost = if shared > 0 { shared - 1 } else { nest.parallel - 1 };
        let task_loop = (0..innermost).find(|&dim| cycles_per_iteration(dim) < TASK_CYCLES).unwrap_or(innermost);
        let iterations = (TASK_CYCLES / cycles_per_iteration(task_loop)) as usize;
        let grain = iterations.max(1).next_multiple_of(vectorisations[0].width_of(task_loop));
        LoopSchedule { vectorisations, cycles, task_loop, grain }
    }
}

impl Vectorisation {
    /// How many iterations of the loop `dim` one round of its body covers.
    pub fn width_of(self, dim: usize) -> usize {
        if self.dim == Some(dim) { self.width } else { 1 }
    }

    /// The cheapest that leaves the first `shared_loops` alone.
    pub fn best(nest: &Nest, shared_loops: usize, target: &Target) -> Vectorisation {
        let mut best = Vectorisation::along(None, nest, target);
        for dim in [nest.parallel - 1, nest.extents.len() - 1] {
            if dim < shared_loops || nest.extents[dim] == 1 || !nest.can_vectorise(dim) {
                continue;
            }
            let candidate = Vectorisation::along(Some(dim), nest, target);
            if candidate.cycles < best.cycles {
                best = candidate;
            }
        }
        best
    }

    fn along(dim: Option<usize>, nest: &Nest, target: &Target) -> Vectorisation {
        let widest = nest.exprs.iter().map(|expr| arithmetic::registers(expr.dtype)).max().unwrap_or(1);
        let body = body_cycles(nest, dim, target) * widest as f64;
        let extent = dim.map_or(1, |dim| nest.extents[dim]);
        let vectors = nest.iterations() / extent * extent.div_ceil(target.lanes);
        let mut cycles = body * vectors as f64;
        if dim.is_some_and(|dim| dim >= nest.parallel) {
            cycles += JOIN_CYCLES * nest.parallel_extents().iter().product::<usize>() as f64;
        }
        let is_crowded = body > HEAVY_BODY_CYCLES * widest as f64 && target.vector_registers < 32;
        let interleaved = (if is_crowded { 2 } else { MOST_INTERLEAVED } / widest).max(1);
        Vectorisation { dim, width: interleaved * target.lanes, cycles }
    }
}

/// What the expressions and stores of `nest` take for one vector along the loop `dim`.
fn body_cycles(nest: &Nest, dim: Option<usize>, target: &Target) -> f64 {
    let mut cycles = nest.stores.len() as f64;
    for expr in &nest.exprs {
        cycles += match &expr.term {
            // A gather loads each lane by itself.
            Term::Load(from) if dim.is_some_and(|dim| !matches!(from.at.strides[dim], 0 | 1)) => target.lanes as f64,
            Term::Map(prim, _) => arithmetic::cycles(prim),
            Term::Constant(_) | Term::Size(_) => 0.0,
            _ => 1.0,
        };
    }
    cycles
}
