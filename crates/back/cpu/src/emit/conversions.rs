//! Conversions between the types of bundles, with the meaning of `core.convert`.

use tenrace_codegen::{Kind, Ty};
use tenrace_tensor::DType;

use super::bundle::{Bundle, IntoBundle};
use crate::arithmetic::{Number, register_type};

const TWO_TO_31: f64 = (1u64 << 31) as f64;
const TWO_TO_63: f64 = (1u64 << 63) as f64;

/// An integer as a scalar of the same value.
pub fn widen(x: Bundle, dtype: DType) -> Bundle {
    if dtype == DType::U32 { x.cast(Ty::I64) & 0xffff_ffff } else { x.cast(Ty::I64) }
}

/// The low bits of a scalar or of lanes, as the integer type `dtype`.
pub fn wrap(x: Bundle, dtype: DType) -> Bundle {
    let x = x.cast(register_type(dtype));
    let bits = 8 * dtype.size() as u32;
    match bits {
        32.. => x,
        _ if dtype.is_signed() => x.shift(Kind::Shl, 32 - bits).shift(Kind::Sar, 32 - bits),
        _ => x & ((1 << bits) - 1),
    }
}

/// The float32 `x` rounded to the nearest value of the 16-bit type `dtype`, and still as a float32.
pub fn round_to_half(x: Bundle, dtype: DType) -> Bundle {
    if dtype == DType::F16 {
        return x.unary(Kind::ToFloat16).unary(Kind::FromFloat16);
    }
    (carried_into_upper_half(x) & 0xffff_0000).cast(Ty::F32x)
}

/// The 16 bits that stand for the float32 `x` in memory. With `is_rounded`, it is a value of `dtype` already.
pub fn to_half_bits(x: Bundle, dtype: DType, is_rounded: bool) -> Bundle {
    if dtype == DType::F16 {
        return x.unary(Kind::ToFloat16);
    }
    let bits = if is_rounded { x.cast(Ty::I32x) } else { carried_into_upper_half(x) };
    bits.shift(Kind::Shr, 16).unary(Kind::Narrow)
}

/// Undoes [`to_half_bits`].
pub fn from_half_bits(bits: Bundle, dtype: DType) -> Bundle {
    if dtype == DType::F16 {
        return bits.unary(Kind::FromFloat16);
    }
    bits.unary(Kind::WidenU).shift(Kind::Shl, 16).cast(Ty::F32x)
}

/// Bits whose upper half is the bfloat16 nearest to `x`. A tie goes to the even one, and a NaN stays one.
fn carried_into_upper_half(x: Bundle) -> Bundle {
    let bits = x.cast(Ty::I32x);
    let carried = bits + (bits.shift(Kind::Shr, 16) & 1) + 0x7fff;
    x.eq(x).select(carried, 0x7fc0_0000)
}

/// A half must be rounded to its type before it is converted.
pub fn convert(x: Bundle, from: DType, to: DType) -> Bundle {
    match (Number::in_nest(from), Number::in_nest(to)) {
        _ if from == to => x,
        (Number::Complex(from), Number::Complex(to)) => x.on_parts(|part| convert(part, from, to)),
        (Number::Complex(_), Number::Bool) => x.parts()[0].ne(0.0) | x.parts()[1].ne(0.0),
        (Number::Complex(part), _) => convert(x.parts()[0], part, to),
        (_, Number::Complex(part)) => {
            let real = convert(x, from, part);
            real.with_imaginary(real.like(0.0))
        }
        (Number::Half, _) => convert(x, DType::F32, to),
        // By way of float32, as in TensorFlow.
        (_, Number::Half) => round_to_half(convert(x, from, DType::F32), to),

        (Number::Float, Number::Bool) => x.ne(0.0),
        (Number::Float, Number::Float) => x.unary(if to == DType::F64 { Kind::ToDouble } else { Kind::ToSingle }),
        (Number::Float, Number::Integer | Number::WideInteger) => float_to_integer(x, to),
        (Number::Bool, Number::Float) => x.select(1f64.into_bundle(x.code, register_type(to)), 0.0),
        (Number::Bool, Number::Bool | Number::Integer | Number::WideInteger) => wrap(x.select(1, 0), to),
        (Number::Integer | Number::WideInteger, Number::Bool) => x.ne(0).cast(Ty::Mask),
        (Number::Integer | Number::WideInteger, Number::Float) => integer_to_float(x, from, to),
        (Number::Integer | Number::WideInteger, Number::WideInteger) => widen(x, from),
        (Number::Integer | Number::WideInteger, Number::Integer) => {
            let fits = from.size() < to.size() && (to.is_signed() || from.is_unsigned());
            if fits { x } else { wrap(x, to) }
        }
    }
}

fn float_to_integer(x: Bundle, to: DType) -> Bundle {
    match to {
        DType::U64 => {
            let high = x.like(TWO_TO_63).le(x) & x.lt(2.0 * TWO_TO_63);
            high.select(x - TWO_TO_63, x).unary(Kind::FloatToWide) ^ high.cast(Ty::Flag).select(i64::MIN, 0)
        }
        DType::U32 | DType::I64 => wrap(x.unary(Kind::FloatToWide), to),
        _ => wrap(x.unary(Kind::ToIntTrunc), to),
    }
}

fn integer_to_float(x: Bundle, from: DType, to: DType) -> Bundle {
    let (from_lanes, from_scalar) =
        if to == DType::F64 { (Kind::ToDouble, Kind::WideToDouble) } else { (Kind::ToFloat, Kind::WideToFloat) };
    match from {
        DType::U64 => {
            // Halved with its lowest bit kept, it rounds as the whole would.
            let half = (x.binary(Kind::Shr, 1) | (x & 1)).unary(from_scalar);
            x.lt(0).cast(Ty::Mask).select(half + half, x.unary(from_scalar))
        }
        DType::I64 => x.unary(from_scalar),
        DType::U32 if to == DType::F64 => (x ^ 0x8000_0000).unary(from_lanes) + TWO_TO_31,
        DType::U32 => x.shift(Kind::Shr, 16).unary(from_lanes).fma(65536.0, (x & 0xffff).unary(from_lanes)),
        _ => x.unary(from_lanes),
    }
}
