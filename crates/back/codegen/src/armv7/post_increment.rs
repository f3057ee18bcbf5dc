//! Prepares addresses for NEON's loads and stores, which take no offset but can advance their pointer afterwards.
//!
//! Within a block, the accesses that share a base get one pointer. It advances from each access to the next, and after
//! the last to the base's value in the next iteration. Each advance stands just after an access, where the assembler
//! merges it into that instruction as a *write-back*:
//!
//! ```text
//! x = Load p                  x = Load p                    vld1.32 {d16, d17}, [r0]!
//!                             p1 = arm.advance [16] p
//! y = Load (Add p 16)         y = Load p1                   vld1.32 {d20, d21}, [r0], r1
//!                             p2 = arm.stride p1 48
//! Repeat (Add p 64)           Repeat p2
//! ```
//!
//! A write-back adds either the size of the access or a register. Any other distance is given a register only in an
//! innermost loop, by `arm.stride`. Elsewhere it is left to an addition.

use rustc_hash::FxHashMap;

use crate::ops::Role;
use crate::{Function, Kind, Ty, Value};

/// The latest access from some base.
#[derive(Clone, Copy)]
struct Access {
    position: usize,
    pointer: Value,
    /// How far `pointer` is from the base.
    offset: i64,
    bytes: i64,
}

/// The chains of accesses that have been formed so far.
struct Chains<'a> {
    function: &'a mut Function,
    /// For each position, the advance that is to follow the op there.
    advances: Vec<Option<Value>>,
    /// For each base, its latest access in this block.
    latest: FxHashMap<Value, Access>,
    in_innermost_loop: bool,
}

/// Rewrites the addresses of whole vectors.
pub(crate) fn form_post_increments(function: &mut Function) {
    let is_innermost = function.innermost_loops();
    let body = std::mem::take(&mut function.body);
    let mut chains =
        Chains { function, advances: vec![None; body.len()], latest: FxHashMap::default(), in_innermost_loop: false };
    for (position, &op) in body.iter().enumerate() {
        let kind = chains.function[op].kind;
        if let Some(bytes) = write_back_size(chains.function, op) {
            chains.chain_access(op, position, bytes);
        } else if kind == Kind::Loop {
            chains.in_innermost_loop = is_innermost[op];
        } else if kind == Kind::Repeat {
            chains.chain_back_edge(op);
            chains.in_innermost_loop = false;
        }
        if kind.role() == Role::Control {
            chains.latest.clear();
        }
    }

    for (op, advance) in body.into_iter().zip(chains.advances) {
        function.body.push(op);
        if let Some(advance) = advance {
            function.body.push(advance);
        }
    }
}

impl Chains<'_> {
    /// Takes the address of `op` from the latest access with the same base, if there is one.
    fn chain_access(&mut self, op: Value, position: usize, bytes: i64) {
        let address = self.function[op].operands[0];
        let (base, offset) = base_and_offset(self.function, address);
        let pointer = match self.latest.get(&base) {
            Some(&previous) => self.advance(previous, offset),
            None => address,
        };
        self.function.insts[op].operands[0] = pointer;
        self.latest.insert(base, Access { position, pointer, offset, bytes });
    }

    /// Takes each pointer that `repeat` passes to the next iteration from the last access with the same base.
    fn chain_back_edge(&mut self, repeat: Value) {
        for index in 0..self.function[repeat].operands.len() {
            let next = self.function[repeat].operands[index];
            let (base, offset) = base_and_offset(self.function, next);
            // Only one advance can follow an access, so the access is forgotten.
            if let Some(last) = self.latest.remove(&base)
                && offset != 0
            {
                self.function.insts[repeat].operands[index] = self.advance(last, offset);
            }
        }
    }

    /// The pointer that is `offset` from the base of `access`, as an advance just after that access.
    fn advance(&mut self, access: Access, offset: i64) -> Value {
        let distance = offset - access.offset;
        if distance == 0 {
            return access.pointer;
        }
        let advance = if distance != access.bytes && self.in_innermost_loop {
            let stride = self.function.constant(Ty::Ptr, distance);
            self.function.create(Kind::ArmStride, None, &[access.pointer, stride], &[])
        } else {
            self.function.create(Kind::ArmAdvance, None, &[access.pointer], &[distance])
        };
        self.advances[access.position] = Some(advance);
        advance
    }
}

/// The bytes that `op` moves, if it becomes one instruction that can have a write-back.
fn write_back_size(function: &Function, op: Value) -> Option<i64> {
    let inst = &function[op];
    match inst.kind {
        Kind::Load if inst.attrs[1] == 4 && inst.ty != Ty::I16x => Some(16),
        Kind::Store if inst.attrs[0] == 4 && function[inst.operands[1]].ty != Ty::I16x => Some(16),
        Kind::LoadSplat => Some(4),
        _ => None,
    }
}

/// Splits a constant off `address`.
fn base_and_offset(function: &Function, address: Value) -> (Value, i64) {
    let inst = &function[address];
    if inst.kind == Kind::Add {
        let left = inst.operands[0];
        let right = inst.operands[1];
        if let Some(offset) = function.constant_value(right) {
            return (left, offset);
        }
        if let Some(offset) = function.constant_value(left) {
            return (right, offset);
        }
    }
    (address, 0)
}
