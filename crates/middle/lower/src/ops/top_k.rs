//! Top-k as a primitive, so that it can join the product that it reads. All that this does not take runs on the host.

use tenrace_ir::{Graph, Kind, Op, Value, keys};
use tenrace_prims::Prim;
use tenrace_tensor::DType;

use crate::{Cx, Result, Stop};

/// The k of `op`, if it is a sorted top-k of float32 whose k is a constant.
fn constant_k(graph: &Graph, op: Op) -> Option<usize> {
    let k = match (graph.kind(op), graph.operands(op)) {
        (Kind::TfTopK, &[_]) => graph.get(op, keys::K)?,
        (Kind::TfTopKV2, &[_, k]) => graph.constant(k).filter(|k| k.shape().is_empty())?.to_i64s().ok()?[0],
        _ => return None,
    };
    let is_on_floats = graph.ty(graph.operands(op)[0]).dtype() == Some(DType::F32);
    if is_on_floats && graph.get(op, keys::SORTED)? && graph.results(op).len() == 2 { k.try_into().ok() } else { None }
}

/// Whether `op` is a top-k that [`Lowering::lower`](crate::Lowering::lower) takes for some shapes. Only the interpreter
/// and a plan in this process can run what it becomes.
pub fn may_lower_top_k(graph: &Graph, op: Op) -> bool {
    constant_k(graph, op).is_some()
}

impl Cx<'_> {
    /// The values and the indices. Whatever is wrong with the op is left for the host to report.
    pub fn top_k(&mut self, x: Value) -> Result<Vec<Value>> {
        let k = constant_k(self.source, self.op).ok_or(Stop::Cut)?;
        let mut shape = self.shape(x);
        let columns = shape.pop().ok_or(Stop::Cut)?;
        let fits = (1..=columns).contains(&k) && i32::try_from(columns).is_ok() && self.count(x) > 0;
        if !fits || self.builder.is_probing() {
            return Err(Stop::Cut);
        }
        let matrix = self.reshape(x, [self.count(x) / columns, columns])?;
        let chosen = self.apply(Prim::TopK { k }, &[matrix])?;
        shape.push(k);
        let mut plane = |number: usize| {
            let plane = self.index_axis(chosen, 1, number)?;
            self.reshape(plane, &shape)
        };
        let (bits, places) = (plane(0)?, plane(1)?);
        let index_type = self.source.ty(self.source.results(self.op)[1]).dtype().unwrap_or(DType::I32);
        Ok(vec![self.apply(Prim::Bitcast { to: DType::F32 }, &[bits])?, self.convert(places, index_type)?])
    }
}
