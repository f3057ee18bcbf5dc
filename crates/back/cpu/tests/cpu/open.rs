//! Open programs: one plan against the interpreter's answer for each of many sizes.

use std::sync::Arc;

use fastrand::Rng;
use tenrace_codegen::Target;
use tenrace_cpu::{Compiler, Emulator, LoadedPlan, Options};
use tenrace_ir::Value;
use tenrace_pool::Pool;
use tenrace_prims::open::{Probe, generalise};
use tenrace_prims::{Builder, Combine, Interrupt, Prim, Program, interpret};
use tenrace_tensor::DType::{F32, I32};
use tenrace_tensor::{Result, Tensor};

use crate::joins::product;
use crate::masks::softmax;
use crate::{awkward, compiler, difference, pick, seeds, targets, whole_numbers};

/// A value, and which of its axes are open.
#[derive(Clone)]
struct Tracked {
    value: Value,
    open: Vec<bool>,
}

/// Builds the same ops whatever the sizes, since its choices depend only on its seed and on the fixed axes.
struct Generator {
    rng: Rng,
    builder: Builder,
}

impl Generator {
    fn shape(&self, x: &Tracked) -> Vec<usize> {
        self.builder.shape(x.value).to_vec()
    }

    fn apply(&mut self, prim: Prim, operands: &[Value], open: Vec<bool>) -> Result<Tracked> {
        Ok(Tracked { value: self.builder.apply(prim, operands)?, open })
    }

    fn weights(&mut self, shape: &[usize]) -> Value {
        let tensor = whole_numbers(&mut self.rng, F32, shape);
        self.builder.constant(tensor)
    }

    fn with_scalar(&mut self, prim: Prim, x: &Tracked, scalar: f32) -> Result<Tracked> {
        let scalar = self.builder.splat(&Tensor::scalar(scalar), &self.shape(x))?;
        self.apply(prim, &[x.value, scalar], x.open.clone())
    }

    /// Keeps the numbers small, so that their sums are exact.
    fn tamed(&mut self, x: &Tracked) -> Result<Tracked> {
        let x = self.with_scalar(Prim::Rem, x, 7.0)?;
        self.with_scalar(Prim::Sub, &x, 1.0)
    }

    fn reduce(&mut self, x: &Tracked, axis: usize, combine: Combine) -> Result<Tracked> {
        let mut open = x.open.clone();
        open.remove(axis);
        self.apply(Prim::Reduce { combine, axes: vec![axis], accumulator: F32, result: F32 }, &[x.value], open)
    }

    /// `x` less its total along `axis`, as in a softmax.
    fn less_total(&mut self, x: &Tracked, axis: usize, combine: Combine) -> Result<Tracked> {
        let total = self.reduce(x, axis, combine)?;
        let mut kept = self.shape(x);
        kept[axis] = 1;
        let total = self.builder.apply(Prim::Reshape { shape: kept }, &[total.value])?;
        let total = self.builder.apply(Prim::Broadcast { shape: self.shape(x) }, &[total])?;
        self.apply(Prim::Sub, &[x.value, total], x.open.clone())
    }

    fn slice(&mut self, x: &Tracked, axis: usize, start: usize, step: i64, size: usize) -> Result<Tracked> {
        let mut shape = self.shape(x);
        let (mut starts, mut steps) = (vec![0; shape.len()], vec![1; shape.len()]);
        (starts[axis], steps[axis], shape[axis]) = (start, step, size);
        self.apply(Prim::Slice { starts, steps, shape }, &[x.value], x.open.clone())
    }

    /// Products of the last two axes, which the `rhs_axis` from the end of the right factor is summed along.
    fn product(&mut self, x: &Tracked, y: &Tracked, rhs_axis: usize) -> Result<Tracked> {
        let rank = x.open.len();
        let batch = Vec::from_iter(0..rank - 2);
        let (lhs_contracting, rhs_contracting) = (vec![rank - 1], vec![rank - rhs_axis]);
        let (lhs_batch, rhs_batch) = (batch.clone(), batch);
        let dot = Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator: F32, result: F32 };
        let open = [&x.open[..rank - 1], &[y.open[rank + rhs_axis - 3]]].concat();
        self.apply(dot, &[x.value, y.value], open)
    }

    /// Indices from -2 up, some of them past the end of a short axis.
    fn indices(&mut self, count: usize) -> Value {
        let values = Vec::from_iter((0..count).map(|_| self.rng.i32(-2..12)));
        self.builder.constant(Tensor::vector(&values))
    }

    fn op(&mut self, x: &Tracked) -> Result<Tracked> {
        let shape = self.shape(x);
        let rank = shape.len();
        let axis = self.rng.usize(..rank);
        let combine = pick(&mut self.rng, &[Combine::Add, Combine::Max, Combine::Min]);
        let open_axes = x.open.iter().filter(|&&open| open).count();
        let same = x.open.clone();
        let with_axis = |is_open: bool| [&x.open[..axis], &[is_open], &x.open[axis + 1..]].concat();
        match self.rng.u8(..18) {
            0 => {
                let small = Vec::from_iter((0..rank).map(|axis| if x.open[axis] { 1 } else { shape[axis] }));
                let bias = self.weights(&small);
                let bias = self.builder.apply(Prim::Broadcast { shape }, &[bias])?;
                self.apply(Prim::Add, &[x.value, bias], same)
            }
            1 => {
                let mut order = Vec::from_iter(0..rank);
                self.rng.shuffle(&mut order);
                let open = order.iter().map(|&axis| x.open[axis]).collect();
                self.apply(Prim::Transpose { order }, &[x.value], open)
            }
            2 if rank > 1 => self.reduce(x, axis, combine),
            3 => self.less_total(x, axis, combine),
            4 => self.apply(Prim::Scan { combine, axis }, &[x.value], same),
            5 | 6 if !x.open[rank - 1] => {
                let columns = awkward(&mut self.rng, 65);
                let weights = self.weights(&[shape[rank - 1], columns]);
                let (lhs_contracting, rhs_contracting) = (vec![rank - 1], vec![0]);
                let (lhs_batch, rhs_batch) = (Vec::new(), Vec::new());
                let dot =
                    Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, accumulator: F32, result: F32 };
                self.apply(dot, &[x.value, weights], same)
            }
            7 | 8 if rank > 1 && open_axes < 3 => {
                let scores = self.product(x, x, 1)?;
                let scores = self.less_total(&scores, rank - 1, Combine::Max)?;
                let scores = self.with_scalar(Prim::Max, &scores, -20.0)?;
                self.product(&scores, x, 2)
            }
            9 => {
                let first = self.slice(x, axis, 0, 1, 1)?;
                let parts = pick(&mut self.rng, &[[x.value, first.value], [first.value, x.value], [x.value; 2]]);
                let parts = if x.open[axis] && open_axes == 1 { &parts[..] } else { &[x.value, first.value] };
                self.apply(Prim::Concatenate { axis }, parts, same)
            }
            10 => {
                let last = self.slice(x, axis, shape[axis] - 1, 1, 1)?;
                let last = self.builder.apply(Prim::Broadcast { shape: shape.clone() }, &[last.value])?;
                let reversed = self.slice(x, axis, shape[axis] - 1, -1, shape[axis])?;
                self.apply(Prim::Mul, &[reversed.value, last], same)
            }
            11 => {
                let along = |amount: usize| Vec::from_iter((0..rank).map(|other| amount * usize::from(other == axis)));
                let (low, high) = (along(self.rng.usize(..3)), along(self.rng.usize(1..3)));
                let filler = self.builder.constant(Tensor::scalar(5f32));
                self.apply(Prim::Pad { low, high, interior: vec![0; rank] }, &[x.value, filler], same)
            }
            12 => {
                let indices = self.indices(3);
                self.apply(Prim::Gather { axis }, &[x.value, indices], with_axis(false))
            }
            13 if rank > 1 && axis > 0 => {
                let merged = [&shape[..axis - 1], &[shape[axis - 1] * shape[axis]], &shape[axis + 1..]].concat();
                let open = [&x.open[..axis - 1], &[x.open[axis - 1] || x.open[axis]], &x.open[axis + 1..]].concat();
                let merged = self.apply(Prim::Reshape { shape: merged }, &[x.value], open)?;
                let merged = self.less_total(&merged, axis - 1, combine)?;
                self.apply(Prim::Reshape { shape }, &[merged.value], same)
            }
            14 => {
                let along = |on: usize, off: usize| Vec::from_iter((0..rank).map(|a| if a == axis { on } else { off }));
                let (low, high) = (along(1, 0), along(1, 0));
                let window = Prim::Window {
                    combine,
                    sizes: along(3, 1),
                    strides: along(1, 1),
                    dilations: along(1, 1),
                    low,
                    high,
                };
                self.apply(window, &[x.value], same)
            }
            15 => {
                // Each element's place, counted from the end.
                let places = self.builder.apply(Prim::Iota { dtype: F32, shape: shape.clone(), axis }, &[])?;
                let sum = self.apply(Prim::Sub, &[x.value, places], same)?;
                self.with_scalar(Prim::Add, &sum, shape[axis] as f32)
            }
            16 => {
                let places = self.builder.apply(Prim::Iota { dtype: I32, shape: vec![shape[0]], axis: 0 }, &[])?;
                let three = self.builder.splat(&Tensor::scalar(3), &shape[..1])?;
                let places = self.builder.apply(Prim::Rem, &[places, three])?;
                self.apply(Prim::Scatter { combine }, &[x.value, places, x.value], same)
            }
            _ => {
                let row = self.slice(x, axis, 0, 1, 1)?;
                let row = self.with_scalar(Prim::Add, &row, 1.0)?;
                let start = self.builder.constant(Tensor::scalar(self.rng.i32(..).rem_euclid(9)));
                let operands = [vec![x.value, row.value], vec![start; rank]].concat();
                self.apply(Prim::DynamicUpdateSlice, &operands, same)
            }
        }
    }
}

/// The program of `seed` for two symbols, and the shape of its input.
fn random_program(seed: u64, builder: Builder, sizes: &[usize]) -> Result<(Program, Vec<usize>)> {
    let mut generator = Generator { rng: Rng::with_seed(seed), builder };
    let mut axes = vec![(sizes[0], true), (sizes[1], true), (awkward(&mut generator.rng, 33), false)];
    if generator.rng.bool() {
        generator.rng.shuffle(&mut axes);
    }
    let (shape, open): (Vec<usize>, Vec<bool>) = axes.into_iter().unzip();
    let mut x = Tracked { value: generator.builder.argument(F32, &shape), open };
    let mut results = Vec::new();
    for _ in 0..generator.rng.usize(1..6) {
        let y = generator.op(&x)?;
        x = generator.tamed(&y)?;
        if generator.rng.u8(..4) == 0 {
            results.push(y.value);
        }
    }
    results.push(x.value);
    Ok((generator.builder.finish(&results), shape))
}

type Maker<'a> = &'a dyn Fn(Builder, &[usize]) -> Result<(Program, Vec<usize>)>;

fn open_program(make: Maker, capacities: &[usize]) -> Result<Program> {
    generalise(capacities, &mut |sizes| {
        let (program, _) = make(Builder::probing(), sizes)?;
        Ok(Probe { program, size_arguments: Vec::new(), decisive: Vec::new(), margins: Vec::new() })
    })
}

/// A plan with guard pages, which show an access outside a buffer, and one whose padding is full of NaN.
fn plans(program: &Program, make: Maker, mut target: Target, l2: usize) -> [LoadedPlan; 2] {
    target.l2 = l2;
    let emulator = (!target.runs_on_host()).then_some(tenrace_emulator::run as Emulator);
    let plain = Compiler::for_target(target.clone(), emulator, Arc::new(Pool::new(3)), Options::default()).unwrap();
    let poisoned = plain.compile(program).unwrap();
    let capacities = &poisoned.domain().unwrap().capacities;
    let (_, shape) = make(Builder::new(), capacities).unwrap();
    let nans = Tensor::new(&shape, &vec![f32::NAN; shape.iter().product()]).unwrap();
    poisoned.run(&mut [nans], capacities, &Interrupt::default()).unwrap();
    [poisoned, compiler(target, l2).compile(program).unwrap()]
}

/// Gives how many of `all_sizes` the program takes.
fn assert_agrees_at(program: &Program, make: Maker, all_sizes: &[[usize; 2]], l2: usize, case: &str) -> usize {
    let domain = &program.open().unwrap().domain;
    let taken = Vec::from_iter(all_sizes.iter().filter(|sizes| domain.contains(*sizes)));
    for plan in targets().into_iter().flat_map(|target| plans(program, make, target, l2)) {
        for &sizes in &taken {
            let (exact, shape) = make(Builder::new(), sizes).unwrap();
            let mut inputs = [whole_numbers(&mut Rng::with_seed(1), F32, &shape)];
            let expected = interpret(&exact, &inputs, &Interrupt::default()).unwrap();
            let outputs = plan.run(&mut inputs, sizes, &Interrupt::default()).unwrap();
            if let Some(difference) = outputs.iter().zip(&expected).find_map(|(got, want)| difference(got, want)) {
                panic!("{case} at {sizes:?}: {difference}\n{}", tenrace_ir::text::print(program.graph()));
            }
        }
    }
    taken.len()
}

#[test]
fn random_open_programs_agree_with_the_interpreter_at_every_size() {
    let (mut tried, mut taken) = (0, 0);
    for seed in seeds(120) {
        let mut rng = Rng::with_seed(!seed);
        let capacities = [pick(&mut rng, &[8, 16]), pick(&mut rng, &[20, 32, 80])];
        let mut all_sizes = vec![[1, 1], [1, capacities[1]], capacities];
        all_sizes.extend((0..3).map(|_| capacities.map(|capacity| rng.usize(1..=capacity))));
        let make = |builder, sizes: &[usize]| random_program(seed, builder, sizes);
        tried += all_sizes.len();
        if let Ok(program) = open_program(&make, &capacities) {
            taken += assert_agrees_at(&program, &make, &all_sizes, 4096 << (seed % 8), &format!("seed {seed}"));
        }
    }
    assert!(4 * taken > 3 * tried, "only {taken} of {tried} calls fit an open program");
}

/// The sums over the second axis of `x[a, b, 24]`, each weighted by itself.
fn long_product(mut builder: Builder, sizes: &[usize]) -> Result<(Program, Vec<usize>)> {
    let shape = vec![sizes[0], sizes[1], 24];
    let x = builder.argument(F32, &shape);
    let dot = Prim::Dot {
        lhs_batch: vec![0],
        rhs_batch: vec![0],
        lhs_contracting: vec![1],
        rhs_contracting: vec![1],
        accumulator: F32,
        result: F32,
    };
    let products = builder.apply(dot, &[x, x])?;
    let total = Prim::Reduce { combine: Combine::Add, axes: vec![0, 1], accumulator: F32, result: F32 };
    let totals = builder.apply(total, &[x])?;
    Ok((builder.finish(&[products, totals]), shape))
}

#[test]
fn a_long_sum_in_blocks_ends_where_the_call_does() {
    let program = open_program(&long_product, &[8, 4800]).unwrap();
    let all_sizes = [[1, 1], [2, 511], [1, 513], [2, 4099]];
    assert_eq!(assert_agrees_at(&program, &long_product, &all_sizes, 1 << 20, "long sums"), 4);
}

/// `x[a, b, 24]` attends to its earlier rows. The scores lie so far apart that only the best have any weight.
fn causal_attention(mut builder: Builder, sizes: &[usize]) -> Result<(Program, Vec<usize>)> {
    let (shape, square) = (vec![sizes[0], sizes[1], 24], vec![sizes[0], sizes[1], sizes[1]]);
    let x = builder.argument(F32, &shape);
    let scores = product(&mut builder, x, x, 1, 2);
    let scale = builder.splat(&Tensor::scalar(256f32), &square)?;
    let scores = builder.apply(Prim::Mul, &[scores, scale])?;
    let rows = builder.apply(Prim::Iota { dtype: I32, shape: square.clone(), axis: 1 }, &[])?;
    let columns = builder.apply(Prim::Iota { dtype: I32, shape: square.clone(), axis: 2 }, &[])?;
    let is_seen = builder.apply(Prim::Le, &[columns, rows])?;
    let hidden = builder.splat(&Tensor::scalar(-1e9f32), &square)?;
    let scores = builder.apply(Prim::Select, &[is_seen, scores, hidden])?;
    let weights = softmax(&mut builder, scores);
    let result = product(&mut builder, weights, x, 1, 1);
    Ok((builder.finish(&[result]), shape))
}

#[test]
fn masked_keys_are_left_out_at_any_length() {
    let program = open_program(&causal_attention, &[8, 208]).unwrap();
    let plan = compiler(targets()[0].clone(), 1 << 20).compile(&program).unwrap();
    assert!(plan.kernels().concat().iter().any(|(name, _)| name.starts_with("masked bands")));
    let all_sizes = [[1, 1], [2, 49], [1, 64], [1, 131], [2, 208]];
    assert_eq!(assert_agrees_at(&program, &causal_attention, &all_sizes, 1 << 20, "causal attention"), 5);
}

#[test]
fn a_number_that_jumps_with_the_size_is_not_taken_for_a_line() {
    let make = |mut builder: Builder, sizes: &[usize]| {
        let x = builder.argument(F32, sizes);
        let remainder = builder.splat(&Tensor::scalar((sizes[1] % 12) as f32), sizes)?;
        let sum = builder.apply(Prim::Add, &[x, remainder])?;
        Ok((builder.finish(&[sum]), sizes.to_vec()))
    };
    assert!(open_program(&make, &[8, 32]).is_err());
}

#[test]
fn a_threshold_raises_the_floor_and_a_slice_constrains_the_sizes() {
    let make = |mut builder: Builder, sizes: &[usize]| {
        let x = builder.argument(F32, sizes);
        let scale = builder.splat(&Tensor::scalar(sizes[1].max(4) as f32), sizes)?;
        let scaled = builder.apply(Prim::Mul, &[x, scale])?;
        let square = Prim::Slice { starts: vec![0; 2], steps: vec![1; 2], shape: vec![sizes[0]; 2] };
        let square = builder.apply(square, &[scaled])?;
        Ok((builder.finish(&[square]), sizes.to_vec()))
    };
    let program = open_program(&make, &[8, 32]).unwrap();
    let domain = &program.open().unwrap().domain;
    assert!(domain.contains(&[1, 4]) && domain.contains(&[6, 6]));
    assert!(!domain.contains(&[1, 3]) && !domain.contains(&[7, 6]) && !domain.contains(&[2, 33]));
}
