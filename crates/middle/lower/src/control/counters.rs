//! The counters of a loop, and how often its body can run.

use tenrace_ir::{Kind, Region, Value};
use tenrace_tensor::DType;

use crate::Cx;

/// The most values, and elements in each, that a settled integer may be computed from.
const FEW: usize = 64;

/// A carried scalar that is `start + step * trip`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Counter {
    pub dtype: DType,
    pub start: i64,
    pub step: i64,
}

impl Counter {
    /// Its value after `trips`, unless it has wrapped around by then.
    pub fn after(&self, trips: i64) -> Option<i64> {
        self.step.checked_mul(trips)?.checked_add(self.start).filter(|&value| fits(value, self.dtype))
    }

    /// The least and the greatest value that a body sees which runs at most `trips` times.
    pub fn range(&self, trips: i64) -> Option<(i64, i64)> {
        self.after((trips - 1).max(0)).map(|last| (self.start.min(last), self.start.max(last)))
    }
}

/// Whether `dtype` is int32 or int64, and holds `value`.
pub(super) fn fits(value: i64, dtype: DType) -> bool {
    dtype == DType::I64 || dtype == DType::I32 && i32::try_from(value).is_ok()
}

/// What counters say about the number of times that a body runs.
#[derive(Clone, Copy)]
pub(super) struct Trips {
    pub most: i64,
    /// Whether nothing else can end the loop or make its condition fail the call.
    pub exact: bool,
    /// The place of a counter that does not wrap around in that many trips.
    pub counter: usize,
}

impl Cx<'_> {
    /// The integer scalar `x`, if it follows from constants and from arguments that the program is keyed on anyway.
    pub(super) fn settled(&mut self, x: Value) -> Option<i64> {
        let (graph, mut pending, mut seen) = (self.builder.graph(), vec![x], Vec::new());
        while let Some(value) = pending.pop() {
            if graph.constant(value).is_some() || seen.contains(&value) {
                continue;
            }
            // In a probe, an argument may be a size, which differs from call to call.
            if self.builder.is_probing() && graph.producer(value).is_none() {
                return None;
            }
            seen.push(value);
            (seen.len() <= FEW && self.count(value) <= FEW).then_some(())?;
            pending.extend(graph.producer(value).iter().flat_map(|&op| graph.operands(op)));
        }
        let keyed = self.keyed.clone();
        let value = self.value(x).ok().filter(|_| self.keyed == keyed);
        self.keyed = keyed;
        value.filter(|value| value.shape().is_empty())?.to_i64s().ok()?.pop()
    }

    /// The counter that starts at `initial`, and that a body turns from `argument` into `next`.
    pub(super) fn counter(&mut self, initial: Value, argument: Value, next: Value) -> Option<Counter> {
        let (graph, dtype) = (self.builder.graph(), self.dtype(initial));
        let op = graph.producer(next).filter(|_| self.rank(initial) == 0 && fits(0, dtype))?;
        let step = match (graph.kind(op), graph.operands(op)) {
            (Kind::CoreAdd, &[x, step]) | (Kind::CoreAdd, &[step, x]) if x == argument => self.settled(step)?,
            (Kind::CoreSub, &[x, step]) if x == argument => self.settled(step)?.checked_neg()?,
            _ => return None,
        };
        Some(Counter { dtype, start: self.settled(initial)?, step })
    }

    /// Reads a condition: `region` takes `arguments`, which are `counters` at the same places, and gives `holds`.
    pub(super) fn trips(
        &mut self,
        region: Region,
        arguments: &[Option<Value>],
        counters: &[Option<Counter>],
        holds: Value,
    ) -> Option<Trips> {
        let graph = self.builder.graph();
        let mut exact = graph.walk(region).into_iter().all(|op| graph.kind(op) != Kind::CoreCheck);
        let (mut pending, mut least) = (vec![holds], None::<(i64, usize)>);
        for _ in 0..FEW {
            let Some(term) = pending.pop() else { break };
            let graph = self.builder.graph();
            if let Some(op) = graph.producer(term).filter(|&op| graph.kind(op) == Kind::CoreAnd) {
                pending.extend(graph.operands(op));
            } else if let Some(limit) = self.trips_allowed(term, arguments, counters) {
                least = Some(least.map_or(limit, |least| least.min(limit)));
            } else {
                exact &= self.settled(term) == Some(1);
            }
        }
        least.map(|(most, counter)| Trips { most, exact: exact && pending.is_empty(), counter })
    }

    /// For a comparison of a counter with a limit that it moves towards: how long that holds, and the counter's place.
    fn trips_allowed(
        &mut self,
        term: Value,
        arguments: &[Option<Value>],
        counters: &[Option<Counter>],
    ) -> Option<(i64, usize)> {
        let graph = self.builder.graph();
        let op = graph.producer(term)?;
        let (kind @ (Kind::CoreLt | Kind::CoreLe), &[low, high]) = (graph.kind(op), graph.operands(op)) else {
            return None;
        };
        let counter_at = |value| {
            let place = arguments.iter().position(|&argument| argument == Some(value))?;
            Some((place, counters[place]?))
        };
        let (place, counter, distance) = match (counter_at(low), counter_at(high)) {
            (Some((place, it)), None) if it.step > 0 => (place, it, self.settled(high)?.checked_sub(it.start)?),
            (None, Some((place, it))) if it.step < 0 => (place, it, it.start.checked_sub(self.settled(low)?)?),
            _ => return None,
        };
        let distance = distance.checked_add(i64::from(kind == Kind::CoreLe))?.max(0);
        let trips = distance.unsigned_abs().div_ceil(counter.step.unsigned_abs()) as i64;
        counter.after(trips).map(|_| (trips, place))
    }
}
