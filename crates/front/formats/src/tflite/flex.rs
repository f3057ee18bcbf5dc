//! Flex ops: TensorFlow's own, as custom operators whose options are a flexbuffer of the op's name and its `NodeDef`.

use tenrace_ir::{Attr, AttrType, Attrs, Graph, NewOp, Op, Value};
use tenrace_tensor::{Error, Result};

use super::flexbuffer::{STRING, VECTOR, second_string};

/// What the code of such an operator starts with.
pub const PREFIX: &str = "Flex";

/// The op that these options describe, without operands and results.
pub fn decode(options: &[u8]) -> Result<NewOp> {
    crate::node::decode(second_string(options).ok_or_else(|| Error::invalid("its options are damaged"))?)
}

/// The options for `op`, whose name in TensorFlow is `name`.
pub fn encode(graph: &Graph, op: Op, name: &str) -> Result<Vec<u8>> {
    let node = crate::node::encode(name, graph.operands(op).len(), &all_attrs(graph, op))?;
    let (mut out, mut starts) = (Vec::new(), Vec::new());
    let put = |out: &mut Vec<u8>, number: usize| out.extend((number as u32).to_le_bytes());
    for string in [name.as_bytes(), &node] {
        put(&mut out, string.len());
        starts.push(out.len());
        out.extend(string);
        out.resize((out.len() + 1).next_multiple_of(4), 0);
    }
    put(&mut out, starts.len());
    let vector = out.len();
    for (index, start) in starts.into_iter().enumerate() {
        put(&mut out, vector + 4 * index - start);
    }
    // Types carry the width of four bytes in their low bits. The root is an offset of one byte.
    out.extend([STRING << 2 | 2, STRING << 2 | 2, 10, VECTOR << 2 | 2, 1]);
    Ok(out)
}

/// The attributes of `op` with the derived ones that TensorFlow needs, which an op that a pass made lacks.
fn all_attrs(graph: &Graph, op: Op) -> Attrs {
    let kept = graph.attrs(op).iter().filter(|(name, _)| !name.starts_with('_') && *name != "device");
    let mut attrs: Attrs = kept.map(|(name, attr)| (name.to_owned(), attr.clone())).collect();
    for row in graph.kind(op).info().attrs {
        let is_type = matches!(row.ty, AttrType::Derived | AttrType::Dtype);
        if let Some(attr) = derived(graph, op, row.name).filter(|_| is_type && attrs.get(row.name).is_none()) {
            attrs.set(row.name, attr);
        }
    }
    attrs
}

/// What the operands and results say of the attribute `name`, going by TensorFlow's habits in naming.
fn derived(graph: &Graph, op: Op, name: &str) -> Option<Attr> {
    let (info, operands, results) = (graph.kind(op).info(), graph.operands(op), graph.results(op));
    let dtype = |value: &Value| graph.ty(*value).dtype().map(Attr::from);
    let extra = operands.len() + 1 - info.operands.len().min(operands.len() + 1);
    let operand = |words: &[&str]| {
        let place = info.operands.iter().position(|port| words.iter().any(|word| port.name.contains(word)))?;
        let after_list = info.operands[..place].iter().any(|port| port.variadic);
        dtype(operands.get(if after_list { place + extra - 1 } else { place })?)
    };
    if info.returns.iter().any(|entry| entry.split_once('*').is_some_and(|(count, _)| count == name)) {
        return Some(results.len().into());
    }
    if let Some(place) = info.returns.iter().position(|entry| entry.rsplit('*').next() == Some(name)) {
        let is_list = info.results.get(place)?.variadic && !info.returns[place].contains('*');
        let each = || results.iter().skip(place).map(dtype).collect::<Option<_>>().map(Attr::Array);
        return if is_list { each() } else { dtype(results.get(place)?) };
    }
    match name {
        "N" => Some(extra.into()),
        "T" | "SrcT" => dtype(operands.first()?),
        "dtype" | "element_dtype" => operand(&["value", "item", "tensor", "updates"]),
        "Index" | "index_type" => operand(&["begin", "dims"]),
        "Tidx" => operand(&["axis", "dimension", "indices"]),
        "Tindices" | "TI" => operand(&["indices", "segment_ids"]),
        "shape_type" => operand(&["shape"]),
        _ => operand(&[name.strip_prefix('T')?]),
    }
}
