//! Each kind of kernel, on awkward sizes and values.

use fastrand::Rng;
use tenrace_ir::Value;
use tenrace_prims::{Builder, Combine, Prim, Program, evaluate};
use tenrace_tensor::{DType, Tensor};

use crate::{NATIVE, accumulator, assert_agree, awkward, compilers, converted, for_each_seed, pick, whole_numbers};

/// `prim` on an input and a second operand that may be a constant, with or without a bias, a residual and a
/// long activation after it.
fn layer(rng: &mut Rng, prim: Prim, dtype: DType, shapes: [&[usize]; 2]) -> (Program, Vec<Tensor>) {
    let (mut builder, mut inputs, constant) = (Builder::new(), Vec::new(), rng.bool());
    let (epilogue, long, weights) = (rng.bool(), rng.u8(..4) == 0, whole_numbers(rng, dtype, shapes[1]));
    let mut input = |builder: &mut Builder, shape: &[usize]| -> Value {
        inputs.push(whole_numbers(rng, dtype, shape));
        builder.argument(dtype, shape)
    };
    let x = input(&mut builder, shapes[0]);
    let w = if constant { builder.constant(weights) } else { input(&mut builder, shapes[1]) };
    let mut y = builder.apply(prim, &[x, w]).unwrap();
    // A sum of halves may keep bits for its epilogue that the interpreter rounds away.
    if epilogue && dtype != DType::BF16 {
        let shape = builder.shape(y).to_vec();
        let bias = input(&mut builder, &[&vec![1; shape.len() - 1], &shape[shape.len() - 1..]].concat());
        let bias = builder.apply(Prim::Broadcast { shape: shape.clone() }, &[bias]).unwrap();
        let activation = if dtype.is_complex() { Prim::Sub } else { Prim::Max };
        y = [(Prim::Add, bias), (activation, input(&mut builder, &shape))]
            .into_iter()
            .fold(y, |y, (prim, other)| builder.apply(prim, &[y, other]).unwrap());
    }
    if matches!(dtype, DType::F32 | DType::F64) && long {
        y = builder.apply(Prim::Tanh, &[y]).unwrap();
    }
    (builder.finish(&[y]), inputs)
}

fn mostly_float(rng: &mut Rng) -> DType {
    match rng.u8(..8) {
        0 => pick(rng, &NATIVE[1..9]),
        1..=3 => pick(rng, &NATIVE[9..]),
        _ => DType::F32,
    }
}

#[test]
fn matrix_products() {
    for_each_seed(300, |rng| {
        let (dtype, [batch, rows, depth, columns]) =
            (mostly_float(rng), [3, 65, 49, 129].map(|most| awkward(rng, most)));
        let [a, b] = [rng.usize(1..3), rng.usize(1..3)];
        let (mut left, mut right) = ([batch, rows, rows], [batch, columns, columns]);
        (left[a], right[b]) = (depth, depth);
        let (lhs_batch, rhs_batch, lhs_contracting, rhs_contracting) = (vec![0], vec![0], vec![a], vec![b]);
        let dot = Prim::Dot {
            lhs_batch,
            rhs_batch,
            lhs_contracting,
            rhs_contracting,
            accumulator: accumulator(dtype),
            result: dtype,
        };
        layer(rng, dot, dtype, [&left, &right])
    });
}

#[test]
fn convolutions() {
    for_each_seed(400, |rng| {
        let (dtype, rank, transposed) = (mostly_float(rng), pick(rng, &[1, 2, 2, 2, 3]), rng.u8(..4) == 0);
        let (groups, inputs, outputs) = match rng.u8(..4) {
            0 => (awkward(rng, 49), 1, pick(rng, &[1, 1, 1, 2])),
            other => (if other == 1 { 3 } else { 1 }, awkward(rng, 9), awkward(rng, 33)),
        };
        let mut list = |choices: &[usize]| -> Vec<usize> { (0..rank).map(|_| pick(rng, choices)).collect() };
        let (strides, dilations) = (list(&[1, 1, 2, 3]), list(&[1, 1, 1, 2]));
        let (taps, sizes) = (list(&[1, 2, 3, 3, 5][..7 - rank.max(2)]), list(&[1, 2, 4, 5, 7, 14, 30][..9 - 2 * rank]));
        let input_dilations = list(if transposed { &[1, 2, 3] } else { &[1] });
        let low: Vec<i64> = (0..rank).map(|_| pick(rng, &[-1, 0, 0, 1, 1, 2, 6])).collect();
        let short =
            |a: usize| ((taps[a] - 1) * dilations[a]) as i64 - ((sizes[a] - 1) * input_dilations[a]) as i64 - low[a];
        let high = (0..rank).map(|axis| rng.i64(0..3).max(short(axis))).collect();
        let conv = Prim::Conv {
            strides,
            dilations,
            input_dilations,
            low,
            high,
            groups,
            accumulator: accumulator(dtype),
            result: dtype,
        };
        let x = [&[rng.usize(1..3)], &sizes[..], &[groups * inputs]].concat();
        layer(rng, conv, dtype, [&x, &[&taps[..], &[inputs, groups * outputs]].concat()])
    });
}

#[test]
fn gradients_of_filters() {
    for_each_seed(150, |rng| {
        let (dtype, rank) = (pick(rng, &[DType::F32, DType::F32, DType::F64, DType::I32]), pick(rng, &[1, 2, 2, 3]));
        let (examples, channels, outputs) = (pick(rng, &[1, 2, 7, 12, 48]), awkward(rng, 9), awkward(rng, 33));
        let mut list = |choices: &[usize]| -> Vec<usize> { (0..rank).map(|_| pick(rng, choices)).collect() };
        let (strides, dilations, taps) = (list(&[1, 1, 2]), list(&[1, 1, 2]), list(&[1, 2, 3]));
        let (pixels, low, high) = (list(&[3, 4, 7, 16, 61][..6 - rank]), list(&[0, 1]), list(&[0, 1]));
        let size = |a: usize| (pixels[a] - 1) * dilations[a] + (taps[a] - 1) * strides[a] + 1 - low[a] - high[a];
        let shapes = [
            [vec![examples], (0..rank).map(size).collect(), vec![channels]].concat(),
            [&[examples], &pixels[..], &[outputs]].concat(),
        ];
        let (mut builder, spatial) = (Builder::new(), Vec::from_iter(1..=rank));
        let orders = [[&[rank + 1], &spatial[..], &[0]].concat(), [&spatial[..], &[0, rank + 1]].concat()];
        let factors = [0, 1].map(|side| {
            let factor = builder.argument(dtype, &shapes[side]);
            builder.apply(Prim::Transpose { order: orders[side].clone() }, &[factor]).unwrap()
        });
        let [low, high] = [low, high].map(|sides| sides.into_iter().map(|side| side as i64).collect());
        let (input_dilations, accumulator) = (vec![1; rank], accumulator(dtype));
        let conv = Prim::Conv { strides, dilations, input_dilations, low, high, groups: 1, accumulator, result: dtype };
        let gradient = builder.apply(conv, &factors).unwrap();
        (builder.finish(&[gradient]), shapes.iter().map(|shape| whole_numbers(rng, dtype, shape)).collect())
    });
}

#[test]
fn cheap_ops_on_one_large_value_are_done_by_each_reader_and_never_stored() {
    let (rng, mut builder, shape) = (&mut Rng::with_seed(0), Builder::new(), [4096, 24]);
    let [x, centre] = [shape, [1, 24]].map(|shape| builder.argument(DType::F32, &shape));
    let centre = builder.apply(Prim::Broadcast { shape: shape.to_vec() }, &[centre]).unwrap();
    let deviation = builder.apply(Prim::Sub, &[x, centre]).unwrap();
    let sizes = builder.apply(Prim::Abs, &[deviation]).unwrap();
    let results = [Combine::Add, Combine::Max].map(|combine| {
        let columns = Prim::Reduce { combine, axes: vec![0], accumulator: DType::F32, result: DType::F32 };
        builder.apply(columns, &[sizes]).unwrap()
    });
    let program = builder.finish(&results);
    let mut inputs = [shape, [1, 24]].map(|shape| whole_numbers(rng, DType::F32, &shape));
    assert_agree(&compilers(), &program, &inputs, "deviations");
    let plan = compilers()[0].compile(&program).unwrap();
    let (_, steps) = plan.profile(&mut inputs, &[], &tenrace_prims::Interrupt::default()).unwrap();
    assert!(steps.iter().all(|step| step.name.contains("reduce")), "a step only stores them");
}

fn unary(prim: Prim, input: Tensor) -> (Program, Vec<Tensor>) {
    let mut builder = Builder::new();
    let x = builder.argument(input.dtype(), input.shape());
    let y = builder.apply(prim, &[x]).unwrap();
    (builder.finish(&[y]), vec![input])
}

#[test]
fn windows() {
    for_each_seed(150, |rng| {
        let (dtype, shape) = (mostly_float(rng), [2, rng.usize(5..12), rng.usize(5..12), awkward(rng, 49)]);
        let largest = if dtype.is_float() && rng.bool() { Combine::MaxNumber } else { Combine::Max };
        let combine = if dtype.is_complex() { Combine::Add } else { pick(rng, &[Combine::Add, largest]) };
        let mut input = whole_numbers(rng, dtype, &shape);
        if let Ok(values) = input.values_mut::<f32>() {
            (0..values.len() / 20).for_each(|_| values[rng.usize(..values.len())] = f32::NAN);
        }
        let mut list = |least: usize, most: usize| vec![least, rng.usize(least..=most), rng.usize(least..=most), least];
        let (sizes, strides, dilations, low, high) = (list(1, 3), list(1, 3), list(1, 2), list(0, 2), list(0, 2));
        unary(Prim::Window { combine, sizes, strides, dilations, low, high }, input)
    });
}

#[test]
fn reductions() {
    for_each_seed(300, |rng| {
        let dtype = pick(rng, &NATIVE);
        let shape = if rng.u8(..10) == 0 { [1, 2, 40_009] } else { [9, 17, 129].map(|most| awkward(rng, most)) };
        let combine = match dtype {
            DType::Bool => pick(rng, &[Combine::And, Combine::Or]),
            _ if dtype.is_complex() => Combine::Add,
            _ if dtype.is_float() => pick(rng, &[Combine::Add, Combine::Max, Combine::Min]),
            _ => pick(rng, &[Combine::Add, Combine::Mul, Combine::Max, Combine::Min, Combine::And, Combine::Or]),
        };
        let axes = pick(rng, &[vec![0], vec![1], vec![2], vec![0, 2], vec![1, 2], vec![0, 1, 2]]);
        unary(
            Prim::Reduce { combine, axes, accumulator: accumulator(dtype), result: dtype },
            whole_numbers(rng, dtype, &shape),
        )
    });
}

fn edge_values(dtype: DType) -> Tensor {
    if dtype.is_complex() {
        let parts =
            [[0.0, 1.0, -2.0, 0.5, 3.0, 0.0], [0.0, 0.0, 2.0, -4.0, 4.0, -1.0]].map(|part| Tensor::vector(&part));
        return converted(&evaluate(&Prim::Complex, &[&parts[0], &parts[1]]).unwrap(), dtype);
    }
    if dtype.is_float() {
        // Halves round these to an even neighbour, to an infinity, or to a subnormal number.
        let ties = [1.0 + 2f64.powi(-11), 1.0 + 2f64.powi(-8), 65_520.0, 3e-6];
        let sizes = [&[0.0, 0.5, 1.0, 2.5, 200.0, 7e4, 3e9, 1e19, 1e30, f64::INFINITY, f64::NAN][..], &ties].concat();
        return converted(&Tensor::vector(&Vec::from_iter(sizes.iter().flat_map(|&size| [size, -size]))), dtype);
    }
    let least = i64::MIN >> (64 - 8 * dtype.size());
    let values = [0, 1, -1, 2, -2, 3, 7, -7, 31, 33, 100, least, !least, least + 1, (1 << 39) + 1 - i64::MAX];
    converted(&Tensor::vector(&values), dtype)
}

/// `None` unless `dtype` is a float.
fn integer_of_same_size(dtype: DType) -> Option<DType> {
    [DType::I16, DType::I32, DType::I64].into_iter().find(|integer| dtype.is_float() && integer.size() == dtype.size())
}

#[test]
fn exact_elementwise_ops_on_every_pair_of_edge_values() {
    use Prim::*;
    let compilers = compilers();
    let one = [Neg, Abs, Not, Popcount, Floor, Ceil, Round, Sqrt, Real, Imag]
        .into_iter()
        .chain(NATIVE.map(|to| Convert { to }));
    let two = [Add, Sub, Mul, Div, Rem, Max, Min, Pow, And, Or, Xor, ShiftLeft, ShiftRight, Eq, Ne, Lt, Le, Complex];
    for (prim, arity) in one.map(|prim| (prim, 1)).chain(two.map(|prim| (prim, 2))) {
        let rounds = |dtype: DType| match prim {
            Pow => dtype.is_float() || dtype.is_complex(),
            Abs | Sqrt | Div => dtype.is_complex(),
            _ => false,
        };
        for dtype in NATIVE.into_iter().filter(|&dtype| !rounds(dtype)) {
            let (values, mut builder) = (edge_values(dtype), Builder::new());
            let n = values.len();
            let spread =
                |shape: &[usize]| evaluate(&Broadcast { shape: vec![n, n] }, &[&values.reshaped(shape).unwrap()]);
            let inputs = [spread(&[1, n]).unwrap(), spread(&[n, 1]).unwrap()];
            let operands = [0, 1].map(|_| builder.argument(dtype, &[n, n]));
            // Not every op takes every type.
            let Ok(mut y) = builder.apply(prim.clone(), &operands[..arity]) else { continue };
            if let Some(bits) = integer_of_same_size(builder.dtype(y)) {
                // Bits are compared, but for those of a NaN, and the sign of a zero that `max` or `min` picks.
                let [zero, marker] = [if matches!(prim, Max | Min) { 0f32 } else { -0.0 }, -5.0].map(|number| {
                    builder.splat(&converted(&Tensor::scalar(number), builder.dtype(y)), &[n, n]).unwrap()
                });
                let nan = builder.apply(Ne, &[y, y]).unwrap();
                y = builder.apply(Add, &[y, zero]).unwrap();
                y = builder.apply(Select, &[nan, marker, y]).unwrap();
                y = builder.apply(Bitcast { to: bits }, &[y]).unwrap();
            }
            assert_agree(&compilers, &builder.finish(&[y]), &inputs, &format!("{prim:?} on {dtype}"));
        }
    }
}
