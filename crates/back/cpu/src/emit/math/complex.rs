//! Arithmetic and functions of complex bundles, in the precision of their parts.
//!
//! An error is small beside the magnitude of the result, but need not be beside each of its parts.

use tenrace_codegen::Kind;
use tenrace_prims::Prim;

use super::{Format, signed_like};
use crate::emit::bundle::Bundle;

/// `y` is the last operand.
pub fn apply<'a>(prim: &Prim, x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let ([a, b], [c, d]) = (x.parts(), y.parts());
    let one = a.like(1.0).with_imaginary(a.like(0.0));
    match prim {
        Prim::Real => a,
        Prim::Imag => b,
        Prim::Abs => hypot(a, b),
        Prim::Eq => a.eq(c) & b.eq(d),
        Prim::Ne => a.ne(c) | b.ne(d),
        Prim::Neg => x.on_parts(|part| -part),
        Prim::Add => (a + c).with_imaginary(b + d),
        Prim::Sub => (a - c).with_imaginary(b - d),
        Prim::Mul => multiply(x, y),
        Prim::Div => divide(x, y),
        Prim::Sqrt => sqrt(a, b),
        Prim::Rsqrt => divide(one, sqrt(a, b)),
        Prim::Exp => exp(a, b),
        Prim::Expm1 => expm1(a, b),
        Prim::Log => log(a, b),
        Prim::Log1p => log1p(a, b),
        Prim::Tanh => tanh(a, b),
        Prim::Logistic => {
            let [real, imaginary] = exp(-a, -b).parts();
            divide(one, (real + 1.0).with_imaginary(imaginary))
        }
        Prim::Sin => (super::sin(a) * cosh(b)).with_imaginary(super::cos(a) * sinh(b)),
        Prim::Cos => (super::cos(a) * cosh(b)).with_imaginary(-super::sin(a) * sinh(b)),
        Prim::Pow => {
            let [real, imaginary] = multiply(y, log(a, b)).parts();
            (c.eq(0.0) & d.eq(0.0)).select(one, exp(real, imaginary))
        }
        _ => unreachable!("the program's builder refuses {prim:?} on complex numbers"),
    }
}

/// No multiply-add is fused, so that a number times its conjugate is real.
fn multiply<'a>(x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let ([a, b], [c, d]) = (x.parts(), y.parts());
    (a * c - b * d).with_imaginary(a * d + b * c)
}

/// A power of two that brings the larger of two parts to where its square is a normal number, and its reciprocal.
fn safe_scale<'a>(a: Bundle<'a>, b: Bundle<'a>) -> [Bundle<'a>; 2] {
    let power = |share: f64| a.like(2f64.powi((share * Format::of(a).bias) as i32));
    let larger = a.abs().max(b.abs());
    let (is_large, is_small) = (larger.gt(power(0.3)), larger.lt(power(-0.3)));
    [1.0, -1.0].map(|sign| is_large.select(power(-0.6 * sign), is_small.select(power(0.7 * sign), 1.0)))
}

fn hypot<'a>(a: Bundle<'a>, b: Bundle<'a>) -> Bundle<'a> {
    let square = a.fma(a, b * b);
    let size = square.unary(Kind::FSqrt);
    // Most often no square overflows, or is so small as to lose bits.
    let least = 2f64.powi((-0.6 * Format::of(a).bias) as i32);
    let is_plain = (square.gt(least) & square.lt(f64::INFINITY)) | (a.eq(0.0) & b.eq(0.0));
    let sizes = a.code.when((!is_plain).any(), &[size], || {
        let [scale, reciprocal] = safe_scale(a, b);
        let [x, y] = [a * scale, b * scale];
        let is_infinite = a.abs().eq(f64::INFINITY) | b.abs().eq(f64::INFINITY);
        vec![is_infinite.select(a.like(f64::INFINITY), x.fma(x, y * y).unary(Kind::FSqrt) * reciprocal)]
    });
    sizes[0]
}

/// Scales by the larger part of the divisor, so that its square cannot overflow.
fn divide<'a>(x: Bundle<'a>, y: Bundle<'a>) -> Bundle<'a> {
    let ([a, b], [c, d]) = (x.parts(), y.parts());
    let larger = c.abs().max(d.abs());
    let [e, f] = [c / larger, d / larger];
    let below = e * c + f * d;
    let quotient = ((a * e + b * f) / below).with_imaginary((b * e - a * f) / below);
    let is_finite = a.abs().lt(f64::INFINITY) & b.abs().lt(f64::INFINITY);
    let vanishes = (c.abs().eq(f64::INFINITY) | d.abs().eq(f64::INFINITY)) & is_finite;
    let zero = a.like(0.0).with_imaginary(a.like(0.0));
    (c.eq(0.0) & d.eq(0.0)).select(x.on_parts(|part| part / c), vanishes.select(zero, quotient))
}

fn sqrt<'a>(a: Bundle<'a>, b: Bundle<'a>) -> Bundle<'a> {
    // The larger part of the root comes from a sum that cannot cancel.
    let larger = a.abs().fma(0.5, hypot(a, b) * 0.5).unary(Kind::FSqrt);
    let smaller = larger.eq(0.0).select(larger, b.abs() / (larger + larger));
    let is_left = a.lt(0.0);
    let root = is_left.select(smaller, larger).with_imaginary(signed_like(is_left.select(larger, smaller), b));
    b.abs().eq(f64::INFINITY).select(b.abs().with_imaginary(b), root)
}

fn exp<'a>(a: Bundle<'a>, b: Bundle<'a>) -> Bundle<'a> {
    let size = super::exp(a);
    // A size of zero has no direction.
    let angle = size.eq(0.0).select(size, b);
    (size * super::cos(angle)).with_imaginary(angle.eq(0.0).select(angle, size * super::sin(angle)))
}

fn expm1<'a>(a: Bundle<'a>, b: Bundle<'a>) -> Bundle<'a> {
    let half_sine = super::sin(b * 0.5);
    let real = (super::expm1(a) * super::cos(b)).minus_product(half_sine, half_sine + half_sine);
    real.with_imaginary(exp(a, b).parts()[1])
}

fn log<'a>(a: Bundle<'a>, b: Bundle<'a>) -> Bundle<'a> {
    super::log(hypot(a, b)).with_imaginary(super::atan2(b, a))
}

fn log1p<'a>(a: Bundle<'a>, b: Bundle<'a>) -> Bundle<'a> {
    let [far, angle] = log(a + 1.0, b).parts();
    let near = super::log1p(a.fma(a + 2.0, b * b)) * 0.5;
    a.fma(a, b * b).lt(0.25).select(near, far).with_imaginary(angle)
}

/// `(T cos b + i sin b) / (cos b + i T sin b)` with `T = tanh a`, in which nothing grows with `a`.
fn tanh<'a>(a: Bundle<'a>, b: Bundle<'a>) -> Bundle<'a> {
    let (tanh, sine, cosine) = (super::tanh(a), super::sin(b), super::cos(b));
    let decay = super::exp(a.abs() * -2.0);
    let sech_squared = decay * 4.0 / ((decay + 1.0) * (decay + 1.0));
    let below = cosine.fma(cosine, (tanh * sine) * (tanh * sine));
    let ordinary = (tanh / below).with_imaginary(sine * cosine * sech_squared / below);
    decay.eq(0.0).select(tanh.with_imaginary(decay), ordinary)
}

fn sinh(x: Bundle) -> Bundle {
    (super::expm1(x) - super::expm1(-x)) * 0.5
}

fn cosh(x: Bundle) -> Bundle {
    (super::exp(x) + super::exp(-x)) * 0.5
}
