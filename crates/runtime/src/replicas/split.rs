//! A call whose batch is divided among replicas. In training, each updates copies of the variables, which must stay equal.

use tenrace_ir::Kind;
use tenrace_tensor::{Error, Result, Tensor, ensure};

use super::team::Team;
use crate::batching::rows;
use crate::variables::variable;
use crate::{Call, Module, Spec};

/// Whether `input` is a batch: its first axis is open, or holds the declared size once for each replica.
fn is_batch(spec: &Spec, input: &Tensor, replicas: usize) -> bool {
    let declared = spec.shape.as_ref().and_then(|dims| *dims.first()?);
    input.shape().first().is_some_and(|&rows| declared.is_none_or(|size| size > 0 && rows == size * replicas))
}

/// Calls the signature at `index` on each replica, and joins their outputs along the first axis.
pub(crate) fn run_split(module: &Module, index: usize, inputs: &[Tensor], call: &Call) -> Result<Vec<Tensor>> {
    let signature = &module.signatures()[index];
    let function = &module.functions[index];
    let name = &signature.name;
    let has_sum = function.has(Kind::TfCrossReplicaSum);
    ensure!(
        has_sum || !function.changes_state,
        "signature '{name}' changes variables or tables without a CrossReplicaSum, so it cannot have replicas"
    );

    let mut is_divided = Vec::new();
    let mut batches = Vec::new();
    for (input, spec) in inputs.iter().zip(&signature.inputs) {
        let divide = is_batch(spec, input, module.replicas);
        is_divided.push(divide);
        if divide {
            batches.push(input.clone());
        }
    }
    ensure!(has_sum || !batches.is_empty(), "no input of signature '{name}' has a batch to divide among replicas");
    let total = if batches.is_empty() { 0 } else { rows::count(&batches)? };
    // A sum names every replica. Without one, a replica that would get no rows is left out.
    let replicas = if has_sum { module.replicas } else { module.replicas.min(total.max(1)) };

    let _turn = function.changes_state.then(|| call.state.turns.wait(call.interrupt)).transpose()?;
    let copies = (0..replicas).filter(|_| function.changes_state).map(|_| call.state.for_replica(module.graph()));
    let (states, variables): (Vec<_>, Vec<_>) = copies.collect::<Result<_>>()?;
    let results = Team::run(replicas, call, |replica, call| {
        let call = &states.get(replica).map_or(*call, |state| Call { state, batching: None, ..*call });
        let share = total * replica / replicas..total * (replica + 1) / replicas;
        let mut own_inputs = Vec::new();
        for (input, &divide) in inputs.iter().zip(&is_divided) {
            own_inputs.push(if divide { rows::join(&[(input, share.clone())])? } else { input.clone() });
        }
        signature.check_inputs(&own_inputs)?;
        let outputs = function.run(own_inputs, call)?;
        for (output, spec) in outputs.iter().zip(&signature.outputs) {
            let has_rows = output.shape().first() == Some(&share.len());
            ensure!(has_sum || has_rows, "the output '{}' does not have a row for each row of the batch", spec.name);
        }
        outputs.into_iter().map(with_first_axis).collect()
    })?;
    commit(&variables).map_err(|error| error.within(format_args!("signature '{name}'")))?;
    (0..signature.outputs.len()).map(|index| rows::join_whole(results.iter().map(|outputs| &outputs[index]))).collect()
}

/// Gives the session's variables the values that the replicas' copies have come to, if all agree. `variables` has, for each
/// replica, the handles of each variable and of its copy.
fn commit(variables: &[Vec<[Tensor; 2]>]) -> Result<()> {
    let value = |handle: &Tensor| Ok::<_, Error>(variable(handle)?.lock().clone());
    let Some((first, others)) = variables.split_first() else { return Ok(()) };
    for ([_, own], [_, other]) in others.iter().flat_map(|other| first.iter().zip(other)) {
        let (own, other) = (value(own)?, value(other)?);
        let shape = own.as_ref().map_or(&[][..], Tensor::shape);
        ensure!(
            own == other,
            "its replicas give different values to a variable of the shape {shape:?}, so none is changed; \
             sum all that they assign with CrossReplicaSum"
        );
    }
    first
        .iter()
        .try_for_each(|[original, copy]| value(copy).and_then(|new| variable(original).map(|it| *it.lock() = new)))
}

/// A scalar becomes one row, so that those of the replicas can be joined.
fn with_first_axis(output: Tensor) -> Result<Tensor> {
    if output.shape().is_empty() { output.reshaped(&[1]) } else { Ok(output) }
}
