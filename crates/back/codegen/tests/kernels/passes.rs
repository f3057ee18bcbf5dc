//! What the passes do, and must not do.

use tenrace_codegen::Kind::*;
use tenrace_codegen::Ty::*;
use tenrace_codegen::{Builder, Isa, Target, Value, compile};

/// The names of the ops after `pass`, for a function of two pointers and a count.
fn ops_after(pass: &str, build: impl FnOnce(&mut Builder, [Value; 3])) -> String {
    let target = Target::new(Isa::Avx2);
    let mut b = Builder::new("test", &target, &[Ptr; 3]);
    let params = [0, 1, 2].map(|index| b.param(index));
    build(&mut b, params);
    let mut names = Vec::new();
    let mut note = |name: &str, text: String| {
        let ops = text.lines().skip(4).filter_map(|line| line.rsplit("= ").next()?.split_whitespace().next());
        names.extend(ops.filter(|_| name == pass).map(str::to_owned));
    };
    compile(b.finish(None), &target, Some(&mut note)).unwrap();
    names.join(" ")
}

#[test]
fn float_identities_that_lose_a_sign_or_a_nan_are_left_alone() {
    let ops = ops_after("dead-code", |b, [from, to, _]| {
        let (x, zero) = (b.load(F32x, from, 8, true), b.float(0.0));
        let x = b.op(FMul, &[x, zero]);
        let x = b.op(FAdd, &[x, zero]);
        let x = b.op(FSub, &[x, x]);
        b.store(to, x, 8);
    });
    assert_eq!(ops, "Load FMul FAdd FSub Store Return");
}

#[test]
fn index_arithmetic_and_single_loads_fold_into_operands() {
    let ops = ops_after("sink", |b, [from, _, index]| {
        let (three, four) = (b.int(Ptr, 3), b.int(Ptr, 4));
        let index = b.op(Add, &[index, three]);
        let offset = b.op(Mul, &[index, four]);
        let at = b.op(Add, &[from, offset]);
        let (x, two) = (b.load(F32x, at, 8, false), b.float(2.0));
        let x = b.op(FMul, &[x, two]);
        b.store(at, x, 8);
    });
    assert_eq!(ops, "x86.vmulps x86.store_vector Return");
}

#[test]
fn only_stable_loads_are_shared_and_hoisted() {
    let ops = ops_after("hoist", |b, [from, to, _]| {
        let (start, end) = (b.int(Ptr, 0), b.int(Ptr, 9));
        let open = b.open_loop(start, end, 1, &[]);
        let [x, y] = [(); 2].map(|()| b.load_splat(F32x, from, true));
        let [z, w] = [(); 2].map(|()| b.load(F32x, to, 8, false));
        let product = b.op(FMul, &[x, y]);
        let sum = b.op(Fma, &[z, w, product]);
        b.store(to, sum, 8);
        b.close_loop(open, &[]);
    });
    assert_eq!(ops, "LoadSplat FMul Loop Phi Load Load Fma Store Add LtS Test Repeat Phi Return");
}

#[test]
fn a_store_dies_only_if_it_is_covered_before_any_read() {
    let ops = ops_after("dead-code", |b, [from, to, _]| {
        let one = b.float(1.0);
        b.store(to, one, 4);
        b.store(to, one, 8);
        let x = b.load(F32x, from, 8, false);
        b.store(to, one, 8);
        b.store(to, x, 3);
    });
    assert_eq!(ops, "Store Load Store Store Return");
}

#[test]
fn constant_conditions_and_single_trips_leave_no_branch() {
    let ops = ops_after("dead-code", |b, [_, to, _]| {
        let (zero, five, one) = (b.int(Ptr, 0), b.int(Ptr, 5), b.float(1.0));
        for (start, end) in [(five, zero), (zero, five)] {
            let open = b.open_loop(start, end, 8, &[]);
            b.store(to, one, 8);
            b.close_loop(open, &[]);
        }
    });
    assert_eq!(ops, "Store Return");
}
