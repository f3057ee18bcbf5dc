//! Cuts a long sum of floats into blocks, so that it keeps its digits.
//!
//! Each block is summed from zero, and then added to the total. Blocks are themselves summed in blocks, so no total
//! takes many more than [`BLOCK`] additions. A sum over a million rows becomes:
//!
//! ```text
//! for each 262,144 rows:
//!     for each 512 of those:
//!         for each of those:  small += row
//!         middle += small
//!     total += middle
//! ```
//!
//! Only the innermost totals need registers. Tiles and plain loops both follow this scheme.

use tenrace_prims::rounding::LONGEST_PLAIN_SUM;
use tenrace_prims::{Combine, Prim};

use super::bundle::Bundle;
use super::math::complex;
use crate::arithmetic::register_type;
use crate::nests::Nest;

pub const BLOCK: usize = 512;

/// Whether the total of `nest` is summed in blocks, if each of its partial totals takes `terms` additions. A scan is
/// not: it must give every running total, and adds in the order that TensorFlow does.
pub fn is_long_sum(nest: &Nest, terms: usize) -> bool {
    let sums_floats =
        nest.reduction().is_some_and(|sum| sum.combine == Combine::Add && register_type(sum.dtype).is_float());
    sums_floats && terms > LONGEST_PLAIN_SUM && !nest.is_scan()
}

/// How many of a loop's `rounds`, which add `terms_per_round` each, make one block. That is always fewer than `rounds`.
/// `None` if the loop is short enough as it is.
pub fn rounds_per_block(rounds: usize, terms_per_round: usize) -> Option<usize> {
    let terms = rounds * terms_per_round;
    if rounds == 1 || terms <= BLOCK {
        return None;
    }
    let block_terms = BLOCK.pow((terms - 1).ilog(BLOCK));
    Some((block_terms / terms_per_round).max(1))
}

/// Adds to `totals` what `block` sums when it starts from zeros.
pub fn add_block<'a>(
    totals: Vec<Bundle<'a>>,
    block: impl FnOnce(Vec<Bundle<'a>>) -> Vec<Bundle<'a>>,
) -> Vec<Bundle<'a>> {
    let zeros = totals.iter().map(|total| total.on_parts(|part| part.code.each(part.len(), |_| part.like(0))));
    let sums = block(zeros.collect());
    let add = |(total, sum): (Bundle<'a>, Bundle<'a>)| {
        if total.is_complex() { complex::apply(&Prim::Add, total, sum) } else { total + sum }
    };
    totals.into_iter().zip(sums).map(add).collect()
}
