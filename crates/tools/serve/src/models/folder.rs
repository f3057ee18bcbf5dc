//! Versions as they lie on disk, or in an object store. There, the path of a folder is its URL.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use tenrace_formats::{Located, remote};
use tenrace_tensor::{Error, Result, bail, ensure};

const SAVED_MODEL: &str = "saved_model.pb";

/// The children of `base` whose names are numbers.
pub fn versions(base: &Path) -> Result<BTreeMap<i64, PathBuf>> {
    let list = || {
        let (versions, is_model) = match remote::url_of(base)? {
            Some(url) => {
                let (versions, files) = remote::numbered_versions(url)?;
                let versions = versions.into_iter().map(|(number, url)| (number, url.into()));
                (versions.collect(), files.iter().any(|name| name == SAVED_MODEL))
            }
            None => (tenrace_formats::numbered_versions(base)?, base.join(SAVED_MODEL).exists()),
        };
        ensure!(!is_model, "it is a model, not a folder of versions; move its files into a folder named 1 inside it");
        Ok(versions.into_iter().collect())
    };
    list().map_err(|error: Error| error.within(base.display()))
}

/// A copy on this machine of a version that is in a store.
pub fn fetch(folder: &Path) -> Result<Option<Located>> {
    remote::url_of(folder)?.map(remote::fetch).transpose()
}

pub fn may_exist(folder: &Path) -> bool {
    matches!(remote::url_of(folder), Ok(Some(_))) || folder.exists()
}

/// The model in a version's folder: a SavedModel, or else its only `.tflite` or `.mlir` file, or else its only file of
/// Keras or of StableHLO bytecode.
pub fn model(folder: &Path, prefer_tflite: bool) -> Result<PathBuf> {
    let tflite = folder.join("model.tflite");
    if prefer_tflite && tflite.exists() {
        return Ok(tflite);
    }
    let files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    if files.iter().any(|file| file.file_stem().is_some_and(|stem| stem == "saved_model")) {
        return Ok(folder.to_owned());
    }
    let with = |extensions: &[&str]| {
        Vec::from_iter(files.iter().filter(|file| extensions.iter().any(|&it| file.extension() == Some(it.as_ref()))))
    };
    match (&with(&["tflite", "mlir"])[..], &with(&["keras", "h5", "hdf5", "mlirbc"])[..]) {
        (&[file], _) | ([], &[file]) => Ok(file.clone()),
        _ if tflite.exists() => Ok(tflite),
        _ => bail!("{}: it holds neither a saved_model.pb nor one .tflite or Keras file", folder.display()),
    }
}

/// A number that changes when a file in `folder` does.
pub fn fingerprint(folder: &Path) -> u64 {
    fn walk(path: &Path, depth: usize) -> u64 {
        let mut hasher = DefaultHasher::new();
        (path, fs::metadata(path).ok().map(|it| (it.len(), it.modified().ok()))).hash(&mut hasher);
        // Links are followed, so the depth is what ends a cycle.
        let children = (depth > 0).then(|| fs::read_dir(path)).into_iter().flatten().flatten().flatten();
        children.fold(hasher.finish(), |sum, child| sum.wrapping_add(walk(&child.path(), depth - 1)))
    }
    let Ok(Some(url)) = remote::url_of(folder) else { return walk(folder, 4) };
    let mut hasher = DefaultHasher::new();
    remote::listing(url).ok().hash(&mut hasher);
    hasher.finish()
}
