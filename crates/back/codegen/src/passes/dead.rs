//! Removes work that nothing observes.

use crate::ir::PerValue;
use crate::ops::Role;
use crate::{Function, Kind, Target, Value};

/// A block that two edges lead to: the start of a loop, or the merge of a conditional.
struct Join {
    /// The control ops that pass its parameters: a `Loop` and its `Repeat`, or an `Else` and its `EndIf`.
    edges: [Value; 2],
    /// The position of the control op that its parameters follow.
    position: usize,
    /// For a loop, the position of the `Repeat`, which passes the same values on to the loop's results.
    loop_exit: Option<usize>,
}

/// Removes ops without effect whose results are unused, and block parameters likewise.
///
/// This is mark and sweep. Ops with effects and control ops are live, and so is all that a live op uses. But an edge
/// does not keep alive what it passes: only a live parameter does. So a value that goes round a loop, and is of use
/// only to itself, is removed:
///
/// ```text
/// Loop 0 0                     Loop 0
///   i = Phi                      i = Phi
///   n = Phi
///   j = Add i 1                  j = Add i 1
///   m = Add n 4
///   Test (LtS j end)             Test (LtS j end)
/// Repeat j m                   Repeat j
/// ```
pub(super) fn remove_dead_code(function: &mut Function, _: &Target) {
    let joins = find_joins(function);
    let mut is_live = mark_live(function, &joins);
    for join in &joins {
        let stays: Vec<bool> = function.phis(join.position).iter().map(|&phi| is_live[phi]).collect();
        // A `Repeat` has one list of values for both its edges, so a live parameter keeps even an unused result.
        if let Some(exit) = join.loop_exit {
            for (&result, &stays) in function.phis(exit).iter().zip(&stays) {
                is_live[result] = stays;
            }
        }
        for edge in join.edges {
            let mut stays = stays.iter();
            function.insts[edge].operands.retain(|_| stays.next() == Some(&true));
        }
    }
    function.body.retain(|&op| is_live[op]);
}

fn find_joins(function: &Function) -> Vec<Join> {
    let region_ends = function.region_ends();
    let mut joins = Vec::new();
    for (start, &op) in function.body.iter().enumerate() {
        let end = region_ends[start];
        match function[op].kind {
            Kind::Loop => joins.push(Join { edges: [op, function.body[end]], position: start, loop_exit: Some(end) }),
            Kind::Else => joins.push(Join { edges: [op, function.body[end]], position: end, loop_exit: None }),
            _ => {}
        }
    }
    joins
}

fn mark_live(function: &Function, joins: &[Join]) -> PerValue<bool> {
    // What each block parameter keeps alive. A loop's result keeps the loop's parameter, as they share an operand.
    let mut sources = function.per_value(None);
    for join in joins {
        for (index, &phi) in function.phis(join.position).iter().enumerate() {
            sources[phi] = Some(join.edges.map(|edge| function[edge].operands[index]));
            if let Some(exit) = join.loop_exit {
                let result = function.phis(exit)[index];
                sources[result] = Some([phi, phi]);
            }
        }
    }

    let is_root = |kind: Kind| kind != Kind::Phi && matches!(kind.role(), Role::Writes | Role::Control);
    let mut worklist: Vec<Value> = function.body.iter().copied().filter(|&op| is_root(function[op].kind)).collect();
    let mut is_live = function.per_value(false);
    while let Some(op) = worklist.pop() {
        if is_live[op] {
            continue;
        }
        is_live[op] = true;
        if let Some(sources) = sources[op] {
            worklist.extend(sources);
        } else if function[op].kind.role() != Role::Control {
            worklist.extend(&function[op].operands);
        }
    }
    is_live
}

/// The widest store to one address within a run of ops.
#[derive(Clone, Copy)]
struct LaterStore {
    run: usize,
    bytes: i64,
}

/// Removes stores that a later one to the same address covers.
///
/// The walk goes upwards. It cuts the body into *runs* at every op that could observe memory, such as an unstable
/// load, a call or a branch. A store is dead if one further down in its run has the same address and is no narrower.
pub(super) fn remove_dead_stores(function: &mut Function, _: &Target) {
    // Indexed by the address.
    let mut later_stores = function.per_value(LaterStore { run: 0, bytes: 0 });
    let mut is_dead = function.per_value(false);
    let mut run = 1;
    for &op in function.body.iter().rev() {
        let inst = &function[op];
        let bytes = match inst.kind {
            Kind::Store => function[inst.operands[1]].ty.lane_bytes() as i64 * inst.attrs[0],
            Kind::StoreInt | Kind::StoreBytes => inst.attrs[0],
            _ => {
                if !inst.is_repeatable() {
                    run += 1;
                }
                continue;
            }
        };
        let later = &mut later_stores[inst.operands[0]];
        if later.run == run && later.bytes >= bytes {
            is_dead[op] = true;
        } else {
            *later = LaterStore { run, bytes };
        }
    }
    function.body.retain(|&op| !is_dead[op]);
}
