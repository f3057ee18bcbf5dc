//! The files that a model may name: those inside its own folder to read, and those inside one that the caller allows.

use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;
use tenrace_formats::snapshot;
use tenrace_ir::{Attr, Graph, Kind};
use tenrace_tensor::{Buffer, Error, Result, Tensor, bail};

/// The files that a loaded model can read.
#[derive(Clone, Default)]
pub(crate) struct ModelFiles {
    folders: Vec<PathBuf>,
    /// The files that the model names, as they were when it was loaded, by those names.
    kept: FxHashMap<PathBuf, Buffer>,
    /// Without links.
    allowed: Option<PathBuf>,
}

impl ModelFiles {
    /// Keeps the files that `graph` may read. A table is filled at the first call, when its file may have changed.
    pub fn new(graph: &Graph, folders: Vec<PathBuf>, allowed: Option<&Path>) -> Result<ModelFiles> {
        let real = |folder: &Path| {
            let real = folder.canonicalize().ok().filter(|real| real.is_dir());
            real.ok_or_else(|| {
                Error::invalid(format!("{}: the folder to allow files in does not exist", folder.display()))
            })
        };
        let mut kept = FxHashMap::default();
        for name in names_of_files(graph) {
            // A file that cannot be read is an error only for the calls that need it.
            if let Ok(contents) = find_inside(&name, &folders).and_then(|path| snapshot::weights(&path)) {
                kept.insert(name, contents);
            }
        }
        Ok(ModelFiles { folders, kept, allowed: allowed.map(real).transpose()? })
    }

    /// An asset, or a file in the allowed folder. The model's other files are not for its callers to ask for by name.
    pub fn read_allowed(&self, name: &Tensor) -> Result<Buffer> {
        let asset = self.kept.get(path_in(name)?).cloned();
        asset.map_or_else(|| snapshot::weights(&self.allowed(name)?), Ok)
    }

    /// The full path that the string `name` spells, which must lie in the allowed folder. It need not exist. A relative one
    /// starts at the working directory. No file whose name starts with it may be a link, since it may be a checkpoint's prefix.
    pub fn allowed(&self, name: &Tensor) -> Result<PathBuf> {
        let name = path_in(name)?;
        let Some(allowed) = &self.allowed else {
            bail!(
                "it names the file '{}', but a model may touch files only in the folder given as --allow-files",
                name.display()
            )
        };
        // One message for all faults, so that a model cannot learn which files exist elsewhere.
        let outside =
            || Error::invalid(format!("'{}' is not inside the allowed folder, {}", name.display(), allowed.display()));
        let whole = std::path::absolute(name).map_err(|_| outside())?;
        let folder = whole.ancestors().skip(1).find(|folder| folder.symlink_metadata().is_ok()).ok_or_else(outside)?;
        let (real, rest) =
            (folder.canonicalize().map_err(|_| outside())?, whole.strip_prefix(folder).map_err(|_| outside())?);
        let start = rest.as_os_str().as_encoded_bytes();
        let is_link =
            |entry: DirEntry| entry.file_name().as_encoded_bytes().starts_with(start) && entry.path().is_symlink();
        let is_plain = rest.components().all(|part| matches!(part, Component::Normal(_)));
        if !real.starts_with(allowed) || !is_plain || real.read_dir()?.flatten().any(is_link) {
            return Err(outside());
        }
        Ok(real.join(rest))
    }

    /// Whether `folder` is inside the allowed one, and is not that itself.
    pub fn may_remove(&self, folder: &Path) -> bool {
        self.allowed.as_ref().is_some_and(|allowed| folder.starts_with(allowed) && folder != allowed)
    }

    /// A name that the model computes, or takes as an input, is looked up in its folder at the time.
    pub fn read(&self, name: &Path) -> Result<Buffer> {
        match self.kept.get(name) {
            Some(contents) => Ok(contents.clone()),
            None => snapshot::weights(&find_inside(name, &self.folders)?),
        }
    }
}

fn path_in(name: &Tensor) -> Result<&Path> {
    let [name] = name.strings()? else {
        bail!("a file's name must be one string, not of the shape {:?}", name.shape())
    };
    str::from_utf8(name).map(Path::new).map_err(|_| Error::invalid("a file's name must be UTF-8"))
}

/// The assets and the constant names of files, if any op of `graph` reads a file.
fn names_of_files(graph: &Graph) -> BTreeSet<PathBuf> {
    let mut assets = BTreeSet::new();
    let mut constants = BTreeSet::new();
    let mut reads_files = false;
    for op in graph.walk(graph.top()) {
        match graph.kind(op) {
            Kind::TfSavedModelAsset => {
                assets.extend(graph.attrs(op).get("filename").and_then(Attr::as_str).map(PathBuf::from));
            }
            Kind::TfInitializeTableFromTextFile | Kind::TfInitializeTableFromTextFileV2 => {
                reads_files = true;
                let name = graph.operands(op).get(1).and_then(|&name| graph.constant(name));
                let name = name.and_then(|name| name.strings().ok()?.first());
                constants.extend(name.and_then(|name| str::from_utf8(name).ok()).map(PathBuf::from));
            }
            Kind::TfSimpleMLLoadModelFromPathWithHandle | Kind::TfReadFile => reads_files = true,
            _ => {}
        }
    }
    if reads_files { &assets | &constants } else { BTreeSet::new() }
}

/// The full path of a file that lies in one of `folders` once links are followed. A relative name starts at the first.
fn find_inside(name: &Path, folders: &[PathBuf]) -> Result<PathBuf> {
    let real = folders.first().and_then(|home| home.join(name).canonicalize().ok());
    // One message for both faults, so that a model cannot learn which files exist elsewhere. A pipe could block.
    let Some(real) = real.filter(|real| folders.iter().any(|folder| real.starts_with(folder)) && real.is_file()) else {
        bail!("there is no such file inside the model's folder, and a model may read no other; save it as an asset")
    };
    Ok(real)
}

/// The folder of the model at `path`, without links. Where every file of a SavedModel is a link, as in a cache of
/// downloads, the folder that its graph really lies in counts too.
pub(crate) fn folders(path: &Path) -> Vec<PathBuf> {
    let parent = |file: &Path| Some(file.canonicalize().ok()?.parent()?.to_owned());
    // A checkpoint's prefix names no file of its own.
    let beside = || parent(path).or_else(|| parent(&path.with_added_extension("index")));
    let folder = if path.is_dir() { path.canonicalize().ok() } else { beside() };
    folder.into_iter().chain(parent(&path.join("saved_model.pb"))).collect()
}

/// If `graph` is the MLIR text at `path`, gives its assets their full paths, which must lie in that file's folder.
pub fn confine_text_assets(graph: &mut Graph, path: &Path) -> Result<()> {
    let is_text = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mlir")) && !path.is_dir();
    if is_text { confine_assets(graph, &folders(path)) } else { Ok(()) }
}

/// Gives each asset its full path, as the importer of SavedModels does.
fn confine_assets(graph: &mut Graph, folders: &[PathBuf]) -> Result<()> {
    for op in Vec::from_iter(graph.ops(graph.top()).filter(|&op| graph.kind(op) == Kind::TfSavedModelAsset)) {
        let name = graph.attrs(op).get("filename").and_then(Attr::as_str).unwrap_or_default();
        let real =
            find_inside(Path::new(name), folders).map_err(|error| error.within(format_args!("asset '{name}'")))?;
        graph.attrs_mut(op).set("filename", Attr::Str(real.as_os_str().as_encoded_bytes().into()));
    }
    Ok(())
}
