//! Instructions on general and mask registers.

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register};

use crate::{Cpu, RSP};

fn low_bytes(value: u64, size: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * size)
}

impl Cpu {
    fn register(&self, register: Register) -> u64 {
        assert!(!(Register::AH..=Register::BH).contains(&register), "{register:?} is never meant");
        match register {
            Register::None => 0,
            _ if register.is_k() => self.masks[register.number()].into(),
            _ => low_bytes(self.general[register.full_register().number()], register.size()),
        }
    }

    /// The address of the memory operand, without a vector index.
    pub(crate) fn address(&self, i: &Instruction) -> u64 {
        if i.is_ip_rel_memory_operand() {
            return i.ip_rel_memory_address();
        }
        let index = if i.is_vsib() { 0 } else { self.register(i.memory_index()) };
        let offset = index.wrapping_mul(i.memory_index_scale().into()).wrapping_add(i.memory_displacement64());
        self.register(i.memory_base()).wrapping_add(offset)
    }

    /// A scalar operand, zero-extended.
    pub(crate) fn read(&self, i: &Instruction, operand: u32) -> u64 {
        match i.op_kind(operand) {
            OpKind::Register => self.register(i.op_register(operand)),
            OpKind::Memory => self.memory.read(self.address(i), i.memory_size().size()),
            _ => i.immediate(operand),
        }
    }

    pub(crate) fn write(&mut self, i: &Instruction, operand: u32, value: u64) {
        let register = i.op_register(operand);
        if i.op_kind(operand) == OpKind::Memory {
            self.memory.write(self.address(i), i.memory_size().size(), value);
        } else if register.is_k() {
            self.masks[register.number()] = value as u16;
        } else {
            let old = self.register(register);
            let whole = &mut self.general[register.full_register().number()];
            *whole = if register.size() < 4 { *whole ^ old } else { 0 } | low_bytes(value, register.size());
        }
    }

    pub(crate) fn holds(&self, condition: ConditionCode) -> bool {
        if condition == ConditionCode::None {
            return true;
        }
        let (a, b) = self.compared.expect("the flags are used after something has changed them");
        match condition {
            ConditionCode::e => a == b,
            ConditionCode::ne => a != b,
            ConditionCode::b => a < b,
            ConditionCode::ae => a >= b,
            ConditionCode::be => a <= b,
            ConditionCode::a => a > b,
            ConditionCode::l => (a as i64) < b as i64,
            ConditionCode::ge => a as i64 >= b as i64,
            ConditionCode::le => a as i64 <= b as i64,
            ConditionCode::g => a as i64 > b as i64,
            other => panic!("the condition {other:?} is not emulated"),
        }
    }

    /// Executes `i` if it is a scalar instruction.
    pub(crate) fn scalar(&mut self, i: &Instruction) -> bool {
        use Mnemonic::*;
        if i.rflags_modified() != 0 {
            self.compared = None;
        }
        // The sources are the last two operands, in both the two- and the three-operand forms.
        let (a, b) = (|| self.read(i, i.op_count() - 2), || self.read(i, i.op_count() - 1));
        let result = match i.mnemonic() {
            Mov | Movzx | Kmovw => b(),
            Movsx | Movsxd => {
                let size =
                    if i.op1_kind() == OpKind::Memory { i.memory_size().size() } else { i.op1_register().size() };
                ((b() << (64 - 8 * size)) as i64 >> (64 - 8 * size)) as u64
            }
            Lea => self.address(i),
            Sub => a().wrapping_sub(b()),
            Neg => b().wrapping_neg(),
            Imul if i.op_count() > 1 => a().wrapping_mul(b()),
            And | Kandw => a() & b(),
            Or | Korw => a() | b(),
            Xor | Kxorw => a() ^ b(),
            Kxnorw => !(a() ^ b()),
            Knotw => !b(),
            Kunpckbw => (a() & 0xff) << 8 | (b() & 0xff),
            Kshiftrw => a() >> b(),
            Shl | Shlx => a() << (b() & 63),
            Shr | Shrx => a() >> (b() & 63),
            Sar | Sarx => (a() as i64 >> (b() & 63)) as u64,
            Popcnt => b().count_ones().into(),
            _ if i.condition_code() != ConditionCode::None => match (i.op_count(), self.holds(i.condition_code())) {
                (1, holds) => holds.into(),
                (_, true) => b(),
                (_, false) => a(),
            },
            _ => return self.irregular(i),
        };
        self.write(i, 0, result);
        true
    }

    /// Scalar instructions that write something other than just their first operand.
    fn irregular(&mut self, i: &Instruction) -> bool {
        use Mnemonic::*;
        let (low, high) = (self.general[0], self.general[2]);
        let dividend = u128::from(high) << 64 | u128::from(low);
        match i.mnemonic() {
            Nop | Prefetcht0 => {}
            Cmp => self.compared = Some((self.read(i, 0), self.read(i, 1))),
            Test => self.compared = Some((self.read(i, 0) & self.read(i, 1), 0)),
            Push => {
                self.general[RSP] -= 8;
                self.memory.write(self.general[RSP], 8, self.read(i, 0));
            }
            Pop => {
                self.write(i, 0, self.memory.read(self.general[RSP], 8));
                self.general[RSP] += 8;
            }
            Xchg | Xadd => {
                let (old, given) = (self.read(i, 0), self.read(i, 1));
                self.write(i, 0, if i.mnemonic() == Xadd { old.wrapping_add(given) } else { given });
                self.write(i, 1, old);
            }
            Cqo => self.general[2] = (low as i64 >> 63) as u64,
            Mul | Imul => {
                let widen = |n: u64| if i.mnemonic() == Imul { n as i64 as u128 } else { n.into() };
                let product = widen(low).wrapping_mul(widen(self.read(i, 0)));
                (self.general[0], self.general[2]) = (product as u64, (product >> 64) as u64);
            }
            Div => {
                let divisor = u128::from(self.read(i, 0));
                let quotient = u64::try_from(dividend / divisor).expect("the quotient overflows");
                (self.general[0], self.general[2]) = (quotient, (dividend % divisor) as u64);
            }
            Idiv => {
                let (dividend, divisor) = (dividend as i128, i128::from(self.read(i, 0) as i64));
                let quotient = i64::try_from(dividend / divisor).expect("the quotient overflows");
                (self.general[0], self.general[2]) = (quotient as u64, (dividend % divisor) as u64);
            }
            _ => return false,
        }
        true
    }
}
