//! Updates a few rows of a variable in place.
//!
//! Loading splits a scatter into a read, an op on values, and an assignment:
//!
//! ```text
//! %old = tf.ReadVariableOp(%handle)
//! %new = tf.TensorScatterUpdate(%old, %indices, %rows)
//! tf.AssignVariableOp(%handle, %new)
//! ```
//!
//! As it stands that copies `%old`, since the variable still holds it. So the last two ops are one piece, an [`Update`].
//! It locks the variable, takes the tensor out, and donates it to the scatter's stage, which writes only the rows. No
//! reader can see that half done: one that comes later finds the lock, and one that came earlier shares the tensor, in
//! which case it is copied after all. So is a tensor that sessions share.

use rustc_hash::FxHashMap;
use tenrace_ir::{Graph, Kind, Op, Value};
use tenrace_prims::Interrupt;
use tenrace_tensor::{Result, Tensor};

use crate::Call;
use crate::frame::{Frame, Slot, SlotMap};
use crate::routine::HostPiece;
use crate::schedule::inputs_of;
use crate::segment::Segment;
use crate::variables::variable;

/// A smaller variable is copied in less time than it takes to end one stage and start another.
const FEWEST_ELEMENTS: usize = 1 << 12;
/// The lock is held only for an update whose own operands are so many times smaller than the variable.
const LEAST_RATIO: usize = 4;

/// Whether ops of this kind give their first operand with some elements changed.
fn changes_a_part(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, TfUpdatedRows | TfTensorStridedSliceUpdate | TfXlaDynamicUpdateSlice | TfInplaceUpdate)
        || matches!(kind, TfTensorScatterUpdate | TfTensorScatterAdd | TfTensorScatterSub)
        || matches!(kind, TfTensorScatterMin | TfTensorScatterMax)
}

/// For each assignment among `ops` that can be part of an update, the op whose result it assigns. That op can move down
/// to the assignment, since nothing between them needs its result. `ops` are in program order.
pub(crate) fn find_updates(graph: &Graph, ops: &[Op]) -> FxHashMap<Op, Op> {
    let mut updates = FxHashMap::default();
    let mut unused_changes: FxHashMap<Value, Op> = FxHashMap::default();
    for &op in ops {
        if let (Kind::TfAssignVariableOp, &[_, new]) = (graph.kind(op), graph.operands(op))
            && let Some(&change) = unused_changes.get(&new)
        {
            updates.insert(op, change);
        }
        if !unused_changes.is_empty() {
            for value in inputs_of(graph, op) {
                unused_changes.remove(&value);
            }
        }
        if let (true, &[old, ..], &[new]) = (changes_a_part(graph.kind(op)), graph.operands(op), graph.results(op)) {
            let is_small =
                |shape: &[usize]| shape.iter().fold(1usize, |n, &size| n.saturating_mul(size)) < FEWEST_ELEMENTS;
            if graph.constant(old).is_none() && !graph.ty(old).static_shape().is_some_and(is_small) {
                unused_changes.insert(new, op);
            }
        }
    }
    updates
}

pub(crate) struct Update {
    /// The op that changes a part, and the assignment.
    ops: [Op; 2],
    change: Segment,
    assignment: HostPiece,
    /// `None` if a later op needs the old value too.
    slots: Option<Slots>,
}

struct Slots {
    handle: Slot,
    old: Slot,
    new: Slot,
    /// Those of the change's other operands.
    others: Vec<Slot>,
}

impl Update {
    /// `change` is a segment of one op, at `position` in its routine.
    pub fn new(graph: &Graph, slot_map: &SlotMap, position: usize, change: Segment, assignment: HostPiece) -> Update {
        let ops = [change.ops()[0], assignment.op()];
        let (&old, others) = graph.operands(ops[0]).split_first().expect("it changes its first operand");
        let slots = || {
            Some(Slots {
                handle: slot_map.slot(graph.operands(ops[1])[0])?,
                old: slot_map.slot(old).filter(|_| !slot_map.is_live_at(old, position + 1))?,
                new: slot_map.slot(graph.result(ops[0]))?,
                others: slot_map.slots(others).into_iter().flatten().collect(),
            })
        };
        Update { ops, change, assignment, slots: slots() }
    }

    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    pub fn run(&self, slot_map: &SlotMap, frame: &mut Frame, call: &Call) -> Result<()> {
        if !self.run_in_place(slot_map, frame, call)? {
            self.change.run(slot_map, frame, call)?;
        }
        self.assignment.run(frame, call)
    }

    /// Says whether it could. The change has then been made, and is in the frame too.
    fn run_in_place(&self, slot_map: &SlotMap, frame: &mut Frame, call: &Call) -> Result<bool> {
        let Some(slots) = &self.slots else { return Ok(false) };
        let other_bytes: usize = slots.others.iter().map(|&slot| frame.get(slot).bytes().len()).sum();
        let is_small = LEAST_RATIO * other_bytes <= frame.get(slots.old).bytes().len();
        // This compiles the stage if it is new, which no reader should wait for.
        if !is_small || !self.change.takes_over(slots.old, slot_map, frame, call.engine)? {
            return Ok(false);
        }
        let handle = frame.get(slots.handle).clone();
        let Ok(variable) = variable(&handle) else { return Ok(false) };
        let mut held = variable.lock();
        if held.take_if(|held| is_same(held, frame.get(slots.old))).is_none() {
            return Ok(false);
        }
        if !frame.get(slots.old).is_sole_owner() {
            *held = Some(frame.get(slots.old).clone());
            return Ok(false);
        }
        // A stage that is not interrupted either succeeds, or leaves its inputs in the frame as they were.
        let outcome = self.change.run(slot_map, frame, &Call { interrupt: &Interrupt::default(), ..*call });
        *held = Some(frame.get(if outcome.is_ok() { slots.new } else { slots.old }).clone());
        outcome.map(|()| true)
    }
}

fn is_same(a: &Tensor, b: &Tensor) -> bool {
    a.dtype().is_plain() && a.dtype() == b.dtype() && a.shape() == b.shape() && std::ptr::eq(a.bytes(), b.bytes())
}
