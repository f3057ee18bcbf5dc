//! Sums and products over any numeric element type.

use std::num::Wrapping;
use std::ops::{Add, Mul};

use tenrace_prims::{Combine, Prim, evaluate};
use tenrace_tensor::{Complex32, Complex64, DType, Element, Result, Tensor, bf16, element_count, f16};

use crate::operands::{offsets, reserved};

/// An element type, with the type that it is summed in: integers wrap, and 16-bit floats are summed as float32.
pub trait Number: Element {
    type Sum: Copy + Default + Add<Output = Self::Sum> + Mul<Output = Self::Sum>;
    fn widen(self) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> Self;
    fn one() -> Self::Sum;
    fn conjugate(self) -> Self;
    /// `sum` over a divisor, for the types that have means.
    fn divide(sum: Self::Sum, divisor: f64) -> Self::Sum;
    fn magnitude(self) -> f64;
}

macro_rules! numbers {
    ($($ty:ty),*: $sum:ty, $widen:expr, $narrow:expr, $one:expr, $conjugate:expr, $divide:expr, $magnitude:expr) => {$(
        impl Number for $ty {
            type Sum = $sum;
            fn widen(self) -> $sum { ($widen as fn(Self) -> $sum)(self) }
            fn narrow(sum: $sum) -> Self { ($narrow as fn($sum) -> Self)(sum) }
            fn one() -> $sum { $one }
            fn conjugate(self) -> Self { ($conjugate as fn(Self) -> Self)(self) }
            fn divide(sum: $sum, divisor: f64) -> $sum { ($divide as fn($sum, f64) -> $sum)(sum, divisor) }
            fn magnitude(self) -> f64 { ($magnitude as fn(Self) -> f64)(self) }
        }
    )*};
}

numbers!(i8, i16, i32, i64, u8, u16, u32, u64:
    Wrapping<Self>, Wrapping, |sum| sum.0, Wrapping(1), |x| x, |sum, _| sum, |x| (x as f64).abs());
numbers!(f16, bf16: f32, Self::to_f32, Self::from_f32, 1.0, |x| x, |sum, by| sum / by as f32, |x| x.to_f64().abs());
numbers!(f32: f32, |x| x, |x| x, 1.0, |x| x, |sum, by| sum / by as f32, |x| x.abs().into());
numbers!(f64: f64, |x| x, |x| x, 1.0, |x| x, |sum, by| sum / by, f64::abs);
numbers!(Complex32: Self, |x| x, |x| x, Self::ONE, |x| x.conj(), |sum, by| sum / by as f32, |x| x.norm().into());
numbers!(Complex64: Self, |x| x, |x| x, Self::ONE, |x| x.conj(), |sum, by| sum / by, |x| x.norm());

/// Calls `function::<T>(arguments)` with the [`Number`] that a `DType` stands for.
macro_rules! by_number {
    ($dtype:expr, $function:ident $arguments:tt) => {{
        use tenrace_tensor::{Complex32, Complex64, DType, Error, bf16, f16};
        match $dtype {
            DType::I8 => $function::<i8> $arguments,
            DType::I16 => $function::<i16> $arguments,
            DType::I32 => $function::<i32> $arguments,
            DType::I64 => $function::<i64> $arguments,
            DType::U8 => $function::<u8> $arguments,
            DType::U16 => $function::<u16> $arguments,
            DType::U32 => $function::<u32> $arguments,
            DType::U64 => $function::<u64> $arguments,
            DType::F16 => $function::<f16> $arguments,
            DType::BF16 => $function::<bf16> $arguments,
            DType::F32 => $function::<f32> $arguments,
            DType::F64 => $function::<f64> $arguments,
            DType::C64 => $function::<Complex32> $arguments,
            DType::C128 => $function::<Complex64> $arguments,
            other => Err(Error::invalid(format!("expected numbers, found {other}"))),
        }
    }};
}
pub(super) use by_number;

/// Combines each row of `rows` into the row of `start` at its place.
pub fn scattered(combine: Combine, start: &Tensor, places: &[usize], rows: &Tensor) -> Result<Tensor> {
    if start.is_empty() || rows.is_empty() {
        return Ok(start.clone());
    }
    evaluate(&Prim::Scatter { combine }, &[start, &offsets(DType::I64, places)?, rows])
}

/// A tensor of `shape` from sums that start at zero and that `accumulate` adds to.
pub fn summed<T: Number>(shape: &[usize], accumulate: impl FnOnce(&mut [T::Sum]) -> Result<()>) -> Result<Tensor> {
    let count = element_count(shape)?;
    let mut sums = reserved(count)?;
    sums.resize(count, T::Sum::default());
    accumulate(&mut sums)?;
    let mut result = Tensor::zeros(T::DTYPE, shape)?;
    result.values_mut()?.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = T::narrow(sum));
    Ok(result)
}
