//! Measures how near a generated matrix multiplication comes to this core's peak rate of multiply-adds.
#![allow(unsafe_code)]

use std::time::Instant;

use tenrace_codegen::Kind::{Add, Fma, Mul};
use tenrace_codegen::Ty::{F32x, Ptr};
use tenrace_codegen::{Builder, Error, Executable, Function, Target, Value, compile};

const M: usize = 784;
const N: usize = 256;
const K: usize = 256;
const ROWS: usize = 6;
const UNROLL: usize = 4;
const RUNS: usize = 500;

fn offset(b: &mut Builder, base: Value, floats: usize) -> Value {
    let bytes = b.int(Ptr, 4 * floats as i64);
    b.op(Add, &[base, bytes])
}

fn indexed(b: &mut Builder, base: Value, index: Value, floats: usize) -> Value {
    let stride = b.int(Ptr, 4 * floats as i64);
    let bytes = b.op(Mul, &[index, stride]);
    b.op(Add, &[base, bytes])
}

/// As many multiply-adds as the multiplication has, on registers alone.
fn registers_only(target: &Target) -> Function {
    const CHAINS: usize = 14;
    let mut b = Builder::new("peak", target, &[Ptr; 3]);
    let (x, zeros, out) = (b.load_splat(F32x, b.param(0), true), [b.float(0.0); CHAINS], b.param(2));
    let (start, end) = (b.int(Ptr, 0), b.int(Ptr, (M * N * K / CHAINS / target.lanes) as i64));
    let open = b.open_loop(start, end, 1, &zeros);
    let next: Vec<Value> = open.carried.iter().map(|&sum| b.op(Fma, &[x, x, sum])).collect();
    for (index, sum) in b.close_loop(open, &next).into_iter().enumerate() {
        let at = offset(&mut b, out, index * target.lanes);
        b.store(at, sum, target.lanes);
    }
    b.finish(None)
}

/// `rows` rows of one panel of the product, from `row` on.
fn tile(b: &mut Builder, row: Value, rows: usize, column: Value, vectors: usize) {
    let lanes = b.lanes();
    let (left, panel) = (indexed(b, b.param(0), row, K), indexed(b, b.param(1), column, K));
    let (start, end, zeros) = (b.int(Ptr, 0), b.int(Ptr, K as i64), vec![b.float(0.0); rows * vectors]);
    let open = b.open_loop(start, end, UNROLL as i64, &zeros);
    let (left, panel) = (indexed(b, left, open.index, 1), indexed(b, panel, open.index, vectors * lanes));
    let mut sums = open.carried.clone();
    for k in 0..UNROLL {
        let load = |vector| {
            let at = offset(b, panel, (k * vectors + vector) * lanes);
            b.load(F32x, at, lanes, true)
        };
        let right: Vec<Value> = (0..vectors).map(load).collect();
        for (row, sums) in sums.chunks_mut(vectors).enumerate() {
            let at = offset(b, left, row * K + k);
            let x = b.load_splat(F32x, at, true);
            sums.iter_mut().zip(&right).for_each(|(sum, &y)| *sum = b.op(Fma, &[x, y, *sum]));
        }
    }
    let sums = b.close_loop(open, &sums);
    let out = indexed(b, b.param(2), row, N);
    let out = indexed(b, out, column, 1);
    for (index, sum) in sums.into_iter().enumerate() {
        let at = offset(b, out, index / vectors * N + index % vectors * lanes);
        b.store(at, sum, lanes);
    }
}

/// Multiplies a matrix in rows by one packed into panels that are `vectors` wide.
fn matmul(target: &Target, vectors: usize) -> Function {
    let mut b = Builder::new("matmul", target, &[Ptr; 3]);
    let [zero, whole_rows, columns] = [0, M - M % ROWS, N].map(|n| b.int(Ptr, n as i64));
    let panels = b.open_loop(zero, columns, (vectors * target.lanes) as i64, &[]);
    let tiles = b.open_loop(zero, whole_rows, ROWS as i64, &[]);
    tile(&mut b, tiles.index, ROWS, panels.index, vectors);
    b.close_loop(tiles, &[]);
    tile(&mut b, whole_rows, M % ROWS, panels.index, vectors);
    b.close_loop(panels, &[]);
    b.finish(None)
}

fn measure(target: &Target) -> Result<(), Error> {
    let vectors = target.vector_registers / 8;
    let width = vectors * target.lanes;
    let (peak, product) =
        (compile(registers_only(target), target, None)?, compile(matmul(target, vectors), target, None)?);
    let executable = Executable::new(&[&peak, &product])?;

    let mut memory: Vec<f32> = (0..M * K + K * N + M * N + 16).map(|n| (n % 13) as f32 - 6.0).collect();
    let skip = memory.as_ptr().align_offset(64);
    let (left, rest) = memory[skip..].split_at_mut(M * K);
    let (right, out) = rest.split_at_mut(K * N);
    // The best of many short runs, taken in turn, is what a busy machine disturbs least.
    let mut best = [0f64; 2];
    for index in [0, 1].into_iter().cycle().take(2 * RUNS) {
        type Kernel = tenrace_codegen::entry_type!(fn(*const f32, *const f32, *mut f32));
        let start = Instant::now();
        // SAFETY: both kernels are for this host, take three pointers, and stay inside matrices of these sizes.
        unsafe {
            let kernel = std::mem::transmute::<*const u8, Kernel>(executable.entry(index));
            kernel(left.as_ptr(), right.as_ptr(), out.as_mut_ptr());
        }
        best[index] = best[index].max((2 * M * N * K) as f64 / start.elapsed().as_secs_f64() / 1e9);
    }
    for (m, n) in (0..M).flat_map(|m| (0..N).map(move |n| (m, n))) {
        let expected: f32 = (0..K).map(|k| left[m * K + k] * right[(n / width * K + k) * width + n % width]).sum();
        assert_eq!(out[m * N + n], expected, "row {m}, column {n}");
    }
    let ([peak, rate], name) = (best, target.isa.name());
    println!(
        "{name}: peak {peak:.1} GFLOP/s; {M}x{N}x{K} in {ROWS}x{width} tiles {rate:.1}, {:.1}%",
        100.0 * rate / peak
    );
    println!("{name}: {:?}", product.inner_loops()[0]);
    Ok(())
}

fn main() -> Result<(), Error> {
    Target::all_on_host().iter().try_for_each(measure)
}
