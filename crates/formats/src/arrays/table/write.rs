//! Outputs as CSV or JSON Lines, a batch at a time.

use std::io::Write;
use std::path::Path;

use tenrace_tensor::{Error, Result, Tensor, ensure};

use crate::arrays::json;

pub struct TableWriter<W: Write> {
    out: W,
    is_csv: bool,
    /// Once a CSV file has its header, the elements that each output has in a row.
    widths: Option<Vec<usize>>,
}

/// A cell that a spreadsheet shows as text, where it would otherwise run as a formula.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

/// Whether `path` names a file that a [`TableWriter`] writes.
pub fn is_for_rows(path: &Path) -> bool {
    matches!(&super::extension(path)[..], "csv" | "jsonl")
}

impl<W: Write> TableWriter<W> {
    /// Writes CSV if `path` ends in `.csv`, and otherwise JSON Lines.
    pub fn new(out: W, path: &Path) -> Self {
        TableWriter { out, is_csv: super::extension(path) == "csv", widths: None }
    }

    /// Adds a row for each index of the outputs' first axis. Scalars make one row.
    pub fn add(&mut self, outputs: &[(String, Tensor)]) -> Result<()> {
        let rows_of = |tensor: &Tensor| tensor.shape().first().copied().unwrap_or(1);
        let rows = outputs.first().map_or(0, |(_, tensor)| rows_of(tensor));
        let (mut columns, mut widths) = (Vec::new(), Vec::new());
        for (name, tensor) in outputs {
            let shape = tensor.shape();
            ensure!(
                rows_of(tensor) == rows,
                "'{name}' has the shape {shape:?}, and not {rows} rows; write .npz or .json"
            );
            let cell = |bytes: &Vec<u8>| {
                as_text(&str::from_utf8(bytes).map_or_else(|_| json::spell_string(bytes), String::from))
            };
            columns.push(match tensor.strings() {
                Ok(strings) if self.is_csv => Vec::from_iter(strings.iter().map(cell)).into_iter(),
                _ => json::spelled(tensor)?.into_iter(),
            });
            widths.push(shape.iter().skip(1).product::<usize>());
        }
        if !self.is_csv {
            for _ in 0..rows {
                for (place, ((name, tensor), cells)) in outputs.iter().zip(&mut columns).enumerate() {
                    write!(
                        self.out,
                        "{}{}: ",
                        if place == 0 { "{" } else { ", " },
                        json::spell_string(name.as_bytes())
                    )?;
                    json::write_lists(&mut self.out, tensor.shape().get(1..).unwrap_or_default(), cells)?;
                }
                self.out.write_all(b"}\n")?;
            }
            return Ok(());
        }
        let mut csv = csv::Writer::from_writer(&mut self.out);
        if self.widths.is_none() {
            let names = outputs.iter().zip(&widths).flat_map(|((name, _), &width)| {
                (0..width).map(move |at| as_text(&if width == 1 { name.clone() } else { format!("{name}_{at}") }))
            });
            csv.write_record(names).map_err(Error::invalid)?;
        }
        ensure!(*self.widths.get_or_insert(widths.clone()) == widths, "the rows differ in length; write .jsonl");
        for _ in 0..rows {
            let cells = columns.iter_mut().zip(&widths).flat_map(|(cells, &width)| cells.take(width));
            csv.write_record(cells).map_err(Error::invalid)?;
        }
        Ok(csv.flush()?)
    }
}
