//! Instructions on vector registers, as lanes of 64 bits. None of them but a blend has a mask.

use iced_x86::{Instruction, Mnemonic, OpKind};
use libm::fma;

use crate::vector::lanes;
use crate::{Cpu, Vector};

fn wide_lane(vector: &Vector, n: usize) -> u64 {
    u64::from(vector[2 * n]) | u64::from(vector[2 * n + 1]) << 32
}

/// The result of an instruction whose lanes are independent. `old` is from its destination.
fn lanewise(i: &Instruction, old: u64, a: u64, b: u64) -> Option<u64> {
    use Mnemonic::*;
    let [w, x, y] = [old, a, b].map(f64::from_bits);
    let imm = u32::from(i.immediate8());
    let truth = |holds: bool| u64::from(holds).wrapping_neg();
    Some(match (i.mnemonic(), imm) {
        (Vaddpd, _) => (x + y).to_bits(),
        (Vsubpd, _) => (x - y).to_bits(),
        (Vmulpd, _) => (x * y).to_bits(),
        (Vdivpd, _) => (x / y).to_bits(),
        (Vsqrtpd, _) => y.sqrt().to_bits(),
        (Vminpd, _) => [b, a][usize::from(x < y)],
        (Vmaxpd, _) => [b, a][usize::from(x > y)],
        (Vroundpd | Vrndscalepd, 8) => y.round_ties_even().to_bits(),
        (Vroundpd | Vrndscalepd, 9) => y.floor().to_bits(),
        (Vroundpd | Vrndscalepd, 10) => y.ceil().to_bits(),
        (Vroundpd | Vrndscalepd, 11) => y.trunc().to_bits(),
        (Vfmadd132pd, _) => fma(w, y, x).to_bits(),
        (Vfmadd213pd, _) => fma(x, w, y).to_bits(),
        (Vfmadd231pd, _) => fma(x, y, w).to_bits(),
        (Vfnmadd132pd, _) => fma(-w, y, x).to_bits(),
        (Vfnmadd213pd, _) => fma(-x, w, y).to_bits(),
        (Vfnmadd231pd, _) => fma(-x, y, w).to_bits(),
        (Vpsllq, _) => b.unbounded_shl(imm),
        (Vpsrlq, _) => b.unbounded_shr(imm),
        (Vcmppd, 0x00) => truth(x == y),
        (Vcmppd, 0x04) => truth(x != y),
        (Vcmppd, 0x11) => truth(x < y),
        (Vcmppd, 0x12) => truth(x <= y),
        _ => return None,
    })
}

/// NaN and what is out of range give the least integer of so many `bits`.
fn truncate(x: f64, bits: u32) -> i64 {
    let least = i64::MIN >> (64 - bits);
    if x.abs() < -(least as f64) { x as i64 } else { least }
}

impl Cpu {
    /// Runs the instruction if it is one of these, and says whether it was.
    pub(crate) fn on_doubles(&mut self, i: &Instruction) -> bool {
        use Mnemonic::*;
        let operand = |index: u32| self.lanes(i, index, !0);
        let double = |index: u32, n: usize| f64::from_bits(wide_lane(&operand(index), n));
        let result: [u64; 8] = match i.mnemonic() {
            Vcvttsd2si => {
                self.write(i, 0, truncate(double(1, 0), 64) as u64);
                return true;
            }
            Vcvtpd2ps | Vcvttpd2dq => {
                let narrow =
                    |x: f64| if i.mnemonic() == Vcvtpd2ps { (x as f32).to_bits() } else { truncate(x, 32) as u32 };
                self.write_lanes(i, lanes(|n| narrow(double(1, n % 8))), !0);
                return true;
            }
            Vbroadcastsd => [wide_lane(&operand(1), 0); 8],
            Vcvtps2pd => std::array::from_fn(|n| f64::from(f32::from_bits(operand(1)[n])).to_bits()),
            Vcvtdq2pd => std::array::from_fn(|n| f64::from(operand(1)[n] as i32).to_bits()),
            Vcvtsi2sd => {
                let converted = (self.read(i, 2) as i64 as f64).to_bits();
                std::array::from_fn(|n| if n == 0 { converted } else { wide_lane(&operand(1), n) })
            }
            Vblendmpd => std::array::from_fn(|n| wide_lane(&operand(1 + u32::from(self.enabled(i) >> n & 1)), n)),
            _ if lanewise(i, 0, 0, 0).is_some() => {
                let count = (0..i.op_count()).filter(|&n| i.op_kind(n) != OpKind::Immediate8).count() as u32;
                let (old, a) = if count == 3 { (operand(0), operand(1)) } else { ([0; 16], [0; 16]) };
                let b = operand(count - 1);
                let lane = |n| lanewise(i, wide_lane(&old, n), wide_lane(&a, n), wide_lane(&b, n));
                std::array::from_fn(|n| lane(n).expect("it is emulated"))
            }
            _ => return false,
        };
        if i.op0_register().is_k() {
            self.masks[i.op0_register().number()] = result.iter().rfold(0, |bits, lane| bits << 1 | *lane as u16 & 1);
        } else {
            self.write_lanes(i, lanes(|n| (result[n / 2] >> (n % 2 * 32)) as u32), !0);
        }
        true
    }
}
