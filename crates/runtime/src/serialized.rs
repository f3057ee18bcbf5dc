//! Tensors as serialized `TensorProto` messages, and sparse tensors as three of those, or as three variants.

use std::sync::Arc;

use tenrace_formats::serving::{encode_tensor_content, parse_tensor};
use tenrace_host::Node;
use tenrace_ir::{Kind, Op};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Error, Handle, Result, Tensor, bail, ensure, row_major_strides};

use crate::host::{accept, fixed};
use crate::lists::rows;
use crate::{HostOp, Planner};

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let node = Node { graph: planner.graph, op };
    let code = match node.graph.kind(op) {
        Kind::TfSerializeTensor => fixed(|[tensor], _| Ok(vec![packed(vec![tensor], &[], DType::String)?])),
        Kind::TfParseTensor => {
            let dtype = node.result_dtype()?;
            fixed(move |[serialized], _| {
                ensure!(serialized.shape().is_empty(), "`serialized` must be a scalar, not {:?}", serialized.shape());
                let tensor = parse_tensor(&serialized.strings()?[0])?;
                ensure!(tensor.dtype() == dtype, "the serialized tensor is {}, not {dtype}", tensor.dtype());
                Ok(vec![tensor])
            })
        }
        Kind::TfSerializeSparse => {
            let dtype = node.result_dtype()?;
            fixed(move |parts: [Tensor; 3], _| {
                Ok(vec![rank_of(&parts).and_then(|_| packed(parts.to_vec(), &[3], dtype))?])
            })
        }
        Kind::TfSerializeManySparse => {
            let dtype = node.result_dtype()?;
            fixed(move |parts: [Tensor; 3], _| {
                let rows = sparse_rows(&parts)?;
                Ok(vec![packed(rows.concat(), &[rows.len(), 3], dtype)?])
            })
        }
        Kind::TfDeserializeSparse | Kind::TfDeserializeManySparse => {
            let dtype = node.result_dtypes()?[1];
            fixed(move |[serialized], _| stacked(&serialized, dtype))
        }
        _ => return Ok(None),
    };
    accept(node, code)
}

/// A tensor of strings or variants, each of which holds one of `tensors`.
fn packed(tensors: Vec<Tensor>, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let is_data = |tensor: &Tensor| tensor.dtype().is_plain() || tensor.dtype() == DType::String;
    ensure!(tensors.iter().all(is_data), "a handle cannot be serialized");
    if dtype != DType::String {
        return Tensor::from_handles(
            dtype,
            shape,
            tensors.into_iter().map(|it| Arc::new(it.into_owned()) as Handle).collect(),
        );
    }
    Tensor::from_strings(
        shape,
        tensors.iter().map(|tensor| Ok(encode_tensor_content(tensor)?.into())).collect::<Result<_>>()?,
    )
}

fn unpacked(packed: &Tensor) -> Result<Vec<Tensor>> {
    if packed.dtype() == DType::String {
        return packed.strings()?.iter().map(|bytes| parse_tensor(bytes)).collect();
    }
    let held =
        |handle: &Handle| handle.downcast_ref().cloned().ok_or_else(|| Error::invalid("a variant holds no tensor"));
    packed.handles()?.iter().map(held).collect()
}

/// The rank of a sparse tensor, whose indices, values and shape must fit together.
fn rank_of([indices, values, shape]: &[Tensor; 3]) -> Result<usize> {
    let fits = indices.shape() == [values.len(), shape.len()] && values.shape().len() == 1 && shape.shape().len() == 1;
    ensure!(fits, "the indices, the values and the shape of a sparse tensor do not fit together");
    Ok(shape.len())
}

/// The sparse tensor at each index of the first axis.
fn sparse_rows(parts @ [indices, values, shape]: &[Tensor; 3]) -> Result<Vec<[Tensor; 3]>> {
    let (rank, (indices, shape)) = (rank_of(parts)?, (indices.values::<i64>()?, shape.values::<i64>()?));
    ensure!(rank > 1, "the sparse tensor must have at least 2 dimensions");
    let mut members = vec![Vec::new(); crate::lists::length(shape[0], "the number of rows")?];
    for (entry, at) in (0i64..).zip(indices.chunks_exact(rank)) {
        let Some(row) = members.get_mut(at[0] as usize) else {
            bail!("the index {at:?} is outside the shape {shape:?}")
        };
        row.push(entry);
    }
    let row = |entries: &Vec<i64>| {
        let inner = entries.iter().flat_map(|&entry| &indices[entry as usize * rank..][1..rank]).copied();
        let own = evaluate(&Prim::Gather { axis: 0 }, &[values, &Tensor::vector(entries)])?;
        Ok([Tensor::new(&[entries.len(), rank - 1], &Vec::from_iter(inner))?, own, Tensor::vector(&shape[1..])])
    };
    members.iter().map(row).collect()
}

/// One sparse tensor of all those in `serialized`. Its other axes come first, and then the largest of their sizes.
fn stacked(serialized: &Tensor, dtype: DType) -> Result<Vec<Tensor>> {
    let Some((3, outer)) = serialized.shape().split_last().filter(|_| !serialized.is_empty()) else {
        bail!("it takes one or more triples, not the shape {:?}", serialized.shape())
    };
    let (parts, strides) = (unpacked(serialized)?, row_major_strides(outer));
    let (mut indices, mut pieces, mut inner) = (Vec::new(), Vec::new(), vec![0; parts[2].len()]);
    for (place, sparse @ [own, values, shape]) in parts.as_chunks().0.iter().enumerate() {
        let rank = rank_of(sparse)?;
        ensure!(
            rank == inner.len() && values.dtype() == dtype,
            "the sparse tensors must all be {dtype}, and have one rank"
        );
        inner.iter_mut().zip(shape.values::<i64>()?).for_each(|(largest, &size)| *largest = size.max(*largest));
        for entry in 0..values.len() {
            indices.extend(strides.iter().zip(outer).map(|(stride, size)| (place / stride % size) as i64));
            indices.extend(&own.values::<i64>()?[entry * rank..][..rank]);
        }
        pieces.push((values.len(), Some(values)));
    }
    let (values, shape) =
        (rows::join(dtype, &[], &pieces)?, Vec::from_iter(outer.iter().map(|&size| size as i64).chain(inner)));
    Ok(vec![Tensor::new(&[values.len(), shape.len()], &indices)?, values, Tensor::vector(&shape)])
}
