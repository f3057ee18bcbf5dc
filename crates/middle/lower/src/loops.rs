//! Loops of a fixed number of trips, which take a line of a tensor at a time.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, ensure};

use crate::{Cx, Result, Stop};

impl Cx<'_> {
    /// Runs `body` `trips` times. It takes the number of the trip, as an int32 scalar, and the `state`, and gives the
    /// next state.
    pub fn repeat(
        &mut self,
        trips: usize,
        state: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        if trips == 0 || state.iter().all(|&part| self.count(part) == 0) {
            return Ok(state.to_vec());
        }
        // What is carried has no extent that could vary from call to call.
        if self.builder.is_probing() {
            return Err(Stop::Cut);
        }
        ensure!(i32::try_from(trips).is_ok(), "it would take {trips} steps, which is too many");
        let initial = [&[self.scalar(0, DType::I32)?], state].concat();

        let arguments = self.builder.open_region(&initial)?;
        let goes_on = self.lt(arguments[0], trips as i64)?;
        let condition = self.builder.close_region(&[goes_on])?;

        let arguments = self.builder.open_region(&initial)?;
        let next = body(self, arguments[0], &arguments[1..]).inspect_err(|_| self.builder.discard_region())?;
        let trip = self.add(arguments[0], 1)?;
        let body = self.builder.close_region(&[vec![trip], next].concat())?;
        Ok(self.builder.while_loop(&initial, condition, body)?.split_off(1))
    }

    /// The slice of `x` at the computed `index` along `axis`, which keeps that axis.
    pub fn line_at(&mut self, x: Value, axis: usize, index: Value) -> Result<Value> {
        let (mut starts, mut shape) = (vec![self.scalar(0, self.dtype(index))?; self.rank(x)], self.shape(x));
        (starts[axis], shape[axis]) = (index, 1);
        self.slice_at(x, starts, shape)
    }

    /// `x` with `line` in the place of what [`Cx::line_at`] takes.
    pub fn with_line(&mut self, x: Value, axis: usize, index: Value, line: Value) -> Result<Value> {
        let mut starts = vec![self.scalar(0, self.dtype(index))?; self.rank(x)];
        starts[axis] = index;
        self.apply(Prim::DynamicUpdateSlice, &[vec![x, line], starts].concat())
    }
}
