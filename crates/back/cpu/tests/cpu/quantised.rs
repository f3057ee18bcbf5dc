//! Layers on narrow integers, with weights and inputs at the ends of their ranges.

use fastrand::Rng;
use tenrace_ir::Value;
use tenrace_prims::{Builder, Interrupt, Prim, interpret};
use tenrace_tensor::DType::{self, I8, I16, I32, U8};
use tenrace_tensor::Tensor;

use crate::{awkward, compilers, converted, for_each_seed, pick};

pub fn numbers(rng: &mut Rng, dtype: DType, shape: &[usize], (low, high): (i32, i32)) -> Tensor {
    let values: Vec<i32> =
        (0..shape.iter().product()).map(|_| [low, high, rng.i32(low..=high)][rng.usize(..3)]).collect();
    converted(&Tensor::new(shape, &values).unwrap(), dtype)
}

fn with(builder: &mut Builder, prim: Prim, x: Value, constant: Tensor) -> Value {
    let shape = builder.shape(x).to_vec();
    let constant =
        builder.constant(constant.reshaped(&[&vec![1; shape.len() - 1][..], &[constant.len()]].concat()).unwrap());
    let constant = builder.apply(Prim::Broadcast { shape }, &[constant]).unwrap();
    builder.apply(prim, &[x, constant]).unwrap()
}

/// A convolution or a matrix product with its bias: the builder, the int32 sums, and the input.
fn sums(rng: &mut Rng) -> (Builder, Value, Tensor) {
    let (groups, inputs, outputs) =
        if rng.u8(..3) == 0 { (awkward(rng, 33), 1, 1) } else { (1, awkward(rng, 64), awkward(rng, 49)) };
    let (storage, range) = pick(rng, &[(I8, (-128, 127)), (U8, (0, 255))]);
    let (shape, taps, pad) =
        ([1, rng.usize(3..9), rng.usize(3..15), groups * inputs], pick(rng, &[1, 3]), rng.i64(0..2));
    let (mut builder, weight_range) = (Builder::new(), pick(rng, &[(-127, 127), (-255, 255)]));
    let x = builder.argument(storage, &shape);
    let x = builder.apply(Prim::Convert { to: I16 }, &[x]).unwrap();
    let x = with(&mut builder, Prim::Sub, x, numbers(rng, I16, &[], range));
    let (prim, filter) = if groups == 1 && rng.u8(..3) == 0 {
        let (lhs_batch, rhs_batch, lhs_contracting, rhs_contracting) = (vec![], vec![], vec![3], vec![1]);
        (
            Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator: I32, result: I32 },
            vec![outputs, inputs],
        )
    } else {
        let (strides, dilations, input_dilations, pad) =
            (vec![rng.usize(1..3); 2], vec![1; 2], vec![1; 2], vec![pad; 2]);
        let conv = Prim::Conv {
            strides,
            dilations,
            input_dilations,
            low: pad.clone(),
            high: pad,
            groups,
            accumulator: I32,
            result: I32,
        };
        (conv, vec![taps, taps, inputs, groups * outputs])
    };
    // Half the weights are stored with their output channel first.
    let (stored, rank) = (if weight_range.1 < 128 { I8 } else { I16 }, filter.len());
    let filter = if rng.bool() {
        builder.constant(numbers(rng, stored, &filter, weight_range))
    } else {
        let weights =
            builder.constant(numbers(rng, stored, &[&filter[rank - 1..], &filter[..rank - 1]].concat(), weight_range));
        builder.apply(Prim::Transpose { order: (1..rank).chain([0]).collect() }, &[weights]).unwrap()
    };
    let filter = builder.apply(Prim::Convert { to: I16 }, &[filter]).unwrap();
    let y = builder.apply(prim, &[x, filter]).unwrap();
    let most = pick(rng, &[9000, 1 << 25]);
    let y = with(&mut builder, Prim::Add, y, numbers(rng, I32, &[groups * outputs], (-most, most)));
    (builder, y, numbers(rng, storage, &shape, range))
}

#[test]
fn sums_are_exact() {
    for_each_seed(120, |rng| {
        let (builder, y, input) = sums(rng);
        (builder.finish(&[y]), vec![input])
    });
}

#[test]
fn requantised_results_are_within_one() {
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let (mut builder, y, input) = sums(&mut rng);
        let count = pick(&mut rng, &[1, builder.shape(y)[3]]);
        let (multipliers, shifts) = (0..count).map(|_| (rng.i64(1 << 30..1 << 31), rng.i64(-14..-6))).unzip();
        let y =
            builder.apply(Prim::Requantize { multipliers, shifts, axis: 3, rounding: "double".into() }, &[y]).unwrap();
        let steps = [(Prim::Add, rng.i32(-128..128)), (Prim::Max, rng.i32(-128..0)), (Prim::Min, 127)];
        let y = steps.into_iter().fold(y, |y, (prim, n)| with(&mut builder, prim, y, Tensor::scalar(n)));
        let y = builder.apply(Prim::Convert { to: I8 }, &[y]).unwrap();
        let widened = builder.apply(Prim::Convert { to: DType::F32 }, &[y]).unwrap();
        let (program, inputs) = (builder.finish(&[y, widened]), [input]);
        let expected = interpret(&program, &inputs, &Interrupt::default()).unwrap()[0].to_f64s().unwrap();
        for compiler in compilers() {
            let outputs =
                compiler.compile(&program).unwrap().run(&mut inputs.clone(), &[], &Interrupt::default()).unwrap();
            assert_eq!(outputs[0].to_f64s(), outputs[1].to_f64s(), "seed {seed}");
            let errors: Vec<f64> =
                outputs[0].to_f64s().unwrap().iter().zip(&expected).map(|(a, b)| (a - b).abs()).collect();
            assert!(errors.iter().all(|&error| error <= 1.0), "seed {seed}");
            assert!(errors.iter().sum::<f64>() <= 2.0 + 0.02 * errors.len() as f64, "seed {seed}");
        }
    }
}
