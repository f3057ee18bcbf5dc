//! Runs a function in every way that this host can, and compares the outcomes.
#![allow(unsafe_code)]

use tenrace_codegen::{Code, Executable, Feature, Function, Isa, Target, Ty, compile, interpret};

/// Each instruction set without its extensions, and ARM with them too. A 32-bit host leaves out the wider ones.
pub fn targets() -> impl Iterator<Item = Target> {
    let extended = Target::new(Isa::Arm64).with([Feature::DotProducts, Feature::Lse]);
    let all = [Isa::Avx2, Isa::Avx512, Isa::Arm64, Isa::Armv7].into_iter().map(Target::new).chain([extended]);
    all.filter(|target| target.pointer_bytes() <= size_of::<usize>())
}

pub fn is_x86(target: &Target) -> bool {
    matches!(target.isa, Isa::Avx2 | Isa::Avx512)
}

/// The product never picks ARMv7 for its host, but tests run it.
pub fn runs_here(target: &Target) -> bool {
    target.runs_on_host() || (target.isa == Isa::Armv7 && cfg!(target_arch = "arm"))
}

/// What the one function that test kernels call computes.
pub fn hash_of_arguments(args: &[u64]) -> u64 {
    args.iter().fold(0, |sum, &n| sum.wrapping_mul(31).wrapping_add(n))
}

/// The address of that function. In a WebAssembly module it is the first.
pub fn callee(target: &Target) -> i64 {
    #[cfg(target_arch = "x86_64")]
    extern "sysv64" fn native(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> u64 {
        hash_of_arguments(&[a, b, c, d, e, f])
    }
    #[cfg(not(target_arch = "x86_64"))]
    extern "C" fn native(a: u64, b: usize, c: u64, d: usize, e: usize, f: u64) -> u64 {
        hash_of_arguments(&[a, b as u64, c, d as u64, e as u64, f])
    }
    if target.isa == Isa::Wasm32 { 0 } else { native as *const () as i64 }
}

/// The function takes the address of `memory` and then `args`. Leaves the outcome in `memory`, and gives the result.
pub fn agree(function: &Function, target: &Target, memory: &mut [u8], args: &[u64]) -> u64 {
    let code = compile(function.clone(), target, None).unwrap_or_else(|error| panic!("{error}\n{function}"));
    agree_with(function, &code, target, memory, args)
}

/// The same, for a function that is already compiled.
pub fn agree_with(function: &Function, code: &Code, target: &Target, memory: &mut [u8], args: &[u64]) -> u64 {
    // The interpreter takes real addresses, which a narrower `Ptr` cannot hold.
    if target.pointer_bytes() != size_of::<usize>() {
        return 0;
    }
    let before = memory.to_vec();
    let all_args = |memory: &mut [u8]| -> [u64; 6] {
        std::array::from_fn(|n| if n == 0 { memory.as_mut_ptr() as u64 } else { args.get(n - 1).copied().unwrap_or(0) })
    };
    let call = |args: &[u64]| {
        let word = |index: usize| args[index] as usize as u64;
        hash_of_arguments(&[args[1], word(2), args[3], word(4), word(5), args[6]])
    };
    let expected = interpret(function, &all_args(memory), memory, call).unwrap();
    let after = memory.to_vec();
    let mut check = |how: &str, run: &dyn Fn([u64; 6]) -> u64| {
        memory.copy_from_slice(&before);
        let result = run(all_args(memory));
        let difference = memory.iter().zip(&after).position(|(a, b)| a != b);
        assert!(
            result == expected && difference.is_none(),
            "{function}\n{}\n{} on {:?}, {how}: gave {result:#x} for {expected:#x}; memory differs at {difference:?}",
            code.disassemble(),
            function.name(),
            target.isa,
        );
    };
    if is_x86(target) {
        // SAFETY: the interpreter has just shown that the function stays inside `memory`.
        check("emulated", &|args| unsafe { tenrace_emulator::run(code.bytes(), &args) });
    }
    if runs_here(target) {
        check("native", &|args| native(&Executable::new(&[code]).unwrap(), &function.params(), args));
    }
    expected
}

/// Calls the first function of `executable`, which must be safe with these arguments.
#[cfg(target_pointer_width = "64")]
pub fn native(executable: &Executable, _: &[Ty], [a, b, c, d, e, f]: [u64; 6]) -> u64 {
    type Entry = tenrace_codegen::entry_type!(fn(u64, u64, u64, u64, u64, u64) -> u64);
    // SAFETY: the code has at most six parameters, and instructions that this host has.
    unsafe { std::mem::transmute::<*const u8, Entry>(executable.entry(0))(a, b, c, d, e, f) }
}

/// The same under the AAPCS, where an `I64` is two words and starts at an even one.
#[cfg(target_pointer_width = "32")]
pub fn native(executable: &Executable, params: &[Ty], args: [u64; 6]) -> u64 {
    type Entry = extern "C" fn(u64, u64, u64, u64, u64, u64) -> u64;
    let (mut pairs, mut word) = ([0; 6], 0usize);
    for (&ty, arg) in params.iter().zip(args) {
        let (words, bits) = if ty == Ty::I64 { (2, arg) } else { (1, arg & 0xffff_ffff) };
        word = word.next_multiple_of(words);
        pairs[word / 2] |= bits << (word % 2 * 32);
        word += words;
    }
    // SAFETY: as above; six pairs of words cover the places of any six parameters.
    let entry = unsafe { std::mem::transmute::<*const u8, Entry>(executable.entry(0)) };
    entry(pairs[0], pairs[1], pairs[2], pairs[3], pairs[4], pairs[5])
}

/// Gives `test` memory that is followed by a page that faults.
pub fn with_guard_page(test: impl FnOnce(&mut [u8])) {
    const SIZE: usize = 1 << 16;
    let mut mapping = memmap2::MmapMut::map_anon(2 * SIZE).unwrap();
    let (memory, guard) = mapping.split_at_mut(SIZE);
    // SAFETY: these are whole pages of our own mapping, and nothing reads them again.
    unsafe { tenrace_platform::forbid_access(guard.as_mut_ptr(), SIZE) }.unwrap();
    test(&mut memory[SIZE - 256..]);
}
