//! Values that a few elementwise ops and views make of constants, such as weights that are cast or transposed.

use tenrace_ir::{Graph, Value};
use tenrace_tensor::{Result, Tensor};

use crate::{Prim, evaluate};

/// A formula has at most so many ops.
const MOST_OPS: usize = 64;

/// Such a value, apart from the program that it came from. Equal formulas have equal values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Formula {
    prim: Prim,
    operands: Vec<Formula>,
}

impl Formula {
    /// `None` unless `value` of the core `graph` is such a value.
    pub fn of(graph: &Graph, value: Value) -> Option<Formula> {
        Formula::within(graph, value, &mut { MOST_OPS })
    }

    fn within(graph: &Graph, value: Value, ops_left: &mut usize) -> Option<Formula> {
        *ops_left = ops_left.checked_sub(1)?;
        let op = graph.definition(value)?;
        let prim = Prim::of(graph, op)?;
        let is_view =
            matches!(prim, Prim::Reshape { .. } | Prim::Transpose { .. } | Prim::Broadcast { .. } | Prim::Slice { .. });
        if !is_view && !prim.is_elementwise() && !matches!(prim, Prim::Constant { .. }) {
            return None;
        }
        let operands = graph.operands(op).iter().map(|&operand| Formula::within(graph, operand, ops_left));
        Some(Formula { prim, operands: operands.collect::<Option<_>>()? })
    }

    /// A constant, or a reshape of one, is not copied.
    pub fn evaluate(&self) -> Result<Tensor> {
        let operands = self.operands.iter().map(Formula::evaluate).collect::<Result<Vec<_>>>()?;
        evaluate(&self.prim, &Vec::from_iter(&operands))
    }

    /// What this is the transpose of, if it is one of a matrix.
    pub fn untransposed(&self) -> Option<&Formula> {
        matches!(&self.prim, Prim::Transpose { order } if order[..] == [1, 0]).then(|| &self.operands[0])
    }

    /// Lets the pages of its constants leave memory, if they can be read again.
    pub fn release(&self) {
        if let Prim::Constant { value } = &self.prim
            && let Some(buffer) = value.buffer()
        {
            buffer.release();
        }
        self.operands.iter().for_each(Formula::release);
    }
}
