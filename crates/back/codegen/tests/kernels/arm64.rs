//! What only 64-bit ARM has: two ways to update memory atomically, and frames beyond the reach of an offset.

use tenrace_codegen::Kind::*;
use tenrace_codegen::Ty::*;
use tenrace_codegen::{Builder, Feature, Isa, Target, Width, compile};

use crate::run::{agree, targets};

fn arm64() -> impl Iterator<Item = Target> {
    targets().filter(|target| target.isa == Isa::Arm64)
}

#[test]
fn atomics_are_exclusive_loops_only_without_lse() {
    let widths = [Width::B8, Width::B16, Width::B32, Width::B64];
    for (target, width) in arm64().flat_map(|target| widths.map(|width| (target.clone(), width))) {
        let mut b = Builder::new("atomics", &target, &[Ptr, I64, I64]);
        let (start, seven) = ([0, 1, 2].map(|index| b.param(index)), b.int(Ptr, 7));
        let ([unaligned, x, y], mask) = (start, b.int(Ptr, -8));
        let at = b.op(Add, &[unaligned, seven]);
        let at = b.op(And, &[at, mask]);
        b.atomic_store(at, x, width);
        b.pause();
        let swaps = [b.atomic_cas(at, y, x, width), b.atomic_cas(at, x, y, width)];
        let updates = [b.atomic_add(at, x, width), b.atomic_and(at, y, width), b.atomic_or(at, x, width)];
        let digest = swaps.into_iter().chain(updates).fold(x, |digest, old| {
            let scaled = b.op(Mul, &[digest, x]);
            b.op(Add, &[scaled, old])
        });
        let function = b.finish(Some(digest));
        agree(&function, &target, &mut [0xa5; 24], &[0x8182_8384_8586_8789, 0xf1e2_d3c4_b5a6_97f8]);
        let code = compile(function, &target, None).unwrap().disassemble();
        assert_eq!(code.matches("ldaxr").count(), if target.has(Feature::Lse) { 0 } else { 5 }, "{code}");
    }
}

#[test]
fn a_frame_may_be_larger_than_any_offset() {
    let target = Target::new(Isa::Arm64);
    let mut b = Builder::new("frame", &target, &[Ptr]);
    let mut latest = b.load(I32x, b.param(0), 4, false);
    let step = b.lane_constants(&[1, 2, 3, 4]);
    let values = Vec::from_iter((0..4200).map(|_| {
        latest = b.op(Add, &[latest, step]);
        latest
    }));
    let total = values.into_iter().rev().fold(latest, |total, value| b.op(Sub, &[value, total]));
    b.store(b.param(0), total, 4);
    let zero = b.int(I64, 0);
    let function = b.finish(Some(zero));
    agree(&function, &target, &mut [3; 16], &[]);
    assert!(compile(function, &target, None).unwrap().disassemble().contains("[sp, x16"));
}

#[test]
fn a_splat_from_a_bare_address_is_one_load() {
    let target = Target::new(Isa::Arm64);
    let mut b = Builder::new("splat", &target, &[Ptr]);
    let (spread, zero) = (b.load_splat(I32x, b.param(0), false), b.int(I64, 0));
    b.store(b.param(0), spread, 4);
    let function = b.finish(Some(zero));
    agree(&function, &target, &mut std::array::from_fn::<u8, 16, _>(|index| index as u8), &[]);
    assert!(compile(function, &target, None).unwrap().disassemble().contains("ld1r"));
}
