//! Loops, branches, tensor lists and TensorArrays inside one program.
//!
//! These ops lower only where shapes allow: carried shapes stay as they are, and a list has a known length and elements
//! of one shape. Otherwise they stop with [`Stop::Cut`], and the runtime runs them itself.
//!
//! An op in a region that is given wrong operands cuts too, since that is an error only if the region runs. Any other
//! error is passed on: a mistake in building a loop must not pass for a loop that cannot be built.

mod arrays;
mod branches;
mod counters;
mod hoist;
mod lists;
mod loops;
mod trips;
mod variables;
mod written;

use std::collections::{HashMap, HashSet};

use tenrace_ir::{Graph, Kind, Op, Region, Value, keys};
use tenrace_tensor::DType;

use self::hoist::Hoister;
use self::lists::List;
pub use self::variables::{Contents, is_variable_op};
use crate::{Lowering, Result, Stop};

/// The most ops that one program may lower inside regions. A loop's body is lowered more than once, so the work
/// multiplies with nesting.
const MOST_NESTED_OPS: usize = 1 << 17;
/// The deepest that loops and branches nest in one program, which is within what the builder takes.
const DEEPEST_NESTING: usize = 60;

/// Whether [`Lowering::lower`] can take `op` for some shapes, though no rule covers it.
pub fn may_lower(graph: &Graph, op: Op) -> bool {
    use Kind::*;
    let (operands, regions) = (graph.operands(op).len(), graph.regions(op).len());
    let holds_numbers = |key| graph.get(op, key).is_some_and(DType::is_plain);
    match graph.kind(op) {
        TfWhileRegion => regions == 2,
        TfIfRegion => operands == 1 && regions == 2,
        TfCaseRegion => operands == 1 && regions > 0,
        TfTensorListReserve => holds_numbers(keys::ELEMENT_DTYPE),
        TfTensorArrayV3 => holds_numbers(keys::DTYPE),
        TfTensorListFromTensor | TfTensorListGetItem | TfTensorListSetItem | TfTensorListStack => true,
        TfTensorListGather | TfTensorListLength | TfTensorListElementShape => true,
        TfTensorArrayReadV3 | TfTensorArrayWriteV3 | TfTensorArraySizeV3 => true,
        TfTensorArrayScatterV3 | TfTensorArrayGatherV3 => true,
        _ => false,
    }
}

/// What stands for a value of the source graph.
#[derive(Clone, PartialEq)]
pub(crate) enum Item {
    Tensor(Value),
    List(List),
    /// The handle of a TensorArray or a variable: its place in [`Handles::arrays`].
    Array(usize),
}

/// The lists and TensorArrays of a program in the making.
#[derive(Default)]
pub(crate) struct Handles {
    pub bound: HashMap<Value, Item>,
    /// What each TensorArray and variable holds at this point of the program.
    arrays: Vec<List>,
    nested_ops: usize,
    /// The handles of the variables that outlive the program; `None` where variables are the runtime's.
    pub declared: Option<HashSet<Value>>,
    /// The innermost op in a region that has stopped a loop or a branch from being lowered.
    culprit: Option<(Op, Stop)>,
}

/// How many core values an item can consist of.
const PARTS: usize = 3;

impl Item {
    fn parts(&self) -> [Option<Value>; PARTS] {
        match self {
            Item::Tensor(value) => [Some(*value), None, None],
            Item::List(list) => [list.buffer, list.uses, list.written],
            Item::Array(_) => [None; PARTS],
        }
    }

    fn with_parts(&self, parts: &[Option<Value>]) -> Item {
        match self {
            Item::Tensor(value) => Item::Tensor(parts[0].unwrap_or(*value)),
            Item::List(list) => {
                Item::List(List { buffer: parts[0], uses: parts[1], written: parts[2], ..list.clone() })
            }
            Item::Array(_) => self.clone(),
        }
    }

    /// Whether the two differ in nothing but their parts.
    fn is_like(&self, other: &Item) -> bool {
        self.with_parts(&other.parts()) == *other && other.with_parts(&self.parts()) == *self
    }
}

/// The parts of all `items`, [`PARTS`] of each.
fn flatten(items: &[Item]) -> Vec<Option<Value>> {
    items.iter().flat_map(Item::parts).collect()
}

fn rebuild(like: &[Item], parts: &[Option<Value>]) -> Vec<Item> {
    like.iter().zip(parts.chunks(PARTS)).map(|(item, parts)| item.with_parts(parts)).collect()
}

/// Cuts unless `condition` holds.
fn require(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(Stop::Cut) }
}

impl Lowering<'_> {
    /// Whether `source` is a list or TensorArray that exists only inside the program, and so cannot be a result.
    pub fn is_internal(&self, source: Value) -> bool {
        self.handles.bound.contains_key(&source)
    }

    /// After a loop or a branch has been cut: the op inside it that was at fault, if one was, and why.
    pub fn take_culprit(&mut self) -> Option<(Op, Stop)> {
        self.handles.culprit.take()
    }

    /// Lowers an op for which [`may_lower`] holds.
    pub(crate) fn lower_control(&mut self, op: Op) -> Result<()> {
        let (source, depth) = (self.cx.source, self.cx.builder.depth());
        let before = (!source.regions(op).is_empty()).then(|| self.handles.arrays.clone());
        let outcome = self.control_results(op).and_then(|items| {
            let declared = source.results(op).iter().map(|&result| source.ty(result).dtype());
            require(declared.zip(&items).all(|(declared, item)| declared.is_none_or(|it| it == self.dtype_of(item))))?;
            self.bind(source.results(op), items)
        });
        while self.cx.builder.depth() > depth {
            self.cx.builder.discard_region();
        }
        if let Some(arrays) = before.filter(|_| outcome.is_err()) {
            self.handles.arrays = arrays;
        }
        outcome
    }

    fn control_results(&mut self, op: Op) -> Result<Vec<Item>> {
        let source = self.cx.source;
        self.cx.builder.locate(source.location(op));
        require(source.regions(op).is_empty() || self.cx.builder.depth() < DEEPEST_NESTING)?;
        let operands = self.items(source.operands(op))?;
        let stand_in = self.cx.scalar(0, DType::I32)?;
        let values = operands.iter().map(|item| if let Item::Tensor(value) = item { *value } else { stand_in });
        self.cx.begin(op, values.collect());
        match source.kind(op) {
            Kind::TfWhileRegion => self.lower_loop(op, operands),
            Kind::TfIfRegion | Kind::TfCaseRegion => self.lower_branches(op, &operands[0]),
            _ if source.is_tensor_array_op(op) => self.cx.array_op(&operands, &mut self.handles.arrays),
            _ => Ok(vec![self.cx.list_op(&operands)?]),
        }
    }

    /// Cuts unless `a` and `b` differ in nothing but the values of their parts, as a loop or a branch needs.
    fn require_alike(&self, a: &[Item], b: &[Item]) -> Result<()> {
        require(a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_like(b)))?;
        let type_of = |part: Option<Value>| part.map(|value| (self.cx.dtype(value), self.cx.shape(value)));
        require(flatten(a).into_iter().map(type_of).eq(flatten(b).into_iter().map(type_of)))
    }

    fn dtype_of(&self, item: &Item) -> DType {
        match item {
            Item::Tensor(value) => self.cx.dtype(*value),
            Item::List(_) => DType::Variant,
            Item::Array(_) => DType::Resource,
        }
    }

    fn items(&mut self, sources: &[Value]) -> Result<Vec<Item>> {
        let item =
            |&source| self.handles.bound.get(&source).cloned().or_else(|| self.lowered(source).map(Item::Tensor));
        sources.iter().map(item).collect::<Option<_>>().ok_or(Stop::Cut)
    }

    fn bind(&mut self, sources: &[Value], items: Vec<Item>) -> Result<()> {
        require(sources.len() == items.len())?;
        for (&source, item) in sources.iter().zip(items) {
            match item {
                Item::Tensor(value) => drop(self.bound.insert(source, value)),
                handle => drop(self.handles.bound.insert(source, handle)),
            }
        }
        Ok(())
    }

    /// `items`, then what the TensorArrays hold: all that a region can read and change.
    fn with_arrays(&self, mut items: Vec<Item>) -> Vec<Item> {
        items.extend(self.handles.arrays.iter().cloned().map(Item::List));
        items
    }

    /// The inverse of [`Lowering::with_arrays`], which sets what the TensorArrays hold.
    fn without_arrays(&mut self, mut state: Vec<Item>) -> Vec<Item> {
        let held = state.split_off(state.len() - self.handles.arrays.len());
        for (array, item) in self.handles.arrays.iter_mut().zip(held) {
            if let Item::List(list) = item {
                *array = list;
            }
        }
        state
    }

    /// Lowers the ops of `region` where the builder stands. Takes and gives items [with arrays](Self::with_arrays).
    fn lower_region(&mut self, region: Region, state: Vec<Item>, mut hoister: Option<Hoister>) -> Result<Vec<Item>> {
        let (source, arrays) = (self.cx.source, self.handles.arrays.len());
        let arguments = self.without_arrays(state);
        self.bind(source.arguments(region), arguments)?;
        for op in source.ops(region).filter(|&op| !source.kind(op).info().terminator) {
            self.handles.nested_ops += 1;
            require(self.handles.nested_ops <= MOST_NESTED_OPS)?;
            if let Err(stop) = self.lower(op) {
                self.handles.culprit.get_or_insert_with(|| (op, stop.clone()));
                // A loop or a branch has cut already for the ops in its own regions.
                return Err(if source.regions(op).is_empty() { Stop::Cut } else { stop });
            }
            let Some(hoister) = &mut hoister else { continue };
            hoister.catch_up(&mut self.cx)?;
            for result in source.results(op) {
                self.bound.entry(*result).and_modify(|value| *value = hoister.replacement(*value));
            }
        }
        self.cx.builder.locate(source.location(source.owner(region)));
        let yielded = self.items(source.yielded(region))?;
        require(yielded.iter().all(|item| !matches!(item, Item::Array(place) if *place >= arrays)))?;
        self.handles.arrays.truncate(arrays);
        Ok(self.with_arrays(yielded))
    }

    /// Gives each list of `items` that has no buffer yet one of zeros, if its counterpart in `written` has a buffer.
    /// Returns whether any list got one.
    fn learn_shapes(&mut self, items: &mut [Item], written: &[Item]) -> Result<bool> {
        let mut learnt = false;
        for pair in items.iter_mut().zip(written) {
            if let (Item::List(list @ List { buffer: None, .. }), Item::List(List { buffer: Some(like), .. })) = pair
                && !list.is_variable()
            {
                list.buffer = Some(self.cx.zeros(list.dtype, self.cx.shape(*like))?);
                learnt = true;
            }
        }
        Ok(learnt)
    }
}
