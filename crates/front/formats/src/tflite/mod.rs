//! TensorFlow Lite files, to and from the `tfl` dialect.
//!
//! `tables/schema.txt` is the file's layout and `tables/operators.txt` lists the builtin operators; reading, writing
//! and dumping all follow them. An option of an operator is the attribute of the same name.
//! [`to_tf`] makes a module that was read fit to run.

mod constants;
mod dump;
mod flat;
mod flex;
mod flexbuffer;
mod load;
mod operators;
mod read;
mod sparse;
mod write;

use std::path::{Path, PathBuf};

use tenrace_ir::{Attr, Attrs, Graph, Kind, Op, keys};
use tenrace_tensor::{Buffer, Result, ensure};

use crate::files::has_extension;
use crate::importer::{Candidate, ImportOptions, Importer};
use crate::snapshot;

pub use dump::dump;
pub(crate) use flat::rows;
pub use load::to_tf;
pub use read::read;
pub(crate) use read::signature_defs_metadata;
pub use write::write;

pub(crate) struct TfliteImporter;

impl Importer for TfliteImporter {
    fn recognize(&self, candidate: &Candidate) -> Result<Option<PathBuf>> {
        let is_named = candidate.path.is_file() && has_extension(candidate.path, &["tflite"]);
        Ok((is_named || flat::has_identifier(&candidate.head)).then(|| candidate.path.to_owned()))
    }

    fn import(&self, file: &Path, options: &ImportOptions) -> Result<Graph> {
        let bytes = snapshot::weights(file)?;
        ensure!(options.fetches.is_empty(), "{}: only the outputs of a .tflite file can be fetched", file.display());
        let graph = if options.for_server { read::read_for_server(bytes) } else { read(bytes) };
        graph.map_err(|error| error.within(file.display()))
    }
}

/// The bytes of the file at `path`, if its name or its first bytes say that it is a `.tflite` file.
pub fn open(path: &Path) -> Result<Option<Buffer>> {
    let candidate = Candidate::at(path).map_err(|error| error.within(path.display()))?;
    TfliteImporter.recognize(&candidate)?.map(|file| snapshot::weights(&file)).transpose()
}

/// The name and the attributes of `op`, if it is a custom operator. Options that are no flexbuffer's map are the attribute
/// `custom_option`.
pub fn custom_op(graph: &Graph, op: Op) -> Option<(String, Attrs)> {
    let name = graph.get(op, keys::CUSTOM_CODE).filter(|_| graph.kind(op) == Kind::TflCustom)?;
    let options = graph.attrs(op).get("custom_option").and_then(Attr::as_bytes).unwrap_or_default();
    let raw = || Attrs::from_iter((!options.is_empty()).then(|| ("custom_option", Attr::Str(options.into()))));
    Some((name, flexbuffer::entries(options).unwrap_or_else(raw)))
}
