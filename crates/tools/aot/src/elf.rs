//! The ELF object.
//!
//! Callers find the code and the weights through a table of addresses, not through symbols of their own. If the
//! object ends up in a shared library, the dynamic linker may copy data into the program, and must not copy code.

use object::write::elf::AttributesWriter;
use object::write::{Object, Relocation, SectionId, StandardSection, Symbol, SymbolSection};
use object::{
    BinaryFormat, Endianness, FileFlags, RelocationEncoding, RelocationFlags, RelocationKind, SectionFlags,
    SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf,
};
use tenrace_cpu::Sections;
use tenrace_tensor::{Error, Result};

use crate::interface::{ALIGNMENT, Interface};
use crate::machine::{Architecture, Machine};

/// Tags and values from the addenda to ARM's ABI, by which a linker refuses to mix this with soft-float code.
const ARM_ATTRIBUTES: [(u64, u64); 9] = [
    (6, 10),          // CPU_arch: v7
    (7, b'A' as u64), // CPU_arch_profile: application
    (8, 1),           // ARM_ISA_use
    (10, 5),          // FP_arch: VFPv4
    (12, 2),          // Advanced_SIMD_arch: NEON with fused multiply-add
    (23, 3),          // ABI_FP_number_model: IEEE 754
    (25, 1),          // ABI_align_preserved: 8 bytes
    (28, 1),          // ABI_VFP_args: in VFP registers
    (34, 1),          // CPU_unaligned_access
];

pub(crate) fn object(interface: &Interface, machine: &Machine, compiled: &Sections) -> Result<Vec<u8>> {
    let architecture = match machine.architecture {
        Architecture::X86_64 => object::Architecture::X86_64,
        Architecture::Aarch64 => object::Architecture::Aarch64,
        Architecture::Armv7 => object::Architecture::Arm,
    };
    let mut file = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    let parts = [
        (".text", SectionKind::Text, &compiled.code),
        (".rodata.weights", SectionKind::ReadOnlyData, &compiled.weights),
        (".rodata.state", SectionKind::ReadOnlyData, &interface.initial_state),
    ];
    let sections = parts.map(|(name, kind, bytes)| {
        let section = file.add_section(Vec::new(), name.into(), kind);
        file.set_section_data(section, &bytes[..], ALIGNMENT as u64);
        section
    });

    let (table, pointer) = (file.section_id(StandardSection::ReadOnlyDataWithRel), machine.target.pointer_bytes());
    file.set_section_data(table, vec![0; sections.len() * pointer], pointer as u64);
    for (place, section) in sections.into_iter().enumerate() {
        let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
        let flags = RelocationFlags::Generic { kind, encoding, size: 8 * pointer as u8 };
        let (offset, symbol) = ((place * pointer) as u64, file.section_symbol(section));
        file.add_relocation(table, Relocation { offset, symbol, addend: 0, flags }).map_err(Error::invalid)?;
    }

    let [run, help, dismiss, addresses] = interface.symbols();
    for (name, offset) in [(run, 0), (help, compiled.help_offset), (dismiss, compiled.dismiss_offset)] {
        file.add_symbol(global(&name, SymbolKind::Text, sections[0], offset));
    }
    let size = (sections.len() * pointer) as u64;
    file.add_symbol(Symbol { size, ..global(&addresses, SymbolKind::Data, table, 0) });

    // Without this note, a linker makes the stack executable.
    file.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    if machine.architecture == Architecture::Armv7 {
        mark_as_hard_float_arm(&mut file, sections[0]);
    }
    file.write().map_err(Error::invalid)
}

fn global(name: &str, kind: SymbolKind, section: SectionId, offset: usize) -> Symbol {
    Symbol {
        name: name.into(),
        value: offset as u64,
        size: 0,
        kind,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(section),
        flags: SymbolFlags::None,
    }
}

fn mark_as_hard_float_arm(file: &mut Object, code: SectionId) {
    let e_flags = elf::FileFlags(elf::EF_ARM_EABI_VER5.0 | elf::EF_ARM_ABI_FLOAT_HARD);
    file.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };
    // The mapping symbol says that the code is not Thumb.
    file.add_symbol(Symbol { scope: SymbolScope::Compilation, ..global("$a", SymbolKind::Label, code, 0) });

    let mut attributes = AttributesWriter::new(Endianness::Little);
    attributes.start_subsection(b"aeabi");
    attributes.start_subsubsection(elf::Tag_File);
    for (tag, value) in ARM_ATTRIBUTES {
        attributes.write_attribute_tag(tag);
        attributes.write_attribute_integer(value);
    }
    attributes.end_subsubsection();
    attributes.end_subsection();
    let section = file.add_section(Vec::new(), b".ARM.attributes".to_vec(), SectionKind::Other);
    *file.section_flags_mut(section) =
        SectionFlags::Elf { sh_type: elf::SHT_ARM_ATTRIBUTES, sh_flags: elf::SectionFlags(0) };
    file.set_section_data(section, attributes.data(), 1);
}
