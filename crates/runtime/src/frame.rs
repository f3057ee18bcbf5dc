//! Where values live while a routine runs.
//!
//! A running routine keeps its tensors in a [`Frame`], which is an array of slots. Slots are given out as a linear scan
//! gives out registers: a value has its slot from its definition to its last use, and then the next value takes it.
//!
//! ```text
//!                        %x is in slot 0
//! %a = tf.Neg(%x)        %a takes slot 1, since %x is needed again
//! %b = tf.Mul(%a, %x)    both are moved out of their slots, and %b takes one of those
//! ```
//!
//! Moving a tensor out at its last use frees it early, and lets a host op update it in place.

use rustc_hash::FxHashMap;
use tenrace_ir::{Graph, Op, Value};
use tenrace_tensor::Tensor;

use crate::schedule::inputs_of;

/// An index into a frame.
pub(crate) type Slot = usize;

/// How a piece gets one of its inputs.
#[derive(Clone)]
pub(crate) enum Operand {
    Constant(Tensor),
    /// A later piece needs the value too.
    Shared(Slot),
    /// The last use, which empties the slot: the piece may then be the tensor's only owner.
    Last(Slot),
}

/// The values of one running routine.
pub(crate) struct Frame(Vec<Option<Tensor>>);

const FILLED: &str = "a slot is filled from a value's definition to its last use";

impl Frame {
    pub fn new(slots: usize) -> Frame {
        Frame(vec![None; slots])
    }

    /// A frame with `tensors` in its slots, in order.
    pub fn holding(tensors: &[Tensor]) -> Frame {
        Frame(tensors.iter().cloned().map(Some).collect())
    }

    pub fn get(&self, slot: Slot) -> &Tensor {
        self.0[slot].as_ref().expect(FILLED)
    }

    /// Fills or empties a slot, and gives what it held.
    pub fn replace(&mut self, slot: Slot, tensor: Option<Tensor>) -> Option<Tensor> {
        std::mem::replace(&mut self.0[slot], tensor)
    }

    pub fn fetch(&mut self, operands: &[Operand]) -> Vec<Tensor> {
        let fetch = |operand: &Operand| match *operand {
            Operand::Constant(ref tensor) => tensor.clone(),
            Operand::Shared(slot) => self.get(slot).clone(),
            Operand::Last(slot) => self.0[slot].take().expect(FILLED),
        };
        operands.iter().map(fetch).collect()
    }

    /// Undoes [`Frame::fetch`].
    pub fn put_back(&mut self, operands: &[Operand], tensors: Vec<Tensor>) {
        for (operand, tensor) in operands.iter().zip(tensors) {
            if let Operand::Last(slot) = *operand {
                self.0[slot] = Some(tensor);
            }
        }
    }

    /// Keeps each tensor that has a slot, and drops the others.
    pub fn store(&mut self, slots: &[Option<Slot>], tensors: Vec<Tensor>) {
        for (slot, tensor) in slots.iter().zip(tensors) {
            if let Some(slot) = *slot {
                self.0[slot] = Some(tensor);
            }
        }
    }
}

/// The slot and the last use of each value of a routine. Positions count its ops in the order that they run; the
/// routine's results are used one past the last.
///
/// Values whose lives do not overlap share a slot, whatever the pieces and stages, so that a frame stays small.
pub(crate) struct SlotMap {
    slots: FxHashMap<Value, Slot>,
    last_uses: FxHashMap<Value, usize>,
    pub size: usize,
}

impl SlotMap {
    pub fn new(graph: &Graph, parameters: &[Value], ops: &[Op], results: &[Value]) -> SlotMap {
        let inputs: Vec<Vec<Value>> = ops.iter().map(|&op| inputs_of(graph, op)).collect();
        let mut last_uses = FxHashMap::default();
        for (position, values) in inputs.iter().map(Vec::as_slice).chain([results]).enumerate() {
            for &value in values {
                last_uses.insert(value, position);
            }
        }
        let mut map = SlotMap { slots: FxHashMap::default(), last_uses, size: 0 };
        let mut free = Vec::new();
        map.allocate(parameters, &mut free);
        for (position, (&op, mut inputs)) in ops.iter().zip(inputs).enumerate() {
            inputs.sort_unstable();
            inputs.dedup();
            for value in inputs {
                if !map.is_live_at(value, position + 1) {
                    free.extend(map.slot(value));
                }
            }
            map.allocate(graph.results(op), &mut free);
        }
        map
    }

    /// Gives a slot to each of `values` that is used.
    fn allocate(&mut self, values: &[Value], free: &mut Vec<Slot>) {
        for value in values.iter().filter(|value| self.last_uses.contains_key(value)) {
            let slot = free.pop().unwrap_or(self.size);
            self.size = self.size.max(slot + 1);
            self.slots.insert(*value, slot);
        }
    }

    /// `None` for a constant, and for a value that nothing uses.
    pub fn slot(&self, value: Value) -> Option<Slot> {
        self.slots.get(&value).copied()
    }

    pub fn slots(&self, values: &[Value]) -> Vec<Option<Slot>> {
        values.iter().map(|&value| self.slot(value)).collect()
    }

    /// Whether the op at `position` or a later one uses `value`.
    pub fn is_live_at(&self, value: Value, position: usize) -> bool {
        self.last_uses.get(&value).is_some_and(|&last| last >= position)
    }

    /// How a piece that ends before `end` gets `values`.
    pub fn operands(&self, graph: &Graph, values: &[Value], end: usize) -> Vec<Operand> {
        let last_index: FxHashMap<Value, usize> = values.iter().copied().zip(0..).collect();
        let operand = |(index, &value): (usize, &Value)| match graph.constant(value) {
            Some(tensor) => Operand::Constant(tensor.clone()),
            None if self.is_live_at(value, end) || index < last_index[&value] => Operand::Shared(self.slots[&value]),
            None => Operand::Last(self.slots[&value]),
        };
        values.iter().enumerate().map(operand).collect()
    }
}
