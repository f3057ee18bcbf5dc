//! How to lower a stage's ops for any values of its symbols. It borrows nothing, so another thread can follow it.

use std::sync::Arc;

use tenrace_ir::{Graph, Op, Value};
use tenrace_lower::{Lowering, Narrowing, Stop};
use tenrace_prims::open::{Extent, LEAST_CAPACITY, Probe};
use tenrace_prims::{Prim, Program, evaluate};
use tenrace_tensor::{DType, Error, Result, Tensor, element_count, ensure};

use super::Sizes;
use super::history::{History, Position, Steps, Symbol};
use crate::engine::Engine;
use crate::frame::{Frame, Slot};

/// A capacity that is a multiple of this lets an open loop end on a whole vector.
const VECTOR: usize = 16;
/// Below this size room costs little, and plenty is given.
const SMALL_SIZE: usize = 128;

pub(crate) struct Recipe {
    graph: Arc<Graph>,
    narrowing: Option<Arc<Narrowing>>,
    ops: Vec<Op>,
    inputs: Vec<Input>,
    outputs: Vec<Value>,
    symbols: Vec<Symbol>,
}

struct Input {
    value: Value,
    slot: Slot,
    dtype: DType,
    shape: Vec<Extent>,
    contents: Contents,
}

/// What lowering may know of an input's elements.
enum Contents {
    Unknown,
    Fixed(Tensor),
    Sizes(Vec<Extent>),
}

impl Recipe {
    /// Each of `inputs` comes with its slot in `frame`, and with whether lowering reads its elements.
    pub fn new(
        engine: &Engine,
        ops: Vec<Op>,
        inputs: &[(Value, Slot, bool)],
        outputs: Vec<Value>,
        frame: &Frame,
        (history, steps): (&History, Steps),
    ) -> Result<Recipe> {
        let holds_sizes = |slot: Slot, is_read: bool| is_read && history.may_be_sizes(slot);
        let mut positions = Vec::new();
        for &(_, slot, is_read) in inputs {
            let tensor = frame.get(slot);
            ensure!(
                tensor.dtype().is_plain() || !history.has_varying_shape(slot),
                "an input of open size is not numbers"
            );
            positions.extend((0..tensor.shape().len()).map(|axis| Position::Axis(slot, axis)));
            if holds_sizes(slot, is_read) {
                positions.extend((0..tensor.len()).map(|element| Position::Element(slot, element)));
            }
        }
        let explanation = history.explain(&positions, steps)?;
        let mut extents = explanation.extents.into_iter();
        let mut described = Vec::new();
        for &(value, slot, is_read) in inputs {
            let tensor = frame.get(slot);
            let shape = extents.by_ref().take(tensor.shape().len()).collect();
            let contents = if holds_sizes(slot, is_read) {
                Contents::Sizes(extents.by_ref().take(tensor.len()).collect())
            } else if is_read {
                Contents::Fixed(tensor.clone().into_owned())
            } else {
                Contents::Unknown
            };
            described.push(Input { value, slot, dtype: tensor.dtype(), shape, contents });
        }
        let (graph, narrowing) = (engine.graph.clone(), engine.narrowing.clone());
        Ok(Recipe { graph, narrowing, ops, inputs: described, outputs, symbols: explanation.symbols })
    }

    /// The slots of all inputs, and of those whose elements are read.
    pub(super) fn key_slots(&self) -> (Vec<Slot>, Vec<Slot>) {
        let read = self.inputs.iter().filter(|input| !matches!(input.contents, Contents::Unknown));
        (self.inputs.iter().map(|input| input.slot).collect(), read.map(|input| input.slot).collect())
    }

    /// Capacities for the symbols, the roomiest first. A model may have a limit of its own, such as a table of positions.
    pub(super) fn capacities_to_try(&self) -> Vec<Vec<usize>> {
        let roomy = |symbol: &Symbol| match symbol.greatest {
            // Pictures grow along two axes at once.
            greatest if symbol.step > 1 => 2 * greatest,
            greatest if greatest < SMALL_SIZE => (4 * greatest).next_power_of_two().max(VECTOR),
            greatest => (2 * greatest).next_multiple_of(4 * VECTOR),
        };
        let snug = |symbol: &Symbol| symbol.greatest.next_power_of_two().min(roomy(symbol));
        let full = |symbol: &Symbol| symbol.greatest;
        let rules: [&dyn Fn(&Symbol) -> usize; 3] = [&roomy, &snug, &full];
        let capacities = rules.map(|rule| Vec::from_iter(self.symbols.iter().map(|it| rule(it).max(LEAST_CAPACITY))));
        let mut capacities = Vec::from_iter(capacities.into_iter().filter(|list| !list.is_empty()));
        capacities.dedup();
        capacities
    }

    /// The greatest value that each symbol has had.
    pub(super) fn greatest_sizes(&self) -> Vec<usize> {
        self.symbols.iter().map(|symbol| symbol.greatest).collect()
    }

    /// The values of the symbols for which the inputs are those in `frame`, if there are any.
    pub(super) fn sizes_in(&self, frame: &Frame) -> Option<Sizes> {
        let mut sizes = Sizes::new();
        for symbol in &self.symbols {
            let number = match symbol.position {
                Position::Axis(slot, axis) => *frame.get(slot).shape().get(axis)? as i64,
                Position::Element(slot, element) => integer_at(frame.get(slot), element)?,
            };
            let size = u32::try_from(number.checked_sub(symbol.remainder)? / symbol.step).ok()?;
            sizes.push(Some(size as usize).filter(|&size| size > 0)?);
        }
        let fits = |input: &Input| {
            let tensor = frame.get(input.slot);
            let shape = input.shape.iter().map(|extent| extent.at(&sizes));
            let is_at = |(element, extent): (usize, &Extent)| integer_at(tensor, element) == Some(extent.at(&sizes));
            tensor.dtype() == input.dtype
                && shape.eq(tensor.shape().iter().map(|&size| size as i64))
                && match &input.contents {
                    Contents::Unknown => true,
                    Contents::Fixed(fixed) => tensor == fixed,
                    Contents::Sizes(extents) => extents.iter().enumerate().all(is_at),
                }
        };
        if self.inputs.iter().all(fits) { Some(sizes) } else { None }
    }

    pub(super) fn probe(&self, sizes: &[usize]) -> Result<Probe> {
        Ok(self.lower(Lowering::new(&self.graph).probing(), sizes)?.finish_probe(&self.outputs, &[]))
    }

    pub(super) fn exact_program(&self, sizes: &[usize]) -> Result<Program> {
        Ok(self.lower(Lowering::new(&self.graph), sizes)?.finish(&self.outputs))
    }

    fn lower<'a>(&'a self, lowering: Lowering<'a>, sizes: &[usize]) -> Result<Lowering<'a>> {
        let mut lowering = lowering.narrowing(self.narrowing.as_deref());
        for input in &self.inputs {
            let shape = input.shape.iter().map(|extent| usize::try_from(extent.at(sizes)).map_err(Error::invalid));
            let shape = shape.collect::<Result<Vec<_>>>()?;
            element_count(&shape)?;
            match &input.contents {
                Contents::Unknown => lowering.opaque_input(input.value, input.dtype, &shape),
                Contents::Fixed(tensor) => lowering.input(input.value, tensor),
                Contents::Sizes(extents) => {
                    let numbers = Tensor::new(&shape, &Vec::from_iter(extents.iter().map(|extent| extent.at(sizes))))?;
                    lowering.input(input.value, &evaluate(&Prim::Convert { to: input.dtype }, &[&numbers])?);
                }
            }
        }
        for &op in &self.ops {
            match lowering.lower(op) {
                Ok(()) => {}
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::Cut) => return Err(Error::unsupported("it ends a stage").within(self.graph.describe(op))),
            }
        }
        Ok(lowering)
    }
}

fn integer_at(tensor: &Tensor, element: usize) -> Option<i64> {
    match tensor.dtype() {
        DType::I32 => Some((*tensor.values::<i32>().ok()?.get(element)?).into()),
        _ => tensor.values::<i64>().ok()?.get(element).copied(),
    }
}
