//! The quality of tiles for ARM, read from their instructions, so that any host can check it.

use tenrace_codegen::{Isa, LoopReport, Target, compile};
use tenrace_prims::{Builder, Prim};
use tenrace_tensor::{DType, Tensor};

use crate::emit::{self, spec};
use crate::schedule::step::Step;
use crate::schedule::{Schedule, Variant};

/// The inner loop with the most multiply-adds in a product with constant weights, and the code of its kernel.
fn inner_loop(dtype: DType, [rows, depth, columns]: [usize; 3], target: &Target) -> (LoopReport, String) {
    let mut builder = Builder::new();
    let numbers = Vec::from_iter((0..depth * columns).map(|index| index as i32 % 7));
    let weights =
        tenrace_prims::evaluate(&Prim::Convert { to: dtype }, &[&Tensor::new(&[depth, columns], &numbers).unwrap()]);
    let factors = [builder.argument(dtype, &[rows, depth]), builder.constant(weights.unwrap())];
    let sum = if dtype == DType::F32 { dtype } else { DType::I32 };
    let dot = Prim::Dot {
        lhs_batch: vec![],
        rhs_batch: vec![],
        lhs_contracting: vec![1],
        rhs_contracting: vec![0],
        accumulator: sum,
        result: sum,
    };
    let product = builder.apply(dot, &factors).unwrap();
    let schedule = Schedule::new(&builder.finish(&[product]), target, Variant::Fastest).unwrap();
    let kernels = schedule.steps.iter().flat_map(Step::kernels).cloned();
    let specs = kernels.map(|kernel| spec::separate_checked(kernel, &schedule.buffers, schedule.sizes).0);
    let mut loops = Vec::new();
    for spec in specs {
        let (function, _) = emit::kernel(&spec, target);
        let code = compile(function, target, None).unwrap();
        loops.extend(code.inner_loops().into_iter().map(|report| (report, code.disassemble())));
    }
    loops.into_iter().max_by_key(|(report, _)| report.multiply_adds).unwrap()
}

#[test]
fn the_inner_loop_of_a_product_has_no_spills_and_is_mostly_multiply_adds() {
    let (wide, narrow) =
        (Target::new(Isa::Arm64).with([tenrace_codegen::Feature::DotProducts]), Target::new(Isa::Armv7));
    let products = [(DType::F32, &wide), (DType::I8, &wide), (DType::F32, &narrow)];
    let shapes = [[64, 64, 64], [128, 768, 768], [128, 3072, 256], [196, 96, 576], [49, 1004, 100], [1000, 144, 24]];
    for ((dtype, target), shape) in products.into_iter().flat_map(|product| shapes.map(|shape| (product, shape))) {
        let (report, code) = inner_loop(dtype, shape, target);
        println!("{:?} {dtype} {shape:?}: {report:?}", target.isa);
        assert!(
            report.stack_accesses == 0 && 10 * report.multiply_adds >= 7 * report.instructions,
            "{code}\n{dtype} {shape:?}: {report:?}"
        );
    }
}
