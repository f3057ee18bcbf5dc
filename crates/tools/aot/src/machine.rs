//! From a target triple and the name of a CPU to what the code generator needs.

use std::fmt;

use tenrace_codegen::Feature::{self, Bfloat16, DotProducts, RelaxedSimd};
use tenrace_codegen::{Isa, Target};
use tenrace_tensor::{Error, Result, bail};

/// The architectures that have a back end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Architecture {
    X86_64,
    Aarch64,
    Armv7,
    Wasm32,
}

/// What the code is linked into, which decides the format of its file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum System {
    /// With any C library.
    Linux,
    Android,
    Macos,
    Windows,
    /// A browser, or another host of JavaScript.
    Web,
}

const TARGETS: [(&str, Architecture, System); 10] = [
    ("x86_64-linux-gnu", Architecture::X86_64, System::Linux),
    ("aarch64-linux-gnu", Architecture::Aarch64, System::Linux),
    ("armv7-linux-gnueabihf", Architecture::Armv7, System::Linux),
    ("x86_64-linux-android", Architecture::X86_64, System::Android),
    ("aarch64-linux-android", Architecture::Aarch64, System::Android),
    ("armv7-linux-androideabi", Architecture::Armv7, System::Android),
    ("x86_64-apple-darwin", Architecture::X86_64, System::Macos),
    ("aarch64-apple-darwin", Architecture::Aarch64, System::Macos),
    ("x86_64-pc-windows", Architecture::X86_64, System::Windows),
    ("wasm32", Architecture::Wasm32, System::Web),
];

/// Reads a triple as Rust, GCC or the NDK spells it. An architecture alone is for this machine's system.
fn parse_triple(triple: &str) -> Option<(Architecture, System)> {
    let is_vendor = |word: &&str| ["unknown", "pc", "apple", "w64"].contains(word);
    let mut words = triple.split('-');
    let architecture = match words.next()? {
        "x86_64" | "amd64" => Architecture::X86_64,
        "aarch64" | "arm64" => Architecture::Aarch64,
        "arm" | "armv7" | "armv7a" | "armv7l" | "thumbv7neon" => Architecture::Armv7,
        "wasm32" => Architecture::Wasm32,
        _ => return None,
    };
    // The NDK and Apple put the version of the system after its name.
    let unversioned = |word| str::trim_end_matches(word, |c: char| c.is_ascii_digit() || c == '.');
    let mut words = Vec::from_iter(words.filter(|word| !is_vendor(word)).map(unversioned));
    if words.is_empty() {
        words.push(if architecture == Architecture::Wasm32 { "web" } else { std::env::consts::OS });
    }
    let is_armv7 = architecture == Architecture::Armv7;
    let system = match words[..] {
        ["linux"] => System::Linux,
        ["linux", "gnu" | "musl"] if !is_armv7 => System::Linux,
        ["linux", "gnueabihf" | "musleabihf"] if is_armv7 => System::Linux,
        ["android"] | ["linux", "android" | "androideabi"] => System::Android,
        ["darwin" | "macos" | "macosx"] => System::Macos,
        ["windows" | "mingw"] | ["windows", "msvc" | "gnu" | "gnullvm"] => System::Windows,
        ["web"] => System::Web,
        _ => return None,
    };
    Some((architecture, system))
}

impl Architecture {
    /// Each CPU's name, its instruction set and its extensions. The first is the default.
    fn cpus(self) -> &'static [(&'static str, Isa, &'static [Feature])] {
        match self {
            Architecture::X86_64 => &[
                ("avx2", Isa::Avx2, &[]),
                ("avx2-vnni", Isa::Avx2, &[DotProducts]),
                ("avx512", Isa::Avx512, &[]),
                ("avx512-vnni", Isa::Avx512, &[DotProducts]),
                ("avx512-bf16", Isa::Avx512, &[DotProducts, Bfloat16]),
            ],
            Architecture::Aarch64 => &[
                ("neon", Isa::Arm64, &[]),
                ("dotprod", Isa::Arm64, &[DotProducts]),
                ("bf16", Isa::Arm64, &[DotProducts, Bfloat16]),
            ],
            Architecture::Armv7 => &[("neon", Isa::Armv7, &[])],
            Architecture::Wasm32 => &[("simd", Isa::Wasm32, &[]), ("relaxed-simd", Isa::Wasm32, &[RelaxedSimd])],
        }
    }
}

/// What the code is for. Nothing in it but the default triple comes from the machine that compiles.
pub(crate) struct Machine {
    pub architecture: Architecture,
    pub system: System,
    triple: &'static str,
    cpu: &'static str,
    pub target: Target,
}

impl Machine {
    pub fn named(triple: Option<&str>, cpu: Option<&str>) -> Result<Machine> {
        let triple = triple.unwrap_or(std::env::consts::ARCH);
        let parsed = parse_triple(triple);
        let Some(&(triple, architecture, system)) = TARGETS.iter().find(|it| Some((it.1, it.2)) == parsed) else {
            let known = TARGETS.map(|(triple, ..)| triple).join(", ");
            return Err(Error::unsupported(format!("there is no back end for '{triple}'; the targets are {known}")));
        };
        let cpus = architecture.cpus();
        let wanted = cpu.unwrap_or(cpus[0].0);
        let Some(&(cpu, isa, features)) = cpus.iter().find(|(name, ..)| *name == wanted) else {
            let known = Vec::from_iter(cpus.iter().map(|(name, ..)| *name)).join(", ");
            bail!("{triple} has no CPU named '{wanted}'; choose from {known}");
        };
        Ok(Machine { architecture, system, triple, cpu, target: Target::new(isa).with(features.iter().copied()) })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, {}", self.triple, self.cpu)
    }
}
