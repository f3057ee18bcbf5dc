//! Transcendental functions of float vectors, written once for every instruction set.
//!
//! This file has those that differ between float32 and float64 only in their constants. `single` and `double` have the
//! others, and `complex` builds on them all.
//!
//! `tests/cpu/math.rs` holds each function to its bound, in units in the last place (ULP). A bound is for both types
//! unless it names one. NaN, infinities and signed zeros come out as in C, but a subnormal result of `exp`, `logistic`,
//! `erfc` or `pow` may be zero, as it is in TensorFlow.

mod coefficients;
pub mod complex;
mod double;
mod single;

use std::f64::consts::{FRAC_PI_2, LN_2, LOG2_E, PI};

use tenrace_codegen::{Kind, Ty};

use super::bundle::Bundle;

type Function = for<'a> fn(Bundle<'a>) -> Bundle<'a>;

/// What differs between the two types.
struct Format {
    fraction_bits: u32,
    /// What the field of the exponent holds for 1. It is also the greatest exponent.
    bias: f64,
    /// What `LN_2`, rounded to the type, leaves of the true value.
    ln_2_low: f64,
    /// `ln(2)` as a sum, whose first term has so few bits that its product with an exponent is exact.
    ln_2_short: [f64; 2],
    /// `(exp(r) - 1 - r) / r^2` for `|r| <= ln(2) / 2`.
    exp: &'static [f64],
    /// `(2 atanh(s) - 2 s) / s^3` in `s^2`, for `|s| <= 3 - 2 sqrt(2)`.
    atanh: &'static [f64],
    /// For a positive `x = 2^e (1 + f)` with `1 + f` within a factor of `sqrt(2)` of 1: `e` and `f`.
    split_exponent: for<'a> fn(Bundle<'a>) -> (Bundle<'a>, Bundle<'a>),
    /// The logarithm of a positive, finite number.
    log: Function,
    /// The arc tangent of a number from 0 to 1.
    atan: Function,
    /// `sin(size + quarters π/2)` for a `size` that is not negative.
    shifted_sine: for<'a> fn(Bundle<'a>, i64) -> Bundle<'a>,
    tanh: Function,
    erf: Function,
    erfc: Function,
}

impl Format {
    fn of(x: Bundle) -> &'static Format {
        if x.ty() == Ty::F64x { &double::FORMAT } else { &single::FORMAT }
    }

    /// Adding this rounds to an integer, which is then the low bits of the sum.
    fn rounder(&self) -> f64 {
        1.5 * 2f64.powi(self.fraction_bits as i32)
    }

    /// The float whose field of the exponent is the low bits of `x`.
    fn low_bits_as_exponent<'a>(&self, x: Bundle<'a>) -> Bundle<'a> {
        let bits = if x.ty() == Ty::F64x { x } else { x.cast(Ty::I32x) };
        bits.shift(Kind::Shl, self.fraction_bits).cast(x.ty())
    }

    /// `x - n ln(2)`.
    fn reduced<'a>(&self, x: Bundle<'a>, n: Bundle<'a>) -> Bundle<'a> {
        let [high, low] = if x.code.has_fma { [LN_2, self.ln_2_low] } else { self.ln_2_short };
        n.fma(-low, n.fma(-high, x))
    }
}

/// Lowest power first.
fn polynomial<'a>(x: Bundle<'a>, coefficients: &[f64]) -> Bundle<'a> {
    let constants = coefficients.iter().rev().map(|&coefficient| x.like(coefficient));
    constants.reduce(|sum, coefficient| sum.fma(x, coefficient)).unwrap_or(x)
}

/// `x` with its sign flipped where `sign` is negative.
fn signed_like<'a>(x: Bundle<'a>, sign: Bundle<'a>) -> Bundle<'a> {
    x ^ (sign & -0.0)
}

/// For `x = n ln(2) + r`: `n`, and `2^(n - 1)`. That is zero for the least `n` at which `2^n` is a normal number.
fn exp_scale(x: Bundle) -> (Bundle, Bundle) {
    let format = Format::of(x);
    let biased = format.rounder() + format.bias - 1.0;
    let rounded = x.fma(LOG2_E, biased);
    (rounded - biased, format.low_bits_as_exponent(rounded))
}

/// Clamps `x` to where `n` is from `1 - bias` to `bias + 1`, for [`exp_scale`].
fn exp_clamp(x: Bundle) -> Bundle {
    let bias = Format::of(x).bias;
    x.at_least((0.9 - bias) * LN_2).at_most((bias + 1.4) * LN_2)
}

/// `exp(x)`, but zero below twice the least normal number. It is three instructions shorter, for callers in which so
/// small a value is lost.
fn exp_flushed_early(x: Bundle) -> Bundle {
    let format = Format::of(x);
    let x = exp_clamp(x);
    let (n, half_scale) = exp_scale(x);
    let doubled = Vec::from_iter([1.0, 1.0].iter().chain(format.exp).map(|coefficient| 2.0 * coefficient));
    polynomial(format.reduced(x, n), &doubled) * half_scale
}

/// `2^n` for the whole number `n` nearest to `x / ln(2)`, over the whole range of normal results.
struct PowerOfTwo<'a> {
    n: Bundle<'a>,
    /// `2^min(n, bias)`. It is zero for `n = -bias`, so a very negative `x` costs no slow subnormal arithmetic.
    scale: Bundle<'a>,
    /// 1 where `n` is `bias + 1`, whose power is no float, and 0 elsewhere.
    excess: Bundle<'a>,
}

impl<'a> PowerOfTwo<'a> {
    /// Clamps `x` to where `n` is from `-bias` to `bias + 1`.
    fn clamp(x: Bundle<'a>) -> Bundle<'a> {
        let bias = Format::of(x).bias;
        x.at_least(-bias * LN_2).at_most((bias + 1.4) * LN_2)
    }

    fn near_exp_of(clamped: Bundle<'a>) -> PowerOfTwo<'a> {
        let format = Format::of(clamped);
        let biased = format.rounder() + format.bias;
        let rounded = clamped.fma(LOG2_E, biased);
        let finite = rounded.at_most(biased + format.bias);
        let scale = format.low_bits_as_exponent(finite);
        PowerOfTwo { n: rounded - biased, scale, excess: rounded - finite }
    }

    fn times(&self, x: Bundle<'a>) -> Bundle<'a> {
        x.fma(self.excess, x) * self.scale
    }
}

/// Within 2 ULP.
pub fn exp(x: Bundle) -> Bundle {
    let format = Format::of(x);
    let x = PowerOfTwo::clamp(x);
    let power = PowerOfTwo::near_exp_of(x);
    power.times(polynomial(format.reduced(x, power.n), &[&[1.0, 1.0], format.exp].concat()))
}

/// Within 3 ULP.
pub fn expm1(x: Bundle) -> Bundle {
    let format = Format::of(x);
    let clamped = exp_clamp(x);
    let (n, half_scale) = exp_scale(clamped);
    let r = format.reduced(clamped, n);
    let half = (r * r).fma(polynomial(r, format.exp), r).fma(half_scale, half_scale - 0.5);
    x.abs().lt(1e-20).select(x, half + half)
}

/// Within 4 ULP.
pub fn logistic(x: Bundle) -> Bundle {
    x.like(1.0) / (exp_flushed_early(-x) + 1.0)
}

/// Within 7 ULP for float32, and 4 for float64.
pub fn tanh(x: Bundle) -> Bundle {
    (Format::of(x).tanh)(x)
}

/// Within 7 ULP for float32, and 3 for float64.
pub fn erf(x: Bundle) -> Bundle {
    (Format::of(x).erf)(x)
}

/// Within 10 ULP.
pub fn erfc(x: Bundle) -> Bundle {
    (Format::of(x).erfc)(x)
}

/// `erfc(x)`, given `erfc(size) exp(size^2)` as `scaled`. `size` is that of `x`, or less where the result is lost.
fn unscaled_erfc<'a>(x: Bundle<'a>, size: Bundle<'a>, scaled: Bundle<'a>) -> Bundle<'a> {
    let square = size * size;
    let tail = scaled * exp_flushed_early(-square);
    // The rounding error of the square is multiplied by its size, so it is put back.
    let tail = tail.fma(square.minus_product(size, size), tail);
    x.lt(0.0).select(x.like(2.0) - tail, tail)
}

/// Within 2 ULP.
pub fn log(x: Bundle) -> Bundle {
    let ordinary = (Format::of(x).log)(x);
    let special = x.eq(0.0).select(x.like(f64::NEG_INFINITY), x.lt(0.0).select(x.like(f64::NAN), x));
    (x.gt(0.0) & x.lt(f64::INFINITY)).select(ordinary, special)
}

/// Within 4 ULP. The quotient makes up for the rounding of `1 + x`.
pub fn log1p(x: Bundle) -> Bundle {
    let sum = x + 1.0;
    (sum.eq(1.0) | x.eq(f64::INFINITY)).select(x, log(sum) * (x / (sum - 1.0)))
}

/// The sum of `large` and `small`, and its rounding error.
fn exact_sum<'a>(large: Bundle<'a>, small: Bundle<'a>) -> (Bundle<'a>, Bundle<'a>) {
    let sum = large + small;
    (sum, (large - sum) + small)
}

/// The logarithm of a positive, finite `x` as a sum of two floats, which has about six bits more than one.
fn long_log(x: Bundle) -> (Bundle, Bundle) {
    let format = Format::of(x);
    let (exponent, f) = (format.split_exponent)(x);
    // log(1 + f) = 2 atanh(s), where s = f / (2 + f).
    let (below, below_error) = exact_sum(x.like(2.0), f);
    let s = f / below;
    let s_error = f.minus_product(s, below).minus_product(s, below_error) / below;
    let square = s * s;
    let rest = (square * s).fma(polynomial(square, format.atanh), square.fma(2.0, 2.0) * s_error);
    let [ln_2_high, ln_2_low] = format.ln_2_short;
    let (high, low) = exact_sum(exponent * ln_2_high, s + s);
    exact_sum(high, exponent.fma(ln_2_low, low + rest))
}

/// Within 4 ULP for float32, and 20 for float64. It is exact where a small power of a small integer is.
pub fn pow<'a>(x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let format = Format::of(x);
    let one = x.like(1.0);
    let size = x.abs();
    let (log_high, log_low) = long_log(size);
    let product = y * log_high;
    let z = PowerOfTwo::clamp(product);
    let z_low = z.eq(product).select(y.fma(log_low, y.exact_fma(log_high, -product)), 0.0);
    let scale = PowerOfTwo::near_exp_of(z);
    let [ln_2_high, ln_2_low] = format.ln_2_short;
    let (r, r_low) = exact_sum(z.minus_product(scale.n, ln_2_high), z_low.minus_product(scale.n, ln_2_low));
    let (head, head_error) = exact_sum(one, r);
    let near_one = head + (r * r).fma(polynomial(r, format.exp), r_low.fma(head, head_error));
    let at_limit = (size.gt(1.0) ^ y.lt(0.0)).select(x.like(f64::INFINITY), 0.0);
    let power = (size.eq(0.0) | size.eq(f64::INFINITY)).select(at_limit, scale.times(near_one));
    let power = size.eq(1.0).select(one, power);
    let is_whole = |y: Bundle<'a>| y.unary(Kind::FTrunc).eq(y);
    let power = (is_whole(y) & !is_whole(y * 0.5)).select(signed_like(power, x), power);
    let undefined = (x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !is_whole(y)) | x.ne(x) | y.ne(y);
    (x.eq(1.0) | y.eq(0.0)).select(one, undefined.select(x.like(f64::NAN), power))
}

/// Within 3 ULP, or for float32 within 1e-8 where `x` is over 30,000; likewise [`cos`].
pub fn sin(x: Bundle) -> Bundle {
    signed_like((Format::of(x).shifted_sine)(x.abs(), 0), x)
}

pub fn cos(x: Bundle) -> Bundle {
    (Format::of(x).shifted_sine)(x.abs(), 1)
}

/// Within 5 ULP.
pub fn atan2<'a>(y: Bundle<'a>, x: Bundle<'a>) -> Bundle<'a> {
    let small = y.abs().min(x.abs());
    let large = y.abs().max(x.abs());
    let t = large.eq(0.0).select(large, small.eq(large).select(x.like(1.0), small / large));
    let angle = (Format::of(x).atan)(t);
    let angle = y.abs().gt(x.abs()).select(x.like(FRAC_PI_2) - angle, angle);
    let angle = signed_like(x.like(1.0), x).lt(0.0).select(x.like(PI) - angle, angle);
    (x.ne(x) | y.ne(y)).select(x.like(f64::NAN), signed_like(angle, y))
}

/// Exact: long division, each round of which takes nearly as many bits of the quotient as a float has.
pub fn rem<'a>(x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let format = Format::of(x);
    let code = x.code;
    let bits_per_round = f64::from(format.fraction_bits - 3);
    let rounds = ((2.0 * format.bias + f64::from(format.fraction_bits)) / (bits_per_round - 1.0)).ceil();
    let divisor = y.abs();
    let defined = x.abs().lt(f64::INFINITY) & divisor.gt(0.0);
    let rest = code.repeat((0, rounds as i64, 1), &[defined.select(x.abs(), f64::NAN)], |_, rest| {
        let unfinished = divisor.le(rest[0]);
        code.when(unfinished.any(), &rest, || {
            let gap = (format.split_exponent)(rest[0]).0 - (format.split_exponent)(divisor).0;
            // The divisor is scaled in three steps, since one power of two cannot span the whole range.
            let third = ((gap - bits_per_round).at_least(0.0) / 3.0).unary(Kind::FFloor);
            let excess = (gap - bits_per_round).at_least(0.0).minus_product(third, 2.0);
            let power = |n: Bundle<'a>| format.low_bits_as_exponent(n + (format.rounder() + format.bias));
            let scaled = divisor * power(third) * power(third) * power(excess);
            let left = rest[0].minus_product((rest[0] / scaled).unary(Kind::FTrunc), scaled);
            vec![unfinished.select(left.lt(0.0).select(left + scaled, left), rest[0])]
        })
    });
    signed_like(rest[0], x)
}
