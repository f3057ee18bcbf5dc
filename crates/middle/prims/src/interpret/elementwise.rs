//! Arithmetic, logic and comparisons.

use libm::Libm;
use tenrace_tensor::{Complex64, DType, Element, Result, Tensor};

use super::movement::broadcast;
use super::number::{Number, convert, map, wide, widen};
use super::strided::{View, for_each_run};
use crate::{Combine, Prim};

/// The most elements that a repeated operand is spread over at a time.
const CHUNK: usize = 1024;

pub(super) fn compute(prim: &Prim, operands: &[&Tensor], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let narrow = operands[0].dtype();
    let result = match prim {
        Prim::Convert { .. } | Prim::Bounded { .. } => operands[0].clone(),
        Prim::Not if narrow == DType::Bool => map(operands[0], |x: bool| !x)?,
        _ => {
            let operands = Operands { wide: operands.iter().map(|x| widen(x)).collect::<Result<_>>()?, shape };
            let width = 8 * narrow.size() as u32;
            match wide(narrow) {
                DType::I64 => signed(prim, &operands, width),
                DType::U64 => unsigned(prim, &operands, width),
                DType::F32 => single(prim, &operands),
                DType::F64 => double(prim, &operands),
                _ => complex(prim, &operands),
            }?
        }
    };
    broadcast(&convert(&result, dtype)?, shape)
}

struct Operands<'a> {
    wide: Vec<Tensor>,
    shape: &'a [usize],
}

type RunKernel<'a, T, R> = &'a dyn Fn(&mut [R], &[T], &[T]);

impl Operands<'_> {
    fn map<T: Element, R: Element>(&self, function: impl Fn(T) -> R) -> Result<Tensor> {
        map(&self.wide[0], function)
    }

    fn zip<T: Element, R: Element>(&self, function: impl Fn(T, T) -> R) -> Result<Tensor> {
        self.zip_runs(&|out, xs, ys| out.iter_mut().zip(xs).zip(ys).for_each(|((out, &x), &y)| *out = function(x, y)))
    }

    /// Not generic over the function, so that each op compiles to one small loop.
    fn zip_runs<T: Element, R: Element>(&self, kernel: RunKernel<T, R>) -> Result<Tensor> {
        let mut result = Tensor::zeros(R::DTYPE, self.shape)?;
        let mut unwritten = result.values_mut::<R>()?;
        let inputs = [self.wide[0].values::<T>()?, self.wide[1].values()?];
        let views = [0, 1].map(|side| View::of(self.wide[side].shape()));
        let mut spread = [Vec::new(), Vec::new()];
        for_each_run(self.shape, views.each_ref(), &mut |run| {
            for side in (0..2).filter(|&side| run.steps[side] == 0) {
                spread[side].clear();
                spread[side].resize(run.length.min(CHUNK), inputs[side][run.starts[side]]);
            }
            let out = unwritten.split_off_mut(..run.length).expect("the runs add up to the shape");
            for (chunk, out) in out.chunks_mut(CHUNK).enumerate() {
                let operand = |side: usize| match run.steps[side] {
                    0 => &spread[side][..],
                    _ => &inputs[side][run.starts[side] + chunk * CHUNK..],
                };
                kernel(out, operand(0), operand(1));
            }
        });
        Ok(result)
    }

    /// The ops of every real type.
    fn real<T: Number + PartialOrd>(&self, prim: &Prim) -> Result<Tensor> {
        match prim {
            Prim::Max => self.zip(|x: T, y| x.combine(Combine::Max, y)),
            Prim::Min => self.zip(|x: T, y| x.combine(Combine::Min, y)),
            Prim::Lt => self.zip(|x: T, y| x < y),
            Prim::Le => self.zip(|x: T, y| x <= y),
            _ => self.number::<T>(prim),
        }
    }

    /// The ops of every type.
    fn number<T: Number>(&self, prim: &Prim) -> Result<Tensor> {
        match prim {
            Prim::Add => self.zip(|x: T, y| x.combine(Combine::Add, y)),
            Prim::Mul => self.zip(|x: T, y| x.combine(Combine::Mul, y)),
            Prim::Eq => self.zip(|x: T, y| x == y),
            Prim::Ne => self.zip(|x: T, y| x != y),
            _ => unreachable!("the builder refuses {prim:?} on {}", T::DTYPE),
        }
    }
}

macro_rules! integer_ops {
    ($name:ident, $ty:ty) => {
        fn $name(prim: &Prim, on: &Operands, width: u32) -> Result<Tensor> {
            let negative = |x: $ty| i128::from(x) < 0;
            match prim {
                Prim::Neg => on.map(<$ty>::wrapping_neg),
                Prim::Abs => on.map(|x: $ty| if negative(x) { x.wrapping_neg() } else { x }),
                Prim::Not => on.map(|x: $ty| !x),
                Prim::Popcount => on.map(|x: $ty| <$ty>::from((x << (64 - width)).count_ones())),
                Prim::Sub => on.zip(<$ty>::wrapping_sub),
                Prim::Div => on.zip(|x: $ty, y| if y == 0 { !0 } else { x.wrapping_div(y) }),
                Prim::Rem => on.zip(|x: $ty, y| if y == 0 { x } else { x.wrapping_rem(y) }),
                Prim::Pow => on.zip(|x: $ty, y| match negative(y) && i128::from(x).abs() != 1 {
                    true => 0,
                    false => wrapping_power(x as u64, y as u64) as $ty,
                }),
                Prim::And => on.zip(|x: $ty, y| x & y),
                Prim::Or => on.zip(|x: $ty, y| x | y),
                Prim::Xor => on.zip(|x: $ty, y| x ^ y),
                Prim::ShiftLeft => on.zip(|x: $ty, count| x << (count as u32 % width)),
                Prim::ShiftRight => on.zip(|x: $ty, count| x >> (count as u32 % width)),
                _ => on.real::<$ty>(prim),
            }
        }
    };
}
integer_ops!(signed, i64);
integer_ops!(unsigned, u64);

fn wrapping_power(mut base: u64, mut exponent: u64) -> u64 {
    let mut power = 1u64;
    while exponent > 0 {
        if exponent % 2 == 1 {
            power = power.wrapping_mul(base);
        }
        (base, exponent) = (base.wrapping_mul(base), exponent / 2);
    }
    power
}

macro_rules! float_ops {
    ($name:ident, $ty:ty) => {
        fn $name(prim: &Prim, on: &Operands) -> Result<Tensor> {
            match prim {
                Prim::Neg => on.map(|x: $ty| -x),
                Prim::Abs => on.map(<$ty>::abs),
                Prim::Floor => on.map(<$ty>::floor),
                Prim::Ceil => on.map(<$ty>::ceil),
                Prim::Round => on.map(<$ty>::round_ties_even),
                Prim::Sqrt => on.map(<$ty>::sqrt),
                Prim::Rsqrt => on.map(|x: $ty| x.sqrt().recip()),
                Prim::Exp => on.map(<$ty>::exp),
                Prim::Expm1 => on.map(<$ty>::exp_m1),
                Prim::Log => on.map(<$ty>::ln),
                Prim::Log1p => on.map(<$ty>::ln_1p),
                Prim::Tanh => on.map(<$ty>::tanh),
                Prim::Logistic => on.map(|x: $ty| {
                    let small = (-x.abs()).exp();
                    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
                }),
                Prim::Erf => on.map(Libm::<$ty>::erf),
                Prim::Erfc => on.map(Libm::<$ty>::erfc),
                Prim::Sin => on.map(<$ty>::sin),
                Prim::Cos => on.map(<$ty>::cos),
                Prim::Sub => on.zip(|x: $ty, y| x - y),
                Prim::Div => on.zip(|x: $ty, y| x / y),
                Prim::Rem => on.zip(|x: $ty, y| x % y),
                Prim::Pow => on.zip(<$ty>::powf),
                Prim::Atan2 => on.zip(<$ty>::atan2),
                Prim::Complex => on.zip(|re: $ty, im| Complex64::new(re.into(), im.into())),
                _ => on.real::<$ty>(prim),
            }
        }
    };
}
float_ops!(single, f32);
float_ops!(double, f64);

fn complex(prim: &Prim, on: &Operands) -> Result<Tensor> {
    let one = Complex64::ONE;
    match prim {
        Prim::Neg => on.map(|z: Complex64| -z),
        Prim::Abs => on.map(Complex64::norm),
        Prim::Real => on.map(|z: Complex64| z.re),
        Prim::Imag => on.map(|z: Complex64| z.im),
        Prim::Sqrt => on.map(Complex64::sqrt),
        Prim::Rsqrt => on.map(|z: Complex64| divide(one, z.sqrt())),
        Prim::Exp => on.map(Complex64::exp),
        Prim::Expm1 => on.map(|z: Complex64| {
            Complex64::new(z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2), z.exp().im)
        }),
        Prim::Log => on.map(Complex64::ln),
        Prim::Log1p => on.map(|z: Complex64| match z.norm() < 0.5 {
            true => Complex64::new((2.0 * z.re + z.norm_sqr()).ln_1p() / 2.0, (one + z).arg()),
            false => (one + z).ln(),
        }),
        // Far from the imaginary axis, the textbook formula divides infinity by infinity.
        Prim::Tanh => on.map(|z: Complex64| if z.re.abs() > 300.0 { z.re.signum().into() } else { z.tanh() }),
        Prim::Logistic => on.map(|z: Complex64| divide(one, one + (-z).exp())),
        Prim::Sin => on.map(Complex64::sin),
        Prim::Cos => on.map(Complex64::cos),
        Prim::Sub => on.zip(|x: Complex64, y| x - y),
        Prim::Div => on.zip(divide),
        Prim::Pow => on.zip(Complex64::powc),
        _ => on.number::<Complex64>(prim),
    }
}

/// Scales by the larger part of the divisor, so that its square cannot overflow.
fn divide(x: Complex64, y: Complex64) -> Complex64 {
    let scale = y.re.abs().max(y.im.abs());
    match scale {
        0.0 => x.unscale(y.re),
        f64::INFINITY if x.is_finite() => Complex64::ZERO,
        _ => x.unscale(scale) / y.unscale(scale),
    }
}
