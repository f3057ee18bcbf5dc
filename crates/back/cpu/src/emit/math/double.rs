//! The parts of the functions that are particular to float64. Its lanes have no integers of their width, so all that
//! counts is done in floats.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, SQRT_2};

use tenrace_codegen::{Kind, Ty};

use super::coefficients::{ATAN, ATANH, COSINE, ERF, ERFC, EXP, SINE, TWO_OVER_PI};
use super::{Format, expm1, polynomial, signed_like, unscaled_erfc};
use crate::emit::bundle::Bundle;

pub(super) static FORMAT: Format = Format {
    fraction_bits: 52,
    bias: 1023.0,
    ln_2_low: 2.319_046_813_846_299_6e-17,
    ln_2_short: [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10],
    exp: &EXP,
    atanh: &ATANH,
    split_exponent,
    log,
    atan,
    shifted_sine,
    tanh,
    erf,
    erfc,
};

/// What `FRAC_PI_2` leaves of the true value, and what that leaves in turn.
const FRAC_PI_2_LOW: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
const TWO_TO_52: f64 = (1u64 << 52) as f64;
/// Up to here, three floats are enough of `π / 2` to reduce an angle.
const LARGE_ANGLE: f64 = 1e9;

fn tanh(x: Bundle) -> Bundle {
    let grown = expm1(x.abs().at_most(20.0) * 2.0);
    signed_like(grown / (grown + 2.0), x)
}

fn erf(x: Bundle) -> Bundle {
    let size = x.abs();
    let near_zero = size * polynomial(size * size, &ERF);
    signed_like(size.lt(1.0).select(near_zero, x.like(1.0) - erfc(size)), x)
}

fn erfc(x: Bundle) -> Bundle {
    let size = x.abs().at_most(27.5);
    let reciprocal = x.like(1.0) / (size + 4.0);
    unscaled_erfc(x, size, reciprocal * 4.0 * polynomial((x.like(4.0) - size) * reciprocal, &ERFC))
}

fn split_exponent(x: Bundle) -> (Bundle, Bundle) {
    let is_subnormal = x.lt(f64::MIN_POSITIVE);
    let normal = is_subnormal.select(x * TWO_TO_52, x);
    // As the low bits of 2^52, the field of the exponent is added to that.
    let field = (normal.shift(Kind::Shr, 52) | TWO_TO_52) - TWO_TO_52;
    let exponent = field - is_subnormal.select(x.like(FORMAT.bias + 52.0), FORMAT.bias);
    let mantissa = (normal & f64::MIN_POSITIVE.next_down()) | 1.0;
    let is_large = mantissa.gt(SQRT_2);
    (is_large.select(exponent + 1.0, exponent), is_large.select(mantissa * 0.5, mantissa) - 1.0)
}

/// With `s = f / (2 + f)`, `log(1 + f)` is `2 atanh(s)`, and `2 s` is `f - s f`. So the largest term, `f`, is exact.
fn log(x: Bundle) -> Bundle {
    let (exponent, f) = split_exponent(x);
    let s = f / (f + 2.0);
    let square = s * s;
    let [ln_2_high, ln_2_low] = FORMAT.ln_2_short;
    let small_terms = s.fma(square.fma(polynomial(square, &ATANH), -f), exponent * ln_2_low);
    exponent.fma(ln_2_high, f + small_terms)
}

/// Above `tan(π / 8)`, it is `π / 4` plus the arc tangent of `(t - 1) / (t + 1)`.
fn atan(t: Bundle) -> Bundle {
    let is_large = t.gt(SQRT_2 - 1.0);
    let r = is_large.select((t - 1.0) / (t + 1.0), t);
    let square = r * r;
    let angle = (square * r).fma(polynomial(square, &ATAN), r);
    is_large.select((angle + FRAC_PI_2_LOW[0] / 2.0) + FRAC_PI_4, angle)
}

/// `x` less the nearest multiple of `period`, which is a power of two. That is exact.
fn wrapped(x: Bundle, period: f64) -> Bundle {
    x.minus_product((x * period.recip()).unary(Kind::FRound), period)
}

/// The sum of two floats of any sizes, and its rounding error.
fn sum_and_error<'a>(a: Bundle<'a>, b: Bundle<'a>) -> (Bundle<'a>, Bundle<'a>) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// For a large `size`: the quarter turns that it makes, and the angle that is left.
///
/// The count of quarters is `size` times `2 / π`, which is a sum of pieces. Each product with a piece is two floats,
/// exactly. Whole turns are taken out of each of those, and whole quarters out of their sum, so only fractions add up.
fn reduce_large(size: Bundle) -> [Bundle; 2] {
    let code = size.code;
    let scaled = size * 2f64.powi(-200);
    let zeros = code.each(size.len(), |_| size.like(0.0));
    let sums = code.repeat((0, TWO_OVER_PI.len() as i64, 1), &[zeros; 3], |index, sums| {
        let is_next = |place: usize| index.eq(place as i64).cast(Ty::Mask);
        let pieces = TWO_OVER_PI.iter().enumerate();
        let piece =
            pieces.fold(size.like(0.0), |other, (place, &piece)| is_next(place).select(size.like(piece), other));
        let product = scaled * piece;
        let (mut quarters, mut high, mut low) = (sums[0], sums[1], sums[2]);
        for term in [product, scaled.exact_fma(piece, -product)] {
            let (sum, error) = sum_and_error(high, wrapped(term, 4.0));
            let whole = sum.unary(Kind::FRound);
            quarters = quarters + whole;
            (high, low) = sum_and_error(sum - whole, low + error);
        }
        vec![quarters, high, low]
    });
    [sums[0], sums[1].fma(FRAC_PI_2, sums[1].fma(FRAC_PI_2_LOW[0], sums[2] * FRAC_PI_2))]
}

fn shifted_sine(size: Bundle, quarters: i64) -> Bundle {
    let n = (size * FRAC_2_PI).unary(Kind::FRound);
    let r = size.minus_product(n, FRAC_PI_2).minus_product(n, FRAC_PI_2_LOW[0]).minus_product(n, FRAC_PI_2_LOW[1]);
    let is_large = size.gt(LARGE_ANGLE) & size.lt(f64::INFINITY);
    let reduced = size.code.when(is_large.any(), &[n, r], || {
        let [far_n, far_r] = reduce_large(size);
        vec![is_large.select(far_n, n), is_large.select(far_r, r)]
    });
    let r = reduced[1];
    let square = r * r;
    let sine = (square * r).fma(polynomial(square, &SINE), r);
    let cosine = square.fma(polynomial(square, &COSINE), 1.0);
    // The two lowest bits of the quadrant choose the function and its sign.
    let quadrant = reduced[0] + (FORMAT.rounder() + quarters as f64);
    let is_odd = (quadrant.shift(Kind::Shl, 63) | 1.0).lt(0.0);
    signed_like(is_odd.select(cosine, sine), quadrant.shift(Kind::Shl, 62))
}
