//! Fills in the words that `ops/arm64.ops` describes.
//!
//! Every instruction is one word of 32 bits. A template is that word with its fields zero, so to encode is to shift
//! each number to its field and combine them: `add x1, x2, x3` is `0x8b00_0000 | 3 << 16 | 2 << 5 | 1`.

use super::TEMPLATES;
use crate::Kind;

/// What fills a field.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Operand(usize),
    Attr(usize),
    Out,
    Temporary,
}

/// One instruction of an encoding.
pub(super) struct Template {
    #[cfg_attr(not(test), expect(dead_code, reason = "tests compare it with a decoder's reading"))]
    pub mnemonic: &'static str,
    pub word: u32,
    /// What fills each field, and the field's lowest bit.
    pub fields: &'static [(Source, u32)],
}

/// A machine op with its registers. An operand is a register's number, or the bits of an address mode.
pub(super) struct Instruction<'a> {
    pub kind: Kind,
    pub form: usize,
    pub attrs: &'a [i64],
    pub out: u32,
    pub temporary: u32,
    pub operands: &'a [u32],
}

impl Instruction<'_> {
    pub fn words(&self) -> impl Iterator<Item = u32> {
        TEMPLATES[self.kind as usize][self.form].iter().map(|template| self.fill(template))
    }

    fn fill(&self, template: &Template) -> u32 {
        let mut word = template.word;
        for &(source, lowest_bit) in template.fields {
            let number = match source {
                Source::Operand(index) => self.operands[index],
                Source::Attr(index) => self.attrs[index] as u32,
                Source::Out => self.out,
                Source::Temporary => self.temporary,
            };
            word |= number << lowest_bit;
        }
        word
    }
}

/// The lowest bit of the field for an address's base register.
const BASE_FIELD: u32 = 5;
/// The lowest bit of the twelve for an offset in multiples of the access's size.
const SCALED_OFFSET_FIELD: u32 = 10;
/// The field for the register that is loaded or stored.
const REGISTER_MASK: u32 = 31;

/// The bits that give an access of `1 << size` bytes this offset, if it is within reach. An offset is either up to
/// 4,095 times the size, or any number of bytes from -256 to 255.
pub(super) fn offset_bits(offset: i64, size: i64) -> Option<u32> {
    const SCALED: u32 = 1 << 24;
    if offset & !(0xfff << size) == 0 {
        Some(SCALED | ((offset >> size) as u32) << SCALED_OFFSET_FIELD)
    } else if (-256..256).contains(&offset) {
        Some((offset as u32 & 0x1ff) << 12)
    } else {
        None
    }
}

/// The address mode `[base, offset]`, where `offset_bits` has made the offset.
pub(super) fn based(base: u32, offset_bits: u32) -> u32 {
    offset_bits | base << BASE_FIELD
}

/// The address mode `[base, index]`.
pub(super) fn indexed(base: u32, index: u32) -> u32 {
    const REGISTER_OFFSET: u32 = 0x0020_6800;
    REGISTER_OFFSET | index << 16 | base << BASE_FIELD
}

/// One `ldp` or `stp` for two loads or two stores of neighbouring vectors. For example, `ldr q1, [x3, 32]` and
/// `ldr q2, [x3, 48]` become `ldp q1, q2, [x3, 32]`.
pub(super) fn paired(first: u32, second: u32) -> Option<u32> {
    const OPCODE_MASK: u32 = 0xffc0_0000;
    const LDR_VECTOR: u32 = 0x3dc0_0000;
    const STR_VECTOR: u32 = 0x3d80_0000;
    const LDP_VECTORS: u32 = 0xad40_0000;
    const STP_VECTORS: u32 = 0xad00_0000;
    /// In vectors. A pair has only seven signed bits for its offset.
    const MAX_PAIR_OFFSET: u32 = 63;

    let first_register = first & REGISTER_MASK;
    let second_register = second & REGISTER_MASK;
    let opcode = match first & OPCODE_MASK {
        LDR_VECTOR if first_register != second_register => LDP_VECTORS,
        STR_VECTOR => STP_VECTORS,
        _ => return None,
    };
    // Apart from its register, the second must be the first with an offset of one vector more.
    if second & !REGISTER_MASK != (first & !REGISTER_MASK) + (1 << SCALED_OFFSET_FIELD) {
        return None;
    }
    let offset = first >> SCALED_OFFSET_FIELD & 0xfff;
    if offset > MAX_PAIR_OFFSET {
        return None;
    }
    let base = first >> BASE_FIELD & REGISTER_MASK;
    Some(opcode | offset << 15 | second_register << 10 | base << BASE_FIELD | first_register)
}

#[cfg(test)]
mod tests {
    use super::super::disassemble;
    use super::*;

    fn read(word: u32) -> String {
        disassemble(&word.to_le_bytes())[7..].trim_end().to_owned()
    }

    #[test]
    fn a_decoder_reads_each_row_as_its_mnemonic() {
        let mut misread = Vec::new();
        for &kind in Kind::ALL {
            for (form, templates) in TEMPLATES[kind as usize].iter().enumerate() {
                let addressed = templates[0].word & 0x3b20_0000 == 0x3800_0000;
                let operands = &[if addressed { indexed(1, 2) } else { 1 }, 3, 4, 5];
                let instruction = Instruction { kind, form, attrs: &[1; 3], out: 6, temporary: 7, operands };
                let texts = instruction.words().map(read).zip(*templates);
                misread.extend(texts.filter(|(text, row)| !text.starts_with(row.mnemonic)).map(|(t, _)| (kind, t)));
            }
        }
        // The decoder is older than `bfdot`. The tests that run under qemu check those two.
        misread.retain(|(kind, _)| !matches!(kind, Kind::A64Bfdot | Kind::A64BfdotLane));
        assert_eq!(misread, []);
    }

    #[test]
    fn only_neighbours_within_reach_are_paired() {
        let load = |out: u32, base: u32, offset| 0x3cc0_0000 | offset_bits(offset, 4).unwrap() | base << 5 | out;
        assert_eq!(paired(load(1, 3, 32), load(2, 3, 48)).map(read).as_deref(), Some("ldp q1, q2, [x3, #0x20]"));
        for (offset, second) in
            [(32, load(1, 3, 48)), (32, load(2, 4, 48)), (0, load(2, 3, 32)), (1024, load(2, 3, 1040))]
        {
            assert_eq!(paired(load(1, 3, offset), second), None);
        }
    }
}
