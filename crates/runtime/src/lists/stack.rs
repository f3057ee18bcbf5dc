//! The stacks on which a loop of TF1 leaves the values that its gradient will need.

use std::sync::Mutex;

use tenrace_ir::Kind;
use tenrace_tensor::{Error, Result, Tensor, ensure};

use super::{Kernel, MAX_LENGTH, Node, kernel, scalar};
use crate::lock;
use crate::state::{handle_to, resource};

struct Stack {
    capacity: usize,
    items: Mutex<Vec<Tensor>>,
}

pub(super) fn prepare(node: Node) -> Result<Option<Kernel>> {
    Ok(Some(match node.graph.kind(node.op) {
        Kind::TfStackV2 => kernel(|[size]| {
            let capacity = usize::try_from(scalar(&size, "max_size")?).unwrap_or(MAX_LENGTH).min(MAX_LENGTH);
            Ok([handle_to(Stack { capacity, items: Mutex::default() })?])
        }),
        Kind::TfStackPushV2 => kernel(|[handle, item]| {
            let stack = resource::<Stack>(&handle, "stack")?;
            let mut items = lock(&stack.items);
            ensure!(items.len() < stack.capacity, "the stack is full: it holds {} elements", items.len());
            items.push(item.clone());
            Ok([item])
        }),
        Kind::TfStackPopV2 => kernel(|[handle]| {
            let item = lock(&resource::<Stack>(&handle, "stack")?.items).pop();
            Ok([item.ok_or_else(|| Error::invalid("the stack is empty"))?])
        }),
        Kind::TfStackCloseV2 => kernel(|[handle]| {
            lock(&resource::<Stack>(&handle, "stack")?.items).clear();
            Ok([])
        }),
        _ => return Ok(None),
    }))
}
