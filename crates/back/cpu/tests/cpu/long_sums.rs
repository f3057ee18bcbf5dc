//! Sums of very many terms keep their digits, in tiles, in plain loops and in the interpreter.

use fastrand::Rng;
use tenrace_prims::{Builder, Combine, Interrupt, Prim, Program, interpret};
use tenrace_tensor::{DType::F32, Tensor};

use crate::{assert_agree, compilers, whole_numbers};

fn dot(lhs_axis: usize, rhs_axis: usize) -> Prim {
    Prim::Dot {
        lhs_batch: vec![],
        rhs_batch: vec![],
        lhs_contracting: vec![lhs_axis],
        rhs_contracting: vec![rhs_axis],
        accumulator: F32,
        result: F32,
    }
}

fn padded_convolution() -> Prim {
    let (ones, padding) = (vec![1; 2], vec![1; 2]);
    Prim::Conv {
        strides: ones.clone(),
        dilations: ones.clone(),
        input_dilations: ones,
        low: padding.clone(),
        high: padding,
        groups: 1,
        accumulator: F32,
        result: F32,
    }
}

/// Each kind of sum, with about `length` terms to a result, and the shapes of its operands.
fn sums(length: usize) -> Vec<(Prim, Vec<Vec<usize>>)> {
    let reduce =
        |axes: &[usize]| Prim::Reduce { combine: Combine::Add, axes: axes.into(), accumulator: F32, result: F32 };
    let window = Prim::Window {
        combine: Combine::Add,
        sizes: vec![length / 7, 7, 1],
        strides: vec![1; 3],
        dilations: vec![1; 3],
        low: vec![0; 3],
        high: vec![0; 3],
    };
    vec![
        (dot(0, 0), vec![vec![length, 3], vec![length, 5]]),
        (dot(1, 0), vec![vec![1, length], vec![length, 2]]),
        (dot(1, 1), vec![vec![1, length], vec![2, length]]),
        (reduce(&[0]), vec![vec![length, 5]]),
        (reduce(&[1]), vec![vec![4, length]]),
        (reduce(&[0, 2]), vec![vec![length / 3, 4, 3]]),
        (window, vec![vec![length / 7, 8, 2]]),
        (padded_convolution(), vec![vec![1, 3, 3, length / 9], vec![3, 3, length / 9, 2]]),
    ]
}

fn program(prim: Prim, inputs: &[Tensor]) -> Program {
    let mut builder = Builder::new();
    let arguments = Vec::from_iter(inputs.iter().map(|input| builder.argument(F32, input.shape())));
    let sum = builder.apply(prim, &arguments).unwrap();
    builder.finish(&[sum])
}

#[test]
fn blocks_take_each_term_once() {
    let (compilers, mut rng) = (compilers(), Rng::with_seed(0));
    for length in [2049, 4608, 140_001] {
        for (prim, shapes) in sums(length) {
            let inputs = Vec::from_iter(shapes.iter().map(|shape| whole_numbers(&mut rng, F32, shape)));
            assert_agree(&compilers, &program(prim.clone(), &inputs), &inputs, &format!("{prim:?} on {shapes:?}"));
        }
    }
}

/// Equal terms are the worst case: every addition rounds the same way. One after another, these are off by 3e-3.
#[test]
fn three_hundred_thousand_equal_terms_keep_five_digits() {
    const TERM: f32 = 0.1;
    let filled = |shape: &[usize], value: f32| Tensor::new(shape, &vec![value; shape.iter().product()]).unwrap();
    for (prim, shapes) in sums(300_007) {
        let ones = Vec::from_iter(shapes.iter().map(|shape| filled(shape, 1.0)));
        let program = program(prim.clone(), &ones);
        let counts = interpret(&program, &ones, &Interrupt::default()).unwrap()[0].to_f64s().unwrap();
        let inputs = [&[filled(&shapes[0], TERM)], &ones[1..]].concat();
        let mut results = vec![interpret(&program, &inputs, &Interrupt::default()).unwrap()];
        results.extend(
            compilers()
                .map(|it| it.compile(&program).unwrap().run(&mut inputs.clone(), &[], &Interrupt::default()).unwrap()),
        );
        for result in results {
            for (got, count) in result[0].to_f64s().unwrap().into_iter().zip(&counts) {
                let error = got / (count * f64::from(TERM)) - 1.0;
                assert!(error.abs() < 1e-5, "{prim:?} on {shapes:?} is off by {error:e}");
            }
        }
    }
}
