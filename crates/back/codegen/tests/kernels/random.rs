//! Seeded random functions: every op, nested control flow, and more live values than there are registers.

use std::collections::BTreeSet;

use fastrand::Rng;
use tenrace_codegen::Kind::*;
use tenrace_codegen::Ty::*;
use tenrace_codegen::{Builder, Function, Kind, Target, Ty, Value, Width, compile};

use crate::run::{agree_with, callee, is_x86, targets};

// Memory has three parts: one that is only read, one that is read and written, and one for the observed values.
const SCRATCH: i64 = 2048;
const OUTPUT: i64 = 4096;
/// The last is left out for a target that lacks it.
const TYPES: [Ty; 10] = [I64, Ptr, Ptr, Flag, F32x, F32x, F32x, I32x, Mask, F64x];
const WIDTHS: [Width; 4] = [Width::B8, Width::B16, Width::B32, Width::B64];
const INTEGERS: [i64; 16] = [0, 1, -1, 2, 3, 4, 7, 8, -8, 64, 255, 1 << 31, -(1 << 31), 1 << 40, i64::MAX, i64::MIN];
const FLOATS: [f32; 12] = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-40, 2147483648.0, -1e19, f32::INFINITY, f32::NAN];

fn float(rng: &mut Rng) -> f32 {
    if rng.u8(..4) == 0 { FLOATS[rng.usize(..FLOATS.len())] } else { rng.i32(-9999..9999) as f32 / 64.0 }
}

struct Generator {
    b: Builder,
    rng: Rng,
    /// The values in scope.
    values: Vec<Value>,
    indices: Vec<Value>,
    output: i64,
    /// The most values that a loop or a conditional passes.
    most_passed: usize,
    target: Target,
}

impl Generator {
    fn one_of<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn any_type(&mut self) -> Ty {
        self.one_of(&TYPES[..TYPES.len() - usize::from(!self.target.has_doubles())])
    }

    fn float_type(&mut self) -> Ty {
        if self.target.has_doubles() && self.rng.u8(..3) == 0 { F64x } else { F32x }
    }

    fn constant(&mut self, ty: Ty) -> Value {
        match (ty, self.rng.u8(..4)) {
            (F32x, _) => self.b.float(float(&mut self.rng)),
            (F64x, 0) => self.b.double(f64::from(float(&mut self.rng)) / 3.0),
            (F64x, _) => self.b.double(float(&mut self.rng).into()),
            (I32x, 0) => self.b.lane_constants(&(0..self.b.lanes()).map(|_| self.rng.i32(..)).collect::<Vec<_>>()),
            (_, 1) => self.b.int(ty, self.rng.i64(..) >> self.rng.u8(..64)),
            _ => self.b.int(ty, INTEGERS[self.rng.usize(..INTEGERS.len())]),
        }
    }

    fn pick(&mut self, ty: Ty) -> Value {
        let fitting: Vec<Value> = self.values.iter().copied().filter(|&value| self.b.ty(value) == ty).collect();
        match self.rng.u8(..8) {
            _ if fitting.is_empty() => self.constant(ty),
            0 => self.constant(ty),
            1..4 => fitting[fitting.len() - 1],
            _ => self.one_of(&fitting),
        }
    }

    fn with_constant(&mut self, kind: Kind, value: Value, n: i64) -> Value {
        let n = self.b.int(self.b.ty(value), n);
        self.b.op(kind, &[value, n])
    }

    /// A value whose bits are defined, which those of a NaN are not.
    fn bits(&mut self, value: Value) -> Value {
        let stand_in = match self.b.ty(value) {
            F32x => self.b.float(12345.0),
            F64x => self.b.double(12345.0),
            _ => return value,
        };
        let is_nan = self.b.op(FNe, &[value, value]);
        self.b.op(Select, &[is_nan, stand_in, value])
    }

    fn pick_bits(&mut self, ty: Ty) -> Value {
        let value = self.pick(ty);
        self.bits(value)
    }

    fn address(&mut self, part: i64) -> Value {
        let (offset, scale) = (part + 256 + 8 * self.rng.i64(0..24), self.one_of(&[1, 2, 4, 8, 12, 16]));
        let at = self.with_constant(Add, self.b.param(0), offset);
        let index = match self.rng.u8(..3) {
            0 => return at,
            1 if !self.indices.is_empty() => self.one_of(&self.indices.clone()),
            _ => {
                let any = self.pick(Ptr);
                self.with_constant(And, any, 31)
            }
        };
        let shift = self.rng.i64(-2..3);
        let index = self.with_constant(Add, index, shift);
        let index = self.with_constant(Mul, index, scale);
        self.b.op(Add, &[at, index])
    }

    fn apply(&mut self, kinds: &[Kind], types: &[Ty]) -> Value {
        let (kind, operands): (_, Vec<Value>) = (self.one_of(kinds), types.iter().map(|&ty| self.pick(ty)).collect());
        self.b.op(kind, &operands)
    }

    fn arithmetic(&mut self) -> Value {
        let (scalar, integer, any) = (self.one_of(&[I64, Ptr]), self.one_of(&[I64, Ptr, I32x]), self.any_type());
        let float = self.float_type();
        match self.rng.u8(..26) {
            0..3 => self.apply(&[Add, Add, Sub, Mul, MinS, MaxS], &[integer; 2]),
            3 => self.apply(&[Neg, Not], &[integer]),
            4 | 5 => {
                let (kind, operands) = (self.one_of(&[And, Or, Xor, Not]), [self.pick_bits(any), self.pick_bits(any)]);
                self.b.op(kind, &operands[usize::from(kind == Not)..])
            }
            6 => {
                let (kind, value) = (self.one_of(&[Shl, Shr, Sar]), self.pick(integer));
                let count = if self.rng.bool() { self.pick(integer) } else { self.constant(integer) };
                let count = self.with_constant(
                    And,
                    count,
                    if integer == I32x || (integer == Ptr && self.b.pointer_bytes() == 4) { 31 } else { 63 },
                );
                self.b.op(kind, &[value, count])
            }
            7 => {
                let (kind, value) = (self.one_of(&[DivS, DivU, RemS, RemU]), self.pick(scalar));
                let divisor = if self.rng.bool() { self.pick(scalar) } else { self.constant(scalar) };
                let next = self.with_constant(Add, divisor, 1);
                let (undefined, five) = (self.with_constant(LeU, next, 1), self.b.int(scalar, 5));
                let divisor = self.b.op(Select, &[undefined, five, divisor]);
                self.b.op(kind, &[value, divisor])
            }
            8 | 9 => self.apply(&[Eq, Ne, LtS, LeS, LtU, LeU], &[integer; 2]),
            10 | 11 => self.apply(&[Select], &[if any.is_vector() { Mask } else { Flag }, any, any]),
            12 | 13 => self.apply(&[FAdd, FSub, FMul, FDiv, FMin, FMax], &[float; 2]),
            14 => self.apply(&[Fma, Fnma], &[float; 3]),
            15 if self.rng.bool() => self.apply(&[Fma, Fnma], &[F32x; 3]),
            15 if self.rng.bool() && self.target.has_byte_pair_products() => {
                self.apply(&[BytePairProducts, AddHalves], &[I32x; 2])
            }
            15 => self.apply(&[DotPairs], &[I32x; 3]),
            16 => self.apply(
                &[FSqrt, FNeg, FAbs, FFloor, FCeil, FRound, FTrunc, ToIntTrunc, ToIntRound, FloatToWide],
                &[float],
            ),
            17 => self.apply(&[FEq, FNe, FLt, FLe], &[float; 2]),
            18 => {
                let (kind, ty) =
                    self.one_of(&[(ToFloat, I32x), (WideToFloat, I64), (AnyLane, Mask), (Popcount, scalar)]);
                self.apply(&[kind], &[ty])
            }
            19 => {
                let (a, b) = self.one_of(&[(I64, Ptr), (F32x, I32x), (Flag, Mask), (I64, I32x), (Flag, scalar)]);
                let (from, to) = if self.rng.bool() || (a, b) == (Flag, scalar) { (a, b) } else { (b, a) };
                let value = self.pick_bits(from);
                self.b.cast(to, value)
            }
            20 => {
                let (value, width) = (self.pick(scalar), self.one_of(&WIDTHS));
                self.b.extend(value, width, self.rng.bool())
            }
            21 | 22 if self.target.has_doubles() => {
                let conversions = [(ToDouble, F32x), (ToDouble, I32x), (ToSingle, F64x), (WideToDouble, scalar)];
                let (kind, ty) = self.one_of(&conversions);
                self.apply(&[kind], &[ty])
            }
            23 if float == F64x => {
                let (kind, value) = (self.one_of(&[Shl, Shr]), self.pick_bits(F64x));
                self.b.shift_lanes(kind, value, self.rng.u32(1..64))
            }
            24 => {
                let halves = self.halves();
                self.widened(halves)
            }
            _ => {
                let value = self.pick(if integer == I32x { I32x } else { float });
                self.b.swap_lanes(value, self.rng.usize(..self.b.lanes()))
            }
        }
    }

    fn halves(&mut self) -> Value {
        if self.rng.bool() {
            return self.apply(&[Narrow], &[I32x]);
        }
        let floats = self.pick_bits(F32x);
        self.b.op(ToFloat16, &[floats])
    }

    fn widened(&mut self, halves: Value) -> Value {
        let kind = self.one_of(&[WidenS, WidenU, WidenBytePairs, FromFloat16]);
        self.b.op(kind, &[halves])
    }

    fn count(&mut self) -> usize {
        if self.rng.bool() { self.b.lanes() } else { self.rng.usize(1..=self.b.lanes()) }
    }

    fn load(&mut self) -> Value {
        let (stable, count, width) = (self.rng.bool(), self.count(), self.one_of(&WIDTHS));
        let (scalar, vector) = (self.one_of(&[I64, Ptr]), self.one_of(&[F32x, F32x, I32x]));
        let at = self.address(if stable { 0 } else { SCRATCH });
        match self.rng.u8(..12) {
            9 => {
                let halves = self.b.load(I16x, at, count, stable);
                self.widened(halves)
            }
            10 if self.target.has_doubles() => self.b.load(F64x, at, count, stable),
            11 if self.target.has_doubles() => self.b.load_splat(F64x, at, stable),
            0 | 1 => self.b.load_int(scalar, at, width, self.rng.bool(), stable),
            2 | 3 => self.b.load_splat(vector, at, stable),
            4 => self.b.load_bytes(at, count, self.rng.bool(), stable),
            5 => {
                let offsets = self.pick(I32x);
                let offsets = self.b.shift_lanes(Sar, offsets, 24);
                self.b.gather(vector, at, offsets)
            }
            _ => self.b.load(vector, at, count, stable),
        }
    }

    fn effect(&mut self) {
        let (count, width, at) = (self.count(), self.one_of(&WIDTHS), self.address(SCRATCH));
        let aligned = self.with_constant(And, at, -8);
        let float = self.float_type();
        let (scalar, lanes, floats) = (self.pick(I64), self.pick(I32x), self.pick_bits(float));
        match self.rng.u8(..13) {
            0 | 1 => self.b.store_int(at, scalar, width),
            2 | 3 => self.b.store_bytes(at, lanes, count),
            4 => self.b.prefetch(at),
            5 => self.b.atomic_store(aligned, scalar, width),
            6 => self.values.push(self.b.atomic_add(aligned, scalar, width)),
            7 => self.values.push(self.b.atomic_load(aligned, width)),
            8 => {
                let args = [I64, Ptr, I64, Flag, Ptr, I64].map(|ty| self.pick(ty));
                let callee = self.b.int(Ptr, callee(&self.target));
                self.values.push(self.b.call(callee, &args));
            }
            9 => self.b.store(at, lanes, count),
            10 => {
                let halves = self.halves();
                self.b.store(at, halves, count);
            }
            _ => self.b.store(at, floats, count),
        }
    }

    fn observe(&mut self, value: Value) {
        let (at, mut value) = (self.with_constant(Add, self.b.param(0), self.output), self.bits(value));
        if self.b.ty(value) == Mask {
            let (yes, no) = (self.b.int(I32x, 1), self.b.int(I32x, 2));
            value = self.b.op(Select, &[value, yes, no]);
        }
        match self.b.ty(value).is_vector() {
            true => self.b.store(at, value, self.b.lanes()),
            false => self.b.store_int(at, value, Width::B64),
        }
        self.output += 128;
    }

    /// Fills a region with ops, and gives values of `types` for it to pass on.
    fn region(&mut self, size: usize, depth: usize, given: &[Value], types: &[Ty]) -> Vec<Value> {
        let outer = self.values.len();
        self.values.extend(given);
        for _ in 0..self.rng.usize(..=size) {
            let made = match self.rng.u8(..32) {
                0 | 1 if depth < 4 => self.repeat(size / 2, depth + 1),
                2 if depth < 4 => self.choose(size / 2, depth + 1),
                3..6 => {
                    self.effect();
                    continue;
                }
                6..13 => vec![self.load()],
                _ => vec![self.arithmetic()],
            };
            self.values.extend(made);
        }
        let share = self.rng.u8(..);
        for value in self.values.clone().split_off(outer) {
            if self.rng.u8(..) < share {
                self.observe(value);
            }
        }
        let results = types.iter().map(|&ty| self.pick(ty)).collect();
        self.values.truncate(outer);
        results
    }

    fn passed_types(&mut self) -> Vec<Ty> {
        (0..self.rng.usize(..=self.most_passed)).map(|_| self.any_type()).collect()
    }

    fn repeat(&mut self, size: usize, depth: usize) -> Vec<Value> {
        let types = self.passed_types();
        let first: Vec<Value> = types.iter().map(|&ty| self.pick(ty)).collect();
        let (start, end) = (self.b.int(Ptr, self.rng.i64(-2..1)), self.pick(Ptr));
        let end = if self.rng.bool() { self.with_constant(And, end, 3) } else { self.b.int(Ptr, self.rng.i64(0..4)) };
        let open = self.b.open_loop(start, end, self.rng.i64(1..3), &first);
        self.indices.push(open.index);
        let next = self.region(size, depth, &[&[open.index], &open.carried[..]].concat(), &types);
        self.indices.pop();
        self.b.close_loop(open, &next)
    }

    fn choose(&mut self, size: usize, depth: usize) -> Vec<Value> {
        let (types, flag) = (self.passed_types(), self.pick(Flag));
        let mut open = self.b.open_if(flag);
        let first = self.region(size, depth, &[], &types);
        self.b.otherwise(&mut open, &first);
        let second = self.region(size, depth, &[], &types);
        self.b.close_if(open, &second)
    }
}

pub fn generate(seed: u64, target: &Target) -> (Function, Vec<u8>, [u64; 5]) {
    let b = Builder::new(&format!("seed_{seed}"), target, &[Ptr, I64, Ptr, I64, Ptr, I64]);
    let (values, most_passed) = ((1..6).map(|index| b.param(index)).collect(), [3, 12, 100][seed as usize % 3]);
    let mut g = Generator {
        b,
        rng: Rng::with_seed(seed),
        values,
        indices: Vec::new(),
        output: OUTPUT,
        most_passed,
        target: target.clone(),
    };
    let result = g.region([12, 30, 60, 120][seed as usize % 4], 0, &[], &[I64]);
    let mut memory: Vec<u8> = (0..OUTPUT / 4).flat_map(|_| float(&mut g.rng).to_le_bytes()).collect();
    memory.resize(g.output as usize, 0);
    let args = [g.rng.u64(..), g.rng.u64(..9), g.one_of(&INTEGERS) as u64, g.rng.u64(..), g.rng.u64(..999)];
    (g.b.finish(Some(result[0])), memory, args)
}

pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TENRACE_TEST_SEEDS").map_or(400, |count| count.parse().unwrap())
}

#[test]
fn machine_code_agrees_with_the_interpreter() {
    // An ARM host is often an emulator itself, and too slow to emulate x86 in turn.
    let runs = |target: &Target| is_x86(target) == cfg!(target_arch = "x86_64");
    for (seed, target) in seeds().flat_map(|seed| targets().filter(runs).map(move |target| (seed, target))) {
        let (function, mut memory, args) = generate(seed, &target);
        let code = compile(function.clone(), &target, None).unwrap_or_else(|error| panic!("{error}\n{function}"));
        agree_with(&function, &code, &target, &mut memory, &args);
    }
}

#[test]
fn random_functions_select_every_instruction_and_compile_in_one_way() {
    let mut selected = BTreeSet::new();
    for (seed, target) in (0..200).flat_map(|seed| targets().map(move |target| (seed, target))) {
        let (function, ..) = generate(seed, &target);
        let code = compile(function.clone(), &target, None).unwrap_or_else(|error| panic!("{error}\n{function}"));
        let mut note = |pass: &str, text: String| {
            let words = text.split([' ', '(', '\n']).filter(|word| pass == "sink" && word.contains('.'));
            selected.extend(words.map(str::to_owned));
        };
        assert_eq!(compile(function, &target, Some(&mut note)).unwrap(), code, "seed {seed} compiles in two ways");
    }
    if cfg!(target_pointer_width = "32") {
        return;
    }
    let machine_ops = Kind::ALL.iter().filter(|kind| kind.name().starts_with("x86."));
    let unselected: Vec<Kind> = machine_ops.filter(|kind| !selected.contains(kind.name())).copied().collect();
    // These are made by the allocator's moves, do not outlast lowering, or have tests of their own: atomics and VNNI.
    assert_eq!(
        unselected,
        [
            X86MovImm,
            X86MovImm32,
            X86Cmpxchg,
            X86FetchAnd,
            X86FetchOr,
            X86Pause,
            X86Vzero,
            X86LoadLowBytes,
            X86StoreLowBytes,
            X86StoreWords,
            X86Vpdpwssd,
            X86Vpdpbusd,
            X86Vdpbf16ps,
            X86Kmov,
            X86Kstore
        ]
    );
    // Likewise for 64-bit ARM.
    let excused = "mov movz movn movk vmov vzero load_low_bytes store_low_bytes fmla_lane sdot_lane sdot bfdot bfdot_lane tbl ld1r \
        ldclr ldset cas exclusive_and exclusive_or exclusive_cas isb";
    let names = Kind::ALL.iter().filter(|kind| !selected.contains(kind.name())).map(|kind| kind.name());
    let unselected = names.filter_map(|name| name.strip_prefix("a64."));
    assert_eq!(Vec::from_iter(unselected.filter(|name| !excused.split(' ').any(|other| other == *name))), [""; 0]);
}
