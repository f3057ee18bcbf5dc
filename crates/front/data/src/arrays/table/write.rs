//! Outputs as CSV, JSON Lines or Parquet, a batch at a time.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use tenrace_tensor::{Error, Result, Tensor, ensure};

use super::parquet_out::ParquetWriter;
use super::{Kept, Typed};
use crate::arrays::json;

pub struct TableWriter<W: Write + Send>(Form<W>);

enum Form<W: Write + Send> {
    Text(TextWriter<W>),
    Parquet(Box<ParquetWriter<W>>),
}

struct TextWriter<W: Write> {
    out: W,
    is_csv: bool,
    /// Once a CSV file has its header, the elements that each column has in a row.
    widths: Option<Vec<usize>>,
}

/// An output or a kept column, ready to be written.
struct Column<'a> {
    name: &'a str,
    /// The shape of what one row has.
    shape: &'a [usize],
    /// The elements of all rows.
    cells: std::vec::IntoIter<String>,
}

impl Column<'_> {
    fn width(&self) -> usize {
        self.shape.iter().product()
    }
}

/// A cell that a spreadsheet shows as text, where it would otherwise run as a formula. A signed number is no formula.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    if is_formula && text.parse::<f64>().is_err() { format!("'{text}") } else { text.to_owned() }
}

fn string_cell(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => as_text(text),
        Err(_) => json::files::spell_string(bytes),
    }
}

/// Whether `path` names a file that a [`TableWriter`] writes.
pub fn is_for_rows(path: &Path) -> bool {
    matches!(&super::extension(path)[..], "csv" | "jsonl" | "parquet")
}

impl<W: Write + Send> TableWriter<W> {
    /// Writes CSV or Parquet if the extension of `path` says so, and otherwise JSON Lines.
    pub fn new(out: W, path: &Path) -> Self {
        TableWriter(match &super::extension(path)[..] {
            "parquet" => Form::Parquet(Box::new(ParquetWriter::new(out))),
            extension => Form::Text(TextWriter { out, is_csv: extension == "csv", widths: None }),
        })
    }

    /// Adds a row for each index of the outputs' first axis, with the `kept` cells in front. Scalars make one row.
    pub fn add(&mut self, kept: &[Kept], outputs: &[(String, Tensor)]) -> Result<()> {
        let rows_of = |tensor: &Tensor| tensor.shape().first().copied().unwrap_or(1);
        let rows = outputs.first().map_or(0, |(_, tensor)| rows_of(tensor));
        for (name, tensor) in outputs {
            let shape = tensor.shape();
            ensure!(
                rows_of(tensor) == rows,
                "'{name}' has the shape {shape:?}, and not {rows} rows; write .npz or .json"
            );
        }
        match &mut self.0 {
            Form::Text(writer) => writer.add(kept, outputs, rows),
            Form::Parquet(writer) => writer.add(kept, outputs),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.0 {
            Form::Text(_) => Ok(()),
            Form::Parquet(writer) => writer.finish(),
        }
    }
}

impl<W: Write> TextWriter<W> {
    fn add(&mut self, kept: &[Kept], outputs: &[(String, Tensor)], rows: usize) -> Result<()> {
        let mut columns = Vec::new();
        for column in kept {
            let (name, cells) = (&column.name, column.typed()?);
            let spell = |cell: &Typed| if self.is_csv { cell.text().to_owned() } else { cell.to_json() };
            columns.push(Column { name, shape: &[], cells: Vec::from_iter(cells.iter().map(spell)).into_iter() });
        }
        for (name, tensor) in outputs {
            let shape = tensor.shape();
            let cells = match tensor.strings() {
                Ok(strings) if self.is_csv => Vec::from_iter(strings.iter().map(|bytes| string_cell(bytes))),
                _ => json::files::spelled(tensor)?,
            };
            columns.push(Column { name, shape: shape.get(1..).unwrap_or_default(), cells: cells.into_iter() });
        }
        if self.is_csv { self.add_csv(&mut columns, rows) } else { self.add_json_lines(&mut columns, rows) }
    }

    fn add_json_lines(&mut self, columns: &mut [Column], rows: usize) -> Result<()> {
        for _ in 0..rows {
            for (place, column) in columns.iter_mut().enumerate() {
                let before = if place == 0 { "{" } else { ", " };
                write!(self.out, "{before}{}: ", json::files::spell_string(column.name.as_bytes()))?;
                json::files::write_lists(&mut self.out, column.shape, &mut column.cells)?;
            }
            self.out.write_all(b"}\n")?;
        }
        Ok(())
    }

    fn add_csv(&mut self, columns: &mut [Column], rows: usize) -> Result<()> {
        let mut csv = csv::Writer::from_writer(&mut self.out);
        let widths = Vec::from_iter(columns.iter().map(Column::width));
        match &self.widths {
            Some(earlier) => ensure!(*earlier == widths, "the rows differ in length; write .jsonl"),
            None => {
                csv.write_record(header(columns)?).map_err(Error::invalid)?;
                self.widths = Some(widths.clone());
            }
        }
        for _ in 0..rows {
            let cells = columns.iter_mut().zip(&widths).flat_map(|(column, &width)| column.cells.by_ref().take(width));
            csv.write_record(cells).map_err(Error::invalid)?;
        }
        Ok(csv.flush()?)
    }
}

/// A column of several elements gets the names `x_0`, `x_1` and so on.
fn header(columns: &[Column]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for column in columns {
        match column.width() {
            1 => names.push(as_text(column.name)),
            width => names.extend((0..width).map(|place| as_text(&format!("{}_{place}", column.name)))),
        }
    }
    let mut seen = HashSet::new();
    for name in &names {
        ensure!(seen.insert(name), "two columns would have the name '{name}'; write .jsonl");
    }
    Ok(names)
}
