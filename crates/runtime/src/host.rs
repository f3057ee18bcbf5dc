//! Host ops: those that the runtime executes itself, because they are not loops over numbers of a known size.

use tenrace_host::Node;
use tenrace_ir::Op;
use tenrace_tensor::{Error, Result, Tensor};

use crate::{
    Call, Planner, batching, checkpoints, control, datasets, forests, lists, random, replicas, report, serialized,
    tables, variables,
};

/// An op with its attributes read and its regions planned. A closure of the same shape is one.
pub trait HostOp: Send + Sync {
    /// Takes the op's operands, then the values that its regions capture, and returns its results. An input that no
    /// later op needs has been moved here, so it can be updated in place. Whatever is kept past the call must go
    /// through [`Tensor::into_owned`]. The runtime adds the node's name to an error.
    fn run(&self, inputs: Vec<Tensor>, call: &Call) -> Result<Vec<Tensor>>;
}

impl<F: Fn(Vec<Tensor>, &Call) -> Result<Vec<Tensor>> + Send + Sync> HostOp for F {
    fn run(&self, inputs: Vec<Tensor>, call: &Call) -> Result<Vec<Tensor>> {
        self(inputs, call)
    }
}

/// A host op with `N` operands.
pub(crate) fn fixed<const N: usize>(
    run: impl Fn([Tensor; N], &Call) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Box<dyn HostOp> {
    Box::new(move |inputs: Vec<Tensor>, call: &Call| {
        let wrong = |inputs: Vec<Tensor>| Error::invalid(format!("it takes {N} operands, not {}", inputs.len()));
        run(inputs.try_into().map_err(wrong)?, call)
    })
}

/// What a [`Family`] gives for an op that `code` runs. It is an error if the op has an attribute that its row lacks.
pub(crate) fn accept(node: Node, code: Box<dyn HostOp>) -> Result<Option<Box<dyn HostOp>>> {
    node.check_attribute_names()?;
    Ok(Some(code))
}

/// Prepares the ops of one family at load, by a match on their kind. `None` leaves the op to the next family, and
/// at last to the lowering. An error lists the op among those that the signature lacks.
pub(crate) type Family = fn(&mut Planner, Op) -> Result<Option<Box<dyn HostOp>>>;

/// The families, in the order that they are asked.
pub(crate) const FAMILIES: &[Family] = &[
    control::prepare,
    batching::prepare,
    replicas::prepare,
    lists::prepare,
    variables::prepare,
    tables::prepare,
    random::prepare,
    report::prepare,
    serialized::prepare,
    checkpoints::prepare,
    datasets::prepare,
    forests::prepare,
    threaded,
    stateless,
];

fn threaded(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let Some(kernel) = tenrace_host::prepare_threaded(planner.graph, op)? else { return Ok(None) };
    let run = move |inputs: Vec<Tensor>, call: &Call| kernel(&inputs, &call.engine.pool);
    accept(Node { graph: planner.graph, op }, Box::new(run))
}

fn stateless(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let adapt = |kernel: tenrace_host::Kernel| Box::new(move |inputs: Vec<Tensor>, _: &Call| kernel(&inputs)) as _;
    Ok(tenrace_host::prepare(planner.graph, op)?.map(adapt))
}
