//! Runs a loop that assigns variables as compiled *bursts* of trips.
//!
//! A burst takes the variables' values, carries them through its trips as it does any other value, and has them stored
//! when it ends. Bursts grow until one takes a few milliseconds. So other calls see the loop progress, and a call that
//! is cancelled keeps what its finished bursts have assigned.
//!
//! A burst that fails has changed nothing. The runtime then makes its trips again, op by op, which assigns just what
//! comes before the failure.

use std::time::{Duration, Instant};

use tenrace_ir::{Graph, Kind, Op, Value};
use tenrace_lower::{Contents, Lowering};
use tenrace_tensor::{DType, ErrorKind, Result, Tensor};

use crate::Call;
use crate::device::Placement;
use crate::engine::Engine;
use crate::frame::Frame;
use crate::schedule::captures_of;
use crate::stage::{Key, Stage, StageTable};
use crate::variables::variable;

/// A burst that is shorter than this is followed by one with four times the trips.
const SHORT_BURST: Duration = Duration::from_millis(1);
/// Each burst copies the variables that it assigns. With more bytes than this, a trip that the runtime drives costs less:
/// it writes a few rows in place, or else has so much work that driving it is free.
const MOST_ASSIGNED_BYTES: usize = 1 << 18;

pub(super) struct Bursts {
    op: Op,
    captures: Vec<Value>,
    /// The places among the captures of the variables that the loop assigns.
    assigned: Vec<usize>,
    stages: StageTable,
}

impl Bursts {
    pub fn new(graph: &Graph, op: Op) -> Bursts {
        let captures = captures_of(graph, op);
        let inside = Vec::from_iter(graph.regions(op).iter().flat_map(|&region| graph.walk(region)));
        let assignments = inside.into_iter().filter(|&inner| graph.kind(inner) == Kind::TfAssignVariableOp);
        let handles = Vec::from_iter(assignments.filter_map(|assignment| graph.operands(assignment).first()));
        let assigned = (0..captures.len()).filter(|&place| handles.contains(&&captures[place])).collect();
        Bursts { op, captures, assigned, stages: StageTable::default() }
    }

    /// Makes as many trips as bursts can, and leaves `state` as it is after them. Says whether the loop has ended.
    pub fn run(&self, state: &mut Vec<Tensor>, captures: &[Tensor], call: &Call) -> Result<bool> {
        let mut most_trips = 1i64;
        loop {
            let Some(mut inputs) = self.values_of(captures) else { return Ok(false) };
            inputs.extend(state.iter().cloned());
            let stage = self.stage_for(&inputs, captures, call.engine);
            let Some(code) = &stage.code else { return Ok(false) };
            inputs.push(Tensor::scalar(most_trips));

            let start = Instant::now();
            let mut results = match code.run(&mut inputs, &[], call) {
                Ok(results) => results,
                Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
                Err(_) => return Ok(false),
            };
            let mut rest = results.split_off(state.len()).into_iter();
            *state = results;
            for (&place, value) in self.assigned.iter().zip(&mut rest) {
                *variable(&captures[place])?.lock() = Some(value.into_owned());
            }
            if rest.any(|trips| trips != Tensor::scalar(most_trips)) {
                return Ok(true);
            }
            if start.elapsed() < SHORT_BURST {
                most_trips *= 4;
            }
        }
    }

    /// The captures, with the value of each variable in place of its handle. `None` if a burst cannot take them.
    fn values_of(&self, captures: &[Tensor]) -> Option<Vec<Tensor>> {
        let mut variables = Vec::new();
        let mut values = Vec::new();
        for capture in captures {
            if capture.dtype() != DType::Resource {
                values.push(capture.clone());
                continue;
            }
            // Two handles of one variable would be carried as two.
            let held = variable(capture).ok()?;
            if variables.iter().any(|&other| std::ptr::eq(other, held)) {
                return None;
            }
            variables.push(held);
            values.push(held.lock().clone()?);
        }
        let assigned_bytes: usize = self.assigned.iter().map(|&place| values[place].bytes().len()).sum();
        let are_plain = values.iter().all(|value| value.dtype().is_plain());
        if are_plain && assigned_bytes <= MOST_ASSIGNED_BYTES { Some(values) } else { None }
    }

    /// The stage for `inputs`, which are the values of the captures and then those that the loop carries.
    fn stage_for(&self, inputs: &[Tensor], captures: &[Tensor], engine: &Engine) -> std::sync::Arc<Stage> {
        let frame = Frame::holding(inputs);
        if let Some(stage) = self.stages.find(&frame, engine) {
            return stage;
        }
        let mut lowering = Lowering::with_variables(&engine.graph).narrowing(engine.narrowing.as_deref());
        let mut assigned = Vec::new();
        for (place, (&capture, value)) in self.captures.iter().zip(inputs).enumerate() {
            if captures[place].dtype() != DType::Resource {
                lowering.input(capture, value);
                continue;
            }
            let number = lowering.variable(&[capture], Contents::ArgumentLike(value));
            if self.assigned.contains(&place) {
                assigned.push(number);
            }
        }
        // Whatever is wrong with the loop, the runtime reports when it comes to it.
        let lowered = lowering.finish_with_trips(self.op, &inputs[captures.len()..], &assigned).ok();
        let (program, keyed) = lowered.unzip();
        let code = program.and_then(|program| engine.build(program, Placement::Host).ok());
        let slots = self.stages.intern((0..inputs.len()).collect(), keyed.unwrap_or_default());
        let stage = Stage { key: Key::of(slots, &frame), code, inputs: Vec::new(), outputs: Vec::new(), end: 0 };
        StageTable::insert(stage, &frame, engine)
    }
}
