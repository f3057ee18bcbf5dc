//! The crate's modules import each other only in the order that `src/lib.rs` states.

use std::fs;
use std::path::{Path, PathBuf};

/// A module, and the last module that may import it.
const LAST_IMPORTERS: [(&str, &str); 2] = [("nodes", "schedule"), ("nests", "emit")];

/// The top-level modules, in the order in which `lib.rs` declares them.
fn declared_modules(sources: &Path) -> Vec<String> {
    let text = fs::read_to_string(sources.join("lib.rs")).unwrap();
    let names = text.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    names.map(str::to_owned).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files
}

/// The name after each path to the crate's root in `text`, which is a module `depth` levels below that root. A group
/// such as `crate::{a, b}` gives an empty name, so that it is refused and not overlooked.
fn imported_names(text: &str, depth: usize) -> Vec<String> {
    let mut names = Vec::new();
    for line in text.lines().map(str::trim) {
        // A module of tests inside the file is one level deeper.
        if line.starts_with("//") || line == "use super::*;" {
            continue;
        }
        for root in ["crate::".to_owned(), "super::".repeat(depth)] {
            for rest in line.split(&root).skip(1) {
                names.push(rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect());
            }
        }
    }
    names
}

/// What is wrong with the imports of the file at `path` under `src`, which holds `text`.
fn faults(modules: &[String], path: &Path, text: &str) -> Vec<String> {
    let place = |name: &str| modules.iter().position(|module| module == name);
    let without_extension = path.with_extension("");
    let levels: Vec<&str> = without_extension.iter().map(|level| level.to_str().unwrap()).collect();
    let own = place(levels[0]).expect("lib.rs declares every module");
    let depth = levels.iter().filter(|&&level| level != "mod").count();

    let mut faults = Vec::new();
    for name in imported_names(text, depth) {
        let is_earlier = place(&name).is_some_and(|imported| imported <= own);
        let is_hidden = LAST_IMPORTERS.iter().any(|&(module, last)| module == name && own > place(last).unwrap());
        if !is_earlier || is_hidden {
            faults.push(format!("{} imports `{name}`", path.display()));
        }
    }
    faults
}

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn a_module_imports_only_those_before_it() {
    let modules = declared_modules(&sources());
    let mut steps = modules.clone();
    let stated = ["nodes", "nests", "schedule", "emit", "jit", "plan", "run", "compiler", "object"];
    steps.retain(|module| stated.contains(&module.as_str()));
    assert_eq!(steps, stated);

    let mut all_faults = Vec::new();
    for file in files_under(&sources()) {
        let path = file.strip_prefix(sources()).unwrap();
        if path != Path::new("lib.rs") {
            all_faults.extend(faults(&modules, path, &fs::read_to_string(&file).unwrap()));
        }
    }
    assert!(all_faults.is_empty(), "{all_faults:#?}");
}

#[test]
fn an_import_against_the_order_is_noticed_however_it_is_written() {
    let modules = declared_modules(&sources());
    let count = |path: &str, text: &str| faults(&modules, Path::new(path), text).len();
    assert_eq!(count("emit/loops.rs", "use crate::schedule::Schedule;\nuse super::bundle::Bundle;"), 0);
    assert_eq!(count("schedule/rows.rs", "use crate::emit::Launch;"), 1);
    assert_eq!(count("schedule/rows.rs", "use super::super::emit::Launch;"), 1);
    assert_eq!(count("plan/mod.rs", "let compiler = super::compiler::Compiler::new();"), 1);
    assert_eq!(count("plan/mod.rs", "use crate::Compiler;"), 1);
    assert_eq!(count("jit.rs", "use crate::{emit, plan};"), 1);
    assert_eq!(count("plan/frame.rs", "use crate::nests::Nest;"), 1);
}
