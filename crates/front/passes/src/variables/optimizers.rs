//! Splits an optimiser's op into reads, its arithmetic, and assignments. A sparse one reads and writes only its rows:
//!
//! ```text
//! %var, %accum   = tf.ReadVariableOp of each handle
//! %rows, %sums   = tf.GatherV2 of each at %indices
//! %earlier, %any = tf._Repeats(%indices)
//! %new:2         = tf._Step(%rows, %sums, %lr, %grad, %earlier, %any) {optimizer = "tf.ResourceSparseApplyAdagrad"}
//! tf.AssignVariableOp(%handle, tf._UpdatedRows(%var, %indices, %new#0))        and likewise for %accum
//! ```

use tenrace_ir::{Graph, Kind, NewOp, Op, Place, Type};
use tenrace_tensor::{DType, Tensor};

use crate::edit::{constant_before, insert_before};

/// How many variables ops of this kind update, if they are an optimiser's. Their handles are the first operands.
pub(super) fn variables_of(kind: Kind) -> Option<usize> {
    let is_optimizer =
        ["tf.ResourceApply", "tf.ResourceSparseApply"].iter().any(|start| kind.name().starts_with(start));
    is_optimizer.then(|| kind.info().takes.iter().take_while(|&&word| word == "-").count())
}

pub(super) fn split(graph: &mut Graph, op: Op, count: usize) {
    let (kind, location, mut operands) = (graph.kind(op), graph.location(op), graph.operands(op).to_vec());
    let (handles, ty) = (operands[..count].to_vec(), Type::unranked(graph.ty(operands[count]).element().clone()));
    let emit = |graph: &mut Graph, new: NewOp| {
        let inserted = graph.insert(Place::Before(op), new.at(location.clone()));
        graph.results(inserted).to_vec()
    };
    let value = |kind, operands: &[_]| NewOp::new(kind, operands, vec![ty.clone()]);
    let olds = Vec::from_iter(
        handles.iter().map(|&handle| insert_before(graph, op, value(Kind::TfReadVariableOp, &[handle]))),
    );
    operands[..count].copy_from_slice(&olds);

    let place = kind.info().operands.iter().position(|port| port.name == "indices");
    let indices = place.map(|place| operands[place]);
    if let Some((place, indices)) = place.zip(indices) {
        let axis = constant_before(graph, op, Tensor::scalar(0));
        for operand in &mut operands[..count] {
            *operand = insert_before(graph, op, value(Kind::TfGatherV2, &[*operand, indices, axis]));
        }
        let results = vec![Type::unranked(DType::I32), Type::ranked(DType::Bool, &[])];
        let repeats = emit(graph, NewOp::new(Kind::TfRepeats, &[indices], results));
        operands[place] = repeats[0];
        operands.push(repeats[1]);
    }

    let mut step = NewOp { kind: Kind::TfStep, operands, results: vec![ty.clone(); count], ..graph.template(op) };
    for hint in ["T", "dtype", "Tindices", "use_locking"] {
        step.attrs.remove(hint);
    }
    for ((handle, old), mut new) in handles.into_iter().zip(olds).zip(emit(graph, step.attr("optimizer", kind.name())))
    {
        if let Some(indices) = indices {
            new = insert_before(graph, op, value(Kind::TfUpdatedRows, &[old, indices, new]).attr("combine", "replace"));
        }
        emit(graph, NewOp::new(Kind::TfAssignVariableOp, &[handle, new], Vec::new()));
    }
    graph.erase(op);
}
