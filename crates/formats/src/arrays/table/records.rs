//! Tables in JSON: objects one after another, or in a list. Keys that name no input are passed over.

use std::io::BufRead;

use tenrace_tensor::{Error, Result, Tensor};

use super::{Field, Rows};
use crate::arrays::json::{self, Record};

/// Whether JSON that starts with `sample` is a list, or has a second object after its first.
pub fn is_table(sample: &str) -> bool {
    sample.trim_start().starts_with('[')
        || json::first_record(sample).is_ok_and(|(_, rest)| rest.trim_start().starts_with('{'))
}

fn values(record: &Record, fields: &[Field]) -> Result<Vec<Tensor>> {
    let value = |field: &Field| {
        let text = match record {
            Record::Object(entries) => match field.place_among(entries.iter().map(|entry| &entry.0[..]))? {
                Some(place) => entries[place].1,
                None => return Err(Error::invalid("the row has no such key")),
            },
            Record::Value(text) if fields.len() == 1 => text,
            Record::Value(_) => return Err(Error::invalid("a row must be an object with a key for each input")),
        };
        field.shaped(json::read_value(text)?.into_tensor(field.dtype)?)
    };
    fields.iter().map(|field| value(field).map_err(|error| error.within(format_args!("'{}'", field.name)))).collect()
}

pub fn rows(mut text: impl BufRead + 'static, sample: &str, fields: Vec<Field>) -> Result<Rows> {
    let not_text = |_| Error::invalid("it is not UTF-8 text; save it as that");
    let numbered =
        |row: u64, values: Result<_>| Ok((row, values.map_err(|it: Error| it.within(format_args!("row {row}")))?));
    let mut lines = sample.lines().filter(|line| !line.trim().is_empty());
    let is_whole = |line| json::first_record(line).is_ok_and(|(_, rest)| rest.trim().is_empty());
    if lines.next().is_some_and(is_whole) && lines.next().is_some() {
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
        return Ok(Box::new(lines.map(move |(row, line)| {
            numbered(row, line.map_err(not_text).and_then(|line| values(&json::only_record(&line)?, &fields)))
        })));
    }
    let mut whole = String::new();
    text.read_to_string(&mut whole).map_err(not_text)?;
    let rows = Vec::from_iter((1..).zip(json::records(&whole)?).map(|(row, it)| numbered(row, values(&it, &fields))));
    Ok(Box::new(rows.into_iter()))
}
