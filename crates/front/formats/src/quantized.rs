//! TensorFlow's quantised types, such as `qint8`. They differ from plain integers only in which ops take them.

use bytes::Bytes;
use prost::Message;
use tenrace_ir::{Attr, Graph, Kind, Type};
use tenrace_tensor::{DType, Error, Result};

use crate::proto::{self, TensorProto};

const STORAGE: [(&str, DType); 5] = [
    ("!tf_type.qint8", DType::I8),
    ("!tf_type.quint8", DType::U8),
    ("!tf_type.qint16", DType::I16),
    ("!tf_type.quint16", DType::U16),
    ("!tf_type.qint32", DType::I32),
];

fn storage(ty: &Type) -> Option<DType> {
    let Type::Opaque(name) = ty.element() else { return None };
    STORAGE.iter().find(|(own, _)| **own == **name).map(|&(_, dtype)| dtype)
}

/// Gives every quantised tensor of `graph` the type that it is stored in. The graph can then run, but TensorFlow would no
/// longer take it.
pub fn as_integers(graph: &mut Graph) -> Result<()> {
    let mut is_changed = false;
    for op in graph.walk(graph.top()) {
        let arguments = graph.regions(op).iter().flat_map(|&region| graph.arguments(region));
        let values = graph.results(op).iter().chain(arguments);
        for (value, dtype) in Vec::from_iter(values.filter_map(|&value| Some((value, storage(graph.ty(value))?)))) {
            let mut ty = Type::tensor(dtype, graph.ty(value).dims().map(<[_]>::to_vec));
            if let (Kind::TfConst, Some(Attr::Opaque(text))) = (graph.kind(op), graph.attrs(op).get("value")) {
                let constant = constant(text, dtype).map_err(|error| error.within(graph.describe(op)))?;
                ty = constant.as_tensor().map_or(ty, Type::of);
                graph.attrs_mut(op).set("value", constant);
                graph.attrs_mut(op).set("dtype", dtype);
            }
            graph.set_type(value, ty);
            is_changed = true;
        }
    }
    for function in graph.functions() {
        if is_changed && graph.last(graph.body(function)).is_some() {
            graph.update_function_type(function);
        }
    }
    Ok(())
}

/// MLIR spells such a constant as the hexadecimal digits of its `TensorProto`.
fn constant(text: &str, dtype: DType) -> Result<Attr> {
    let digits =
        text.split_once("\"0x").and_then(|(_, rest)| rest.split_once('"')).map(|(digits, _)| digits.as_bytes());
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let bytes = digits.and_then(|digits| digits.chunks(2).map(byte).collect::<Option<Bytes>>());
    let tensor: TensorProto = proto::decode(bytes.ok_or_else(|| Error::invalid("its value is damaged"))?, "tensor")?;
    let plain = TensorProto { dtype: crate::node::type_number(&dtype.into()).unwrap_or_default(), ..tensor };
    proto::constant(plain.encode_to_vec().into())
}
