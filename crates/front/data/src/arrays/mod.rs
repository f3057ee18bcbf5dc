//! Named arrays in `.npz` and `.json` files: a model's inputs and outputs.

mod convert;
pub mod json;
mod npy;
pub mod table;

pub use convert::{convert, numbers};
pub use npy::MAGIC as NPY_MAGIC;

use std::collections::HashSet;
use std::io::{Cursor, Seek, Write};
use std::path::Path;

use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use self::table::Kept;
use tenrace_formats::output;

/// An array as a file holds it, before the model says which type it wants.
#[derive(Clone, Debug)]
pub struct Array {
    tensor: Tensor,
    /// Whether the file states the type, as JSON does not.
    is_typed: bool,
}

impl From<Tensor> for Array {
    fn from(tensor: Tensor) -> Array {
        Array { tensor, is_typed: true }
    }
}

impl Array {
    pub fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    /// The array as a tensor of the `expected` type, where its values survive that; floats may be rounded.
    /// With no type expected, JSON's numbers become float32 and int32 where they fit, as they do in TensorFlow.
    pub fn into_tensor(self, expected: Option<DType>) -> Result<Tensor> {
        let narrow = match (expected, self.tensor.dtype()) {
            (Some(dtype), _) => return convert::convert(self.tensor, dtype),
            (None, DType::F64) if !self.is_typed => DType::F32,
            (None, DType::I64) if !self.is_typed => DType::I32,
            (None, _) => return Ok(self.tensor),
        };
        Ok(convert::convert(self.tensor.clone(), narrow).unwrap_or(self.tensor))
    }
}

/// The arrays of an `.npz` file, or of a JSON object of nested lists. The contents say which it is.
pub fn read(path: &Path) -> Result<Vec<(String, Array)>> {
    named(&contents(path)?).map_err(|error| error.within(path.display()))
}

pub fn contents(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::from(error).within(path.display()))
}

/// The array in the bytes of a `.npy` file, or `None` for other bytes.
pub fn unnamed(mut bytes: &[u8]) -> Option<Result<Array>> {
    let size = bytes.len() as u64;
    bytes.starts_with(npy::MAGIC).then(|| npy::read(&mut bytes, size).map(Array::from))
}

/// As [`read`], from the file's bytes.
pub fn named(bytes: &[u8]) -> Result<Vec<(String, Array)>> {
    ensure!(
        !bytes.starts_with(npy::MAGIC),
        "it is one array without a name; save it with numpy.savez(file, name=array)"
    );
    let arrays = if bytes.starts_with(b"PK") { read_npz(bytes)? } else { json::files::read_object(bytes)? };
    let mut names = HashSet::new();
    if let Some((name, _)) = arrays.iter().find(|(name, _)| !names.insert(name)) {
        bail!("the key '{name}' appears twice");
    }
    Ok(arrays)
}

/// One JSON value: a number, bool or string, or nested lists of them.
pub fn parse(text: &str) -> Result<Array> {
    json::files::read_value(text)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Fails unless [`write()`] knows the extension of `path`.
pub fn check_output(path: &Path) -> Result<()> {
    if !table::is_for_rows(path) && !matches!(&extension(path)[..], "npz" | "json") {
        bail!("{}: the name of an output file must end in .npz, .json, .jsonl, .csv or .parquet", path.display());
    }
    Ok(())
}

/// Writes an `.npz`, `.json`, `.jsonl`, `.csv` or `.parquet` file, by the extension of `path`. It appears whole or not at all.
pub fn write(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    write_with(path, &[], tensors)
}

/// As [`write()`], with columns of a table in front of the tensors.
pub fn write_with(path: &Path, kept: &[Kept], tensors: &[(String, Tensor)]) -> Result<()> {
    check_output(path)?;
    let write = || {
        if let Some((name, tensor)) = tensors.iter().find(|(_, tensor)| tensor.handles().is_ok()) {
            bail!("'{name}' is a {}, which no file can hold", tensor.dtype());
        }
        output::replace(path, |file| match &extension(path)[..] {
            "npz" => write_npz(file, kept, tensors),
            "json" => json::files::write_object(file, kept, tensors),
            _ => {
                let mut writer = table::TableWriter::new(file, path);
                writer.add(kept, tensors).and_then(|()| writer.finish())
            }
        })
    };
    write().map_err(|error| error.within(path.display()))
}

fn read_npz(bytes: &[u8]) -> Result<Vec<(String, Array)>> {
    let damaged = |error| Error::invalid(format_args!("the archive is damaged or cut short ({error})"));
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(damaged)?;
        let (name, size) = (String::from_utf8_lossy(member.name_raw()).into_owned(), member.size());
        let name = name.strip_suffix(".npy").unwrap_or(&name);
        let tensor =
            npy::read(&mut member, size).map_err(|error| Error::invalid(error).within(format_args!("'{name}'")))?;
        arrays.push((name.to_owned(), tensor.into()));
    }
    Ok(arrays)
}

/// The names of the arrays in an `.npz` file, which is not read further.
pub fn npz_names(path: &Path) -> Result<Vec<String>> {
    let mut archive = ZipArchive::new(std::fs::File::open(path)?).map_err(Error::invalid)?;
    let mut names = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(Error::invalid)?;
        names.push(String::from_utf8_lossy(member.name_raw()).trim_end_matches(".npy").to_owned());
    }
    Ok(names)
}

fn write_npz(file: impl Write + Seek, kept: &[Kept], tensors: &[(String, Tensor)]) -> Result<()> {
    let kept = kept.iter().map(Kept::to_strings).collect::<Result<Vec<_>>>()?;
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in kept.iter().chain(tensors) {
        archive.start_file(format!("{name}.npy"), options).map_err(std::io::Error::from)?;
        npy::write(&mut archive, tensor).map_err(|error| error.within(format_args!("'{name}'")))?;
    }
    archive.finish().map_err(std::io::Error::from)?;
    Ok(())
}
