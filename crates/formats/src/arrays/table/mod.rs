//! Tables with a row for each example, read a row at a time: CSV, JSON Lines, or a JSON list of objects.

mod cells;
mod delimited;
mod records;
mod write;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

pub use self::write::{TableWriter, is_for_rows};
use super::extension;

/// How much of a table is looked at to find its form and its header.
const SAMPLE_BYTES: u64 = 1 << 20;

/// What one input takes from each row.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub dtype: Option<DType>,
    /// That of one row's value, as far as it is known.
    pub shape: Option<Vec<Option<usize>>>,
}

impl Field {
    /// How many elements each row has, if that is fixed.
    fn count(&self) -> Option<usize> {
        self.shape.as_ref()?.iter().try_fold(1usize, |count, size| count.checked_mul((*size)?))
    }

    /// Gives a flat list or a lone value the shape of this field, where just one shape fits.
    fn shaped(&self, value: Tensor) -> Result<Tensor> {
        let Some(dims) =
            self.shape.as_ref().filter(|dims| value.shape().len() <= 1 && dims.len() != value.shape().len())
        else {
            return Ok(value);
        };
        let shape = Vec::from_iter(dims.iter().map(|size| size.unwrap_or(1)));
        Ok(value.reshaped(&shape).unwrap_or(value))
    }

    /// The place of this field among `names`. Case and spaces count only where they tell two names apart.
    fn place_among<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<Option<usize>> {
        place_of(&self.name, names)
    }
}

fn place_of<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<Option<usize>> {
    let places =
        |fits: &dyn Fn(&str) -> bool| Vec::from_iter(names.clone().enumerate().filter(|it| fits(it.1)).map(|it| it.0));
    let (exact, plain) = (places(&|name| name == wanted), simplified(wanted));
    match if exact.is_empty() { places(&|name| simplified(name) == plain) } else { exact }[..] {
        [] => Ok(None),
        [place] => Ok(Some(place)),
        _ => bail!("'{wanted}' is there twice; rename one"),
    }
}

fn simplified(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-', '[', '.'], "_").replace(']', "")
}

type Rows = Box<dyn Iterator<Item = Result<(u64, Vec<Tensor>)>>>;

/// Gives each row's line, and its value for each field.
pub struct Table {
    path: PathBuf,
    rows: Rows,
    bytes_read: Arc<AtomicU64>,
    pub bytes: u64,
    /// Says how columns were matched, if not by name.
    pub note: Option<String>,
}

struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}

/// The file as UTF-8, or from what its byte-order mark says.
fn text(path: &Path, counter: Arc<AtomicU64>) -> Result<impl BufRead + 'static> {
    let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok(BufReader::new(builder.utf8_passthru(true).strip_bom(true).build(Counted(File::open(path)?, counter))))
}

fn sample(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    text(path, Arc::default())?.take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Table {
    /// Whether the file is a table, by its name; or, for `.json`, because it is not one object of arrays.
    pub fn is_at(path: &Path) -> bool {
        match &extension(path)[..] {
            "csv" | "tsv" | "jsonl" | "ndjson" => true,
            "json" => path.is_file() && sample(path).is_ok_and(|text| records::is_table(&text)),
            _ => false,
        }
    }

    pub fn open(path: &Path, fields: Vec<Field>) -> Result<Table> {
        let open = || {
            ensure!(std::fs::metadata(path)?.is_file(), "it is not a regular file");
            ensure!(!fields.is_empty(), "no input is left for the table to fill");
            let (bytes_read, sample) = (Arc::default(), sample(path)?);
            ensure!(!sample.starts_with("PK\x03\x04"), "it is a spreadsheet or an archive; save it as CSV");
            let text = text(path, Arc::clone(&bytes_read))?;
            let (rows, note) = match extension(path).ends_with("sv") {
                true => delimited::rows(text, &sample, fields)?,
                false => (records::rows(text, &sample, fields)?, None),
            };
            Ok(Table { path: path.into(), rows, note, bytes_read, bytes: path.metadata()?.len() })
        };
        open().map_err(|error: Error| error.within(path.display()))
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }
}

impl Iterator for Table {
    type Item = Result<(u64, Vec<Tensor>)>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.rows.next()?.map_err(|error| error.within(self.path.display())))
    }
}
