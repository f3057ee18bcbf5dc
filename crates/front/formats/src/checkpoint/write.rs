//! Writes checkpoints, so that a reader finds the old one or the new one, whenever the writing stops.
//!
//! A checkpoint is several files, and only one can be renamed at a time. But its index says how many shards it has, and their
//! names say so too. So the new data goes to a name that the old index does not lead to:
//!
//! ```text
//! at the start              p.index (1 shard)     p.data-00000-of-00001
//! the data is written       p.index (1 shard)     p.data-00000-of-00001   p.data-00000-of-00002   p.data-00001-of-00002
//! the index is replaced     p.index (2 shards)    p.data-00000-of-00001   p.data-00000-of-00002   p.data-00001-of-00002
//! the old data is removed   p.index (2 shards)                            p.data-00000-of-00002   p.data-00001-of-00002
//! ```
//!
//! The second shard is empty, and the next save goes back to one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crc32c::crc32c;
use prost::Message;
use prost::encoding::encode_varint;
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use super::table::{FOOTER_SIZE, MAGIC, mask};
use super::{Checkpoint, slices};
use crate::files::folder_of;
use crate::node::{shape, type_number};
use crate::output;
use crate::proto::{BundleEntryProto, BundleHeaderProto, VersionDef};

/// The tensors of a checkpoint that is being put together.
#[derive(Default)]
pub struct Contents {
    pub tensors: BTreeMap<String, Tensor>,
    /// For a tensor that is given slice by slice, how many of its elements are still to come.
    pub(super) lacking: BTreeMap<String, usize>,
}

impl Contents {
    /// Sets the tensor `key`, or the slice of it that `spec` spells as `SaveV2` takes it.
    pub fn set(&mut self, key: &str, spec: &str, value: Tensor) -> Result<()> {
        let Some((sizes, _)) = spec.rsplit_once(' ') else {
            self.tensors.insert(key.to_owned(), value);
            return Ok(());
        };
        let shape =
            sizes.split_whitespace().map(str::parse).collect::<Result<Vec<usize>, _>>().map_err(Error::invalid)?;
        let slice = slices::parse(spec, &shape)?;
        let whole = match self.tensors.remove(key).filter(|whole| whole.shape() == shape) {
            Some(whole) => whole,
            None => Tensor::zeros(value.dtype(), &shape)
                .inspect(|zeros| _ = self.lacking.insert(key.to_owned(), zeros.len()))?,
        };
        self.lacking.entry(key.to_owned()).and_modify(|count| *count = count.saturating_sub(value.len()));
        self.tensors.insert(key.to_owned(), slices::patched(whole, &slice, &value)?);
        Ok(())
    }

    pub fn write(&self, prefix: &Path) -> Result<()> {
        match self.lacking.iter().find(|(_, count)| **count > 0) {
            Some((key, _)) => Err(Error::unsupported(format!("only some of the slices of '{key}' are given"))),
            None => write(prefix, &self.tensors),
        }
    }
}

pub(super) fn shard_path(prefix: &Path, shard: i32, count: i32) -> PathBuf {
    prefix.with_added_extension(format!("data-{shard:05}-of-{count:05}"))
}

/// The index and the data files of the checkpoint at `prefix`, as far as they are there.
pub fn files(prefix: &Path) -> Vec<PathBuf> {
    let count = Checkpoint::open(prefix).map_or(0, |checkpoint| checkpoint.shard_count);
    let shards = (0..count).map(|shard| shard_path(prefix, shard, count));
    [prefix.with_added_extension("index")].into_iter().chain(shards).take_while(|file| file.exists()).collect()
}

/// Replaces a file, and waits until its bytes are on the disk.
pub(super) fn replace_durably(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let written = output::replace(path, |file| {
        write(file)?;
        file.flush()?;
        Ok(file.get_ref().sync_all()?)
    });
    written.map_err(|error| error.within(path.display()))
}

/// Writes `prefix.index` and its data, in the place of any checkpoint that is there.
pub fn write(prefix: &Path, tensors: &BTreeMap<String, Tensor>) -> Result<()> {
    /// Two saves to one prefix would choose the same name for their data.
    static WRITING: Mutex<()> = Mutex::new(());
    let is_folder =
        prefix.is_dir() || prefix.file_name().is_none() || prefix.as_os_str().as_encoded_bytes().ends_with(b"/");
    ensure!(!is_folder, "{}: it is a folder; a checkpoint needs the start of its files' names too", prefix.display());
    fs::create_dir_all(folder_of(prefix)).map_err(|error| Error::from(error).within(prefix.display()))?;
    let _writing = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
    let old_files = files(prefix);
    let num_shards = if old_files.contains(&shard_path(prefix, 0, 1)) { 2 } else { 1 };
    let header = BundleHeaderProto { num_shards, big_endian: false, version: Some(VersionDef { producer: 1 }) };
    let mut entries = vec![(Vec::new(), header.encode_to_vec())];
    replace_durably(&shard_path(prefix, 0, num_shards), |data| {
        let mut offset = 0;
        for (key, tensor) in tensors {
            ensure!(!key.is_empty(), "a tensor's key must not be empty");
            ensure!(tensor.dtype().is_plain() || tensor.dtype() == DType::String, "'{key}' is a {}", tensor.dtype());
            let strings = tensor.strings().ok().map(stored_strings);
            let (bytes, crc) =
                strings.as_ref().map_or_else(|| (tensor.bytes(), crc32c(tensor.bytes())), |(b, crc)| (b, *crc));
            data.write_all(bytes)?;
            let (dtype, size) = (type_number(&tensor.dtype().into()).unwrap_or_default(), bytes.len() as u64);
            let shape = Some(shape(Some(tensor.shape())));
            let entry = BundleEntryProto { dtype, shape, offset, size, crc32c: mask(crc), ..Default::default() };
            entries.push((key.clone().into_bytes(), entry.encode_to_vec()));
            offset += size;
        }
        Ok(())
    })?;
    (1..num_shards).try_for_each(|shard| replace_durably(&shard_path(prefix, shard, num_shards), |_| Ok(())))?;
    replace_durably(&prefix.with_added_extension("index"), |index| Ok(index.write_all(&table_of(&entries)?)?))?;
    Ok(old_files.iter().skip(1).try_for_each(fs::remove_file)?)
}

/// The bytes of a table of sorted `entries`.
pub(super) fn table_of(entries: &[(Vec<u8>, Vec<u8>)]) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let last_key = entries.last().map(|(key, _)| key.clone()).unwrap_or_default();
    let contents = append_block(&mut file, entries);
    ensure!(u32::try_from(file.len()).is_ok(), "its table would be larger than 4 GB");
    let mut footer = append_block(&mut file, &[]);
    footer.extend(append_block(&mut file, &[(last_key, contents)]));
    footer.resize(FOOTER_SIZE - size_of_val(&MAGIC), 0);
    file.extend(footer.into_iter().chain(MAGIC.to_le_bytes()));
    Ok(file)
}

/// The lengths, a checksum of those, and the bytes; and the checksum of it all, which takes each length as four bytes.
fn stored_strings(strings: &[Vec<u8>]) -> (Vec<u8>, u32) {
    let (mut stored, mut checked) = (Vec::new(), Vec::new());
    for string in strings {
        encode_varint(string.len() as u64, &mut stored);
        checked.extend((string.len() as u32).to_le_bytes());
    }
    let rest = [&mask(crc32c(&checked)).to_le_bytes()[..], &strings.concat()].concat();
    stored.extend(&rest);
    checked.extend(rest);
    (stored, crc32c(&checked))
}

/// Appends a block of sorted entries that share no prefixes, and returns its handle.
fn append_block(file: &mut Vec<u8>, entries: &[(Vec<u8>, Vec<u8>)]) -> Vec<u8> {
    let (start, mut restarts) = (file.len(), Vec::new());
    for (key, value) in entries {
        restarts.push((file.len() - start) as u32);
        [0, key.len(), value.len()].into_iter().for_each(|number| encode_varint(number as u64, file));
        file.extend(key.iter().chain(value));
    }
    restarts.resize(restarts.len().max(1), 0);
    restarts.push(restarts.len() as u32);
    file.extend(restarts.into_iter().flat_map(u32::to_le_bytes));
    let mut handle = Vec::new();
    [start, file.len() - start].into_iter().for_each(|number| encode_varint(number as u64, &mut handle));
    // The kind of compression: none.
    file.push(0);
    file.extend(mask(crc32c(&file[start..])).to_le_bytes());
    handle
}
