//! The vector functions over the whole range of each type: against double precision, the C library, or the interpreter.

use fastrand::Rng;
use tenrace_cpu::Compiler;
use tenrace_prims::{Builder, Interrupt, Prim, evaluate};
use tenrace_tensor::{DType, Element, Tensor};

use crate::{compilers, converted, reals};

const SPECIAL: [f32; 9] = [0.0, 1e-42, f32::MIN_POSITIVE, 0.5, 1.0, 3.0, f32::MAX, f32::INFINITY, f32::NAN];
/// A subnormal result may be flushed to zero.
const TINY: f64 = f32::MIN_POSITIVE as f64;

type Reference = fn(f64, f64) -> f64;

/// Special values, then any bits, then values of everyday size. Two operands get every pair of special values.
fn samples(operand: u64) -> Vec<f32> {
    let (mut rng, special) = (Rng::with_seed(operand), [SPECIAL, SPECIAL.map(|x| -x)].concat());
    let pairs =
        (0..special.len().pow(2)).map(|i| special[if operand == 0 { i } else { i / special.len() } % special.len()]);
    let count = std::env::var("TENRACE_SEEDS").map_or(30_000, |text| text.parse().unwrap());
    let random = (0..count).map(|i| match i % 3 {
        0 => f32::from_bits(rng.u32(..)),
        1 => rng.f32() * 8.0 - 4.0,
        _ => rng.f32() * 200.0 - 100.0,
    });
    pairs.chain(random).collect()
}

/// The results of `prim` on each target.
fn results(prim: &Prim, inputs: &[Tensor]) -> [Tensor; 2] {
    let mut builder = Builder::new();
    let arguments = Vec::from_iter(inputs.iter().map(|x| builder.argument(x.dtype(), x.shape())));
    let y = builder.apply(prim.clone(), &arguments).unwrap();
    let program = builder.finish(&[y]);
    let run =
        |compiler: Compiler| compiler.compile(&program).unwrap().run(&mut inputs.to_vec(), &[], &Interrupt::default());
    compilers().map(|compiler| run(compiler).unwrap().remove(0))
}

fn run<T: Element>(prim: &Prim, operands: &[Vec<T>]) -> [Vec<T>; 2] {
    results(prim, &Vec::from_iter(operands.iter().map(|x| Tensor::vector(x)))).map(|y| y.values().unwrap().to_vec())
}

#[test]
fn each_function_keeps_its_bound() {
    let functions: [(Prim, f64, Reference); 14] = [
        (Prim::Exp, 2.0, |x, _| x.exp()),
        (Prim::Expm1, 3.0, |x, _| x.exp_m1()),
        (Prim::Log, 2.0, |x, _| x.ln()),
        (Prim::Log1p, 4.0, |x, _| x.ln_1p()),
        (Prim::Logistic, 4.0, |x, _| 1.0 / (1.0 + (-x).exp())),
        (Prim::Tanh, 7.0, |x, _| x.tanh()),
        (Prim::Erf, 7.0, |x, _| libm::erf(x)),
        (Prim::Erfc, 10.0, |x, _| libm::erfc(x)),
        (Prim::Sin, 3.0, |x, _| x.sin()),
        (Prim::Cos, 3.0, |x, _| x.cos()),
        (Prim::Rsqrt, 2.0, |x, _| 1.0 / x.sqrt()),
        (Prim::Pow, 4.0, libm::pow),
        (Prim::Atan2, 5.0, f64::atan2),
        (Prim::Rem, 0.0, |x, y| x % y),
    ];
    let (operands, mut failures) = ([samples(0), samples(1)], Vec::new());
    for (prim, bound, reference) in functions {
        let arity = if matches!(prim, Prim::Pow | Prim::Atan2 | Prim::Rem) { 2 } else { 1 };
        let error = |index: usize, got: f32| {
            let x = f64::from(operands[0][index]);
            let want = reference(x, f64::from(operands[1][index]));
            let (rounded, distance) = (want as f32, (f64::from(got) - want).abs());
            let flushed = matches!(prim, Prim::Exp | Prim::Logistic | Prim::Erfc | Prim::Pow) && want.abs() < TINY;
            let far_angle = matches!(prim, Prim::Sin | Prim::Cos) && x.abs() > 30_000.0 && distance < 1e-8;
            match got.is_sign_negative() == rounded.is_sign_negative() {
                _ if (got.is_nan() && want.is_nan()) || far_angle => 0.0,
                true if got == rounded || (flushed && distance < TINY) => 0.0,
                true if distance.is_finite() => distance / f64::from(rounded.abs() - rounded.abs().next_down()),
                _ => f64::INFINITY,
            }
        };
        for results in run(&prim, &operands[..arity]) {
            let errors = results.iter().enumerate().map(|(index, &got)| (error(index, got), index));
            let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            if worst > bound {
                failures.push(format!(
                    "{prim:?}({:e}, {:e}) = {:e}: {worst} ULP",
                    operands[0][at], operands[1][at], results[at]
                ));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn powers_of_integers_are_exact() {
    let pairs = (-300..=300).flat_map(|x: i32| (0..25).map(move |y| (x as f32, y as f32, f64::from(x).powi(y))));
    let pairs: Vec<_> = pairs.filter(|&(.., power)| power.abs() < 1e6).collect();
    for results in
        run(&Prim::Pow, &[pairs.iter().map(|pair| pair.0).collect(), pairs.iter().map(|pair| pair.1).collect()])
    {
        for (&(x, y, power), got) in pairs.iter().zip(results) {
            assert_eq!(f64::from(got), power, "{x} ^ {y}");
        }
    }
}

/// Those of float32 with more bits, and then numbers from all over the range of float64.
fn double_samples(operand: u64) -> Vec<f64> {
    let mut rng = Rng::with_seed(operand);
    let singles = samples(operand);
    let pairs = (2 * SPECIAL.len()).pow(2);
    let mut all = Vec::from_iter(singles.iter().map(|&x| f64::from(x)));
    all[pairs..].iter_mut().for_each(|x| *x *= 1.0 + rng.f64() * 1e-7);
    all.extend([5e-324, f64::MIN_POSITIVE, f64::MAX, 709.7, -708.0, 26.5, 6_381_956_970_095_103.0 * 2f64.powi(797)]);
    all.extend((0..singles.len() / 3).map(|_| f64::from_bits(rng.u64(..))));
    all
}

/// The references are themselves within 1 ULP, which is allowed for.
#[test]
fn each_function_of_doubles_keeps_its_bound() {
    let functions: [(Prim, f64, Reference); 14] = [
        (Prim::Exp, 2.0, |x, _| libm::exp(x)),
        (Prim::Expm1, 3.0, |x, _| libm::expm1(x)),
        (Prim::Log, 2.0, |x, _| libm::log(x)),
        (Prim::Log1p, 4.0, |x, _| libm::log1p(x)),
        (Prim::Logistic, 4.0, |x, _| 1.0 / (1.0 + libm::exp(-x))),
        (Prim::Tanh, 4.0, |x, _| libm::tanh(x)),
        (Prim::Erf, 3.0, |x, _| libm::erf(x)),
        (Prim::Erfc, 10.0, |x, _| libm::erfc(x)),
        (Prim::Sin, 3.0, |x, _| libm::sin(x)),
        (Prim::Cos, 3.0, |x, _| libm::cos(x)),
        (Prim::Rsqrt, 2.0, |x, _| 1.0 / x.sqrt()),
        (Prim::Pow, 20.0, libm::pow),
        (Prim::Atan2, 5.0, libm::atan2),
        (Prim::Rem, 0.0, libm::fmod),
    ];
    let (operands, mut failures) = ([double_samples(0), double_samples(1)], Vec::new());
    for (prim, bound, reference) in functions {
        let arity = if matches!(prim, Prim::Pow | Prim::Atan2 | Prim::Rem) { 2 } else { 1 };
        let error = |index: usize, got: f64| {
            let want = reference(operands[0][index], operands[1][index]);
            let may_flush = matches!(prim, Prim::Exp | Prim::Logistic | Prim::Erfc | Prim::Pow);
            let is_flushed = may_flush && want.abs().max(got.abs()) < f64::MIN_POSITIVE;
            match got.is_sign_negative() == want.is_sign_negative() {
                _ if got.is_nan() && want.is_nan() => 0.0,
                true if got == want || is_flushed => 0.0,
                true if (got - want).is_finite() => (got - want).abs() / (want.abs().next_up() - want.abs()),
                _ => f64::INFINITY,
            }
        };
        for results in run(&prim, &operands[..arity]) {
            let errors = results.iter().enumerate().map(|(index, &got)| (error(index, got), index));
            let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            if worst > bound {
                let [x, y] = [operands[0][at], operands[1][at]];
                failures.push(format!("{prim:?}({x:e}, {y:e}) = {:e}: {worst} ULP", results[at]));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn functions_of_halves_are_within_one_unit_for_every_value() {
    use Prim::*;
    let every_pattern = Tensor::vector(&Vec::from_iter(0..=u16::MAX));
    for (dtype, unit, least) in [(DType::F16, 2f64.powi(-10), 2f64.powi(-24)), (DType::BF16, 2f64.powi(-7), 2.0 * TINY)]
    {
        let x = evaluate(&Bitcast { to: dtype }, &[&every_pattern]).unwrap();
        for prim in [Exp, Log, Tanh, Logistic, Erf, Rsqrt] {
            let expected = reals(&evaluate(&prim, &[&x]).unwrap());
            for result in results(&prim, std::slice::from_ref(&x)) {
                for (bits, (got, &want)) in reals(&result).into_iter().zip(&expected).enumerate() {
                    let is_near = got == want || (got - want).abs() <= least.max(unit * want.abs());
                    assert!(
                        is_near || (got.is_nan() && want.is_nan()),
                        "{prim:?} of {dtype} {bits:#x}: {got}, not {want}"
                    );
                }
            }
        }
    }
}

#[test]
fn complex_functions_are_near_beside_their_magnitude() {
    use Prim::*;
    let mut rng = Rng::with_seed(0);
    let mut part = || Tensor::vector(&Vec::from_iter((0..2000).map(|_| f64::from(rng.f32() * 6.0 - 3.0))));
    let exact = [0, 1].map(|_| evaluate(&Complex, &[&part(), &part()]).unwrap());
    for (dtype, bound) in [(DType::C64, 2e-5), (DType::C128, 4e-14)] {
        let inputs = exact.each_ref().map(|input| converted(input, dtype));
        let one = [Abs, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Tanh, Logistic, Sin, Cos].map(|prim| (prim, 1));
        for (prim, arity) in one.into_iter().chain([(Div, 2), (Pow, 2)]) {
            let expected = converted(&evaluate(&prim, &exact.each_ref()[..arity]).unwrap(), DType::C128);
            for result in results(&prim, &inputs[..arity]) {
                for (got, want) in reals(&converted(&result, DType::C128)).chunks(2).zip(reals(&expected).chunks(2)) {
                    let error = (got[0] - want[0]).hypot(got[1] - want[1]) / want[0].hypot(want[1]);
                    assert!(error < bound, "{prim:?} of {dtype}: {got:?}, not {want:?}");
                }
            }
        }
    }
}

#[test]
fn magnitudes_neither_overflow_nor_vanish() {
    let operands = [samples(0), samples(1)];
    let numbers = evaluate(&Prim::Complex, &[&Tensor::vector(&operands[0]), &Tensor::vector(&operands[1])]).unwrap();
    for result in results(&Prim::Abs, &[numbers]) {
        for ((&got, &a), &b) in result.values::<f32>().unwrap().iter().zip(&operands[0]).zip(&operands[1]) {
            let want = f64::from(a).hypot(b.into()) as f32;
            let is_near = got == want || (got - want).abs() <= 2.0 * (want - want.next_down());
            assert!(is_near || (got.is_nan() && want.is_nan()), "|{a:e} + {b:e} i| = {got:e}, not {want:e}");
        }
    }
}
