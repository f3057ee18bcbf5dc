//! The vector functions against double precision, over the whole range of float32.

use fastrand::Rng;
use tenrace_prims::{Builder, Interrupt, Prim};
use tenrace_tensor::{DType, Tensor};

use crate::compilers;

const SPECIAL: [f32; 9] = [0.0, 1e-42, f32::MIN_POSITIVE, 0.5, 1.0, 3.0, f32::MAX, f32::INFINITY, f32::NAN];
/// A subnormal result may be flushed to zero.
const TINY: f64 = f32::MIN_POSITIVE as f64;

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

fn run(prim: &Prim, operands: &[Vec<f32>]) -> [Vec<f32>; 2] {
    let mut builder = Builder::new();
    let arguments: Vec<_> = operands.iter().map(|x| builder.argument(DType::F32, &[x.len()])).collect();
    let y = builder.apply(prim.clone(), &arguments).unwrap();
    let (program, inputs) = (builder.finish(&[y]), operands.iter().map(|x| Tensor::vector(x)).collect::<Vec<_>>());
    compilers().map(|compiler| {
        compiler.compile(&program).unwrap().run(&mut inputs.clone(), &[], &Interrupt::default()).unwrap()[0]
            .values()
            .unwrap()
            .to_vec()
    })
}

#[test]
fn each_function_keeps_its_bound() {
    type Reference = fn(f64, f64) -> f64;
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
