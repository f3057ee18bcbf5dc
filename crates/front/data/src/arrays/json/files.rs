//! The JSON of the command's files and arguments, whose element types follow from the values.
//!
//! The lists are read here and not by a library, so that an error can give its line and column, and a remedy.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tenrace_tensor::{Complex64, DType, MAX_RANK, Result, Tensor, bail, ensure};

use super::{Nesting, Token, base64_object, for_each_token, non_finite_word};
use crate::arrays::Array;
use crate::arrays::convert::{Number, from_numbers, numbers};
use crate::arrays::table::{Kept, Typed};

/// The arrays of a file that holds one object.
pub fn read_object(bytes: &[u8]) -> Result<Vec<(String, Array)>> {
    // A byte-order mark overrides UTF-8: PowerShell writes UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "it is neither an .npz file nor JSON in UTF-8; save it as one of them");
    let (mut reader, mut arrays) = (Reader::new(&text), Vec::new());
    if !reader.eat("{") {
        return reader.fail("expected an .npz file, or a JSON object such as {\"x\": [1, 2]}");
    }
    reader.items("}", |reader| {
        let key = reader.key()?;
        let array = reader.array().map_err(|error| error.within(format_args!("'{key}'")))?;
        arrays.push((key, array));
        Ok(())
    })?;
    reader.end().map(|()| arrays)
}

/// The array that all of `text` spells.
pub fn read_value(text: &str) -> Result<Array> {
    let mut reader = Reader::new(text);
    let array = reader.array()?;
    reader.end().map(|()| array)
}

/// A row of a table, as text that is yet to be read.
pub enum Record<'a> {
    Object(Vec<(String, &'a str)>),
    Value(&'a str),
}

/// The record that `text` starts with, and the rest.
pub fn first_record(text: &str) -> Result<(Record<'_>, &str)> {
    let mut reader = Reader::new(text);
    Ok((reader.record()?, reader.rest))
}

pub fn only_record(text: &str) -> Result<Record<'_>> {
    let mut reader = Reader::new(text);
    let record = reader.record()?;
    reader.end().map(|()| record)
}

/// The items of a list, or else the values that follow each other.
pub fn records(text: &str) -> Result<Vec<Record<'_>>> {
    let (mut reader, mut records) = (Reader::new(text), Vec::new());
    if reader.eat("[") {
        reader.items("]", |reader| reader.record().map(|record| records.push(record)))?;
        reader.end()?;
    }
    while !reader.skip_spaces().is_empty() {
        records.push(reader.record()?);
    }
    Ok(records)
}

/// An array, as far as it is read.
#[derive(Default)]
struct Elements {
    nesting: Nesting,
    numbers: Vec<Number>,
    strings: Vec<Vec<u8>>,
    bools: usize,
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Reader<'a> {
        let text = text.trim_start_matches('\u{feff}');
        Reader { text, rest: text }
    }

    fn fail<T>(&self, message: impl std::fmt::Display) -> Result<T> {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let ended = if self.rest.is_empty() { ", where the text ends" } else { "" };
        bail!("line {}, column {column}{ended}: {message}", before.matches('\n').count() + 1)
    }

    fn skip_spaces(&mut self) -> &'a str {
        self.rest = self.rest.trim_ascii_start();
        self.rest
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_spaces().strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn end(&mut self) -> Result<()> {
        if self.skip_spaces().is_empty() { Ok(()) } else { self.fail("expected the end of the text") }
    }

    /// Reads items with commas between them up to `close`, and counts them.
    fn items(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<usize> {
        let mut count = 0;
        while !self.eat(close) {
            if count > 0 && !self.eat(",") {
                return self.fail(format_args!("expected ',' or '{close}'"));
            }
            if self.skip_spaces().starts_with(close) {
                return self.fail(format_args!("JSON allows no comma before '{close}'"));
            }
            item(self)?;
            count += 1;
        }
        Ok(count)
    }

    fn string(&mut self) -> Result<String> {
        let mut stream = serde_json::Deserializer::from_str(self.skip_spaces()).into_iter::<String>();
        let Some(Ok(string)) = stream.next() else {
            return self.fail("expected a well-formed string in double quotes");
        };
        self.rest = &self.rest[stream.byte_offset()..];
        Ok(string)
    }

    fn key(&mut self) -> Result<String> {
        let key = self.string()?;
        if self.eat(":") { Ok(key) } else { self.fail("expected ':'") }
    }

    fn number(&mut self) -> Result<Number> {
        let rest = self.skip_spaces();
        let token =
            &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)).unwrap_or(rest.len())];
        let number = match (token.parse(), token.parse::<f64>()) {
            (Ok(integer), _) if token != "-0" => Number::Integer(integer),
            (_, Ok(real)) if real.is_finite() || !token.contains(|c: char| c.is_ascii_digit()) => Number::Real(real),
            (_, Ok(_)) => return self.fail(format_args!("{token} is too large for a float")),
            _ if token == "null" => return self.fail("a tensor cannot hold null; write NaN for a missing number"),
            _ => return self.fail("expected a number, true, false, a string in double quotes, or a list"),
        };
        self.rest = &rest[token.len()..];
        Ok(number)
    }

    fn record(&mut self) -> Result<Record<'a>> {
        if !self.eat("{") {
            return self.skip(0).map(Record::Value);
        }
        let mut entries = Vec::new();
        self.items("}", |reader| reader.key().and_then(|key| reader.skip(0).map(|text| entries.push((key, text)))))?;
        Ok(Record::Object(entries))
    }

    /// The text of any value.
    fn skip(&mut self, depth: usize) -> Result<&'a str> {
        let start = self.skip_spaces();
        if depth == MAX_RANK {
            return self.fail(format_args!("the values nest more than {MAX_RANK} deep"));
        } else if self.eat("[") {
            self.items("]", |reader| reader.skip(depth + 1).map(drop))?;
        } else if self.eat("{") {
            self.items("}", |reader| reader.key().and_then(|_| reader.skip(depth + 1)).map(drop))?;
        } else if start.starts_with('"') {
            self.string()?;
        } else if !["null", "true", "false"].iter().any(|word| self.eat(word)) {
            self.number()?;
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    fn array(&mut self) -> Result<Array> {
        let mut elements = Elements::default();
        self.nested(&mut elements, 0)?;
        let Elements { nesting, numbers, strings, bools } = elements;
        let shape = nesting.shape();
        let tensor = if !strings.is_empty() {
            Tensor::from_strings(&shape, strings)?
        } else if bools > 0 && bools == numbers.len() {
            from_numbers(&numbers, DType::Bool, &shape)?
        } else if numbers.iter().any(|number| matches!(number, Number::Complex(_))) {
            from_numbers(&numbers, DType::C128, &shape)?
        } else {
            let are_integers = numbers.iter().all(|number| matches!(number, Number::Integer(_)));
            let exact = [DType::I64, DType::U64].into_iter().filter(|_| are_integers && !numbers.is_empty());
            let exact = exact.map(|dtype| from_numbers(&numbers, dtype, &shape)).find(Result::is_ok);
            exact.unwrap_or_else(|| from_numbers(&numbers, DType::F64, &shape))?
        };
        Ok(Array { tensor, is_typed: false })
    }

    fn nested(&mut self, elements: &mut Elements, depth: usize) -> Result<()> {
        let is_list = self.skip_spaces().starts_with('[');
        let is_even = if is_list { elements.nesting.open_list(depth) } else { elements.nesting.add_element(depth) };
        if !is_even {
            return self.fail("the lists are ragged: lists and elements lie side by side");
        }
        if !is_list {
            return self.element(elements);
        }
        if depth == MAX_RANK {
            return self.fail(format_args!("the lists nest more than {MAX_RANK} deep"));
        }
        self.eat("[");
        let size = self.items("]", |reader| reader.nested(elements, depth + 1))?;
        match elements.nesting.close_list(depth, size) {
            first if first == size => Ok(()),
            first => self.fail(format_args!("the lists are ragged: this one has {size} items, and the first {first}")),
        }
    }

    fn element(&mut self, elements: &mut Elements) -> Result<()> {
        if self.rest.starts_with('"') {
            elements.strings.push(self.string()?.into_bytes());
        } else if self.eat("{") {
            self.object_element(elements)?;
        } else if let Some(bit) = ["false", "true"].iter().position(|word| self.eat(word)) {
            elements.numbers.push(Number::Integer(bit as i128));
            elements.bools += 1;
        } else {
            elements.numbers.push(self.number()?);
        }
        if elements.numbers.is_empty() || elements.strings.is_empty() {
            Ok(())
        } else {
            self.fail("strings and numbers are mixed")
        }
    }

    fn object_element(&mut self, elements: &mut Elements) -> Result<()> {
        const EXPECTED: &str = r#"an object in an array must be {"b64": ...} or {"re": ..., "im": ...}"#;
        let (mut encoded, mut re, mut im) = (None, None, None);
        let count = self.items("}", |reader| {
            match &*reader.key()? {
                "b64" => encoded = Some(reader.string()?),
                "re" => re = Some(reader.number()?.complex().re),
                "im" => im = Some(reader.number()?.complex().re),
                _ => return reader.fail(EXPECTED),
            }
            Ok(())
        })?;
        match (count, encoded.map(|text| BASE64_STANDARD.decode(text)), re, im) {
            (1, Some(Ok(bytes)), ..) => elements.strings.push(bytes),
            (1, Some(Err(_)), ..) => return self.fail("the string before this is not base64"),
            (2, None, Some(re), Some(im)) => elements.numbers.push(Number::Complex(Complex64::new(re, im))),
            _ => return self.fail(EXPECTED),
        }
        Ok(())
    }
}

/// Writes an object with one kept column or tensor a line.
pub fn write_object(out: &mut impl Write, kept: &[Kept], tensors: &[(String, Tensor)]) -> Result<()> {
    out.write_all(b"{")?;
    let mut separator = "";
    for column in kept {
        let (name, cells) = (&column.name, column.typed()?);
        write!(out, "{separator}\n  {}: ", spell_string(name.as_bytes()))?;
        write_lists(out, &[cells.len()], &mut cells.iter().map(Typed::to_json))?;
        separator = ",";
    }
    for (name, tensor) in tensors {
        write!(out, "{separator}\n  {}: ", spell_string(name.as_bytes()))?;
        write_lists(out, tensor.shape(), &mut spelled(tensor)?.into_iter())?;
        separator = ",";
    }
    Ok(out.write_all(b"\n}\n")?)
}

/// Each element in JSON.
pub fn spelled(tensor: &Tensor) -> Result<Vec<String>> {
    Ok(match tensor.strings() {
        Ok(strings) => strings.iter().map(|bytes| spell_string(bytes)).collect(),
        Err(_) => numbers(tensor)?.into_iter().map(|number| spell(number, tensor.dtype())).collect(),
    })
}

pub fn write_lists(out: &mut impl Write, shape: &[usize], elements: &mut impl Iterator<Item = String>) -> Result<()> {
    for_each_token(shape, 0, &mut |token| {
        Ok(match token {
            Token::Open => out.write_all(b"["),
            Token::Comma => out.write_all(b", "),
            Token::Close => out.write_all(b"]"),
            Token::Element(_) => out.write_all(elements.next().unwrap_or_default().as_bytes()),
        }?)
    })
}

pub fn spell_string(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => serde_json::Value::from(text).to_string(),
        Err(_) => base64_object(bytes, ": "),
    }
}

/// A float gets the fewest digits that give it back.
fn spell(number: Number, dtype: DType) -> String {
    let float = |value: f64| match non_finite_word(value) {
        Some(word) => word.to_owned(),
        None if matches!(dtype, DType::F64 | DType::C128) => format!("{value:?}"),
        None => format!("{:?}", value as f32),
    };
    match number {
        Number::Integer(value) if dtype == DType::Bool => (value != 0).to_string(),
        Number::Integer(value) => value.to_string(),
        Number::Real(value) => float(value),
        Number::Complex(value) => format!("{{\"re\": {}, \"im\": {}}}", float(value.re), float(value.im)),
    }
}
