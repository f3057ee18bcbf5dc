//! Loads and stores of the elements of each type.

use tenrace_codegen::{Kind, Ty, Width};
use tenrace_tensor::DType;

use super::bundle::Bundle;
use super::conversions::{from_half_bits, to_half_bits};
use crate::arithmetic::{Number, register_type};

fn width(dtype: DType) -> Width {
    [Width::B8, Width::B16, Width::B32, Width::B64][dtype.size().ilog2() as usize]
}

/// One element, in every lane.
pub fn load_one(at: Bundle, dtype: DType, stable: bool) -> Bundle {
    let ty = register_type(dtype);
    let as_integer = || at.map(|b, at| b.load_int(Ty::I64, at, width(dtype), dtype.is_signed(), stable));
    match Number::in_nest(dtype) {
        Number::Complex(part) => {
            load_one(at, part, stable).with_imaginary(load_one(at.plus(part.size() as i64), part, stable))
        }
        Number::Integer if dtype.size() == 4 => at.map(|b, at| b.load_splat(ty, at, stable)),
        Number::Float => at.map(|b, at| b.load_splat(ty, at, stable)),
        Number::Half => from_half_bits(as_integer().cast(Ty::I32x).unary(Kind::Narrow), dtype),
        Number::Bool => as_integer().ne(0).cast(ty),
        Number::Integer | Number::WideInteger => as_integer().cast(ty),
    }
}

/// `count` elements that lie side by side, which is at most a vector.
pub fn load(at: Bundle, dtype: DType, count: usize) -> Bundle {
    let bytes = || at.map(|b, at| b.load_bytes(at, count, dtype.is_signed(), false));
    match (Number::in_nest(dtype), dtype.size()) {
        (Number::Bool, _) => bytes().ne(0),
        (Number::Integer, 1) => bytes(),
        (Number::Integer, 2) => {
            at.load(Ty::I16x, count).unary(if dtype.is_signed() { Kind::WidenS } else { Kind::WidenU })
        }
        (Number::Half, _) => from_half_bits(at.load(Ty::I16x, count), dtype),
        (Number::Integer | Number::Float, _) => at.load(register_type(dtype), count),
        (Number::Complex(DType::F32), _) => load_interleaved(at, count),
        (Number::Complex(_) | Number::WideInteger, _) => unreachable!("{dtype} is moved one element at a time"),
    }
}

/// A vector of elements of four bytes, or of complex pairs of those, at `offsets` in bytes.
pub fn gather<'a>(at: Bundle<'a>, dtype: DType, offsets: Bundle<'a>) -> Bundle<'a> {
    let from = |at: Bundle<'a>| at.map(|b, at| b.gather(register_type(dtype), at, offsets.value()));
    if dtype == DType::C64 { from(at).with_imaginary(from(at.plus(4))) } else { from(at) }
}

/// The first `count` lanes of one member. `is_rounded` says whether a half has no more bits than its type.
pub fn store<'a>(at: Bundle<'a>, value: Bundle<'a>, dtype: DType, count: usize, is_rounded: bool) {
    let code = at.code;
    match (Number::in_nest(dtype), dtype.size()) {
        (Number::Bool, _) => store(at, value.select(1, 0), DType::U8, count, true),
        (Number::Integer, 1) => code.with(|b| b.store_bytes(at.value(), value.value(), count)),
        (Number::Integer, 2) => at.store(value.unary(Kind::Narrow), count),
        (Number::Half, _) => at.store(to_half_bits(value, dtype, is_rounded), count),
        (Number::Integer | Number::Float, _) => at.store(value, count),
        (Number::WideInteger, _) => code.with(|b| b.store_int(at.value(), value.value(), Width::B64)),
        (Number::Complex(part), _) if count == 1 => {
            let [real, imaginary] = value.parts();
            at.store(real, 1);
            at.plus(part.size() as i64).store(imaginary, 1);
        }
        (Number::Complex(_), _) => store_interleaved(at, value, count),
    }
}

/// The lanes of `first` and `second` as if they were one vector of twice the length, in the order of `index`.
fn permute_two<'a>(first: Bundle<'a>, second: Bundle<'a>, index: impl Fn(i64) -> i64) -> Bundle<'a> {
    let code = first.code;
    let indices = code.lane_constants(&index);
    let is_in_first = code.lane_constants(|lane| i64::from(index(lane) < code.lanes as i64)).ne(0);
    let [first, second] = [first, second].map(|words| Bundle::apply(Kind::Permute, [indices, words.cast(Ty::I32x)]));
    is_in_first.select(first, second).cast(Ty::F32x)
}

/// How many of the floats of `count` complex64 lie in the first vector of memory, and how many in the second.
fn floats_in_each_vector(count: usize, lanes: usize) -> [usize; 2] {
    [lanes.min(2 * count), (2 * count).saturating_sub(lanes)]
}

fn load_interleaved(at: Bundle, count: usize) -> Bundle {
    let lanes = at.code.lanes;
    let [front, back] = floats_in_each_vector(count, lanes);
    let first = at.load(Ty::F32x, front);
    let second = if back > 0 { at.plus(4 * lanes as i64).load(Ty::F32x, back) } else { first };
    let [real, imaginary] = [0, 1].map(|part| permute_two(first, second, |lane| 2 * lane + part));
    real.with_imaginary(imaginary)
}

fn store_interleaved<'a>(at: Bundle<'a>, value: Bundle<'a>, count: usize) {
    let lanes = at.code.lanes as i64;
    let [real, imaginary] = value.parts();
    for (vector, floats) in (0..).zip(floats_in_each_vector(count, lanes as usize)).filter(|&(_, floats)| floats > 0) {
        let interleaved = permute_two(real, imaginary, |lane| (vector * lanes + lane) / 2 + lane % 2 * lanes);
        at.plus(4 * lanes * vector).store(interleaved, floats);
    }
}
