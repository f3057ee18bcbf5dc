//! Distributions, drawn from the generator's words in the way that TensorFlow's CPU kernels draw them.

use std::f64::consts::TAU;

use tenrace_tensor::{Buffer, DType, Element, Result, Tensor, bail, bf16, ensure, f16};

use super::philox::{Philox, Words};

/// How many words are set aside for each truncated normal number, which takes an unknown count of them.
const WORDS_PER_TRUNCATED: usize = 256;
pub(super) const TRUNCATION: f64 = 2.0;
/// Keeps the logarithm in the Box-Muller transform finite.
pub(super) const LEAST_UNIFORM: f64 = 1e-7;

/// What fills a tensor of a given shape.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Distribution {
    /// Floats from 0 up to 1.
    Uniform,
    Normal,
    TruncatedNormal,
    /// Integers between two bounds.
    Integer,
    /// Any integer of the type.
    Bits,
}

fn filled<T: Element>(shape: &[usize], mut next: impl FnMut() -> T) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(T::DTYPE, shape)?;
    tensor.values_mut()?.fill_with(&mut next);
    Ok(tensor)
}

/// Two normal numbers, computed in double precision or in single.
fn box_muller(words: &mut Words, double: bool) -> [f64; 2] {
    if double {
        let radius = (-2.0 * words.f64().max(LEAST_UNIFORM).ln()).sqrt();
        let (sin, cos) = (TAU * words.f64()).sin_cos();
        return [sin * radius, cos * radius];
    }
    let radius = (-2.0 * words.f32().max(LEAST_UNIFORM as f32).ln()).sqrt();
    let (sin, cos) = ((TAU * f64::from(words.f32())) as f32).sin_cos();
    [sin * radius, cos * radius].map(f64::from)
}

fn normals(philox: Philox, double: bool) -> impl Iterator<Item = f64> {
    let mut words = philox.words();
    std::iter::repeat_with(move || box_muller(&mut words, double)).flatten()
}

/// Each group of as many numbers as a block could give starts at a place of its own.
fn truncated_normals(philox: Philox, double: bool) -> impl Iterator<Item = f64> {
    let group = if double { 2 } else { 4 };
    (0..).step_by(group * WORDS_PER_TRUNCATED / 4).flat_map(move |start| {
        normals(philox.skipped(start), double).filter(|number| number.abs() < TRUNCATION).take(group)
    })
}

pub(super) fn floats(dtype: DType, shape: &[usize], mut endless: impl Iterator<Item = f64>) -> Result<Tensor> {
    let mut next = || endless.next().unwrap_or_default();
    match dtype {
        DType::F16 => filled(shape, || f16::from_f32(next() as f32)),
        DType::BF16 => filled(shape, || bf16::from_f32(next() as f32)),
        DType::F32 => filled(shape, || next() as f32),
        DType::F64 => filled(shape, next),
        _ => bail!("this distribution gives floats, not {dtype}"),
    }
}

impl Distribution {
    /// `bounds` are the least value and the limit of [`Distribution::Integer`].
    pub fn fill(self, philox: Philox, dtype: DType, shape: &[usize], bounds: &[Tensor]) -> Result<Tensor> {
        let mut words = philox.words();
        let double = dtype == DType::F64;
        let mut fractions = |bits: u32| {
            let steps = 1 << bits;
            floats(dtype, shape, std::iter::repeat_with(|| f64::from(words.u32() % steps) / f64::from(steps)))
        };
        match (self, dtype) {
            (Distribution::Uniform, DType::F16) => fractions(f16::MANTISSA_DIGITS - 1),
            (Distribution::Uniform, DType::BF16) => fractions(bf16::MANTISSA_DIGITS - 1),
            (Distribution::Uniform, DType::F32) => filled(shape, || words.f32()),
            (Distribution::Uniform, DType::F64) => filled(shape, || words.f64()),
            (Distribution::Normal, _) => floats(dtype, shape, normals(philox, double)),
            (Distribution::TruncatedNormal, _) => floats(dtype, shape, truncated_normals(philox, double)),
            (Distribution::Bits, DType::U32) => filled(shape, || words.u32()),
            (Distribution::Bits, DType::I32) => filled(shape, || words.u32().cast_signed()),
            (Distribution::Bits, DType::U64) => filled(shape, || words.u64()),
            (Distribution::Bits, DType::I64) => filled(shape, || words.u64().cast_signed()),
            (Distribution::Integer, DType::I32) => {
                let (least, span) = span(bounds, dtype)?;
                filled(shape, || (least as i32).wrapping_add_unsigned(words.u32() % span as u32))
            }
            (Distribution::Integer, DType::I64) => {
                let (least, span) = span(bounds, dtype)?;
                filled(shape, || least.wrapping_add_unsigned(words.u64() % span))
            }
            _ => bail!("this distribution does not give {dtype} values"),
        }
    }
}

/// The least value, and how many there are.
fn span(bounds: &[Tensor], dtype: DType) -> Result<(i64, u64)> {
    let [least, limit] = bounds else { bail!("it needs minval and maxval") };
    let fits = |bound: &Tensor| bound.dtype() == dtype && bound.shape().is_empty();
    ensure!(fits(least) && fits(limit), "minval and maxval must be {dtype} scalars, not {least:?} and {limit:?}");
    let least = least.to_i64s()?[0];
    let limit = limit.to_i64s()?[0];
    ensure!(least < limit, "minval must be below maxval, but they are {least} and {limit}");
    Ok((least, limit.abs_diff(least)))
}

/// Draws classes for each row of `logits`. Those that are not finite are never drawn.
pub(super) fn multinomial(
    philox: Philox,
    logits: &Tensor,
    [rows, samples]: [usize; 2],
    dtype: DType,
) -> Result<Tensor> {
    let classes = logits.shape()[1];
    let mut words = philox.words();
    let mut totals = logits.to_f64s()?;
    for row in totals.chunks_exact_mut(classes) {
        let largest = row.iter().copied().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max);
        let mut total = 0.0;
        for logit in row {
            total += if logit.is_finite() { (*logit - largest).exp() } else { 0.0 };
            *logit = total;
        }
    }
    let mut drawn = totals.chunks_exact(classes).flat_map(|row| std::iter::repeat_n(row, samples)).map(|row| {
        let target = words.f64() * row[classes - 1];
        row.partition_point(|&total| total <= target)
    });
    match dtype {
        DType::I32 => filled(&[rows, samples], || drawn.next().unwrap_or_default() as i32),
        DType::I64 => filled(&[rows, samples], || drawn.next().unwrap_or_default() as i64),
        _ => bail!("classes are int32 or int64, not {dtype}"),
    }
}

/// How many rows a shuffle of `tensor` has to place.
pub(super) fn rows_to_shuffle(tensor: &Tensor) -> usize {
    if tensor.len() > 1 { tensor.shape()[0] } else { 1 }
}

/// Shuffles along the first axis, by Fisher and Yates.
pub(super) fn shuffle(philox: Philox, tensor: &Tensor) -> Result<Tensor> {
    let rows = rows_to_shuffle(tensor);
    let mut words = philox.words();
    let mut order = Vec::from_iter(0..rows);
    let width = tensor.len() / rows;
    for row in 0..rows - 1 {
        order.swap(row, row + words.u32() as usize % (rows - row));
    }
    fn take<T: Clone>(items: &[T], width: usize, order: &[usize]) -> Vec<T> {
        order.iter().flat_map(|&row| &items[row * width..][..width]).cloned().collect()
    }
    match tensor.dtype() {
        DType::String => Tensor::from_strings(tensor.shape(), take(tensor.strings()?, width, &order)),
        dtype => {
            let bytes = take(tensor.bytes(), width * dtype.size(), &order);
            Tensor::from_buffer(dtype, tensor.shape(), Buffer::copy_of(&bytes))
        }
    }
}
