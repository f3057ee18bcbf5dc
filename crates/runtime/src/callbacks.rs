//! Ops that the user's own functions run.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tenrace_formats::USED_OUTPUTS;
use tenrace_ir::text::print_type;
use tenrace_ir::{Attr, Graph, Op, Type};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use crate::{Call, HostOp};

/// From an op's operands and its attributes to its results. An attribute is a tensor too: a list is a vector, a type is its
/// name, and a shape has -1 for a size that is not known.
pub type Callback = Arc<dyn Fn(&[Tensor], &BTreeMap<String, Tensor>) -> Result<Vec<Tensor>> + Send + Sync>;

/// By the name that the op has in its model, such as `ZeroOut`.
#[derive(Clone, Default)]
pub struct Callbacks(pub BTreeMap<String, Callback>);

impl fmt::Debug for Callbacks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Callbacks {
    /// The host op for `op`, if it has a callback.
    pub(crate) fn prepare(&self, graph: &Graph, op: Op) -> Option<Result<Box<dyn HostOp>>> {
        let of_node =
            || Some((graph.name(op).strip_prefix("tf.")?.to_owned(), tenrace_formats::derived::attrs(graph, op)));
        let (name, attrs) = tenrace_formats::tflite::custom_op(graph, op).or_else(of_node)?;
        let callback = self.0.get(&name)?.clone();
        let own = attrs.iter().filter(|(name, _)| !name.starts_with('_') && *name != "device");
        let attributes = own.filter_map(|(name, attr)| Some((name.to_owned(), as_tensor(attr)?))).collect();
        let used = attrs.get(USED_OUTPUTS).and_then(|outputs| outputs.as_list(Attr::as_str)).unwrap_or_default();
        // Only a declaration says in which order outputs of different names come.
        if used.len() > 1 {
            return Some(Err(Error::unsupported(
                "the model does not declare the order of its outputs; use the SavedModel",
            )));
        }
        let (is_named, types) = (!used.is_empty(), graph.types(graph.results(op)));
        let is_declared = types.iter().all(|ty| ty.dtype().is_some());
        let run = move |inputs: Vec<Tensor>, _: &Call| {
            // The callback may keep them.
            let inputs = Vec::from_iter(inputs.into_iter().map(|input| input.into_local().into_owned()));
            let mut results = callback(&inputs, &attributes).map_err(|error| error.within("its callback fails"))?;
            // An op that nothing declares has only as many results as its uses need.
            if !is_declared && !is_named {
                results.truncate(types.len());
            }
            ensure!(results.len() == types.len(), "its callback gives {} results, not {}", results.len(), types.len());
            results.into_iter().zip(&types).map(|(result, ty)| checked(result, ty)).collect()
        };
        Some(Ok(Box::new(run)))
    }
}

fn checked(result: Tensor, ty: &Type) -> Result<Tensor> {
    if ty.dtype().is_some_and(|dtype| dtype != result.dtype()) || !ty.admits(result.shape()) {
        bail!("its callback gives {}{:?}, but the model expects a {}", result.dtype(), result.shape(), print_type(ty));
    }
    Ok(result.into_owned())
}

/// `None` for a function, and for a list of shapes or of tensors.
fn as_tensor(attr: &Attr) -> Option<Tensor> {
    let text =
        |attr: &Attr| Some(attr.as_bytes().or_else(|| Some(attr.as_type()?.dtype()?.name().as_bytes()))?.to_vec());
    let (items, shape) = match attr {
        Attr::Tensor(tensor) => return Some(tensor.clone()),
        Attr::Shape(dims) => {
            return Some(Tensor::vector(&Vec::from_iter(dims.as_ref()?.iter().map(|&size| size as i64))));
        }
        Attr::DenseArray(_, numbers) => return Some(Tensor::vector(numbers)),
        Attr::Array(items) => (&items[..], vec![items.len()]),
        _ => (std::slice::from_ref(attr), Vec::new()),
    };
    fn all<T>(items: &[Attr], read: impl Fn(&Attr) -> Option<T>) -> Option<Vec<T>> {
        items.iter().map(read).collect()
    }
    let tensor = match items.first() {
        None => Tensor::zeros(DType::I64, &shape),
        Some(Attr::Bool(_)) => Tensor::new(&shape, &all(items, Attr::as_bool)?),
        Some(Attr::Int(..)) => Tensor::new(&shape, &all(items, Attr::as_int)?),
        Some(Attr::Float(..)) => Tensor::new(&shape, &all(items, |item| Some(item.as_float()? as f32))?),
        Some(_) => Tensor::from_strings(&shape, all(items, text)?),
    };
    tensor.ok()
}
