//! Constants: making them, recognising them, and computing small ones while the program is built.

use tenrace_ir::{Kind, Type, Value};
use tenrace_tensor::{Buffer, DType, Result, Tensor};

use super::Builder;
use crate::interpret::empty;
use crate::open::LEAST_CAPACITY;
use crate::{Prim, evaluate};

/// The most elements that folding reads or makes. Larger constants are weights, which back ends know by address.
const FOLD_LIMIT: usize = 4096;

impl Builder {
    /// A constant. It shares the tensor's elements, unless all are the same: then it is the broadcast of one.
    pub fn constant(&mut self, tensor: Tensor) -> Value {
        let splat = repeated_element(&tensor).and_then(|element| self.splat(&element, tensor.shape()).ok());
        splat.unwrap_or_else(|| {
            let (ty, prim) = (Type::of(&tensor), Prim::Constant { value: tensor });
            self.find(&prim, &[]).unwrap_or_else(|| {
                let op = self.insert(prim.clone(), &[], vec![ty]);
                self.remember(prim, &[], self.graph.result(op))
            })
        })
    }

    /// A value of `shape` that holds the one element of `scalar` everywhere.
    pub fn splat(&mut self, scalar: &Tensor, shape: &[usize]) -> Result<Value> {
        let element = self.constant(scalar.reshaped(&vec![1; shape.len()])?);
        self.apply(Prim::Broadcast { shape: shape.to_vec() }, &[element])
    }

    /// The scalar that `value` holds everywhere, if it is such a constant.
    pub fn splat_value(&self, value: Value) -> Option<Tensor> {
        self.unbroadcast_constant(value).filter(|tensor| tensor.len() == 1)?.reshaped(&[]).ok()
    }

    /// The elements of `value`, if it is a constant or a small broadcast of one.
    pub fn known(&self, value: Value) -> Option<Tensor> {
        let (tensor, shape) = (self.unbroadcast_constant(value)?, self.shape(value).to_vec());
        match tensor.shape() == shape {
            true => Some(tensor.clone()),
            false if is_small(&shape) => evaluate(&Prim::Broadcast { shape }, &[tensor]).ok(),
            false => None,
        }
    }

    fn unbroadcast_constant(&self, value: Value) -> Option<&Tensor> {
        let op = self.graph.definition(value)?;
        self.graph.constant(if self.graph.kind(op) == Kind::CoreBroadcast { self.graph.operands(op)[0] } else { value })
    }

    /// Whether an op on constants has a result whose shape cannot depend on an open size.
    fn folds_for_all_sizes(&self, prim: &Prim, operands: &[Value]) -> bool {
        let Some(tensors) = operands.iter().map(|&x| self.graph.constant(x)).collect::<Option<Vec<_>>>() else {
            return false;
        };
        match prim {
            Prim::Iota { .. } | Prim::Pad { .. } => false,
            Prim::Slice { .. } | Prim::DynamicSlice { .. } => tensors[0].len() < LEAST_CAPACITY,
            _ => true,
        }
    }

    /// The result of a checked op as a constant, where that is cheap.
    pub(super) fn fold(
        &mut self,
        prim: &Prim,
        operands: &[Value],
        dtype: DType,
        shape: &[usize],
    ) -> Result<Option<Value>> {
        if shape.contains(&0) {
            return Ok(Some(self.constant(empty(dtype, shape)?)));
        }
        let constants = operands.iter().all(|&operand| self.unbroadcast_constant(operand).is_some());
        if !constants || matches!(prim, Prim::Broadcast { .. }) {
            return Ok(None);
        }
        if prim.is_elementwise()
            && let Some(scalars) = operands.iter().map(|&x| self.splat_value(x)).collect::<Option<Vec<_>>>()
        {
            // A bound names an axis, which a scalar lacks.
            if matches!(prim, Prim::Bounded { .. }) {
                return Ok(Some(operands[0]));
            }
            return self.splat(&evaluate(prim, &Vec::from_iter(&scalars))?, shape).map(Some);
        }
        if self.is_probing && !self.folds_for_all_sizes(prim, operands) {
            return Ok(None);
        }
        let reads_little = matches!(prim, Prim::Slice { .. } | Prim::DynamicSlice { .. } | Prim::Gather { .. })
            || operands.iter().all(|&operand| is_small(self.shape(operand)));
        if !is_small(shape) || !reads_little {
            return Ok(None);
        }
        let Some(tensors) = operands.iter().map(|&x| self.known(x)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        Ok(Some(self.constant(evaluate(prim, &Vec::from_iter(&tensors))?)))
    }
}

fn is_small(shape: &[usize]) -> bool {
    shape.iter().product::<usize>() <= FOLD_LIMIT
}

/// The element that a plain tensor of two or more holds everywhere.
fn repeated_element(tensor: &Tensor) -> Option<Tensor> {
    let (bytes, size) = (tensor.bytes(), tensor.dtype().size());
    let repeats = bytes.len() > size && bytes[size..] == bytes[..bytes.len() - size];
    repeats.then(|| Tensor::from_buffer(tensor.dtype(), &[], Buffer::copy_of(&bytes[..size])).ok())?
}
