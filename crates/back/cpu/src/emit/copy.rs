//! Generates copies whose length is a run-time value.

use tenrace_codegen::{Ty, Width};

use super::bundle::Bundle;
use super::evaluate::Context;
use super::tasks::{Count, Launch, TaskRange};
use crate::schedule::relayout::Relayout;

/// A task of a relayout copies at most this many bytes.
const TASK_BYTES: usize = 16 << 10;
const BYTES_PER_CYCLE: f64 = 16.0;

/// Copies the bytes `start..end` from one address to another, which may overlap it from below.
pub fn bytes<'a>(from: Bundle<'a>, to: Bundle<'a>, start: Bundle<'a>, end: Bundle<'a>) {
    let code = from.code;
    let mut done = start;
    // Four vectors at a time, then one, then single lanes, and at last single bytes.
    for (vectors, lanes) in [(4, code.lanes), (1, code.lanes), (1, 1)] {
        let vector_bytes = size_of::<i32>() * lanes;
        let round_bytes = vectors * vector_bytes;
        let stop = done + ((end - done) & -(round_bytes as i64));
        code.for_range((done, stop, round_bytes), |offset| {
            let address = |start, vector: usize| (offset + start).plus((vector * vector_bytes) as i64);
            let loaded: Vec<Bundle> = (0..vectors).map(|vector| address(from, vector).load(Ty::I32x, lanes)).collect();
            for (vector, value) in loaded.into_iter().enumerate() {
                address(to, vector).store(value, lanes);
            }
        });
        done = stop;
    }
    code.for_range((done, end, 1), |offset| {
        let byte = (from + offset).map(|b, at| b.load_int(Ty::I64, at, Width::B8, false, false)).value();
        let at = (to + offset).value();
        code.with(|b| b.store_int(at, byte, Width::B8));
    });
}

/// The innermost factor of the layout is a *run* of bytes that lie together on both sides. A task is a piece of a run.
pub fn relayout<'a>(context: Context<'a>, relayout: &Relayout, tasks: TaskRange<'a>) -> Launch {
    let code = context.code;
    let (run, outer) = relayout.layout.factors().split_last().expect("an open layout has a factor");
    let most_run_bytes = run.capacity * relayout.element_bytes;
    let run_bytes = context.clamped(&run.extent, run.capacity) * relayout.element_bytes as i64;
    let extents = Vec::from_iter(outer.iter().map(|factor| context.clamped(&factor.extent, factor.capacity)));

    let mut counts = Vec::new();
    for (factor, &extent) in outer.iter().zip(&extents) {
        counts.push(Count::new(factor.capacity, Some(extent), 1));
    }
    counts.push(Count::new(most_run_bytes, Some(run_bytes), TASK_BYTES));
    let launched = tasks.for_each(&counts, |_, digits| {
        let digits = Vec::from_iter(digits.into_iter().map(|digit| digit.unwrap_or_else(|| code.size(0))));
        let mut dense_run = code.size(0);
        let mut padded_run = code.size(0);
        for ((factor, &extent), &digit) in outer.iter().zip(&extents).zip(&digits) {
            dense_run = dense_run * extent + digit;
            padded_run = padded_run * factor.capacity as i64 + digit;
        }
        let dense = context.operand(relayout.dense) + dense_run * run_bytes;
        let padded = context.operand(relayout.padded).advanced(padded_run, most_run_bytes as i64);
        let (from, to) = if relayout.to_dense { (padded, dense) } else { (dense, padded) };
        let start = digits[outer.len()] * TASK_BYTES as i64;
        bytes(from, to, start, (start + TASK_BYTES as i64).min(run_bytes));
    });
    Launch::new(launched, (relayout.layout.capacity() * relayout.element_bytes) as f64 / BYTES_PER_CYCLE)
}
