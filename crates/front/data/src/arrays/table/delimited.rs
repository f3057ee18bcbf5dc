//! CSV as people and spreadsheets save it. The separator and the header are those under which the inputs are found.

use std::io::BufRead;

use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use super::cells::Cells;
use super::splitter::{Record, Splitter, is_number};
use super::{Entries, Entry, Field, Row, Skip, Typed, Wanted, columns_of, kept_columns, names};

/// Where several fit, the first counts.
pub const CSV_SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
pub const TSV_SEPARATORS: [char; 4] = ['\t', ',', ';', '|'];
/// How far down the header may be.
const MOST_TITLE_ROWS: usize = 50;

struct Layout {
    separator: char,
    /// The line of the header or, if there is none, of the first row. Above it are titles.
    first_line: u64,
    width: usize,
    header: Option<Vec<String>>,
    /// What the user should know of a guess.
    note: Option<String>,
    /// For each field, its columns.
    columns: Vec<Vec<usize>>,
    /// The columns to copy.
    kept: Vec<usize>,
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// How many cells there are, without the empty ones at the end.
fn width(cells: &[String]) -> usize {
    cells.len() - cells.iter().rev().take_while(|cell| is_blank(cell)).count()
}

/// The header that names a column for each field. A title can be the name of an input too, but it has no neighbours,
/// so the widest counts.
fn by_name(wanted: &Wanted, tops: &[(char, Vec<Record>)]) -> Result<Option<Layout>> {
    let mut best: Option<(char, &Record, Vec<Vec<usize>>)> = None;
    for (separator, records) in tops {
        for header in records {
            let columns = wanted.fields.iter().map(|field| columns_of(field, &header.cells));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let is_wider = best.as_ref().is_none_or(|(_, best, _)| width(&header.cells) > width(&best.cells));
            if is_wider && wanted.is_met_by(&columns) {
                best = Some((*separator, header, columns));
            }
        }
    }
    let Some((separator, header, columns)) = best else { return Ok(None) };
    Ok(Some(Layout {
        separator,
        first_line: header.line,
        width: header.cells.len(),
        header: Some(header.cells.clone()),
        note: wanted.note_on_absent(&columns),
        columns,
        kept: kept_columns(&wanted.kept, &header.cells)?,
    }))
}

/// The columns in their order, for a lone input of as many numbers. Their names do not matter, and may be missing.
/// Kept columns are left out, unless the input needs them too.
fn in_order(field: &Field, kept: &[String], records: &[Record], separator: char) -> Result<Option<Layout>> {
    let Some(first) = records.iter().position(|record| names(&record.cells).any(is_number)) else { return Ok(None) };
    let data = &records[first];
    let above = records[..first].iter().rfind(|record| record.cells.len() > 1 || width(&record.cells) > 0);
    let header = above.filter(|header| width(&header.cells) > 1);
    let header_cells = header.map_or(&[][..], |header| &header.cells);

    let kept_columns = kept_columns(kept, header_cells);
    let left_out = kept_columns.as_deref().unwrap_or_default();
    let count = left_out.iter().map(|column| column + 1).fold(width(&data.cells), usize::max);
    let mut columns = Vec::from_iter(0..count);
    if field.count() != Some(count) {
        columns.retain(|column| !left_out.contains(column));
    }
    if field.dtype == Some(DType::String) || field.count() != Some(columns.len()) {
        return Ok(None);
    }
    let counts_up = count > 1 && names(&data.cells).zip(0..count).all(|(cell, place)| cell == place.to_string());
    ensure!(!counts_up, "its first row could be a header or data; name the columns {0}_0, {0}_1 and so on", field.name);
    let takes_index = columns.first() == Some(&0) && header_cells.first().is_some_and(|name| is_blank(name));
    ensure!(!takes_index, "its first column has no name, and may be a row number; save it without that");
    let taken = Vec::from_iter(columns.iter().filter_map(|&column| header_cells.get(column)));
    let note = format!("'{}' takes the columns in this order: {:.200}", field.name, format!("{taken:?}"));
    Ok(Some(Layout {
        separator,
        first_line: header.unwrap_or(data).line,
        width: count,
        header: header.map(|header| header.cells.clone()),
        note: header.map(|_| note),
        columns: vec![columns],
        kept: kept_columns?,
    }))
}

fn layout(sample: &str, separators: [char; 4], wanted: &Wanted) -> Result<Layout> {
    let mut tops = separators.map(|separator| {
        let records = Splitter::new(sample.as_bytes(), separator, 0).map_while(Result::ok);
        (separator, Vec::from_iter(records.take(MOST_TITLE_ROWS)))
    });
    if let Some(layout) = by_name(wanted, &tops)? {
        return Ok(layout);
    }
    let widest = tops.iter().flat_map(|(_, records)| records).rev().max_by_key(|record| width(&record.cells));
    let Some(widest) = widest.filter(|record| width(&record.cells) > 0) else { bail!("it is empty") };
    let widest = format!("{:?}", widest.cells);
    if let ([field], false) = (&wanted.fields[..], wanted.are_features) {
        // A comma may be a decimal one, so it is the last to be tried.
        tops.sort_by_key(|(separator, _)| *separator == ',');
        for (separator, records) in &tops {
            if let Some(layout) = in_order(field, &wanted.kept, records, *separator)? {
                return Ok(layout);
            }
        }
    }
    let names = wanted.names();
    bail!(
        "no row names a column for each of {names}; the widest has {widest:.200}. An input of several values takes the \
         columns NAME_0, NAME_1 and so on"
    )
}

/// Turns records into rows.
struct Reader {
    layout: Layout,
    wanted: Wanted,
    cells: Cells,
}

impl Reader {
    /// `None` for the header, and for empty rows above it.
    fn entry(&mut self, record: Record) -> Result<Option<Entry>> {
        let Record { line, row: number, cells, doubt } = record;
        let Layout { first_line, header, .. } = &self.layout;
        let is_empty = width(&cells) == 0;
        if line < *first_line {
            return Ok(if is_empty { None } else { Some(Entry::Skipped(Skip::Title, number)) });
        }
        if let Some(doubt) = doubt {
            bail!("line {line}: {doubt}");
        }
        if line == *first_line && header.is_some() {
            return Ok(None);
        }
        if is_empty {
            return Ok(Some(Entry::Skipped(Skip::Empty, number)));
        }
        // Files that were joined repeat their header.
        if self.layout.width > 1 && header.as_ref() == Some(&cells) {
            return Ok(Some(Entry::Skipped(Skip::Header, number)));
        }
        let values = self.values(&cells).map_err(|error| error.within(format_args!("row {number}")))?;
        let kept = self.layout.kept.iter().map(|&column| Typed::Text(cells.get(column).cloned().unwrap_or_default()));
        let spans_lines = cells.iter().any(|cell| cell.contains(['\r', '\n']));
        Ok(Some(Entry::Row(Row { number, values, kept: kept.collect(), spans_from_line: spans_lines.then_some(line) })))
    }

    fn values(&mut self, cells: &[String]) -> Result<Vec<Tensor>> {
        let given = width(cells);
        let named = self.layout.width;
        ensure!(
            given <= named,
            "it has {given} cells, and the table {named} columns; quote a cell that has a separator"
        );
        let mut values = Vec::new();
        for (field, columns) in self.wanted.fields.iter().zip(&self.layout.columns) {
            let texts = columns.iter().map(|&column| cells.get(column).map(String::as_str));
            let Some(texts) = texts.collect::<Option<Vec<_>>>() else {
                bail!("'{}': the row ends after {} cells", field.name, cells.len())
            };
            let is_absent = self.wanted.are_features && texts.iter().all(|text| is_blank(text));
            let value = if is_absent {
                field.absent()
            } else {
                self.cells.value(&texts, field).and_then(|it| field.shaped(it))
            };
            values.push(value.map_err(|error| error.within(format_args!("'{}'", field.name)))?);
        }
        Ok(values)
    }
}

/// The rows, and a note if their columns were not matched by name.
pub fn entries(
    text: impl BufRead + 'static,
    sample: &str,
    separators: [char; 4],
    wanted: Wanted,
) -> Result<(Entries, Option<String>)> {
    let mut layout = layout(sample, separators, &wanted)?;
    let note = layout.note.take();
    // A table that was typed as `name, size` shows it in its header.
    let later_names = layout.header.as_mut().and_then(|header| header.get_mut(1..)).unwrap_or_default();
    let is_spaced = !later_names.is_empty() && later_names.iter().all(|name| name.starts_with(' '));
    if is_spaced {
        later_names.iter_mut().for_each(|name| _ = name.remove(0));
    }
    let records = Splitter::new(text, layout.separator, layout.width).spaced(is_spaced);
    let cells = Cells::new(layout.separator == ';');
    let mut reader = Reader { layout, wanted, cells };
    let entries = records.filter_map(move |record| record.and_then(|record| reader.entry(record)).transpose());
    Ok((Box::new(entries), note))
}
