//! Generates the search for the last keys of a band that its mask removes. [The schedule](crate::schedule::masks) has
//! proved that the stages may leave out a key whose score is far below the row's maximum, and whose values are finite.
//!
//! The scores are not computed for that, only bounded. A product `q . k` lies within `|q|^2 + |k|^2` of zero, and the
//! epilogue is monotonic, so its results at those two ends enclose the score. The least that any row's first score can be
//! is a *floor* under every row's maximum. Panels are tested from the right, until one reaches it:
//!
//! ```text
//!              panel 0    panel 1    panel 2    panel 3
//! row 8        . . . .    . . . .    . x x x    x x x x       x is masked
//! row 9        . . . .    . . . .    . . x x    x x x x       panel 3 is left out, and the band has 12 keys
//! ```
//!
//! Every comparison with a NaN fails, which keeps the panel.

use std::ops::Range;

use tenrace_codegen::{Kind, Ty};
use tenrace_prims::Combine;
use tenrace_tensor::DType;

use super::bundle::Bundle;
use super::elementwise::combine;
use super::evaluate::{Context, Evaluator, Iteration};
use crate::arithmetic::WORD_BYTES;
use crate::nests::Nest;
use crate::schedule::kernel::Kernel;
use crate::schedule::loops::MOST_INTERLEAVED;
use crate::schedule::tiling::{Tiling, column_loop, row_loop};

/// The exponential of anything below about -104 is zero.
const GAP: f32 = 128.0;

/// How many keys the band of `context` needs. `first` and `last` are its two products, for one band.
pub fn needed_keys<'a>(context: Context<'a>, first: &Kernel, last: &Kernel) -> Bundle<'a> {
    let (Kernel::Tiles(nest, tiling), Kernel::Tiles(last_nest, last_tiling)) = (first, last) else {
        unreachable!("bands start and end with products")
    };
    let scores = Product { context, nest, tiling };
    let search = Search { scores, values: Product { context, nest: last_nest, tiling: last_tiling } };
    let keys = scores.extent(column_loop(nest));
    context.code.when(search.looks_masked(), &[keys], || vec![search.remaining_keys()])[0]
}

#[derive(Clone, Copy)]
struct Product<'a, 's> {
    context: Context<'a>,
    nest: &'s Nest,
    tiling: &'s Tiling,
}

impl<'a> Product<'a, '_> {
    fn extent(self, dim: usize) -> Bundle<'a> {
        self.context.extent(self.nest, dim).unwrap_or_else(|| self.context.code.size(self.nest.extents[dim] as i64))
    }

    fn panel_width(self) -> usize {
        self.tiling.vectors * self.context.code.lanes
    }

    /// The iteration `index` of the loop `dim`, and the first of the others.
    fn at(self, dim: usize, index: Bundle<'a>) -> Iteration<'a> {
        self.context.first_iteration(self.nest).with(dim, Some(index), 0)
    }

    /// The first `count` columns of a panel, in pieces that each fit in a bundle.
    fn spans(self, count: usize) -> impl Iterator<Item = Range<usize>> {
        let span = MOST_INTERLEAVED * self.context.code.lanes;
        (0..count).step_by(span).map(move |first| first..count.min(first + span))
    }

    /// For each column in `span` of `panel`, the sum of the squares of the right factor over the terms `start..end`.
    fn right_squares(self, panel: Bundle<'a>, span: Range<usize>, [start, end]: [Bundle<'a>; 2]) -> Bundle<'a> {
        let code = self.context.code;
        let vectors = span.len().div_ceil(code.lanes);
        let zeros = code.each(vectors, |_| code.float(0.0));
        code.repeat((start, end, 1), &[zeros], |term, sums| {
            let iteration = self.at(self.nest.parallel, term);
            let row = self.context.locate(self.tiling.right_factor(self.nest), &iteration, WORD_BYTES).value();
            let row = row.advanced(panel, WORD_BYTES as i64 * self.tiling.panel_stride);
            let elements = code.each(vectors, |index| {
                let column = span.start + index * code.lanes;
                let at = row.plus(WORD_BYTES as i64 * self.tiling.vector_offset(column / code.lanes, code.lanes));
                at.load(Ty::F32x, code.lanes.min(span.end - column))
            });
            vec![elements.fma(elements, sums[0])]
        })[0]
    }

    /// Combines `value` over the band's rows, from `start` on.
    fn over_rows(self, how: Combine, start: f32, value: impl FnOnce(Iteration<'a>) -> Bundle<'a>) -> Bundle<'a> {
        let code = self.context.code;
        let rows = row_loop(self.nest);
        code.repeat((0, self.extent(rows), 1), &[code.float(start)], |row, total| {
            vec![combine(how, DType::F32, total[0], value(self.at(rows, row)))]
        })[0]
    }

    /// The sum of the squares of the left factor in the row of `iteration`.
    fn left_squares(self, iteration: Iteration<'a>) -> Bundle<'a> {
        let code = self.context.code;
        let terms = self.nest.parallel;
        code.repeat((0, self.extent(terms), 1), &[code.float(0.0)], |term, sum| {
            let iteration = iteration.with(terms, Some(term), 0);
            let element = Evaluator::new(self.context, self.nest, &iteration).value(self.tiling.left);
            vec![element.fma(element, sum[0])]
        })[0]
    }

    /// What the epilogue would store at `iteration` for this `sum`.
    fn score(self, iteration: &Iteration<'a>, sum: Bundle<'a>) -> Bundle<'a> {
        let mut evaluator = Evaluator::new(self.context, self.nest, iteration);
        evaluator.set(self.nest.reduction().expect("a product has a sum").id, sum);
        evaluator.value(self.nest.stores[0].value)
    }
}

struct Search<'a, 's> {
    scores: Product<'a, 's>,
    values: Product<'a, 's>,
}

impl<'a> Search<'a, '_> {
    /// A quick guess, which spares most bands the search: whether the last row's last key is masked, and its first not.
    fn looks_masked(&self) -> Bundle<'a> {
        let Product { context, nest, .. } = self.scores;
        let zero = context.code.float(0.0);
        let first = self.scores.at(row_loop(nest), (self.scores.extent(row_loop(nest)) - 1).max(0));
        let last_key = (self.scores.extent(column_loop(nest)) - 1).max(0);
        let last = first.with(column_loop(nest), Some(last_key), 0);
        self.scores.score(&last, zero).lt(self.scores.score(&first, zero) - GAP).any()
    }

    fn remaining_keys(&self) -> Bundle<'a> {
        let scores = self.scores;
        let code = scores.context.code;
        let columns = column_loop(scores.nest);
        let width = scores.panel_width();
        let left_bound = scores.over_rows(Combine::Max, 0.0, |row| scores.left_squares(row));
        let limit = self.floor(left_bound) - GAP;

        // A panel is tested only while the band's keys end in it. The first is always kept.
        let test = |panel: Bundle<'a>, count: usize, keys: Bundle<'a>| {
            let start = panel * width as i64;
            let is_last = keys.gt(start) & keys.le(start + width as i64);
            code.when(is_last, &[keys], || {
                let reaches = scores.spans(count).map(|span| self.may_reach(panel, span, keys, left_bound, limit));
                let is_needed = reaches.fold(self.has_wild_values([start, keys]), |any, next| any | next);
                vec![is_needed.select(keys, start)]
            })[0]
        };
        let whole_panels = (scores.nest.extents[columns] / width) as i64;
        let spare_columns = scores.nest.extents[columns] % width;
        let mut keys = scores.extent(columns);
        if spare_columns > 0 && whole_panels > 0 {
            keys = test(code.size(whole_panels), spare_columns, keys);
        }
        if whole_panels < 2 {
            return keys;
        }
        let step = |from_end: Bundle<'a>, keys: Vec<Bundle<'a>>| vec![test(-from_end + whole_panels, width, keys[0])];
        code.repeat((1, whole_panels, 1), &[keys], step)[0]
    }

    /// The bounds on the sums in the columns `span` of `panel`.
    fn bounds(&self, panel: Bundle<'a>, span: Range<usize>, left_bound: Bundle<'a>) -> Bundle<'a> {
        let scores = self.scores;
        let all_terms = [scores.context.code.size(0), scores.extent(scores.nest.parallel)];
        scores.right_squares(panel, span, all_terms) + left_bound
    }

    /// No row of the band has a maximum below this.
    fn floor(&self, left_bound: Bundle<'a>) -> Bundle<'a> {
        let scores = self.scores;
        let code = scores.context.code;
        let in_first_lane = self.bounds(code.size(0), 0..1, left_bound).cast(Ty::I32x);
        let bound = Bundle::apply(Kind::Permute, [code.lane_constants(|_| 0), in_first_lane]).cast(Ty::F32x);
        scores.over_rows(Combine::Min, f32::INFINITY, |row| {
            combine(Combine::Min, DType::F32, scores.score(&row, bound), scores.score(&row, -bound))
        })
    }

    /// Whether a score in the columns `span` of `panel` may reach `limit`. Columns from `keys` on are padding.
    fn may_reach(
        &self,
        panel: Bundle<'a>,
        span: Range<usize>,
        keys: Bundle<'a>,
        left_bound: Bundle<'a>,
        limit: Bundle<'a>,
    ) -> Bundle<'a> {
        let scores = self.scores;
        let code = scores.context.code;
        let (rows, columns) = (row_loop(scores.nest), column_loop(scores.nest));
        let start = (panel * scores.panel_width() as i64).plus(span.start as i64);
        let bounds = self.bounds(panel, span.clone(), left_bound);

        // For each column, 1 if any of its rows may reach the limit.
        let zeros = code.each(bounds.len(), |_| code.float(0.0));
        let reaching = code.repeat((0, scores.extent(rows), 1), &[zeros], |row, reaching| {
            let iteration = scores.at(rows, row).with(columns, Some(start), 0).across(columns, span.len());
            let is_low = scores.score(&iteration, bounds).lt(limit) & scores.score(&iteration, -bounds).lt(limit);
            vec![is_low.select(reaching[0], 1.0)]
        })[0];
        let lanes = code.lanes as i64;
        let places = code.each(bounds.len(), |index| code.lane_constants(|lane| index as i64 * lanes + lane));
        let is_key = places.lt((keys - start).cast(Ty::I64).cast(Ty::I32x));
        (reaching.gt(0.0) & is_key).any()
    }

    /// Whether the values of these keys may hold an infinity or a NaN, which a weight of zero would not remove.
    fn has_wild_values(&self, keys: [Bundle<'a>; 2]) -> Bundle<'a> {
        let values = self.values;
        let width = values.panel_width();
        let columns = values.nest.extents[column_loop(values.nest)];
        let mut flags = Vec::new();
        for first in (0..columns).step_by(width) {
            for span in values.spans(width.min(columns - first)) {
                let squares = values.right_squares(values.context.code.size((first / width) as i64), span, keys);
                flags.push((!squares.lt(f32::INFINITY)).any());
            }
        }
        flags.into_iter().reduce(|any, next| any | next).expect("a product has a column")
    }
}
