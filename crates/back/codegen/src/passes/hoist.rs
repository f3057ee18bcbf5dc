//! Loop-invariant code motion.
//!
//! The *depth* of an op is the number of loops and conditionals around it. A repeatable op can rise to the depth of
//! its deepest operand. One walk over the body keeps a list of ops for each open loop or conditional, and appends each
//! op to the list of the depth that it rises to. When a loop ends, its list is appended to its parent's, and so comes
//! after all that was hoisted out of it. An op's operands have risen before it, so whole chains rise in one walk:
//!
//! ```text
//!                              a = Mul n 4
//! Loop (i)                     Loop (i)
//!                                b = Mul i a
//!   Loop (j)                     Loop (j)
//!     a = Mul n 4
//!     b = Mul i a
//!     c = Add b j                  c = Add b j
//! ```
//!
//! There are three limits:
//!
//! - An op leaves a conditional only on its way out of a loop, since otherwise it would just run more often.
//! - What may fault, such as a load or a division, stays under its condition.
//! - A vector load leaves only an innermost loop. Further out it would be spilled around the inner loops, and a reload
//!   costs as much as the load.

use super::cse;
use crate::ir::{Inst, PerValue};
use crate::ops::Role;
use crate::{Function, Kind, Target, Value};

/// The whole function, an open loop, or an open conditional with both its arms.
struct Level {
    /// The `Loop` that starts it, if it is one.
    loop_op: Option<Value>,
    /// The ops that it has so far.
    ops: Vec<Value>,
}

/// Moves each repeatable op to just before the outermost loop in which it is invariant.
pub(super) fn hoist_invariants(function: &mut Function, _: &Target) {
    let is_innermost = function.innermost_loops();
    let mut depths = function.per_value(0);
    let mut has_risen = function.per_value(false);
    // Indexed by depth.
    let mut levels = vec![Level { loop_op: None, ops: Vec::new() }];
    for &op in &function.body {
        let inst = &function[op];
        match inst.kind {
            Kind::Loop => levels.push(Level { loop_op: Some(op), ops: Vec::new() }),
            Kind::If => {
                // The test joins the conditional's list, so that nothing is hoisted to between it and the `If`.
                let outer = levels.last_mut().expect("regions nest");
                let test = outer.ops.pop().expect("an `If` follows its test");
                levels.push(Level { loop_op: None, ops: vec![test] });
            }
            Kind::Repeat | Kind::EndIf => {
                let closed = levels.pop().expect("regions nest");
                let outer = levels.last_mut().expect("regions nest");
                outer.ops.extend(closed.ops);
            }
            _ => {}
        }
        let depth = hoisted_depth(inst, &levels, &depths, &is_innermost);
        depths[op] = depth;
        has_risen[op] = depth + 1 < levels.len();
        levels[depth].ops.push(op);
    }
    function.body = levels.swap_remove(0).ops;
    // Neighbouring loops often hoist the same thing.
    cse::share_among(function, |op| has_risen[op]);
}

/// The depth at which `inst` belongs. It now stands in the last of `levels`.
fn hoisted_depth(inst: &Inst, levels: &[Level], depths: &PerValue<usize>, is_innermost: &PerValue<bool>) -> usize {
    let mut depth = levels.len() - 1;
    if !inst.is_repeatable() {
        return depth;
    }
    let may_fault = inst.kind.role() != Role::Pure;
    let is_vector_load = inst.kind.role() == Role::Reads && inst.ty.is_vector();
    let deepest_operand = inst.operands.iter().map(|&operand| depths[operand]).max().unwrap_or(0);
    for leaving in (deepest_operand + 1..levels.len()).rev() {
        match levels[leaving].loop_op {
            Some(loop_op) if is_vector_load && !is_innermost[loop_op] => break,
            Some(_) => depth = leaving - 1,
            None if may_fault => break,
            None => {}
        }
    }
    depth
}
