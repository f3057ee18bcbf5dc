//! Writing files and folders, so that nothing is lost: an output appears whole or not at all, and never in the place
//! of what it was made from.

mod sources;
mod temporary;

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use tenrace_tensor::{Result, bail, ensure};

pub use self::sources::{Sources, is_same_file};
pub(crate) use self::temporary::Temporary;
pub use self::temporary::end_without_temporaries;
use crate::files::folder_of;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// What a path leads to, once its links are followed.
enum Destination {
    /// An entry of a folder, which need not exist yet.
    Entry(PathBuf),
    /// A file that some process has open, as with `/dev/stdout`.
    Descriptor,
}

impl Destination {
    fn of(path: &Path) -> Result<Destination> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let Some(name) = path.file_name() else {
                return Ok(Destination::Entry(path.canonicalize()?));
            };
            let folder = folder_of(&path).canonicalize()?;
            if folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd")) {
                return Ok(Destination::Descriptor);
            }
            let entry = folder.join(name);
            if !entry.is_symlink() {
                return Ok(Destination::Entry(entry));
            }
            path = folder.join(entry.read_link()?);
        }
        bail!("its links lead in a circle")
    }
}

/// Lets `write` fill a temporary file, which then takes the place of the file that `path` leads to, with that file's
/// mode. A pipe or a device stays, and is given the bytes once all are there.
pub fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let old = fs::metadata(path).ok();
    let is_special = old.as_ref().is_some_and(|old| !old.is_file());
    let target = match Destination::of(path)? {
        Destination::Entry(target) if !is_special => target,
        _ => return write_to_stream(path, write),
    };
    let (temporary, file) = Temporary::new(folder_of(&target), |path| create_file(path, old.is_some()))?;
    let file = fill(file, write)?;
    if let Some(old) = &old {
        inherit(temporary.path(), old)?;
    }
    drop(file);
    Ok(temporary.rename(&target)?)
}

/// Lets `fill` make a folder beside `path`, and then puts it there. A folder that holds anything stays as it is.
pub(crate) fn replace_folder(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    fs::create_dir_all(folder_of(path))?;
    let Destination::Entry(target) = Destination::of(path)? else { bail!("it is not a folder") };
    let old = fs::metadata(&target).ok();
    if old.is_some() {
        ensure!(fs::read_dir(&target)?.next().is_none(), "the folder is not empty; remove it, or choose another");
    }
    let (temporary, ()) = Temporary::new(folder_of(&target), |path| fs::create_dir(path))?;
    if let Some(old) = &old {
        inherit(temporary.path(), old)?;
    }
    fill(temporary.path())?;
    Ok(temporary.rename(&target)?)
}

/// The bytes go through a file with no name, since some formats seek back to their headers.
fn write_to_stream(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let mut stream = OpenOptions::new().append(true).open(path)?;
    let mut staged = fill(tempfile::tempfile()?, write)?;
    staged.rewind()?;
    io::copy(&mut staged, &mut stream)?;
    Ok(stream.flush()?)
}

fn fill(file: File, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<File> {
    let mut buffered = BufWriter::new(file);
    write(&mut buffered)?;
    Ok(buffered.into_inner().map_err(io::IntoInnerError::into_error)?)
}

/// The file that a new one replaces may be private, so until it gets that one's mode only its owner can open it.
#[cfg_attr(not(unix), allow(unused_variables))]
fn create_file(path: &Path, is_replacement: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_replacement { 0o600 } else { 0o666 });
    options.write(true).create_new(true).open(path)
}

/// Gives `path` the mode of `old`, and as much of its ownership as this user may give.
fn inherit(path: &Path, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, chown};
        // Any member may set the group, but only root the owner.
        let _ = chown(path, None, Some(old.gid()));
        let _ = chown(path, Some(old.uid()), None);
    }
    fs::set_permissions(path, old.permissions())
}
