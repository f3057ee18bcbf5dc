//! Tables in JSON: objects one after another, or in a list. Keys that are not wanted are passed over.

use std::io::{self, BufRead};

use tenrace_tensor::{Error, Result, Tensor, bail, ensure};

use super::{Entries, Entry, Field, Row, Skip, Typed, Wanted, place_of};
use crate::arrays::json::{self, files::Record};

/// Whether JSON that starts with `sample` is a list, or has a second object after its first.
pub fn is_table(sample: &str) -> bool {
    sample.trim_start().starts_with('[')
        || json::files::first_record(sample).is_ok_and(|(_, rest)| rest.trim_start().starts_with('{'))
}

/// The text of the value that `record` has for `key`.
fn value_of<'a>(record: &Record<'a>, key: &str) -> Result<&'a str> {
    let Record::Object(entries) = record else { bail!("a row must be an object that has this key") };
    match place_of(key, entries.iter().map(|(key, _)| key.as_str()))? {
        Some(place) => Ok(entries[place].1),
        None => bail!("the row has no such key"),
    }
}

fn row(number: u64, record: &Record, wanted: &Wanted) -> Result<Entry> {
    let value = |field: &Field| -> Result<Tensor> {
        let text = match (record, value_of(record, &field.name)) {
            (Record::Object(_), Ok("null") | Err(_)) if wanted.are_features => return field.absent(),
            (Record::Value(text), _) if wanted.fields.len() == 1 => text,
            (_, text) => text?,
        };
        field.shaped(json::files::read_value(text)?.into_tensor(field.dtype)?)
    };
    let mut row = Row { number, values: Vec::new(), kept: Vec::new(), spans_from_line: None };
    for field in &wanted.fields {
        row.values.push(value(field).map_err(|error| error.within(format_args!("'{}'", field.name)))?);
    }
    let has_any = !wanted.are_features || row.values.iter().any(|value| !value.is_empty());
    ensure!(has_any, "it has none of the keys {}", wanted.names());
    for key in &wanted.kept {
        let value = value_of(record, key).map_err(|error| error.within(format_args!("'{key}'")))?;
        row.kept.push(Typed::from_json(value));
    }
    Ok(Entry::Row(row))
}

fn not_text(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidData => Error::invalid("it is not UTF-8 text; save it as that"),
        _ => error.into(),
    }
}

fn line_entry(number: u64, line: io::Result<String>, wanted: &Wanted) -> Result<Entry> {
    let line = line.map_err(not_text)?;
    if line.trim().is_empty() {
        return Ok(Entry::Skipped(Skip::Empty, number));
    }
    row(number, &json::files::only_record(&line)?, wanted)
}

/// Whether the first line holds a whole record, and is not the only one.
fn has_a_record_a_line(sample: &str) -> bool {
    let mut lines = sample.lines().filter(|line| !line.trim().is_empty());
    let Some(Ok((_, rest))) = lines.next().map(json::files::first_record) else { return false };
    rest.trim().is_empty() && lines.next().is_some()
}

pub fn entries(mut text: impl BufRead + 'static, sample: &str, wanted: Wanted) -> Result<Entries> {
    let in_row = |number: u64, entry: Result<Entry>| entry.map_err(|error| error.within(format_args!("row {number}")));
    if has_a_record_a_line(sample) {
        let lines = (1..).zip(text.lines());
        return Ok(Box::new(lines.map(move |(number, line)| in_row(number, line_entry(number, line, &wanted)))));
    }
    let mut whole = String::new();
    text.read_to_string(&mut whole).map_err(not_text)?;
    let records = (1..).zip(json::files::records(&whole)?);
    let entries = Vec::from_iter(records.map(|(number, record)| in_row(number, row(number, &record, &wanted))));
    Ok(Box::new(entries.into_iter()))
}
