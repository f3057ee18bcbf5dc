//! TensorFlow's checkpoints: an index, and data files whose tensors are checked as they are asked for.

mod checker;
pub mod first_version;
mod slices;
mod table;
mod write;

pub use table::is_stored_as;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use crc32c::crc32c_append;
use tenrace_ir::Type;
use tenrace_tensor::{Buffer, DType, Error, Result, Tensor, bail, element_count, ensure};

use self::checker::{Check, Checker};
pub use self::write::{Contents, files, write};
use crate::proto::{self, BundleEntryProto, BundleHeaderProto};
use crate::snapshot;

/// A smaller tensor is checked at once, since importing may read its values.
const LEAST_CHECKED_LATER: usize = 16 << 10;

fn missing(file: &Path) -> String {
    format!("{}: it is missing; copy the model with all of its variables' files", file.display())
}

/// A tensor of the checkpoint, or a slice of it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stored {
    pub key: String,
    pub slice: String,
    /// The shape that its elements are given, if not their own.
    pub reshaped: Option<Vec<usize>>,
}

impl Stored {
    pub fn whole(key: String) -> Stored {
        Stored { key, slice: String::new(), reshaped: None }
    }
}

/// The checkpoint that a model was loaded from.
pub struct Saved {
    pub checkpoint: Checkpoint,
    /// Those that the model's signatures use, by the name of their node.
    pub variables: BTreeMap<String, SavedVariable>,
}

pub struct SavedVariable {
    /// That of its `tf_saved_model.global_tensor`.
    pub symbol: String,
    pub stored: Stored,
}

/// An open checkpoint.
pub struct Checkpoint {
    prefix: PathBuf,
    entries: HashMap<Vec<u8>, Bytes>,
    shard_count: i32,
    shards: HashMap<i32, Buffer>,
    checker: Option<Checker>,
}

impl Checkpoint {
    /// Reads `prefix.index`.
    pub fn open(prefix: &Path) -> Result<Checkpoint> {
        let path = prefix.with_added_extension("index");
        ensure!(path.exists(), "{}", missing(&path));
        let index = snapshot::bytes(&path)?;
        let read = || {
            let entries = table::read(&index)?;
            let Some(header) = entries.get(&b""[..]) else { bail!("it has no header") };
            let header: BundleHeaderProto = proto::decode(header.clone(), "header")?;
            if header.big_endian {
                return Err(Error::unsupported("it is big-endian; save the model again on a little-endian machine"));
            }
            Ok(Checkpoint {
                prefix: prefix.into(),
                entries,
                shard_count: header.num_shards,
                shards: HashMap::new(),
                checker: None,
            })
        };
        read().map_err(|error| error.within(path.display()))
    }

    /// As [`Checkpoint::open`], and also reads the first data file, in which most checkpoints hold everything.
    /// Large tensors are then given out before they are checked, so the caller must [`Checkpoint::finish`].
    pub fn open_and_read(prefix: &Path) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::open(prefix)?;
        checkpoint.shards.insert(0, snapshot::weights(&checkpoint.shard_path(0))?);
        checkpoint.checker = Checker::start().ok();
        Ok(checkpoint)
    }

    /// Fails if a tensor that has been given out is damaged.
    pub fn finish(&mut self) -> Result<()> {
        self.checker.take().map_or(Ok(()), Checker::finish)
    }

    fn shard_path(&self, shard: i32) -> PathBuf {
        write::shard_path(&self.prefix, shard, self.shard_count)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.entries.contains_key(key.as_bytes())
    }

    /// The key of each tensor. Those of slices start with a zero.
    fn keys(&self) -> Vec<String> {
        let keys = self.entries.keys().filter(|key| key.first().is_some_and(|&byte| byte != 0));
        keys.map(|key| String::from_utf8_lossy(key).into_owned()).collect()
    }

    /// Every tensor, whole.
    pub fn contents(&mut self) -> Result<Contents> {
        let tensors = self.keys().into_iter().map(|key| Ok((key.clone(), self.tensor(&key, "")?)));
        Ok(Contents { tensors: tensors.collect::<Result<_>>()?, ..Contents::default() })
    }

    pub fn read(&mut self, stored: &Stored) -> Result<Tensor> {
        let tensor = self.tensor(&stored.key, &stored.slice)?;
        let Some(shape) = &stored.reshaped else { return Ok(tensor) };
        tensor.reshaped(shape).map_err(|error| error.within(format_args!("checkpoint tensor '{}'", stored.key)))
    }

    /// The tensor `key`, or the slice of it that `spec` spells as `RestoreV2` takes it.
    pub fn tensor(&mut self, key: &str, spec: &str) -> Result<Tensor> {
        self.slice(key, spec).map_err(|error| error.within(format_args!("checkpoint tensor '{key}'")))
    }

    fn slice(&mut self, key: &str, spec: &str) -> Result<Tensor> {
        let (entry, dtype, shape) = self.entry(key.as_bytes())?;
        let wanted = slices::parse(spec, &shape)?;
        let mut pieces = Vec::new();
        if entry.slices.is_empty() {
            pieces.push((slices::parse("", &shape)?, self.stored(key, key.as_bytes())?));
        }
        for slice in &entry.slices {
            let ranges = slice.ranges(&shape)?;
            if !slices::overlap(&ranges, &wanted).iter().any(|range| range.is_empty()) {
                let piece = self.stored(key, &slice.key(key))?;
                let fits = piece.dtype() == dtype && piece.shape() == slices::shape_of(&ranges);
                ensure!(fits, "one of its slices is stored with another type or shape");
                pieces.push((ranges, piece));
            }
        }
        slices::assemble(dtype, &wanted, &pieces)
    }

    fn entry(&self, key: &[u8]) -> Result<(BundleEntryProto, DType, Vec<usize>)> {
        let Some(bytes) = self.entries.get(key) else {
            bail!("it is not in {}.index, which must belong to another model", self.prefix.display());
        };
        let entry: BundleEntryProto = proto::decode(bytes.clone(), "entry")?;
        match (proto::element_type(entry.dtype)?, proto::static_shape(entry.shape.as_ref())?) {
            (Type::Scalar(dtype), shape) => Ok((entry, dtype, shape)),
            (other, _) => {
                Err(Error::unsupported(format!("{} cannot be restored", tenrace_ir::text::print_type(&other))))
            }
        }
    }

    /// The entry `key`, which is the tensor `name` or a slice of it.
    fn stored(&mut self, name: &str, key: &[u8]) -> Result<Tensor> {
        let (entry, dtype, shape) = self.entry(key)?;
        let path = self.shard_path(entry.shard_id);
        ensure!(self.shards.contains_key(&entry.shard_id) || path.exists(), "{}", missing(&path));
        let shard = match self.shards.entry(entry.shard_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(snapshot::weights(&path)?),
        };
        let range = || Some(entry.offset.try_into().ok()?..entry.offset.checked_add(entry.size)?.try_into().ok()?);
        let Some(data) = range().and_then(|range| shard.slice(range)) else {
            bail!("{} is cut short; copy the model again", path.display());
        };
        let damage = Error::invalid(format!("{} is damaged: wrong checksum; copy the model again", path.display()));
        if dtype == DType::String {
            let (tensor, crc) = strings(data.bytes(), &shape).map_err(|error| error.within(path.display()))?;
            return if is_stored_as(crc, entry.crc32c) { Ok(tensor) } else { Err(damage) };
        }
        let tensor = Tensor::from_buffer(dtype, &shape, data.clone())?;
        let check = Check { data, stored_crc: entry.crc32c, damage };
        match &self.checker {
            Some(checker) if check.data.bytes().len() >= LEAST_CHECKED_LATER => {
                checker.add(Check { damage: check.damage.within(format_args!("checkpoint tensor '{name}'")), ..check });
            }
            _ => check.run()?,
        }
        Ok(tensor)
    }
}

/// A string tensor and its checksum. It is stored as the lengths, a checksum of those, and the bytes.
fn strings(mut bytes: &[u8], shape: &[usize]) -> Result<(Tensor, u32)> {
    let lengths = proto::varints(&mut bytes, element_count(shape)?)?;
    let crc = lengths.iter().fold(0, |crc, &length| match u32::try_from(length) {
        Ok(short) => crc32c_append(crc, &short.to_le_bytes()),
        Err(_) => crc32c_append(crc, &length.to_le_bytes()),
    });
    let strings = proto::split_strings(bytes.get(4..).unwrap_or_default(), &lengths)?;
    Ok((Tensor::from_strings(shape, strings)?, crc32c_append(crc, bytes)))
}
