//! Products that are joined to what reads them: attention in bands, and top-k in blocks.

use fastrand::Rng;
use tenrace_ir::Value;
use tenrace_prims::{Builder, Combine, Interrupt, Prim, Program};
use tenrace_tensor::DType::{F32, I32};
use tenrace_tensor::Tensor;

use crate::{assert_agree, awkward, compilers, for_each_seed, whole_numbers, with_cache};

/// A product with `batch` leading axes, over the last axis of `x` and the axis `summed` of `y`.
pub fn product(builder: &mut Builder, x: Value, y: Value, batch: usize, summed: usize) -> Value {
    let (lhs_batch, rhs_batch) = (Vec::from_iter(0..batch), Vec::from_iter(0..batch));
    let (lhs_contracting, rhs_contracting) = (vec![builder.shape(x).len() - 1], vec![summed]);
    let dot = Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator: F32, result: F32 };
    builder.apply(dot, &[x, y]).unwrap()
}

#[derive(Clone, Copy)]
struct Attention {
    heads: usize,
    /// How many heads of queries share one of keys.
    group: usize,
    queries: usize,
    keys: usize,
    depth: usize,
    is_causal: bool,
    /// The scores are made as keys times queries, and transposed, as Keras does.
    is_transposed: bool,
    returns_weights: bool,
}

/// Attention with a softmax that keeps to whole numbers: each weight is how far its score is above the row's best less 9.
fn attention(sizes: Attention, rng: &mut Rng) -> (Program, Vec<Tensor>) {
    let Attention { heads, group, queries, keys, depth, .. } = sizes;
    let mut builder = Builder::new();
    let shapes = [vec![heads, group, queries, depth], vec![heads, keys, depth], vec![heads, keys, depth]];
    let [q, k, v] = shapes.each_ref().map(|shape| builder.argument(F32, shape));
    let shape = vec![heads, group, queries, keys];
    let mut scores = if sizes.is_transposed {
        let transposed = product(&mut builder, k, q, 1, 3);
        builder.apply(Prim::Transpose { order: vec![0, 2, 3, 1] }, &[transposed]).unwrap()
    } else {
        product(&mut builder, q, k, 1, 2)
    };
    if sizes.is_causal {
        let mut count = |axis| builder.apply(Prim::Iota { dtype: I32, shape: vec![1, 1, queries, keys], axis }, &[]);
        let (rows, columns) = (count(2).unwrap(), count(3).unwrap());
        let is_seen = builder.apply(Prim::Le, &[columns, rows]).unwrap();
        let is_seen = builder.apply(Prim::Broadcast { shape: shape.clone() }, &[is_seen]).unwrap();
        let hidden = builder.splat(&Tensor::scalar(-1e6f32), &shape).unwrap();
        scores = builder.apply(Prim::Select, &[is_seen, scores, hidden]).unwrap();
    }
    let best = Prim::Reduce { combine: Combine::Max, axes: vec![3], accumulator: F32, result: F32 };
    let best = builder.apply(best, &[scores]).unwrap();
    let best = builder.apply(Prim::Reshape { shape: vec![heads, group, queries, 1] }, &[best]).unwrap();
    let best = builder.apply(Prim::Broadcast { shape: shape.clone() }, &[best]).unwrap();
    let mut weights = builder.apply(Prim::Sub, &[scores, best]).unwrap();
    for (prim, number) in [(Prim::Add, 9f32), (Prim::Max, 0.0)] {
        let number = builder.splat(&Tensor::scalar(number), &shape).unwrap();
        weights = builder.apply(prim, &[weights, number]).unwrap();
    }
    let mut results = vec![product(&mut builder, weights, v, 1, 1)];
    results.extend(sizes.returns_weights.then_some(weights));
    (builder.finish(&results), shapes.iter().map(|shape| whole_numbers(rng, F32, shape)).collect())
}

#[test]
fn random_attention_agrees_with_the_interpreter() {
    for_each_seed(48, |rng| {
        let sizes = Attention {
            heads: rng.usize(1..4),
            group: rng.usize(1..3),
            queries: awkward(rng, 100),
            keys: awkward(rng, 129),
            depth: awkward(rng, 33),
            is_causal: rng.bool(),
            is_transposed: rng.bool(),
            returns_weights: rng.u8(..4) == 0,
        };
        attention(sizes, rng)
    });
}

#[test]
fn the_memory_of_attention_grows_no_faster_than_its_length() {
    for (is_causal, is_transposed, group) in [(false, false, 1), (true, true, 1), (true, false, 2)] {
        let arena_bytes = |length: usize| {
            let (queries, keys) = (length, length);
            let sizes = Attention {
                heads: 2,
                group,
                queries,
                keys,
                depth: 32,
                is_causal,
                is_transposed,
                returns_weights: false,
            };
            compilers()[0].compile(&attention(sizes, &mut Rng::with_seed(0)).0).unwrap().arena_bytes()
        };
        let (short, long) = (arena_bytes(512), arena_bytes(8192));
        assert!(long <= 16 * short && long < 8 << 20, "{short} bytes grow to {long}");
    }
}

/// The best `k` items for each of `rows` queries, among scores that have many ties.
fn retrieval(rng: &mut Rng, [rows, items, depth, k]: [usize; 4]) -> (Program, Vec<Tensor>) {
    let mut builder = Builder::new();
    let queries = builder.argument(F32, &[rows, depth]);
    let table = builder.constant(whole_numbers(rng, F32, &[items, depth]));
    let scores = product(&mut builder, queries, table, 0, 1);
    let best = builder.apply(Prim::TopK { k }, &[scores]).unwrap();
    (builder.finish(&[best]), vec![whole_numbers(rng, F32, &[rows, depth])])
}

#[test]
fn random_retrieval_agrees_with_the_interpreter() {
    for_each_seed(24, |rng| {
        let sizes = [awkward(rng, 17), rng.usize(40..3000), awkward(rng, 33), awkward(rng, 33)];
        retrieval(rng, sizes)
    });
}

#[test]
fn retrieval_never_holds_all_its_scores() {
    let (program, inputs) = retrieval(&mut Rng::with_seed(0), [8, 20_001, 8, 5]);
    let compilers = with_cache(64 << 10);
    assert!(compilers[0].compile(&program).unwrap().arena_bytes() < 8 * 20_001 * 4 / 10);
    assert_agree(&compilers, &program, &inputs, "retrieval");
}

#[test]
fn an_update_takes_over_an_input_only_if_nobody_else_has_it() {
    let mut builder = Builder::new();
    let [table, rows] = [[100, 8], [1, 8]].map(|shape| builder.argument(F32, &shape));
    let place = builder.constant(Tensor::vector(&[7]));
    let updated = builder.apply(Prim::Scatter { combine: Combine::Add }, &[table, place, rows]).unwrap();
    let compiler = tenrace_cpu::Compiler::new(tenrace_pool::Pool::new(1).into(), Default::default()).unwrap();
    let Some(compiler) = compiler else { return };
    let plan = compiler.compile(&builder.finish(&[updated])).unwrap();
    let new_inputs = || [Tensor::zeros(F32, &[100, 8]).unwrap(), Tensor::new(&[1, 8], &[1f32; 8]).unwrap()];

    let mut inputs = new_inputs();
    let address = inputs[0].bytes().as_ptr();
    let in_place = plan.run(&mut inputs, &[], &Interrupt::default()).unwrap().remove(0);
    assert_eq!(in_place.bytes().as_ptr(), address);

    let kept = new_inputs();
    assert_eq!(plan.run(&mut kept.clone(), &[], &Interrupt::default()).unwrap()[0], in_place);
    assert_eq!(kept, new_inputs());
    assert_eq!(in_place.values::<f32>().unwrap()[55..57], [0.0, 1.0]);
}

#[test]
fn products_of_one_factor_are_one_step_unless_one_needs_another() {
    for (rows, is_chained) in [(1, false), (50, false), (50, true)] {
        let rng = &mut Rng::with_seed(0);
        let mut builder = Builder::new();
        let x = builder.argument(F32, &[rows, 64]);
        let mut results = Vec::new();
        for columns in [200, 200, 130] {
            let weights = builder.constant(whole_numbers(rng, F32, &[64, columns]));
            results.push(product(&mut builder, x, weights, 0, 0));
        }
        if is_chained {
            results[1] = builder.apply(Prim::Add, &[results[1], results[0]]).unwrap();
        }
        let (program, mut inputs) = (builder.finish(&results), [whole_numbers(rng, F32, &[rows, 64])]);
        assert_agree(&compilers(), &program, &inputs, "siblings");
        let plan = compilers()[0].compile(&program).unwrap();
        let (_, steps) = plan.profile(&mut inputs, &[], &Interrupt::default()).unwrap();
        let products = steps.iter().filter(|step| step.name.contains("matmul")).count();
        assert_eq!(products, if is_chained { 2 } else { 1 });
    }
}
