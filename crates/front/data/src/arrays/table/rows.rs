//! Tables that are stored by row, as batches.

use std::collections::BTreeMap;
use std::iter::Peekable;

use tenrace_tensor::{Buffer, Result, Tensor};

use super::examples::serialised;
use super::kept::Cells;
use super::{Batch, Kept, Typed, Wanted};

pub struct Row {
    /// Counted from 1 at the top of the file.
    pub number: u64,
    /// One for each field.
    pub values: Vec<Tensor>,
    /// One for each kept column.
    pub kept: Vec<Typed>,
    /// Its first line, if quotes make it run over several.
    pub spans_from_line: Option<u64>,
}

/// Why a row gets no answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Title,
    Empty,
    Header,
}

pub enum Entry {
    Row(Row),
    /// With the row's number.
    Skipped(Skip, u64),
}

pub type Entries = Box<dyn Iterator<Item = Result<Entry>>>;

/// How many rows are of some kind, and where the first is.
struct Tally {
    count: u64,
    first: u64,
}

impl Tally {
    /// As in "2 empty rows".
    fn rows(&self, adjective: &str) -> String {
        format!("{} {adjective}row{}", self.count, if self.count == 1 { "" } else { "s" })
    }
}

/// Gives the rows that have data, and counts the others.
pub struct Rows {
    entries: Peekable<Entries>,
    wanted: Wanted,
    skipped: BTreeMap<Skip, Tally>,
    /// The rows that run over several lines.
    spanning: Option<Tally>,
}

impl Rows {
    pub fn new(entries: Entries, wanted: Wanted) -> Rows {
        Rows { entries: entries.peekable(), wanted, skipped: BTreeMap::new(), spanning: None }
    }

    /// Says where the rows so far were not one for each line.
    pub fn closing_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (skip, tally) in &self.skipped {
            let rows = match skip {
                Skip::Title => format!("{} above the table", tally.rows("")),
                Skip::Empty => tally.rows("empty "),
                Skip::Header => tally.rows("repeated header "),
            };
            notes.push(format!("skipped {rows}, the first at row {}", tally.first));
        }
        if let Some(tally) = &self.spanning {
            notes.push(format!("quotes join several lines in {}, the first at line {}", tally.rows(""), tally.first));
        }
        notes
    }

    /// The next row, which stays the next.
    pub fn peek(&mut self) -> Result<Option<&Row>> {
        while let Some(&Ok(Entry::Skipped(skip, first))) = self.entries.peek() {
            self.skipped.entry(skip).or_insert(Tally { count: 0, first }).count += 1;
            self.entries.next();
        }
        match self.entries.peek() {
            Some(Ok(Entry::Row(row))) => Ok(Some(row)),
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(None),
        }
    }

    /// At most `most` rows whose values have one shape.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<Batch>> {
        let (mut rows, are_features) = (Vec::<Row>::new(), self.wanted.are_features);
        let fits = |a: &Row, b: &Row| {
            are_features
                || a.values.iter().zip(&b.values).all(|(a, b)| (a.dtype(), a.shape()) == (b.dtype(), b.shape()))
        };
        while rows.len() < most && self.peek()?.is_some_and(|row| rows.first().is_none_or(|first| fits(first, row))) {
            let Some(Ok(Entry::Row(mut row))) = self.entries.next() else { break };
            if let Some(first) = row.spans_from_line {
                self.spanning.get_or_insert(Tally { count: 0, first }).count += 1;
            }
            if are_features {
                row.values = vec![Tensor::from_strings(&[], vec![serialised(&self.wanted.fields, &row.values)?])?];
            }
            rows.push(row);
        }
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Ok(None) };
        let values =
            (0..first.values.len()).map(|place| stacked(&Vec::from_iter(rows.iter().map(|row| &row.values[place]))));
        let column = |(place, name): (usize, &String)| Kept {
            name: name.clone(),
            cells: Cells::Typed(rows.iter().map(|row| row.kept[place].clone()).collect()),
        };
        let kept = self.wanted.kept.iter().enumerate().map(column).collect();
        Ok(Some(Batch {
            numbers: [first.number, last.number],
            count: rows.len(),
            values: values.collect::<Result<_>>()?,
            kept,
        }))
    }
}

/// `values` have one type and shape, and there is at least one.
fn stacked(values: &[&Tensor]) -> Result<Tensor> {
    let shape = [&[values.len()], values[0].shape()].concat();
    match values.iter().map(|value| value.strings()).collect::<Result<Vec<_>>>() {
        Ok(strings) => Tensor::from_strings(&shape, strings.concat()),
        Err(_) => {
            let bytes = Vec::from_iter(values.iter().map(|value| value.bytes())).concat();
            Tensor::from_buffer(values[0].dtype(), &shape, Buffer::copy_of(&bytes))
        }
    }
}
