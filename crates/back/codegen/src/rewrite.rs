//! What compiled rules run on, and the helpers that do not depend on the back end.
//!
//! The build script turns each `.rules` file into one function, which takes an op and gives its replacement if a rule
//! matches. That function looks at ops and makes new ones only through a [`Rewriter`]. Each op that a rule makes goes
//! through the rules at once, so a pass visits the body just once and needs no worklist:
//!
//! ```text
//! emit(Sub x 0x10)          a rule matches, and makes
//!   emit(Add x -0x10)       no rule matches, so this op is appended to `emitted`, and replaces the `Sub`
//! ```

use std::convert::Infallible;

use crate::ir::PerValue;
use crate::ops::Role;
use crate::{Function, Kind, Target, Ty, Value, evaluate};

/// The names that compiled rules expect.
pub(crate) mod prelude {
    pub(crate) use super::Rewriter as Cx;
    pub(crate) use crate::Ty::*;
    pub(crate) use crate::{Kind, Value as Op, Value as Replacement};
    pub(crate) use std::convert::Infallible as Error;
}

/// A compiled `.rules` file.
pub(crate) type Rules = fn(&mut Rewriter, Value) -> Result<Option<Value>, Infallible>;

/// Where an op stands, and how often it is used. Lowering asks this before it folds one op into another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site {
    pub use_count: u32,
    /// The innermost loop around the op.
    pub enclosing_loop: Option<Value>,
    /// Ops with the same number have no control op between them.
    pub block: u32,
    /// How many ops before this one have an effect. Ops with the same number have no write between them.
    pub writes_before: u32,
}

/// The sites of a function that is being lowered.
pub(crate) struct Sites {
    /// The site of each op from before lowering.
    pub of: PerValue<Site>,
    /// The site of the op that is being lowered, which is also that of all that rules make from it.
    pub here: Site,
}

pub(crate) struct Rewriter<'a> {
    pub function: &'a mut Function,
    target: &'a Target,
    rules: Rules,
    /// The ops that no rule replaces, in order.
    pub emitted: Vec<Value>,
    /// The op that rules are being tried on.
    pub current: Value,
    /// Only lowering has these.
    pub sites: Option<Sites>,
}

impl<'a> Rewriter<'a> {
    pub fn new(function: &'a mut Function, target: &'a Target, rules: Rules) -> Rewriter<'a> {
        Rewriter { current: function.body[0], function, target, rules, emitted: Vec::new(), sites: None }
    }

    /// Emits `op`, or what the rules replace it with, and gives the value that now stands for it.
    pub fn emit(&mut self, op: Value) -> Value {
        self.current = op;
        let Ok(replacement) = (self.rules)(self, op);
        if let Some(replacement) = replacement {
            return replacement;
        }
        if !self.kind(op).is_outside_body() {
            self.emitted.push(op);
        }
        op
    }
}

/// What the generated code of rules calls, to match ops and to make them.
impl Rewriter<'_> {
    pub fn kind(&self, op: Value) -> Kind {
        self.function[op].kind
    }

    pub fn operands(&self, op: Value) -> &[Value] {
        &self.function[op].operands
    }

    /// The op that defines `value`. In kernel SSA the two have one name.
    pub fn definition(&self, value: Value) -> Option<Value> {
        Some(value)
    }

    pub fn result_type(&self, op: Value) -> Ty {
        self.function[op].ty
    }

    pub fn attr_int(&self, op: Value, index: usize, _name: &str) -> Option<i64> {
        Some(self.function[op].attrs[index])
    }

    /// A tag names the instruction set or the extension that a rule is for.
    pub fn allows(&self, tag: &str) -> bool {
        tag == self.target.isa.name() || self.target.features().any(|feature| feature.name() == tag)
    }

    /// Makes an op and emits it. Each of `named_attrs` is an attribute's index, name and value.
    pub fn make<const N: usize, const M: usize>(
        &mut self,
        kind: Kind,
        ty: Option<Ty>,
        operands: [Value; N],
        named_attrs: [(usize, &'static str, i64); M],
    ) -> Value {
        let mut attrs = [0; 3];
        for (index, _, value) in named_attrs {
            attrs[index] = value;
        }
        if kind == Kind::Const
            && let Some(ty) = ty
        {
            return self.function.constant(ty, attrs[0]);
        }
        let op = self.function.create(kind, ty, &operands, &attrs);
        self.emit(op)
    }
}

/// Helpers that rules call by name.
impl Rewriter<'_> {
    pub fn ty(&self, value: Value) -> Ty {
        self.function[value].ty
    }

    pub fn has_lanes(&self, ty: Ty) -> bool {
        ty.is_vector()
    }

    pub fn is_mask(&self, ty: Ty) -> bool {
        matches!(ty, Ty::Mask | Ty::MaskPart)
    }

    /// Whether `value` is a part of a vector of float64.
    pub fn is_part(&self, value: Value) -> bool {
        self.ty(value) == Ty::F64Part
    }

    pub fn lanes(&self) -> i64 {
        self.function.lanes as i64
    }

    /// The result of the current op, whose operands are all `Const`.
    pub fn folded(&self) -> Option<i64> {
        evaluate::lane(self.function, self.current, |value| self.function[value].attrs[0])
    }

    pub fn wrap(&self, ty: Ty, n: i64) -> i64 {
        self.function.wrap(ty, n)
    }

    pub fn bits(&self, ty: Ty) -> i64 {
        self.function.bits(ty)
    }

    /// Whether a cast between these types loses nothing.
    pub fn keeps_bits(&self, from: Ty, to: Ty) -> bool {
        match from {
            Ty::F32x | Ty::I32x => to.is_vector(),
            Ty::Ptr => to == Ty::I64,
            Ty::I64 => to == Ty::Ptr && self.target.pointer_bytes() == 8,
            Ty::Flag => true,
            Ty::Mask | Ty::I16x | Ty::F64x | Ty::F64Part | Ty::MaskPart => false,
        }
    }

    pub fn negated(&self, n: i64) -> i64 {
        n.wrapping_neg()
    }

    /// The logarithm of a positive power of two.
    pub fn log2(&self, n: i64) -> Option<i64> {
        if n > 0 && n.count_ones() == 1 { Some(n.ilog2().into()) } else { None }
    }

    pub fn ceil_log2(&self, n: i64) -> i64 {
        i64::from((n - 1).ilog2()) + 1
    }

    pub fn power_of_two(&self, exponent: i64) -> i64 {
        1 << exponent
    }

    /// The low bits of the multiplier for an unsigned division by `n` (Granlund and Montgomery, 1994).
    ///
    /// `x / n` equals `(x * m) >> k`, where `m` is `2^k / n` rounded up, if `k` is large enough. With 32 bits and
    /// `n` = 7, `k` is 35 and `m` is 0x1_2492_4925. That is one bit too wide, so the rule multiplies by the low bits
    /// and adds `x` for the top one.
    pub fn unsigned_reciprocal(&self, ty: Ty, n: i64) -> i64 {
        self.reciprocal(self.bits(ty), n)
    }

    /// The same for a signed division, whose dividend has one bit fewer.
    pub fn signed_reciprocal(&self, ty: Ty, n: i64) -> i64 {
        self.reciprocal(self.bits(ty) - 1, n)
    }

    fn reciprocal(&self, dividend_bits: i64, n: i64) -> i64 {
        let shift = dividend_bits + self.ceil_log2(n);
        ((1u128 << shift) / n as u128 + 1) as i64
    }

    /// The constant whose lane `i` is `lane(i)`.
    pub fn lane_constant(&mut self, ty: Ty, lane: impl Fn(i64) -> i64) -> Value {
        let lanes = (0..self.lanes()).map(|index| lane(index) as i32).collect();
        self.function.lane_constant(ty, lanes)
    }

    /// A mask that holds in the first `count` lanes.
    pub fn first_lanes(&mut self, count: i64) -> Value {
        self.lane_constant(Ty::Mask, |index| if index < count { -1 } else { 0 })
    }

    /// The indices of the `Permute` that does what `SwapLanes [distance]` does.
    pub fn swap_indices(&mut self, distance: i64) -> Value {
        self.lane_constant(Ty::I32x, |index| index ^ distance)
    }

    pub fn lane_multiples(&mut self, factor: i64) -> Value {
        self.lane_constant(Ty::I32x, |index| index * factor)
    }

    /// The site of `value` and that of the op being lowered, unless `value` was made during lowering.
    fn site_and_here(&self, value: Value) -> Option<(&Site, &Site)> {
        let sites = self.sites.as_ref()?;
        Some((sites.of.get(value)?, &sites.here))
    }

    /// Whether `value` is computed in the loop being lowered, so that to repeat it here undoes no hoisting.
    pub fn same_loop(&self, value: Value) -> bool {
        self.site_and_here(value).is_some_and(|(site, here)| site.enclosing_loop == here.enclosing_loop)
    }

    /// Whether only the op being lowered uses `value`, and may compute it without undoing any hoisting.
    pub fn is_private(&self, value: Value) -> bool {
        self.same_loop(value) && self.site_and_here(value).is_some_and(|(site, _)| site.use_count == 1)
    }

    /// Whether `load` may become the memory operand of the current op.
    pub fn may_fold_load(&self, load: Value) -> bool {
        let Some((site, here)) = self.site_and_here(load) else {
            return false;
        };
        if site.use_count != 1 || site.block != here.block {
            return false;
        }
        // The load would move down to its user, so nothing between them may change what it reads.
        if !self.function[load].is_repeatable() && site.writes_before != here.writes_before {
            return false;
        }
        // An instruction has at most one memory operand.
        self.operands(self.current).iter().all(|&operand| self.kind(operand).role() != Role::Inline)
    }
}
