//! The elementwise primitives on bundles. [`Number`] says how each type is held. An integer of any type is a scalar
//! while it is divided.

use tenrace_codegen::{Kind, Ty};
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::DType;

use super::bundle::{Bundle, CodeBuilder, IntoBundle};
use super::conversions::{convert, widen, wrap};
use super::math;
use crate::arithmetic::{Number, register_type};

/// `bits` is as [`Term::Constant`](crate::nests::Term::Constant) holds it.
pub fn constant(code: &CodeBuilder, dtype: DType, bits: i64) -> Bundle<'_> {
    let real = bits.into_bundle(code, register_type(dtype));
    if dtype.is_complex() { real.with_imaginary(real.like(0.0)) } else { real }
}

/// What changes nothing when it is combined.
pub fn identity(code: &CodeBuilder, combine: Combine, dtype: DType) -> Bundle<'_> {
    let spare = || 64 - 8 * dtype.size() as u32;
    let (least, greatest, one) = match register_type(dtype) {
        Ty::F32x => [f32::NEG_INFINITY, f32::INFINITY, 1.0].map(|x| i64::from(x.to_bits())).into(),
        Ty::F64x => [f64::NEG_INFINITY, f64::INFINITY, 1.0].map(|x| x.to_bits() as i64).into(),
        Ty::Mask => (0, 1, 1),
        _ if dtype.is_signed() => (i64::MIN >> spare(), i64::MAX >> spare(), 1),
        _ => (0, (u64::MAX >> spare()) as i64, 1),
    };
    let bits = match combine {
        Combine::Add | Combine::Or | Combine::Replace => 0,
        Combine::Mul => one,
        Combine::Max | Combine::MaxNumber => least,
        Combine::Min => greatest,
        Combine::And => least | greatest,
    };
    constant(code, dtype, bits)
}

pub fn combine<'a>(combine: Combine, dtype: DType, old: Bundle<'a>, new: Bundle<'a>) -> Bundle<'a> {
    match combine.prim() {
        Some(prim) => apply(&prim, dtype, &[old, new]),
        // `max` gives its second operand if either is NaN, and the total never is.
        None if combine == Combine::MaxNumber => new.max(old),
        None => new,
    }
}

/// `dtype` is the type of the last operand.
pub fn apply<'a>(prim: &Prim, dtype: DType, operands: &[Bundle<'a>]) -> Bundle<'a> {
    let x = operands[0];
    let y = operands[operands.len() - 1];
    match (prim, Number::in_nest(dtype)) {
        (Prim::Convert { to }, _) => convert(x, dtype, *to),
        // Only between float32 and int32, for packing.
        (Prim::Bitcast { to }, _) => x.cast(register_type(*to)),
        (Prim::Select, Number::Bool) => (x & operands[1]) | (!x & y),
        (Prim::Select, Number::WideInteger) => x.cast(Ty::Flag).select(operands[1], y),
        (Prim::Select, _) => x.select(operands[1], y),
        (_, Number::Bool) => boolean(prim, x, y),
        (_, Number::Integer | Number::WideInteger) => integer(prim, dtype, x, y),
        (_, Number::Half | Number::Float) => float(prim, x, y),
        (_, Number::Complex(_)) => math::complex::apply(prim, x, y),
    }
}

fn float<'a>(prim: &Prim, x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    match prim {
        Prim::Complex => x.with_imaginary(y),
        Prim::Neg => -x,
        Prim::Abs => x.abs(),
        Prim::Floor => x.unary(Kind::FFloor),
        Prim::Ceil => x.unary(Kind::FCeil),
        Prim::Round => x.unary(Kind::FRound),
        Prim::Sqrt => x.unary(Kind::FSqrt),
        Prim::Rsqrt => x.like(1.0) / x.unary(Kind::FSqrt),
        Prim::Exp => math::exp(x),
        Prim::Expm1 => math::expm1(x),
        Prim::Log => math::log(x),
        Prim::Log1p => math::log1p(x),
        Prim::Tanh => math::tanh(x),
        Prim::Logistic => math::logistic(x),
        Prim::Erf => math::erf(x),
        Prim::Erfc => math::erfc(x),
        Prim::Sin => math::sin(x),
        Prim::Cos => math::cos(x),
        Prim::Add => x + y,
        Prim::Sub => x - y,
        Prim::Mul => x * y,
        Prim::Div => x / y,
        Prim::Rem => math::rem(x, y),
        Prim::Max => x.ne(x).select(x, x.max(y)),
        Prim::Min => x.ne(x).select(x, x.min(y)),
        Prim::Pow => math::pow(x, y),
        Prim::Atan2 => math::atan2(x, y),
        Prim::Eq => x.eq(y),
        Prim::Ne => x.ne(y),
        Prim::Lt => x.lt(y),
        Prim::Le => x.le(y),
        _ => unreachable!("the program's builder refuses {prim:?} on floats"),
    }
}

fn boolean<'a>(prim: &Prim, x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    match prim {
        Prim::Not => !x,
        Prim::And | Prim::Mul | Prim::Min => x & y,
        Prim::Or | Prim::Add | Prim::Max => x | y,
        Prim::Xor | Prim::Ne => x ^ y,
        Prim::Eq => !(x ^ y),
        Prim::Lt => !x & y,
        Prim::Le => !x | y,
        _ => unreachable!("the program's builder refuses {prim:?} on bools"),
    }
}

fn integer<'a>(prim: &Prim, dtype: DType, x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let by_sign = |signed: Kind, unsigned: Kind| if dtype.is_signed() { signed } else { unsigned };
    let less = || x.binary(by_sign(Kind::LtS, Kind::LtU), y);
    let count = || y & (8 * dtype.size() as i64 - 1);
    let unwrapped = match prim {
        Prim::Eq => return x.eq(y).cast(Ty::Mask),
        Prim::Ne => return x.ne(y).cast(Ty::Mask),
        Prim::Lt => return less().cast(Ty::Mask),
        Prim::Le => return x.binary(by_sign(Kind::LeS, Kind::LeU), y).cast(Ty::Mask),
        Prim::Max if dtype.is_signed() => return x.max(y),
        Prim::Min if dtype.is_signed() => return x.min(y),
        Prim::Max => return less().select(y, x),
        Prim::Min => return less().select(x, y),
        Prim::Abs if dtype.is_signed() => x.max(-x),
        Prim::Abs => x,
        Prim::Neg => -x,
        Prim::Not => !x,
        Prim::Add => x + y,
        Prim::Sub => x - y,
        Prim::Mul => x * y,
        Prim::And => x & y,
        Prim::Or => x | y,
        Prim::Xor => x ^ y,
        Prim::ShiftLeft => x.binary(Kind::Shl, count()),
        Prim::ShiftRight => x.binary(by_sign(Kind::Sar, Kind::Shr), count()),
        Prim::Popcount => (widen(x, dtype) & (u64::MAX >> (64 - 8 * dtype.size())) as i64).unary(Kind::Popcount),
        Prim::Div | Prim::Rem => divide(prim, dtype, widen(x, dtype), widen(y, dtype)),
        Prim::Pow => power(dtype, widen(x, dtype), widen(y, dtype)),
        _ => unreachable!("the program's builder refuses {prim:?} on integers"),
    };
    wrap(unwrapped, dtype)
}

/// The divisors that would trap, 0 and -1, divide as 1 and are then given their answers.
fn divide<'a>(prim: &Prim, dtype: DType, x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let zero = y.eq(0);
    let negates = y.eq(-1) & i64::from(dtype.is_signed());
    let divisor = (zero | negates).select(1, y);
    match (prim, dtype.is_signed()) {
        (Prim::Div, true) => zero.select(-1, negates.select(-x, x / divisor)),
        (Prim::Div, false) => zero.select(-1, x.binary(Kind::DivU, divisor)),
        (_, signed) => zero.select(x, x.binary(if signed { Kind::RemS } else { Kind::RemU }, divisor)),
    }
}

/// Squares and multiplies, once for each bit of `y`. A negative power is 0, unless `x` is 1 or -1.
fn power<'a>(dtype: DType, x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let squared = x.code.repeat((0, 8 * dtype.size() as i64, 1), &[x.like(1), x, y], |_, state| {
        let (product, base, exponent) = (state[0], state[1], state[2]);
        vec![(exponent & 1).eq(0).select(product, product * base), base * base, exponent.binary(Kind::Shr, 1)]
    });
    if dtype.is_signed() { (y.lt(0) & x.ne(1) & x.ne(-1)).select(0, squared[0]) } else { squared[0] }
}
