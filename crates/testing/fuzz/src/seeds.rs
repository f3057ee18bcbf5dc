//! Sound files for each target, mostly the fixtures of other crates' tests.

use std::fs;
use std::path::{Path, PathBuf};

pub const FORMATS: &str = "front/formats/tests/fixtures";
const GRAPHS: &str = "tenrace/tests/graphs";
pub const FOREST_SEPARATOR: &[u8] = b"<next file>";

/// A path from the folder of all crates.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

/// The files at any depth, in order.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return vec![folder.into()] };
    let mut files = Vec::from_iter(entries.flatten().flat_map(|entry| files(&entry.path())));
    files.sort();
    files
}

fn read(folders: &[&str], endings: &[&str]) -> Vec<Vec<u8>> {
    let files = folders.iter().flat_map(|folder| files(&path(folder)));
    let wanted = files.filter(|file| endings.iter().any(|ending| file.to_string_lossy().ends_with(ending)));
    wanted.filter_map(|file| fs::read(file).ok()).collect()
}

fn pieces(files: &[Vec<u8>], separator: &str) -> Vec<Vec<u8>> {
    let split = |file| Vec::from_iter(String::from_utf8_lossy(file).split(separator).map(Vec::from));
    files.iter().flat_map(|file| split(file)).filter(|piece| !piece.is_empty()).collect()
}

pub fn text() -> Vec<Vec<u8>> {
    let cases = |file| {
        let parts = pieces(&[file], "// -----\n");
        Vec::from_iter(parts.iter().skip(1).map(|case| [&parts[0][..], case].concat()))
    };
    let others = read(&["base/ir/tests", "tools/convert/tests", "tenrace/tests", "testing/fuzz/seeds"], &[".mlir"]);
    read(&["tools/tfopt/tests"], &[".mlir"]).into_iter().flat_map(cases).chain(pieces(&others, "// -----\n")).collect()
}

pub fn rules() -> Vec<Vec<u8>> {
    pieces(&read(&["testing/fuzz/seeds"], &[".rules"]), "\n\n")
}

pub fn graph() -> Vec<Vec<u8>> {
    read(&[FORMATS, GRAPHS, "testing/fuzz/seeds"], &[".pb", ".pbtxt", ".meta", ".tar", ".zip"])
}

pub fn checkpoint() -> Vec<Vec<u8>> {
    read(&[FORMATS], &[".index", "00002-of-00003", "checkpoint"])
}

pub fn tflite() -> Vec<Vec<u8>> {
    read(&["front/formats/tests/tflite"], &[".tflite"])
}

/// HDF5 files, and the architectures that those hold as text.
pub fn keras() -> Vec<Vec<u8>> {
    let files = read(&[FORMATS], &[".h5"]);
    let architecture = |file: &Vec<u8>| {
        let start = file.windows(b"{\"class_name\"".len()).position(|text| text == b"{\"class_name\"")?;
        let mut values = serde_json::Deserializer::from_slice(&file[start..]).into_iter::<serde_json::Value>();
        Some(values.next()?.ok()?.to_string().replace(',', ", ").replace(':', ": ").into_bytes())
    };
    [Vec::from_iter(files.iter().filter_map(architecture)), files].concat()
}

pub fn stablehlo() -> Vec<Vec<u8>> {
    read(&[GRAPHS], &[".mlirbc"])
}

pub fn tokenizer() -> Vec<Vec<u8>> {
    read(&[GRAPHS], &[".model"])
}

/// Each forest as one file: its own files, with [`FOREST_SEPARATOR`] between them.
pub fn forest() -> Vec<Vec<u8>> {
    let folders = files(&path(GRAPHS)).into_iter().filter(|file| file.ends_with("data_spec.pb"));
    let joined = |folder: PathBuf| {
        let parts = ["/header.pb", "data_spec.pb", "_header.pb", "-of-00001"];
        parts.map(|ending| read(&[&folder.to_string_lossy()], &[ending]).concat()).join(FOREST_SEPARATOR)
    };
    folders.map(|file| joined(file.with_file_name(""))).collect()
}

pub fn tensors() -> Vec<Vec<u8>> {
    let files = read(
        &["front/data/tests", "middle/host/tests/codecs", "testing/fuzz/seeds/tensors"],
        &[".npz", ".npy", ".jpg", ".png", ".gif", ".bmp", ".wav"],
    );
    [files, pieces(&read(&["testing/fuzz/seeds"], &["tensors.txt"]), "\n\n")].concat()
}

pub fn tables() -> Vec<Vec<u8>> {
    read(&["testing/fuzz/seeds/tables"], &[".parquet", ".arrow", ".tfrecord", ".pb"])
}

pub fn request() -> Vec<Vec<u8>> {
    pieces(&read(&["testing/fuzz/seeds"], &["requests.jsonl"]), "\n")
}
