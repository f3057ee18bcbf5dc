//! The object file: ELF, Mach-O or COFF.
//!
//! Callers find the code and the weights through a table of addresses, not through symbols of their own. If the
//! object ends up in a shared library, the dynamic linker may copy data into the program, and must not copy code.

use object::write::elf::AttributesWriter;
use object::write::{MachOBuildVersion, Object, Relocation, SectionId, StandardSection, Symbol, SymbolSection};
use object::{
    BinaryFormat, Endianness, FileFlags, RelocationEncoding, RelocationFlags, RelocationKind, SectionFlags,
    SectionKind, SymbolFlags, SymbolKind, SymbolScope, elf, macho,
};
use tenrace_cpu::Sections;
use tenrace_tensor::{Error, Result};

use crate::interface::{ALIGNMENT, Interface};
use crate::machine::{Architecture, Machine, System};

/// Tags and values from the addenda to ARM's ABI, by which a linker knows what this may be mixed with.
const ARM_ATTRIBUTES: [(u64, u64); 8] = [
    (6, 10),          // CPU_arch: v7
    (7, b'A' as u64), // CPU_arch_profile: application
    (8, 1),           // ARM_ISA_use
    (10, 5),          // FP_arch: VFPv4
    (12, 2),          // Advanced_SIMD_arch: NEON with fused multiply-add
    (23, 3),          // ABI_FP_number_model: IEEE 754
    (25, 1),          // ABI_align_preserved: 8 bytes
    (34, 1),          // CPU_unaligned_access
];

/// `ABI_VFP_args`, which says that floats are passed in VFP registers. Android passes them in the others.
const HARD_FLOAT: (u64, u64) = (28, 1);
/// macOS 11.0, the first for Apple silicon.
const OLDEST_MACOS: u32 = 11 << 16;

pub(crate) fn object(interface: &Interface, machine: &Machine, compiled: &Sections) -> Result<Vec<u8>> {
    let architecture = match machine.architecture {
        Architecture::X86_64 => object::Architecture::X86_64,
        Architecture::Aarch64 => object::Architecture::Aarch64,
        Architecture::Armv7 => object::Architecture::Arm,
        Architecture::Wasm32 => unreachable!("WebAssembly is written as a module"),
    };
    let format = match machine.system {
        System::Macos => BinaryFormat::MachO,
        System::Windows => BinaryFormat::Coff,
        _ => BinaryFormat::Elf,
    };
    let mut file = Object::new(format, architecture, Endianness::Little);

    let (mut code, mut entries) = (compiled.code.clone(), [0, compiled.help_offset, compiled.dismiss_offset]);
    if machine.system == System::Windows {
        for entry in &mut entries {
            let adapter = tenrace_codegen::windows_entry(code.len() - *entry);
            *entry = code.len();
            code.extend(adapter);
        }
    }
    let (text, constants) = (file.section_id(StandardSection::Text), file.section_id(StandardSection::ReadOnlyData));
    let parts = [
        ("code", SymbolKind::Text, text, &code),
        ("weights", SymbolKind::Data, constants, &compiled.weights),
        ("initial_state", SymbolKind::Data, constants, &interface.initial_state),
    ];
    let starts = parts.map(|(name, kind, section, bytes)| {
        let offset = file.append_section_data(section, bytes, ALIGNMENT as u64);
        file.add_symbol(Symbol { scope: SymbolScope::Compilation, ..global(name, kind, section, offset as usize) })
    });

    let (table, pointer) = (file.section_id(StandardSection::ReadOnlyDataWithRel), machine.target.pointer_bytes());
    // COFF keeps the table among the other constants.
    let table_offset = file.append_section_data(table, &vec![0; starts.len() * pointer], pointer as u64) as usize;
    for (place, symbol) in starts.into_iter().enumerate() {
        let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
        let flags = RelocationFlags::Generic { kind, encoding, size: 8 * pointer as u8 };
        let offset = (table_offset + place * pointer) as u64;
        file.add_relocation(table, Relocation { offset, symbol, addend: 0, flags }).map_err(Error::invalid)?;
    }

    let [run, help, dismiss, addresses] = interface.symbols();
    for (name, offset) in [run, help, dismiss].iter().zip(entries) {
        file.add_symbol(global(name, SymbolKind::Text, text, offset));
    }
    let size = (starts.len() * pointer) as u64;
    file.add_symbol(Symbol { size, ..global(&addresses, SymbolKind::Data, table, table_offset) });

    if format == BinaryFormat::Elf {
        // Without this note, a linker makes the stack executable.
        file.add_section(Vec::new(), b".note.GNU-stack".to_vec(), SectionKind::Other);
    }
    if format == BinaryFormat::MachO {
        let mut version = MachOBuildVersion::default();
        (version.platform, version.minos) = (macho::PLATFORM_MACOS, macho::Version(OLDEST_MACOS));
        file.set_macho_build_version(version);
    }
    if machine.architecture == Architecture::Armv7 {
        mark_as_arm(&mut file, text, machine.system == System::Linux);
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

fn mark_as_arm(file: &mut Object, code: SectionId, is_hard_float: bool) {
    let floats = if is_hard_float { elf::EF_ARM_ABI_FLOAT_HARD } else { elf::EF_ARM_ABI_FLOAT_SOFT };
    let e_flags = elf::FileFlags(elf::EF_ARM_EABI_VER5.0 | floats);
    file.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };
    // The mapping symbol says that the code is not Thumb.
    file.add_symbol(Symbol { scope: SymbolScope::Compilation, ..global("$a", SymbolKind::Label, code, 0) });

    let mut attributes = AttributesWriter::new(Endianness::Little);
    attributes.start_subsection(b"aeabi");
    attributes.start_subsubsection(elf::Tag_File);
    for (tag, value) in ARM_ATTRIBUTES.into_iter().chain(is_hard_float.then_some(HARD_FLOAT)) {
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
