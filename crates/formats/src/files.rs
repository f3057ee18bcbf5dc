//! Mapping files, and replacing them whole.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use tenrace_tensor::{Buffer, Error, Mapping, Result, ensure};

static COPY: AtomicBool = AtomicBool::new(false);

/// From now on, this process reads files whole. It then survives a model that is rewritten in place while it is loaded.
pub fn copy_instead_of_mapping() {
    COPY.store(true, Ordering::Relaxed);
}

struct Mapped {
    map: memmap2::Mmap,
    is_copy: bool,
}

#[allow(unsafe_code)]
impl Mapped {
    fn open(path: &Path) -> Result<Mapped> {
        let open = || {
            // Opening a pipe could block for ever.
            ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
            let mut file = File::open(path)?;
            if COPY.load(Ordering::Relaxed) {
                let mut copy = memmap2::MmapMut::map_anon(file.metadata()?.len() as usize)?;
                file.read_exact(&mut copy)?;
                return Ok(Mapped { map: copy.make_read_only()?, is_copy: true });
            }
            // SAFETY: the map is read-only. As for any mapped file, nobody may rewrite it in place while it is in use.
            Ok(Mapped { map: unsafe { memmap2::Mmap::map(&file) }?, is_copy: false })
        };
        let whole = |mapped: Mapped| {
            let is_pointer = mapped.map.starts_with(b"version https://git-lfs");
            ensure!(!is_pointer, "it is only a Git LFS pointer; fetch the real file with `git lfs pull`");
            Ok(mapped)
        };
        open().and_then(whole).map_err(|error: Error| error.within(path.display()))
    }
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

#[allow(unsafe_code)]
impl Mapping for Mapped {
    fn release(&self, range: Range<usize>) {
        // Less is not worth a system call, and would be mapped again along with its neighbours.
        #[cfg(unix)]
        if range.len() >= 64 << 10 && !self.is_copy {
            // SAFETY: the pages of a read-only file mapping hold the same bytes when they are next touched.
            let _ = unsafe {
                self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len())
            };
        }
    }
}

/// The bytes of a file, which are read as they are touched.
pub fn map(path: &Path) -> Result<Bytes> {
    Mapped::open(path).map(Bytes::from_owner)
}

/// The same for a file of weights, whose memory can be released piece by piece.
pub fn map_weights(path: &Path) -> Result<Buffer> {
    Mapped::open(path).map(Buffer::mapped)
}

/// Text in UTF-8, or in what its byte-order mark says, with `\n` for every end of a line.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!malformed, "it is not UTF-8 text; save it as that");
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}

/// The text of a file, as for [`decode_text`].
pub fn read_text(path: &Path) -> Result<String> {
    let read = || decode_text(&fs::read(path)?).map(Cow::into_owned);
    read().map_err(|error| error.within(path.display()))
}

/// The folder that holds `file`.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Lets `write` fill a temporary file, which then takes the place of `path`.
pub fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let suffix = format!("{}-{}.tmp", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
    let temporary = path.with_added_extension(suffix);
    let mut file = BufWriter::new(File::create_new(&temporary)?);
    let done = write(&mut file).and_then(|()| Ok(file.flush().and_then(|()| fs::rename(&temporary, path))?));
    if done.is_err() {
        // The first error is the one to report.
        let _ = fs::remove_file(&temporary);
    }
    done
}
