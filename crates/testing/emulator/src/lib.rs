//! Internal to tenrace: runs generated x86-64 code in tests, on hosts that lack its instructions.
//!
//! It knows only the instructions that `tenrace-codegen` emits, as a third party's decoder reads them, and panics at
//! any other. The code generator's tests run the same AVX2 code here and on the processor, which checks the emulator.

mod doubles;
mod halves;
mod memory;
mod scalar;
mod vector;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

use memory::Memory;

const RSP: usize = 4;
const ARGUMENTS: [usize; 6] = [7, 6, 2, 1, 8, 9];
const CALLEE_SAVED: [usize; 6] = [3, 5, 12, 13, 14, 15];
/// What a register holds when the calling convention promises nothing.
const JUNK: u64 = 0xdead_beef_7fc1_2345;
const STACK_WORDS: usize = 1 << 17;

type Vector = [u32; 16];

struct Cpu {
    general: [u64; 16],
    vectors: [Vector; 32],
    masks: [u16; 8],
    /// The operands of the last comparison, unless something has changed the flags since.
    compared: Option<(u64, u64)>,
    memory: Memory,
}

/// Calls the function at the start of `code` with up to six arguments, and gives its result. It works on the memory of
/// this process, with a stack of 1 MiB. Atomic instructions are not atomic here.
///
/// # Safety
///
/// It must be safe to call the code natively with these arguments, and no other thread may use what it writes.
#[allow(unsafe_code)]
pub unsafe fn run(code: &[u8], args: &[u64]) -> u64 {
    // SAFETY: the caller vouches for the code's accesses and calls; its stack is ours.
    let memory = unsafe { Memory::trusting() };
    let mut stack = Vec::<u64>::with_capacity(STACK_WORDS);
    // As after a call: 8 bytes below a multiple of 16.
    let top = (stack.spare_capacity_mut().as_mut_ptr_range().end as u64 & !15) - 8;
    let general = std::array::from_fn(|index| JUNK + index as u64);
    let mut cpu = Cpu { general, vectors: [[JUNK as u32; 16]; 32], masks: [JUNK as u16; 8], compared: None, memory };
    cpu.general[RSP] = top;
    ARGUMENTS.iter().zip(args).for_each(|(&reg, &arg)| cpu.general[reg] = arg);

    let start = code.as_ptr() as u64;
    let (mut decoded, mut ip) = (vec![None; code.len()], start);
    loop {
        let offset = (ip - start) as usize;
        let decode = || Decoder::with_ip(64, &code[offset..], ip, DecoderOptions::NONE).decode();
        let instruction: &Instruction = decoded[offset].get_or_insert_with(decode);
        ip = instruction.next_ip();
        match instruction.mnemonic() {
            Mnemonic::Ret => break,
            Mnemonic::Call => cpu.call(instruction),
            _ if instruction.op0_kind() == OpKind::NearBranch64 => {
                ip = if cpu.holds(instruction.condition_code()) { instruction.near_branch64() } else { ip };
            }
            _ if cpu.scalar(instruction) || cpu.on_doubles(instruction) || cpu.on_halves(instruction) => {}
            _ => cpu.vector(instruction),
        }
    }
    assert_eq!(cpu.general[RSP], top, "the stack pointer is not restored");
    assert!(CALLEE_SAVED.iter().all(|&reg| cpu.general[reg] == general[reg]), "a saved register is not restored");
    cpu.general[0]
}

impl Cpu {
    /// Calls a native function, and then spoils every register that it might have.
    fn call(&mut self, instruction: &Instruction) {
        assert_eq!(self.general[RSP] % 16, 0, "the stack is not aligned at a call");
        let result = self.memory.call(self.read(instruction, 0), ARGUMENTS.map(|reg| self.general[reg]));
        (0..16).filter(|reg| *reg != RSP && !CALLEE_SAVED.contains(reg)).for_each(|reg| self.general[reg] = JUNK);
        (self.general[0], self.compared) = (result, None);
        (self.vectors, self.masks) = ([[JUNK as u32; 16]; 32], [JUNK as u16; 8]);
    }
}
