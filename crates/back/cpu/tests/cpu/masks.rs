//! Attention that leaves out the keys which its mask removes, and must give the same answers.

use fastrand::Rng;
use tenrace_ir::Value;
use tenrace_prims::{Builder, Combine, Interrupt, Prim, Program, interpret};
use tenrace_tensor::DType::F32;
use tenrace_tensor::Tensor;

use crate::joins::product;
use crate::{compilers, seeds, whole_numbers};

#[derive(Clone, Copy, Debug)]
struct Sizes {
    heads: usize,
    queries: usize,
    keys: usize,
    depth: usize,
}

pub fn softmax(builder: &mut Builder, scores: Value) -> Value {
    let shape = builder.shape(scores).to_vec();
    let of_rows = |builder: &mut Builder, combine, x| {
        let totals = builder.apply(Prim::Reduce { combine, axes: vec![2], accumulator: F32, result: F32 }, &[x]);
        let totals = builder.apply(Prim::Reshape { shape: vec![shape[0], shape[1], 1] }, &[totals.unwrap()]);
        builder.apply(Prim::Broadcast { shape: shape.clone() }, &[totals.unwrap()]).unwrap()
    };
    let best = of_rows(builder, Combine::Max, scores);
    let shifted = builder.apply(Prim::Sub, &[scores, best]).unwrap();
    let powers = builder.apply(Prim::Exp, &[shifted]).unwrap();
    let total = of_rows(builder, Combine::Add, powers);
    builder.apply(Prim::Div, &[powers, total]).unwrap()
}

/// `softmax(q k' + mask) v`, or with the mask in place of the scores wherever it is negative.
fn attention(Sizes { heads, queries, keys, depth }: Sizes, selects: bool) -> Program {
    let mut builder = Builder::new();
    let shapes = [[heads, queries, depth], [heads, keys, depth], [heads, keys, depth], [1, queries, keys]];
    let [q, k, v, mask] = shapes.map(|shape| builder.argument(F32, &shape));
    let shape = vec![heads, queries, keys];
    let scores = product(&mut builder, q, k, 1, 2);
    let mask = builder.apply(Prim::Broadcast { shape: shape.clone() }, &[mask]).unwrap();
    let scores = if selects {
        let zero = builder.splat(&Tensor::scalar(0f32), &shape).unwrap();
        let is_masked = builder.apply(Prim::Lt, &[mask, zero]).unwrap();
        builder.apply(Prim::Select, &[is_masked, mask, scores])
    } else {
        builder.apply(Prim::Add, &[scores, mask])
    };
    let weights = softmax(&mut builder, scores.unwrap());
    let result = product(&mut builder, weights, v, 1, 1);
    builder.finish(&[result])
}

/// Inputs under a causal, a padding or a ragged mask. Most have one element that would make skipping wrong.
fn inputs(Sizes { heads, queries, keys, depth }: Sizes, rng: &mut Rng) -> Vec<Tensor> {
    let shapes = [[heads, queries, depth], [heads, keys, depth], [heads, keys, depth]];
    let mut inputs = Vec::from(shapes.map(|shape| whole_numbers(rng, F32, &shape)));
    let hidden = rng.choice([-200.0, -1e4, -1e9, f32::MIN, f32::NEG_INFINITY]).unwrap();
    let (kind, length) = (rng.u8(..3), rng.usize(1..=keys));
    let mut mask = Vec::new();
    for row in 0..queries {
        let seen = [row + 1, length, rng.usize(0..=length)][usize::from(kind)];
        mask.extend((0..keys).map(|key| if key < seen { 0.0 } else { hidden }));
    }
    inputs.push(Tensor::new(&[1, queries, keys], &mask).unwrap());
    if let Some(spoilt) = inputs.get_mut(rng.usize(..5)) {
        let elements = spoilt.values_mut::<f32>().unwrap();
        let place = rng.usize(..elements.len());
        elements[place] = rng.choice([f32::NAN, f32::INFINITY, 0.0, 16384.0, -16384.0]).unwrap();
    }
    inputs
}

#[test]
fn no_mask_and_no_outlier_changes_an_answer() {
    for seed in seeds(30) {
        let rng = &mut Rng::with_seed(seed);
        let (heads, queries) = (rng.usize(1..3), rng.usize(20..70));
        let sizes = Sizes { heads, queries, keys: rng.usize(128..300), depth: rng.usize(4..34) };
        let program = attention(sizes, rng.bool());
        let plans = Vec::from_iter(compilers().iter().map(|compiler| compiler.compile(&program).unwrap()));
        let names = plans[0].kernels().concat();
        assert!(names.iter().any(|(name, _)| name.starts_with("masked bands")), "seed {seed}, {sizes:?}");
        for round in 0..16 {
            let inputs = inputs(sizes, rng);
            let expected = interpret(&program, &inputs, &Interrupt::default()).unwrap();
            for plan in &plans {
                let found = plan.run(&mut inputs.clone(), &[], &Interrupt::default()).unwrap();
                for (&found, &expected) in
                    found[0].values::<f32>().unwrap().iter().zip(expected[0].values::<f32>().unwrap())
                {
                    // A weight that is subnormal in the interpreter is zero here, and makes a NaN of an infinity.
                    let is_same = found == expected || (found.is_nan() && !expected.is_finite());
                    let is_close = expected.is_finite() && (found - expected).abs() <= 1e-3 * (1.0 + expected.abs());
                    assert!(is_same || is_close, "seed {seed}, round {round}, {sizes:?}: {found}, not {expected}");
                }
            }
        }
    }
}
