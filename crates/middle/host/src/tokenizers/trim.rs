//! The round-robin trimmer, which shares a budget of tokens among the segments of each row.
//!
//! The segments take one token each in turn, until the budget is spent. Of segments with 1, 4 and 5 tokens, a budget of 6
//! keeps 1, 3 and 2.

use std::ops::Range;

use tenrace_tensor::{Result, Tensor, ensure};

use super::tokens::{rows, splits_of};
use crate::canvas::pick;

/// How many tokens of each segment stay.
fn shares(lengths: &[usize], mut budget: usize) -> Vec<usize> {
    let mut ascending = lengths.to_vec();
    ascending.sort_unstable();
    // The short segments stay whole. The others get `rounds` each, and the first `budget` of them one more.
    let mut rounds = usize::MAX;
    for (others, &length) in (1..=lengths.len()).rev().zip(&ascending) {
        if length > budget / others {
            (rounds, budget) = (budget / others, budget % others);
            break;
        }
        budget -= length;
    }
    let share = |&length: &usize| {
        let extra = usize::from(length > rounds && budget > 0);
        budget -= extra;
        length.min(rounds) + extra
    };
    lengths.iter().map(share).collect()
}

/// For each segment, the values that each of its rows keeps.
fn kept(inputs: &[Tensor]) -> Result<Vec<Vec<Range<usize>>>> {
    ensure!(inputs.len() > 1 && inputs.len() % 2 == 1, "each segment needs its values and its row splits");
    let &[budget] = inputs[0].values::<i32>()? else { tenrace_tensor::bail!("`max_sequence_length` must be a scalar") };
    let (values, splits) = inputs[1..].split_at(inputs.len() / 2);
    let segments = values.iter().zip(splits).map(|(values, splits)| rows(splits, values.len()));
    let mut segments = segments.collect::<Result<Vec<_>>>()?;
    let count = segments[0].len();
    ensure!(segments.iter().all(|rows| rows.len() == count), "the segments must have the same number of rows");
    for row in 0..count {
        let shares = shares(&Vec::from_iter(segments.iter().map(|rows| rows[row].len())), budget.max(0) as usize);
        for (rows, share) in segments.iter_mut().zip(shares) {
            rows[row].end = rows[row].start + share;
        }
    }
    Ok(segments)
}

pub fn trim(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (segments, dtype) = (kept(inputs)?, inputs[inputs.len() - 1].dtype());
    let values = segments.iter().zip(&inputs[1..]).map(|(rows, values)| {
        pick(&values.reshaped(&[values.len()])?, &Vec::from_iter(rows.iter().cloned().flatten()))
    });
    values.chain(segments.iter().map(|rows| splits_of(dtype, rows.iter().map(Range::len)))).collect()
}

pub fn masks(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mask = |(rows, values): (Vec<Range<usize>>, &Tensor)| {
        let mut mask = vec![false; values.len()];
        rows.into_iter().for_each(|row| mask[row].fill(true));
        Tensor::vector(&mask)
    };
    Ok(kept(inputs)?.into_iter().zip(&inputs[1..]).map(mask).collect())
}
