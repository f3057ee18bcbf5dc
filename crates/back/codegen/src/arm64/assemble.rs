//! Turns the allocator's output into instructions, with the stack frame and the constants that they need.

use std::ops::Range;

use smallvec::SmallVec;

use super::encode::{Instruction, based, indexed, offset_bits, paired};
use super::{CALL_OPERANDS, FIRST_VECTOR, SAVED_SCALARS, SAVED_VECTORS, hardware};
use crate::allocate::{Allocation, Class, Label, Location, MachineInst, Reg, branch_condition, members, only};
use crate::code::ALIGNMENT;
use crate::ir::PerValue;
use crate::{Code, Error, Function, Isa, Kind, Value};

/// `x16`, which is never allocated.
const SCRATCH: u32 = 16;
const FRAME_POINTER: u32 = 29;
/// The frame pointer and the link register, which every function saves.
const FRAME_RECORD: [Reg; 2] = [29, 30];
/// This number is the stack pointer as a base, and in an addition of an immediate.
const SP: u32 = 31;
/// Elsewhere it reads as zero.
const ZERO: u32 = 31;

const NOP: u32 = 0xd503_201f;
const RET: u32 = 0xd65f_03c0;
const BLR: u32 = 0xd63f_0000;
const JUMP: u32 = 0x1400_0000;
const BRANCH: u32 = 0x5400_0000;
const LOAD_LITERAL: u32 = 0x9c00_0000;
// `stp` to `[sp, -16]!` and `ldp` from `[sp], 16`, for scalars and for the lower halves of vectors.
const PUSH_SCALARS: u32 = 0xa9bf_03e0;
const PUSH_VECTORS: u32 = 0x6dbf_03e0;
const POP_SCALARS: u32 = 0xa8c1_03e0;
const POP_VECTORS: u32 = 0x6cc1_03e0;

// The size fields of accesses to 8 and to 16 bytes.
const SCALAR_SIZE: i64 = 3;
const VECTOR_SIZE: i64 = 4;

/// The bytes that a conditional branch or a literal load can span.
const REACH: usize = 1 << 20;
/// The stack grows by no more than this between writes, so that it cannot miss its guard page.
const STACK_PROBE_INTERVAL: usize = 2048;
const LOOP_ALIGNMENT_WORDS: usize = 4;

/// The stack frame:
///
/// ```text
/// x29 ->   the caller's x29, and the return address
///          the callee-saved registers, in pairs
///          the vector slots
/// sp ->    the scalar slots
/// ```
struct Frame {
    /// The pairs of callee-saved registers of which the function uses one or both.
    saved_pairs: Vec<[Reg; 2]>,
    vector_slots_start: usize,
    /// The bytes of the slots.
    size: usize,
}

impl Frame {
    fn new(allocation: &Allocation) -> Frame {
        let callee_saved: Vec<Reg> = members(SAVED_SCALARS | SAVED_VECTORS).collect();
        let mut saved_pairs = Vec::new();
        for &[first, second] in callee_saved.as_chunks().0 {
            if allocation.used_regs & (only(first) | only(second)) != 0 {
                saved_pairs.push([first, second]);
            }
        }
        let vector_slots_start = (8 * allocation.slot_count(Class::Scalar)).next_multiple_of(16);
        let size = vector_slots_start + 16 * allocation.slot_count(Class::Vector);
        Frame { saved_pairs, vector_slots_start, size }
    }

    /// The amounts by which `sp` moves to make the frame, or to free it.
    fn probe_distances(&self) -> impl Iterator<Item = i64> {
        let done_before_each = (0..self.size).step_by(STACK_PROBE_INTERVAL);
        done_before_each.map(|done| (self.size - done).min(STACK_PROBE_INTERVAL) as i64)
    }
}

/// What a word refers to, whose distance is not known until the end.
enum Reference {
    Label(Label),
    /// An index into the pool.
    Pool(usize),
}

struct Assembler<'a> {
    function: &'a Function,
    frame: &'a Frame,
    words: Vec<u32>,
    /// The index of the word at each label.
    labels: Vec<usize>,
    /// The index of the word at the latest label. No pair of accesses may form across it.
    latest_label: usize,
    /// The words whose distance fields are still blank.
    fixups: Vec<(usize, Reference)>,
    /// The vector constants that follow the instructions.
    pool: Vec<Value>,
    pool_indices: PerValue<Option<usize>>,
    /// In bytes, as are the `inner_loops`.
    inner_loop_start: Option<usize>,
    inner_loops: Vec<Range<usize>>,
}

pub(super) fn assemble(function: &Function, allocation: &Allocation) -> Result<Code, Error> {
    let mut assembler = Assembler {
        function,
        frame: &Frame::new(allocation),
        words: Vec::with_capacity(2 * allocation.insts.len()),
        labels: vec![0; allocation.label_count],
        latest_label: 0,
        fixups: Vec::new(),
        pool: Vec::new(),
        pool_indices: function.per_value(None),
        inner_loop_start: None,
        inner_loops: Vec::new(),
    };
    assembler.prologue();
    for (index, inst) in allocation.insts.iter().enumerate() {
        if let MachineInst::Jump(to) = *inst
            && starts_with_label(&allocation.insts[index + 1..], to)
        {
            continue;
        }
        assembler.assemble_inst(inst);
    }
    assembler.finish()
}

/// Whether only other labels come before `wanted` in `insts`, so that a jump to it from just before would do nothing.
fn starts_with_label(insts: &[MachineInst], wanted: Label) -> bool {
    for inst in insts {
        match *inst {
            MachineInst::Label(label) if label == wanted => return true,
            MachineInst::Label(_) => {}
            _ => break,
        }
    }
    false
}

fn push_pair([first, second]: [Reg; 2]) -> u32 {
    let opcode = if first >= FIRST_VECTOR { PUSH_VECTORS } else { PUSH_SCALARS };
    opcode | hardware(second) << 10 | hardware(first)
}

fn pop_pair([first, second]: [Reg; 2]) -> u32 {
    let opcode = if first >= FIRST_VECTOR { POP_VECTORS } else { POP_SCALARS };
    opcode | hardware(second) << 10 | hardware(first)
}

impl Assembler<'_> {
    /// Appends the words of `instruction`. A vector's load or store joins the one before it if they make a pair.
    fn encode(&mut self, instruction: &Instruction) {
        for word in instruction.words() {
            if let Some(previous) = self.words[self.latest_label..].last_mut()
                && let Some(pair) = paired(*previous, word)
            {
                *previous = pair;
            } else {
                self.words.push(word);
            }
        }
    }

    /// Emits an instruction of the assembler's own, in its first form. `out` is 0 if it has no result.
    fn emit(&mut self, kind: Kind, attrs: &[i64], out: u32, operands: &[u32]) {
        self.encode(&Instruction { kind, form: 0, attrs, out, temporary: 0, operands });
    }

    fn emit_with_fixup(&mut self, word: u32, to: Reference) {
        self.fixups.push((self.words.len(), to));
        self.words.push(word);
    }

    fn place_label(&mut self, label: Label) {
        self.labels[label] = self.words.len();
        self.latest_label = self.words.len();
    }

    fn prologue(&mut self) {
        let frame = self.frame;
        self.words.push(push_pair(FRAME_RECORD));
        self.emit(Kind::A64AddImm, &[0], FRAME_POINTER, &[SP]);
        for &pair in &frame.saved_pairs {
            self.words.push(push_pair(pair));
        }
        for distance in frame.probe_distances() {
            self.emit(Kind::A64SubImm, &[distance], SP, &[SP]);
            self.emit(Kind::A64Str, &[SCALAR_SIZE], 0, &[based(SP, 0), ZERO]);
        }
    }

    fn epilogue(&mut self) {
        let frame = self.frame;
        for distance in frame.probe_distances() {
            self.emit(Kind::A64AddImm, &[distance], SP, &[SP]);
        }
        for &pair in frame.saved_pairs.iter().rev() {
            self.words.push(pop_pair(pair));
        }
        self.words.push(pop_pair(FRAME_RECORD));
        self.words.push(RET);
    }

    fn assemble_inst(&mut self, inst: &MachineInst) {
        match *inst {
            MachineInst::Op { op, form, out, temporary, ref operands } => match self.function[op].kind {
                Kind::Return => self.epilogue(),
                Kind::Call => self.words.push(BLR | hardware(CALL_OPERANDS[0]) << 5),
                kind => {
                    let operands: SmallVec<[u32; 4]> =
                        operands.iter().map(|&location| self.operand(location)).collect();
                    self.encode(&Instruction {
                        kind,
                        form,
                        attrs: &self.function[op].attrs,
                        out: hardware(out),
                        temporary: hardware(temporary),
                        operands: &operands,
                    });
                }
            },
            MachineInst::Move { class, to, from } => self.assemble_move(class, to, from),
            MachineInst::Spill { class, slot, from } => {
                self.assemble_move(class, Location::Slot(class, slot), Location::Reg(from));
            }
            MachineInst::Label(label) => self.place_label(label),
            MachineInst::LoopStart { label, innermost } => {
                if innermost {
                    self.words.resize(self.words.len().next_multiple_of(LOOP_ALIGNMENT_WORDS), NOP);
                    self.inner_loop_start = Some(4 * self.words.len());
                }
                self.place_label(label);
            }
            MachineInst::LoopEnd => {
                if let Some(start) = self.inner_loop_start.take() {
                    self.inner_loops.push(start..4 * self.words.len());
                }
            }
            MachineInst::Jump(to) => self.emit_with_fixup(JUMP, Reference::Label(to)),
            MachineInst::Branch { test, when, to } => {
                let condition = branch_condition(self.function, test, when) as u32;
                self.emit_with_fixup(BRANCH | condition, Reference::Label(to));
            }
        }
    }

    fn assemble_move(&mut self, class: Class, to: Location, from: Location) {
        let (copy, load, store) = match class {
            Class::Scalar => (Kind::A64Mov, Kind::A64Ldr, Kind::A64Str),
            _ => (Kind::A64Vmov, Kind::A64LdrVector, Kind::A64StrVector),
        };
        let destination = self.operand(to);
        if let Location::Constant(constant) = from {
            self.make_constant(class, destination, constant);
            return;
        }
        let source = self.operand(from);
        // The accesses to vectors have no size attribute, and ignore this one.
        match (to, from) {
            (Location::Reg(_), Location::Reg(_)) => self.emit(copy, &[], destination, &[source]),
            (Location::Reg(_), _) => self.emit(load, &[SCALAR_SIZE], destination, &[source]),
            _ => self.emit(store, &[SCALAR_SIZE], 0, &[destination, source]),
        }
    }

    fn make_constant(&mut self, class: Class, out: u32, constant: Value) {
        match (class, self.function.constant_value(constant)) {
            (Class::Scalar, Some(n)) => self.make_integer(out, n),
            (_, Some(0)) => self.emit(Kind::A64Vzero, &[], out, &[]),
            _ => {
                let index = self.pool_index(constant);
                self.emit_with_fixup(LOAD_LITERAL | out, Reference::Pool(index));
            }
        }
    }

    /// Where `constant` is in the pool. Its first use puts it there.
    fn pool_index(&mut self, constant: Value) -> usize {
        if let Some(index) = self.pool_indices[constant] {
            return index;
        }
        let index = self.pool.len();
        self.pool.push(constant);
        self.pool_indices[constant] = Some(index);
        index
    }

    /// Makes `n` sixteen bits at a time. The first instruction also fills the other parts, with zeros (`movz`) or for
    /// a negative number with ones (`movn`), so only parts that differ from that filling need an instruction.
    fn make_integer(&mut self, out: u32, n: i64) {
        let (first_kind, filling) = if n < 0 { (Kind::A64Movn, 0xffff) } else { (Kind::A64Movz, 0) };
        let bits_of = |part: i64| n >> (16 * part) & 0xffff;
        let mut parts = (0..4).filter(|&part| bits_of(part) != filling);
        let first = parts.next().unwrap_or(0);
        // `movn` inverts its immediate.
        self.emit(first_kind, &[bits_of(first) ^ filling, first], out, &[]);
        for part in parts {
            self.emit(Kind::A64Movk, &[bits_of(part), part], out, &[]);
        }
    }

    /// A register's number, or the bits of an address mode. This may emit instructions to prepare the address.
    fn operand(&mut self, location: Location) -> u32 {
        match location {
            Location::Reg(reg) => hardware(reg),
            Location::Slot(Class::Scalar, slot) => self.address(SP, 8 * slot as i64, SCALAR_SIZE),
            Location::Slot(_, slot) => {
                self.address(SP, (self.frame.vector_slots_start + 16 * slot) as i64, VECTOR_SIZE)
            }
            Location::Inline(op, [base, index]) => {
                let inst = &self.function[op];
                if inst.kind == Kind::A64Indexed {
                    return indexed(hardware(base), hardware(index));
                }
                let [offset, size, _] = inst.attrs;
                self.address(hardware(base), offset, size)
            }
            Location::Constant(_) => unreachable!("no instruction reads an operand from memory"),
        }
    }

    /// The address mode for `base + offset`. An offset that is out of reach goes into the scratch register.
    fn address(&mut self, base: u32, offset: i64, size: i64) -> u32 {
        if let Some(bits) = offset_bits(offset, size) {
            return based(base, bits);
        }
        self.make_integer(SCRATCH, offset);
        indexed(base, SCRATCH)
    }

    /// Places the pool after the instructions, and fills in the distances to it and to labels.
    fn finish(mut self) -> Result<Code, Error> {
        let function = self.function;
        let text_end = 4 * self.words.len();
        if !self.pool.is_empty() {
            self.words.resize(text_end.next_multiple_of(ALIGNMENT) / 4, 0);
        }
        let pool_start = self.words.len();
        for &constant in &self.pool {
            self.words.extend((0..4).map(|word| function.constant_word(constant, word) as u32));
        }
        if 4 * self.words.len() > REACH {
            return Err(Error::new(format!("kernel {} is longer than the 1 MiB that a branch spans", function.name)));
        }

        for (index, reference) in self.fixups {
            let target = match reference {
                Reference::Label(label) => self.labels[label],
                Reference::Pool(vector) => pool_start + 4 * vector,
            };
            // A jump has 26 bits for its distance in words. A branch and a literal load have 19, from bit 5.
            let distance = target.wrapping_sub(index) as u32;
            let word = &mut self.words[index];
            if *word == JUMP {
                *word |= distance & 0x3ff_ffff;
            } else {
                *word |= (distance & 0x7_ffff) << 5;
            }
        }
        let bytes = self.words.into_iter().flat_map(u32::to_le_bytes).collect();
        Ok(Code { isa: Isa::Arm64, bytes, text_end, inner_loops: self.inner_loops })
    }
}
