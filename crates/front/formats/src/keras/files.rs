//! The ways in which a Keras model lies on disk. Each is known by its contents.
//!
//! | saved by | architecture | weights |
//! | --- | --- | --- |
//! | `save("m.keras")`, as a zip archive or a folder | `config.json` | `model.weights.h5` or its shards, and `assets` |
//! | `save("m.h5")` | the attribute `model_config` | the group `model_weights` |
//! | `to_json()` and `save_weights()` | a JSON file | an HDF5 file beside it |

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use tenrace_tensor::{Error, Result, bail, ensure};
use walkdir::WalkDir;

use super::hdf5::{self, Hdf5};
use super::weights::Stored;
use super::{Release, Version, json};
use crate::files::{decode_text, folder_of};
use crate::importer::Candidate;
use crate::{snapshot, unpack};

const CONFIG: &str = "config.json";
const METADATA: &str = "metadata.json";
const WEIGHTS_SUFFIX: &str = ".weights.h5";
const ASSETS: &str = "assets";
/// No architecture has a longer text. Vocabularies make up most of the longest.
const MOST_JSON_BYTES: u64 = 256 << 20;

pub struct Saved {
    pub architecture: Json,
    pub release: Release,
    pub weights: Stored,
}

pub fn is_keras(candidate: &Candidate) -> bool {
    let path = candidate.path;
    let is_folder = path.join(CONFIG).is_file() && path.join(METADATA).is_file();
    is_folder || is_archive(candidate) || is_hdf5(candidate) || is_architecture(candidate)
}

fn is_archive(candidate: &Candidate) -> bool {
    let open = || zip::ZipArchive::new(fs::File::open(candidate.path).ok()?).ok();
    let archive = candidate.head.starts_with(b"PK").then(open).flatten();
    archive.is_some_and(|archive| [CONFIG, METADATA].iter().all(|name| archive.index_for_name(name).is_some()))
}

fn is_hdf5(candidate: &Candidate) -> bool {
    candidate.head.starts_with(hdf5::MAGIC)
}

/// Every version of Keras writes one of these keys first, and so does a tool that sorts them.
fn is_architecture(candidate: &Candidate) -> bool {
    let (head, ..) = encoding_rs::UTF_8.decode(&candidate.head);
    let first_key = head.trim_start().strip_prefix('{').and_then(|rest| rest.split('"').nth(1));
    matches!(first_key, Some("class_name" | "module" | "backend" | "keras_version" | "config" | "build_config"))
}

fn read_json(path: &Path) -> Result<Json> {
    let length = fs::metadata(path)?.len();
    ensure!(length <= MOST_JSON_BYTES, "its JSON has {length} bytes, and at most {MOST_JSON_BYTES} are read");
    json::parse(&decode_text(&fs::read(path)?)?)
}

/// The files in `folder` that `is_wanted` accepts, in order of name.
fn files_in(folder: &Path, is_wanted: impl Fn(&Candidate) -> bool) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| Candidate::at(path).is_ok_and(|candidate| is_wanted(&candidate)));
    paths.sort();
    Ok(paths)
}

/// The other half of the model that `path` is one half of: the file of that kind with the same name, or else the only one.
fn partner(path: &Path, is_other_half: fn(&Candidate) -> bool, missing: &str) -> Result<PathBuf> {
    let stem = |path: &Path| Some(path.file_stem()?.to_string_lossy().trim_end_matches(".weights").to_owned());
    let mut others = files_in(folder_of(path), is_other_half)?;
    if others.iter().any(|other| stem(other) == stem(path)) {
        others.retain(|other| stem(other) == stem(path));
    }
    match &others[..] {
        [only] => Ok(only.clone()),
        [] => bail!("{missing}"),
        [first, second, ..] => bail!(
            "both {} and {} may belong to it; put it and the right one in a folder of their own",
            first.display(),
            second.display()
        ),
    }
}

/// The files besides `path` that the Keras model there may be read from. `None` if it is no Keras model.
pub fn parts(path: &Path) -> Option<Vec<PathBuf>> {
    let candidate = Candidate::at(path).ok().filter(is_keras)?;
    if path.is_dir() {
        let shards = files_in(path, is_hdf5).unwrap_or_default();
        let assets = WalkDir::new(path.join(ASSETS)).into_iter().flatten().map(walkdir::DirEntry::into_path);
        return Some([CONFIG, METADATA].map(|name| path.join(name)).into_iter().chain(shards).chain(assets).collect());
    }
    if is_archive(&candidate) {
        return Some(Vec::new());
    }
    Some(Vec::from_iter(partner(path, if is_hdf5(&candidate) { is_architecture } else { is_hdf5 }, "").ok()))
}

/// `stated` is the text of the version, where the file has it.
fn release(stated: Option<&str>, architecture: &Json) -> Result<Release> {
    // Only `to_json` of Keras 3 leaves it out.
    let Some(stated) = stated.or(architecture["keras_version"].as_str()) else {
        return Ok(Release { version: Version::Three, minor: u32::MAX });
    };
    let mut numbers = stated.split('.').map(|number| number.parse().ok());
    let version = match numbers.next().flatten() {
        Some(2) => Version::Two,
        Some(3) => Version::Three,
        _ => {
            return Err(Error::unsupported(format_args!(
                "it was saved by Keras {stated}, and only Keras 2 and 3 are read"
            )));
        }
    };
    Ok(Release { version, minor: numbers.next().flatten().unwrap_or(0) })
}

impl Saved {
    pub fn open(path: &Path) -> Result<Saved> {
        if path.is_dir() {
            return Saved::in_folder(path);
        }
        let candidate = Candidate::at(path)?;
        if let Some(folder) = unpack::if_archive(path, &candidate.head)? {
            return Saved::in_folder(folder.path());
        }
        if !is_hdf5(&candidate) {
            let missing =
                "it is a Keras architecture, which has no weights; put the file from `save_weights` beside it";
            let weights = partner(path, is_hdf5, missing)?;
            let file = Hdf5::open(&weights).map_err(|error| error.within(weights.display()))?;
            return Saved::with_weights(read_json(path)?, None, &file);
        }
        let file = Hdf5::open(path)?;
        if let Some(text) = file.text_of_root("model_config")? {
            return Saved::with_weights(json::parse(&text)?, file.text_of_root("keras_version")?.as_deref(), &file);
        }
        let missing = "it holds weights but no Keras architecture; put the JSON file from `to_json` beside it, or call \
                       `model.save` in place of `save_weights`";
        let architecture = partner(path, is_architecture, missing)?;
        Saved::with_weights(
            read_json(&architecture).map_err(|error| error.within(architecture.display()))?,
            None,
            &file,
        )
    }

    fn with_weights(architecture: Json, stated: Option<&str>, file: &Hdf5) -> Result<Saved> {
        let weights = match file.layer_lists()? {
            Some(lists) => Stored::Lists(lists),
            None => Stored::tree(file.arrays()?),
        };
        Ok(Saved { release: release(stated, &architecture)?, architecture, weights })
    }

    fn in_folder(folder: &Path) -> Result<Saved> {
        let read = |name: &str| read_json(&folder.join(name)).map_err(|error| error.within(name));
        let (architecture, metadata) = (read(CONFIG)?, read(METADATA)?);
        let shards = files_in(folder, |candidate| candidate.path.to_string_lossy().ends_with(WEIGHTS_SUFFIX))?;
        ensure!(!shards.is_empty(), "it has no model{WEIGHTS_SUFFIX}");
        let mut contents = Vec::new();
        for shard in shards {
            let name = shard.file_name().unwrap_or_default().display();
            contents.extend(Hdf5::open(&shard).and_then(|file| file.arrays()).map_err(|error| error.within(name))?);
        }
        let assets = folder.join(ASSETS);
        // A link is never followed, so nothing outside the folder is read.
        let entries = WalkDir::new(&assets).follow_root_links(false).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let name = entry.path().strip_prefix(&assets).unwrap_or(entry.path()).to_string_lossy().into_owned();
            let text = vec![snapshot::bytes(entry.path())?.to_vec()];
            contents.push((name, tenrace_tensor::Tensor::from_strings(&[], text)));
        }
        let release = release(metadata["keras_version"].as_str(), &architecture)?;
        Ok(Saved { architecture, release, weights: Stored::tree(contents) })
    }
}
