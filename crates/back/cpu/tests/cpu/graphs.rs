//! Random graphs, which try the fuser, the views, the arena and loops together.

use fastrand::Rng;
use tenrace_ir::Value;
use tenrace_prims::{Builder, Combine, Prim, Program};
use tenrace_tensor::{DType, Result, Tensor};

use crate::{NATIVE, accumulator, assert_agree, awkward, compilers, converted, for_each_seed, pick, whole_numbers};

struct Generator<'a> {
    rng: &'a mut Rng,
    builder: Builder,
    values: Vec<Value>,
    inputs: Vec<Tensor>,
    depth: usize,
    /// No value has more elements than this.
    most_elements: usize,
}

// Some of the kinds of op that `Generator::op` makes. `THRESHOLD` is the last.
const TRANSPOSE: u8 = 7;
const REDUCE: u8 = 14;
const SCAN: u8 = 16;
const SCATTER: u8 = 18;
const DOT: u8 = 20;
const PRODUCT: u8 = 24;
const THRESHOLD: u8 = 25;

impl Generator<'_> {
    fn fresh(&mut self, dtype: DType, shape: &[usize]) -> Value {
        let tensor = whole_numbers(self.rng, dtype, shape);
        if self.rng.bool() {
            return self.builder.constant(tensor);
        }
        self.inputs.push(tensor);
        self.builder.argument(dtype, shape)
    }

    /// A value of this type: an earlier one where one has as many elements, or a broadcast, or a new one.
    fn like(&mut self, dtype: DType, shape: &[usize]) -> Result<Value> {
        let count = |shape: &[usize]| shape.iter().product::<usize>();
        let same: Vec<Value> =
            self.values.iter().copied().filter(|&v| count(self.builder.shape(v)) == count(shape)).collect();
        if !same.is_empty() && self.rng.u8(..4) > 0 {
            let value = self.builder.apply(Prim::Reshape { shape: shape.to_vec() }, &[pick(self.rng, &same)])?;
            return self.builder.apply(Prim::Convert { to: dtype }, &[value]);
        }
        let small: Vec<usize> = shape.iter().map(|&size| if self.rng.u8(..3) == 0 { 1 } else { size }).collect();
        let value = self.fresh(dtype, &small);
        self.builder.apply(Prim::Broadcast { shape: shape.to_vec() }, &[value])
    }

    fn scalar(&mut self, n: i32) -> Value {
        self.builder.constant(Tensor::scalar(n))
    }

    fn grow(&mut self, ops: usize) {
        for _ in 0..ops {
            let x = self.values[self.rng.usize(self.values.len().saturating_sub(3)..self.values.len())];
            let kind = self.rng.u8(..=THRESHOLD);
            let Some(mut y) = self.sized_op(kind, x) else { continue };
            // A clamp after every op would keep a product from ever feeding a scan or a sum. But the second op must
            // keep its total exact, so it is one that adds each element only once.
            if kind == PRODUCT && self.builder.shape(y).iter().product::<usize>() < 1 << 14 {
                let consumer = pick(self.rng, &[REDUCE, SCAN, THRESHOLD, TRANSPOSE]);
                y = self.sized_op(consumer, y).unwrap_or(y);
            }
            let y = self.tamed(y);
            self.values.push(y);
        }
    }

    /// `None` where the result is too large, or the builder refuses what makes no sense, such as subtracting bools.
    fn sized_op(&mut self, kind: u8, x: Value) -> Option<Value> {
        let y = self.op(kind, x).ok()?;
        (self.builder.shape(y).iter().product::<usize>() < self.most_elements).then_some(y)
    }

    /// Keeps floats small, so that they stay exact.
    fn tamed(&mut self, x: Value) -> Value {
        let dtype = self.builder.dtype(x);
        if dtype.is_complex() {
            let parts = [Prim::Real, Prim::Imag].map(|prim| self.builder.apply(prim, &[x]).unwrap());
            let parts = parts.map(|part| self.tamed(part));
            return self.builder.apply(Prim::Complex, &parts).unwrap();
        }
        if !dtype.is_float() {
            return x;
        }
        let (shape, most) = (self.builder.shape(x).to_vec(), if dtype == DType::BF16 { 15f32 } else { 30.0 });
        [(Prim::Max, -most), (Prim::Min, most)].into_iter().fold(x, |x, (prim, bound)| {
            let bound = self.builder.splat(&converted(&Tensor::scalar(bound), dtype), &shape).unwrap();
            self.builder.apply(prim, &[x, bound]).unwrap()
        })
    }

    fn op(&mut self, kind: u8, x: Value) -> Result<Value> {
        let (dtype, mut shape) = (self.builder.dtype(x), self.builder.shape(x).to_vec());
        let rank = shape.len();
        if rank == 0 {
            return self.builder.apply(Prim::Reshape { shape: vec![1] }, &[x]);
        }
        let (axis, combine) = (self.rng.usize(..rank), pick(self.rng, &[Combine::Add, Combine::Max, Combine::Min]));
        let (prim, operands) = match kind {
            0..=4 => {
                let prims = [Prim::Add, Prim::Sub, Prim::Mul, Prim::Max, Prim::Lt, Prim::Xor];
                (pick(self.rng, &prims), vec![x, self.like(dtype, &shape)?])
            }
            5 => (Prim::Select, vec![self.like(DType::Bool, &shape)?, x, self.like(dtype, &shape)?]),
            6 => {
                let to = pick(
                    self.rng,
                    &[DType::F32, DType::F32, DType::I32, DType::F64, DType::F16, DType::BF16, DType::C64],
                );
                let small = self.builder.apply(Prim::Convert { to: DType::I8 }, &[x])?;
                (Prim::Convert { to }, vec![small])
            }
            TRANSPOSE | 8 => {
                let mut order: Vec<usize> = (0..rank).collect();
                self.rng.shuffle(&mut order);
                (Prim::Transpose { order }, vec![x])
            }
            9 | 10 => {
                let count: usize = shape.iter().product();
                let divisors: Vec<usize> = (1..=count).filter(|&n| count.is_multiple_of(n)).collect();
                let outer = pick(self.rng, &divisors);
                (Prim::Reshape { shape: vec![outer, count / outer] }, vec![x])
            }
            11 => {
                let (mut starts, mut steps) = (vec![0; rank], vec![1i64; rank]);
                (starts[axis], steps[axis]) = (self.rng.usize(..shape[axis]), pick(self.rng, &[1, 1, 2, -1, -3]));
                let room = if steps[axis] > 0 { shape[axis] - starts[axis] } else { starts[axis] + 1 };
                shape[axis] = room.div_ceil(steps[axis].unsigned_abs() as usize);
                (Prim::Slice { starts, steps, shape }, vec![x])
            }
            12 => {
                let [low, high, interior] =
                    [3, 3, 1 + self.rng.usize(..2)].map(|n| (0..rank).map(|_| self.rng.usize(..n)).collect());
                (Prim::Pad { low, high, interior }, vec![x, self.fresh(dtype, &[])])
            }
            13 => {
                shape[axis] = pick(self.rng, &[1, 3, shape[axis]]);
                (Prim::Concatenate { axis }, vec![self.like(dtype, &shape)?, x, x])
            }
            REDUCE | 15 => {
                let axes: Vec<usize> = (0..rank).filter(|&other| other == axis || self.rng.u8(..4) == 0).collect();
                let kept = (0..rank).map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] }).collect();
                let total = self
                    .builder
                    .apply(Prim::Reduce { combine, axes, accumulator: accumulator(dtype), result: dtype }, &[x])?;
                let total = self.builder.apply(Prim::Reshape { shape: kept }, &[total])?;
                if self.rng.bool() {
                    return Ok(total);
                }
                (Prim::Sub, vec![x, self.builder.apply(Prim::Broadcast { shape }, &[total])?])
            }
            // The interpreter rounds each running total of halves, and generated code need not.
            SCAN if accumulator(dtype) != dtype && combine == Combine::Add => return Ok(x),
            SCAN => (Prim::Scan { combine, axis }, vec![x]),
            17 => {
                let (index_type, count) = (pick(self.rng, &NATIVE[1..9]), awkward(self.rng, 9));
                (Prim::Gather { axis }, vec![x, self.like(index_type, &[count])?])
            }
            SCATTER => {
                shape[0] = awkward(self.rng, 9);
                let combine = pick(self.rng, &[combine, Combine::Replace]);
                (Prim::Scatter { combine }, vec![x, self.like(DType::I64, &shape[..1])?, self.like(dtype, &shape)?])
            }
            19 => {
                shape.iter_mut().for_each(|size| *size = self.rng.usize(1..=*size));
                let starts = (0..rank).map(|_| self.like(DType::I32, &[])).collect::<Result<Vec<_>>>()?;
                match self.rng.bool() {
                    true => (Prim::DynamicUpdateSlice, [vec![x, self.like(dtype, &shape)?], starts].concat()),
                    false => (Prim::DynamicSlice { shape }, [vec![x], starts].concat()),
                }
            }
            DOT | 21 => {
                let columns = awkward(self.rng, 33);
                let (lhs_batch, rhs_batch, lhs_contracting, rhs_contracting) = (vec![], vec![], vec![axis], vec![0]);
                let dot = Prim::Dot {
                    lhs_batch,
                    rhs_batch,
                    lhs_contracting,
                    rhs_contracting,
                    accumulator: accumulator(dtype),
                    result: dtype,
                };
                (dot, vec![x, self.like(dtype, &[shape[axis], columns])?])
            }
            22 => (Prim::Add, vec![x, self.builder.apply(Prim::Iota { dtype, shape, axis }, &[])?]),
            PRODUCT => (Prim::Mul, vec![x, self.like(dtype, &shape)?]),
            THRESHOLD => {
                let bound = self.like(dtype, &shape)?;
                (Prim::Select, vec![self.builder.apply(Prim::Lt, &[bound, x])?, x, bound])
            }
            _ if self.depth < 2 => return self.control(x),
            _ => return Ok(x),
        };
        self.builder.apply(prim, &operands)
    }

    /// Ops inside a region, and values of the types of `like` from them.
    fn region(&mut self, like: &[Value]) -> Vec<Value> {
        self.depth += 1;
        self.grow(4);
        self.depth -= 1;
        let types: Vec<_> = like.iter().map(|&v| (self.builder.dtype(v), self.builder.shape(v).to_vec())).collect();
        let mut results = Vec::new();
        for (dtype, shape) in types {
            let result = self.like(dtype, &shape).unwrap();
            results.push(self.tamed(result));
        }
        results
    }

    fn control(&mut self, x: Value) -> Result<Value> {
        let (outer, other) = (self.values.len(), pick(self.rng, &self.values));
        let results = if self.rng.bool() {
            let (index, mut branches) = (self.like(DType::I32, &[])?, Vec::new());
            for _ in 0..2 {
                self.builder.open_region(&[])?;
                let results = self.region(&[x, other]);
                branches.push(self.builder.close_region(&results)?);
                self.values.truncate(outer);
            }
            self.builder.case(index, branches)?
        } else {
            let initial = [x, other, self.scalar(0)];
            let (counter, limit) = (self.builder.open_region(&initial)?[2], self.scalar(3));
            let more = self.builder.apply(Prim::Lt, &[counter, limit])?;
            let condition = self.builder.close_region(&[more])?;
            let (carried, one) = (self.builder.open_region(&initial)?, self.scalar(1));
            self.values.extend(carried.iter().rev());
            let mut next = self.region(&carried[..2]);
            next.push(self.builder.apply(Prim::Add, &[carried[2], one])?);
            let body = self.builder.close_region(&next)?;
            self.values.truncate(outer);
            self.builder.while_loop(&initial, condition, body)?
        };
        self.values.push(results[1]);
        Ok(results[0])
    }
}

impl<'a> Generator<'a> {
    fn new(rng: &'a mut Rng, dtype: DType, shape: &[usize], most_elements: usize) -> Generator<'a> {
        let mut builder = Builder::new();
        let values = vec![builder.argument(dtype, shape)];
        let inputs = vec![whole_numbers(rng, dtype, shape)];
        Generator { rng, builder, values, inputs, depth: 0, most_elements }
    }

    /// The program whose results are the last value and some of the others, and its inputs.
    fn finish(self) -> (Program, Vec<Tensor>) {
        let last = self.values.len() - 1;
        let is_result = |&index: &usize| index == last || self.rng.u8(..5) == 0;
        let results = Vec::from_iter((0..=last).filter(is_result).map(|index| self.values[index]));
        (self.builder.finish(&results), self.inputs)
    }
}

/// Of 4,096 elements or more, from which sums of products get nests of their own, and tiles.
fn large_shape(rng: &mut Rng) -> Vec<usize> {
    let shapes: [&[usize]; 5] = [&[1, 128, 64], &[2, 65, 33], &[67, 64], &[3, 7, 200], &[2, 9, 16, 17]];
    pick(rng, &shapes).to_vec()
}

#[test]
fn random_graphs_agree_with_the_interpreter() {
    for_each_seed(500, |rng| {
        let small: Vec<usize> = [9, 17, 33][rng.usize(..3)..].iter().map(|&most| awkward(rng, most)).collect();
        let (shape, most_elements) = if rng.u8(..6) == 0 { (large_shape(rng), 20_000) } else { (small, 5000) };
        let dtype = if rng.bool() { DType::F32 } else { pick(rng, &NATIVE) };
        let ops = rng.usize(1..16);
        let mut generator = Generator::new(rng, dtype, &shape, most_elements);
        generator.grow(ops);
        generator.finish()
    });
}

/// The seed counts through the pairs, and nothing comes between the two ops of one.
#[test]
fn every_consumer_follows_every_producer() {
    const CONSUMERS: [u8; 5] = [SCAN, REDUCE, THRESHOLD, SCATTER, DOT];
    let producers = Vec::from_iter((0..=THRESHOLD).chain([PRODUCT; 6]));
    let pairs = producers.len() * CONSUMERS.len();
    for_each_seed(2 * pairs as u64, |rng| {
        let pair = rng.get_seed() as usize % pairs;
        let shape = large_shape(rng);
        let mut generator = Generator::new(rng, DType::F32, &shape, 40_000);
        for kind in [producers[pair / CONSUMERS.len()], CONSUMERS[pair % CONSUMERS.len()]] {
            let last = generator.values[generator.values.len() - 1];
            let next = generator.sized_op(kind, last);
            generator.values.extend(next);
        }
        generator.finish()
    });
}

#[test]
fn a_scan_of_a_masked_sequence_is_one_kernel() {
    let (mut builder, mut rng) = (Builder::new(), Rng::with_seed(0));
    let inputs = [[1, 128, 64], [1, 128, 1]].map(|shape| whole_numbers(&mut rng, DType::F32, &shape));
    let [x, mask] = inputs.each_ref().map(|input| builder.argument(DType::F32, input.shape()));
    let mask = builder.apply(Prim::Broadcast { shape: vec![1, 128, 64] }, &[mask]).unwrap();
    let masked = builder.apply(Prim::Mul, &[x, mask]).unwrap();
    let sums = builder.apply(Prim::Scan { combine: Combine::Add, axis: 1 }, &[masked]).unwrap();
    let (program, compilers) = (builder.finish(&[sums]), compilers());
    assert_eq!(compilers[0].compile(&program).unwrap().kernels().len(), 1);
    assert_agree(&compilers, &program, &inputs, "masked scan");
}
