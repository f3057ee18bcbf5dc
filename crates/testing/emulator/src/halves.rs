//! Instructions that move or convert 16-bit values.

use half::f16;
use iced_x86::{Instruction, Mnemonic, OpKind};

use crate::vector::{byte, lanes};
use crate::{Cpu, Vector};

fn half(vector: &Vector, index: usize) -> u16 {
    (vector[index / 2] >> (index % 2 * 16)) as u16
}

fn halves(half: impl Fn(usize) -> u16) -> Vector {
    lanes(|n| u32::from(half(2 * n)) | u32::from(half(2 * n + 1)) << 16)
}

impl Cpu {
    /// Runs the instruction if it is one of these, and says whether it was.
    pub(crate) fn on_halves(&mut self, i: &Instruction) -> bool {
        use Mnemonic::*;
        let operand = |index: u32| self.lanes(i, index, !0);
        let imm = usize::from(i.immediate8());
        let is_enabled = |n: usize| n < 16 && self.enabled(i) >> n & 1 == 1;
        let result = match i.mnemonic() {
            Vpextrw => {
                self.write(i, 0, half(&operand(1), imm).into());
                return true;
            }
            Vmovdqu16 if i.op0_kind() == OpKind::Memory => {
                let (at, source) = (self.address(i), operand(1));
                for n in Vec::from_iter((0..16).filter(|&n| is_enabled(n))) {
                    self.memory.write(at + 2 * n as u64, 2, half(&source, n).into());
                }
                return true;
            }
            Vmovdqu16 => {
                halves(|n| if is_enabled(n) { self.memory.read(self.address(i) + 2 * n as u64, 2) as u16 } else { 0 })
            }
            Vpinsrw => halves(|n| if n == imm { self.read(i, 2) as u16 } else { half(&operand(1), n) }),
            Vpmovsxwd => lanes(|n| half(&operand(1), n) as i16 as u32),
            Vpmovzxwd => lanes(|n| half(&operand(1), n).into()),
            Vpmovsxbw => halves(|n| byte(&operand(1), n) as i8 as u16),
            Vpmovdw => halves(|n| operand(1)[n % 16] as u16),
            Vcvtph2ps => lanes(|n| f16::from_bits(half(&operand(1), n)).to_f32().to_bits()),
            Vcvtps2ph if imm == 0 => halves(|n| f16::from_f32(f32::from_bits(operand(1)[n % 16])).to_bits()),
            _ => return false,
        };
        self.write_lanes(i, result, !0);
        true
    }
}
