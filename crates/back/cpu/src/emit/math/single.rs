//! The parts of the functions that are particular to float32. `tools/fit_math.py` makes the coefficients.

use std::f32::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, TAU};
use std::f64::consts::FRAC_2_SQRT_PI;

use tenrace_codegen::{Kind, Ty};

use super::{Format, polynomial, signed_like, unscaled_erfc};
use crate::emit::bundle::Bundle;

pub(super) static FORMAT: Format = Format {
    fraction_bits: 23,
    bias: 127.0,
    ln_2_low: -1.904_654_3e-9,
    ln_2_short: [0.693_145_751_953_125, 1.428_606_8e-6],
    exp: &[0.5, 0.166_665_73, 0.041_666_86, 0.008_363_733, 0.001_390_153_1],
    atanh: &[0.666_666_7, 0.400_001_23, 0.285_507_08, 0.233_334_42],
    split_exponent,
    log,
    atan,
    shifted_sine,
    tanh,
    erf,
    erfc,
};

fn bits(x: Bundle) -> Bundle {
    x.cast(Ty::I32x)
}

/// `x P(x^2) / Q(x^2)` up to `limit`, where the function has reached 1.
fn saturating<'a>(x: Bundle<'a>, limit: f32, above: &[f64], below: &[f64]) -> Bundle<'a> {
    let size = x.abs();
    let square = size * size;
    let ratio = size * polynomial(square, above) / polynomial(square, below);
    signed_like(size.gt(limit).select(1.0, ratio.at_most(1.0)), x)
}

fn tanh(x: Bundle) -> Bundle {
    let above = [1.0, 0.133_744_76, 0.003_487_811_4, 2.048_119_3e-5, 1.317_752_7e-8];
    saturating(x, 9.0, &above, &[1.0, 0.467_077_88, 0.025_847_39, 3.272_920_7e-4, 7.704_049e-7])
}

fn erf(x: Bundle) -> Bundle {
    let above = [FRAC_2_SQRT_PI, 0.190_406_72, 0.052_748_75, 0.003_765_626, 2.848_825_8e-4, 2.050_080_9e-6];
    saturating(x, 3.9, &above, &[1.0, 0.502_076_3, 0.114_109_21, 0.014_969_236, 0.001_162_537_1, 3.809_164_3e-5])
}

fn erfc(x: Bundle) -> Bundle {
    #[rustfmt::skip]
    const SCALED: [f64; 10] = [
        0.282_064_5, 0.282_857_03, 0.238_644_99, 0.225_541_07, -0.098_315_06, 0.421_268_88, -0.670_015_3, 0.428_922_5,
        -0.123_251_97, 0.012_283_337,
    ];
    let size = x.abs().at_most(10.0);
    let t = x.like(2.0) / (size + 2.0);
    unscaled_erfc(x, size, t * polynomial(t, &SCALED))
}

fn split_exponent(x: Bundle) -> (Bundle, Bundle) {
    let subnormal = x.lt(f32::MIN_POSITIVE);
    let normal = bits(subnormal.select(x * 8_388_608.0, x));
    let exponent = (normal - i64::from(std::f32::consts::FRAC_1_SQRT_2.to_bits())).shift(Kind::Sar, 23);
    let fraction = (normal - exponent.shift(Kind::Shl, 23)).cast(Ty::F32x) - 1.0;
    (exponent.unary(Kind::ToFloat) - subnormal.select(23.0, 0.0), fraction)
}

fn log(x: Bundle) -> Bundle {
    #[rustfmt::skip]
    const LOG: [f64; 9] = [
        -0.499_999_97, 0.333_333_25, -0.250_007_78, 0.200_016_36, -0.166_270_93, 0.141_961_46, -0.131_140_38,
        0.127_773_31, -0.077_780_336,
    ];
    let (exponent, f) = split_exponent(x);
    exponent.fma(LN_2, (f * f).fma(polynomial(f, &LOG), f))
}

fn atan(t: Bundle) -> Bundle {
    let square = t * t;
    let above = polynomial(square, &[1.0, 1.129_053_4, 0.286_151_4, 0.008_895_95]);
    t * above / polynomial(square, &[1.0, 1.462_386_6, 0.573_616_3, 0.050_458_014])
}

/// For a large `x = m 2^e`: the fraction of a turn that it makes, in 32 bits. Only 64 bits of `1 / 2π` matter for each
/// `e`.
fn turns<'a>(size: Bundle<'a>) -> Bundle<'a> {
    const INVERSE_TAU: [i64; 7] = [0, 0x28be_60db, 0x9391_054a, 0x7f09_d5f4, 0x7d4d_3770, 0x36d8_a566, 0x4f10_e410];
    let mantissa = (bits(size) & 0x7f_ffff) | 0x80_0000;
    let start = bits(size).shift(Kind::Shr, 23) - (150 - 32);
    let first = start.shift(Kind::Sar, 5);
    let shift = start & 31;
    let word = |after: usize| {
        (1..5).fold(first.like(INVERSE_TAU[after]), |word, i| first.eq(i).select(INVERSE_TAU[i as usize + after], word))
    };
    let [a, b, c] = [0, 1, 2].map(word);
    let window = |high: Bundle<'a>, low: Bundle<'a>| {
        high.binary(Kind::Shl, shift) | low.shift(Kind::Shr, 1).binary(Kind::Shr, shift ^ 31)
    };
    let carry = mantissa.unary(Kind::ToFloat) * window(b, c).shift(Kind::Shr, 1).unary(Kind::ToFloat) * 2f32.powi(-31);
    mantissa * window(a, b) + carry.unary(Kind::ToIntRound)
}

fn shifted_sine(size: Bundle, quarters: i64) -> Bundle {
    let rounded = size.fma(FRAC_2_PI, FORMAT.rounder());
    let n = rounded - FORMAT.rounder();
    let r = size.minus_product(n, FRAC_PI_2).minus_product(n, -4.371_139e-8).minus_product(n, -1.715_124_5e-15);
    let large = size.gt(30_000.0) & size.lt(f32::INFINITY);
    let reduced = size.code.when(large.any(), &[bits(rounded), r], || {
        let turns = turns(size);
        let quadrant = (turns + (1 << 29)).shift(Kind::Shr, 30);
        let angle = (turns - quadrant.shift(Kind::Shl, 30)).unary(Kind::ToFloat) * (TAU * 2f32.powi(-32));
        vec![large.select(quadrant, bits(rounded)), large.select(angle, r)]
    });
    let quadrant = reduced[0] + quarters;
    let r = reduced[1];
    let square = r * r;
    let sine = (square * r).fma(polynomial(square, &[-0.166_666_64, 0.008_332_72, -1.958_197_1e-4]), r);
    let cosine = polynomial(square, &[1.0, -0.5, 0.041_666_65, -0.001_388_752_4, 2.445_560_5e-5]);
    signed_like((quadrant & 1).eq(0).select(sine, cosine), quadrant.shift(Kind::Shl, 30).cast(Ty::F32x))
}
