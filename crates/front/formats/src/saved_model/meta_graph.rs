//! A MetaGraph in a file of its own, with the checkpoint beside it, as TF1's `Saver` writes them.

use std::path::{Path, PathBuf};

use tenrace_ir::Graph;
use tenrace_tensor::{Result, ensure};

use super::folder::Folder;
use super::restore::Restored;
use crate::checkpoint::{Saved, Stored};
use crate::graph::Nodes;
use crate::importer::{Candidate, ImportOptions, Importer};
use crate::proto::{self, MetaGraphDef};
use crate::{files, pbtxt, snapshot};

const EXTENSION: &str = "meta";
/// The file in which a `Saver` notes its latest checkpoint.
pub const STATE_FILE: &str = "checkpoint";

/// The `.meta` file that `path` stands for: the file, its checkpoint's prefix or index, or the checkpoints' folder.
pub fn find(path: &Path) -> Result<Option<PathBuf>> {
    let is = |extension: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    let file = match path {
        _ if path.is_dir() => latest(path)?.map(|prefix| prefix.with_added_extension(EXTENSION)),
        _ if is(EXTENSION) => return Ok(Some(path.to_owned())),
        _ if is("index") => Some(path.with_extension(EXTENSION)),
        _ => (!path.exists()).then(|| path.with_added_extension(EXTENSION)),
    };
    Ok(file.filter(|file| file.exists()))
}

/// The prefix of the folder's latest checkpoint. Only its last part counts, since folders get moved.
fn latest(folder: &Path) -> Result<Option<PathBuf>> {
    let state = folder.join(STATE_FILE);
    if !state.is_file() {
        return Ok(None);
    }
    let noted = pbtxt::latest_checkpoint(&snapshot::bytes(&state)?).map_err(|error| error.within(state.display()))?;
    Ok(noted.rsplit(['/', '\\']).next().map(|name| folder.join(name)))
}

pub struct MetaGraphImporter;

impl Importer for MetaGraphImporter {
    fn recognize(&self, candidate: &Candidate) -> Result<Option<PathBuf>> {
        find(candidate.path)
    }

    fn import(&self, file: &Path, options: &ImportOptions) -> Result<Graph> {
        Ok(self.import_with_checkpoint(file, options)?.0)
    }

    /// The variables come from the checkpoint of the same name as `file`, or else from the latest.
    fn import_with_checkpoint(&self, file: &Path, options: &ImportOptions) -> Result<(Graph, Option<Saved>)> {
        let bytes = snapshot::bytes(file)?;
        let read = || {
            let meta: MetaGraphDef = proto::decode(pbtxt::to_binary(bytes, "MetaGraphDef")?, "MetaGraph")?;
            ensure!(!meta.graph_def.is_empty(), "it holds no graph; it is not a MetaGraph, or is cut short");
            let own = file.with_extension("");
            let has_own = own.with_added_extension("index").exists();
            let prefix = if has_own { own } else { latest(files::folder_of(file))?.unwrap_or(own) };
            super::import_meta_graph(
                Folder::new(file, options.variables.clone().unwrap_or(prefix)),
                &meta,
                options,
                by_node_name,
            )
        };
        read().map_err(|error| error.within(file.display()))
    }
}

/// What the default `Saver` restores, for a MetaGraph that records none.
fn by_node_name<'a>(nodes: &Nodes<'a>) -> Restored<'a> {
    let variables = nodes.all.iter().filter(|node| node.is_variable());
    let variables = variables.map(|node| (node, Some(Stored::whole(node.name.clone()))));
    Restored { variables: variables.collect(), tables: Vec::new() }
}
