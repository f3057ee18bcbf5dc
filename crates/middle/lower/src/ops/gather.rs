//! Gathering slices by index.

use tenrace_ir::Value;
use tenrace_prims::{Formula, Prim};
use tenrace_tensor::{DType, element_count, ensure};

use crate::{Cx, Result};

impl Cx<'_> {
    /// The first `batch_dims` axes of `x` and `indices` go together.
    pub fn gather(&mut self, x: Value, indices: Value, axis: i64, batch_dims: i64) -> Result<Value> {
        self.ensure_least_rank(x, 1, "params")?;
        let (axis, shape, index_shape) = (self.axis(x, axis)?, self.shape(x), self.shape(indices));
        let index_rank = index_shape.len() as i64;
        ensure!(
            (-index_rank..=index_rank).contains(&batch_dims),
            "batch_dims {batch_dims} is too far for {index_shape:?}"
        );
        let batch = if batch_dims < 0 { batch_dims + index_rank } else { batch_dims } as usize;
        ensure!(batch <= axis, "batch_dims {batch} must not be above the axis {axis}");
        ensure!(shape[..batch] == index_shape[..batch], "{shape:?} and {index_shape:?} must share {batch} dimensions");

        let (length, result) = (shape[axis], [&shape[..axis], &index_shape[batch..], &shape[axis + 1..]].concat());
        if element_count(&result)? == 0 {
            let nothing = self.slice_axis(x, axis, 0, 0)?;
            return self.reshape(nothing, result);
        }
        ensure!(length > 0, "no index is in [0, 0): dimension {axis} of params is empty");
        let indices =
            self.check_indices(indices, 0..length as i64, &format!("the index {{}} is not in [0, {length})"))?;
        if batch == 0 {
            return self.gather_through_formula(x, indices, axis);
        }

        // The batches' tables are laid end to end, and each batch's indices moved to its own.
        let product = |sizes: &[usize]| sizes.iter().product::<usize>();
        let (batches, between, inner) =
            (product(&shape[..batch]), product(&shape[batch..axis]), product(&shape[axis + 1..]));
        let tables =
            self.rearrange(x, &[batches, between, length, inner], &[1, 0, 2, 3], &[between, batches * length, inner])?;
        let dtype = if i32::try_from(batches * length).is_ok() { DType::I32 } else { DType::I64 };
        let rows = self.reshape(indices, [batches, product(&index_shape[batch..])])?;
        let (rows, counts) = (self.convert(rows, dtype)?, self.iota(dtype, [batches, 1], 0)?);
        let origins = self.mul(counts, length as i64)?;
        let rows = self.add(rows, origins)?;
        let gathered = self.apply(Prim::Gather { axis: 1 }, &[tables, rows])?;
        self.rearrange(gathered, &self.shape(gathered), &[1, 0, 2, 3], &result)
    }

    /// A plain gather. From a table that a formula makes of constants, as by widening them, it gathers first, so that only
    /// the rows that it takes are computed.
    fn gather_through_formula(&mut self, x: Value, indices: Value, axis: usize) -> Result<Value> {
        let graph = self.builder.graph();
        let shape = self.shape(x);
        let result = [&shape[..axis], &self.shape(indices), &shape[axis + 1..]].concat();
        let definition = graph.definition(x).filter(|_| Formula::of(graph, x).is_some());
        let Some((prim, operands)) =
            definition.and_then(|op| Some((Prim::of(graph, op)?, graph.operands(op).to_vec())))
        else {
            return self.apply(Prim::Gather { axis }, &[x, indices]);
        };
        match prim {
            Prim::Broadcast { .. } if self.shape(operands[0])[axis] == 1 => {
                let small = self.shape(operands[0]);
                let aligned = [&small[..axis], &vec![1; self.rank(indices)], &small[axis + 1..]].concat();
                let same_for_all = self.reshape(operands[0], aligned)?;
                self.broadcast(same_for_all, result)
            }
            Prim::Broadcast { .. } => {
                let rows = self.gather_through_formula(operands[0], indices, axis)?;
                self.broadcast(rows, result)
            }
            Prim::Reshape { .. } if self.shape(operands[0]).starts_with(&shape[..=axis]) => {
                let rows = self.gather_through_formula(operands[0], indices, axis)?;
                self.reshape(rows, result)
            }
            _ if prim.is_elementwise() => {
                let rows = operands.into_iter().map(|operand| self.gather_through_formula(operand, indices, axis));
                let rows = rows.collect::<Result<Vec<_>>>()?;
                self.apply(prim, &rows)
            }
            _ => self.apply(Prim::Gather { axis }, &[x, indices]),
        }
    }
}
