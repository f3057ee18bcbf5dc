//! Compiling a model ahead of time.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use tenrace_aot::{Request, SizeRange};

use crate::{Error, Options, Result};

/// Compiles one signature to an ELF object or a static library that needs nothing but libc, as `tenrace compile` does.
///
/// In a `build.rs`:
///
/// ```no_run
/// tenrace::Compilation::new("models/iris").shape("flowers", &[1, 4]).link("iris")?;
/// # Ok::<(), tenrace::Error>(())
/// ```
///
/// The crate then takes the model's functions in with `mod iris { include!(concat!(env!("OUT_DIR"), "/iris.rs")); }`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Compilation(Request);

/// How many bytes a compiled model takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sizes {
    /// The machine code.
    pub code: usize,
    /// The packed weights and the variables' initial values.
    pub weights: usize,
    /// The buffer that each call needs.
    pub scratch: usize,
    /// The variables that calls change.
    pub state: usize,
}

impl Compilation {
    /// Starts from a SavedModel folder, a GraphDef, a `.mlir` file or a `.tflite` file.
    pub fn new(model: impl AsRef<Path>) -> Compilation {
        Compilation(Request { model: model.as_ref().to_owned(), options: Options::default().0, ..Request::default() })
    }

    /// How to load the model. Its tags, feeds, fetches, fast math and precision apply.
    pub fn options(self, options: &Options) -> Compilation {
        Compilation(Request { options: options.0.clone(), ..self.0 })
    }

    /// The triple to compile for, such as `aarch64-unknown-linux-gnu`. The default is this machine's architecture.
    pub fn target(self, triple: impl Into<String>) -> Compilation {
        Compilation(Request { target: Some(triple.into()), ..self.0 })
    }

    /// The instructions to use: `avx2`, `avx2-vnni`, `avx512`, `avx512-vnni` or `avx512-bf16` on x86-64, and `neon`,
    /// `dotprod` or `bf16` on 64-bit ARM. The default is the first of each, whatever this machine has.
    pub fn cpu(self, cpu: impl Into<String>) -> Compilation {
        Compilation(Request { cpu: Some(cpu.into()), ..self.0 })
    }

    /// What the symbols start with. The default is the name of the output file.
    pub fn name(self, name: impl Into<String>) -> Compilation {
        Compilation(Request { name: Some(name.into()), ..self.0 })
    }

    /// The signature to compile. The default is the only one, or else `serving_default`.
    pub fn signature(self, name: impl Into<String>) -> Compilation {
        Compilation(Request { signature: Some(name.into()), ..self.0 })
    }

    /// The shape of an input. Each input that has an unknown size needs one.
    pub fn shape(mut self, input: impl Into<String>, shape: &[usize]) -> Compilation {
        self.0.shapes.0.push((input.into(), shape.iter().copied().map(SizeRange::fixed).collect()));
        self
    }

    /// The sizes that each axis of an input may have. Each call then gives those that vary. Equal ranges in different
    /// inputs are one size.
    pub fn shape_ranges(mut self, input: impl Into<String>, ranges: &[RangeInclusive<usize>]) -> Compilation {
        let range =
            |range: &RangeInclusive<usize>| SizeRange { least: *range.start(), greatest: *range.end(), step: 1 };
        self.0.shapes.0.push((input.into(), ranges.iter().map(range).collect()));
        self
    }

    /// Writes `NAME.o` or `libNAME.a`, and beside it the C header `NAME.h` and the Rust module `NAME.rs`.
    pub fn write(&self, output: impl AsRef<Path>) -> Result<Sizes> {
        let report = self.0.write(output.as_ref()).map_err(Error::wrap)?;
        Ok(Sizes { code: report.code, weights: report.weights, scratch: report.scratch, state: report.state })
    }

    /// For a build script: writes the static library `library` to `OUT_DIR`, for Cargo's target, and tells Cargo to
    /// link it and to run the script again when the model changes.
    pub fn link(&self, library: &str) -> Result<Sizes> {
        let variable = |name| {
            let missing = || format!("{name} is not set; outside a build script, call `write` in place of `link`");
            std::env::var_os(name).ok_or_else(|| Error::wrap(tenrace_tensor::Error::invalid(missing())))
        };
        let folder = PathBuf::from(variable("OUT_DIR")?);
        let target = self.0.target.clone().unwrap_or(variable("TARGET")?.to_string_lossy().into_owned());
        let file = if target.ends_with("-msvc") { format!("{library}.lib") } else { format!("lib{library}.a") };
        let sizes = self.clone().target(target).write(folder.join(file))?;
        println!("cargo::rerun-if-changed={}", self.0.model.display());
        println!("cargo::rustc-link-search=native={}", folder.display());
        println!("cargo::rustc-link-lib=static={library}");
        Ok(sizes)
    }
}
