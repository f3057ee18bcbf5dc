//! Columns that go from a table to its outputs as they were typed, such as ids.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use tenrace_tensor::{Error, Result, Tensor, bail};

use super::arrow;
use crate::arrays::json;

/// A cell of such a column. It is never read as a number, so `007` and `1.50` stay as they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Typed {
    /// A cell of CSV, or what a JSON string holds.
    Text(String),
    /// Any other JSON value, on one line.
    Json(String),
}

impl Typed {
    /// `value` is the text of one well-formed JSON value.
    pub(super) fn from_json(value: &str) -> Typed {
        match serde_json::from_str(value) {
            Ok(text) => Typed::Text(text),
            Err(_) => Typed::Json(value.replace(['\r', '\n'], " ")),
        }
    }

    /// Bytes that are not UTF-8 are spelled as a JSON output spells them.
    pub(super) fn of_bytes(bytes: &[u8]) -> Typed {
        str::from_utf8(bytes)
            .map_or_else(|_| Typed::Json(json::files::spell_string(bytes)), |text| Typed::Text(text.to_owned()))
    }

    pub fn text(&self) -> &str {
        match self {
            Typed::Text(text) | Typed::Json(text) => text,
        }
    }

    pub(in crate::arrays) fn to_json(&self) -> String {
        match self {
            Typed::Text(text) => json::files::spell_string(text.as_bytes()),
            Typed::Json(value) => value.clone(),
        }
    }
}

/// One such column, for some rows.
#[derive(Clone, Debug)]
pub struct Kept {
    pub name: String,
    pub(super) cells: Cells,
}

#[derive(Clone, Debug)]
pub(super) enum Cells {
    Typed(Vec<Typed>),
    /// From Parquet or Arrow. In Parquet, it keeps its type.
    Column(ArrayRef),
}

impl Kept {
    pub fn typed(&self) -> Result<Cow<'_, [Typed]>> {
        match &self.cells {
            Cells::Typed(cells) => Ok(cells.into()),
            Cells::Column(column) => {
                arrow::typed(column).map(Cow::from).map_err(|e| e.within(format_args!("'{}'", self.name)))
            }
        }
    }

    pub(super) fn to_column(&self) -> ArrayRef {
        match &self.cells {
            Cells::Typed(cells) => Arc::new(StringArray::from_iter_values(cells.iter().map(Typed::text))),
            Cells::Column(column) => column.clone(),
        }
    }

    /// Its name, and its cells as a vector of strings.
    pub fn to_strings(&self) -> Result<(String, Tensor)> {
        let strings = Vec::from_iter(self.typed()?.iter().map(|cell| cell.text().as_bytes().to_vec()));
        Ok((self.name.clone(), Tensor::from_strings(&[strings.len()], strings)?))
    }

    /// The rows of all `parts`, of which there is at least one.
    pub fn join(parts: &[&Kept]) -> Result<Kept> {
        let cells = if parts.iter().all(|part| matches!(part.cells, Cells::Column(_))) {
            let columns = Vec::from_iter(parts.iter().map(|part| part.to_column()));
            Cells::Column(
                arrow_select::concat::concat(&Vec::from_iter(columns.iter().map(|it| &**it)))
                    .map_err(Error::invalid)?,
            )
        } else {
            Cells::Typed(parts.iter().map(|part| part.typed()).collect::<Result<Vec<_>>>()?.concat())
        };
        let Some(first) = parts.first() else { bail!("there are no rows") };
        Ok(Kept { name: first.name.clone(), cells })
    }
}
