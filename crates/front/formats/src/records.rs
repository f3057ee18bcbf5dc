//! TFRecord files, plain or with gzip. A record is its length and its bytes, each followed by a checksum.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use tenrace_tensor::{Error, Result, ensure};

use crate::checkpoint::is_stored_as;

/// Protobuf reads no longer message.
const MOST_RECORD_BYTES: u64 = 1 << 31;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const LENGTH_BYTES: usize = size_of::<u64>();
const CHECKSUM_BYTES: usize = size_of::<u32>();

/// Gives the records one at a time, and nothing more after an error.
pub struct Records {
    /// `None` once it has failed.
    stream: Option<Box<dyn BufRead + Send>>,
    count: u64,
}

/// Whether `field` ends in the checksum of the rest of it.
fn is_sound(field: &[u8]) -> bool {
    let checked = field.split_last_chunk::<CHECKSUM_BYTES>();
    checked.is_some_and(|(bytes, sum)| is_stored_as(crc32c::crc32c(bytes), u32::from_le_bytes(*sum)))
}

impl Records {
    pub fn new(file: impl Read + Send + 'static) -> Result<Records> {
        let mut file = BufReader::new(file);
        // The length of a first record can start like gzip.
        let start = file.fill_buf()?;
        let is_packed =
            start.starts_with(&GZIP_MAGIC) && !start.get(..LENGTH_BYTES + CHECKSUM_BYTES).is_some_and(is_sound);
        let stream: Box<dyn BufRead + Send> =
            if is_packed { Box::new(BufReader::new(MultiGzDecoder::new(file))) } else { Box::new(file) };
        Ok(Records { stream: Some(stream), count: 0 })
    }

    pub fn open(path: &Path) -> Result<Records> {
        Records::new(File::open(path)?)
    }

    /// Whether there is a regular file at `path` that starts as a TFRecord file does.
    pub fn is_at(path: &Path) -> bool {
        let stream = || Records::open(path).ok()?.stream;
        path.is_file() && stream().is_some_and(|mut stream| field(&mut stream, LENGTH_BYTES as u64).is_ok())
    }
}

/// The next `length` bytes, which their checksum follows.
fn field(stream: &mut impl Read, length: u64) -> Result<Vec<u8>> {
    let (mut bytes, whole) =
        (Vec::with_capacity(length.min(1 << 20) as usize + CHECKSUM_BYTES), length + CHECKSUM_BYTES as u64);
    match stream.take(whole).read_to_end(&mut bytes) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
        _ => ensure!(bytes.len() as u64 == whole, "it is cut short"),
    }
    ensure!(is_sound(&bytes), "it is damaged, or is no TFRecord, plain or with gzip");
    bytes.truncate(length as usize);
    Ok(bytes)
}

fn record(stream: &mut impl BufRead) -> Result<Option<Bytes>> {
    if stream.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let length = field(stream, LENGTH_BYTES as u64)?.first_chunk().copied().map_or(0, u64::from_le_bytes);
    ensure!(length < MOST_RECORD_BYTES, "it has {length} bytes, and a record at most 2 GiB");
    Ok(Some(field(stream, length)?.into()))
}

impl Iterator for Records {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        self.count += 1;
        let outcome = record(self.stream.as_mut()?).inspect_err(|_| self.stream = None);
        outcome.map_err(|error: Error| error.within(format_args!("record {}", self.count))).transpose()
    }
}
