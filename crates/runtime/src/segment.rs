//! Runs a segment, and compiles it into stages as calls bring new shapes.
//!
//! A segment is usually one stage. It needs more where a shape depends on a value that only running can give:
//!
//! ```text
//! %n = tf.Max(%ids, %axis)              %ids is large
//! %y = tf.OneHot(%ids, %n, %on, %off)   the shape of %y depends on the value of %n
//! ```
//!
//! Lowering computes such a value on the spot if it comes from small inputs. Here it does not, so lowering *cuts* the
//! segment before `OneHot`. The first stage ends there and runs. The second is then lowered with `%n` as an input, and is
//! specialised on its value. Where the cuts fall can change with the shapes, so any op can be where a stage starts.
//!
//! Loops, branches and list ops lower only for some shapes, and each has a host op as its *fallback*. A lowered list is a
//! buffer inside its stage, and cannot pass to another. So a stage never ends while a list that it made is live: it ends
//! before the op that makes the list, and that op falls back.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashSet;
use tenrace_ir::{Graph, Op, Value, keys};
use tenrace_lower::{Lowering, Stop};
use tenrace_tensor::{Error, ErrorKind, Result, ensure};

use crate::device::Placement;
use crate::engine::{Code, Engine};
use crate::frame::{Frame, Operand, Slot, SlotMap};
use crate::open::{History, OpenStage, OpenStages, Recipe, Sizes, Steps};
use crate::routine::HostPiece;
use crate::schedule::inputs_of;
use crate::stage::{Key, Stage, StageTable};
use crate::{Call, lock};

/// A network with several strided layers, on pictures of any size, is cut into an open stage for each such layer. Each of
/// those is compiled for every remainder of the stride. That takes longer than so many exact stages.
const FEWEST_SHAPES_TO_CUT: usize = 8;
const LONGEST_OPEN_STRIDE: i64 = 4;

/// Consecutive ops of a routine that can be lowered, for some shapes at least.
pub(crate) struct Segment {
    /// The position of the first op in its routine.
    position: usize,
    pub placement: Placement,
    ops: Vec<Op>,
    /// For each op that may fail to lower, its host op.
    fallbacks: Vec<Option<HostPiece>>,
    /// For each op, the stages that have started there.
    starts: Vec<OnceLock<Box<Start>>>,
    /// Held while compiling, so that callers who arrive together with a new shape compile it once.
    compiling: Mutex<()>,
}

#[derive(Default)]
struct Start {
    exact: StageTable,
    open: OpenStages,
}

/// The stage that takes a call.
enum Chosen {
    Exact(Arc<Stage>),
    Open(Arc<OpenStage>, Sizes),
}

/// Some ops of a segment, lowered as far as they go.
struct Lowered<'a> {
    lowering: Lowering<'a>,
    /// The values that come from the frame, in the order of the program's arguments.
    inputs: Vec<Value>,
    /// The index of the op after the last that was lowered.
    reached: usize,
    /// The last index up to that one where a stage can end, because no later op needs a list from inside it.
    end: usize,
}

impl Segment {
    pub fn new(position: usize, placement: Placement, first: Op, fallback: Option<HostPiece>) -> Segment {
        Segment {
            position,
            placement,
            ops: vec![first],
            fallbacks: vec![fallback],
            starts: vec![OnceLock::new()],
            compiling: Mutex::default(),
        }
    }

    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    pub fn push(&mut self, op: Op, fallback: Option<HostPiece>) {
        self.ops.push(op);
        self.fallbacks.push(fallback);
        self.starts.push(OnceLock::new());
    }

    /// If a stage fails, what it took from the frame is put back.
    pub fn run(&self, slot_map: &SlotMap, frame: &mut Frame, call: &Call) -> Result<()> {
        let mut next = 0;
        while next < self.ops.len() {
            next = self.run_from(next, slot_map, frame, call)?;
        }
        Ok(())
    }

    /// Runs the stage that starts at the op `start`, or else that op's fallback. Gives the index of the next op to run.
    fn run_from(&self, start: usize, slot_map: &SlotMap, frame: &mut Frame, call: &Call) -> Result<usize> {
        let fallback = self.fallbacks[start].as_ref();
        if let Some(host) = fallback
            && host.takes_handle(frame)
        {
            host.run(frame, call)?;
            return Ok(start + 1);
        }
        let stage = match self.choose(start, slot_map, frame, call.engine)? {
            Chosen::Exact(stage) => stage,
            Chosen::Open(stage, sizes) => {
                let began = Instant::now();
                match run_code(&stage.code, &stage.inputs, &stage.outputs, &sizes, frame, call) {
                    Ok(()) => {
                        stage.count_call(sizes, began, call.engine);
                        return Ok(stage.end);
                    }
                    // Only an exact stage can say which element failed a check, and against which size.
                    Err(error) if error.kind == ErrorKind::Invalid => {
                        self.exact(start, slot_map, frame, call.engine)?
                    }
                    Err(error) => return Err(error),
                }
            }
        };
        let Some(code) = &stage.code else {
            fallback.expect("only an op that has a host op is left out of its stage").run(frame, call)?;
            return Ok(start + 1);
        };
        let outcome = run_code(code, &stage.inputs, &stage.outputs, &[], frame, call);
        outcome.map_err(|error| call.engine.blame_check(&self.ops[start..stage.end], error))?;
        Ok(stage.end)
    }

    /// Whether the first stage makes a result in the memory of the input in `slot`, if that has no other owner.
    pub fn takes_over(&self, slot: Slot, slot_map: &SlotMap, frame: &Frame, engine: &Engine) -> Result<bool> {
        let takes = |code: &Code, inputs: &[Operand]| {
            let index = inputs.iter().position(|input| matches!(*input, Operand::Last(own) if own == slot));
            index.is_some_and(|index| code.takes_over(index))
        };
        Ok(match self.choose(0, slot_map, frame, engine)? {
            Chosen::Exact(stage) => stage.code.as_ref().is_some_and(|code| takes(code, &stage.inputs)),
            Chosen::Open(stage, _) => takes(&stage.code, &stage.inputs),
        })
    }

    fn start(&self, index: usize) -> &Start {
        self.starts[index].get_or_init(Box::default)
    }

    /// The stage that starts at the op `start` and takes what `frame` holds. It is compiled if there is none.
    fn choose(&self, start: usize, slot_map: &SlotMap, frame: &Frame, engine: &Engine) -> Result<Chosen> {
        match self.find(start, frame, engine) {
            Some(chosen) => Ok(chosen),
            None => self.compile_once(start, slot_map, frame, engine),
        }
    }

    fn find(&self, start: usize, frame: &Frame, engine: &Engine) -> Option<Chosen> {
        let Start { exact, open } = self.start(start);
        if let Some(stage) = exact.find(frame, engine) {
            return Some(Chosen::Exact(stage));
        }
        let (stage, sizes) = open.find(exact, frame, engine)?;
        Some(Chosen::Open(stage, sizes))
    }

    #[cold]
    fn compile_once(&self, start: usize, slot_map: &SlotMap, frame: &Frame, engine: &Engine) -> Result<Chosen> {
        let _compiling = lock(&self.compiling);
        if let Some(chosen) = self.find(start, frame, engine) {
            return Ok(chosen);
        }
        let compile_open = |history: &History| {
            let stage = self.compile_open(start, history, slot_map, frame, engine);
            stage.inspect_err(|error| engine.dump_refusal(error))
        };
        if engine.compiler.is_some()
            && self.placement == Placement::Host
            && self.start(start).open.note_miss(&self.slots_read(start, slot_map, &engine.graph), frame, compile_open)
            && let Some(chosen) = self.find(start, frame, engine)
        {
            return Ok(chosen);
        }
        self.exact(start, slot_map, frame, engine).map(Chosen::Exact)
    }

    fn exact(&self, start: usize, slot_map: &SlotMap, frame: &Frame, engine: &Engine) -> Result<Arc<Stage>> {
        match self.start(start).exact.find(frame, engine) {
            Some(stage) => Ok(stage),
            None => Ok(StageTable::insert(self.compile(start, slot_map, frame, engine)?, frame, engine)),
        }
    }

    /// The slots of the values that the ops from `start` on find in the frame.
    fn slots_read(&self, start: usize, slot_map: &SlotMap, graph: &Graph) -> Vec<Slot> {
        let mut seen = FxHashSet::default();
        let mut slots = Vec::new();
        for &op in &self.ops[start..] {
            let new = inputs_of(graph, op).into_iter().filter(|&value| seen.insert(value));
            slots.extend(new.filter_map(|value| slot_map.slot(value)));
            seen.extend(graph.results(op));
        }
        slots
    }

    /// The results of the ops at `indices` that later ops need.
    fn outputs(&self, indices: Range<usize>, slot_map: &SlotMap, graph: &Graph) -> Vec<Value> {
        let position_after = self.position + indices.end;
        let defined = self.ops[indices].iter().flat_map(|&op| graph.results(op));
        defined.copied().filter(|&value| slot_map.is_live_at(value, position_after)).collect()
    }

    /// Tries the ways to make an open stage, the most general first.
    fn compile_open(
        &self,
        start: usize,
        history: &History,
        slot_map: &SlotMap,
        frame: &Frame,
        engine: &Engine,
    ) -> Result<OpenStage> {
        let graph = &engine.graph;
        let compile = |end: usize, steps: Steps| {
            // A first probe shows where the stage ends, and which inputs decide shapes.
            let lowered = self.lower_to_end(start..end, Some(history), slot_map, frame, engine)?;
            let Lowered { lowering, inputs, end, .. } = lowered;
            ensure!(end > start, "{}: it cannot be compiled for these shapes", graph.describe(self.ops[start]));
            let keyed = lowering.keyed();
            let slots = slot_map.slots(&inputs).into_iter().flatten().enumerate();
            let described = Vec::from_iter(slots.map(|(place, slot)| (inputs[place], slot, keyed.contains(&place))));
            let outputs = self.outputs(start..end, slot_map, graph);
            let output_slots = slot_map.slots(&outputs);
            let ops = self.ops[start..end].to_vec();
            let recipe = Recipe::new(engine, ops, &described, outputs, frame, (history, steps))?;
            OpenStage::compile(
                recipe,
                slot_map.operands(graph, &inputs, self.position + end),
                output_slots,
                end,
                engine,
            )
        };
        let error = match compile(self.ops.len(), Steps::One) {
            Ok(stage) => return Ok(stage),
            Err(error) => error,
        };
        let mut strided = (start..self.ops.len()).filter_map(|index| Some((index, stride_of(graph, self.ops[index])?)));
        let first_stride = strided.next().map(|(_, stride)| stride);
        let by_stride = || match first_stride {
            Some(stride) if start > 0 || history.calls() >= FEWEST_SHAPES_TO_CUT => {
                let end = strided.next().map_or(self.ops.len(), |(index, _)| index);
                compile(end, Steps::Stride(stride)).ok()
            }
            _ => None,
        };
        compile(self.ops.len(), Steps::Largest).ok().or_else(by_stride).ok_or(error)
    }

    fn compile(&self, start: usize, slot_map: &SlotMap, frame: &Frame, engine: &Engine) -> Result<Stage> {
        let graph = &engine.graph;
        let Lowered { lowering, inputs, end, .. } =
            self.lower_to_end(start..self.ops.len(), None, slot_map, frame, engine)?;
        if end == start && self.fallbacks[start].is_none() {
            let error = Error::unsupported("the shape of its result cannot be found before it runs");
            return Err(error.within(graph.describe(self.ops[start])));
        }

        let position_after = self.position + end;
        let outputs = self.outputs(start..end, slot_map, graph);

        let by_type = Vec::from_iter(slot_map.slots(&inputs).into_iter().flatten());
        let by_value = lowering.keyed().into_iter().map(|input| by_type[input]).collect();
        let key = Key::of(self.start(start).exact.intern(by_type, by_value), frame);

        let code = if end > start { Some(engine.build(lowering.finish(&outputs), self.placement)?) } else { None };
        Ok(Stage {
            key,
            code,
            inputs: slot_map.operands(graph, &inputs, position_after),
            outputs: slot_map.slots(&outputs),
            end,
        })
    }

    /// Lowers the ops at `indices`, up to the last one where a stage can end.
    fn lower_to_end<'a>(
        &self,
        indices: Range<usize>,
        history: Option<&History>,
        slot_map: &SlotMap,
        frame: &Frame,
        engine: &'a Engine,
    ) -> Result<Lowered<'a>> {
        let start = indices.start;
        let lowered = self.lower(indices, history, slot_map, frame, engine)?;
        if start < lowered.end && lowered.end < lowered.reached {
            // Lowering went past the last op where the stage can end, and cannot take ops back.
            return self.lower(start..lowered.end, history, slot_map, frame, engine);
        }
        Ok(lowered)
    }

    /// Lowers the ops at `indices`, up to the first cut. With a `history` it is a probe, which may not read an input whose
    /// shape varies.
    fn lower<'a>(
        &self,
        indices: Range<usize>,
        history: Option<&History>,
        slot_map: &SlotMap,
        frame: &Frame,
        engine: &'a Engine,
    ) -> Result<Lowered<'a>> {
        let graph = &engine.graph;
        let mut lowering = Lowering::new(graph).narrowing(engine.narrowing.as_deref());
        if history.is_some() {
            lowering = lowering.probing();
        }
        let mut inputs = Vec::new();
        let mut live_lists = Vec::new();
        let mut reached = indices.start;
        let mut end = indices.start;
        for &op in &self.ops[indices] {
            for value in inputs_of(graph, op) {
                if let Some(slot) = slot_map.slot(value)
                    && !lowering.is_bound(value)
                {
                    let tensor = frame.get(slot);
                    if history.is_some_and(|history| history.has_varying_shape(slot)) {
                        lowering.opaque_input(value, tensor.dtype(), tensor.shape());
                    } else {
                        lowering.input(value, tensor);
                    }
                    inputs.push(value);
                }
            }
            match lowering.lower(op) {
                Ok(()) => reached += 1,
                Err(Stop::Cut) => break,
                Err(Stop::Error(error)) => return Err(engine.blame(op, error)),
            }
            live_lists.extend(graph.results(op).iter().copied().filter(|&value| lowering.is_internal(value)));
            live_lists.retain(|&list| slot_map.is_live_at(list, self.position + reached));
            if live_lists.is_empty() {
                end = reached;
            }
        }
        Ok(Lowered { lowering, inputs, reached, end })
    }
}

/// The stride of a convolution or a pooling, if it is short and more than 1.
fn stride_of(graph: &Graph, op: Op) -> Option<i64> {
    if !matches!(graph.kind(op).info().shape, Some("convolution" | "pool")) {
        return None;
    }
    graph.get(op, keys::STRIDES)?.into_iter().max().filter(|stride| (2..=LONGEST_OPEN_STRIDE).contains(stride))
}

fn run_code(
    code: &Code,
    inputs: &[Operand],
    outputs: &[Option<Slot>],
    sizes: &[usize],
    frame: &mut Frame,
    call: &Call,
) -> Result<()> {
    let mut tensors = frame.fetch(inputs);
    let results =
        code.run(&mut tensors, sizes, call).inspect_err(|_| frame.put_back(inputs, std::mem::take(&mut tensors)))?;
    frame.store(outputs, results);
    Ok(())
}
