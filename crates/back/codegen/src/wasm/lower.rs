//! `rules/wasm.rules`, and its helpers.

use super::LOWEST_ADDRESS;
use crate::Value;
use crate::rewrite::Rewriter;
use crate::rewrite::prelude::*;

const LEAST: i64 = i64::MIN;

// The bits of float64.
const DOUBLE_TWO_TO_31: i64 = 0x41e0 << 48;
const DOUBLE_TWO_TO_63: i64 = 0x43e0 << 48;

include!(concat!(env!("OUT_DIR"), "/select_wasm.rs"));

impl Rewriter<'_> {
    fn is_offset(&self, offset: i64) -> bool {
        (0..=LOWEST_ADDRESS as i64).contains(&offset)
    }

    /// A scalar as an `I64`.
    fn wide(&mut self, value: Value) -> Value {
        self.make(Kind::Cast, Some(I64), [value], [])
    }

    /// The `order` of the shuffle that does what a `Permute` by `indices` does, if they are constant.
    fn lane_order(&self, indices: Value) -> Option<i64> {
        let digit = |lane: usize| (self.function.constant_lane(indices, lane) & 3) << (4 * lane);
        matches!(self.kind(indices), Kind::Const | Kind::Lanes).then(|| (0..4).map(digit).sum())
    }

    /// The current shift, where each lane has a count of its own. An instruction has one count for all lanes, so each bit
    /// of the counts chooses whether to shift by its weight.
    fn shifted_by_lanes(&mut self, mut value: Value, counts: Value) -> Value {
        let kind = self.kind(self.current);
        for weight in [1, 2, 4, 8, 16] {
            let weight = self.function.constant(I32x, weight);
            let bit = self.make(Kind::And, None, [counts, weight], []);
            let is_set = self.make(Kind::Eq, None, [bit, weight], []);
            let shifted = self.make(kind, Some(I32x), [value, weight], []);
            value = self.make(Kind::Select, None, [is_set, shifted, value], []);
        }
        value
    }
}
