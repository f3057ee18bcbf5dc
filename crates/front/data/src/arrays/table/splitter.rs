//! From CSV or TSV text to rows of cells, without letting a stray quote swallow rows.
//!
//! A cell that starts with a quote runs to the closing quote, over separators and line ends. But many programs write
//! text without quoting it, and a lenient reader makes one row of these three:
//!
//! ```text
//! 1,"Best of,5.1
//! 2,plain,4.9
//! 3,the 12",6.3
//! ```
//!
//! So lines are joined only if the quote is closed at the end of a cell, and the lines do not each look like a row.
//! Otherwise each line is split alone. In TSV, which need not be quoted at all, the quote is then a character like any
//! other. In CSV the row is marked as doubtful.

use std::collections::VecDeque;
use std::io::BufRead;

use tenrace_tensor::{Result, bail};

pub struct Record {
    /// Counted from 1, as a text editor does.
    pub line: u64,
    /// Counted from 1, as a spreadsheet does: a cell with line breaks is in one row.
    pub row: u64,
    pub cells: Vec<String>,
    /// Why the cells may not be those that were meant.
    pub doubt: Option<&'static str>,
}

const UNCLOSED: &str = "a quote opens a cell and is not closed at that cell's end; close it, or, if the quote is part \
                        of the text, double it and put the whole cell in quotes";
const SWALLOWS: &str = "a quote opens a cell that would swallow the next lines, which look like rows; if the quote is \
                        part of the text, double it and put the whole cell in quotes; if those lines are one cell, \
                        save the table as JSON Lines";

/// So many lines of prose seldom have the same number of commas.
const MANY_LINES: usize = 6;

/// What the quotes in a text amount to, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Quotes {
    /// Each cell that starts with one is clear: `"a,b"`, or `"Big" Joe`, whose quotes are text.
    Sound,
    /// One is closed in the middle of a cell: `"a,b" c`.
    Stray,
    /// One is never closed.
    Open,
}

pub struct Splitter<R> {
    text: R,
    separator: char,
    /// A space after a separator belongs to that, and not to the next cell.
    is_spaced: bool,
    /// How many columns the table has, or 0 while that is unknown.
    width: usize,
    /// Lines that were read in search of a closing quote, and are rows of their own after all.
    singles: VecDeque<String>,
    lines_read: u64,
    /// How many lines the records so far have taken.
    lines: u64,
    rows: u64,
}

impl<R: BufRead> Splitter<R> {
    pub fn new(text: R, separator: char, width: usize) -> Splitter<R> {
        Splitter {
            text,
            separator,
            is_spaced: false,
            width,
            singles: VecDeque::new(),
            lines_read: 0,
            lines: 0,
            rows: 0,
        }
    }

    pub fn spaced(self, is_spaced: bool) -> Splitter<R> {
        Splitter { is_spaced, ..self }
    }

    /// The cells of one row. A quote that does not enclose a whole cell stays in its text.
    fn split(&self, text: &str) -> (Vec<String>, Quotes) {
        let mut cells = Vec::new();
        let mut worst = Quotes::Sound;
        let mut rest = without_line_end(text);
        loop {
            let (cell, after, quotes) = first_cell(rest, self.separator);
            cells.push(cell);
            worst = worst.max(quotes);
            let Some(next) = after.strip_prefix(self.separator) else { return (cells, worst) };
            rest = next.strip_prefix(' ').filter(|_| self.is_spaced).unwrap_or(next);
        }
    }

    fn read_record(&mut self) -> Result<Option<Record>> {
        if let Some(line) = self.singles.pop_front() {
            return Ok(Some(self.single(&line)));
        }
        let Some(first) = self.read_line()? else { return Ok(None) };
        if !first.contains('"') || self.split(&first).1 != Quotes::Open {
            return Ok(Some(self.single(&first)));
        }

        let mut lines = vec![first.clone()];
        while let Some(line) = self.read_line()? {
            // This line starts inside the quotes.
            let (_, quotes) = self.split(&format!("\"{line}"));
            lines.push(line);
            if quotes != Quotes::Open {
                break;
            }
        }
        let (cells, quotes) = self.split(&lines.concat());
        let is_closed = quotes == Quotes::Sound;
        if is_closed && !self.look_like_rows(&lines) {
            return Ok(Some(self.record(cells, lines.len(), None)));
        }

        self.singles.extend(lines.into_iter().skip(1));
        let mut record = self.single(&first);
        // Tabs leave no doubt that the lines are rows, unless there is one column and so no tab.
        if is_closed && (!self.is_tsv() || self.width == 1) {
            record.doubt = Some(SWALLOWS);
        }
        Ok(Some(record))
    }

    fn is_tsv(&self) -> bool {
        self.separator == '\t'
    }

    fn record(&mut self, cells: Vec<String>, lines: usize, doubt: Option<&'static str>) -> Record {
        let line = self.lines + 1;
        self.lines += lines as u64;
        self.rows += 1;
        Record { line, row: self.rows, cells, doubt }
    }

    /// A line as a row of its own.
    fn single(&mut self, line: &str) -> Record {
        let (mut cells, quotes) = self.split(line);
        if !self.is_tsv() {
            let doubt = if quotes == Quotes::Sound { None } else { Some(UNCLOSED) };
            return self.record(cells, 1, doubt);
        }
        // Two quotes in one line can swallow the cells between them.
        let unquoted = without_line_end(line).split('\t');
        if cells.len() < self.width && unquoted.clone().count() == self.width {
            cells = unquoted.map(String::from).collect();
        }
        self.record(cells, 1, None)
    }

    /// Whether most lines have a cell for each column. Prose has commas too, so in CSV that takes more: many such
    /// lines, or numbers where the first line has some.
    fn look_like_rows(&self, lines: &[String]) -> bool {
        let first = self.split(&lines[0]).0;
        let numeric = Vec::from_iter((0..first.len()).filter(|&column| is_number(&first[column])));
        let mut filled = 0;
        let mut as_wide = 0;
        let mut with_numbers = 0;
        for line in lines.iter().filter(|line| !line.trim().is_empty()) {
            filled += 1;
            let cells = self.split(line).0;
            if cells.len() != self.width {
                continue;
            }
            as_wide += 1;
            let has_number = |&column: &usize| cells.get(column).is_some_and(|cell| is_number(cell));
            if !numeric.is_empty() && numeric.iter().all(has_number) {
                with_numbers += 1;
            }
        }
        if self.is_tsv() {
            return 2 * as_wide > filled;
        }
        let are_many = self.width > 1 && as_wide >= MANY_LINES && as_wide == filled;
        are_many || 2 * with_numbers > filled
    }

    /// The next line with its end, which is `\n`, `\r\n` or `\r`.
    fn read_line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.text.fill_buf()?;
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let taken = end.map_or(buffer.len(), |end| end + 1);
            line.extend_from_slice(&buffer[..taken]);
            self.text.consume(taken);
            if end.is_some() || taken == 0 {
                break;
            }
        }
        if line.is_empty() {
            return Ok(None);
        }
        if line.ends_with(b"\r") && self.text.fill_buf()?.starts_with(b"\n") {
            line.push(b'\n');
            self.text.consume(1);
        }
        self.lines_read += 1;
        let Ok(line) = String::from_utf8(line) else {
            bail!("line {}: it is not UTF-8 text; save it as CSV UTF-8", self.lines_read)
        };
        Ok(Some(line))
    }
}

impl<R: BufRead> Iterator for Splitter<R> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.read_record().transpose()
    }
}

/// With a point or a comma as its decimal mark.
pub fn is_number(cell: &str) -> bool {
    cell.trim().replace(',', ".").parse::<f64>().is_ok()
}

fn without_line_end(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

/// The cell that `text` starts with, and the text from the separator after it.
fn first_cell(text: &str, separator: char) -> (String, &str, Quotes) {
    let (bare, after_bare) = text.split_at(text.find(separator).unwrap_or(text.len()));
    let Some(inside) = text.strip_prefix('"') else { return (bare.to_owned(), after_bare, Quotes::Sound) };
    let Some(end) = closing_quote(inside) else { return (bare.to_owned(), after_bare, Quotes::Open) };
    let after = inside[end + 1..].trim_start_matches(' ');
    if after.is_empty() || after.starts_with(separator) {
        return (inside[..end].replace("\"\"", "\""), after, Quotes::Sound);
    }
    let is_paired = bare.matches('"').count().is_multiple_of(2);
    let is_text = is_paired && end + 1 < bare.len() && !bare.contains(['\r', '\n']);
    (bare.to_owned(), after_bare, if is_text { Quotes::Sound } else { Quotes::Stray })
}

/// The place of the first quote that is not doubled.
fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let place = from + text[from..].find('"')?;
        if !text[place + 1..].starts_with('"') {
            return Some(place);
        }
        from = place + 2;
    }
}
