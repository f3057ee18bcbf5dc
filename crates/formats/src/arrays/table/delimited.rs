//! CSV as people and spreadsheets save it. The separator and the header are those under which the inputs are found.

use std::io::Read;

use csv::{ErrorKind, Reader, ReaderBuilder, StringRecord};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use super::cells::Cells;
use super::{Field, Rows, place_of};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be.
const MOST_TITLE_ROWS: usize = 50;

struct Layout {
    separator: u8,
    /// How many records come before the data.
    skipped: usize,
    width: usize,
    header: Option<StringRecord>,
    /// What the user should know of a guess.
    note: Option<String>,
    /// For each field, its columns.
    columns: Vec<Vec<usize>>,
}

fn reader<R: Read>(text: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// Its cells, without the empty ones at the end.
fn width(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| is_blank(cell)).count()
}

/// The column of a field, or those named `x_0`, `x_1` and so on.
fn columns_of(field: &Field, header: &StringRecord) -> Result<Vec<usize>> {
    if let Some(place) = field.place_among(header.iter())? {
        return Ok(vec![place]);
    }
    let numbered = |number: usize| place_of(&format!("{}_{number}", field.name), header.iter());
    let first = usize::from(numbered(0)?.is_none());
    (first..).map_while(|number| numbered(number).transpose()).collect()
}

/// The columns in their order, for a lone input of as many numbers. Their names do not matter, and may be missing.
fn in_order(field: &Field, records: &[StringRecord], separator: u8) -> Result<Option<Layout>> {
    let is_number = |cell: &str| cell.trim().replace(',', ".").parse::<f64>().is_ok();
    let Some(first) = records.iter().position(|record| record.iter().any(is_number)) else { return Ok(None) };
    let count = width(&records[first]);
    if field.dtype == Some(DType::String) || field.count() != Some(count) {
        return Ok(None);
    }
    let counts_up = count > 1 && records[first].iter().zip(0..count).all(|(cell, place)| cell == place.to_string());
    ensure!(!counts_up, "its first row could be a header or data; name the columns {0}_0, {0}_1 and so on", field.name);
    let header = first.checked_sub(1).map(|above| &records[above]).filter(|header| width(header) > 1);
    let is_index = header.is_some_and(|header| header.get(0).is_some_and(is_blank));
    ensure!(!is_index, "its first column has no name, and may be a row number; save it without that");
    let names = header.map(|header| Vec::from_iter(header.iter().take(count)));
    let note =
        names.map(|names| format!("'{}' takes the columns in this order: {:.200}", field.name, format!("{names:?}")));
    let (header, columns) = (header.cloned(), vec![(0..count).collect()]);
    Ok(Some(Layout { separator, skipped: first, width: count, header, note, columns }))
}

fn layout(sample: &str, fields: &[Field]) -> Result<Layout> {
    let tops = SEPARATORS.map(|separator| {
        let records = reader(sample.as_bytes(), separator).into_records().map_while(Result::ok);
        (separator, Vec::from_iter(records.take(MOST_TITLE_ROWS)))
    });
    let mut found = Vec::new();
    for (separator, records) in &tops {
        for (row, header) in records.iter().enumerate() {
            let columns = fields.iter().map(|field| columns_of(field, header)).collect::<Result<Vec<_>>>()?;
            if columns.iter().all(|columns| !columns.is_empty()) {
                let (separator, width, header) = (*separator, header.len(), Some(header.clone()));
                found.push(Layout { separator, skipped: row + 1, width, header, note: None, columns });
            }
        }
    }
    // A title can be the name of an input too, but it has no neighbours.
    if let Some(layout) = found.into_iter().rev().max_by_key(|layout| layout.header.as_ref().map(width)) {
        return Ok(layout);
    }
    if let [field] = fields {
        // A comma may be a decimal one, so it is the last to be tried.
        for (separator, records) in tops.iter().cycle().skip(1).take(tops.len()) {
            if let Some(layout) = in_order(field, records, *separator)? {
                return Ok(layout);
            }
        }
    }
    let names = Vec::from_iter(fields.iter().map(|field| format!("'{}'", field.name))).join(", ");
    let widest = tops.iter().flat_map(|(_, records)| records).rev().max_by_key(|record| width(record));
    let Some(widest) = widest.filter(|record| width(record) > 0) else { bail!("it is empty") };
    bail!(
        "no row names a column for each of {names}; the widest has {:.200}. An input of several values takes the \
         columns NAME_0, NAME_1 and so on",
        format!("{:?}", Vec::from_iter(widest.iter()))
    )
}

pub fn rows(text: impl Read + 'static, sample: &str, fields: Vec<Field>) -> Result<(Rows, Option<String>)> {
    let Layout { separator, skipped, width: named, header, note, columns } = layout(sample, &fields)?;
    let mut cells = Cells::new(separator == b';');
    let mut read = move |record: &StringRecord| -> Result<Option<Vec<Tensor>>> {
        // Files that were joined repeat their header.
        if width(record) == 0 || (named > 1 && header.as_ref() == Some(record)) {
            return Ok(None);
        }
        let given = width(record);
        ensure!(
            given <= named,
            "it has {given} cells, and the table {named} columns; quote a cell that has a separator"
        );
        let value = |(field, columns): (&Field, &Vec<usize>)| {
            let texts = columns.iter().map(|&column| record.get(column)).collect::<Option<Vec<_>>>();
            let texts = texts.ok_or_else(|| Error::invalid(format!("the row ends after {} cells", record.len())));
            let value = texts.and_then(|texts| cells.value(&texts, field)).and_then(|value| field.shaped(value));
            value.map_err(|error| error.within(format_args!("'{}'", field.name)))
        };
        fields.iter().zip(&columns).map(value).collect::<Result<_>>().map(Some)
    };
    // Rows count as a spreadsheet's do, but for lines with nothing on them.
    let records = (1..).zip(reader(text, separator).into_records()).skip(skipped);
    let rows = Box::new(records.filter_map(move |(row, record)| {
        let record = record.map_err(|error| match error.kind() {
            ErrorKind::Utf8 { .. } => Error::invalid("it is not UTF-8 text; save it as CSV UTF-8"),
            _ => Error::invalid(error),
        });
        let values = record.and_then(|record| read(&record)).map_err(|error| error.within(format_args!("row {row}")));
        values.map(|values| Some((row, values?))).transpose()
    }));
    Ok((rows, note))
}
