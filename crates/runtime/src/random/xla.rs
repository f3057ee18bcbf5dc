//! Distributions, drawn from the generator's words in the way that XLA draws them.
//!
//! Its integers are TensorFlow's. Its floats take the high bits of a word and not the low ones, and it derives the other
//! distributions from those by formulas.

use std::f64::consts::{SQRT_2, TAU};

use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Error, Result, Tensor, element_count, ensure};

use super::philox::Philox;
use super::sample::{Distribution, LEAST_UNIFORM, TRUNCATION, floats};
use super::threefry::ThreeFry;

/// XLA takes 32 bits of each half of a seed.
pub(super) fn from_seed(seed: [i64; 2]) -> Philox {
    let [low, high] = seed.map(|half| u64::from(half as u32));
    Philox::scrambled(low, high)
}

/// Where the bits come from.
#[derive(Clone, Copy)]
pub(super) enum Generator {
    Philox(Philox),
    ThreeFry(ThreeFry),
}

impl Generator {
    /// A word for each element of `shape`, in row-major order: of 64 bits for a `dtype` that has so many, or else of 32.
    fn words(self, dtype: DType, shape: &[usize]) -> Result<Box<dyn Iterator<Item = u64>>> {
        let is_wide = dtype.size() == 8;
        Ok(match self {
            Generator::ThreeFry(threefry) => Box::new(threefry.words(shape, is_wide)?.values()?.to_vec().into_iter()),
            Generator::Philox(philox) => {
                let mut words = philox.words();
                Box::new(std::iter::repeat_with(move || if is_wide { words.u64() } else { words.u32().into() }))
            }
        })
    }

    /// Floats from 0 up to 1. Those of bfloat16 are cut from float32.
    fn uniforms(self, dtype: DType, shape: &[usize]) -> Result<impl Iterator<Item = f64> + use<>> {
        Ok(self.words(dtype, shape)?.map(move |word| match dtype {
            DType::F64 => (word >> 12) as f64 / (1u64 << 52) as f64,
            DType::F16 => (word & 0x3FF) as f64 / f64::from(1 << 10),
            _ => (word >> 9) as f64 / f64::from(1 << 23),
        }))
    }

    /// `bounds` are the least value and the limit of [`Distribution::Integer`].
    pub fn fill(self, distribution: Distribution, dtype: DType, shape: &[usize], bounds: &[Tensor]) -> Result<Tensor> {
        let narrowed = |number: f64| match dtype {
            DType::BF16 => f32::from_bits((number as f32).to_bits() & 0xFFFF_0000).into(),
            _ => number,
        };
        match distribution {
            Distribution::Uniform => floats(dtype, shape, self.uniforms(dtype, shape)?.map(narrowed)),
            Distribution::Normal => floats(dtype, shape, normals(self, dtype, shape)?.into_iter().map(narrowed)),
            Distribution::TruncatedNormal => {
                floats(dtype, shape, self.uniforms(dtype, shape)?.map(truncated_normal).map(narrowed))
            }
            Distribution::Bits | Distribution::Integer => self.integers(dtype, shape, bounds),
        }
    }

    /// Without `bounds`, any integers of the type.
    fn integers(self, dtype: DType, shape: &[usize], bounds: &[Tensor]) -> Result<Tensor> {
        let ends = bounds.iter().map(Tensor::to_i64s).collect::<Result<Vec<_>>>()?.concat();
        ensure!(dtype.is_integer(), "this distribution gives integers, not {dtype}");
        ensure!(
            bounds.is_empty() || ends.len() == 2 && ends[0] < ends[1],
            "minval must be a scalar below maxval, not {ends:?}"
        );
        let mut numbers = Tensor::zeros(DType::U64, shape)?;
        for (number, word) in numbers.values_mut::<u64>()?.iter_mut().zip(self.words(dtype, shape)?) {
            *number = if let [least, limit] = ends[..] {
                (word % limit.abs_diff(least)).wrapping_add_signed(least)
            } else {
                word
            };
        }
        evaluate(&Prim::Convert { to: dtype }, &[&numbers])
    }
}

/// `shape`, with an axis even if it is a scalar's, and the axis along which pairs are neighbours: the first even one, or else
/// the first longest.
pub(super) fn paired_axis(shape: &[usize]) -> (&[usize], usize) {
    let shape = if shape.is_empty() { &[1] } else { shape };
    let longest = shape.iter().position(|size| Some(size) == shape.iter().max());
    (shape, shape.iter().position(|size| size.is_multiple_of(2)).or(longest).unwrap_or(0))
}

/// Box and Muller's method, which makes a pair at a time.
fn normals(generator: Generator, dtype: DType, shape: &[usize]) -> Result<Vec<f64>> {
    let (shape, axis) = paired_axis(shape);
    let (outer, inner) = (element_count(&shape[..axis])?, element_count(&shape[axis + 1..])?);
    let block = shape[axis].next_multiple_of(2) * inner;
    let uniforms =
        generator.uniforms(dtype, &[&shape[..axis], &[shape[axis].div_ceil(2), 2], &shape[axis + 1..]].concat())?;
    let mut numbers = Tensor::zeros(DType::F64, &[outer, block])?;
    let numbers = numbers.values_mut::<f64>()?;
    numbers.iter_mut().zip(uniforms).for_each(|(slot, uniform)| *slot = uniform);
    for pairs in numbers.chunks_exact_mut(2 * inner) {
        let (firsts, seconds) = pairs.split_at_mut(inner);
        for (first, second) in firsts.iter_mut().zip(seconds) {
            let (radius, (sin, cos)) = ((-2.0 * first.max(LEAST_UNIFORM).ln()).sqrt(), (TAU * *second).sin_cos());
            (*first, *second) = (sin * radius, cos * radius);
        }
    }
    Ok(numbers.chunks_exact(block).flat_map(|block| &block[..shape[axis] * inner]).copied().collect())
}

/// The quantile of the truncated distribution, by Newton's method from 0. The error function bends towards 0 on both
/// sides, so the steps never overshoot.
fn truncated_normal(uniform: f64) -> f64 {
    let wanted = (2.0 * uniform - 1.0) * libm::erf(TRUNCATION / SQRT_2);
    let step = |x: f64| x + (wanted - libm::erf(x)) * (x * x).exp() / std::f64::consts::FRAC_2_SQRT_PI;
    SQRT_2 * (0..8).fold(0.0, |x, _| step(x))
}

/// Each draw is the class whose logit is the greatest once Gumbel's noise has been added.
pub(super) fn multinomial(
    philox: Philox,
    logits: &Tensor,
    [rows, samples]: [usize; 2],
    dtype: DType,
) -> Result<Tensor> {
    ensure!(matches!(dtype, DType::I32 | DType::I64), "classes are int32 or int64, not {dtype}");
    let (classes, values) = (logits.shape()[1], logits.to_f64s()?);
    let mut uniforms = Generator::Philox(philox).uniforms(logits.dtype(), &[])?;
    let mut drawn = Tensor::zeros(DType::I64, &[rows, samples])?;
    let draws = values.chunks_exact(classes).flat_map(|row| std::iter::repeat_n(row, samples));
    for (slot, row) in drawn.values_mut::<i64>()?.iter_mut().zip(draws) {
        let mut best = f64::NEG_INFINITY;
        for (class, (logit, uniform)) in (0..).zip(row.iter().zip(&mut uniforms)) {
            let score = logit - (-uniform.max(f32::MIN_POSITIVE.into()).ln()).ln();
            if score > best {
                (best, *slot) = (score, class);
            }
        }
    }
    evaluate(&Prim::Convert { to: dtype }, &[&drawn])
}

/// XLA sorts by random keys, in an order of ties that it leaves open.
pub(super) fn refuse_shuffle() -> Error {
    Error::unsupported("under jit_compile it has an order of XLA's own; save the function without jit_compile")
}
