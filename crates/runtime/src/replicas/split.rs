//! A call whose batch is divided among replicas.

use tenrace_ir::Kind;
use tenrace_tensor::{Result, Tensor, ensure};

use super::team::Team;
use crate::batching::rows;
use crate::{Call, Module, Spec};

/// Whether `input` is a batch: its first axis is open, or holds the declared size once for each replica.
fn is_batch(spec: &Spec, input: &Tensor, replicas: usize) -> bool {
    let declared = spec.shape.as_ref().and_then(|dims| *dims.first()?);
    input.shape().first().is_some_and(|&rows| declared.is_none_or(|size| size > 0 && rows == size * replicas))
}

/// Calls the signature at `index` on each replica, and joins their outputs along the first axis.
pub(crate) fn run_split(module: &Module, index: usize, inputs: &[Tensor], call: &Call) -> Result<Vec<Tensor>> {
    let (signature, replicas) = (&module.signatures()[index], module.replicas);
    let (function, name) = (&module.functions[index], &signature.name);
    ensure!(!function.changes_state, "signature '{name}' changes variables or tables, so it cannot have replicas");
    let divided = Vec::from_iter(inputs.iter().zip(&signature.inputs).map(|(it, spec)| is_batch(spec, it, replicas)));
    let batches = Vec::from_iter(inputs.iter().zip(&divided).filter(|it| *it.1).map(|it| it.0.clone()));
    let joins = function.has(Kind::TfCrossReplicaSum);
    ensure!(joins || !batches.is_empty(), "no input of signature '{name}' has a batch to divide among replicas");
    let total = if batches.is_empty() { 0 } else { rows::count(&batches)? };
    let size = if joins { replicas } else { replicas.min(total.max(1)) };

    let results = Team::run(size, call, |replica, call| {
        let share = total * replica / size..total * (replica + 1) / size;
        let cut = |(input, &divided): (&Tensor, &bool)| match divided {
            true => rows::join(&[(input, share.clone())]),
            false => Ok(input.clone()),
        };
        let inputs = inputs.iter().zip(&divided).map(cut).collect::<Result<Vec<_>>>()?;
        signature.check_inputs(&inputs)?;
        let outputs = function.run(inputs, call)?;
        for (output, spec) in outputs.iter().zip(&signature.outputs) {
            let has_rows = output.shape().first() == Some(&share.len());
            ensure!(joins || has_rows, "the output '{}' does not have a row for each row of the batch", spec.name);
        }
        outputs.into_iter().map(|it| if it.shape().is_empty() { it.reshaped(&[1]) } else { Ok(it) }).collect()
    })?;
    (0..signature.outputs.len()).map(|place| rows::join_whole(results.iter().map(|outputs| &outputs[place]))).collect()
}
