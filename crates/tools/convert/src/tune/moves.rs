//! The order in which to narrow layers.
//!
//! The rounding errors of different layers are independent, so their squares add up. A *move* takes one layer to a faster
//! precision, and its *price* is the squared error that it adds for each second that it saves. The cheapest come first.
//!
//! ```text
//! layer  precision  seconds  error²     moves
//! a      float32    10       0
//!        bfloat16    9       4          none: int8 is cheaper from float32
//!        int8        4       6          first, at 6 / 6
//!        int4        3      96          third, at 90 / 1
//! b      float32     5       0
//!        int8        3       8          second, at 8 / 2
//! ```

use std::collections::BTreeMap;

use tenrace_runtime::precision::Precision;

/// What is measured of one layer in one precision.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub precision: Precision,
    pub seconds: f64,
    /// The relative error of the outputs where only this layer is narrow.
    pub error: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Move<'a> {
    pub layer: &'a str,
    pub to: Precision,
    /// As [`Choice::error`].
    pub error: f64,
}

/// `choices` has those of each layer from the slowest to the fastest. The moves of one layer stay in that order.
pub(super) fn ranked_moves(choices: &BTreeMap<String, Vec<Choice>>) -> Vec<Move<'_>> {
    let mut moves = Vec::new();
    for (layer, choices) in choices {
        let mut rest = &choices[..];
        while let [from, faster @ ..] = rest {
            let price = |to: &Choice| (to.error.powi(2) - from.error.powi(2)) / (from.seconds - to.seconds);
            let usable = faster.iter().enumerate().filter(|(_, to)| to.error.is_finite());
            let Some((place, to)) = usable.min_by(|a, b| price(a.1).total_cmp(&price(b.1))) else { break };
            moves.push((price(to), Move { layer, to: to.precision, error: to.error }));
            rest = &faster[place..];
        }
    }
    moves.sort_by(|a, b| a.0.total_cmp(&b.0));
    moves.into_iter().map(|(_, one)| one).collect()
}
