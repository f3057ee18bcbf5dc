//! Generates any nest as plain loops: fused elementwise ops, copies, gathers, scatters, reductions, scans and pooling.
//!
//! The schedule names one loop to vectorise. That loop advances by a few interleaved vectors at a time, and what is
//! left at its end gets a second copy of the body, with fewer lanes. With 8 lanes and 4 vectors at a time:
//!
//! ```text
//! for j in 0..100:  body(j)         for j in (0..96).step_by(32):  body(j..j + 32)
//!                                   body(96..100)
//! ```
//!
//! If it is a parallel loop, each lane has a total of its own. If it is a reduction loop, the lanes hold partial
//! totals, which are joined after it.
//!
//! An open loop finds its remainder at run time. It takes that a vector at a time, and the last vector may overrun into
//! padding. Its spare lanes are then kept out of the totals. Where it may not overrun, it ends with single elements.

use tenrace_codegen::{Kind, Ty};
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::DType;

use super::bundle::Bundle;
use super::evaluate::{Context, Evaluator, Iteration, Lanes};
use super::products::{multiply_add, widen_word};
use super::tasks::{Count, Launch, TaskRange};
use super::{blocks, elementwise};
use crate::arithmetic::Products;
use crate::nests::{ExprId, Guard, Nest, Reduction};
use crate::schedule::loops::{LoopSchedule, Vectorisation};

/// Emits the `tasks` of `nests`, which have their first `shared` loops in common.
pub fn emit<'a>(context: Context<'a>, nests: &[Nest], shared: usize, tasks: TaskRange<'a>) -> Launch {
    let LoopSchedule { vectorisations, cycles, task_loop, grain } = LoopSchedule::new(nests, shared, context.target);
    let count = |dim: usize| Count::of_loop(context, &nests[0], dim, if dim == task_loop { grain } else { 1 });
    let counts = Vec::from_iter((0..=task_loop).map(count));

    let launched = tasks.for_each(&counts, |_, digits| {
        for (nest, &vectorisation) in nests.iter().zip(&vectorisations) {
            let emitter = LoopEmitter { context, nest, vectorisation };
            let mut iteration = context.first_iteration(nest);
            for (index, &digit) in iteration.indices.iter_mut().zip(&digits) {
                index.variable = digit;
            }
            let piece = digits[task_loop].map(|digit| Piece { start: digit * grain as i64, length: grain });
            if grain == 1 {
                emitter.parallel_loops(task_loop + 1, &iteration);
            } else {
                emitter.parallel_loop(task_loop, piece, &iteration);
            }
        }
    });
    Launch { in_order: nests.iter().any(Nest::scatters), ..Launch::new(launched, cycles) }
}

/// The iterations of a loop from `start` on: `length` of them, or fewer if the loop ends.
#[derive(Clone, Copy)]
struct Piece<'a> {
    start: Bundle<'a>,
    length: usize,
}

impl<'a> Piece<'a> {
    fn end(self) -> Bundle<'a> {
        self.start + self.length as i64
    }
}

/// Emits the body of a loop at an iteration. It takes the values that the loop carries, and gives their successors.
type Body<'a, 'f> = &'f dyn Fn(&Iteration<'a>, Vec<Bundle<'a>>) -> Vec<Bundle<'a>>;

struct LoopEmitter<'a, 's> {
    context: Context<'a>,
    nest: &'s Nest,
    vectorisation: Vectorisation,
}

/// Single loops.
impl<'a> LoopEmitter<'a, '_> {
    /// `outer` at the index `variable + constant` of the loop `dim`, and `count` iterations wide if that is vectorised.
    fn enter(
        &self,
        outer: &Iteration<'a>,
        dim: usize,
        variable: Option<Bundle<'a>>,
        constant: i64,
        count: usize,
    ) -> Iteration<'a> {
        let iteration = outer.with(dim, variable, constant);
        if self.vectorisation.dim == Some(dim) { iteration.across(dim, count) } else { iteration }
    }

    /// Runs `body` over the loop `dim`, or over a `piece` of it.
    fn one_loop(
        &self,
        dim: usize,
        piece: Option<Piece<'a>>,
        outer: &Iteration<'a>,
        carried: Vec<Bundle<'a>>,
        body: Body<'a, '_>,
    ) -> Vec<Bundle<'a>> {
        let Some(extent) = self.context.extent(self.nest, dim) else {
            return self.fixed_loop(dim, piece, outer, carried, body);
        };
        let range = match piece {
            Some(piece) => [piece.start, piece.end().min(extent)],
            None => [self.context.code.size(0), extent],
        };
        self.open_loop(dim, range, outer, carried, body)
    }

    /// As [`LoopEmitter::one_loop`], where the extent is a constant.
    fn fixed_loop(
        &self,
        dim: usize,
        piece: Option<Piece<'a>>,
        outer: &Iteration<'a>,
        mut carried: Vec<Bundle<'a>>,
        body: Body<'a, '_>,
    ) -> Vec<Bundle<'a>> {
        let code = self.context.code;
        let width = self.vectorisation.width_of(dim);
        let remainder = self.nest.extents[dim] % width;
        let whole = (self.nest.extents[dim] - remainder) as i64;

        let mut start = code.size(0);
        let mut end = code.size(whole);
        if let Some(piece) = piece {
            start = piece.start;
            end = piece.end().min(whole);
        }
        if piece.is_none() && whole == width as i64 {
            carried = body(&self.enter(outer, dim, None, 0, width), carried);
        } else if whole > 0 {
            carried = code.repeat((start, end, width), &carried, |index, carried| {
                body(&self.enter(outer, dim, Some(index), 0, width), carried)
            });
        }
        if remainder == 0 {
            return carried;
        }
        let tail = self.enter(outer, dim, None, whole, remainder);
        match piece {
            Some(piece) => code.when(piece.end().gt(whole), &carried, || body(&tail, carried.clone())),
            None => body(&tail, carried),
        }
    }

    /// Runs `body` over the iterations `start..end` of the loop `dim`, in rounds that get narrower towards the end.
    fn open_loop(
        &self,
        dim: usize,
        [mut start, end]: [Bundle<'a>; 2],
        outer: &Iteration<'a>,
        mut carried: Vec<Bundle<'a>>,
        body: Body<'a, '_>,
    ) -> Vec<Bundle<'a>> {
        let code = self.context.code;
        let capacity = self.nest.extents[dim];
        let is_vectorised = self.vectorisation.dim == Some(dim);
        let overruns = is_vectorised && self.nest.may_overrun && capacity.is_multiple_of(code.lanes);
        let widths = match (is_vectorised, overruns) {
            (false, _) => vec![1],
            (true, false) => vec![self.vectorisation.width_of(dim), code.lanes, 1],
            (true, true) => vec![self.vectorisation.width_of(dim)],
        };
        for width in widths.into_iter().filter(|&width| width <= capacity) {
            let stop = if width == 1 { end } else { start + ((end - start) & -(width as i64)) };
            carried = code.repeat((start, stop, width), &carried, |index, carried| {
                body(&self.enter(outer, dim, Some(index), 0, width), carried)
            });
            start = stop;
        }
        if !overruns {
            return carried;
        }
        code.repeat((start, end, code.lanes), &carried, |index, carried| {
            let lanes = Some(Lanes { dim, count: code.lanes, left: Some(end - index) });
            body(&Iteration { lanes, ..outer.with(dim, Some(index), 0) }, carried)
        })
    }
}

/// The parallel loops.
impl<'a> LoopEmitter<'a, '_> {
    /// The parallel loops from `dim` inwards, and all that is inside them.
    fn parallel_loops(&self, dim: usize, iteration: &Iteration<'a>) {
        if dim < self.nest.parallel {
            self.parallel_loop(dim, None, iteration);
            return;
        }
        let mut evaluator = Evaluator::new(self.context, self.nest, iteration);
        if let Some(reduction) = self.nest.reduction() {
            evaluator.set(reduction.id, self.total(reduction, iteration));
        }
        evaluator.store_epilogue();
    }

    /// The parallel loop `dim`, or a `piece` of it, and all that is inside it.
    fn parallel_loop(&self, dim: usize, piece: Option<Piece<'a>>, outer: &Iteration<'a>) {
        self.one_loop(dim, piece, outer, Vec::new(), &|iteration, nothing| {
            self.parallel_loops(dim + 1, iteration);
            nothing
        });
    }
}

/// The reduction loops. Each carries one bundle: the totals.
impl<'a> LoopEmitter<'a, '_> {
    /// The vectorised loop, if it is a reduction loop.
    fn vectorised_reduction_loop(&self) -> Option<usize> {
        self.vectorisation.dim.filter(|&dim| dim >= self.nest.parallel)
    }

    fn total(&self, reduction: Reduction, iteration: &Iteration<'a>) -> Bundle<'a> {
        let code = self.context.code;
        let lanes = match self.vectorised_reduction_loop() {
            Some(dim) => self.nest.extents[dim].min(self.vectorisation.width_of(dim)),
            None => iteration.lanes.map_or(1, |lanes| lanes.count),
        };
        let identity = elementwise::identity(code, reduction.combine, reduction.dtype);
        let identities = code.each(lanes.div_ceil(code.lanes), |_| identity);
        let totals = self.reduction_loops(reduction, self.nest.parallel, iteration, identities);
        match self.vectorised_reduction_loop() {
            Some(_) => join_partial_totals(reduction, totals),
            None => totals,
        }
    }

    /// The reduction loops from `dim` inwards, under the guards that can be tested here.
    fn reduction_loops(
        &self,
        reduction: Reduction,
        dim: usize,
        iteration: &Iteration<'a>,
        totals: Bundle<'a>,
    ) -> Bundle<'a> {
        let code = self.context.code;
        let inside = || {
            if dim < self.nest.extents.len() {
                self.reduction_loop(reduction, dim, None, iteration, totals)
            } else {
                self.accumulate(reduction, iteration, totals)
            }
        };
        let guards = self.nest.guards.iter().filter(|guard| self.depth_of(guard) == dim);
        let tests = guards.map(|guard| iteration.position(code, &guard.at).binary(Kind::LtU, guard.limit));
        match tests.reduce(|all, next| all & next) {
            Some(all_hold) => code.when(all_hold, &[totals], || vec![inside()])[0],
            None => inside(),
        }
    }

    /// How many loops are open where `guard` is tested: as few as it depends on, but all the parallel ones.
    fn depth_of(&self, guard: &Guard) -> usize {
        guard.at.innermost_loop().map_or(0, |dim| dim + 1).max(self.nest.parallel)
    }

    /// The reduction loop `dim`, or a `piece` of it, and the loops inside it. A long sum is cut into blocks.
    fn reduction_loop(
        &self,
        reduction: Reduction,
        dim: usize,
        piece: Option<Piece<'a>>,
        outer: &Iteration<'a>,
        totals: Bundle<'a>,
    ) -> Bundle<'a> {
        let code = self.context.code;
        let extent = self.nest.extents[dim];
        let covered = piece.unwrap_or(Piece { start: code.size(0), length: extent });
        let Some(block_length) = self.block_length(dim, covered.length) else {
            let body = |iteration: &Iteration<'a>, carried: Vec<Bundle<'a>>| {
                vec![self.reduction_loops(reduction, dim + 1, iteration, carried[0])]
            };
            return self.one_loop(dim, piece, outer, vec![totals], &body)[0];
        };
        let end = covered.end().min(self.context.extent(self.nest, dim).unwrap_or_else(|| code.size(extent as i64)));
        let carried = code.repeat((covered.start, end, block_length), &[totals], |start, carried| {
            let block = Piece { start, length: block_length };
            blocks::add_block(carried, |zeros| vec![self.reduction_loop(reduction, dim, Some(block), outer, zeros[0])])
        });
        carried[0]
    }

    /// How many of `length` iterations of the reduction loop `dim` make one block, if they are to be cut into blocks.
    fn block_length(&self, dim: usize, length: usize) -> Option<usize> {
        if !blocks::is_long_sum(self.nest, self.terms_from(self.nest.parallel)) {
            return None;
        }
        let width = self.vectorisation.width_of(dim);
        let rounds = blocks::rounds_per_block(length.div_ceil(width), self.terms_from(dim + 1))?;
        // A block's length must divide the length of the piece that it is in, or it would reach into the next piece.
        Some((1 << rounds.ilog2()) * width)
    }

    /// How many terms the loops from `dim` inwards add to each lane of a total.
    fn terms_from(&self, dim: usize) -> usize {
        let extents = &self.nest.extents;
        (dim..extents.len()).map(|dim| extents[dim].div_ceil(self.vectorisation.width_of(dim))).product()
    }

    /// The innermost body: combines one term into each lane of the totals `old`.
    fn accumulate(&self, reduction: Reduction, iteration: &Iteration<'a>, old: Bundle<'a>) -> Bundle<'a> {
        let code = self.context.code;
        let count = iteration.lanes.map_or(code.lanes, |lanes| lanes.count);
        let in_use = code.each(count.div_ceil(code.lanes), |index| old.member(index));
        let mut evaluator = Evaluator::new(self.context, self.nest, iteration);
        let new = match self.nest.factors() {
            Some(factors) => self.add_product(factors, &mut evaluator, in_use),
            None => {
                elementwise::combine(reduction.combine, reduction.dtype, in_use, evaluator.value(reduction.operand))
            }
        };
        evaluator.set(reduction.id, new);
        evaluator.store_in_reduction();
        if self.vectorised_reduction_loop().is_none() {
            return new;
        }
        let Some(left) = iteration.lanes.and_then(|lanes| lanes.left) else {
            return first_lanes_or(count, new, old, reduction.dtype);
        };
        let is_filled = code.lane_constants(|lane| lane).lt(left.cast(Ty::I64).cast(Ty::I32x));
        let kept = elementwise::apply(&Prim::Select, reduction.dtype, &[is_filled, new, old.member(0)]);
        first_lanes_or(count, kept, old, reduction.dtype)
    }

    fn add_product(&self, [a, b]: [ExprId; 2], evaluator: &mut Evaluator<'a, '_>, totals: Bundle<'a>) -> Bundle<'a> {
        let products = self.nest.products;
        let left = evaluator.value(a);
        let mut right = evaluator.value(b);
        if products != Products::Plain && self.nest.exprs[b].dtype == DType::I16 {
            right = widen_word(products, right.unary(Kind::Narrow));
        }
        match self.nest.block_scale() {
            Some(scale) => {
                let sum = multiply_add(products, left, right, left.like(0));
                sum.unary(Kind::ToFloat).fma(evaluator.value(scale), totals)
            }
            None => multiply_add(products, left, right, totals),
        }
    }
}

/// The first `count` lanes of `new`, and the others of `old`: lanes past the end of a loop keep their totals.
fn first_lanes_or<'a>(count: usize, new: Bundle<'a>, old: Bundle<'a>, dtype: DType) -> Bundle<'a> {
    let code = old.code;
    code.each(old.len(), |index| {
        let filled = count.saturating_sub(index * code.lanes);
        if filled == 0 {
            return old.member(index);
        }
        if filled >= code.lanes {
            return new.member(index);
        }
        let is_filled = code.lane_constants(|lane| i64::from(lane < filled as i64)).ne(0);
        elementwise::apply(&Prim::Select, dtype, &[is_filled, new.member(index), old.member(index)])
    })
}

/// The total of all lanes of all members, in every lane.
fn join_partial_totals<'a>(Reduction { combine, dtype, .. }: Reduction, totals: Bundle<'a>) -> Bundle<'a> {
    let join = |a, b| elementwise::combine(combine, dtype, a, b);
    let mut vector = totals.member(0);
    for index in 1..totals.len() {
        vector = join(vector, totals.member(index));
    }
    match (dtype, combine) {
        (DType::Bool, Combine::Or | Combine::Add | Combine::Max) => vector.any().cast(Ty::Mask),
        (DType::Bool, _) => !(!vector).any().cast(Ty::Mask),
        _ => vector.join_lanes(join),
    }
}
