//! Loops and branches, driven from here where they cannot become part of a stage. Their regions run as routines.

mod bursts;
#[cfg(test)]
mod tests;

use tenrace_ir::{Kind, Op, UNKNOWN, keys};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use self::bursts::Bursts;
use crate::{Call, HostOp, Planner, Routine};

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let graph = planner.graph;
    let operands = graph.operands(op);
    let regions = graph.regions(op).len();
    Ok(Some(match graph.kind(op) {
        Kind::TfIfRegion if operands.len() == 1 && regions == 2 => {
            let branches = planner.regions(op)?;
            Box::new(move |mut inputs: Vec<Tensor>, call: &Call| {
                let holds = truth(&inputs.remove(0))?;
                branches[usize::from(!holds)].run(inputs, call)
            })
        }
        Kind::TfCaseRegion if operands.len() == 1 && regions > 0 => {
            let branches = planner.regions(op)?;
            Box::new(move |mut inputs: Vec<Tensor>, call: &Call| {
                let index = inputs.remove(0);
                ensure!(
                    index.shape().is_empty(),
                    "branch_index must be a scalar, not of the shape {:?}",
                    index.shape()
                );
                let index = usize::try_from(index.values::<i32>()?[0]).unwrap_or(usize::MAX);
                branches[index.min(regions - 1)].run(inputs, call)
            })
        }
        Kind::TfWhileRegion if regions == 2 => {
            let never_lowered = planner.never_lowered;
            let variable_accesses = planner.variable_accesses;
            let routines = planner.regions(op)?;
            let obstacles = planner.never_lowered - never_lowered;
            let are_variables = obstacles > 0 && obstacles == planner.variable_accesses - variable_accesses;
            let bursts = (are_variables && !planner.has_device).then(|| Bursts::new(graph, op));
            let carried = operands.len();
            Box::new(move |mut state: Vec<Tensor>, call: &Call| {
                let captures = state.split_off(carried);
                if let Some(bursts) = &bursts
                    && bursts.run(&mut state, &captures, call)?
                {
                    return Ok(state);
                }
                run_loop(&routines[0], &routines[1], state, &captures, call)
            })
        }
        Kind::TfToBool if graph.ty(operands[0]).dtype() == Some(DType::String) => {
            Box::new(|inputs: Vec<Tensor>, _: &Call| Ok(vec![Tensor::scalar(truth(&inputs[0])?)]))
        }
        // It fills a result of one branch that only the other branch's users read.
        Kind::TfFakeParam => {
            let dims = graph.get(op, keys::SHAPE).flatten().unwrap_or_default();
            let shape = Vec::from_iter(dims.into_iter().map(|size| if size == UNKNOWN { 0 } else { size }));
            let Some(dtype) = graph.ty(graph.result(op)).dtype() else { bail!("its result has no type") };
            Box::new(move |_: Vec<Tensor>, _: &Call| match dtype {
                DType::Resource | DType::Variant => Ok(vec![Tensor::from_handles(dtype, &[0], Vec::new())?]),
                _ => Ok(vec![Tensor::zeros(dtype, &shape)?]),
            })
        }
        _ => return Ok(None),
    }))
}

/// TensorFlow's truth: a scalar that is not zero or the empty string, or any other tensor that is not empty.
fn truth(x: &Tensor) -> Result<bool> {
    match x.dtype() {
        _ if !x.shape().is_empty() => Ok(!x.is_empty()),
        DType::Bool => Ok(x.bytes() == [1]),
        DType::String => Ok(!x.strings()?[0].is_empty()),
        _ => Ok(evaluate(&Prim::Convert { to: DType::Bool }, &[x])?.bytes() == [1]),
    }
}

/// The body owns what it carries, so a list or a tensor can change in place.
fn run_loop(
    condition: &Routine,
    body: &Routine,
    mut state: Vec<Tensor>,
    captures: &[Tensor],
    call: &Call,
) -> Result<Vec<Tensor>> {
    let carried = state.len();
    loop {
        let mut verdict = condition.run([&state[..], captures].concat(), call)?;
        ensure!([1, 1 + carried].contains(&verdict.len()), "its condition gives {} values, not one", verdict.len());
        if verdict.len() > 1 {
            state = verdict.split_off(1);
        }
        if !truth(&verdict[0])? {
            return Ok(state);
        }
        state.extend_from_slice(captures);
        state = body.run(state, call)?;
        ensure!(state.len() == carried, "its body gives {} values for the {carried} that it takes", state.len());
    }
}
