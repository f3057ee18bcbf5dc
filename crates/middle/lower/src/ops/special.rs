//! The transcendental functions that the core lacks. Each formula avoids cancellation near zero and overflow far
//! from it. Complex ones follow Kahan, so the sign of a zero chooses the side of a branch cut.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};

use tenrace_ir::Value;
use tenrace_tensor::{DType, ensure};

use crate::formula::Term;
use crate::{Cx, Result};

/// Beyond this, 1 is lost beside a square, which float32 still holds.
const LARGE: f64 = 1e9;
/// From here on, the asymptotic series of the gamma functions reach double precision.
const ASYMPTOTIC: i64 = 8;

/// The Taylor series of `lgamma(2 + t) / t`: 1 less Euler's constant, then `(-1)^k (zeta(k) - 1) / k` from k = 2.
#[rustfmt::skip]
const LGAMMA_NEAR_TWO: [f64; 22] = [
    0.42278433509846713, 0.3224670334241132, -0.0673523010531981, 0.020580808427784546, -0.007385551028673986,
    0.0028905103307415234, -0.001192753911703261, 0.0005096695247430425, -0.00022315475845357939,
    9.945751278180853e-5, -4.492623673813314e-5, 2.050721277567069e-5, -9.439488275268397e-6, 4.374866789907488e-6,
    -2.039215753801366e-6, 9.55141213040742e-7, -4.492469198764566e-7, 2.1207184805554665e-7, -1.0043224823968099e-7,
    4.7698101693639804e-8, -2.2711094608943164e-8, 1.0838659214896955e-8,
];
/// The Bernoulli numbers B2, B4 and so on.
const BERNOULLI: [f64; 7] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

type Function = for<'a> fn(Term<'a>) -> Term<'a>;

impl Cx<'_> {
    /// The function of that name.
    pub fn special(&mut self, name: &str, x: Value) -> Result<Value> {
        let (real, complex): (Function, Option<Function>) = match name {
            "acos" => (|x| cathetus(x).atan2(x), Some(complex_acos)),
            "asin" => (|x| x.atan2(cathetus(x)), Some(complex_asin)),
            "atan" => (|x| x.atan2(1.0), Some(|z| over_i(complex_atanh(times_i(z))))),
            "tan" => (|x| x.sin() / x.cos(), Some(|z| over_i(times_i(z).tanh()))),
            "acosh" => (acosh, Some(complex_acosh)),
            "asinh" => (asinh, Some(|z| over_i(complex_asin(times_i(z))))),
            "atanh" => (atanh, Some(complex_atanh)),
            "cosh" => (cosh, Some(|z| times_i(z).cos())),
            "sinh" => (sinh, Some(|z| over_i(times_i(z).sin()))),
            "lgamma" => (lgamma, None),
            "digamma" => (digamma, None),
            "erfinv" => (|x| (normal_quantile(x.abs(), 0.5 * (1.0 - x.abs())) * FRAC_1_SQRT_2).times_sign_of(x), None),
            "ndtri" => (|p| normal_quantile((2.0 * p - 1.0).abs(), p.min(1.0 - p)).times_sign_of(p - 0.5), None),
            "cbrt" => (cbrt, None),
            "round_away" => (|x| x.round_away(), None),
            "softplus" => (|x| x.max(0.0) + (-x.abs()).exp().log1p(), None),
            _ => unreachable!("a rule names the function {name}"),
        };
        let (dtype, complex) = (self.dtype(x), complex.filter(|_| self.is_complex(x)));
        ensure!(dtype.is_float() || complex.is_some(), "{name} is not defined for {dtype}");
        self.formula([x], |[x]| x.widened(complex.unwrap_or(real)))
    }
}

/// One step of Newton's method mends what rounding the third has cost.
fn cbrt(x: Term) -> Term {
    let size = x.abs();
    let root = size.pow(1.0 / 3.0);
    let refined = root + (size / (root * root) - root) / 3.0;
    (size.eq(0.0) | size.eq(f64::INFINITY)).select(size, refined).times_sign_of(x)
}

/// `sqrt(1 - x^2)`.
fn cathetus(x: Term) -> Term {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

/// `log(1 + near)`, or `log(2 * size)` where `size` is large.
fn log_of_area<'a>(size: Term<'a>, near: Term<'a>) -> Term<'a> {
    let large = size.gt(LARGE);
    let log = large.select(size - 1.0, near).log1p();
    large.select(log + LN_2, log)
}

fn acosh(x: Term) -> Term {
    log_of_area(x, (x - 1.0) + (x - 1.0).sqrt() * (x + 1.0).sqrt())
}

fn asinh(x: Term) -> Term {
    let (size, square) = (x.abs(), x * x);
    log_of_area(size, size + square / (1.0 + (1.0 + square).sqrt())).times_sign_of(x)
}

fn atanh(x: Term) -> Term {
    let size = x.abs();
    (0.5 * ((size + size) / (1.0 - size)).log1p()).times_sign_of(x)
}

/// Squares `exp(x / 2)`, here and below, as `exp(x)` overflows a little before the result does.
fn cosh(x: Term) -> Term {
    let root = (0.5 * x.abs()).exp();
    let half = (0.5 * root) * root;
    half + 0.25 / half
}

fn sinh(x: Term) -> Term {
    let root = (0.5 * x.abs()).expm1();
    let half = root * (0.5 * root + 1.0);
    half.gt(LARGE).select(half, half + half / (half + half + 1.0)).times_sign_of(x)
}

fn times_i(z: Term) -> Term {
    (-z.imag()).with_imag(z.real())
}

fn over_i(z: Term) -> Term {
    z.imag().with_imag(-z.real())
}

/// The two parts of the square root of a complex number.
fn root<'a>(real: Term<'a>, imag: Term<'a>) -> (Term<'a>, Term<'a>) {
    let root = real.with_imag(imag).sqrt();
    (root.real(), root.imag())
}

fn complex_acos(z: Term) -> Term {
    let (x, y) = (z.real(), z.imag());
    let ((a, b), (c, d)) = (root(1.0 - x, -y), root(1.0 + x, y));
    (2.0 * a.atan2(c)).with_imag(asinh(c * b - d * a))
}

fn complex_asin(z: Term) -> Term {
    let (x, y) = (z.real(), z.imag());
    let ((a, b), (c, d)) = (root(1.0 - x, -y), root(1.0 + x, y));
    x.atan2(a * c - b * d).with_imag(asinh(a * d - b * c))
}

fn complex_acosh(z: Term) -> Term {
    let (x, y) = (z.real(), z.imag());
    let ((a, b), (c, d)) = (root(x - 1.0, y), root(x + 1.0, y));
    asinh(a * c + b * d).with_imag(2.0 * b.atan2(c))
}

fn complex_atanh(z: Term) -> Term {
    let (x, y) = (z.real().abs(), z.imag());
    let real = 0.25 * (4.0 * x / ((1.0 - x) * (1.0 - x) + y * y)).log1p();
    real.times_sign_of(z.real()).with_imag(0.5 * (y + y).atan2((1.0 - x) * (1.0 + x) - y * y))
}

/// The sum of `B(2k) / (divisor(2k) x^(2k - 2))`, with as many terms as the type of `x` can show.
fn bernoulli_series(x: Term, divisor: fn(f64) -> f64) -> Term {
    let used = if x.dtype == DType::F64 { BERNOULLI.len() } else { 3 };
    let coefficients = BERNOULLI[..used].iter().zip(1..).map(|(number, k)| number / divisor(f64::from(2 * k)));
    (1.0 / (x * x)).polynomial(&Vec::from_iter(coefficients))
}

fn lgamma(x: Term) -> Term {
    let size = x.abs();
    let whole = size.round();
    let fraction = size - whole;

    // The recurrence leads to 2 + fraction, where the series is exact at both zeros of the function.
    let used = if x.dtype == DType::F64 { LGAMMA_NEAR_TWO.len() } else { 11 };
    let near_two = fraction * fraction.polynomial(&LGAMMA_NEAR_TWO[..used]);
    let below = whole.lt(1).select(size * (size + 1.0), whole.lt(2).select(size, 1.0));
    let factors = (2..ASYMPTOTIC).fold(below, |product, k| whole.gt(k).select(product * (fraction + k), product));
    let large = size.gt(ASYMPTOTIC);
    let log = large.select(size, factors).log();
    let stirling =
        (size - 0.5) * (log - 1.0) + (0.5 * (2.0 * PI).ln() - 0.5 + bernoulli_series(size, |n| n * (n - 1.0)) / size);
    let positive = large.select(stirling, near_two + whole.lt(2).select(-log, log));

    let reflected = -((PI * fraction.abs()).sin() / PI).log() - size.log() - positive;
    let infinite = size.eq(f64::INFINITY) | (x.lt(0.0) & fraction.eq(0.0));
    infinite.select(f64::INFINITY, x.lt(0.0).select(reflected, positive))
}

fn digamma(x: Term) -> Term {
    let negative = x.lt(0.0);
    let start = negative.select(1.0 - x, x.abs());
    let far = start + ASYMPTOTIC;
    let asymptotic = far.log() - (0.5 + bernoulli_series(far, |n| n) / far) / far;
    let positive = (0..ASYMPTOTIC).rev().fold(asymptotic, |sum, k| sum - 1.0 / (start + k));
    let angle = PI * (x - x.round());
    negative.select(angle.eq(0.0).select(f64::NAN, positive - PI * angle.cos() / angle.sin()), positive)
}

/// The x that leaves the probability `centre` within -x..x, and `tail` beyond x. Each of the two is exact where the
/// other has lost digits. Halley's method refines Hastings's approximation.
fn normal_quantile<'a>(centre: Term<'a>, tail: Term<'a>) -> Term<'a> {
    let (t, root) = ((-2.0 * tail.log()).sqrt(), (2.0 * PI).sqrt());
    let far = t - t.polynomial(&[2.515517, 0.802853, 0.010328]) / t.polynomial(&[1.0, 1.432788, 0.189269, 0.001308]);
    let refined = (0..2).fold(centre.lt(0.05).select(centre * (0.5 * root), far), |x, _| {
        let (scaled, growth) = (x * FRAC_1_SQRT_2, (0.25 * x * x).exp());
        let excess = centre.lt(0.5).select(0.5 * (scaled.erf() - centre), tail - 0.5 * scaled.erfc());
        let step = excess * growth * growth * root;
        x - step / (1.0 + 0.5 * x * step)
    });
    tail.eq(0.0).select(f64::INFINITY, refined)
}
