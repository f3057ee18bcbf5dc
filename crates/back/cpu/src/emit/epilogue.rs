//! A long epilogue, run once a task's tiles are stored.
//!
//! Applied to the sums in registers, its code would be repeated for each vector of each kind of tile, and its constants
//! would push the sums out. So the tiles leave their sums where the result is to go, and one loop finishes them while
//! they are in the first cache.

use super::bundle::Bundle;
use super::evaluate::{Context, Evaluator, Iteration};
use crate::arithmetic::{self, register_type};
use crate::nests::{Address, Nest, Reduction, Term};
use crate::schedule::loops::MOST_INTERLEAVED;
use crate::schedule::tiling::{column_loop, row_loop};

/// An epilogue of more cycles a vector than this is long.
const LONG: f64 = 7.0;

pub fn is_long(nest: &Nest) -> bool {
    let mut cycles = 0.0;
    for expr in &nest.exprs {
        if let Term::Map(prim, _) = &expr.term {
            cycles += arithmetic::cycles(prim);
        }
    }
    cycles > LONG
}

#[derive(Clone, Copy)]
pub struct DeferredEpilogue<'a, 's> {
    context: Context<'a>,
    nest: &'s Nest,
    reduction: Reduction,
    /// Where the tiles leave their sums.
    sums: &'s Address,
}

impl<'a, 's> DeferredEpilogue<'a, 's> {
    /// `None` unless the epilogue of the tiled `nest` is long, and one of its results has room for the sums.
    pub fn new(context: Context<'a>, nest: &'s Nest) -> Option<Self> {
        let reduction = nest.reduction()?;
        let store = nest.stores.iter().find(|store| {
            let is_read = nest.loads().any(|load| load.address.buffer == store.to.buffer);
            nest.exprs[store.value].dtype.size() == reduction.dtype.size() && !is_read
        })?;
        if !is_long(nest) || !store.to.is_direct() {
            return None;
        }
        Some(DeferredEpilogue { context, nest, reduction, sums: &store.to })
    }

    /// The address of the sums of `iteration`, plus so many columns.
    pub fn sums_at(self, iteration: &Iteration<'a>, column: usize) -> Bundle<'a> {
        let size = self.reduction.dtype.size();
        self.context.locate(self.sums, iteration, size).plus((size * column) as i64)
    }

    /// Finishes the rows `first_row..end_row` of `outer`, for at most `width` columns from `first_column`. That is all
    /// of the columns, or a whole count of vectors.
    pub fn emit(
        self,
        outer: &Iteration<'a>,
        [first_row, end_row]: [Bundle<'a>; 2],
        first_column: Bundle<'a>,
        width: usize,
    ) {
        let code = self.context.code;
        let columns = self.nest.extents[column_loop(self.nest)];
        let mut spans = (1..=MOST_INTERLEAVED / arithmetic::registers(self.reduction.dtype))
            .rev()
            .map(|vectors| vectors * code.lanes);
        let span = spans.find(|&span| width >= columns || width.is_multiple_of(span)).unwrap_or(code.lanes);
        let remainder = columns % span;
        let whole = (columns - remainder) as i64;
        code.for_range((first_row, end_row, 1), |row| {
            let row = outer.with(row_loop(self.nest), Some(row), 0);
            let mut end = first_column + width as i64;
            if let Some(columns) = self.context.extent(self.nest, column_loop(self.nest)) {
                end = end.min(columns);
            }
            if whole > 0 {
                code.for_range((first_column, end.min(whole), span), |column| self.finish(&row, column, span));
            }
            if remainder > 0 {
                code.only_if(end.gt(whole), || self.finish(&row, code.size(whole), remainder));
            }
        });
    }

    /// Finishes `count` columns of one row.
    fn finish(self, row: &Iteration<'a>, column: Bundle<'a>, count: usize) {
        let code = self.context.code;
        let dim = column_loop(self.nest);
        let iteration = row.with(dim, Some(column), 0).across(dim, count);
        let sums = code.each(count.div_ceil(code.lanes), |member| {
            let first = member * code.lanes;
            self.sums_at(&iteration, first).load(register_type(self.reduction.dtype), code.lanes.min(count - first))
        });
        let mut evaluator = Evaluator::new(self.context, self.nest, &iteration);
        evaluator.set(self.reduction.id, sums);
        evaluator.store_epilogue();
    }
}
