//! The messages of TensorFlow's that a server passes on: tensors and signatures.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tenrace_ir::UNKNOWN;
use tenrace_tensor::{DType, Error, Result, Tensor};

use crate::proto::{self, TensorProto};
pub use crate::proto::{SignatureDef, TensorInfo};
use crate::{node, saved_model, tflite};

/// The number of a type in TensorFlow's `DataType`.
fn type_number(dtype: DType) -> i32 {
    node::type_number(&dtype.into()).unwrap_or(0)
}

/// The tensor in a `TensorProto`, which may fill `most_bytes` by repeating its last value.
pub fn decode_tensor(bytes: Bytes, most_bytes: usize) -> Result<Tensor> {
    let constant = proto::constant_within(bytes, most_bytes)?;
    constant.as_tensor().cloned().ok_or_else(|| Error::unsupported("the type of the tensor is not supported"))
}

/// A `TensorProto` with its values in the field for their type, where clients look for them.
pub fn encode_tensor(tensor: &Tensor) -> Result<Bytes> {
    fn list<T, const N: usize>(tensor: &Tensor, read: fn([u8; N]) -> T) -> Vec<T> {
        tensor.bytes().as_chunks().0.iter().copied().map(read).collect()
    }
    let (dtype, tensor_shape) = (type_number(tensor.dtype()), Some(node::shape(Some(tensor.shape()))));
    let mut proto = TensorProto { dtype, tensor_shape, ..TensorProto::default() };
    match tensor.dtype() {
        DType::F32 => proto.float_val = list(tensor, f32::from_le_bytes),
        DType::F64 => proto.double_val = list(tensor, f64::from_le_bytes),
        DType::C64 => proto.scomplex_val = list(tensor, f32::from_le_bytes),
        DType::C128 => proto.dcomplex_val = list(tensor, f64::from_le_bytes),
        DType::F16 | DType::BF16 => proto.half_val = list(tensor, |bytes| u16::from_le_bytes(bytes).into()),
        DType::I64 => proto.int64_val = list(tensor, i64::from_le_bytes),
        DType::U32 => proto.uint32_val = list(tensor, u32::from_le_bytes),
        DType::U64 => proto.uint64_val = list(tensor, u64::from_le_bytes),
        DType::Bool => proto.bool_val = list(tensor, |[byte]| byte != 0),
        DType::String => proto.string_val = tensor.strings()?.iter().cloned().map(Bytes::from).collect(),
        _ => proto.int_val = tensor.to_i64s()?.into_iter().map(|n| n as i32).collect(),
    }
    Ok(proto.encode_to_vec().into())
}

/// A `TensorProto` with its numbers as raw bytes. Strings stay in their field, since Python's client reads no other.
pub fn encode_tensor_content(tensor: &Tensor) -> Result<Bytes> {
    if tensor.dtype() == DType::String {
        return encode_tensor(tensor);
    }
    let proto = TensorProto {
        dtype: type_number(tensor.dtype()),
        tensor_shape: Some(node::shape(Some(tensor.shape()))),
        tensor_content: Bytes::copy_from_slice(tensor.bytes()),
        ..TensorProto::default()
    };
    Ok(proto.encode_to_vec().into())
}

/// The name of the tensor that each key of a signature stands for.
pub(crate) type TensorNames = BTreeMap<String, String>;

/// The inputs and the outputs of a serialized `SignatureDef`.
pub(crate) fn tensor_names(def: &[u8]) -> Result<[TensorNames; 2]> {
    let def = decode_signature(def)?;
    Ok([def.inputs, def.outputs]
        .map(|infos| infos.into_iter().map(|(key, info)| (key, info.name.unwrap_or_default())).collect()))
}

fn decode_signature(def: &[u8]) -> Result<SignatureDef> {
    proto::decode(Bytes::copy_from_slice(def), "SignatureDef")
}

/// Each `SignatureDef` that the model at `path` holds, by name. Only a SavedModel or a `.tflite` file has any.
pub fn signature_defs(path: &Path, tags: Option<&[String]>) -> Result<BTreeMap<String, SignatureDef>> {
    if let Some(file) = tflite::open(path)? {
        let stored = tflite::signature_defs_metadata(file.bytes())?;
        return stored.into_iter().map(|(name, def)| Ok((name, decode_signature(&def)?))).collect();
    }
    let Some(file) = saved_model::find(path) else { return Ok(BTreeMap::new()) };
    let model = saved_model::read(&file)?;
    Ok(saved_model::choose(&model, tags)?.signature_def.clone())
}

/// Describes a dense tensor. `None` stands for a type, a rank or a size that is not known.
pub fn tensor_info(name: &str, dtype: Option<DType>, shape: Option<&[Option<usize>]>) -> TensorInfo {
    let dims = shape.map(|sizes| Vec::from_iter(sizes.iter().map(|size| size.unwrap_or(UNKNOWN))));
    TensorInfo {
        name: Some(name.to_owned()),
        dtype: dtype.map_or(0, type_number),
        tensor_shape: Some(node::shape(dims.as_deref())),
        ..TensorInfo::default()
    }
}

/// The tensor in a serialized `TensorProto`, within the limits of a model's constants.
pub fn parse_tensor(bytes: &[u8]) -> Result<Tensor> {
    decode_tensor(Bytes::copy_from_slice(bytes), proto::MAX_FILL)
}
