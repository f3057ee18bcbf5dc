//! `rules/arm64.rules`, and its helpers.

use super::encode::offset_bits;
use crate::Value;
use crate::rewrite::Rewriter;
use crate::rewrite::prelude::*;

// Condition codes.
const NOT_EQUAL: i64 = 0x1;
const LESS: i64 = 0xb;

const LEAST: i64 = i64::MIN;

// The bits of float64.
const DOUBLE_TWO_TO_31: i64 = 0x41e0 << 48;
const DOUBLE_TWO_TO_63: i64 = 0x43e0 << 48;

include!(concat!(env!("OUT_DIR"), "/select_arm64.rs"));

impl Rewriter<'_> {
    fn wrapping_sum(&self, a: i64, b: i64) -> i64 {
        a.wrapping_add(b)
    }

    /// The size field of an access to this many bytes.
    fn size(&self, bytes: i64) -> i64 {
        bytes.ilog2().into()
    }

    /// Whether an access with this size field can take `offset` as an immediate.
    fn reaches(&self, offset: i64, size: i64) -> bool {
        offset_bits(offset, size).is_some()
    }

    /// `n` as the immediate of an addition: twelve bits, which a thirteenth shifts by twelve.
    fn addend(&self, n: i64) -> Option<i64> {
        if n & !0xfff == 0 {
            Some(n)
        } else if n & !0xff_f000 == 0 {
            Some(1 << 12 | n >> 12)
        } else {
            None
        }
    }

    /// `n` as the immediate of a logical op, if its ones are one run, which may wrap round. The immediate gives the
    /// length of the run, and how far it is rotated to the right: 0xff0 is eight ones, rotated by 60.
    fn run_of_ones(&self, n: i64) -> Option<i64> {
        let run_starts = n & !n.rotate_left(1);
        if run_starts.count_ones() != 1 {
            return None;
        }
        let rotation = (64 - run_starts.trailing_zeros()) % 64;
        let length = n.count_ones();
        Some((rotation << 6 | (length - 1)).into())
    }

    /// The condition code of a comparison. ARMv7 numbers its conditions in the same way.
    pub(crate) fn condition(&self, comparison: Value) -> i64 {
        match self.kind(comparison) {
            Kind::Eq => 0x0,
            Kind::Ne => NOT_EQUAL,
            Kind::LtU => 0x3,
            Kind::LeU => 0x9,
            Kind::LtS => LESS,
            Kind::LeS => 0xd,
            other => unreachable!("{other:?} is not a comparison"),
        }
    }

    fn opposite_condition(&self) -> i64 {
        self.condition(self.current) ^ 1
    }

    /// Whether the float with these bits is neither zero nor NaN.
    fn is_nonzero_number(&self, bits: i64) -> bool {
        f32::from_bits(bits as u32).abs() > 0.0
    }

    /// The lane that an index of `Permute` names.
    fn lane(&self, index: i64) -> i64 {
        index & 3
    }

    /// The bytes of the lanes that the constant `indices` names, as `tbl` takes them: lane 1 is bytes 4 to 7.
    fn byte_indices(&mut self, indices: Value) -> Value {
        let lanes = [0, 1, 2, 3].map(|lane| self.lane(self.function.constant_lane(indices, lane)));
        self.lane_constant(I32x, |lane| lanes[lane as usize] * 0x0404_0404 + 0x0302_0100)
    }
}
