//! A region in the form that runs.

use std::sync::Arc;

use tenrace_ir::{Graph, Op, Value};
use tenrace_passes::{Effects, estimated_cost};
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use crate::device::Placement;
use crate::frame::{Frame, Operand, Slot, SlotMap};
use crate::schedule::inputs_of;
use crate::segment::Segment;
use crate::streams::{StreamScheduler, THRESHOLD};
use crate::update::Update;
use crate::{Call, HostOp};

/// Who runs an op.
pub(crate) enum Execution {
    /// A stage.
    Lowered,
    Host(Box<dyn HostOp>),
    /// A stage where the shapes of a call allow it, and otherwise the host op.
    LoweredOrHost(Box<dyn HostOp>),
    /// A stage of its own, which is one piece with the assignment after it: see [`Update`].
    InPlace,
}

/// An op, with what the planner has decided for it.
pub(crate) struct PlannedOp {
    pub op: Op,
    pub placement: Placement,
    pub execution: Execution,
}

/// The unit that a routine runs, in order or on a stream.
enum Piece {
    Host(HostPiece),
    Segment(Segment),
    Update(Box<Update>),
}

impl Piece {
    fn ops(&self) -> &[Op] {
        match self {
            Piece::Host(host) => std::slice::from_ref(&host.op),
            Piece::Segment(segment) => segment.ops(),
            Piece::Update(update) => update.ops(),
        }
    }

    fn placement(&self) -> Placement {
        match self {
            Piece::Host(_) | Piece::Update(_) => Placement::Host,
            Piece::Segment(segment) => segment.placement,
        }
    }

    /// What it is taken to cost until it has been timed.
    fn estimated_cost(&self, graph: &Graph) -> u64 {
        match self {
            Piece::Host(host) => estimated_cost(graph, host.op).unwrap_or(THRESHOLD),
            // It is taken to gain nothing from a stream: its kernels have all the threads already.
            Piece::Segment(_) | Piece::Update(_) => 0,
        }
    }
}

/// A host op, with the slots of its inputs and results.
pub(crate) struct HostPiece {
    op: Op,
    node: Option<Arc<str>>,
    code: Box<dyn HostOp>,
    inputs: Vec<Operand>,
    outputs: Vec<Option<Slot>>,
}

/// A region split into pieces: host ops, and the segments between them. Any number of calls can run it at once.
pub struct Routine {
    slot_map: SlotMap,
    parameters: Vec<Option<Slot>>,
    pieces: Vec<Piece>,
    results: Vec<Operand>,
    /// `None` if no two pieces could ever run together.
    streams: Option<StreamScheduler>,
}

impl Routine {
    /// `planned` has the ops in the order that they run.
    pub(crate) fn new(
        graph: &Graph,
        effects: &Effects,
        parameters: &[Value],
        planned: Vec<PlannedOp>,
        results: &[Value],
    ) -> Routine {
        let ops = Vec::from_iter(planned.iter().map(|planned| planned.op));
        let slot_map = SlotMap::new(graph, parameters, &ops, results);
        let pieces = group_into_pieces(graph, &slot_map, planned);

        let mut piece_of_each_op = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            piece_of_each_op.extend(piece.ops().iter().map(|&op| (op, index)));
        }
        let estimates = Vec::from_iter(pieces.iter().map(|piece| piece.estimated_cost(graph)));
        let mut streams = None;
        // Streams share tensors between frames, and a shared tensor is not updated in place.
        if !pieces.iter().any(|piece| matches!(piece, Piece::Update(_))) {
            streams = StreamScheduler::new(graph, effects, &slot_map, &piece_of_each_op, results, &estimates);
        }
        Routine {
            streams,
            parameters: slot_map.slots(parameters),
            results: slot_map.operands(graph, results, ops.len() + 1),
            slot_map,
            pieces,
        }
    }

    /// A line for each stretch of ops with one placement, with the kinds of those ops.
    pub(crate) fn placement(&self, graph: &Graph) -> Vec<String> {
        let mut lines = Vec::new();
        for stretch in self.pieces.chunk_by(|a, b| a.placement() == b.placement()) {
            let mut counts = indexmap::IndexMap::<_, usize>::new();
            for &op in stretch.iter().flat_map(Piece::ops) {
                *counts.entry(graph.name(op)).or_default() += 1;
            }
            let ops = Vec::from_iter(counts.iter().map(|(name, count)| format!("{count} {name}"))).join(", ");
            lines.push(match stretch[0].placement() {
                Placement::Host => format!("host: {ops}"),
                Placement::Device(number) => format!("device {number}: {ops}"),
            });
        }
        lines
    }

    /// Runs the region. A result may share its bytes with an argument or a constant.
    pub fn run(&self, arguments: Vec<Tensor>, call: &Call) -> Result<Vec<Tensor>> {
        let expected = self.parameters.len();
        let given = arguments.len();
        ensure!(given == expected, "a region that takes {expected} values is given {given}");
        // A loop ends when it is interrupted, even if its regions are empty.
        call.interrupt.poll()?;
        let mut frame = Frame::new(self.slot_map.size);
        frame.store(&self.parameters, arguments);
        let run_piece = |index: usize, frame: &mut Frame| {
            match &self.pieces[index] {
                Piece::Segment(segment) => segment.run(&self.slot_map, frame, call)?,
                Piece::Host(host) => host.run(frame, call)?,
                Piece::Update(update) => update.run(&self.slot_map, frame, call)?,
            }
            call.interrupt.poll()
        };
        match self.streams.as_ref().and_then(|streams| streams.run(&mut frame, call, &run_piece)) {
            Some(outcome) => outcome?,
            None => {
                for index in 0..self.pieces.len() {
                    run_piece(index, &mut frame)?;
                }
            }
        }
        Ok(frame.fetch(&self.results))
    }
}

/// Makes a piece of each host op, and one of each longest stretch of other ops that have the same placement.
fn group_into_pieces(graph: &Graph, slot_map: &SlotMap, planned: Vec<PlannedOp>) -> Vec<Piece> {
    let mut pieces = Vec::new();
    // The first op of an update, until its assignment comes.
    let mut change = None;
    for (position, PlannedOp { op, placement, execution }) in planned.into_iter().enumerate() {
        let host_piece = |code| HostPiece {
            op,
            node: graph.location(op),
            code,
            inputs: slot_map.operands(graph, &inputs_of(graph, op), position + 1),
            outputs: slot_map.slots(graph.results(op)),
        };
        let fallback = match execution {
            Execution::Lowered => None,
            Execution::LoweredOrHost(code) => Some(host_piece(code)),
            Execution::Host(code) => {
                pieces.push(match change.take() {
                    Some(change) => {
                        Piece::Update(Box::new(Update::new(graph, slot_map, position - 1, change, host_piece(code))))
                    }
                    None => Piece::Host(host_piece(code)),
                });
                continue;
            }
            Execution::InPlace => {
                change = Some(Segment::new(position, placement, op, None));
                continue;
            }
        };
        match pieces.last_mut() {
            Some(Piece::Segment(segment)) if segment.placement == placement => segment.push(op, fallback),
            _ => pieces.push(Piece::Segment(Segment::new(position, placement, op, fallback))),
        }
    }
    pieces
}

impl HostPiece {
    pub fn op(&self) -> Op {
        self.op
    }

    pub fn run(&self, frame: &mut Frame, call: &Call) -> Result<()> {
        let engine = call.engine;
        self.execute(frame, call).map_err(|error| engine.blame(self.op, error).within(engine.graph.describe(self.op)))
    }

    /// Whether an input is a list or another handle, which no stage can take.
    pub fn takes_handle(&self, frame: &Frame) -> bool {
        self.inputs.iter().any(|input| match *input {
            Operand::Constant(_) => false,
            Operand::Shared(slot) | Operand::Last(slot) => {
                matches!(frame.get(slot).dtype(), DType::Resource | DType::Variant)
            }
        })
    }

    fn execute(&self, frame: &mut Frame, call: &Call) -> Result<()> {
        let name = call.engine.graph.name(self.op);
        let inputs = frame.fetch(&self.inputs);
        let results = call.timed(name, self.node.as_ref(), || self.code.run(inputs, call))?;
        let declared = self.outputs.len();
        let given = results.len();
        if given != declared {
            return Err(Error::broken(format!("it gives {given} results, but the model declares {declared}")));
        }
        frame.store(&self.outputs, results);
        Ok(())
    }
}
