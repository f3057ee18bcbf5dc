//! A limited number of trips of a loop, as a program of its own. The runtime runs a loop that assigns variables so, and
//! stores the variables between the runs.

use tenrace_ir::{Op, Value};
use tenrace_prims::Program;
use tenrace_tensor::{DType, Tensor};

use super::{Item, flatten, rebuild, require};
use crate::{Lowering, Result, Stop};

impl Lowering<'_> {
    /// The program for the `tf.WhileRegion` `op`, whose captures are bound already, and the places of the arguments
    /// whose examples were read.
    ///
    /// After the arguments so far it takes the carried values, which have the types of `carried`, and the most trips to
    /// make, as an int64. It gives the carried values, what `variables` hold, and how many trips it made.
    pub fn finish_with_trips(
        mut self,
        op: Op,
        carried: &[Tensor],
        variables: &[usize],
    ) -> Result<(Program, Vec<usize>)> {
        let &[condition, body] = self.cx.source.regions(op) else { return Err(Stop::Cut) };
        require(carried.iter().all(|tensor| tensor.dtype().is_plain()))?;
        self.cx.builder.locate(self.cx.source.location(op));
        self.cx.begin(op, Vec::new());
        let operands =
            carried.iter().map(|tensor| Item::Tensor(self.cx.argument(tensor.dtype(), tensor.shape(), None)));
        let operands = operands.collect();
        let most = self.cx.argument(DType::I64, &[], None);
        let initial = self.with_arrays(operands);

        // A variable that is only read stays where it is.
        let is_carried = |item: usize| item < carried.len() || variables.contains(&(item - carried.len()));
        let values_of = |items: &[Item]| {
            let chosen = items.iter().enumerate().filter(|&(item, _)| is_carried(item));
            Vec::from_iter(chosen.filter_map(|(_, item)| item.parts()[0]))
        };
        let state_of = |values: &[Value]| {
            let mut parts = flatten(&initial);
            let places = (0..initial.len()).filter(|&item| is_carried(item));
            for (item, &value) in places.zip(values) {
                parts[item * super::PARTS] = Some(value);
            }
            rebuild(&initial, &parts)
        };
        let mut values = values_of(&initial);
        values.push(self.cx.scalar(0, DType::I64)?);
        let trips_of = |values: &[Value]| values[values.len() - 1];

        let arguments = self.cx.builder.open_region(&values)?;
        let holds = self.lower_condition(condition, state_of(&arguments))?;
        let has_trips_left = self.cx.lt(trips_of(&arguments), most)?;
        let goes_on = self.cx.and(holds, has_trips_left)?;
        let condition = self.cx.builder.close_region(&[goes_on])?;

        let arguments = self.cx.builder.open_region(&values)?;
        let next = self.lower_region(body, state_of(&arguments), None)?;
        self.require_alike(&next, &initial)?;
        let mut next = values_of(&next);
        next.push(self.cx.add(trips_of(&arguments), 1)?);
        let body = self.cx.builder.close_region(&next)?;

        let results = self.cx.builder.while_loop(&values, condition, body)?;
        let keyed = self.keyed();
        Ok((self.cx.builder.finish(&results), keyed))
    }
}
