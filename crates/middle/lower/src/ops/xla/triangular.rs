//! Triangular systems and Cholesky factors of batches of matrices. Each is a loop that finishes one line a trip, and
//! takes that line's share from all the others.

use tenrace_ir::Value;
use tenrace_tensor::{DType, bail, ensure};

use crate::{Cx, Result};

impl Cx<'_> {
    fn transposed(&mut self, matrices: Value) -> Result<Value> {
        let rank = self.rank(matrices);
        self.move_axis(matrices, rank - 1, rank - 2)
    }

    /// The axes of the rows and the columns of square matrices, and their size.
    fn square(&self, a: Value) -> Result<[usize; 3]> {
        match self.shape(a)[..] {
            [ref batch @ .., rows, columns] if rows == columns => Ok([batch.len(), batch.len() + 1, rows]),
            ref shape => bail!("the matrices must be square, but have the shape {shape:?}"),
        }
    }

    pub fn triangular_solve(&mut self, a: Value, b: Value, flags: Vec<bool>, transpose: String) -> Result<Value> {
        let [is_left, is_lower, has_unit_diagonal] = flags[..] else { bail!("it needs three flags") };
        let ([_, _, size], dtype) = (self.square(a)?, self.dtype(b));
        self.ensure_rank(b, self.rank(a), "b")?;
        let (mut a, mut b) = (self.widen(a)?, self.widen(b)?);
        let is_transposed = match &*transpose {
            "NO_TRANSPOSE" => false,
            "TRANSPOSE" | "ADJOINT" => true,
            _ => bail!("transpose_a is {transpose}, which has no known meaning"),
        };
        if transpose == "ADJOINT" {
            a = self.conjugate(a)?;
        }
        // X A = B is A' X' = B'.
        let turns_a = is_transposed == is_left;
        if turns_a {
            a = self.transposed(a)?;
        }
        if !is_left {
            b = self.transposed(b)?;
        }
        ensure!(self.shape(b)[self.rank(b) - 2] == size, "b does not fit matrices of {size} by {size}");
        let x = self.substitute(a, b, is_lower != turns_a, has_unit_diagonal)?;
        let x = if is_left { x } else { self.transposed(x)? };
        self.convert(x, dtype)
    }

    /// Solves `a x = b` from the first row on, or for an upper `a` from the last.
    fn substitute(&mut self, a: Value, b: Value, is_lower: bool, has_unit_diagonal: bool) -> Result<Value> {
        let [rows, columns, size] = self.square(a)?;
        let solved = self.repeat(size, &[b], |cx, trip, state| {
            let index = if is_lower { trip } else { cx.sub(size as i64 - 1, trip)? };
            let (column, mut row) = (cx.line_at(a, columns, index)?, cx.line_at(state[0], rows, index)?);
            if !has_unit_diagonal {
                let pivot = cx.line_at(column, rows, index)?;
                row = cx.div(row, pivot)?;
            }
            let places = cx.iota(DType::I32, [size, 1], 0)?;
            let next = cx.formula([state[0], column, row, places, index], |[b, column, row, place, index]| {
                let is_open = if is_lower { place.gt(index) } else { place.lt(index) };
                is_open.select(b - column * row, place.eq(index).select(row, b))
            })?;
            Ok(vec![next])
        })?;
        Ok(solved[0])
    }

    /// Only one triangle of `a` is read. The other triangle of the factor is zero.
    pub fn cholesky(&mut self, a: Value, is_lower: bool) -> Result<Value> {
        let ([rows, columns, size], dtype) = (self.square(a)?, self.dtype(a));
        let a = if is_lower { a } else { self.transposed(a)? };
        let a = self.widen(a)?;
        let factor = self.repeat(size, &[a], |cx, index, state| {
            let column = cx.line_at(state[0], columns, index)?;
            let pivot = cx.line_at(column, rows, index)?;
            let (down, across) = (cx.iota(DType::I32, [size, 1], 0)?, cx.iota(DType::I32, [1, size], 1)?);
            let column = cx.formula([column, pivot, down, index], |[column, pivot, row, index]| {
                row.lt(index).select(0, column / pivot.sqrt())
            })?;
            let row = cx.transposed(column)?;
            let row = cx.conjugate(row)?;
            let next = cx.formula([state[0], column, row, across, index], |[a, column, row, place, index]| {
                place.gt(index).select(a - column * row, place.eq(index).select(column, a))
            })?;
            Ok(vec![next])
        })?[0];
        let factor = if is_lower { factor } else { self.transposed(factor)? };
        self.convert(factor, dtype)
    }
}
