//! Moves work out of a loop's body while that is being built.
//!
//! No core op but a check can fail, so any other may run ahead of a loop that never gets to it.

use std::collections::HashMap;

use tenrace_ir::{Kind, Op, Region, Source, Value};
use tenrace_prims::Prim;
use tenrace_tensor::MAX_RANK;

use super::counters::fits;
use crate::{Cx, Result, Stop};

/// The longest chain of views that is followed.
const MOST_VIEWS: usize = 16;
/// The most elements of a product that is computed for all steps at once.
const LARGEST_PRODUCT: usize = 1 << 24;

/// A value of the body that is `rows[index - first]`, for `rows` from outside.
#[derive(Clone, Copy)]
struct Step {
    rows: Value,
    index: Value,
    first: i64,
}

/// Follows the ops that are added to a body, and finds cheaper values for them.
pub(super) struct Hoister {
    body: Region,
    /// How often the body runs, if that is known.
    trips: Option<i64>,
    /// The last op looked at.
    seen: Option<Op>,
    replacements: HashMap<Value, Value>,
    /// Invariant values that cost nothing where they are, each with the length of its chain of views.
    views: HashMap<Value, usize>,
    steps: HashMap<Value, Step>,
}

impl Hoister {
    pub fn new(body: Region, trips: Option<i64>) -> Hoister {
        Hoister { body, trips, seen: None, replacements: HashMap::new(), views: HashMap::new(), steps: HashMap::new() }
    }

    /// What later ops should use for `value`.
    pub fn replacement(&self, value: Value) -> Value {
        self.replacements.get(&value).copied().unwrap_or(value)
    }

    /// Looks at the ops that are new since the last call, those that it adds itself included.
    pub fn catch_up(&mut self, cx: &mut Cx) -> Result<()> {
        loop {
            let graph = cx.builder.graph();
            let Some(op) = self.seen.map_or_else(|| graph.ops(self.body).next(), |seen| graph.next(seen)) else {
                break;
            };
            self.seen = Some(op);
            if let (&[value], [], Some(prim)) = (graph.results(op), graph.regions(op), Prim::of(graph, op)) {
                let (operands, location) = (graph.operands(op).to_vec(), graph.location(op));
                cx.builder.locate(location);
                if let Some(better) = self.improve(cx, value, prim, &operands)?.filter(|&better| better != value) {
                    self.replacements.insert(value, self.replacement(better));
                }
            }
        }
        Ok(())
    }

    fn improve(&mut self, cx: &mut Cx, value: Value, prim: Prim, given: &[Value]) -> Result<Option<Value>> {
        let operands = Vec::from_iter(given.iter().map(|&operand| self.replacement(operand)));
        if let Some(range) = range_of(cx, &prim, &operands).filter(|_| cx.rank(value) == 0) {
            cx.ranges.insert(value, range);
        }
        let is_deferred = cx.origins.deferred.remove(&value);
        let depths: Option<Vec<usize>> = operands.iter().map(|&operand| self.invariance(cx, operand)).collect();
        let depth = depths.map(|depths| depths.into_iter().max().unwrap_or(0) + 1);
        if depth.is_some_and(|depth| depth > MOST_VIEWS || !is_view(prim.kind())) {
            return self.ahead(cx, |this, cx| this.copy(cx, prim, &operands, is_deferred)).map(Some);
        }
        if operands != given {
            let repeated = cx.builder.apply(prim, &operands)?;
            cx.origins.deferred.extend(is_deferred.then_some(repeated));
            return Ok(Some(repeated));
        }
        if let Some(depth) = depth {
            self.views.insert(value, depth);
        } else if let Some(step) =
            self.ahead(cx, |this, cx| this.for_all_steps(cx, value, &prim, &operands, is_deferred))?
        {
            self.steps.insert(value, step);
            if prim.kind() == Kind::CoreDot {
                let place = if step.first == 0 { step.index } else { cx.sub(step.index, step.first)? };
                return cx.row(step.rows, place).map(Some);
            }
        } else if is_deferred {
            return cx.narrowed_in_place(&prim, &operands);
        }
        Ok(None)
    }

    /// For a value that is the same in every trip, how many views inside the body lead to it.
    fn invariance(&self, cx: &Cx, value: Value) -> Option<usize> {
        let graph = cx.builder.graph();
        let home = match graph.source(value) {
            Source::Argument(region, _) => Some(region),
            Source::Result(op, _) => graph.parent(op),
        };
        if home == Some(self.body) { self.views.get(&value).copied() } else { Some(0) }
    }

    /// Builds in front of the loop.
    fn ahead<T>(&self, cx: &mut Cx, build: impl FnOnce(&Hoister, &mut Cx) -> Result<T>) -> Result<T> {
        let body = cx.builder.suspend_region()?;
        let built = build(self, cx);
        cx.builder.resume_region(body)?;
        built
    }

    /// Repeats an op on invariant operands in front of the loop. If its narrowing `is_deferred`, that is done there.
    fn copy(&self, cx: &mut Cx, prim: Prim, operands: &[Value], is_deferred: bool) -> Result<Value> {
        let operands = operands.iter().map(|&operand| self.outside(cx, operand)).collect::<Result<Vec<_>>>()?;
        if is_deferred { cx.apply(prim, &operands) } else { Ok(cx.builder.apply(prim, &operands)?) }
    }

    fn outside(&self, cx: &mut Cx, invariant: Value) -> Result<Value> {
        let graph = cx.builder.graph();
        let Some(op) = graph.producer(invariant).filter(|_| self.views.contains_key(&invariant)) else {
            return Ok(invariant);
        };
        let (prim, operands) = (Prim::of(graph, op).ok_or(Stop::Cut)?, graph.operands(op).to_vec());
        self.copy(cx, prim, &operands, false)
    }

    /// Computes `value` for every step of an invariant sequence, if it is a view or a product of the step's slice.
    fn for_all_steps(
        &self,
        cx: &mut Cx,
        value: Value,
        prim: &Prim,
        operands: &[Value],
        is_deferred: bool,
    ) -> Result<Option<Step>> {
        if cx.rank(value) == MAX_RANK {
            return Ok(None);
        }
        if let Prim::DynamicSlice { shape } = prim {
            return self.sequence(cx, operands[0], &operands[1..], shape);
        }
        let Some(&step) = operands.first().and_then(|operand| self.steps.get(operand)) else { return Ok(None) };
        let count = cx.shape(step.rows)[0];
        let shifted = |axes: &[usize]| Vec::from_iter(axes.iter().map(|axis| axis + 1));
        let rows = match prim {
            Prim::Reshape { shape } => cx.reshape(step.rows, [&[count], &shape[..]].concat())?,
            Prim::Transpose { order } => cx.transpose(step.rows, [vec![0], shifted(order)].concat())?,
            Prim::Dot { lhs_batch, lhs_contracting, rhs_contracting, accumulator, result, .. }
                if lhs_batch.is_empty()
                    && self.invariance(cx, operands[1]).is_some()
                    && count.saturating_mul(cx.count(value)) <= LARGEST_PRODUCT =>
            {
                let dot = Prim::Dot {
                    lhs_batch: Vec::new(),
                    rhs_batch: Vec::new(),
                    lhs_contracting: shifted(lhs_contracting),
                    rhs_contracting: rhs_contracting.clone(),
                    accumulator: *accumulator,
                    result: *result,
                };
                self.copy(cx, dot, &[step.rows, operands[1]], is_deferred)?
            }
            _ => return Ok(None),
        };
        Ok(Some(Step { rows, ..step }))
    }

    /// The slices of an invariant `x` along one axis, if the loop has a trip for each that its index can reach.
    fn sequence(&self, cx: &mut Cx, x: Value, starts: &[Value], shape: &[usize]) -> Result<Option<Step>> {
        let whole = cx.shape(x);
        let [axis] = Vec::from_iter((0..whole.len()).filter(|&axis| shape[axis] != whole[axis]))[..] else {
            return Ok(None);
        };
        let is_covered = |&(first, last): &(i64, i64)| {
            0 <= first && first < last && last < whole[axis] as i64 && self.trips.is_some_and(|n| last - first < n)
        };
        let range = cx.bounds(starts[axis]).filter(is_covered).filter(|_| shape[axis] == 1);
        let Some(((first, last), _)) = range.zip(self.invariance(cx, x)) else { return Ok(None) };
        let (x, count) = (self.outside(cx, x)?, (last - first + 1) as usize);
        let reached = cx.slice_axis(x, axis, first as usize, count)?;
        let in_front = cx.move_axis(reached, axis, 0)?;
        Ok(Some(Step { rows: cx.reshape(in_front, [&[count], shape].concat())?, index: starts[axis], first }))
    }
}

/// Whether a back end reads through this op, so that moving it would save nothing and might force a copy.
fn is_view(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, CoreConstant | CoreIota | CoreReshape | CoreTranspose | CoreBroadcast | CoreSlice)
}

/// The bounds of integer arithmetic that cannot wrap around.
fn range_of(cx: &Cx, prim: &Prim, operands: &[Value]) -> Option<(i64, i64)> {
    let (combine, dtype): (fn(i64, i64) -> Option<i64>, _) = match prim {
        Prim::Add => (i64::checked_add, cx.dtype(operands[0])),
        Prim::Sub => (i64::checked_sub, cx.dtype(operands[0])),
        Prim::Mul => (i64::checked_mul, cx.dtype(operands[0])),
        Prim::Convert { to } if fits(0, cx.dtype(operands[0])) => (|x, _| Some(x), *to),
        _ => return None,
    };
    fits(0, dtype).then_some(())?;
    let ((a, b), (c, d)) = (cx.bounds(operands[0])?, cx.bounds(*operands.last()?)?);
    let corners = [combine(a, c)?, combine(a, d)?, combine(b, c)?, combine(b, d)?];
    corners.iter().all(|&corner| fits(corner, dtype)).then_some((*corners.iter().min()?, *corners.iter().max()?))
}
