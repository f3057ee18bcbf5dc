//! A static library of one object, in the System V format that linkers on Linux and Windows read, or in BSD's for macOS.

use tenrace_tensor::{Result, ensure};

use crate::machine::System;

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_BYTES: usize = 60;
/// A member's header has ten digits for its size.
const SIZE_LIMIT: u64 = 10_000_000_000;

/// All that comes before an object of `size` bytes that defines `symbols`. The object is then padded to an even size.
pub(crate) fn front(symbols: &[String], size: usize, system: System) -> Result<Vec<u8>> {
    ensure!((size as u64) < SIZE_LIMIT, "a static library cannot hold {size} bytes; write an object file");
    Ok(if system == System::Macos { bsd_front(symbols, size) } else { system_v_front(symbols, size) })
}

/// A member's name follows its header, and is padded so that its contents are aligned to 8.
fn bsd_front(symbols: &[String], size: usize) -> Vec<u8> {
    const NAME_BYTES: usize = 12;
    let member = |name: &str, size: usize| {
        [header(&format!("#1/{NAME_BYTES}"), NAME_BYTES + size), format!("{name:\0<NAME_BYTES$}").into_bytes()].concat()
    };
    let (mut names, mut starts) = (Vec::new(), Vec::new());
    for symbol in symbols {
        starts.push(names.len());
        names.extend(format!("_{symbol}\0").bytes());
    }
    names.resize(names.len().next_multiple_of(8), 0);
    let index_bytes = 8 * (1 + symbols.len()) + names.len();
    let object_start = MAGIC.len() + HEADER_BYTES + NAME_BYTES + index_bytes;
    let pairs = starts.into_iter().flat_map(|start| [start, object_start]);
    let words = [8 * symbols.len()].into_iter().chain(pairs).chain([names.len()]);
    let index = Vec::from_iter(words.flat_map(|word| (word as u32).to_le_bytes()));
    [MAGIC, &member("__.SYMDEF", index_bytes), &index, &names, &member("model.o", size)].concat()
}

fn system_v_front(symbols: &[String], size: usize) -> Vec<u8> {
    let mut names = Vec::from_iter(symbols.iter().flat_map(|name| name.bytes().chain([0])));
    names.resize(names.len().next_multiple_of(2), 0);
    let index_bytes = 4 * (1 + symbols.len()) + names.len();
    let member = (MAGIC.len() + HEADER_BYTES + index_bytes) as u32;
    let count = (symbols.len() as u32).to_be_bytes();
    let offsets = member.to_be_bytes().repeat(symbols.len());
    [MAGIC, &header("/", index_bytes), &count, &offsets, &names, &header("model.o/", size)].concat()
}

/// The time and the owner are zero, so that the output is the same on every run.
fn header(name: &str, size: usize) -> Vec<u8> {
    format!("{name:16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644).into_bytes()
}
