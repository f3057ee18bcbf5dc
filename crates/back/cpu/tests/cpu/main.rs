//! Generated code against the interpreter, for each target of the host's kind: natively if it can be, emulated otherwise.
//! Every buffer lies beside a guard page.

mod chains;
mod graphs;
mod joins;
mod kernels;
mod layers;
mod long_sums;
mod masks;
mod math;
mod narrow_weights;
mod open;
mod plans;
mod quantised;
mod winograd;

use std::sync::Arc;

use fastrand::Rng;
use tenrace_codegen::{Feature, Isa, Target};
use tenrace_cpu::{Compiler, Emulator, Options};
use tenrace_pool::Pool;
use tenrace_prims::{Interrupt, Prim, Program, evaluate, interpret};
use tenrace_tensor::{DType, Tensor};

/// With a small `l2`, small tensors are blocked and pipelined as large ones are.
fn compiler(mut target: Target, l2: usize) -> Compiler {
    target.l2 = l2;
    let emulator = (!target.runs_on_host()).then_some(tenrace_emulator::run as Emulator);
    let options = Options { no_fallback: true, guard: true, dump: None };
    Compiler::for_target(target, emulator, Arc::new(Pool::new(3)), options).unwrap()
}

/// One target with instructions for narrow products and one without, unless the host is an ARM that lacks them.
fn targets() -> [Target; 2] {
    match Target::all_on_host().pop().filter(|host| host.isa == Isa::Arm64) {
        Some(host) => [Target::new(Isa::Arm64), host],
        None => [Target::new(Isa::Avx2), Target::new(Isa::Avx512).with([Feature::DotProducts, Feature::Bfloat16])],
    }
}

fn compilers() -> [Compiler; 2] {
    with_cache(512 << 10)
}

fn with_cache(l2: usize) -> [Compiler; 2] {
    targets().map(|target| compiler(target, l2))
}

/// The seeds below `count`; or new ones for `TENRACE_FUZZ_SECONDS`, from `TENRACE_FUZZ_SEED` on.
fn seeds(count: u64) -> impl Iterator<Item = u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (seconds, start) = (number("TENRACE_FUZZ_SECONDS"), std::time::Instant::now());
    let goes_on = move |&seed: &u64| seconds.map_or(seed < count, |seconds| start.elapsed().as_secs() < seconds);
    (number("TENRACE_FUZZ_SEED").unwrap_or(0)..).take_while(goes_on).inspect(move |seed| {
        // A fault on a guard page leaves no message.
        if seconds.is_some() {
            eprint!("\rseed {seed} ");
        }
    })
}

fn for_each_seed(count: u64, case: impl Fn(&mut Rng) -> (Program, Vec<Tensor>)) {
    for seed in seeds(count) {
        let (program, inputs) = case(&mut Rng::with_seed(seed));
        assert_agree(&with_cache(256 << (seed % 12)), &program, &inputs, &format!("seed {seed}"));
    }
}

fn assert_agree(compilers: &[Compiler], program: &Program, inputs: &[Tensor], case: &str) {
    let expected = interpret(program, inputs, &Interrupt::default()).unwrap();
    for compiler in compilers {
        let outputs = compiler.compile(program).unwrap().run(&mut inputs.to_vec(), &[], &Interrupt::default()).unwrap();
        for (index, (got, want)) in outputs.iter().zip(&expected).enumerate() {
            if let Some(difference) = difference(got, want) {
                let text = tenrace_ir::text::print(program.graph());
                panic!("{case}, {}, result {index}: {difference}\n{text}", compiler.describe_target());
            }
        }
    }
}

/// The elements as doubles, a complex one as two.
fn reals(tensor: &Tensor) -> Vec<f64> {
    let part = if tensor.dtype() == DType::C64 { DType::F32 } else { DType::F64 };
    match tensor.buffer().filter(|_| tensor.dtype().is_complex()) {
        Some(buffer) => Tensor::from_buffer(part, &[2 * tensor.len()], buffer.clone()).unwrap().to_f64s().unwrap(),
        None => tensor.to_f64s().unwrap(),
    }
}

/// Each float is held to its own size. Programs here sum whole numbers, so only a last function of a sum may round.
fn difference(got: &Tensor, want: &Tensor) -> Option<String> {
    if got == want {
        return None;
    }
    if (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return Some(format!("{got:?}, expected {want:?}"));
    }
    let (x, y) = (reals(got), reals(want));
    let size = got.dtype().size();
    let is_near =
        |i: usize, error: f64| x[i] == y[i] || (x[i].is_nan() && y[i].is_nan()) || (x[i] / y[i] - 1.0).abs() <= error;
    let agree = |i: usize| match got.dtype() {
        DType::F32 => is_near(i, 1e-6),
        DType::F64 => is_near(i, 2e-15),
        DType::F16 | DType::BF16 | DType::C64 | DType::C128 => is_near(i, 0.0),
        _ => got.bytes()[i * size..][..size] == want.bytes()[i * size..][..size],
    };
    (0..x.len()).find(|&i| !agree(i)).map(|i| format!("element {i} is {}, expected {}", x[i], y[i]))
}

fn converted(tensor: &Tensor, to: DType) -> Tensor {
    evaluate(&Prim::Convert { to }, &[tensor]).unwrap()
}

/// Small whole numbers, whose sums and products are exact in any order.
fn whole_numbers(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    if dtype.is_complex() {
        let [real, imaginary] = [0, 1].map(|_| whole_numbers(rng, DType::F64, shape));
        return converted(&evaluate(&Prim::Complex, &[&real, &imaginary]).unwrap(), dtype);
    }
    let values: Vec<i32> = (0..shape.iter().product()).map(|_| rng.i32(-3..=3)).collect();
    converted(&Tensor::new(shape, &values).unwrap(), dtype)
}

/// The type in which `dtype` is summed.
fn accumulator(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

/// A size near the edges of vectors and tiles.
fn awkward(rng: &mut Rng, most: usize) -> usize {
    const SIZES: &[usize] = &[1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 49, 64, 65, 100, 129];
    SIZES[rng.usize(..SIZES.partition_point(|&size| size <= most))]
}

fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

const NATIVE: [DType; 15] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128]
};
