//! Turns the allocator's output into instructions, with the stack frame and the constants that they need.

use smallvec::SmallVec;

use super::encode::{Address, Instruction, Operand};
use super::layout::{CodeBuffer, JUMP_IF_SHORT, Mark};
use super::{CALLEE_SAVED, RAX, RCX, RSP, hardware};
use crate::allocate::{Allocation, Class, Location, Machine, MachineInst, Reg, branch_condition, members};
use crate::ir::PerValue;
use crate::{Code, Function, Isa, Kind, Value};

/// The prologue writes to a new frame at least this often, which is twice a page, so that it cannot miss the stack's
/// guard page.
const STACK_PROBE_INTERVAL: usize = 2048;
/// The size of a general register, and of the slot for one or for a mask.
const SCALAR_BYTES: usize = 8;

const PUSH: u8 = 0x50;
const POP: u8 = 0x58;
/// The prefix that makes a push or a pop name one of `r8` to `r15`.
const REX_B: u8 = 0x41;
pub(super) const RET: u8 = 0xc3;
const JNE_SHORT: u8 = JUMP_IF_SHORT + 5;
const CALL_RAX: [u8; 2] = [0xff, 0xd0];
/// Code that uses SSE is slow while the upper halves of the vector registers are in use.
pub(super) const VZEROUPPER: [u8; 3] = [0xc5, 0xf8, 0x77];

/// The stack frame. Its start is aligned to a vector, so the prologue keeps the old `rsp` for the epilogue to restore:
///
/// ```text
///          the return address
///          the callee-saved registers
///          padding
///          the vector slots
///          the mask slots
///          the scalar slots
/// rsp ->   what rsp was after the saves
/// ```
struct Frame {
    saved_regs: Vec<Reg>,
    mask_slots_start: usize,
    vector_slots_start: usize,
    vector_bytes: usize,
    /// Zero if the function needs no frame.
    size: usize,
}

impl Frame {
    fn new(function: &Function, allocation: &Allocation) -> Frame {
        let vector_bytes = 4 * function.lanes;
        let mask_slots_start = SCALAR_BYTES * (1 + allocation.slot_count(Class::Scalar));
        let mask_slots_end = mask_slots_start + SCALAR_BYTES * allocation.slot_count(Class::Predicate);
        let vector_slots_start = mask_slots_end.next_multiple_of(vector_bytes);
        let vector_slots_end = vector_slots_start + vector_bytes * allocation.slot_count(Class::Vector);

        let has_slots = allocation.slot_counts.iter().any(|&count| count > 0);
        // A call needs an aligned stack.
        let has_calls = function.ops_of_kind(Kind::Call).next().is_some();
        Frame {
            saved_regs: members(allocation.used_regs & CALLEE_SAVED).collect(),
            mask_slots_start,
            vector_slots_start,
            vector_bytes,
            size: if has_slots || has_calls { vector_slots_end } else { 0 },
        }
    }

    fn slot_offset(&self, class: Class, slot: usize) -> usize {
        match class {
            Class::Scalar => SCALAR_BYTES * (1 + slot),
            Class::Predicate => self.mask_slots_start + SCALAR_BYTES * slot,
            Class::Vector => self.vector_slots_start + self.vector_bytes * slot,
        }
    }
}

struct Assembler<'a> {
    function: &'a Function,
    isa: Isa,
    machine: &'a Machine,
    frame: &'a Frame,
    buffer: CodeBuffer,
    /// Where each constant is in the pool, once it is there.
    pool_offsets: PerValue<Option<usize>>,
}

pub(super) fn assemble(function: &Function, isa: Isa, machine: &Machine, allocation: &Allocation) -> Code {
    let mut assembler = Assembler {
        function,
        isa,
        machine,
        frame: &Frame::new(function, allocation),
        buffer: CodeBuffer::default(),
        pool_offsets: function.per_value(None),
    };
    assembler.prologue();
    for inst in &allocation.insts {
        assembler.assemble_inst(inst);
    }
    assembler.buffer.finish(isa, allocation.label_count)
}

impl Assembler<'_> {
    /// Emits an instruction of the assembler's own, in its first form. `out` is 0 if it has no result.
    fn emit(&mut self, kind: Kind, attrs: &[i64], out: u8, operands: &[Operand]) {
        Instruction { kind, form: 0, attrs, out, temporary: 0, operands }.encode(self.isa, &mut self.buffer);
    }

    fn push_or_pop(&mut self, opcode: u8, reg: Reg) {
        if reg >= 8 {
            self.buffer.bytes.push(REX_B);
        }
        self.buffer.bytes.push(opcode + (reg & 7));
    }

    fn prologue(&mut self) {
        let frame = self.frame;
        for &reg in &frame.saved_regs {
            self.push_or_pop(PUSH, reg);
        }
        if frame.size == 0 {
            return;
        }
        self.emit(Kind::X86Mov, &[], RAX, &[Operand::Reg(RSP)]);
        self.emit(Kind::X86Lea, &[], RSP, &[Operand::at(RSP, -(frame.size as i32))]);
        self.emit(Kind::X86AndImm, &[-(frame.vector_bytes as i64)], RSP, &[Operand::Reg(RSP)]);
        // The probes go downwards. The last of them, at offset 0, is also the store that keeps the old `rsp`.
        for offset in (0..frame.size).step_by(STACK_PROBE_INTERVAL).rev() {
            self.emit(Kind::X86Store, &[SCALAR_BYTES as i64], 0, &[Operand::at(RSP, offset as i32), Operand::Reg(RAX)]);
        }
    }

    fn epilogue(&mut self) {
        let frame = self.frame;
        if frame.size > 0 {
            self.emit(Kind::X86Mov, &[], RSP, &[Operand::at(RSP, 0)]);
        }
        for &reg in frame.saved_regs.iter().rev() {
            self.push_or_pop(POP, reg);
        }
        self.buffer.bytes.extend(VZEROUPPER);
        self.buffer.bytes.push(RET);
    }

    fn assemble_inst(&mut self, inst: &MachineInst) {
        match *inst {
            MachineInst::Op { op, form, out, temporary, ref operands } => match self.function[op].kind {
                Kind::Return => self.epilogue(),
                Kind::Call => {
                    self.buffer.bytes.extend(VZEROUPPER);
                    self.buffer.bytes.extend(CALL_RAX);
                }
                _ => self.assemble_op(op, form, out, temporary, operands),
            },
            MachineInst::Move { class, to, from } => self.assemble_move(class, to, from),
            MachineInst::Spill { class, slot, from } => {
                self.assemble_move(class, Location::Slot(class, slot), Location::Reg(from));
            }
            MachineInst::Label(label) => self.buffer.label(label),
            MachineInst::LoopStart { label, innermost } => {
                if innermost {
                    self.buffer.mark(Mark::InnerLoopStart);
                }
                self.buffer.mark(Mark::Label(label));
            }
            MachineInst::LoopEnd => self.buffer.mark(Mark::LoopEnd),
            MachineInst::Jump(to) => self.buffer.mark(Mark::Jump { condition: None, to }),
            MachineInst::Branch { test, when, to } => {
                let condition = branch_condition(self.function, test, when) as u8;
                self.buffer.mark(Mark::Jump { condition: Some(condition), to });
            }
        }
    }

    fn assemble_op(&mut self, op: Value, form: usize, out: Reg, temporary: Reg, locations: &[Location]) {
        let inst = &self.function[op];
        let mut operands: SmallVec<[Operand; 4]> = locations.iter().map(|&location| self.operand(location)).collect();
        let is_retry_loop = matches!(inst.kind, Kind::X86FetchAnd | Kind::X86FetchOr);
        // These ops have fixed registers, so their address is a value in `rcx` and not an address mode.
        if is_retry_loop || inst.kind == Kind::X86Cmpxchg {
            operands[0] = Operand::at(RCX, 0);
        }

        let start = self.buffer.bytes.len();
        let instruction = Instruction {
            kind: inst.kind,
            form,
            attrs: &inst.attrs,
            out: hardware(out),
            temporary: hardware(temporary),
            operands: &operands,
        };
        instruction.encode(self.isa, &mut self.buffer);
        if is_retry_loop {
            let end_of_jump = self.buffer.bytes.len() + 2;
            let distance_back = (end_of_jump - start) as u8;
            self.buffer.bytes.extend([JNE_SHORT, distance_back.wrapping_neg()]);
        }
    }

    fn assemble_move(&mut self, class: Class, to: Location, from: Location) {
        let (load, store) = match class {
            Class::Scalar => (Kind::X86Mov, Kind::X86Store),
            Class::Vector => (Kind::X86Vmovups, Kind::X86StoreVector),
            Class::Predicate => (Kind::X86Kmov, Kind::X86Kstore),
        };
        let to = self.operand(to);
        let Operand::Reg(out) = to else {
            let from = self.operand(from);
            self.emit(store, &[SCALAR_BYTES as i64], 0, &[to, from]);
            return;
        };
        let constant = match from {
            Location::Constant(value) => self.function.constant_value(value),
            _ => None,
        };
        match (class, constant) {
            // A scalar zero is not made by `xor`, which would change the condition flags.
            (Class::Scalar, Some(n)) if u32::try_from(n).is_ok() => self.emit(Kind::X86MovImm32, &[n], out, &[]),
            (Class::Scalar, Some(n)) if i32::try_from(n).is_ok() => self.emit(Kind::X86MovImm, &[n], out, &[]),
            (Class::Vector, Some(0)) => self.emit(Kind::X86Vzero, &[], out, &[]),
            _ => {
                let from = self.operand(from);
                self.emit(load, &[], out, &[from]);
            }
        }
    }

    fn operand(&mut self, location: Location) -> Operand {
        match location {
            Location::Reg(reg) => Operand::Reg(hardware(reg)),
            Location::Slot(class, slot) => Operand::at(RSP, self.frame.slot_offset(class, slot) as i32),
            Location::Constant(value) => Operand::Pool(self.pool_offset(value)),
            Location::Inline(op, inputs) => Operand::Memory(self.address(op, inputs)),
        }
    }

    /// The address mode `op`, whose inputs are in the registers `inputs`.
    fn address(&self, op: Value, inputs: [Reg; 2]) -> Address {
        let inst = &self.function[op];
        let (base, index) = match inst.kind {
            Kind::X86Broadcast => return Address { broadcast: true, ..self.address(inst.operands[0], inputs) },
            Kind::X86Indexed => (Some(inputs[0]), Some(inputs[1])),
            Kind::X86Scaled => (None, Some(inputs[0])),
            _ => (Some(inputs[0]), None),
        };
        let [offset, shift, _] = inst.attrs;
        Address { base, index, offset: offset as i32, shift: shift as u8, broadcast: false }
    }

    /// Where `constant` is in the pool. Its first use puts it there, aligned to its size.
    fn pool_offset(&mut self, constant: Value) -> usize {
        if let Some(offset) = self.pool_offsets[constant] {
            return offset;
        }
        let bytes = self.constant_bytes(constant);
        let pool = &mut self.buffer.pool;
        let offset = pool.len().next_multiple_of(bytes.len());
        pool.resize(offset, 0);
        pool.extend(bytes);
        self.pool_offsets[constant] = Some(offset);
        offset
    }

    /// A constant, as its register would hold it.
    fn constant_bytes(&self, constant: Value) -> Vec<u8> {
        let inst = &self.function[constant];
        let lanes = (0..self.function.lanes).map(|word| self.function.constant_word(constant, word));
        match self.machine.class(inst.ty) {
            Class::Scalar => inst.attrs[0].to_le_bytes().into(),
            Class::Vector => lanes.flat_map(i32::to_le_bytes).collect(),
            Class::Predicate => {
                let mut bits: i64 = 0;
                for (index, lane) in lanes.enumerate() {
                    bits |= i64::from(lane & 1) << index;
                }
                bits.to_le_bytes().into()
            }
        }
    }
}
