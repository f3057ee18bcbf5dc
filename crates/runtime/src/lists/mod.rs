//! Tensor lists, TensorArrays, stacks and optionals, for where they cannot be buffers inside a stage.

mod array;
mod list;
mod ragged;
pub(crate) mod rows;
mod shape;
mod stack;
mod variant;

use tenrace_host::Node;
use tenrace_ir::Op;
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use crate::host::accept;
use crate::{Call, HostOp, Planner};

/// The most elements of a list or TensorArray.
const MAX_LENGTH: usize = 1 << 24;

/// An op with its attributes read. It owns its operands, so it can change a list that nothing else holds.
type Kernel = Box<dyn Fn(Vec<Tensor>) -> Result<Vec<Tensor>> + Send + Sync>;

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let node = Node { graph: planner.graph, op };
    let families = [list::prepare, array::prepare, variant::prepare, ragged::prepare, stack::prepare];
    let Some(kernel) = families.iter().find_map(|family| family(node).transpose()).transpose()? else {
        return Ok(None);
    };
    accept(node, Box::new(move |inputs, _: &Call| kernel(inputs)))
}

/// A kernel for an op with `N` operands.
fn kernel<const N: usize, const M: usize>(
    run: impl Fn([Tensor; N]) -> Result<[Tensor; M]> + Send + Sync + 'static,
) -> Kernel {
    Box::new(move |inputs| {
        let inputs = inputs.try_into().map_err(|_| Error::invalid(format!("it must have {N} operands")))?;
        run(inputs).map(Vec::from)
    })
}

/// The integer in a scalar. `name` is the operand's, for the error, here and below.
pub(crate) fn scalar(x: &Tensor, name: &str) -> Result<i64> {
    ensure!(x.shape().is_empty(), "{name} must be a scalar, but has the shape {:?}", x.shape());
    Ok(x.to_i64s()?[0])
}

fn vector(x: &Tensor, name: &str) -> Result<Vec<i64>> {
    ensure!(x.shape().len() == 1, "{name} must be a vector, but has the shape {:?}", x.shape());
    x.to_i64s()
}

/// `count` as the length of a list.
pub(crate) fn length(count: i64, name: &str) -> Result<usize> {
    ensure!(count >= 0, "{name} must not be negative, but is {count}");
    ensure!(count <= MAX_LENGTH as i64, "{name} is {count}, but a list holds at most {MAX_LENGTH} elements");
    Ok(count as usize)
}

/// `index` as a place among `length` elements.
fn place(index: i64, length: usize) -> Result<usize> {
    ensure!((0..length as i64).contains(&index), "the index {index} is out of range for a list of {length} elements");
    Ok(index as usize)
}

fn ensure_dtype(held: DType, asked: DType) -> Result<()> {
    ensure!(held == asked, "the list holds {held}, not {asked}");
    Ok(())
}
