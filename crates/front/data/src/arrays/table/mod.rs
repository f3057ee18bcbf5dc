//! Tables with a row for each example, read a batch of rows at a time.
//!
//! CSV (`delimited`), JSON (`records`), TFRecord (`examples`) and pictures (`files`) come a row at a time, and `rows` stacks
//! those. Parquet and Arrow come as `columns` already.

mod arrow;
mod cells;
mod columns;
mod delimited;
mod examples;
mod files;
mod kept;
mod parquet_out;
mod records;
mod rows;
mod splitter;
mod wanted;
mod write;

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tenrace_formats::records::Records;
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use self::columns::{Columns, Format};
pub use self::kept::{Kept, Typed};
use self::rows::{Entries, Entry, Row, Rows, Skip};
pub use self::wanted::{Field, Wanted};
use self::wanted::{columns_of, kept_columns, names, place_of};
pub use self::write::{TableWriter, is_for_rows};
use super::extension;

/// How much of a table is looked at to find its form and its header.
const SAMPLE_BYTES: u64 = 1 << 20;

/// Some rows that follow each other. Each tensor and each kept column has one for each.
pub struct Batch {
    /// Those of the first and the last in their file.
    pub numbers: [u64; 2],
    pub count: usize,
    /// One for each field, or the one that has the serialised examples.
    pub values: Vec<Tensor>,
    pub kept: Vec<Kept>,
}

/// How many bytes have been read.
type Counter = Arc<AtomicU64>;

struct Counted(File, Counter);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}

impl Seek for Counted {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        self.0.seek(to)
    }
}

/// The file as UTF-8, or from what its byte-order mark says.
fn text(path: &Path, counter: Counter) -> Result<impl BufRead + 'static> {
    let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Ok(BufReader::new(builder.utf8_passthru(true).strip_bom(true).build(Counted(File::open(path)?, counter))))
}

fn sample(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    text(path, Arc::default())?.take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// One file of a table.
enum Part {
    Rows(Rows),
    Columns(Columns),
}

pub struct Table {
    /// That of the part that is being read.
    pub path: PathBuf,
    part: Option<Part>,
    later_files: VecDeque<PathBuf>,
    wanted: Wanted,
    /// What to take where no column has the name of the one field, which takes serialised `tf.Example`s.
    features: Vec<Field>,
    bytes_read: Counter,
    pub bytes: u64,
    notes: files::Notes,
    /// Those that have been taken.
    told: BTreeSet<String>,
}

fn is_one_table(path: &Path) -> bool {
    match &extension(path)[..] {
        "csv" | "tsv" | "jsonl" | "ndjson" | "tfrecord" | "tfrecords" => true,
        "json" => path.is_file() && sample(path).is_ok_and(|text| records::is_table(&text)),
        _ => Format::at(path).is_some() || Records::is_at(path),
    }
}

impl Table {
    /// Whether `path` is a table, by its name or its first bytes; or, for `.json`, because it is not one object of arrays.
    /// A folder and a pattern of files are tables too.
    pub fn is_at(path: &Path) -> bool {
        is_one_table(path) || files::are_several(path)
    }

    /// The files that `path` stands for.
    pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
        if files::are_several(path) {
            files::list(path).map_err(|error| error.within(path.display()))
        } else {
            Ok(vec![path.into()])
        }
    }

    /// `features` are those that the model parses out of `tf.Example`s, if it does.
    pub fn open(path: &Path, wanted: Wanted, features: Vec<Field>) -> Result<Table> {
        ensure!(!wanted.fields.is_empty(), "{}: no input is left for the table to fill", path.display());
        let takes_strings = matches!(&wanted.fields[..], [only] if only.dtype == Some(DType::String));
        let features = if takes_strings { features } else { Vec::new() };
        let (bytes_read, notes, told) = Default::default();
        let (all, later_files) = (Table::files(path)?, VecDeque::new());
        let mut table =
            Table { path: path.into(), part: None, later_files, wanted, features, bytes_read, bytes: 0, notes, told };

        let are_several = files::are_several(path);
        let are_media = are_several && all.iter().any(|file| files::is_media(file));
        let is_read =
            |file: &PathBuf| !are_several || if are_media { files::is_media(file) } else { is_one_table(file) };
        let (read, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_read);
        ensure!(!read.is_empty(), "{}: there is no table, picture or sound there", path.display());
        if let Some(first) = others.first() {
            table.note(format!("passed over {} other files, such as {}", others.len(), first.display()));
        }
        table.bytes = read.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        if are_media {
            let kept =
                if table.wanted.kept.is_empty() { vec![files::NAME_COLUMN.into()] } else { table.wanted.kept.clone() };
            let wanted = Wanted { kept, ..table.wanted.clone() };
            let entries = files::entries(path, read, &wanted, table.bytes_read.clone(), table.notes.clone());
            table.part = Some(Part::Rows(Rows::new(entries.map_err(|error| error.within(path.display()))?, wanted)));
        } else {
            table.later_files = read.into();
        }
        table.start_next_file().map_err(|error| error.within(table.path.display()))?;
        Ok(table)
    }

    /// Whether the rows are stored by column, and so come fastest by the thousand.
    pub fn is_columnar(&self) -> bool {
        matches!(self.part, Some(Part::Columns(_)))
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    fn note(&self, text: String) {
        self.notes.borrow_mut().push(text);
    }

    /// What the user should know and has not been told: how columns were matched, and which rows were skipped.
    pub fn take_notes(&mut self) -> Vec<String> {
        self.notes.borrow().iter().filter(|&note| self.told.insert(note.clone())).cloned().collect()
    }

    /// At most `most` rows whose values have one shape, or `None` at the end.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<Batch>> {
        let mut next = || {
            while let Some(part) = &mut self.part {
                let batch = match part {
                    Part::Rows(rows) => rows.next_batch(most)?,
                    Part::Columns(columns) => columns.next_batch(most)?,
                };
                if batch.is_some() {
                    return Ok(batch);
                }
                if let Some(Part::Rows(rows)) = self.part.take() {
                    rows.closing_notes().into_iter().for_each(|text| self.note(text));
                }
                self.start_next_file()?;
            }
            Ok(None)
        };
        next().map_err(|error: Error| error.within(self.path.display()))
    }

    fn start_next_file(&mut self) -> Result<()> {
        let Some(path) = self.later_files.pop_front() else { return Ok(()) };
        self.path = path;
        let before = self.bytes_read();
        let (part, notes) = match self.open_file(self.wanted.clone()) {
            Err(_) if !self.features.is_empty() => {
                self.bytes_read.store(before, Relaxed);
                self.open_file(Wanted { fields: self.features.clone(), are_features: true, ..self.wanted.clone() })?
            }
            opened => opened?,
        };
        self.part = Some(part);
        notes.into_iter().for_each(|text| self.note(text));
        Ok(())
    }

    fn open_file(&self, wanted: Wanted) -> Result<(Part, Vec<String>)> {
        let (path, counter) = (&self.path, self.bytes_read.clone());
        ensure!(std::fs::metadata(path)?.is_file(), "it is not a regular file");
        if let Some(format) = Format::at(path) {
            return Columns::open(path, format, wanted, counter)
                .map(|(columns, notes)| (Part::Columns(columns), notes));
        }
        if Records::is_at(path) || extension(path).starts_with("tfrecord") {
            let records = Records::new(Counted(File::open(path)?, counter))?;
            // A model that parses examples gets the records as they are.
            let entries = examples::entries(records, self.wanted.clone(), !self.features.is_empty());
            return Ok((Part::Rows(Rows::new(entries, self.wanted.clone())), Vec::new()));
        }
        let (sample, text) = (sample(path)?, text(path, counter)?);
        ensure!(!sample.starts_with("PK\x03\x04"), "it is a spreadsheet or an archive; save it as CSV");
        let (entries, note) = match &extension(path)[..] {
            "csv" => delimited::entries(text, &sample, delimited::CSV_SEPARATORS, wanted.clone())?,
            "tsv" => delimited::entries(text, &sample, delimited::TSV_SEPARATORS, wanted.clone())?,
            _ => (records::entries(text, &sample, wanted.clone())?, None),
        };
        let mut rows = Rows::new(entries, wanted);
        rows.peek()?;
        Ok((Part::Rows(rows), note.into_iter().collect()))
    }
}
