//! Lets a Windows program call a compiled function, which follows the System V convention.
//!
//! Windows passes the first argument in `rcx`, not `rdi`. It also expects `rdi`, `rsi` and `xmm6` to `xmm15` to be kept.

use super::assemble::{RET, VZEROUPPER};
use super::encode::{Instruction, Operand};
use super::layout::CodeBuffer;
use super::{RCX, RDI, RSI, RSP};
use crate::{Isa, Kind};

const KEPT_VECTORS: std::ops::Range<u8> = 6..16;
const KEPT_SCALARS: [u8; 2] = [RDI, RSI];
const VECTOR_BYTES: i32 = 32;
/// A slot for each kept register. The stack is then aligned as at any call, since the return address is there too.
const FRAME_BYTES: i32 = 12 * VECTOR_BYTES + 8;
const CALL_RELATIVE: u8 = 0xe8;

/// A function of one argument under the convention of Windows. It passes that on to the compiled function which starts
/// `distance` bytes before it.
pub fn windows_entry(distance: usize) -> Vec<u8> {
    let mut buffer = CodeBuffer::default();
    let emit = |buffer: &mut CodeBuffer, kind, out, operands: &[Operand]| {
        Instruction { kind, form: 0, attrs: &[8], out, temporary: 0, operands }.encode(Isa::Avx2, buffer);
    };
    let vectors = KEPT_VECTORS.map(|reg| (reg, Kind::X86StoreVector, Kind::X86Vmovups));
    let kept = vectors.chain(KEPT_SCALARS.map(|reg| (reg, Kind::X86Store, Kind::X86Mov))).zip(0..);

    emit(&mut buffer, Kind::X86Lea, RSP, &[Operand::at(RSP, -FRAME_BYTES)]);
    for ((reg, store, _), slot) in kept.clone() {
        emit(&mut buffer, store, 0, &[Operand::at(RSP, slot * VECTOR_BYTES), Operand::Reg(reg)]);
    }
    emit(&mut buffer, Kind::X86Mov, RDI, &[Operand::Reg(RCX)]);
    buffer.bytes.push(CALL_RELATIVE);
    let from_next_instruction = distance + buffer.bytes.len() + size_of::<i32>();
    buffer.bytes.extend((-(from_next_instruction as i32)).to_le_bytes());
    for ((reg, _, load), slot) in kept {
        emit(&mut buffer, load, reg, &[Operand::at(RSP, slot * VECTOR_BYTES)]);
    }
    emit(&mut buffer, Kind::X86Lea, RSP, &[Operand::at(RSP, FRAME_BYTES)]);
    buffer.bytes.extend(VZEROUPPER);
    buffer.bytes.push(RET);
    buffer.bytes
}
