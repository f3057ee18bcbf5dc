//! Ops whose edge cases chance would seldom find.

use tenrace_codegen::Kind::*;
use tenrace_codegen::Ty::*;
use tenrace_codegen::{Builder, Feature, Isa, Target, Width, compile};

use crate::run::{agree, targets};

#[test]
fn division_by_constants_is_exact() {
    // Split into words, each division is many ops.
    let step = if cfg!(target_pointer_width = "32") { 15 } else { 1 };
    let edges =
        (1..63).step_by(step).flat_map(|k| [(1i64 << k) - 1, 1 << k, (1 << k) + 1]).chain([5, 6, 10, 641, i64::MAX]);
    let numbers: Vec<i64> = edges.flat_map(|n| [n, -n]).chain([i64::MIN]).collect();
    let target = targets().next().unwrap();
    for &divisor in numbers.iter().filter(|&&divisor| divisor != -1) {
        let mut b = Builder::new("divide", &target, &[Ptr]);
        let near =
            [divisor.wrapping_mul(i64::MAX / divisor), (u64::MAX - u64::MAX % divisor as u64) as i64, divisor, 0];
        let dividends =
            near.into_iter().flat_map(|n| [n.wrapping_sub(1), n, n.wrapping_neg()]).chain([i64::MIN, i64::MAX]);
        let mut memory: Vec<u8> = dividends.flat_map(|n| [n; 4]).flat_map(i64::to_le_bytes).collect();
        for (index, kind) in [DivS, DivU, RemS, RemU].into_iter().cycle().take(memory.len() / 8).enumerate() {
            let (offset, divisor) = (b.int(Ptr, 8 * index as i64), b.int(I64, divisor));
            let at = b.op(Add, &[b.param(0), offset]);
            let dividend = b.load_int(I64, at, Width::B64, true, false);
            let result = b.op(kind, &[dividend, divisor]);
            b.store_int(at, result, Width::B64);
        }
        let zero = b.int(I64, 0);
        let function = b.finish(Some(zero));
        agree(&function, &target, &mut memory, &[]);
        let division = if target.isa == Isa::Armv7 { "sbcs" } else { "div" };
        assert_eq!(compile(function, &target, None).unwrap().disassemble().contains(division), divisor < 0);
    }
}

#[test]
fn partial_vectors_touch_nothing_past_their_end() {
    crate::run::with_guard_page(|memory| {
        let fitting = targets().filter(|target| target.pointer_bytes() == size_of::<usize>());
        for (target, count) in fitting.flat_map(|target| (1..=target.lanes).map(move |count| (target.clone(), count))) {
            memory.iter_mut().enumerate().for_each(|(index, byte)| *byte = (index * 37) as u8);
            let mut b = Builder::new("edge", &target, &[Ptr]);
            let [words, bytes, second] = [memory.len() - 4 * count, memory.len() - count, 64].map(|offset| {
                let offset = b.int(Ptr, offset as i64);
                b.op(Add, &[b.param(0), offset])
            });
            let loaded = [b.load(I32x, words, count, false), b.load_bytes(bytes, count, count % 2 == 0, false)];
            b.store(b.param(0), loaded[0], target.lanes);
            b.store(second, loaded[1], target.lanes);
            b.store(words, loaded[1], count);
            b.store_bytes(bytes, loaded[0], count);
            for ty in [I16x, F64x].into_iter().filter(|&ty| ty != F64x || target.has_doubles()) {
                let offset = b.int(Ptr, (memory.len() - ty.lane_bytes() * count) as i64);
                let at = b.op(Add, &[b.param(0), offset]);
                let last = b.load(ty, at, count, false);
                b.store(second, last, count);
                b.store(at, last, count);
            }
            let zero = b.int(I64, 0);
            agree(&b.finish(Some(zero)), &target, memory, &[]);
            assert!(memory[4 * count..4 * target.lanes].iter().all(|&byte| byte == 0));
        }
    });
}

#[test]
fn a_value_that_escapes_its_loop_is_an_error() {
    let target = targets().next().unwrap();
    let mut b = Builder::new("escape", &target, &[Ptr, Ptr]);
    let open = b.open_loop(b.param(0), b.param(1), 1, &[]);
    let index = open.index;
    b.close_loop(open, &[]);
    let error = compile(b.finish(Some(index)), &target, None).unwrap_err().to_string();
    assert!(error.starts_with("kernel escape: `Return v") && error.contains("outside the loop"), "{error}");
}

#[test]
fn products_of_narrow_integers_do_not_saturate() {
    let mut rng = fastrand::Rng::with_seed(0);
    for target in targets().flat_map(|target| [target.clone(), target.with([Feature::DotProducts])]) {
        let has_dot_products = target.has(Feature::DotProducts);
        if has_dot_products && target.isa == Isa::Armv7 {
            continue;
        }
        let mut b = Builder::new("dots", &target, &[Ptr]);
        let [x, y, sum] = [0, 64, 128].map(|offset| {
            let offset = b.int(Ptr, offset);
            let at = b.op(Add, &[b.param(0), offset]);
            b.load(I32x, at, target.lanes, false)
        });
        let sum = b.op(if has_dot_products { DotQuads } else { DotPairs }, &[x, y, sum]);
        let mut sum = b.op(DotPairs, &[x, y, sum]);
        if target.signed_dot_products() {
            sum = b.op(DotSignedQuads, &[x, y, sum]);
        }
        let shuffled = b.op(Permute, &[y, sum]);
        b.store(b.param(0), shuffled, target.lanes);
        let zero = b.int(I64, 0);
        let function = b.finish(Some(zero));
        for _ in 0..20 {
            let mut memory: Vec<u8> = (0..192).map(|_| [0, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..5)]).collect();
            agree(&function, &target, &mut memory, &[]);
        }
    }
}

#[test]
fn any_lane_can_be_a_factor() {
    for (target, lane) in targets().flat_map(|target| [0, 1, 2, 3, 6].map(|lane| (target.clone(), lane))) {
        let mut b = Builder::new("by_lane", &target, &[Ptr]);
        let [first, second] = [0, 64].map(|offset| {
            let offset = b.int(Ptr, offset);
            b.op(Add, &[b.param(0), offset])
        });
        let (words, floats) = (b.load(I32x, first, target.lanes, false), b.load(F32x, second, target.lanes, false));
        let (lane, backwards) = (b.int(I32x, lane), b.lane_constants(&Vec::from_iter((0..target.lanes as i32).rev())));
        let (element, mut reversed) = (b.op(Permute, &[lane, words]), b.op(Permute, &[backwards, words]));
        let factor = b.cast(F32x, element);
        let sum = b.op(Fma, &[floats, factor, floats]);
        if target.signed_dot_products() {
            reversed = b.op(DotSignedQuads, &[words, element, reversed]);
        }
        b.store(first, reversed, target.lanes);
        b.store(second, sum, target.lanes);
        let (zero, mut memory) = (b.int(I64, 0), Vec::from_iter((0..32).flat_map(|n| (n as f32 / 7.0).to_le_bytes())));
        agree(&b.finish(Some(zero)), &target, &mut memory, &[]);
    }
}

#[test]
fn pairs_of_bfloat16_are_multiplied_and_added() {
    for isa in [Isa::Avx512, Isa::Arm64] {
        let target = Target::new(isa).with([Feature::Bfloat16]);
        let mut b = Builder::new("bfloats", &target, &[Ptr]);
        let [x, y, sum] = [(I32x, 0), (I32x, 64), (F32x, 128)].map(|(ty, offset)| {
            let offset = b.int(Ptr, offset);
            let at = b.op(Add, &[b.param(0), offset]);
            b.load(ty, at, target.lanes, false)
        });
        let sum = b.op(DotBfloats, &[x, y, sum]);
        let lane = b.int(I32x, 3);
        let element = b.op(Permute, &[lane, x]);
        let sum = b.op(DotBfloats, &[element, y, sum]);
        b.store(b.param(0), sum, target.lanes);
        let zero = b.int(I64, 0);
        // Small whole numbers, so that no sum rounds.
        let pairs = (0..64).flat_map(|n| (((n % 23 - 9) as f32).to_bits() >> 16).to_le_bytes().into_iter().take(2));
        let mut memory = Vec::from_iter(pairs.chain((0..16).flat_map(|n| (n as f32).to_le_bytes())));
        agree(&b.finish(Some(zero)), &target, &mut memory, &[]);
        let first = f32::from_le_bytes(memory[..4].try_into().unwrap());
        assert!(
            target.pointer_bytes() != size_of::<usize>() || first == -9.0 * 0.0 - 8.0 * 1.0 - 3.0 * 0.0 - 2.0 * 1.0
        );
    }
}
