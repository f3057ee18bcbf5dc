//! The ops with which a model saves and restores itself, and reads and writes other files.

use std::fs;
use std::io::Write;
use std::path::Path;

use tenrace_formats::checkpoint::{self, Checkpoint, Contents, first_version};
use tenrace_formats::output;
use tenrace_host::Node;
use tenrace_ir::{Kind, Op, keys};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use crate::host::{accept, fixed};
use crate::{Call, HostOp, Planner};

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let node = Node { graph: planner.graph, op };
    let code: Box<dyn HostOp> = match node.graph.kind(op) {
        Kind::TfSaveV2 => Box::new(|inputs: Vec<Tensor>, call: &Call| {
            let prefix = call.engine.files.allowed(&inputs[0])?;
            contents(&inputs[1], Some(&inputs[2]), &inputs[3..])?.write(&prefix).map(|()| Vec::new())
        }),
        Kind::TfSave => Box::new(|inputs: Vec<Tensor>, call: &Call| {
            let (path, contents) = (call.engine.files.allowed(&inputs[0])?, contents(&inputs[1], None, &inputs[2..])?);
            create_folder_of(&path)?;
            first_version::write(&path, &contents.tensors).map(|()| Vec::new())
        }),
        Kind::TfRestore | Kind::TfRestoreSlice | Kind::TfRestoreV2 => {
            let dtypes = node.result_dtypes()?;
            Box::new(move |inputs: Vec<Tensor>, call: &Call| {
                restore(
                    &call.engine.files.allowed(&inputs[0])?,
                    &names(&inputs[1], inputs.get(2), dtypes.len())?,
                    &dtypes,
                )
            })
        }
        Kind::TfMergeV2Checkpoints => {
            let (removes_folders, forgives) = (node.get(keys::DELETE_OLD_DIRS)?, node.get(keys::ALLOW_MISSING_FILES)?);
            fixed(move |[parts, whole], call| {
                merge(&parts, &whole, removes_folders, forgives, call).map(|()| Vec::new())
            })
        }
        Kind::TfShardedFilename => fixed(|[base, shard, count], _| {
            let ([base], [shard], [count]) = (base.strings()?, shard.values::<i32>()?, count.values::<i32>()?) else {
                bail!("its operands must be scalars")
            };
            Ok(vec![Tensor::from_strings(&[], vec![[base, format!("-{shard:05}-of-{count:05}").as_bytes()].concat()])?])
        }),
        Kind::TfReadFile => fixed(|[name], call| {
            Ok(vec![Tensor::from_strings(&[], vec![call.engine.files.read_allowed(&name)?.bytes().to_vec()])?])
        }),
        Kind::TfWriteFile => fixed(|[name, contents], call| {
            let (path, [contents]) = (call.engine.files.allowed(&name)?, contents.strings()?) else {
                bail!("`contents` must be one string")
            };
            create_folder_of(&path)?;
            let written = output::replace(&path, |file| Ok(file.write_all(contents)?));
            written.map(|()| Vec::new()).map_err(|error| error.within(path.display()))
        }),
        _ => return Ok(None),
    };
    accept(node, code)
}

fn create_folder_of(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|error| Error::from(error).within(path.display()))
}

/// The key of each of `count` tensors, and the slice of it that is meant.
fn names(keys: &Tensor, slices: Option<&Tensor>, count: usize) -> Result<Vec<(String, String)>> {
    ensure!(
        keys.len() == count && slices.is_none_or(|slices| slices.len() == count),
        "each of its {count} tensors needs a name"
    );
    let texts = |tensor: &Tensor| {
        Ok::<_, Error>(Vec::from_iter(tensor.strings()?.iter().map(|it| String::from_utf8_lossy(it).into_owned())))
    };
    Ok(texts(keys)?.into_iter().zip(slices.map_or_else(|| Ok(vec![String::new(); count]), texts)?).collect())
}

fn contents(keys: &Tensor, slices: Option<&Tensor>, tensors: &[Tensor]) -> Result<Contents> {
    let mut contents = Contents::default();
    for ((key, slice), tensor) in names(keys, slices, tensors.len())?.into_iter().zip(tensors) {
        ensure!(!slice.is_empty() || !contents.tensors.contains_key(&key), "two tensors have the name '{key}'");
        contents.set(&key, &slice, tensor.clone())?;
    }
    Ok(contents)
}

/// `path` is the prefix of a checkpoint, or the one file of a checkpoint of the first version.
fn restore(path: &Path, names: &[(String, String)], dtypes: &[DType]) -> Result<Vec<Tensor>> {
    let has_index = path.with_added_extension("index").exists();
    ensure!(has_index || path.exists(), "there is no checkpoint at {}", path.display());
    let mut checkpoint = has_index.then(|| Checkpoint::open(path)).transpose()?;
    let read = |((key, slice), &dtype): (&(String, String), &DType)| {
        let tensor = checkpoint
            .as_mut()
            .map_or_else(|| first_version::read(path, key, slice), |open| open.tensor(key, slice))?;
        ensure!(tensor.dtype() == dtype, "{} holds '{key}' as {}, not {dtype}", path.display(), tensor.dtype());
        Ok(tensor)
    };
    names.iter().zip(dtypes).map(read).collect()
}

/// Makes one checkpoint of several, which are removed.
fn merge(parts: &Tensor, whole: &Tensor, removes_folders: bool, forgives_missing: bool, call: &Call) -> Result<()> {
    let files = &call.engine.files;
    let prefix_of = |name: &Vec<u8>| files.allowed(&Tensor::from_strings(&[], vec![name.clone()])?);
    let (mut parts, whole) =
        (parts.strings()?.iter().map(prefix_of).collect::<Result<Vec<_>>>()?, files.allowed(whole)?);
    parts.retain(|part| !forgives_missing || part.with_added_extension("index").exists());
    ensure!(!parts.is_empty(), "there is no checkpoint to merge");
    let mut merged = Contents::default();
    for part in &parts {
        for (key, tensor) in Checkpoint::open(part)?.contents()?.tensors {
            ensure!(!merged.tensors.contains_key(&key), "two of the checkpoints hold '{key}'");
            merged.tensors.insert(key, tensor);
        }
    }
    merged.write(&whole)?;
    for part in parts.iter().filter(|&part| *part != whole) {
        checkpoint::files(part).iter().try_for_each(fs::remove_file)?;
        if let Some(folder) = part.parent().filter(|folder| removes_folders && files.may_remove(folder)) {
            // A folder that holds anything else stays.
            _ = fs::remove_dir(folder);
        }
    }
    Ok(())
}
