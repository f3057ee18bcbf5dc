//! The checkpoints of the ops `Save` and `Restore`, which models for training on a device use: one table, with an entry
//! that lists the tensors, and one for each slice of each.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use prost::Message;
use tenrace_tensor::{Result, Tensor, bail, ensure};

use super::write::{replace_durably, table_of};
use super::{slices, table};
use crate::proto::saved_tensor_slices::{Meta, Slice, meta};
use crate::proto::{self, SavedTensorSlices, TensorProto, TensorSliceProto, VersionDef};
use crate::{node, serving, snapshot};

pub fn write(path: &Path, tensors: &BTreeMap<String, Tensor>) -> Result<()> {
    let (mut listed, mut entries) = (Vec::new(), Vec::new());
    for (name, tensor) in tensors {
        let whole = TensorSliceProto { extent: vec![Default::default(); tensor.shape().len()] };
        let data: TensorProto = proto::decode(serving::encode_tensor(tensor)?, "tensor")?;
        let (shape, slice) = (data.tensor_shape.clone(), vec![whole.clone()]);
        listed.push(meta::Tensor { name: name.clone(), shape, r#type: data.dtype, slice });
        let (key, data) = (whole.key(name), Slice { name: name.clone(), slice: Some(whole), data: Some(data) });
        entries.push((key, SavedTensorSlices { meta: None, data: Some(data) }.encode_to_vec()));
    }
    let meta = Meta { tensor: listed, versions: Some(VersionDef { producer: 1 }) };
    entries.push((Vec::new(), SavedTensorSlices { meta: Some(meta), data: None }.encode_to_vec()));
    entries.sort();
    replace_durably(path, |file| Ok(file.write_all(&table_of(&entries)?)?))
}

/// The tensor `name`, or the slice of it that `spec` spells.
pub fn read(path: &Path, name: &str, spec: &str) -> Result<Tensor> {
    let file = snapshot::bytes(path)?;
    let read = || {
        let entries = table::read(&file)?;
        let entry =
            |key: &[u8]| proto::decode::<SavedTensorSlices>(entries.get(key).cloned().unwrap_or_default(), "entry");
        let Some(listed) = entry(b"")?.meta.into_iter().flat_map(|meta| meta.tensor).find(|tensor| tensor.name == name)
        else {
            bail!("it has no tensor '{name}'")
        };
        let (shape, mut pieces) = (proto::static_shape(listed.shape.as_ref())?, Vec::new());
        for slice in &listed.slice {
            let (ranges, data) = (slice.ranges(&shape)?, entry(&slice.key(name))?.data.and_then(|stored| stored.data));
            let Some(data) = data else { bail!("a slice of '{name}' is missing") };
            let tensor_shape = Some(node::shape(Some(&slices::shape_of(&ranges))));
            pieces.push((
                ranges,
                serving::parse_tensor(&TensorProto { dtype: listed.r#type, tensor_shape, ..data }.encode_to_vec())?,
            ));
        }
        ensure!(!pieces.is_empty(), "'{name}' has no slices");
        slices::assemble(pieces[0].1.dtype(), &slices::parse(spec, &shape)?, &pieces)
    };
    read().map_err(|error| error.within(path.display()))
}
