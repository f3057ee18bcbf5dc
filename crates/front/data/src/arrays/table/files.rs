//! A folder or a pattern of files: the parts of one table, or pictures and sounds with a row for each.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use glob::MatchOptions;
use tenrace_tensor::{DType, Error, Result, bail, ensure};

use super::{Counter, Entries, Entry, Row, Typed, Wanted};
use crate::arrays::contents;
use crate::media;

/// The column that has the name of each picture or sound.
pub const NAME_COLUMN: &str = "file";
/// How many different things are told of what was done to them.
const MOST_NOTES: usize = 4;

/// What has been done to some files so far, for the user to know.
pub type Notes = Rc<RefCell<Vec<String>>>;

pub fn are_several(path: &Path) -> bool {
    path.is_dir() || (!path.exists() && path.to_str().is_some_and(|text| text.contains(['*', '?', '['])))
}

/// The files under a folder or that match a pattern, in order of name. Hidden ones are left out, and so are those that Spark
/// and archivers add.
pub fn list(path: &Path) -> Result<Vec<PathBuf>> {
    let Some(text) = path.to_str() else { bail!("its name is not UTF-8") };
    let pattern = if path.is_dir() { format!("{}/**/*", glob::Pattern::escape(text)) } else { text.to_owned() };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let is_added = |part: &std::ffi::OsStr| {
        let starts =
            ["_SUCCESS", "_metadata", "_common_metadata", "_committed_", "_started_", "_temporary", "__MACOSX"];
        starts.iter().any(|start| part.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    let mut files = Vec::new();
    for found in glob::glob_with(&pattern, options).map_err(Error::invalid)? {
        let file = found.map_err(Error::invalid)?;
        if file.is_file() && !file.strip_prefix(path).unwrap_or(&file).iter().any(is_added) {
            files.push(file);
        }
    }
    ensure!(!files.is_empty(), "there are no files there");
    files.sort();
    Ok(files)
}

/// A file with the extension of a picture counts even if it is damaged, so that it is not passed over.
pub fn is_media(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_named_so = ["jpg", "jpeg", "png", "gif", "bmp", "webp", "wav"].contains(&&super::extension(path)[..]);
    is_named_so
        || (File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok() && media::is_media(&start))
}

/// A row for each of `files`. Its name is relative to `place`, if that is a folder.
pub fn entries(place: &Path, files: Vec<PathBuf>, wanted: &Wanted, progress: Counter, notes: Notes) -> Result<Entries> {
    let [field] = &wanted.fields[..] else {
        bail!("a picture or a sound fills one input; give the others with --input")
    };
    ensure!(wanted.kept == [NAME_COLUMN], "the only column to keep is '{NAME_COLUMN}', which is always kept");
    let (place, field, pixels) = (place.to_owned(), field.clone(), wanted.pixels);
    let row = move |number: u64, file: &Path| {
        let bytes = contents(file)?;
        progress.fetch_add(bytes.len() as u64, Relaxed);
        let name = file.strip_prefix(&place).unwrap_or(file).to_string_lossy();
        let note = |text: String| {
            let mut notes = notes.borrow_mut();
            let kind = if text.starts_with("resized") { "resized to fit the input".to_owned() } else { text };
            if notes.len() < MOST_NOTES && !notes.contains(&kind) {
                notes.push(kind);
            }
        };
        let value = media::tensor(bytes, field.dtype.unwrap_or(DType::F32), field.shape.as_deref(), pixels, note);
        let value = value.map_err(|error| error.within(&name))?;
        // Where nothing is known of the input, a picture comes with an axis for the batch.
        let value = if field.shape.is_none() && value.shape().len() == 4 {
            value.reshaped(&value.shape()[1..])?
        } else {
            value
        };
        Ok(Entry::Row(Row {
            number,
            values: vec![value],
            kept: vec![Typed::Text(name.into_owned())],
            spans_from_line: None,
        }))
    };
    Ok(Box::new((1..).zip(files).map(move |(number, file)| row(number, &file))))
}
