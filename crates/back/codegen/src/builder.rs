//! Builds kernel SSA.
//!
//! Most methods append one op. Loops take more, because a `Loop` always runs once and tests at its bottom. So
//! `open_loop` and `close_loop` put a conditional around it, which is called the *guard*:
//!
//! ```text
//! Test (LtS start end)
//! If
//!   Loop start first
//!     index = Phi
//!     carried = Phi
//!     ...                          the caller's body, which computes `next`
//!     stepped = Add index step
//!     Test (LtS stepped end)
//!   Repeat stepped next
//!   Phi
//!   last = Phi
//! Else last
//! EndIf first
//! result = Phi
//! ```
//!
//! Constant bounds can show that the body runs at least once, and then there is no guard. If they show that it runs
//! exactly once, there is no loop either.

use crate::ops::Role;
use crate::verify::check_types;
use crate::{Function, Kind, Target, Ty, Value, Width};

/// Builds one function. Ops run in the order in which they are made, unless they are invariant in a loop.
///
/// A value made inside a loop or an arm can be used only there; `close_loop` and `close_if` pass values out.
/// Constants can be used anywhere.
///
/// Addresses are `Ptr` values with no alignment. A load is `stable` if nothing writes its memory while the function
/// runs and it is safe to execute early: it may then be shared and hoisted. Other loads and stores keep their order.
pub struct Builder {
    function: Function,
    params: Vec<Value>,
}

/// An open loop.
#[must_use = "a loop must be closed"]
pub struct Loop {
    pub index: Value,
    /// The carried values, as this iteration receives them.
    pub carried: Vec<Value>,
    /// `None` if the body runs just once, and so needs no loop.
    latch: Option<Latch>,
    /// `None` if the body is known to run.
    guard: Option<Guard>,
}

/// What the bottom of a counted loop adds to the index, and compares it with.
struct Latch {
    step: i64,
    end: Value,
}

/// The conditional around a loop that may not run at all.
struct Guard {
    conditional: If,
    /// The loop's results if it does not run.
    initial_values: Vec<Value>,
}

/// An open conditional.
#[must_use = "a conditional must be closed"]
pub struct If {
    in_second_arm: bool,
}

impl Builder {
    /// Starts a function with the C calling convention and at most six scalar parameters.
    pub fn new(name: &str, target: &Target, params: &[Ty]) -> Builder {
        let function = Function::new(name, target);
        let mut builder = Builder { function, params: Vec::new() };
        for (index, &ty) in params.iter().enumerate() {
            let param = builder.push(Kind::Param, Some(ty), &[], &[index as i64]);
            builder.params.push(param);
        }
        builder
    }

    /// Appends an op to the body.
    fn push(&mut self, kind: Kind, ty: Option<Ty>, operands: &[Value], attrs: &[i64]) -> Value {
        let value = self.function.create(kind, ty, operands, attrs);
        debug_assert_eq!(check_types(&self.function, value), Ok(()));
        self.function.body.push(value);
        value
    }

    /// The parameter at `index`.
    pub fn param(&self, index: usize) -> Value {
        self.params[index]
    }

    /// The type of `value`.
    pub fn ty(&self, value: Value) -> Ty {
        self.function[value].ty
    }

    /// The lanes of a vector.
    pub fn lanes(&self) -> usize {
        self.function.lanes
    }

    /// The size of a `Ptr`.
    pub fn pointer_bytes(&self) -> usize {
        self.function.pointer_bytes
    }

    /// An integer, in every lane if `ty` has lanes. A condition is 0 or 1.
    pub fn int(&mut self, ty: Ty, n: i64) -> Value {
        self.function.constant(ty, n)
    }

    /// `x` in every lane.
    pub fn float(&mut self, x: f32) -> Value {
        self.function.constant(Ty::F32x, x.to_bits().into())
    }

    /// The float64 `x` in every lane.
    pub fn double(&mut self, x: f64) -> Value {
        self.function.constant(Ty::F64x, x.to_bits() as i64)
    }

    /// An `I32x` with one number for each lane.
    pub fn lane_constants(&mut self, lanes: &[i32]) -> Value {
        assert_eq!(lanes.len(), self.lanes(), "each lane needs a constant");
        self.function.lane_constant(Ty::I32x, lanes.to_vec())
    }

    /// Any op of `ops/generic.ops` that has neither attributes nor effects.
    pub fn op(&mut self, kind: Kind, operands: &[Value]) -> Value {
        debug_assert!(matches!(kind.role(), Role::Pure | Role::Traps) && kind.info().attrs.is_empty(), "{kind:?}");
        self.push(kind, None, operands, &[])
    }

    /// `Shl`, `Shr` or `Sar` of each lane by a constant. The bits of an `F64x` take the first two.
    pub fn shift_lanes(&mut self, kind: Kind, value: Value, by: u32) -> Value {
        if self.ty(value) == Ty::F64x {
            assert!(kind != Kind::Sar && (1..64).contains(&by));
            let kind = if kind == Kind::Shl { Kind::ShlBits } else { Kind::ShrBits };
            return self.push(kind, None, &[value], &[by.into()]);
        }
        let count = self.int(Ty::I32x, by.into());
        self.op(kind, &[value, count])
    }

    /// Lane `i` gets lane `i ^ distance`.
    pub fn swap_lanes(&mut self, value: Value, distance: usize) -> Value {
        self.push(Kind::SwapLanes, None, &[value], &[distance as i64])
    }

    /// Converts between `I64` and `Ptr`, from `Flag` to either (0 or 1), and between `F32x` and `I32x` (the same bits).
    /// `Flag` to `Mask` and scalar to `I32x` fill every lane; the way back reads lane 0, sign-extended.
    /// A `Ptr` of 32 bits is sign-extended too.
    pub fn cast(&mut self, ty: Ty, value: Value) -> Value {
        if ty == self.ty(value) { value } else { self.push(Kind::Cast, Some(ty), &[value], &[]) }
    }

    /// Extends the low bits of a scalar over the rest.
    pub fn extend(&mut self, value: Value, from: Width, signed: bool) -> Value {
        self.push(Kind::Extend, None, &[value], &[from.bytes() as i64, signed.into()])
    }

    /// Loads a scalar and extends it to `ty`.
    pub fn load_int(&mut self, ty: Ty, at: Value, width: Width, signed: bool, stable: bool) -> Value {
        self.push(Kind::LoadInt, Some(ty), &[at], &[stable.into(), width.bytes() as i64, signed.into()])
    }

    /// Loads a pointer from stable memory.
    pub fn load_ptr(&mut self, at: Value) -> Value {
        let width = if self.pointer_bytes() == 8 { Width::B64 } else { Width::B32 };
        self.load_int(Ty::Ptr, at, width, false, true)
    }

    /// Stores the low bits of a scalar.
    pub fn store_int(&mut self, at: Value, value: Value, width: Width) {
        self.push(Kind::StoreInt, None, &[at, value], &[width.bytes() as i64]);
    }

    /// Loads the first `count` lanes, and touches no byte after them. The other lanes are zero.
    pub fn load(&mut self, ty: Ty, at: Value, count: usize, stable: bool) -> Value {
        self.push(Kind::Load, Some(ty), &[at], &[stable.into(), count as i64])
    }

    /// Loads one element into every lane.
    pub fn load_splat(&mut self, ty: Ty, at: Value, stable: bool) -> Value {
        self.push(Kind::LoadSplat, Some(ty), &[at], &[stable.into()])
    }

    /// Widens `count` bytes into the first lanes of an `I32x`. The other lanes are zero.
    pub fn load_bytes(&mut self, at: Value, count: usize, signed: bool, stable: bool) -> Value {
        self.push(Kind::LoadBytes, None, &[at], &[stable.into(), count as i64, signed.into()])
    }

    /// Loads every lane from `base` plus its own signed offset.
    pub fn gather(&mut self, ty: Ty, base: Value, byte_offsets: Value) -> Value {
        self.push(Kind::Gather, Some(ty), &[base, byte_offsets], &[0])
    }

    /// Stores the first `count` lanes.
    pub fn store(&mut self, at: Value, value: Value, count: usize) {
        self.push(Kind::Store, None, &[at, value], &[count as i64]);
    }

    /// Stores the low byte of each of the first `count` lanes.
    pub fn store_bytes(&mut self, at: Value, value: Value, count: usize) {
        self.push(Kind::StoreBytes, None, &[at, value], &[count as i64]);
    }

    /// Asks for a cache line. Any address will do.
    pub fn prefetch(&mut self, at: Value) {
        self.push(Kind::Prefetch, None, &[at], &[]);
    }

    /// Gives a zero-extended `I64`. Atomics are sequentially consistent, and need an aligned address.
    pub fn atomic_load(&mut self, at: Value, width: Width) -> Value {
        self.push(Kind::AtomicLoad, None, &[at], &[width.bytes() as i64])
    }

    /// Stores the low bits of a scalar atomically.
    pub fn atomic_store(&mut self, at: Value, value: Value, width: Width) {
        self.push(Kind::AtomicStore, None, &[at, value], &[width.bytes() as i64]);
    }

    /// Adds atomically, and gives what was there before as a zero-extended `I64`.
    pub fn atomic_add(&mut self, at: Value, value: Value, width: Width) -> Value {
        self.push(Kind::AtomicAdd, None, &[at, value], &[width.bytes() as i64])
    }

    /// As [`Builder::atomic_add`], with `and`.
    pub fn atomic_and(&mut self, at: Value, value: Value, width: Width) -> Value {
        self.push(Kind::AtomicAnd, None, &[at, value], &[width.bytes() as i64])
    }

    /// As [`Builder::atomic_add`], with `or`.
    pub fn atomic_or(&mut self, at: Value, value: Value, width: Width) -> Value {
        self.push(Kind::AtomicOr, None, &[at, value], &[width.bytes() as i64])
    }

    /// Stores `new` if memory holds the low bits of `expected`, and gives what was there as a zero-extended `I64`.
    pub fn atomic_cas(&mut self, at: Value, expected: Value, new: Value, width: Width) -> Value {
        self.push(Kind::AtomicCas, None, &[at, expected, new], &[width.bytes() as i64])
    }

    /// Tells the core that this thread is waiting for another.
    pub fn pause(&mut self) {
        self.push(Kind::Pause, None, &[], &[]);
    }

    /// Calls a C function with at most six scalars, and gives its `I64` result. Cast that to `Ptr` if it is one.
    pub fn call(&mut self, callee: Value, args: &[Value]) -> Value {
        let operands = [&[callee], args].concat();
        self.push(Kind::Call, None, &operands, &[])
    }

    /// Ends a block with a control op that passes `values`, and gives the parameters of the next block.
    fn end_block(&mut self, kind: Kind, values: &[Value]) -> Vec<Value> {
        self.push(kind, None, values, &[]);
        let mut phis = Vec::with_capacity(values.len());
        for &value in values {
            phis.push(self.push(Kind::Phi, Some(self.ty(value)), &[], &[]));
        }
        phis
    }

    /// Starts `for (index = start; index < end; index += step)` over signed `Ptr`s. It may run zero times.
    pub fn open_loop(&mut self, start: Value, end: Value, step: i64, carried: &[Value]) -> Loop {
        assert!(step > 0, "a loop counts upwards");
        let span = match (self.function.constant_value(start), self.function.constant_value(end)) {
            (Some(start), Some(end)) => Some(end.saturating_sub(start)),
            _ => None,
        };
        let guard = match span {
            Some(span) if span > step => None,
            Some(span) if span > 0 => {
                return Loop { index: start, carried: carried.to_vec(), latch: None, guard: None };
            }
            _ => {
                let enters = self.op(Kind::LtS, &[start, end]);
                Some(Guard { conditional: self.open_if(enters), initial_values: carried.to_vec() })
            }
        };
        // The index is the first of the loop's parameters.
        let mut phis = self.open_repeat(&[&[start], carried].concat());
        let index = phis.remove(0);
        Loop { index, carried: phis, latch: Some(Latch { step, end }), guard }
    }

    /// Ends the loop's body with the next carried values, and gives the last ones.
    pub fn close_loop(&mut self, open: Loop, next: &[Value]) -> Vec<Value> {
        assert_eq!(next.len(), open.carried.len(), "each carried value needs a next one");
        let Some(Latch { step, end }) = open.latch else {
            return next.to_vec();
        };
        let step = self.int(Ty::Ptr, step);
        let next_index = self.op(Kind::Add, &[open.index, step]);
        let again = self.op(Kind::LtS, &[next_index, end]);
        let mut results = self.close_repeat(again, &[&[next_index], next].concat());
        // The last index is of no use to the caller.
        results.remove(0);
        match open.guard {
            Some(Guard { mut conditional, initial_values }) => {
                self.otherwise(&mut conditional, &results);
                self.close_if(conditional, &initial_values)
            }
            None => results,
        }
    }

    /// Starts a loop that runs at least once, and gives the carried values as an iteration receives them.
    pub fn open_repeat(&mut self, carried: &[Value]) -> Vec<Value> {
        self.end_block(Kind::Loop, carried)
    }

    /// Ends the body of [`Builder::open_repeat`]'s loop, which runs again with `next` if `again` holds. Gives the last
    /// `next`.
    pub fn close_repeat(&mut self, again: Value, next: &[Value]) -> Vec<Value> {
        self.push(Kind::Test, None, &[again], &[]);
        self.end_block(Kind::Repeat, next)
    }

    /// Starts the arm that runs if `flag` holds.
    pub fn open_if(&mut self, flag: Value) -> If {
        self.push(Kind::Test, None, &[flag], &[]);
        self.push(Kind::If, None, &[], &[]);
        If { in_second_arm: false }
    }

    /// Ends the first arm with its results, and starts the second. A conditional without results need not have one.
    pub fn otherwise(&mut self, open: &mut If, then_values: &[Value]) {
        assert!(!open.in_second_arm, "a conditional has two arms");
        open.in_second_arm = true;
        self.push(Kind::Else, None, then_values, &[]);
    }

    /// Ends the last arm with its results, and gives those of the arm that ran.
    pub fn close_if(&mut self, mut open: If, values: &[Value]) -> Vec<Value> {
        if !open.in_second_arm {
            assert!(values.is_empty(), "a conditional with results needs both arms");
            self.otherwise(&mut open, &[]);
        }
        self.end_block(Kind::EndIf, values)
    }

    /// Ends the function, which returns the scalar `result` if there is one.
    pub fn finish(mut self, result: Option<Value>) -> Function {
        self.push(Kind::Return, None, result.as_slice(), &[]);
        self.function
    }
}
