//! Instructions on vector registers, as 32-bit lanes.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use libm::fmaf;

use crate::{Cpu, Vector};

pub(crate) fn byte(vector: &Vector, index: usize) -> u8 {
    vector[index / 4].to_le_bytes()[index % 4]
}

pub(crate) fn lanes(lane: impl FnMut(usize) -> u32) -> Vector {
    std::array::from_fn(lane)
}

/// The result of an instruction whose lanes are independent. `old` is from its destination.
fn lanewise(i: &Instruction, old: u32, a: u32, b: u32) -> u32 {
    use Mnemonic::*;
    let [w, x, y] = [old, a, b].map(f32::from_bits);
    let (sa, sb, imm) = (a as i32, b as i32, u32::from(i.immediate8()));
    let truth = |holds: bool| u32::from(holds).wrapping_neg();
    let narrow = |x: f32| if (-2147483648.0..2147483648.0).contains(&x) { x as i32 as u32 } else { 1 << 31 };
    let by_halves = |half: &dyn Fn(u32) -> u16| u32::from(half(0)) | u32::from(half(16)) << 16;
    match (i.mnemonic(), imm) {
        (Vmovups, _) => b,
        (Vaddps, _) => (x + y).to_bits(),
        (Vsubps, _) => (x - y).to_bits(),
        (Vmulps, _) => (x * y).to_bits(),
        (Vdivps, _) => (x / y).to_bits(),
        (Vsqrtps, _) => y.sqrt().to_bits(),
        (Vminps, _) => [b, a][usize::from(x < y)],
        (Vmaxps, _) => [b, a][usize::from(x > y)],
        (Vroundps | Vrndscaleps, 8) => y.round_ties_even().to_bits(),
        (Vroundps | Vrndscaleps, 9) => y.floor().to_bits(),
        (Vroundps | Vrndscaleps, 10) => y.ceil().to_bits(),
        (Vroundps | Vrndscaleps, 11) => y.trunc().to_bits(),
        (Vfmadd132ps, _) => fmaf(w, y, x).to_bits(),
        (Vfmadd213ps, _) => fmaf(x, w, y).to_bits(),
        (Vfmadd231ps, _) => fmaf(x, y, w).to_bits(),
        (Vfnmadd132ps, _) => fmaf(-w, y, x).to_bits(),
        (Vfnmadd213ps, _) => fmaf(-x, w, y).to_bits(),
        (Vfnmadd231ps, _) => fmaf(-x, y, w).to_bits(),
        (Vandps, _) => a & b,
        (Vorps, _) => a | b,
        (Vxorps, _) => a ^ b,
        (Vpaddd, _) => a.wrapping_add(b),
        (Vpsubd, _) => a.wrapping_sub(b),
        (Vpmulld, _) => a.wrapping_mul(b),
        (Vpmaddwd | Vpdpwssd, _) => {
            let products = [0, 16].map(|bit| (i32::from((a >> bit) as i16) * i32::from((b >> bit) as i16)) as u32);
            products.into_iter().fold(if i.mnemonic() == Vpdpwssd { old } else { 0 }, u32::wrapping_add)
        }
        (Vpdpbusd, _) => {
            let products = [0, 8, 16, 24].map(|bit| (i32::from((a >> bit) as u8) * i32::from((b >> bit) as i8)) as u32);
            products.into_iter().fold(old, u32::wrapping_add)
        }
        (Vpmaddubsw, _) => by_halves(&|bit| {
            let products = [bit, bit + 8].map(|bit| i16::from((a >> bit) as u8) * i16::from((b >> bit) as i8));
            products[0].saturating_add(products[1]) as u16
        }),
        (Vpaddw, _) => by_halves(&|bit| ((a >> bit) as u16).wrapping_add((b >> bit) as u16)),
        (Vdpbf16ps, _) => {
            let flush = |x: f32| if x.is_subnormal() { 0f32.copysign(x) } else { x };
            let half = |word: u32, bit: u32| flush(f32::from_bits(word >> bit << 16));
            [16, 0].into_iter().fold(flush(w), |sum, bit| flush(fmaf(half(a, bit), half(b, bit), sum))).to_bits()
        }
        (Vpminsd, _) => sa.min(sb) as u32,
        (Vpmaxsd, _) => sa.max(sb) as u32,
        (Vpminud, _) => a.min(b),
        (Vpsllvd, _) => a.unbounded_shl(b),
        (Vpsrlvd, _) => a.unbounded_shr(b),
        (Vpsravd, _) => sa.unbounded_shr(b) as u32,
        (Vpslld, _) => b.unbounded_shl(imm),
        (Vpsrld, _) => b.unbounded_shr(imm),
        (Vpsrad, _) => sb.unbounded_shr(imm) as u32,
        (Vcvtdq2ps, _) => (sb as f32).to_bits(),
        (Vcvtps2dq, _) => narrow(y.round_ties_even()),
        (Vcvttps2dq, _) => narrow(y),
        (Vcmpps, 0x00) => truth(x == y),
        (Vcmpps, 0x04) => truth(x != y),
        (Vcmpps, 0x11) => truth(x < y),
        (Vcmpps, 0x12) => truth(x <= y),
        (Vpcmpeqd, _) => truth(a == b),
        (Vpcmpgtd, _) => truth(sa > sb),
        (Vpcmpd, 2) => truth(sa <= sb),
        (Vpcmpd, 4) => truth(a != b),
        (Vpcmpud, 1) => truth(a < b),
        (Vpcmpud, 2) => truth(a <= b),
        (other, _) => panic!("{other:?} (immediate {imm}) is not emulated"),
    }
}

impl Cpu {
    /// The lanes that the instruction's mask lets through.
    pub(crate) fn enabled(&self, i: &Instruction) -> u16 {
        if i.op_mask() == Register::None { !0 } else { self.masks[i.op_mask().number()] }
    }

    /// The sign bits of the lanes of a register.
    fn signs(&self, register: Register) -> u16 {
        self.vectors[register.number()][..register.size() / 4]
            .iter()
            .rfold(0, |bits, lane| bits << 1 | (lane >> 31) as u16)
    }

    /// An operand as lanes, with zeros after its end. Memory is read only for the lanes in `enabled`.
    pub(crate) fn lanes(&self, i: &Instruction, operand: u32, enabled: u16) -> Vector {
        let register = i.op_register(operand);
        match i.op_kind(operand) {
            OpKind::Register if register.is_vector_register() => {
                lanes(|n| if n < register.size() / 4 { self.vectors[register.number()][n] } else { 0 })
            }
            OpKind::Memory if i.is_broadcast() => [self.memory.read(self.address(i), 4) as u32; 16],
            OpKind::Memory => {
                let (at, count) = (self.address(i), i.memory_size().size() / 4);
                lanes(|n| {
                    if n < count && enabled >> n & 1 == 1 { self.memory.read(at + 4 * n as u64, 4) as u32 } else { 0 }
                })
            }
            _ => lanes(|n| if n == 0 { self.read(i, operand) as u32 } else { 0 }),
        }
    }

    /// Writes the first operand, in the lanes of `enabled`.
    pub(crate) fn write_lanes(&mut self, i: &Instruction, result: Vector, enabled: u16) {
        let (register, on) = (i.op0_register(), |n: usize| enabled >> n & 1 == 1);
        if i.op0_kind() == OpKind::Memory {
            for n in (0..i.memory_size().size() / 4).filter(|&n| on(n)) {
                self.memory.write(self.address(i) + 4 * n as u64, 4, result[n].into());
            }
        } else if register.is_k() {
            let bits = result[..i.op1_register().size() / 4].iter().rfold(0, |bits, lane| bits << 1 | *lane as u16 & 1);
            self.masks[register.number()] = bits & enabled;
        } else if register.is_gpr() {
            self.write(i, 0, result[0].into());
        } else {
            let old = if i.zeroing_masking() { [0; 16] } else { self.vectors[register.number()] };
            let merged = |n: usize| if on(n) { result[n] } else { old[n] };
            self.vectors[register.number()] = lanes(|n| if n < register.size() / 4 { merged(n) } else { 0 });
        }
    }

    pub(crate) fn vector(&mut self, i: &Instruction) {
        use Mnemonic::*;
        let (mut enabled, imm) = (self.enabled(i), usize::from(i.immediate8()));
        let operand = |index: u32| self.lanes(i, index, enabled);
        let width = i.op0_register().size() / 4;
        let result = match i.mnemonic() {
            Vzeroupper => return self.vectors[..16].iter_mut().for_each(|vector| vector[4..].fill(0)),
            Vmovmskps => return self.write(i, 0, self.signs(i.op1_register()).into()),
            Vpextrb => return self.write(i, 0, byte(&operand(1), imm).into()),
            Vcvttss2si => {
                let x = f32::from_bits(operand(1)[0]);
                let fits = (i64::MIN as f32..-(i64::MIN as f32)).contains(&x);
                return self.write(i, 0, if fits { x as i64 } else { i64::MIN } as u64);
            }
            Vpmovdb => {
                let (at, source) = (self.address(i), operand(1));
                let stored = (0..i.memory_size().size()).filter(|n| enabled >> n & 1 == 1);
                return stored.for_each(|n| self.memory.write(at + n as u64, 1, source[n].into()));
            }
            Vgatherdps => return self.gather(i),
            Vmovss | Vmovq | Vmovd => operand(1),
            Vbroadcastss | Vpbroadcastd => [operand(1)[0]; 16],
            Vmaskmovps => self.lanes(i, 2, self.signs(i.op1_register())),
            Vextractps => [operand(1)[imm]; 16],
            Vextractf128 | Vextractf32x8 => lanes(|n| operand(1)[width * imm + n % width]),
            Vinsertf128 | Vinsertf32x8 if imm == 1 => {
                lanes(|n| if n < width / 2 { operand(1)[n] } else { operand(2)[n - width / 2] })
            }
            Vshufps => lanes(|n| operand(1 + n as u32 % 4 / 2)[n & !3 | imm >> (n % 4 * 2) & 3]),
            Vpermilps => lanes(|n| operand(1)[n & !3 | imm >> (n % 4 * 2) & 3]),
            Vpermps => operand(1).map(|index| operand(2)[index as usize % width]),
            Vpshufb => {
                let (source, indices) = (operand(1), operand(2));
                let pick = |n: usize| match byte(&indices, n) {
                    0x80.. => 0,
                    index => byte(&source, n & !15 | usize::from(index & 15)),
                };
                lanes(|n| u32::from_le_bytes(std::array::from_fn(|k| pick(4 * n + k))))
            }
            Vpinsrb => {
                let (mut result, shift) = (operand(1), imm % 4 * 8);
                result[imm / 4] = result[imm / 4] & !(0xff << shift) | u32::from(self.read(i, 2) as u8) << shift;
                result
            }
            Vpmovzxbd | Vpmovsxbd => lanes(|n| {
                let narrow = match i.op1_kind() {
                    _ if n >= width || enabled >> n & 1 == 0 => 0,
                    OpKind::Memory => self.memory.read(self.address(i) + n as u64, 1) as u8,
                    _ => byte(&operand(1), n),
                };
                if i.mnemonic() == Vpmovsxbd { narrow as i8 as u32 } else { narrow.into() }
            }),
            Vcvtsi2ss => {
                let converted = if i.op2_register().is_gpr32() {
                    self.read(i, 2) as i32 as f32
                } else {
                    self.read(i, 2) as i64 as f32
                };
                lanes(|n| if n == 0 { converted.to_bits() } else { operand(1)[n] })
            }
            Vblendvps | Vblendmps => {
                let chosen = if i.mnemonic() == Vblendvps { self.signs(i.op3_register()) } else { enabled };
                let sources = [operand(1), operand(2)];
                enabled = !0;
                lanes(|n| sources[usize::from(chosen >> n & 1)][n])
            }
            _ => {
                let count = (0..i.op_count()).filter(|&n| i.op_kind(n) != OpKind::Immediate8).count() as u32;
                assert!(count >= 2, "{:?} is not emulated", i.mnemonic());
                let (old, a) = if count == 3 { (operand(0), operand(1)) } else { ([0; 16], [0; 16]) };
                let b = operand(count - 1);
                lanes(|n| lanewise(i, old[n], a[n], b[n]))
            }
        };
        self.write_lanes(i, result, enabled);
    }

    /// Loads the lanes of the mask, and clears it.
    fn gather(&mut self, i: &Instruction) {
        let (out, index, mask) = (i.op0_register(), i.memory_index(), i.op2_register());
        assert!(out != index && mask != out && mask != index, "a gather's registers must differ");
        let enabled = if mask == Register::None { self.enabled(i) } else { self.signs(mask) };
        let result = lanes(|n| {
            let offset = i64::from(self.vectors[index.number()][n] as i32) * i64::from(i.memory_index_scale());
            let wanted = n < out.size() / 4 && enabled >> n & 1 == 1;
            if wanted { self.memory.read(self.address(i).wrapping_add_signed(offset), 4) as u32 } else { 0 }
        });
        self.write_lanes(i, result, enabled);
        match mask {
            Register::None => self.masks[i.op_mask().number()] = 0,
            _ => self.vectors[mask.number()] = [0; 16],
        }
    }
}
