//! `rules/amd64.rules`, and its helpers.

use crate::Value;
use crate::rewrite::Rewriter;
use crate::rewrite::prelude::*;

// Condition codes.
const NOT_EQUAL: i64 = 0x5;
const LESS: i64 = 0xc;

// The bits of a float64.
const DOUBLE_SIGN: i64 = i64::MIN;
const DOUBLE_MAGNITUDE: i64 = i64::MAX;

include!(concat!(env!("OUT_DIR"), "/select.rs"));

impl Rewriter<'_> {
    fn fits_i32(&self, n: i64) -> bool {
        i32::try_from(n).is_ok()
    }

    /// `offset + (n << shift)`, if that is a displacement with room to reach the rest of a vector.
    fn displaced(&self, offset: i64, n: i64, shift: i64) -> Option<i64> {
        let sum = n.checked_mul(1 << shift)?.checked_add(offset)?;
        if sum.unsigned_abs() < 1 << 30 { Some(sum) } else { None }
    }

    fn condition_code(&self) -> i64 {
        self.condition_code_of(self.current)
    }

    fn condition_code_of(&self, comparison: Value) -> i64 {
        match self.kind(comparison) {
            Kind::LtU => 0x2,
            Kind::Eq => 0x4,
            Kind::Ne => NOT_EQUAL,
            Kind::LeU => 0x6,
            Kind::LtS => LESS,
            Kind::LeS => 0xe,
            other => unreachable!("{other:?} is not a comparison"),
        }
    }

    /// The immediate of `vcmpps` for the current comparison.
    fn float_predicate(&self) -> i64 {
        match self.kind(self.current) {
            Kind::FEq => 0x00,
            Kind::FNe => 0x04,
            Kind::FLt => 0x11,
            Kind::FLe => 0x12,
            other => unreachable!("{other:?} does not compare floats"),
        }
    }

    /// The immediate of `vroundps` for the current op.
    fn rounding_mode(&self) -> i64 {
        match self.kind(self.current) {
            Kind::FRound => 8,
            Kind::FFloor => 9,
            Kind::FCeil => 10,
            Kind::FTrunc => 11,
            other => unreachable!("{other:?} does not round"),
        }
    }

    /// AVX2's shuffles work within each half of a register. These indices exchange the two middle quarters afterwards.
    fn halves_in_order(&mut self) -> Value {
        self.lane_constant(I32x, |lane| [0, 1, 4, 5, 2, 3, 6, 7][lane as usize])
    }

    /// The indices that show each lane of one `part` of a vector twice.
    fn doubled_lanes(&mut self, part: i64) -> Value {
        let first = part * self.lanes() / 2;
        self.lane_constant(I32x, |lane| first + lane / 2)
    }

    /// The indices with which `vpshufb` gathers the low 16 bits of each lane.
    fn low_half_bytes(&mut self) -> Value {
        self.lane_constant(I32x, |lane| if lane % 2 == 0 { 0x0504_0100 } else { 0x0d0c_0908 })
    }

    /// The immediate of `vpermilps` that swaps lanes `distance` apart.
    fn swap_within_four(&self, distance: i64) -> i64 {
        (0..4).map(|lane| (lane ^ distance) << (2 * lane)).sum()
    }

    /// Whether `value` is a load that the current op can take as its memory operand.
    fn folds(&self, value: Value) -> bool {
        let has_operand_form = match self.kind(value) {
            Kind::Load => self.function[value].attrs[1] == self.lanes(),
            Kind::LoadSplat => self.allows("avx512") && !self.is_part(value),
            _ => false,
        };
        has_operand_form && self.may_fold_load(value)
    }

    /// The memory operand that stands for `load`.
    fn memory(&mut self, load: Value) -> Value {
        let at = self.operands(load)[0];
        let address = self.make(Kind::X86Mem, None, [at], []);
        if self.kind(load) == Kind::LoadSplat {
            return self.make(Kind::X86Broadcast, Some(self.ty(load)), [address], []);
        }
        address
    }
}
