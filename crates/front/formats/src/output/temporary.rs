//! Temporary files and folders. The process keeps a list of them, so that it can remove them when a signal ends it.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io, process};

/// Held while one is made, renamed or removed.
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// How often a folder is emptied while another thread still adds to it.
const MOST_ATTEMPTS: usize = 100;

fn live() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// Removes every temporary file and folder, and calls `end`, which is to end the process. Until then, no other thread
/// can begin or finish an output.
pub fn end_without_temporaries(end: impl FnOnce()) {
    let live = live();
    for path in live.iter() {
        for _ in 0..MOST_ATTEMPTS {
            if remove(path).is_ok() {
                break;
            }
        }
    }
    end();
}

/// A file or folder that is removed when this is dropped, unless it was renamed.
pub struct Temporary {
    path: PathBuf,
    /// The process that made it. A forked one must leave it to its parent.
    owner: u32,
}

impl Temporary {
    /// Has `create` make it under a new name in `folder`. `create` must fail if the name is taken.
    pub fn new<T>(folder: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(Temporary, T)> {
        let mut live = live();
        let mut names = tempfile::Builder::new();
        names.prefix(".tenrace-").suffix(".tmp").disable_cleanup(true);
        let (created, path) = names.make_in(folder, create)?.into_parts();
        live.push(path.to_path_buf());
        Ok((Temporary { path: path.to_path_buf(), owner: process::id() }, created))
    }

    /// A folder among the system's temporary files, which only this user can open.
    pub fn private_folder() -> io::Result<Temporary> {
        #[cfg_attr(not(unix), allow(unused_mut))]
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let (temporary, ()) = Temporary::new(&std::env::temp_dir(), |path| builder.create(path))?;
        Ok(temporary)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn rename(self, target: &Path) -> io::Result<()> {
        let _live = live();
        tenrace_platform::rename(&self.path, target)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if self.owner != process::id() {
            return;
        }
        let mut live = live();
        // After a rename there is nothing to remove, and after a failure the first error is the one to report.
        let _ = remove(&self.path);
        live.retain(|path| *path != self.path);
    }
}
