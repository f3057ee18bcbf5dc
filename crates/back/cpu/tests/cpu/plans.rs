//! What plans are made of: which ops share a kernel, and what the inner loops hold.

use std::time::Instant;

use tenrace_ir::Value;
use tenrace_prims::{Builder, Combine, Interrupt, Prim};
use tenrace_tensor::{DType::F32, ErrorKind, Tensor};

use crate::compilers;

fn weights(builder: &mut Builder, shape: &[usize]) -> Value {
    let values: Vec<f32> = (0..shape.iter().product()).map(|i: usize| i as f32).collect();
    builder.constant(Tensor::new(shape, &values).unwrap())
}

fn kernel_names(builder: Builder, results: &[Value]) -> Vec<String> {
    compilers()[0]
        .compile(&builder.finish(results))
        .unwrap()
        .kernels()
        .concat()
        .into_iter()
        .map(|(name, _)| name.to_owned())
        .collect()
}

#[test]
fn a_convolution_with_its_epilogue_is_one_kernel_that_does_not_spill() {
    for (taps, pad) in [(1, 0), (5, 2)] {
        let mut builder = Builder::new();
        let (x, filter) = (builder.argument(F32, &[1, 28, 28, 256]), weights(&mut builder, &[taps, taps, 256, 256]));
        let [strides, dilations, input_dilations] = [0; 3].map(|_| vec![1, 1]);
        let (low, high) = (vec![pad; 2], vec![pad; 2]);
        let conv =
            Prim::Conv { strides, dilations, input_dilations, low, high, groups: 1, accumulator: F32, result: F32 };
        let y = builder.apply(conv, &[x, filter]).unwrap();
        let y = builder.apply(Prim::Add, &[y, x]).unwrap();
        let y = builder.apply(Prim::Logistic, &[y]).unwrap();
        let program = builder.finish(&[y]);
        for compiler in compilers() {
            let plan = compiler.compile(&program).unwrap();
            let [(_, code)] = plan.kernels().concat()[..] else { panic!("not one kernel") };
            // The epilogue's loop is the last.
            for inner in code.inner_loops().split_last().unwrap().1 {
                assert_eq!((inner.stack_accesses, inner.moves), (0, 0), "{}", code.disassemble());
                assert!(5 * inner.multiply_adds > 2 * inner.instructions, "{}", code.disassemble());
            }
        }
    }
}

#[test]
fn softmax_is_one_kernel() {
    let mut builder = Builder::new();
    let x = builder.argument(F32, &[64, 100]);
    let mut with_total = |prim: Prim, x: Value, combine: Combine, then: Prim| {
        let total =
            builder.apply(Prim::Reduce { combine, axes: vec![1], accumulator: F32, result: F32 }, &[x]).unwrap();
        let total = builder.apply(Prim::Reshape { shape: vec![64, 1] }, &[total]).unwrap();
        let total = builder.apply(Prim::Broadcast { shape: vec![64, 100] }, &[total]).unwrap();
        let y = builder.apply(prim, &[x, total]).unwrap();
        builder.apply(then, &[y]).unwrap()
    };
    let y = with_total(Prim::Sub, x, Combine::Max, Prim::Exp);
    let y = with_total(Prim::Div, y, Combine::Add, Prim::Convert { to: F32 });
    assert_eq!(kernel_names(builder, &[y]), ["rows 64/100 reduce-max,sub,exp,reduce-add,div"]);
}

#[test]
fn results_that_share_work_share_a_loop() {
    let mut builder = Builder::new();
    let x = builder.argument(F32, &[10, 100]);
    let shared = builder.apply(Prim::Exp, &[x]).unwrap();
    let first = builder.apply(Prim::Mul, &[shared, x]).unwrap();
    let second = builder.apply(Prim::Sub, &[first, shared]).unwrap();
    assert_eq!(kernel_names(builder, &[first, second]), ["loop 1000 exp,mul,sub"]);
}

#[test]
fn a_deadline_ends_an_endless_loop() {
    let mut builder = Builder::new();
    let x = builder.argument(F32, &[]);
    let carried = builder.open_region(&[x]).unwrap();
    let always = builder.apply(Prim::Le, &[carried[0], x]).unwrap();
    let condition = builder.close_region(&[always]).unwrap();
    let carried = builder.open_region(&[x]).unwrap();
    let next = builder.apply(Prim::Floor, &carried).unwrap();
    let body = builder.close_region(&[next]).unwrap();
    let results = builder.while_loop(&[x], condition, body).unwrap();
    let plan = compilers()[0].compile(&builder.finish(&results)).unwrap();
    let interrupt =
        Interrupt { deadline: Some(Instant::now() + std::time::Duration::from_millis(5)), ..Interrupt::default() };
    assert_eq!(plan.run(&mut [Tensor::scalar(1f32)], &[], &interrupt).unwrap_err().kind, ErrorKind::Cancelled);
}
