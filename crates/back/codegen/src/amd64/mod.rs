//! The x86-64 back end, for AVX2 and AVX-512 under the System V calling convention.

mod assemble;
mod disassemble;
mod encode;
mod layout;
mod lower;
mod windows;

use crate::allocate::{Class, Constraints, Convention, Form, Machine, Reg, RegSet, allocate, only};
use crate::{Code, Error, Function, Isa, Target, Ty};
pub(crate) use disassemble::{disassemble, report};
use encode::{Scheme, Size, Source, Template};
pub(crate) use lower::select;
pub use windows::windows_entry;

// General registers have their hardware numbers. Vector registers follow them, and then mask registers.
const RAX: Reg = 0;
const RCX: Reg = 1;
const RDX: Reg = 2;
const RSP: Reg = 4;
const RSI: Reg = 6;
const RDI: Reg = 7;
const R8: Reg = 8;
const R9: Reg = 9;
const FIRST_VECTOR: Reg = 16;
const FIRST_MASK: Reg = 48;
/// `rbx`, `rbp` and `r12` to `r15`.
const CALLEE_SAVED: RegSet = 0xf028;
/// The callee, and then the arguments.
const CALL_OPERANDS: &[Reg] = &[RAX, RDI, RSI, RDX, RCX, R8, R9];

/// Division and wide multiplication leave their two halves in `rax` and `rdx`.
const LOW_HALF: Convention =
    Convention { operands: &[RAX, RCX], result: RAX, clobbers: only(RAX) | only(RCX) | only(RDX) };
const HIGH_HALF: Convention = Convention { result: RDX, ..LOW_HALF };
/// `cmpxchg` compares with `rax`, and leaves there what it found. The address is in `rcx`.
const EXCHANGE: Convention = Convention { operands: &[RCX, RAX, RDX], ..LOW_HALF };
/// A loop around `cmpxchg` makes the new value in `rdx`, from the operand in `rsi`.
const UPDATE: Convention = Convention { operands: &[RCX, RSI], result: RAX, clobbers: LOW_HALF.clobbers | only(RSI) };

include!(concat!(env!("OUT_DIR"), "/amd64.rs"));

/// The number that an instruction gives `reg`.
fn hardware(reg: Reg) -> u8 {
    match reg {
        FIRST_MASK.. => reg - FIRST_MASK,
        FIRST_VECTOR.. => reg - FIRST_VECTOR,
        _ => reg,
    }
}

fn machine(isa: Isa) -> Machine {
    let general = 0xffff & !only(RSP);
    let (allocatable, mask_class, constraints) = match isa {
        Isa::Avx2 => ([general, 0xffff << FIRST_VECTOR, 0], Class::Vector, AVX2_CONSTRAINTS),
        // `k0` cannot act as a mask.
        _ => ([general, 0xffff_ffff << FIRST_VECTOR, 0xfe << FIRST_MASK], Class::Predicate, AVX512_CONSTRAINTS),
    };
    Machine {
        allocatable,
        mask_class,
        parameters: &CALL_OPERANDS[1..],
        call: Convention { operands: CALL_OPERANDS, result: RAX, clobbers: !CALLEE_SAVED },
        exit: Convention { operands: &[RAX], result: RAX, clobbers: only(RAX) },
        constraints,
    }
}

/// Allocates registers for a lowered function, and encodes it.
pub(crate) fn generate(function: &Function, target: &Target) -> Result<Code, Error> {
    let machine = machine(target.isa);
    let allocation = allocate(function, &machine)?;
    Ok(assemble::assemble(function, target.isa, &machine, &allocation))
}
