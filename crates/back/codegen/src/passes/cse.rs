//! Common subexpression elimination, by value numbering.
//!
//! Two repeatable ops with the same kind, type, attributes and operands have the same result. One walk over the body
//! looks each op up in a hash table. An op's operands have been replaced by then, so whole chains of equal ops merge.
//!
//! The earlier op must dominate the later one, which here means that its region is still open. Each entry therefore
//! records where its region ends, and is ignored after that:
//!
//! ```text
//! a = Add x y              a = Add x y
//! If                       If
//!   b = Add y x
//!   c = Neg b                c = Neg a
//! Else                     Else
//!   d = Neg a                d = Neg a       c is equal, but its arm has ended
//! EndIf                    EndIf
//! ```

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ir::Inst;
use crate::{Function, Target, Value};

/// An op that later ones may be replaced by.
struct Available {
    value: Value,
    /// The position at which the op's region ends.
    until: usize,
}

/// Replaces each repeatable op by an equal one that is visible where it stands.
pub(super) fn share_common_subexpressions(function: &mut Function, _: &Target) {
    share_among(function, |_| true);
}

/// The same, for only the ops that are candidates.
pub(super) fn share_among(function: &mut Function, is_candidate: impl Fn(Value) -> bool) {
    let length = function.body.len();
    let region_ends = function.region_ends();
    let mut replacements = function.per_value(None);
    // The keys are the ops' hashes, which keeps the table small. Of two ops that collide, it forgets the earlier.
    let candidates = function.body.iter().filter(|&&op| is_candidate(op)).count();
    let mut table = FxHashMap::with_capacity_and_hasher(candidates, FxBuildHasher);
    // Where each open region ends, outermost first.
    let mut open_ends = vec![length];
    for (position, &region_end) in region_ends.iter().enumerate() {
        let op = function.body[position];
        function.substitute(op, &replacements);
        let inst = &function[op];
        if inst.kind.closes_region() {
            open_ends.pop();
        }
        if inst.kind.opens_region() {
            open_ends.push(region_end);
        }
        if !is_candidate(op) || !inst.is_repeatable() {
            continue;
        }
        let until = *open_ends.last().expect("the function is a region");
        let earlier = table.entry(FxBuildHasher.hash_one(key(inst))).or_insert(Available { value: op, until });
        if earlier.value == op {
            continue;
        }
        if earlier.until > position && key(&function[earlier.value]) == key(inst) {
            replacements[op] = Some(earlier.value);
        } else {
            *earlier = Available { value: op, until };
        }
    }
    function.body.retain(|&op| replacements[op].is_none());
}

/// What makes two ops equal. Commutative operands are in order, so that `Add x y` and `Add y x` have one key.
fn key(inst: &Inst) -> impl Eq + Hash {
    let (commuting, others) = match inst.operands.split_first_chunk() {
        Some((&[x, y], others)) if inst.kind.info().commutative => (Some((x.min(y), x.max(y))), others),
        _ => (None, &inst.operands[..]),
    };
    (inst.kind, inst.ty, inst.attrs, commuting, others)
}
