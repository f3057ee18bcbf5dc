//! Private copies of a model's files.
//!
//! A loaded model must not depend on its files: people copy new weights over old ones, and a mapping of the file itself
//! would then change under us, or fault. Reading the file into memory would hold most weights twice, since the compiler
//! packs them into a layout of its own and needs the originals again for each new shape.
//!
//! So a large file is copied to a temporary file that has no name, and that is mapped. Nobody else can open it, it
//! vanishes with the process, and its pages leave memory once their weights are packed. On a file system that shares
//! blocks between files, such as XFS or Btrfs, the copy takes no time and no room.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use memmap2::{Mmap, MmapMut};
use tenrace_tensor::{Buffer, Mapping, Result, ensure};

/// A smaller file is simply read.
const LEAST_WORTH_A_FILE: u64 = 1 << 20;

/// The bytes that a file had when it was opened.
struct Snapshot {
    map: Mmap,
    /// Whether a temporary file backs the map, so that its pages can be dropped and read again.
    #[cfg_attr(not(unix), allow(dead_code))]
    has_file: bool,
}

impl Snapshot {
    fn of(path: &Path) -> Result<Snapshot> {
        Snapshot::take(path).map_err(|error| error.within(path.display()))
    }

    fn take(path: &Path) -> Result<Snapshot> {
        // Opening a pipe could block for ever.
        ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
        let mut file = File::open(path)?;
        let before = file.metadata()?;
        let length = before.len();
        // With no folder to write in, as in a read-only container, memory must do.
        let in_file = (length >= LEAST_WORTH_A_FILE).then(|| Snapshot::in_temporary_file(&file, length));
        let snapshot = match in_file {
            Some(Ok(snapshot)) => Ok(snapshot),
            _ => Snapshot::in_memory(&mut file, length),
        };
        let after = file.metadata()?;
        let is_unchanged = after.len() == length && after.modified().ok() == before.modified().ok();
        ensure!(is_unchanged, "it changed while it was being read; load the model again once it is whole");
        let snapshot = snapshot?;
        let is_pointer = snapshot.map.starts_with(b"version https://git-lfs");
        ensure!(!is_pointer, "it is only a Git LFS pointer; fetch the real file with `git lfs pull`");
        Ok(snapshot)
    }

    #[allow(unsafe_code)]
    fn in_temporary_file(file: &File, length: u64) -> io::Result<Snapshot> {
        let mut copy = tempfile::tempfile_in(temporary_folder())?;
        io::copy(&mut file.take(length), &mut copy)?;
        // SAFETY: the file has no name, and its only handle is closed on return, so nothing can change it.
        let map = unsafe { Mmap::map(&copy) }?;
        Ok(Snapshot { map, has_file: true })
    }

    fn in_memory(file: &mut File, length: u64) -> io::Result<Snapshot> {
        let mut copy = MmapMut::map_anon(length.try_into().map_err(io::Error::other)?)?;
        file.rewind()?;
        file.read_exact(&mut copy)?;
        Ok(Snapshot { map: copy.make_read_only()?, has_file: false })
    }
}

/// `TMPDIR` if it is set. Otherwise `/var/tmp` where there is one, since `/tmp` is often kept in memory.
fn temporary_folder() -> PathBuf {
    let on_disk = Path::new("/var/tmp");
    if std::env::var_os("TMPDIR").is_none() && on_disk.is_dir() { on_disk.into() } else { std::env::temp_dir() }
}

impl AsRef<[u8]> for Snapshot {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

#[allow(unsafe_code)]
impl Mapping for Snapshot {
    #[cfg_attr(not(unix), allow(unused_variables))]
    fn release(&self, range: Range<usize>) {
        // Less is not worth a system call, and would be mapped again along with its neighbours.
        #[cfg(unix)]
        if range.len() >= 64 << 10 && self.has_file {
            // SAFETY: the pages of a file that nothing can change hold the same bytes when they are next touched.
            let _ = unsafe {
                self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len())
            };
        }
    }
}

/// The bytes that the file has now, whatever becomes of it later.
pub fn bytes(path: &Path) -> Result<Bytes> {
    Snapshot::of(path).map(Bytes::from_owner)
}

/// The same for a file of weights, whose memory can be released piece by piece.
pub fn weights(path: &Path) -> Result<Buffer> {
    Snapshot::of(path).map(Buffer::mapped)
}
