//! Pipelines of `tf.data` that a signature both builds and runs to their end.
//!
//! A dataset is a variant that describes its elements. Nothing is computed until an op such as `ReduceDataset` iterates over
//! it, and then an element at a time, on the caller's thread: prefetching and parallel calls change no answer.

use std::iter;
use std::sync::Arc;

use tenrace_host::Node;
use tenrace_ir::keys::Key;
use tenrace_ir::{Kind, Op, keys};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, element_count, ensure};

use crate::host::{accept, fixed};
use crate::lists::{rows, scalar};
use crate::{Call, HostOp, Planner, Routine};

/// How many datasets may lead up to one, which bounds the recursion of iterating over it.
const MOST_STAGES: usize = 200;

/// A tensor for each component.
type Element = Vec<Tensor>;
type Elements<'a> = Box<dyn Iterator<Item = Result<Element>> + 'a>;

struct Dataset {
    inputs: Vec<Arc<Dataset>>,
    stage: Stage,
    stages: usize,
}

enum Stage {
    One(Element),
    /// The rows of each tensor.
    Slices(Element),
    Range([i64; 3]),
    Map(Function),
    Filter(Function),
    /// A negative count takes all.
    Take(i64),
    Batch(Batching),
    Unbatch,
    Zip,
}

/// A function, and the values that it captures, which follow its own arguments.
struct Function(Arc<Routine>, Vec<Tensor>);

struct Batching {
    size: usize,
    drops_remainder: bool,
    /// For each component, its sizes, where -1 is that of the largest, and the value to pad with.
    padding: Vec<(Vec<i64>, Tensor)>,
}

pub(crate) fn prepare(planner: &mut Planner, op: Op) -> Result<Option<Box<dyn HostOp>>> {
    let (graph, node) = (planner.graph, Node { graph: planner.graph, op });
    let mut function = |key: Key<String>| {
        let name = node.get(key)?;
        planner
            .function(graph.symbols().remove(&name).ok_or_else(|| Error::invalid(format!("nothing is named @{name}")))?)
    };
    let code = match graph.kind(op) {
        Kind::TfTensorDataset => source(0, |components| Ok(Stage::One(components))),
        Kind::TfTensorSliceDataset => source(0, |components| row_count(&components).map(|_| Stage::Slices(components))),
        Kind::TfRangeDataset => source(0, |bounds| {
            let step = scalar(&bounds[2], "step")?;
            ensure!(step != 0, "step must not be 0");
            Ok(Stage::Range([scalar(&bounds[0], "start")?, scalar(&bounds[1], "stop")?, step]))
        }),
        kind @ (Kind::TfMapDataset | Kind::TfParallelMapDatasetV2) => {
            let (routine, hints) = (function(keys::F)?, usize::from(kind == Kind::TfParallelMapDatasetV2));
            source(1, move |rest| Ok(Stage::Map(Function(routine.clone(), rest[..rest.len() - hints].to_vec()))))
        }
        Kind::TfFilterDataset => {
            let routine = function(keys::PREDICATE)?;
            source(1, move |captures| Ok(Stage::Filter(Function(routine.clone(), captures))))
        }
        Kind::TfTakeDataset => source(1, |count| scalar(&count[0], "count").map(Stage::Take)),
        Kind::TfOptionsDataset | Kind::TfPrefetchDataset => source(1, |_| Ok(Stage::Take(-1))),
        Kind::TfBatchDatasetV2 | Kind::TfPaddedBatchDatasetV2 => {
            source(1, |operands| batching(&operands).map(Stage::Batch))
        }
        Kind::TfUnbatchDataset => source(1, |_| Ok(Stage::Unbatch)),
        Kind::TfZipDataset => source(graph.operands(op).len(), |_| Ok(Stage::Zip)),
        Kind::TfDatasetToSingleElement => fixed(|[dataset], call| {
            let mut found = dataset_in(&dataset)?.elements(call).take(2).collect::<Result<Vec<_>>>()?;
            ensure!(
                found.len() == 1,
                "the dataset has {}",
                if found.is_empty() { "no element" } else { "more than one element" }
            );
            Ok(found.remove(0))
        }),
        Kind::TfReduceDataset => {
            let (routine, count) = (function(keys::F)?, graph.results(op).len());
            ensure!(graph.operands(op).len() > count, "it needs an initial value for each result");
            Box::new(move |inputs: Vec<Tensor>, call: &Call| {
                let ((initial, captures), dataset) = (inputs[1..].split_at(count), dataset_in(&inputs[0])?);
                let step = |state: Vec<Tensor>, element: Result<Element>| {
                    routine.run([state, element?, captures.to_vec()].concat(), call)
                };
                dataset.elements(call).try_fold(initial.to_vec(), step)
            })
        }
        _ => return Ok(None),
    };
    accept(node, code)
}

/// An op that makes a dataset from the `count` datasets among its first operands. `stage` is given the others.
fn source(count: usize, stage: impl Fn(Vec<Tensor>) -> Result<Stage> + Send + Sync + 'static) -> Box<dyn HostOp> {
    Box::new(move |mut operands: Vec<Tensor>, _: &Call| {
        // A variable may keep the dataset after the call has ended.
        let stage = stage(operands.split_off(count).into_iter().map(Tensor::into_owned).collect())?;
        let inputs = operands.iter().map(dataset_in).collect::<Result<Vec<_>>>()?;
        let stages = 1 + inputs.iter().map(|input| input.stages).sum::<usize>();
        ensure!(stages <= MOST_STAGES, "a pipeline may have at most {MOST_STAGES} stages");
        Ok(vec![Tensor::from_handles(DType::Variant, &[], vec![Arc::new(Dataset { inputs, stage, stages })])?])
    })
}

fn dataset_in(variant: &Tensor) -> Result<Arc<Dataset>> {
    let found = if let [only] = variant.handles()? { only.clone().downcast().ok() } else { None };
    found.ok_or_else(|| Error::invalid("the operand is not a dataset"))
}

/// All the elements of the dataset in `variant` as one batch.
pub(crate) fn stacked(variant: &Tensor, call: &Call) -> Result<Element> {
    let elements = dataset_in(variant)?.elements(call).collect::<Result<Vec<_>>>()?;
    ensure!(!elements.is_empty(), "the dataset has no element");
    batch_of(&elements, &[])
}

/// The size, then for a padded batch the shapes and the values, and then whether to drop the remainder.
fn batching(operands: &[Tensor]) -> Result<Batching> {
    let [size, padding @ .., drops] = operands else { bail!("an operand is missing") };
    let (size, (shapes, values)) = (scalar(size, "batch_size")?, padding.split_at(padding.len() / 2));
    ensure!(size > 0, "batch_size must be positive, not {size}");
    let padding =
        shapes.iter().zip(values).map(|(shape, value)| Ok((shape.to_i64s()?, value.clone()))).collect::<Result<_>>()?;
    Ok(Batching { size: size as usize, drops_remainder: scalar(drops, "drop_remainder")? != 0, padding })
}

/// The size of the first axis, which all `components` must share.
fn row_count(components: &[Tensor]) -> Result<usize> {
    let counts = components.iter().map(|component| Ok(rows::split_shape(component)?.0)).collect::<Result<Vec<_>>>()?;
    ensure!(
        !counts.is_empty() && counts.iter().all(|&count| count == counts[0]),
        "the components have {counts:?} rows"
    );
    Ok(counts[0])
}

fn slices<'a>(components: Result<Element>) -> Elements<'a> {
    match components.and_then(|components| Ok((row_count(&components)?, components))) {
        Ok((count, components)) => {
            Box::new((0..count).map(move |place| components.iter().map(|it| rows::row(it, place)).collect()))
        }
        Err(error) => Box::new(iter::once(Err(error))),
    }
}

/// Stacks each component of `elements`, of which there is at least one.
fn batch_of(elements: &[Element], padding: &[(Vec<i64>, Tensor)]) -> Result<Element> {
    let component = |place: usize| {
        let mut parts = Vec::from_iter(elements.iter().filter_map(|element| element.get(place).cloned()));
        if let Some((sizes, value)) = padding.get(place) {
            parts = padded(&parts, sizes, value)?;
        }
        let (dtype, shape) = (parts[0].dtype(), parts[0].shape());
        if let Some(other) = parts.iter().find(|part| (part.dtype(), part.shape()) != (dtype, shape)) {
            bail!("elements of the shapes {shape:?} and {:?} cannot be in one batch; use padded_batch", other.shape());
        }
        rows::join(dtype, shape, &Vec::from_iter(parts.iter().map(|part| (1, Some(part)))))
    };
    (0..elements[0].len()).map(component).collect()
}

fn padded(parts: &[Tensor], sizes: &[i64], value: &Tensor) -> Result<Vec<Tensor>> {
    ensure!(
        parts.iter().all(|part| part.shape().len() == sizes.len()),
        "an element does not have the rank of {sizes:?}"
    );
    let largest = |axis: usize| parts.iter().map(|part| part.shape()[axis]).max().unwrap_or(0);
    let shape =
        Vec::from_iter(sizes.iter().enumerate().map(|(axis, &size)| usize::try_from(size).unwrap_or(largest(axis))));
    ensure!((0..shape.len()).all(|axis| largest(axis) <= shape[axis]), "an element is larger than {sizes:?}");
    element_count(&shape)?;
    let pad = |part: &Tensor| {
        let (high, none) =
            (shape.iter().zip(part.shape()).map(|(whole, own)| whole - own).collect(), vec![0; shape.len()]);
        evaluate(&Prim::Pad { low: none.clone(), high, interior: none }, &[part, value])
    };
    parts.iter().map(pad).collect()
}

impl Function {
    fn run(&self, element: Element, call: &Call) -> Result<Vec<Tensor>> {
        self.0.run([element, self.1.clone()].concat(), call)
    }

    fn holds(&self, element: &Element, call: &Call) -> Result<bool> {
        match &self.run(element.clone(), call)?[..] {
            [verdict] if verdict.shape().is_empty() => Ok(verdict.values::<bool>()?[0]),
            _ => bail!("a filter's predicate must give one bool"),
        }
    }
}

impl Dataset {
    fn elements<'a>(&'a self, call: &'a Call) -> Elements<'a> {
        let mut inputs = Vec::from_iter(self.inputs.iter().map(|input| input.elements(call)));
        let elements: Elements = match &self.stage {
            Stage::One(element) => Box::new(iter::once(Ok(element.clone()))),
            Stage::Slices(components) => slices(Ok(components.clone())),
            &Stage::Range([start, stop, step]) => {
                let numbers = iter::successors(Some(start), move |number| number.checked_add(step));
                Box::new(
                    numbers
                        .take_while(move |number| stop.cmp(number) == step.cmp(&0))
                        .map(|it| Ok(vec![Tensor::scalar(it)])),
                )
            }
            Stage::Map(function) => Box::new(inputs.remove(0).map(|element| function.run(element?, call))),
            Stage::Filter(function) => {
                let kept = |element: Element| Ok(function.holds(&element, call)?.then_some(element));
                Box::new(inputs.remove(0).filter_map(move |element| element.and_then(kept).transpose()))
            }
            &Stage::Take(count) => Box::new(inputs.remove(0).take(usize::try_from(count).unwrap_or(usize::MAX))),
            Stage::Batch(Batching { size, drops_remainder, padding }) => {
                Box::new(iter::from_fn(move || match inputs[0].by_ref().take(*size).collect::<Result<Vec<_>>>() {
                    Ok(elements) if elements.is_empty() || *drops_remainder && elements.len() < *size => None,
                    elements => Some(elements.and_then(|elements| batch_of(&elements, padding))),
                }))
            }
            Stage::Unbatch => Box::new(inputs.remove(0).flat_map(slices)),
            Stage::Zip => Box::new(iter::from_fn(move || {
                let parts: Option<Result<Vec<Element>>> = inputs.iter_mut().map(Iterator::next).collect();
                Some(parts?.map(|parts| parts.concat()))
            })),
        };
        Box::new(elements.map(|element| call.interrupt.poll().and(element)))
    }
}
