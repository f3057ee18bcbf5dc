//! The files that a command reads, which none of its outputs may replace.

use std::path::{Path, PathBuf};

use tenrace_ir::{Attr, Graph, Op};
use tenrace_tensor::{Result, ensure};
use walkdir::WalkDir;

use super::Destination;
use crate::files::folder_of;
use crate::keras;
use crate::locate::{in_folder, numbered_versions};
use crate::saved_model::{self, meta_graph};

/// What TensorFlow puts in a SavedModel's folder. Other files there are the user's, such as an earlier output.
const SAVED_MODEL_PARTS: [&str; 8] = [
    "saved_model.pb",
    "saved_model.pbtxt",
    "fingerprint.pb",
    "keras_metadata.pb",
    "variables",
    "assets",
    "assets.extra",
    "debug",
];

/// No system takes a longer path.
const MOST_PATH_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Each file, with what it is to the user.
    files: Vec<(PathBuf, &'static str)>,
}

impl Sources {
    /// The files of the model that a user names by `path`.
    pub fn of_model(path: &Path) -> Sources {
        let mut sources = Sources::default();
        sources.add_model(path);
        for (_, version) in numbered_versions(path).unwrap_or_default() {
            sources.add_model(&version);
        }
        sources
    }

    /// `role` completes "it is ...", as "the file of inputs" does.
    pub fn add(&mut self, file: &Path, role: &'static str) {
        self.files.push((file.to_owned(), role));
    }

    /// Adds the files that `graph` names, such as vocabularies. It is the model at `path`.
    pub fn add_assets(&mut self, graph: &Graph, path: &Path) {
        let home = if path.is_dir() { path } else { folder_of(path) };
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        for op in graph.walk(graph.top()) {
            let Some(name) = file_name(graph, op) else { continue };
            for file in [home.join(name), folder_of(&real).join(name)] {
                if file.is_file() {
                    self.add_part(&file);
                }
            }
        }
    }

    /// Fails if writing `output` would replace one of the files, however either path is spelled.
    pub fn check(&self, output: &Path) -> Result<()> {
        for (file, role) in &self.files {
            ensure!(
                !is_same_file(file, output),
                "{}: writing it would destroy {}, which is {role}; give the output another name",
                output.display(),
                file.display()
            );
        }
        Ok(())
    }

    fn add_part(&mut self, file: &Path) {
        self.add(file, "a file of the model");
    }

    /// A model that cannot be read adds what is there; loading it will say what is wrong.
    fn add_model(&mut self, path: &Path) {
        self.add(path, "the model");
        if let Some(graph) = saved_model::find(path) {
            for part in SAVED_MODEL_PARTS {
                let part = folder_of(&graph).join(part);
                // Even where it is absent: a new `saved_model.pb` would hide a `saved_model.pbtxt`.
                self.add_part(&part);
                for entry in WalkDir::new(part).min_depth(1).follow_links(true).into_iter().flatten() {
                    self.add_part(entry.path());
                }
            }
        } else if let Ok(Some(meta)) = meta_graph::find(path) {
            for entry in WalkDir::new(folder_of(&meta)).max_depth(1).into_iter().flatten() {
                if is_of_checkpoint(entry.path()) {
                    self.add_part(entry.path());
                }
            }
        } else if let Some(parts) = keras::parts(path) {
            parts.iter().for_each(|part| self.add_part(part));
        } else if let Ok(inner) = in_folder(path) {
            self.add_part(&inner);
        }
    }
}

/// The name of an asset, or a constant string that could be a file's name.
fn file_name(graph: &Graph, op: Op) -> Option<&str> {
    let attrs = graph.attrs(op);
    if let Some(name) = attrs.get("filename").and_then(Attr::as_str) {
        return Some(name);
    }
    match attrs.get("value")?.as_tensor()?.strings() {
        Ok([name]) if name.len() <= MOST_PATH_BYTES => str::from_utf8(name).ok(),
        _ => None,
    }
}

fn is_of_checkpoint(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    file.ends_with(meta_graph::STATE_FILE)
        || extension == "meta"
        || extension == "index"
        || extension.starts_with("data-")
}

/// Whether two paths lead to one regular file, or would once it is made. A pipe or a device loses nothing.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    if a.exists() || b.exists() {
        return a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false);
    }
    match (Destination::of(a), Destination::of(b)) {
        (Ok(Destination::Entry(a)), Ok(Destination::Entry(b))) => a == b,
        _ => false,
    }
}
