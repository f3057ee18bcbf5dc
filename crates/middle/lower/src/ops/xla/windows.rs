//! Reductions of sliding windows, and their gradient.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{bail, element_count, ensure};

use super::functions::{Function, Reducer};
use super::reducers::Reduced;
use super::{edges, index_type, steps};
use crate::{Cx, Result};

/// The most elements of a window of `select_and_scatter`, which has code for each.
const MOST_CANDIDATES: usize = 1 << 12;

/// Where the windows lie, with an entry for each axis.
struct Sliding {
    sizes: Vec<usize>,
    strides: Vec<usize>,
    /// How many holes lie between two elements of the input.
    holes: Vec<usize>,
    dilations: Vec<usize>,
    low: Vec<i64>,
    high: Vec<i64>,
}

impl Sliding {
    fn new(rank: usize, [sizes, strides, spread, dilations, padding]: [Vec<i64>; 5]) -> Result<Sliding> {
        let [low, high] = edges(&padding, rank)?;
        Ok(Sliding {
            sizes: steps(&sizes, rank, "window_dimensions")?,
            strides: steps(&strides, rank, "window_strides")?,
            holes: steps(&spread, rank, "base_dilations")?.iter().map(|step| step - 1).collect(),
            dilations: steps(&dilations, rank, "window_dilations")?,
            low,
            high,
        })
    }

    /// The axis along which each window holds all the elements up to its own, or with `true` all from its own on. That
    /// is how XLA spells running totals.
    fn as_scan(&self, shape: &[usize]) -> Option<(usize, bool)> {
        let is_dense = self.strides.iter().chain(&self.dilations).all(|&step| step == 1);
        let is_used = |&axis: &usize| (self.sizes[axis], self.low[axis], self.high[axis]) != (1, 0, 0);
        let [axis] = Vec::from_iter((0..shape.len()).filter(is_used))[..] else { return None };
        let (rest, edges) = (shape[axis] as i64 - 1, [self.low[axis], self.high[axis]]);
        let fits = is_dense && self.holes.iter().all(|&holes| holes == 0) && self.sizes[axis] == shape[axis];
        (fits && (edges == [rest, 0] || edges == [0, rest])).then_some((axis, edges[1] > 0))
    }
}

impl Cx<'_> {
    fn sliding_of_attributes(&self, rank: usize) -> Result<Sliding> {
        let names = ["window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"];
        Sliding::new(rank, names.map(|name| self.list(name)))
    }

    pub fn hlo_reduce_window(&mut self, operands: Vec<Value>, function: Function) -> Result<Vec<Value>> {
        let reduced = self.reduced(&operands, function)?;
        self.reduce_windows(&reduced, self.sliding_of_attributes(self.rank(reduced.inputs[0]))?)
    }

    /// The last five operands say where the windows lie.
    pub fn xla_reduce_window(&mut self, operands: Vec<Value>, function: Function) -> Result<Vec<Value>> {
        let [ref data @ .., sizes, strides, spread, dilations, padding] = operands[..] else {
            bail!("it needs 7 operands or more")
        };
        let reduced = self.reduced(data, function)?;
        let rank = self.rank(reduced.inputs[0]);
        let lists = [
            self.per_axis(sizes, rank, "window_dimensions")?,
            self.per_axis(strides, rank, "window_strides")?,
            self.per_axis(spread, rank, "base_dilations")?,
            self.per_axis(dilations, rank, "window_dilations")?,
            self.padding_matrix(padding, rank)?,
        ];
        self.reduce_windows(&reduced, Sliding::new(rank, lists)?)
    }

    /// LiteRT's REDUCE_WINDOW, which numbers its functions.
    pub fn lite_reduce_window(&mut self, operands: Vec<Value>, function: i64) -> Result<Vec<Value>> {
        let [x, initial, sizes, strides, dilations] = operands[..] else { bail!("it needs 5 operands") };
        let combines = [Combine::Add, Combine::Mul, Combine::Min, Combine::Max, Combine::And, Combine::Or];
        let Some(&combine) = usize::try_from(function - 1).ok().and_then(|place| combines.get(place)) else {
            bail!("its reduce_function is {function}, which has no known meaning")
        };
        let lists = [self.ints(sizes)?, self.ints(strides)?, Vec::new(), self.ints(dilations)?, Vec::new()];
        let initial = vec![self.only_element(initial)?];
        let reduced = Reduced { inputs: vec![x], initial, reducer: Reducer::Known(combine) };
        self.reduce_windows(&reduced, Sliding::new(self.rank(x), lists)?)
    }

    fn reduce_windows(&mut self, reduced: &Reduced, sliding: Sliding) -> Result<Vec<Value>> {
        let totals = match reduced.combine() {
            Some(combine) => vec![self.combine_windows(combine, reduced.inputs[0], sliding)?],
            None => self.fold_windows(reduced, &sliding)?,
        };
        self.with_initial(reduced, totals)
    }

    fn combine_windows(&mut self, combine: Combine, mut x: Value, sliding: Sliding) -> Result<Value> {
        if let Some((axis, is_reversed)) = sliding.as_scan(&self.shape(x)) {
            let reversed = Vec::from_iter(is_reversed.then_some(axis));
            let (ordered, dtype) = (self.reverse(x, &reversed)?, self.dtype(x));
            let wide = self.widen(ordered)?;
            let totals = self.apply(Prim::Scan { combine, axis }, &[wide])?;
            let totals = self.convert(totals, dtype)?;
            return self.reverse(totals, reversed);
        }
        let Sliding { sizes, strides, holes, dilations, mut low, mut high } = sliding;
        let is_plain = holes.iter().all(|&count| count == 0) && low.iter().chain(&high).all(|&edge| edge >= 0);
        if !is_plain {
            let neutral = self.constant(combine.identity(self.dtype(x))?);
            x = self.pad_or_crop(x, neutral, [&low, &high], holes)?;
            low.fill(0);
            high.fill(0);
        }
        let [low, high] = [low, high].map(|edges| edges.into_iter().map(|edge| edge as usize).collect());
        self.apply(Prim::Window { combine, sizes, strides, dilations, low, high }, &[x])
    }

    fn fold_windows(&mut self, reduced: &Reduced, sliding: &Sliding) -> Result<Vec<Value>> {
        let mut parts = Vec::new();
        for (&x, &initial) in reduced.inputs.iter().zip(&reduced.initial) {
            parts.push(self.pad_or_crop(x, initial, [&sliding.low, &sliding.high], sliding.holes.clone())?);
        }
        for axis in 0..sliding.sizes.len() {
            let window = [sliding.sizes[axis], sliding.strides[axis], sliding.dilations[axis]];
            if window != [1; 3] {
                let windows = parts.iter().map(|&x| self.windows_along(x, axis, window)).collect::<Result<_>>()?;
                parts = self.fold_axis(reduced.reducer, windows, axis + 1)?;
            }
        }
        Ok(parts)
    }

    /// Each window chooses one of its elements, and its element of `source` is scattered to that place. All windows
    /// look at their first element together, then at their second, and so on.
    pub fn select_and_scatter(&mut self, operands: Vec<Value>, select: Function, scatter: Function) -> Result<Value> {
        let [x, source, initial] = operands[..] else { bail!("it needs 3 operands") };
        let (shape, count, rank) = (self.shape(x), self.count(x), self.rank(x));
        let Sliding { sizes, strides, holes, low, high, .. } = self.sliding_of_attributes(rank)?;
        let candidates = element_count(&sizes)?;
        ensure!(candidates <= MOST_CANDIDATES, "a window may have at most {MOST_CANDIDATES} elements, not {sizes:?}");
        self.ensure_rank(source, rank, "source")?;
        self.note_exact(count);

        // The padding has the place -1, and is never chosen.
        let places = self.iota(index_type(count), [count], 0)?;
        let (places, nowhere) = (self.reshape(places, &shape)?, self.scalar(-1, index_type(count))?);
        let places = self.pad_or_crop(places, nowhere, [&low, &high], holes.clone())?;
        let zero = self.zeros(self.dtype(x), [])?;
        let values = self.pad_or_crop(x, zero, [&low, &high], holes)?;

        let steps = Vec::from_iter(strides.iter().map(|&stride| stride as i64));
        let offsets = tenrace_tensor::row_major_strides(&sizes);
        let candidate = |cx: &mut Self, number: usize| {
            let starts = (0..rank).map(|axis| number / offsets[axis] % sizes[axis]).collect();
            let slice = Prim::Slice { starts, steps: steps.clone(), shape: cx.shape(source) };
            Ok::<_, crate::Stop>((cx.apply(slice.clone(), &[values])?, cx.apply(slice, &[places])?))
        };
        let (mut best, mut best_place) = candidate(self, 0)?;
        for number in 1..candidates {
            let (value, place) = candidate(self, number)?;
            let prevails = self.test(select, vec![best, value])?;
            let stays = self.formula([prevails, best_place, place], |[prevails, best_place, place]| {
                place.lt(0) | (prevails & best_place.gt(-1))
            })?;
            (best, best_place) = (self.select(stays, best, value)?, self.select(stays, best_place, place)?);
        }

        let [initial, source] = self.promoted(scatter, &[initial, source])?[..] else { unreachable!("two are given") };
        let (table, windows) = (self.broadcast(initial, [count])?, self.count(source));
        let (rows, updates) = (self.reshape(best_place, [windows])?, self.reshape(source, [windows])?);
        let table = self.scatter_by(scatter, vec![table], rows, &[updates])?[0];
        self.reshape(table, shape)
    }
}
