//! Internal to tenrace: feeds every reader damaged files.
//!
//! A target takes any bytes as far as the product would, and may refuse them but not panic. The tests change the seeds
//! at random, and `tools/fuzz` lets coverage guide the changes.

pub mod damage;
mod embedded;
mod inputs;
mod models;
mod seeds;

use std::path::Path;

use tempfile::TempDir;
use tenrace_tensor::Result;

pub struct Target {
    pub name: &'static str,
    /// Sound files to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Reads the bytes, in a folder from [`workplace`].
    pub run: fn(&[u8], &Path) -> Result<()>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "text", seeds: seeds::text, run: models::text },
    Target { name: "rules", seeds: seeds::rules, run: models::rules },
    Target { name: "graph", seeds: seeds::graph, run: models::graph },
    Target { name: "checkpoint", seeds: seeds::checkpoint, run: models::checkpoint },
    Target { name: "tflite", seeds: seeds::tflite, run: models::tflite },
    Target { name: "keras", seeds: seeds::keras, run: models::keras },
    Target { name: "stablehlo", seeds: seeds::stablehlo, run: models::stablehlo },
    Target { name: "tokenizer", seeds: seeds::tokenizer, run: embedded::tokenizer },
    Target { name: "forest", seeds: seeds::forest, run: embedded::forest },
    Target { name: "tensors", seeds: seeds::tensors, run: inputs::tensors },
    Target { name: "tables", seeds: seeds::tables, run: inputs::tables },
    Target { name: "request", seeds: seeds::request, run: inputs::request },
];

pub fn target(name: &str) -> Option<&'static Target> {
    TARGETS.iter().find(|target| target.name == name)
}

/// A folder with copies of the models whose files a target replaces.
pub fn workplace() -> Result<TempDir> {
    let (folder, fixtures) = (tempfile::tempdir()?, seeds::path(seeds::FORMATS));
    for file in seeds::files(&fixtures) {
        let copy = folder.path().join(file.strip_prefix(&fixtures).unwrap_or(&file));
        std::fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
        std::fs::copy(file, copy)?;
    }
    Ok(folder)
}

/// Succeeds if any of the ways to read some bytes does. All are tried.
fn any(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()))
}
