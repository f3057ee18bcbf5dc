//! Recurrent layers: a loop that takes a cell along a sequence.
//!
//! A step that is masked leaves the state as it is, and its output is that of the step before, or zero.

use tenrace_ir::{UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Error, Result, ensure};

use super::cells::{Cell, Gates, is_cudnn};
use super::{inner_owner, with_call};
use crate::keras::Version;
use crate::keras::builder::Size;
use crate::keras::call::{Call, Flow};
use crate::keras::model::{Arguments, EXPORT, Layer, Tree};

/// What the cells of one layer share.
struct Scan {
    /// As `[batch, step]`.
    mask: Option<Value>,
    zeroes_masked_outputs: bool,
    is_stateful: bool,
    /// The first states that are left for the cells to take, if the call gives any.
    given: Option<std::vec::IntoIter<Value>>,
    /// The last states of the cells so far.
    states: Vec<Value>,
}

/// The outputs of a cell: at each step, and at the last.
struct Outputs {
    all: Value,
    last: Value,
}

impl Scan {
    /// Takes the cell that `call` describes along `sequence`.
    fn run(&mut self, call: &mut Call, gates: Gates, sequence: Value) -> Result<Outputs> {
        let compute = call.policy.compute;
        let sequence = call.cast(sequence, compute)?;
        let cell = Cell::new(call, gates, sequence)?;
        let sizes = cell.state_sizes(call)?;
        let dims = Vec::from_iter(sizes.iter().map(|size| size.dim()));
        let zeros = call.fill(&sizes, 0.0, compute)?;
        let mut variables = Vec::new();
        let mut carried = Vec::new();
        for place in 0..gates.states() {
            variables.extend(self.is_stateful.then(|| state_variable(call, place, &sizes)).transpose()?);
            let first = match (&mut self.given, variables.last()) {
                (Some(given), _) => given.next().ok_or_else(|| Error::invalid("it is given too few first states"))?,
                (None, Some(&variable)) => call.build(tf::ReadVariableOp(variable, compute))?,
                (None, None) => zeros,
            };
            let first = call.cast(first, compute)?;
            carried.push(call.reshape(first, &sizes)?);
        }

        let (steps, shape) = (call.size(sequence, 1)?, call.vector(&sizes)?);
        let projected = call.move_axis(cell.projected, 1, 0)?;
        let mask = self.mask.map(|mask| call.move_axis(mask, 1, 0)).transpose()?;
        // After the state, the loop carries the last output and the list of all outputs.
        carried.extend([zeros, call.build(tf::TensorListReserve(shape, steps, compute))?]);
        let last = call.repeat(steps, &carried, |call: &mut Call, step, carried| {
            let (state, [before, list]) =
                (&carried[..gates.states()], [0, 1].map(|place| carried[gates.states() + place]));
            let projected = call.build(tf::GatherV2(projected, step, 0))?;
            let mut next = cell.step(call, projected, state)?;
            next.push(next[0]);
            if let Some(mask) = mask {
                let mask = call.build(tf::GatherV2(mask, step, 0))?;
                let mask = call.aligned_mask(mask, next[0])?;
                let old = state.iter().copied().chain([if self.zeroes_masked_outputs { zeros } else { before }]);
                for (new, old) in next.iter_mut().zip(old) {
                    *new = call.build(tf::SelectV2(mask, *new, old))?;
                }
            }
            next.push(call.build(tf::TensorListSetItem(list, step, next[gates.states()]))?);
            Ok(next)
        })?;
        for (&variable, &state) in variables.iter().zip(&last) {
            call.build(tf::AssignVariableOp(variable, state))?;
        }
        self.states.extend(&last[..gates.states()]);
        let all = call.build(tf::TensorListStack(last[gates.states() + 1], shape, compute))?;
        let all = call.with_dims(all, &[&[steps.dim()], &dims[..]].concat());
        Ok(Outputs { all: call.move_axis(all, 0, 1)?, last: last[gates.states()] })
    }

    /// Takes the `cell` that lies in the `attribute` of the layer of `call` along `sequence`. A stack of cells is as good as
    /// one loop for each.
    fn run_inner(
        &mut self,
        call: &mut Call,
        order: usize,
        attribute: &'static str,
        cell: &Layer,
        sequence: Value,
    ) -> Result<Outputs> {
        let owner = inner_owner(&call.owner, order, attribute, cell, attribute == "cells");
        with_call(call, owner, cell, Arguments::of(Tree::Tensor(sequence.into())), |call| {
            if cell.class != "StackedRNNCells" {
                let gates = Gates::of(cell.class).filter(|_| cell.is_built_in());
                let gates = gates.ok_or_else(|| Error::unsupported(format_args!("it is a custom cell; {EXPORT}")))?;
                return self.run(call, gates, sequence);
            }
            let mut outputs = Outputs { all: sequence, last: sequence };
            let cells = call.read("cells", "a list", serde_json::Value::as_array)?.filter(|cells| !cells.is_empty());
            for (order, inner) in call.required("cells", cells)?.iter().enumerate() {
                outputs = self.run_inner(call, order, "cells", &Layer::of(inner)?, outputs.all)?;
            }
            Ok(outputs)
        })
    }
}

/// The variable in which a stateful layer keeps one tensor of its state from call to call. It starts as zeros.
fn state_variable(call: &mut Call, place: usize, sizes: &[Size]) -> Result<Value> {
    let dims = Vec::from_iter(sizes.iter().map(|size| size.dim()));
    ensure!(!dims.contains(&UNKNOWN), "it is stateful, so the model's input needs a fixed batch size");
    let orders = Vec::from_iter(call.owner.iter().map(|step| step.order));
    let (name, dtype) =
        (format!("{} {orders:?} state {place}", call.location.as_deref().unwrap_or_default()), call.policy.compute);
    let handle = || tf::VarHandleOp(dtype, Some(dims.clone())).shared_name(&name);
    call.at_load(|b| {
        let zeros = b.fill(sizes, 0.0, dtype)?;
        b.build(tf::AssignVariableOp(handle(), zeros))
    })?;
    call.build(handle())
}

/// What a recurrent layer or its wrapper is called with.
pub struct Given {
    pub input: Flow,
    /// The first states, if the call has any.
    pub states: Option<Vec<Value>>,
    /// The mask of a result that has all the steps.
    pub mask_of_result: Option<Value>,
}

impl Given {
    pub fn to(call: &Call) -> Result<Given> {
        let inputs = call.inputs();
        // Keras 2 lists the states after the input.
        let (&(mut input), listed) = call.required("an input", inputs.split_first())?;
        let named = call.argument(Some(1), &["initial_state"]);
        let states = Vec::from_iter(listed.iter().chain(named.iter().flat_map(Tree::tensors)).map(|flow| flow.value));
        let mask_of_result = mask_of_steps(call, input.mask);
        // Keras 3 passes on a mask by itself only in a call with one tensor.
        if named.is_some() && call.version == Version::Three && call.argument(None, &["mask"]).is_none() {
            input.mask = None;
        }
        Ok(Given { input, states: Some(states).filter(|states| !states.is_empty()), mask_of_result })
    }
}

/// What a layer that goes along the steps leaves of their `mask`. From Keras 3.16 on, that is nothing.
pub fn mask_of_steps(call: &Call, mask: Option<Value>) -> Option<Value> {
    mask.filter(|_| !call.is_since_3(16))
}

pub fn recurrent(call: &mut Call) -> Result<Vec<Flow>> {
    let Given { input, states: mut given, mask_of_result } = Given::to(call)?;
    let is_time_major = call.flag("time_major", false)?;
    let has_channels_first = call.has_channels_first()?;
    let goes_backwards = call.flag("go_backwards", false)?;
    let mut in_order = |x: Value| {
        let x = if is_time_major { call.move_axis(x, 0, 1)? } else { x };
        if goes_backwards { call.build(tf::ReverseV2(x, vec![1])) } else { Ok(x) }
    };
    let (mut sequence, mask) = (in_order(input.value)?, input.mask.map(in_order).transpose()?);
    if has_channels_first {
        sequence = call.move_axis(sequence, 2, -1)?;
        given = given.map(|all| all.into_iter().map(|state| call.move_axis(state, 1, -1)).collect()).transpose()?;
    }
    let mut scan = Scan {
        mask: mask.map(|mask| call.cast(mask, DType::Bool)).transpose()?,
        zeroes_masked_outputs: call.flag("zero_output_for_mask", false)?,
        is_stateful: call.flag("stateful", false)?,
        given: given.map(Vec::into_iter),
        states: Vec::new(),
    };
    let outputs = match Gates::of(call.layer.class) {
        Some(gates) if is_cudnn(call) => scan.run(call, gates, sequence)?,
        // Such a layer has the settings of its cell as its own.
        Some(gates) => call.in_part(0, "cell", |call| scan.run(call, gates, sequence))?,
        None => scan.run_inner(call, 0, "cell", &call.inner("cell")?, sequence)?,
    };
    ensure!(scan.given.is_none_or(|mut left| left.next().is_none()), "it is given too many first states");

    let mut laid_out = |x: Value, channels| if has_channels_first { call.move_axis(x, -1, channels) } else { Ok(x) };
    let states = scan.states.into_iter().map(|state| Ok(laid_out(state, 1)?.into())).collect::<Result<Vec<Flow>>>()?;
    let (all, last) = (laid_out(outputs.all, 2)?, laid_out(outputs.last, 1)?);
    let output = match call.flag("return_sequences", false)? {
        true => Flow { value: if is_time_major { call.move_axis(all, 0, 1)? } else { all }, mask: mask_of_result },
        false => last.into(),
    };
    Ok([vec![output], if call.flag("return_state", false)? { states } else { Vec::new() }].concat())
}
