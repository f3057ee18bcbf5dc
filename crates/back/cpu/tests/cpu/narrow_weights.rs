//! Weights that stay narrow in memory: each encoding gives exact sums, and is packed in no more bytes than it has.

use fastrand::Rng;
use tenrace_ir::Value;
use tenrace_prims::{Builder, Prim, Program};
use tenrace_tensor::DType::{self, BF16, F16, F32, I8, I16, I32, U8};
use tenrace_tensor::Tensor;

use crate::quantised::numbers;
use crate::{assert_agree, awkward, compilers, for_each_seed, pick, whole_numbers};

/// The product over all axes of `x` but its first, and as many first axes of the weights.
fn product(builder: &mut Builder, x: Value, weights: Value, sums: DType) -> Value {
    let summed = builder.shape(x).len() - 1;
    let (lhs_contracting, rhs_contracting) = (Vec::from_iter(1..=summed), Vec::from_iter(0..summed));
    let (lhs_batch, rhs_batch) = (Vec::new(), Vec::new());
    let dot = Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator: sums, result: sums };
    builder.apply(dot, &[x, weights]).unwrap()
}

fn convert(builder: &mut Builder, x: Value, to: DType) -> Value {
    builder.apply(Prim::Convert { to }, &[x]).unwrap()
}

/// A layer of `[rows, terms, columns]` whose weights are `stored`, and are converted to the `factors` that it multiplies.
fn float_layer(
    rng: &mut Rng,
    stored: DType,
    factors: DType,
    [rows, terms, columns]: [usize; 3],
) -> (Program, Vec<Tensor>) {
    let mut builder = Builder::new();
    let x = builder.argument(factors, &[rows, terms]);
    let weights = if rng.bool() {
        builder.constant(whole_numbers(rng, stored, &[terms, columns]))
    } else {
        let by_columns = builder.constant(whole_numbers(rng, stored, &[columns, terms]));
        builder.apply(Prim::Transpose { order: vec![1, 0] }, &[by_columns]).unwrap()
    };
    let weights = convert(&mut builder, weights, factors);
    let y = product(&mut builder, x, weights, F32);
    (builder.finish(&[y]), vec![whole_numbers(rng, factors, &[rows, terms])])
}

#[test]
fn floats_multiply_by_narrower_weights() {
    for_each_seed(150, |rng| {
        let (stored, factors) =
            pick(rng, &[(F16, F32), (BF16, F32), (I8, F32), (U8, F32), (BF16, BF16), (F32, BF16), (F16, F16)]);
        let sizes = [33, 129, 129].map(|most| awkward(rng, most));
        float_layer(rng, stored, factors, sizes)
    });
}

/// Weights as far from zero as `bound` lets them be, as `[terms, columns]`.
fn bounded_weights(rng: &mut Rng, builder: &mut Builder, shape: [usize; 2], (run, most): (usize, i32)) -> Value {
    let [terms, columns] = shape;
    let mut values = vec![0i8; terms * columns];
    for (first, column) in (0..terms).step_by(run).flat_map(|first| (0..columns).map(move |column| (first, column))) {
        let (sign, mut left) = (pick(rng, &[-1, 1]), most);
        for place in 0..run {
            let size = if place + 1 == run { left } else { rng.i32(0..=left) }.min(127);
            left -= size;
            values[(first + place) * columns + column] = (sign * size) as i8;
        }
    }
    let weights = builder.constant(Tensor::new(&shape, &values).unwrap());
    builder.apply(Prim::Bounded { axis: 0, run, least: (-most).into(), most: most.into() }, &[weights]).unwrap()
}

fn bounded_layer(rng: &mut Rng, bound: (usize, i32), [rows, terms, columns]: [usize; 3]) -> (Program, Vec<Tensor>) {
    let mut builder = Builder::new();
    let (dtype, range) = pick(rng, &[(U8, (0, 255)), (I8, (-128, 127))]);
    let x = builder.argument(dtype, &[rows, terms]);
    let weights = bounded_weights(rng, &mut builder, [terms, columns], bound);
    let [x, weights] = [x, weights].map(|factor| convert(&mut builder, factor, I16));
    let y = product(&mut builder, x, weights, I32);
    (builder.finish(&[y]), vec![numbers(rng, dtype, &[rows, terms], range)])
}

/// Some bounds are just too wide for one form of product or another, which would then saturate.
#[test]
fn bounded_weights_give_exact_sums() {
    for_each_seed(200, |rng| {
        let bound = pick(rng, &[(1, 7), (1, 32), (1, 33), (1, 64), (1, 65), (2, 128), (2, 129), (8, 128), (8, 129)]);
        let sizes = [awkward(rng, 17), bound.0.max(4) * awkward(rng, 49), awkward(rng, 65)];
        bounded_layer(rng, bound, sizes)
    });
}

#[test]
fn weights_with_a_scale_for_each_block() {
    for_each_seed(200, |rng| {
        let [rows, blocks, block, columns] =
            [awkward(rng, 17), awkward(rng, 9), pick(rng, &[4, 8, 32, 64]), awkward(rng, 65)];
        let (dtype, range) = pick(rng, &[(U8, (0, 255)), (I8, (-128, 127)), (I16, (-255, 255)), (F32, (-9, 9))]);
        let mut builder = Builder::new();
        let x = builder.argument(dtype, &[rows, blocks, block]);
        let shape = [blocks, block, columns];
        let integers = if rng.bool() {
            let nibbles = builder.constant(numbers(rng, I8, &shape, (-8, 7)));
            builder.apply(Prim::Bounded { axis: 1, run: 1, least: -8, most: 7 }, &[nibbles]).unwrap()
        } else {
            builder.constant(numbers(rng, I8, &shape, (-30, 30)))
        };
        let scales = builder.constant(whole_numbers(rng, F32, &[blocks, 1, columns]));
        let scales = builder.apply(Prim::Broadcast { shape: shape.to_vec() }, &[scales]).unwrap();
        let [x, floats] = [x, integers].map(|factor| convert(&mut builder, factor, F32));
        let weights = builder.apply(Prim::Mul, &[floats, scales]).unwrap();
        let y = product(&mut builder, x, weights, F32);
        (builder.finish(&[y]), vec![numbers(rng, dtype, &[rows, blocks, block], range)])
    });
}

#[test]
fn large_weights_are_packed_as_narrow_as_they_are() {
    let (rng, sizes) = (&mut Rng::with_seed(0), [8, 512, 640]);
    let cases = [
        (16, float_layer(rng, F16, F32, sizes)),
        (16, float_layer(rng, F32, BF16, sizes)),
        (8, float_layer(rng, I8, F32, sizes)),
        (8, bounded_layer(rng, (1, 127), sizes)),
    ];
    for (bits, (program, inputs)) in cases {
        let compilers = compilers();
        for compiler in &compilers {
            let packed_bits = 8 * compiler.compile(&program).unwrap().packed_bytes() / (sizes[1] * sizes[2]);
            assert_eq!(packed_bits, bits, "{}", compiler.describe_target());
        }
        assert_agree(&compilers, &program, &inputs, &format!("{bits} bits"));
    }
}
