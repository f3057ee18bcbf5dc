//! Encodes instructions from the templates in `ops/amd64.ops`.
//!
//! An instruction is a prefix, an opcode, a ModRM byte that names up to two operands, and then whichever of a SIB byte,
//! a displacement and an immediate it needs. ModRM and SIB hold only the low three bits of each register's number. The
//! prefix holds the rest, as the bits R (for ModRM.reg), X (for the index) and B (for ModRM.rm or the base):
//!
//! ```text
//! vaddps ymm1, ymm2, [r8 + 4*rcx + 16]
//!
//! c4 c1 6c    VEX prefix     B, for r8; opcode map 1; vvvv is ymm2; 256 bits
//! 58          opcode
//! 4c          ModRM          a displacement of one byte; reg is ymm1; a SIB byte follows
//! 88          SIB            the scale is 4; the index is rcx; the base is r8
//! 10          displacement
//! ```
//!
//! Intel's names for the fields are kept, so that its manual can be read beside this file.

use super::layout::{CodeBuffer, Mark};
use super::{AVX2_TEMPLATES, AVX512_TEMPLATES};
use crate::{Isa, Kind};

/// The sort of prefix that an instruction has. The numbers are its length field: 0 for 128 bits, 1 for 256.
#[derive(Clone, Copy)]
pub(super) enum Scheme {
    /// Single prefix bytes, among them REX.
    Legacy,
    Vex(u8),
    /// VEX with AVX2 and EVEX with AVX-512; at full width unless a length is given.
    Vector(Option<u8>),
}

// The length fields of the widest vectors.
const LENGTH_256: u8 = 1;
const LENGTH_512: u8 = 2;

/// The size of a scalar instruction's operands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    /// The opcode's default.
    Plain,
    /// 64 bits, by the W bit.
    Wide,
    /// Lanes of 64 bits, which EVEX marks by the W bit and VEX does not.
    WideInEvex,
    /// Names a byte register, which needs a REX prefix not to mean `ah` to `bh`.
    Byte,
    /// As many bytes as the first attribute says.
    Given,
}

/// What fills a field.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Operand(usize),
    Out,
    Temporary,
    Attr(usize),
    Number(u8),
}

/// One instruction of an encoding. A field that is `None` is zero, or is left out.
pub(super) struct Template {
    pub mnemonic: &'static str,
    pub scheme: Scheme,
    /// The mandatory prefix byte, or 0. VEX and EVEX pack it into two bits.
    pub prefix: u8,
    /// The opcode map: 0 for plain opcodes, and 1 to 3 for those after `0F`, `0F 38` and `0F 3A`.
    pub map: u8,
    pub size: Size,
    pub opcode: u8,
    /// Whether the first attribute is a condition code, to be added to the opcode.
    pub conditional: bool,
    /// ModRM.reg: a register, or a number that extends the opcode.
    pub reg: Option<Source>,
    /// The extra register of VEX and EVEX.
    pub vvvv: Option<Source>,
    /// ModRM.rm: a register or an address. Without it there is no ModRM byte.
    pub rm: Option<Source>,
    /// Whether `rm` must be an address.
    pub address_only: bool,
    /// The vector of offsets in a gather, whose base is then `rm`.
    pub vector_index: Option<Source>,
    /// EVEX's mask register.
    pub mask: Option<Source>,
    /// Whether the lanes outside the mask become zero.
    pub zeroing: bool,
    /// What EVEX multiplies a one-byte displacement by, if not the width.
    pub scale: Option<i32>,
    /// A register in the upper half of a one-byte immediate.
    pub immediate_register: Option<Source>,
    /// An immediate of one byte.
    pub byte: Option<Source>,
    /// An immediate of four bytes.
    pub dword: Option<Source>,
}

impl Template {
    pub const BLANK: Template = Template {
        mnemonic: "",
        scheme: Scheme::Legacy,
        prefix: 0,
        map: 0,
        size: Size::Plain,
        opcode: 0,
        conditional: false,
        reg: None,
        vvvv: None,
        rm: None,
        address_only: false,
        vector_index: None,
        mask: None,
        zeroing: false,
        scale: None,
        immediate_register: None,
        byte: None,
        dword: None,
    };
}

/// `[base + (index << shift) + offset]`, with hardware numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Address {
    pub base: Option<u8>,
    pub index: Option<u8>,
    pub shift: u8,
    pub offset: i32,
    /// Whether EVEX loads four bytes from here into every lane.
    pub broadcast: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Reg(u8),
    Memory(Address),
    /// An offset in the constant pool.
    Pool(usize),
}

impl Operand {
    pub fn at(base: u8, offset: i32) -> Operand {
        Operand::Memory(Address { base: Some(base), offset, ..Address::default() })
    }
}

/// A machine op, with the hardware's numbers for its registers.
pub(super) struct Instruction<'a> {
    pub kind: Kind,
    pub form: usize,
    pub attrs: &'a [i64],
    pub out: u8,
    pub temporary: u8,
    pub operands: &'a [Operand],
}

fn templates(isa: Isa, kind: Kind) -> &'static [&'static [Template]] {
    match isa {
        Isa::Avx2 => AVX2_TEMPLATES[kind as usize],
        _ => AVX512_TEMPLATES[kind as usize],
    }
}

impl Instruction<'_> {
    pub fn encode(&self, isa: Isa, buffer: &mut CodeBuffer) {
        for template in templates(isa, self.kind)[self.form] {
            self.encode_one(isa, template, buffer);
        }
    }

    fn encode_one(&self, isa: Isa, template: &Template, buffer: &mut CodeBuffer) {
        let fields = self.fields(template);
        let bytes = &mut buffer.bytes;

        let mut displacement_scale = 1;
        match template.scheme {
            Scheme::Legacy => fields.write_legacy_prefixes(template, bytes),
            Scheme::Vex(length) => fields.write_vex(template, length, bytes),
            Scheme::Vector(length) if isa == Isa::Avx2 => {
                fields.write_vex(template, length.unwrap_or(LENGTH_256), bytes)
            }
            Scheme::Vector(length) => {
                let length = length.unwrap_or(LENGTH_512);
                fields.write_evex(template, length, bytes);
                displacement_scale = if fields.broadcasts() { 4 } else { template.scale.unwrap_or(16 << length) };
            }
        }

        let mut opcode = template.opcode;
        if template.conditional {
            opcode += self.attrs[0] as u8;
        }
        // The form of an instruction that works on bytes has the opcode just below.
        if fields.given_size == Some(1) {
            opcode -= 1;
        }
        bytes.push(opcode);

        let byte_immediate = match template.immediate_register {
            Some(source) => Some((self.number(source) as u8) << 4),
            None => template.byte.map(|source| self.number(source) as u8),
        };
        let dword_immediate = template.dword.map(|source| self.number(source) as i32);
        if template.rm.is_some() {
            match fields.rm {
                Operand::Reg(rm) => bytes.push(mod_rm(MODE_REGISTER, fields.reg, rm)),
                Operand::Memory(address) => write_address(bytes, fields.reg, address, displacement_scale),
                Operand::Pool(offset) => {
                    bytes.push(mod_rm(MODE_NO_DISPLACEMENT, fields.reg, RM_RIP_RELATIVE));
                    let immediate_bytes = byte_immediate.map_or(0, |_| 1) + dword_immediate.map_or(0, |_| 4);
                    buffer.mark(Mark::PoolReference { offset, immediate_bytes });
                }
            }
        }
        if let Some(byte) = byte_immediate {
            buffer.bytes.push(byte);
        }
        if let Some(dword) = dword_immediate {
            buffer.bytes.extend(dword.to_le_bytes());
        }
    }

    fn fields(&self, template: &Template) -> Fields {
        let field = |source: Option<Source>| source.map_or(0, |source| self.number(source) as u8);
        let vector_index = field(template.vector_index);
        let rm = if template.vector_index.is_some() {
            Operand::Memory(Address { base: Some(field(template.rm)), index: Some(vector_index), ..Address::default() })
        } else if let Some(Source::Operand(index)) = template.rm {
            self.operands[index]
        } else {
            Operand::Reg(field(template.rm))
        };
        assert!(!(template.address_only && matches!(rm, Operand::Reg(_))), "{} needs an address", template.mnemonic);
        let given_size = if template.size == Size::Given { Some(self.attrs[0]) } else { None };
        Fields {
            reg: field(template.reg),
            vvvv: field(template.vvvv),
            rm,
            vector_index,
            mask: field(template.mask),
            given_size,
            w: u8::from(template.size == Size::Wide || given_size == Some(8)),
        }
    }

    fn number(&self, source: Source) -> i64 {
        match source {
            Source::Out => self.out.into(),
            Source::Temporary => self.temporary.into(),
            Source::Attr(index) => self.attrs[index],
            Source::Number(n) => n.into(),
            Source::Operand(index) => match self.operands[index] {
                Operand::Reg(reg) => reg.into(),
                other => unreachable!("{:?} cannot take {other:?}", self.kind),
            },
        }
    }
}

/// What fills the fields of one template.
struct Fields {
    reg: u8,
    vvvv: u8,
    rm: Operand,
    vector_index: u8,
    mask: u8,
    /// The size in bytes, for `Size::Given`.
    given_size: Option<i64>,
    /// 1 if the operands have 64 bits.
    w: u8,
}

impl Fields {
    fn broadcasts(&self) -> bool {
        matches!(self.rm, Operand::Memory(Address { broadcast: true, .. }))
    }

    /// The three bits R, X and B.
    fn rxb(&self) -> u8 {
        let (x, b) = match self.rm {
            // A register needs no index, so EVEX puts its fifth bit in X.
            Operand::Reg(rm) => (bit(rm, 4), bit(rm, 3)),
            Operand::Memory(address) => (bit(address.index.unwrap_or(0), 3), bit(address.base.unwrap_or(0), 3)),
            Operand::Pool(_) => (0, 0),
        };
        bit(self.reg, 3) << 2 | x << 1 | b
    }

    fn write_legacy_prefixes(&self, template: &Template, bytes: &mut Vec<u8>) {
        const OPERAND_SIZE_16: u8 = 0x66;
        const REX: u8 = 0x40;
        const MAP_ESCAPES: [&[u8]; 4] = [&[], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]];
        if self.given_size == Some(2) {
            bytes.push(OPERAND_SIZE_16);
        }
        if template.prefix != 0 {
            bytes.push(template.prefix);
        }
        let rex_bits = self.w << 3 | self.rxb();
        let names_byte_register = template.size == Size::Byte || self.given_size == Some(1);
        if rex_bits != 0 || names_byte_register {
            bytes.push(REX | rex_bits);
        }
        bytes.extend(MAP_ESCAPES[usize::from(template.map)]);
    }

    /// VEX and EVEX hold R, X, B and vvvv inverted.
    fn write_vex(&self, template: &Template, length: u8, bytes: &mut Vec<u8>) {
        let rxb = self.rxb();
        let last_byte = (!self.vvvv & 15) << 3 | length << 2 | packed_prefix(template.prefix);
        // The short form has no room for X, B, W or the map.
        if rxb & 0b011 == 0 && self.w == 0 && template.map == 1 {
            bytes.extend([0xc5, bit(!self.reg, 3) << 7 | last_byte]);
        } else {
            bytes.extend([0xc4, !rxb << 5 | template.map, self.w << 7 | last_byte]);
        }
    }

    fn write_evex(&self, template: &Template, length: u8, bytes: &mut Vec<u8>) {
        // The fifth bits of the registers. A gather has no vvvv, and uses that one's bit for its vector of offsets.
        let r_prime = bit(!self.reg, 4);
        let v_prime = bit(!(self.vvvv | self.vector_index), 4);
        let zeroing = u8::from(template.zeroing);
        let broadcast = u8::from(self.broadcasts());
        let w = self.w | u8::from(template.size == Size::WideInEvex);
        bytes.extend([
            0x62,
            !self.rxb() << 5 | r_prime << 4 | template.map,
            w << 7 | (!self.vvvv & 15) << 3 | 1 << 2 | packed_prefix(template.prefix),
            zeroing << 7 | length << 5 | broadcast << 4 | v_prime << 3 | self.mask,
        ]);
    }
}

fn bit(number: u8, index: u8) -> u8 {
    number >> index & 1
}

/// The `pp` field, which stands for a mandatory prefix.
fn packed_prefix(prefix: u8) -> u8 {
    match prefix {
        0x66 => 1,
        0xf3 => 2,
        0xf2 => 3,
        _ => 0,
    }
}

// The modes of ModRM.
const MODE_NO_DISPLACEMENT: u8 = 0;
const MODE_BYTE_DISPLACEMENT: u8 = 1;
const MODE_DWORD_DISPLACEMENT: u8 = 2;
const MODE_REGISTER: u8 = 3;

// Register numbers that mean something else in an address.
/// As ModRM.rm, announces a SIB byte. So `rsp` and `r12` can be a base only in a SIB byte.
const RM_SIB: u8 = 4;
/// As ModRM.rm in mode 0, means that four bytes of displacement are added to the next instruction's address.
const RM_RIP_RELATIVE: u8 = 5;
const SIB_NO_INDEX: u8 = 4;
/// As a base in mode 0, means four bytes of displacement alone. So `rbp` and `r13` always need a displacement.
const SIB_NO_BASE: u8 = 5;

/// A ModRM byte, or a SIB byte, which has the same shape.
fn mod_rm(mode: u8, reg: u8, rm: u8) -> u8 {
    mode << 6 | (reg & 7) << 3 | rm & 7
}

/// Writes ModRM, and the SIB byte and displacement that `address` needs. The processor multiplies a displacement of
/// one byte by `scale`.
fn write_address(bytes: &mut Vec<u8>, reg: u8, address: Address, scale: i32) {
    let Address { base, index, shift, offset, .. } = address;
    let fits_a_byte = offset % scale == 0 && i8::try_from(offset / scale).is_ok();
    let mode = match base {
        None => MODE_NO_DISPLACEMENT,
        Some(base) if offset == 0 && base & 7 != SIB_NO_BASE => MODE_NO_DISPLACEMENT,
        Some(_) if fits_a_byte => MODE_BYTE_DISPLACEMENT,
        Some(_) => MODE_DWORD_DISPLACEMENT,
    };

    match base {
        Some(base) if index.is_none() && base & 7 != RM_SIB => bytes.push(mod_rm(mode, reg, base)),
        _ => {
            bytes.push(mod_rm(mode, reg, RM_SIB));
            bytes.push(mod_rm(shift, index.unwrap_or(SIB_NO_INDEX), base.unwrap_or(SIB_NO_BASE)));
        }
    }

    if mode == MODE_BYTE_DISPLACEMENT {
        bytes.push((offset / scale) as u8);
    } else if mode == MODE_DWORD_DISPLACEMENT || base.is_none() {
        bytes.extend(offset.to_le_bytes());
    }
}

#[cfg(test)]
mod tests;
