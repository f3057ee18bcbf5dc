//! The meaning of the pure ops, for constant folding and the interpreter.

// `mul_add` calls the C library, and that of MinGW rounds twice.
use libm::{fma, fmaf};

use half::f16;

use crate::{Function, Kind, Ty, Value};

/// The low `bytes` of `n`, sign-extended or zero-extended.
pub(crate) fn extend(n: i64, bytes: i64, signed: bool) -> i64 {
    let unused = 64 - 8 * bytes;
    if signed { (n << unused) >> unused } else { ((n << unused) as u64 >> unused) as i64 }
}

/// The sum of the products of the first `parts` of two lanes, each `part_bytes` wide. The parts of `b` are signed.
fn dot_product(a: i64, b: i64, parts: i64, part_bytes: i64, a_is_signed: bool) -> i64 {
    let mut sum = 0;
    for part in 0..parts {
        let shift = 8 * part_bytes * part;
        sum += extend(a >> shift, part_bytes, a_is_signed) * extend(b >> shift, part_bytes, true);
    }
    sum
}

/// The lane whose two 16-bit halves are what `half` gives for the shifts that bring those halves down.
fn by_halves(half: impl Fn(i64) -> i64) -> i64 {
    (half(0) & 0xffff) | half(16) << 16
}

/// Truncates `x` to an integer of so many `bits`. As on x86, NaN and what is out of range give the least integer.
fn truncate(x: f64, bits: i64) -> i64 {
    let least = i64::MIN >> (64 - bits);
    if x.abs() < -(least as f64) { x as i64 } else { least }
}

/// One lane of `op`, given that lane of each operand as a `Const` would hold it. `None` if the result is undefined.
pub(crate) fn lane(function: &Function, op: Value, operand: impl Fn(Value) -> i64) -> Option<i64> {
    let inst = &function[op];
    let ty = function[*inst.operands.first()?].ty;
    let operands = std::array::from_fn(|i| inst.operands.get(i).map_or(0, |&value| operand(value)));
    let result = on_integers(function, op, operands).or_else(|| on_floats(function, inst.kind, ty, operands))?;
    Some(function.wrap(inst.ty, result))
}

/// The ops that read their operands as integers or as bits.
fn on_integers(function: &Function, op: Value, [a, b, c]: [i64; 3]) -> Option<i64> {
    use Kind::*;
    let inst = &function[op];
    let bits = function.bits(function[inst.operands[0]].ty);
    let [ua, ub] = [a, b].map(|n| extend(n, bits / 8, false) as u64);
    Some(match inst.kind {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Neg => a.wrapping_neg(),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Shl | Shr | Sar if !(0..bits).contains(&b) => return None,
        Shl => a << b,
        Shr => (ua >> b) as i64,
        Sar => a >> b,
        ShlBits => a << inst.attrs[0],
        ShrBits => (ua >> inst.attrs[0]) as i64,
        MinS => a.min(b),
        MaxS => a.max(b),
        DivS => a.checked_div(b)?,
        RemS => a.checked_rem(b)?,
        DivU => ua.checked_div(ub)? as i64,
        RemU => ua.checked_rem(ub)? as i64,
        MulHighS => ((i128::from(a) * i128::from(b)) >> bits) as i64,
        MulHighU => ((u128::from(ua) * u128::from(ub)) >> bits) as i64,
        Popcount => ua.count_ones().into(),
        Extend => extend(a, inst.attrs[0], inst.attrs[1] != 0),
        DotPairs => c + dot_product(a, b, 2, 2, true),
        DotQuads => c + dot_product(a, b, 4, 1, false),
        DotSignedQuads => c + dot_product(a, b, 4, 1, true),
        BytePairProducts => by_halves(|shift| dot_product(a >> shift, b >> shift, 2, 1, false).clamp(-0x8000, 0x7fff)),
        AddHalves => by_halves(|shift| (a >> shift) + (b >> shift)),
        WidenBytePairs => by_halves(|shift| extend(a >> (shift / 2), 1, true)),
        WidenU => ua as i64,
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        LtS => (a < b).into(),
        LeS => (a <= b).into(),
        LtU => (ua < ub).into(),
        LeU => (ua <= ub).into(),
        Select if a != 0 => b,
        Select => c,
        Cast | AnyLane | WidenS | Narrow => a,
        _ => return None,
    })
}

/// The ops that take or give floats. `ty` is the type of the first operand.
///
/// Lanes of float32 are computed in float64 and rounded again. That has bits enough to give the rightly rounded result
/// of every op but a multiply-add.
fn on_floats(function: &Function, kind: Kind, ty: Ty, [a, b, c]: [i64; 3]) -> Option<i64> {
    use Kind::*;
    let flushes = function.flushes_subnormals && !matches!(kind, FDiv | FSqrt | FNeg | FAbs);
    let flush = |x: f32| if flushes && x.is_subnormal() { 0f32.copysign(x) } else { x };
    let single = |result: f32| i64::from(flush(result).to_bits());
    let double = |result: f64| result.to_bits() as i64;
    let float = |result: f64| if ty == Ty::F64x { double(result) } else { single(result as f32) };

    let [xs, ys, zs] = [a, b, c].map(|n| flush(f32::from_bits(n as u32)));
    let [x, y, z] =
        if ty == Ty::F64x { [a, b, c].map(|n| f64::from_bits(n as u64)) } else { [xs, ys, zs].map(f64::from) };
    let multiply_add = |sign: f32| {
        if ty == Ty::F64x { double(fma(x * f64::from(sign), y, z)) } else { single(fmaf(xs * sign, ys, zs)) }
    };
    let bfloat = |word: i64, shift: i64| f32::from_bits(((word >> shift) << 16) as u32);
    let sign_bit = 1 << (function.bits(ty) - 1);
    Some(match kind {
        FAdd => float(x + y),
        FSub => float(x - y),
        FMul => float(x * y),
        FDiv => float(x / y),
        FSqrt => float(x.sqrt()),
        FNeg => a ^ sign_bit,
        FAbs => a & !sign_bit,
        Fma => multiply_add(1.0),
        Fnma => multiply_add(-1.0),
        DotBfloats => single(fmaf(bfloat(a, 0), bfloat(b, 0), fmaf(bfloat(a, 16), bfloat(b, 16), zs))),
        FFloor => float(x.floor()),
        FCeil => float(x.ceil()),
        FRound => float(x.round_ties_even()),
        FTrunc => float(x.trunc()),
        FMin if x < y => a,
        FMax if x > y => a,
        FMin | FMax => b,
        FEq => (x == y).into(),
        FNe => (x != y).into(),
        FLt => (x < y).into(),
        FLe => (x <= y).into(),
        ToFloat | WideToFloat => single(a as f32),
        ToDouble | WideToDouble if !ty.is_float() => double(a as f64),
        ToDouble => double(x),
        ToSingle => single(x as f32),
        FromFloat16 => single(f16::from_bits(a as u16).to_f32()),
        ToFloat16 => f16::from_f32(xs).to_bits().into(),
        ToIntTrunc => truncate(x, 32),
        ToIntRound => truncate(x.round_ties_even(), 32),
        FloatToWide => truncate(x, 64),
        _ => return None,
    })
}
