//! From the path that a user gives to the model that it stands for, or to what to do about a near miss.

use std::fs;
use std::path::{Path, PathBuf};

use tenrace_tensor::{Error, Result, bail};

use crate::files::has_extension;
use crate::importer::Candidate;
use crate::output::Temporary;
use crate::saved_model::meta_graph;
use crate::{keras, remote, unpack};

const CHECKPOINT: &str = "it is a checkpoint, which holds weights but no graph; restore it in the program that made \
                          it, and call tf.saved_model.save";
const ONNX: &str = "it is an ONNX model; use the TensorFlow model that it came from, or convert it to a SavedModel";
/// How many folders, each alone in its parent, may lie around a model in an archive.
const MOST_WRAPPERS: usize = 8;

/// Where a model is. If it came from an archive or an object store, it is there for as long as this lives.
pub struct Located {
    pub path: PathBuf,
    pub(crate) temporaries: Vec<Temporary>,
}

/// The children of `folder` whose names are numbers, in order.
pub fn numbered_versions(folder: &Path) -> Result<Vec<(i64, PathBuf)>> {
    let numbered = |path: PathBuf| Some((path.file_name()?.to_str()?.parse().ok()?, path));
    let mut versions = Vec::from_iter(children(folder)?.into_iter().filter(|path| path.is_dir()).filter_map(numbered));
    versions.sort();
    Ok(versions)
}

/// Without what systems add by themselves, such as `.DS_Store` and `__MACOSX`.
fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| name != "__MACOSX" && name.as_encoded_bytes()[0] != b'.'));
    Ok(paths)
}

/// Fetches a URL, looks into an archive, and takes the newest of a folder of numbered versions.
pub fn locate(path: &Path) -> Result<Located> {
    if let Some(url) = remote::url_of(path)? {
        let fetched = remote::fetch_model(url).map_err(|error| error.within(url))?;
        let mut located = locate(&fetched.path).map_err(|error| error.within(url))?;
        located.temporaries.extend(fetched.temporaries);
        return Ok(located);
    }
    let find = || {
        let candidate = Candidate::at(path)?;
        // A Keras file is an archive too, which its importer opens.
        let unpacked = if keras::is_keras(&candidate) { None } else { unpack::if_archive(path, &candidate.head)? };
        let Some(folder) = unpacked else {
            return Ok(Located { path: look_at(&candidate)?, temporaries: Vec::new() });
        };
        let mut inner = folder.path().to_owned();
        for _ in 0..MOST_WRAPPERS {
            let Some([only]) = children(&inner).ok().and_then(|all| <[_; 1]>::try_from(all).ok()) else { break };
            inner = only;
        }
        let path = look_at(&Candidate { path: &inner, head: Vec::new() })?;
        Ok(Located { path, temporaries: vec![folder] })
    };
    find().map_err(|error: Error| error.within(path.display()))
}

/// The model in a folder that is not one itself: its newest version, its only `.tflite` file, or else its only
/// Keras file.
pub(crate) fn in_folder(path: &Path) -> Result<PathBuf> {
    if let Some((_, newest)) = numbered_versions(path)?.pop() {
        return Ok(newest);
    }
    let files = children(path)?;
    let has = |extensions: &[&str]| files.iter().any(|file| has_extension(file, extensions));
    let with = |extensions: &[&str]| Vec::from_iter(files.iter().filter(|file| has_extension(file, extensions)));
    match (&with(&["tflite"])[..], &with(&["keras", "h5", "hdf5"])[..]) {
        ([only], _) | ([], [only]) => Ok((*only).clone()),
        _ if has(&["index"]) && !has(&["meta"]) => bail!("{CHECKPOINT}"),
        _ => Ok(path.to_owned()),
    }
}

/// The model that `candidate` stands for. A file that is often mistaken for a model is refused, with the remedy.
fn look_at(candidate: &Candidate) -> Result<PathBuf> {
    let path = candidate.path;
    if path.is_dir() && candidate.recognize()?.is_none() {
        return in_folder(path);
    }
    if path.is_dir() || meta_graph::find(path)?.is_some() {
        return Ok(path.to_owned());
    }
    let is_shard = path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"data-"));
    let is_prefix = !path.exists() && path.with_added_extension("index").exists();
    match candidate.head[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => bail!("it is an array, not a model; give it with --inputs"),
        _ if has_extension(path, &["onnx"]) && path.exists() => bail!("{ONNX}"),
        _ if is_prefix || (path.exists() && (is_shard || has_extension(path, &["index"]))) => bail!("{CHECKPOINT}"),
        _ => Ok(path.to_owned()),
    }
}
