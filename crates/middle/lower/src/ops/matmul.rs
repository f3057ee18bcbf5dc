//! Matrix products.

use tenrace_ir::Value;
use tenrace_ir::geometry::broadcast_shapes;
use tenrace_prims::Prim;
use tenrace_tensor::{bail, ensure};

use crate::arithmetic::accumulator;
use crate::views::with_rank;
use crate::{Cx, Result};

impl Cx<'_> {
    /// `x`, which must have two axes.
    pub fn matrix(&self, x: Value) -> Result<Value> {
        self.ensure_rank(x, 2, "a matrix").map(|()| x)
    }

    /// `y`, which must have the batch axes of `x`.
    pub fn with_batch_of(&self, y: Value, x: Value) -> Result<Value> {
        let (a, b) = (self.shape(x), self.shape(y));
        let same = a.len() == b.len() && a.iter().rev().skip(2).eq(b.iter().rev().skip(2));
        ensure!(same, "the batch dimensions of {a:?} and {b:?} must be the same");
        Ok(y)
    }

    pub fn batch_matmul(&mut self, x: Value, y: Value, adjoint_x: bool, adjoint_y: bool) -> Result<Value> {
        let x = if adjoint_x { self.conjugate(x)? } else { x };
        let y = if adjoint_y { self.conjugate(y)? } else { y };
        self.matmul(x, y, adjoint_x, adjoint_y)
    }

    /// Multiplies the last two axes, giving the op's result type. The others broadcast, yet nothing is repeated: an
    /// axis that only one operand has is a free axis of the dot.
    pub fn matmul(&mut self, x: Value, y: Value, transpose_x: bool, transpose_y: bool) -> Result<Value> {
        self.ensure_least_rank(x, 2, "the first operand")?;
        self.ensure_least_rank(y, 2, "the second operand")?;
        let (x_shape, y_shape) = (self.shape(x), self.shape(y));
        let ((x_batch, x_matrix), (y_batch, y_matrix)) =
            (x_shape.split_at(x_shape.len() - 2), y_shape.split_at(y_shape.len() - 2));
        let (x_depth, y_depth) = (usize::from(!transpose_x), usize::from(transpose_y));
        ensure!(
            x_matrix[x_depth] == y_matrix[y_depth],
            "the matrix sizes of {x_shape:?} and {y_shape:?} are incompatible"
        );
        let Some(batch) = broadcast_shapes(x_batch, y_batch) else {
            bail!("the batch dimensions of {x_shape:?} and {y_shape:?} are incompatible");
        };
        let (rank, one_matrix) = (batch.len(), y_batch.iter().all(|&size| size == 1));
        let (x_batch, y_batch) = (with_rank(x_batch, rank), with_rank(y_batch, rank));
        let x_axes: Vec<usize> = (0..rank).filter(|&axis| x_batch[axis] == batch[axis]).collect();
        let y_axes: Vec<usize> = (0..rank).filter(|&axis| !one_matrix && y_batch[axis] == batch[axis]).collect();
        let sizes = |axes: &[usize], matrix: &[usize]| -> Vec<usize> {
            axes.iter().map(|&axis| batch[axis]).chain(matrix.iter().copied()).collect()
        };
        let operands = [self.reshape(x, sizes(&x_axes, x_matrix))?, self.reshape(y, sizes(&y_axes, y_matrix))?];
        let shared =
            |own: &[usize], other: &[usize]| (0..own.len()).filter(|&place| other.contains(&own[place])).collect();
        let result = self.result_dtype()?;
        let dot = Prim::Dot {
            lhs_batch: shared(&x_axes, &y_axes),
            rhs_batch: shared(&y_axes, &x_axes),
            lhs_contracting: vec![x_axes.len() + x_depth],
            rhs_contracting: vec![y_axes.len() + y_depth],
            accumulator: accumulator(result),
            result,
        };
        let product = self.apply(dot, &operands)?;
        // Where each axis of the dot's result belongs.
        let (both, x_only): (Vec<usize>, Vec<usize>) = x_axes.iter().partition(|axis| y_axes.contains(axis));
        let y_only = y_axes.iter().copied().filter(|axis| !both.contains(axis)).collect();
        let destinations = [both, x_only, vec![rank], y_only, vec![rank + 1]].concat();
        let mut order: Vec<usize> = (0..rank + 2).collect();
        order.sort_by_key(|&axis| destinations[axis]);
        self.transpose(product, order)
    }

    /// The product of `x` and a matrix whose three diagonals are given as rows, the upper one first.
    pub fn tridiagonal_product(&mut self, diagonals: Vec<Value>, x: Value) -> Result<Value> {
        self.ensure_least_rank(x, 2, "rhs")?;
        let (shape, axis) = (self.shape(x), self.rank(x) - 2);
        let (rows, mut terms) = (shape[axis], Vec::new());
        for (diagonal, offset) in diagonals.into_iter().zip([1, 0, -1]) {
            self.ensure_sizes(diagonal, &[&shape[..axis], &[1, rows]].concat(), "a diagonal")?;
            let [above, below] = [offset < 0, offset > 0].map(|is_cut| usize::from(is_cut).min(rows));
            let column = self.move_axis(diagonal, axis, axis + 1)?;
            let factors = self.slice_axis(column, axis, above, rows - above - below)?;
            let neighbours = self.slice_axis(x, axis, below, rows - above - below)?;
            let (products, zero) = (self.mul(factors, neighbours)?, self.zeros(self.dtype(x), [])?);
            let [low, high, interior] = [above, below, 0].map(|edge| [vec![0; axis], vec![edge, 0]].concat());
            terms.push(self.apply(Prim::Pad { low, high, interior }, &[products, zero])?);
        }
        self.add_all(terms)
    }
}
