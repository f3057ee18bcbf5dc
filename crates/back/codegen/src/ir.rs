//! Kernel SSA.
//!
//! A function's *body* is one list of ops, in the order of the machine code. An op has at most one result, so a
//! [`Value`] names both. A *position* is an index into the body.
//!
//! Control flow is structured. The control ops cut the body into *blocks*, and pass values from one block to the next
//! along *edges*. The `Phi`s after a control op are the *parameters* of the block that starts there, and receive those
//! values in order:
//!
//! ```text
//! Loop first...               Test flag
//!   Phi...                    If
//!   the loop's body             the first arm
//!   Test flag                 Else results...
//! Repeat next...                the second arm
//! Phi...                      EndIf results...
//!                             Phi...
//! ```
//!
//! A loop's body and each arm are *regions*. A value is visible only in the region that defines it, and in those
//! nested in that one, so it can leave only as a block parameter. Dominance and loop depth can thus be read off the
//! list, and there is no control-flow graph.
//!
//! Two sorts of op are operands of others but have no position. A *constant* is visible everywhere. An *inline* op is
//! an address mode, which is part of the instruction that uses it. The *inputs* of an op are its operands, with the
//! operands of an inline op in place of that op.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::evaluate::extend;
use crate::ops::{ResultType, Role};
use crate::{Kind, Target};

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// A scalar integer of 64 bits, on every target.
    I64,
    /// An integer as wide as a pointer: addresses, indices and counters.
    Ptr,
    /// A scalar condition.
    Flag,
    /// A vector of float32 that fills a register. Every vector type has as many lanes as this one.
    F32x,
    I32x,
    /// A vector of 16-bit values, in the lower half of a register. It is only loaded, stored and converted.
    I16x,
    /// A vector of float64, which takes two registers.
    F64x,
    /// A condition for each lane.
    Mask,
    /// The lower or the upper lanes of an `F64x`, in one register. Only the `split` pass makes these.
    F64Part,
    /// The conditions for those lanes.
    MaskPart,
}

impl Ty {
    /// Whether the type has lanes.
    pub fn is_vector(self) -> bool {
        !matches!(self, Ty::I64 | Ty::Ptr | Ty::Flag)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Ty::F32x | Ty::F64x | Ty::F64Part)
    }

    /// The bytes that a `Load` or a `Store` moves for each lane that it counts. Those of a part count its 32-bit words.
    pub fn lane_bytes(self) -> usize {
        match self {
            Ty::I16x => 2,
            Ty::F32x | Ty::I32x | Ty::F64Part => 4,
            Ty::F64x => 8,
            Ty::I64 | Ty::Ptr | Ty::Flag | Ty::Mask | Ty::MaskPart => unreachable!("{self:?} is no vector in memory"),
        }
    }

    /// The registers that one value takes.
    pub fn registers(self) -> usize {
        if self == Ty::F64x { 2 } else { 1 }
    }
}

/// The size of an integer in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    B8,
    B16,
    B32,
    B64,
}

impl Width {
    /// The size in bytes.
    pub fn bytes(self) -> usize {
        1 << self as usize
    }
}

/// An op of one function, and its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

impl Value {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A side table, with an entry for each value of a function.
#[derive(Clone)]
pub(crate) struct PerValue<T>(Vec<T>);

impl<T> Index<Value> for PerValue<T> {
    type Output = T;
    fn index(&self, value: Value) -> &T {
        &self.0[value.index()]
    }
}

impl<T> IndexMut<Value> for PerValue<T> {
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.0[value.index()]
    }
}

impl<T> PerValue<T> {
    /// `None` for a value made after this table.
    pub fn get(&self, value: Value) -> Option<&T> {
        self.0.get(value.index())
    }
}

pub(crate) type Operands = SmallVec<[Value; 4]>;

/// An op. It is `pub` only because `Index` names it; the crate does not export it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub kind: Kind,
    /// Means nothing if the op has no result.
    pub ty: Ty,
    pub operands: Operands,
    /// In the order of the op's row. Those that the row does not have are zero.
    pub attrs: [i64; 3],
}

impl Inst {
    /// Whether the result depends only on the operands, so that passes may share the op or compute it elsewhere.
    pub fn is_repeatable(&self) -> bool {
        match self.kind.role() {
            Role::Pure | Role::Traps => true,
            // The first attribute of a load says whether its memory is stable.
            Role::Reads => self.attrs[0] != 0,
            _ => false,
        }
    }
}

/// A kernel, as a `Builder` makes it.
#[derive(Clone)]
pub struct Function {
    pub(crate) name: String,
    pub(crate) lanes: usize,
    pub(crate) pointer_bytes: usize,
    pub(crate) flushes_subnormals: bool,
    /// Every op that has been made, whether or not it is still in the body.
    pub(crate) insts: PerValue<Inst>,
    pub(crate) body: Vec<Value>,
    /// What `Lanes` ops refer to.
    pub(crate) lane_lists: Vec<Vec<i32>>,
    /// Constants are interned, so that equal ones are the same `Value`.
    constants: FxHashMap<(Ty, i64), Value>,
    lane_constants: FxHashMap<(Ty, Vec<i32>), Value>,
}

impl Index<Value> for Function {
    type Output = Inst;
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

impl Function {
    pub(crate) fn new(name: &str, target: &Target) -> Function {
        Function {
            name: name.to_owned(),
            lanes: target.lanes,
            pointer_bytes: target.pointer_bytes(),
            flushes_subnormals: target.flushes_subnormals(),
            insts: PerValue(Vec::new()),
            body: Vec::new(),
            lane_lists: Vec::new(),
            constants: FxHashMap::default(),
            lane_constants: FxHashMap::default(),
        }
    }

    /// The name given to the `Builder`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The types of the parameters.
    pub fn params(&self) -> Vec<Ty> {
        self.ops_of_kind(Kind::Param).map(|inst| inst.ty).collect()
    }

    /// The ops of the body that have this kind.
    pub(crate) fn ops_of_kind(&self, kind: Kind) -> impl Iterator<Item = &Inst> {
        self.body.iter().map(|&op| &self[op]).filter(move |inst| inst.kind == kind)
    }

    /// The width of an integer of this type, or of one lane.
    pub(crate) fn bits(&self, ty: Ty) -> i64 {
        match ty {
            Ty::Ptr => 8 * self.pointer_bytes as i64,
            Ty::I16x => 16,
            Ty::F32x | Ty::I32x => 32,
            Ty::I64 | Ty::F64x | Ty::F64Part | Ty::Flag | Ty::Mask | Ty::MaskPart => 64,
        }
    }

    /// The low bits of `n` in the canonical form of a `Const` of this type: sign-extended, or 0 or 1 for a `Flag`.
    pub(crate) fn wrap(&self, ty: Ty, n: i64) -> i64 {
        match ty {
            Ty::Flag => n & 1,
            Ty::Mask | Ty::MaskPart => -(n & 1),
            _ => extend(n, self.bits(ty) / 8, true),
        }
    }

    /// A side table that has `initial` for each value made so far.
    pub(crate) fn per_value<T: Clone>(&self, initial: T) -> PerValue<T> {
        PerValue(vec![initial; self.insts.0.len()])
    }

    /// Makes an op without placing it in the body. Without `ty`, the op's row gives the type.
    pub(crate) fn create(&mut self, kind: Kind, ty: Option<Ty>, operands: &[Value], attrs: &[i64]) -> Value {
        let ty = ty.unwrap_or_else(|| self.result_type(kind, operands));
        let attrs = std::array::from_fn(|i| attrs.get(i).copied().unwrap_or(0));
        self.insts.0.push(Inst { kind, ty, operands: Operands::from_slice(operands), attrs });
        Value(self.insts.0.len() as u32 - 1)
    }

    fn result_type(&self, kind: Kind, operands: &[Value]) -> Ty {
        match kind.info().result {
            ResultType::None => Ty::I64,
            ResultType::First => self[operands[0]].ty,
            ResultType::Last => self[operands[operands.len() - 1]].ty,
            ResultType::Condition if self[operands[0]].ty.is_vector() => Ty::Mask,
            ResultType::Condition => Ty::Flag,
            ResultType::Is(ty) => ty,
        }
    }

    /// The function's one `Const` with this type and value.
    pub(crate) fn constant(&mut self, ty: Ty, n: i64) -> Value {
        let n = self.wrap(ty, n);
        if let Some(&value) = self.constants.get(&(ty, n)) {
            return value;
        }
        let value = self.create(Kind::Const, Some(ty), &[], &[n]);
        self.constants.insert((ty, n), value);
        value
    }

    /// The function's one constant with this type and these lanes.
    pub(crate) fn lane_constant(&mut self, ty: Ty, lanes: Vec<i32>) -> Value {
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.constant(ty, lanes[0].into());
        }
        let key = (ty, lanes);
        if let Some(&value) = self.lane_constants.get(&key) {
            return value;
        }
        let value = self.create(Kind::Lanes, Some(ty), &[], &[self.lane_lists.len() as i64]);
        self.lane_lists.push(key.1.clone());
        self.lane_constants.insert(key, value);
        value
    }

    /// What `value` holds, if it is a `Const`.
    pub(crate) fn constant_value(&self, value: Value) -> Option<i64> {
        let inst = &self[value];
        if inst.kind == Kind::Const { Some(inst.attrs[0]) } else { None }
    }

    /// One lane of a `Const` or a `Lanes`.
    pub(crate) fn constant_lane(&self, value: Value, lane: usize) -> i64 {
        if let Some(in_every_lane) = self.constant_value(value) {
            return in_every_lane;
        }
        let list = self[value].attrs[0] as usize;
        self.lane_lists[list][lane].into()
    }

    /// One of the 32-bit words of the register that holds a vector constant.
    pub(crate) fn constant_word(&self, value: Value, word: usize) -> i32 {
        let is_upper_word = self[value].ty == Ty::F64Part && word % 2 == 1;
        (self.constant_lane(value, word) >> if is_upper_word { 32 } else { 0 }) as i32
    }

    /// The parameters of the block that starts at the control op at `position`.
    pub(crate) fn phis(&self, position: usize) -> &[Value] {
        let count = self[self.body[position]].operands.len();
        &self.body[position + 1..][..count]
    }

    /// For each position of a `Loop`, `If` or `Else`, the position of the op that ends the region it starts.
    pub(crate) fn region_ends(&self) -> Vec<usize> {
        let mut ends = vec![0; self.body.len()];
        let mut open_starts = Vec::new();
        for (position, &op) in self.body.iter().enumerate() {
            let kind = self[op].kind;
            if kind.closes_region() {
                let start = open_starts.pop().expect("regions nest");
                ends[start] = position;
            }
            if kind.opens_region() {
                open_starts.push(position);
            }
        }
        ends
    }

    /// For each `Loop`, whether it holds no other.
    pub(crate) fn innermost_loops(&self) -> PerValue<bool> {
        let mut is_innermost = self.per_value(false);
        // The latest `Loop`, unless a `Repeat` has come since.
        let mut candidate = None;
        for &op in &self.body {
            match self[op].kind {
                Kind::Loop => candidate = Some(op),
                Kind::Repeat => {
                    if let Some(start) = candidate.take() {
                        is_innermost[start] = true;
                    }
                }
                _ => {}
            }
        }
        is_innermost
    }

    /// Visits the operands of `op`, and in place of an inline one, its own.
    pub(crate) fn for_each_input(&self, op: Value, visit: &mut impl FnMut(Value)) {
        for &operand in &self[op].operands {
            match self[operand].kind.role() {
                Role::Inline => self.for_each_input(operand, visit),
                _ => visit(operand),
            }
        }
    }

    /// Replaces each input of `op` that has a replacement. A replacement may have one in turn.
    pub(crate) fn substitute(&mut self, op: Value, replacements: &PerValue<Option<Value>>) {
        for index in 0..self[op].operands.len() {
            let mut operand = self[op].operands[index];
            while let Some(&Some(replacement)) = replacements.get(operand) {
                operand = replacement;
            }
            if self[operand].kind.role() == Role::Inline {
                self.substitute(operand, replacements);
            }
            self.insts[op].operands[index] = operand;
        }
    }
}
