//! Internal to tenrace: op tables (`.ops`), rewrite rules (`.rules`), and the build step that turns them into Rust.
//!
//! `docs/rules.md` describes both languages, and what the generated matchers ask of the IR they run on.

pub mod ast;
mod check;
mod expand;
mod generate;
mod lexer;
mod parser;
mod table;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use generate::generate;
pub use parser::{parse_ops, parse_rows_and_rules, parse_rules};
pub use table::{AttrDecl, Row, Table, variant_name};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub file: Arc<str>,
    pub line: usize,
}

impl Position {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error { position: self.clone(), message: message.into() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A mistake in a table or a rule.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    pub position: Position,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.position, self.message)
    }
}

/// A build script's `main` prints its error with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

/// For interpreters: checks `rules`, and spells out their alternatives and the orders of their operands.
pub fn expand(table: &Table, rules: &[ast::Rule]) -> Result<Vec<ast::Rule>> {
    let mut plain = Vec::new();
    for written in rules {
        for rule in expand::alternatives(table, written)? {
            check::check(table, &rule)?;
            plain.extend(expand::operand_orders(table, &rule));
        }
    }
    Ok(plain)
}

/// For build scripts: reads the op tables at `paths`, each a file or a folder of `.ops` files.
pub fn read_table(paths: &[impl AsRef<Path>]) -> Result<Table> {
    Table::new(read_all(paths, "ops", parse_ops)?)
}

/// For build scripts: reads the rules at `paths`, each a file or a folder of `.rules` files.
pub fn read_rules(paths: &[impl AsRef<Path>]) -> Result<Vec<ast::Rule>> {
    read_all(paths, "rules", parse_rules)
}

/// For build scripts: compiles the rules at `paths`, each a file or a folder of `.rules` files, into
/// `$OUT_DIR/{function}.rs`, which defines `fn {function}` and `fn {function}_covers`.
pub fn compile(table: &Table, paths: &[impl AsRef<Path>], function: &str) -> Result<()> {
    let rules = read_rules(paths)?;
    write_output(&format!("{function}.rs"), &generate(table, &rules, function)?)
}

/// As [`compile`], where each rule that matches first calls the helper `fired` with its `file:line`.
pub fn compile_traced(table: &Table, paths: &[impl AsRef<Path>], function: &str) -> Result<()> {
    let mut rules = read_rules(paths)?;
    for rule in &mut rules {
        let call = ast::Expr::Call("fired".into(), vec![ast::Expr::Str(rule.position.to_string())]);
        rule.lets.insert(0, ("fired".into(), call));
    }
    write_output(&format!("{function}.rs"), &generate(table, &rules, function)?)
}

/// For build scripts: writes `text` to the file `name` in `$OUT_DIR`.
pub fn write_output(name: &str, text: &str) -> Result<()> {
    let path = PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default()).join(name);
    std::fs::write(&path, text).map_err(|error| io_error(&path, error))
}

fn read_all<T>(paths: &[impl AsRef<Path>], extension: &str, parse: fn(&str, &str) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        println!("cargo::rerun-if-changed={}", path.display());
        let mut files: Vec<PathBuf> = match std::fs::read_dir(path) {
            Ok(entries) => {
                entries.flatten().map(|e| e.path()).filter(|p| p.extension().is_some_and(|e| e == extension)).collect()
            }
            Err(_) => vec![path.to_owned()],
        };
        files.sort();
        for file in files {
            let text = std::fs::read_to_string(&file).map_err(|error| io_error(&file, error))?;
            items.extend(parse(&file.display().to_string(), &text)?);
        }
    }
    Ok(items)
}

fn io_error(path: &Path, error: std::io::Error) -> Error {
    Position { file: path.display().to_string().into(), line: 1 }.error(error.to_string())
}
