//! Walks all the probes in step, checks that they are one program, and infers the axes of each value.
//!
//! This is shape inference once more, on layouts in place of numbers. Only what an op brings in by itself is fitted to
//! the probes: the shape of an input or a broadcast, the bounds of a slice, the value of a constant.

use std::collections::HashMap;

use tenrace_ir::{Graph, Op, Region, Value};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use super::probes::Probes;
use super::{Axis, Domain, Extent, Factor, Layout, Open};
use crate::Prim;
use crate::builder::MOST_SIZES;

const DIFFERENT_OPS: &str = "it takes different ops for different sizes";
const NO_FIT: &str = "a size in it is not a sum or a product of the open sizes";
const MERGED: &str = "it indexes an axis into which several open axes were merged";
/// A float32 holds every integer up to this.
const EXACT_IN_FLOAT: f64 = 16_777_216.0;

pub(super) fn infer(probes: &Probes) -> Result<Open> {
    let first = &probes.probes[0];
    let arguments = first.program.graph().arguments(first.program.body()).len();
    let capacities = probes.capacities().to_vec();
    let open = Open {
        domain: Domain { floors: probes.middle().to_vec(), capacities, constraints: Vec::new() },
        inputs: arguments - first.size_arguments.len(),
        axes: HashMap::new(),
        numbers: HashMap::new(),
        starts: HashMap::new(),
    };
    let mut walker = Walker { probes, open, twins: HashMap::new() };
    walker.function()?;
    Ok(walker.open)
}

struct Walker<'a> {
    probes: &'a Probes,
    open: Open,
    /// For each value of the first probe, the value in its place in every probe.
    twins: HashMap<Value, Vec<Value>>,
}

fn known(layout: Layout) -> Axis {
    Axis { layout, is_guess: false }
}

/// The size of an axis that is indexed. Its elements must be a prefix of its capacity.
fn extent_of(axis: &Axis) -> Result<Extent> {
    axis.layout.prefix().ok_or_else(|| Error::unsupported(MERGED))
}

/// The axis along which two values meet element by element.
fn meet(a: &Axis, b: &Axis) -> Result<Axis> {
    let (chosen, other) = if a.is_guess { (b, a) } else { (a, b) };
    ensure!(other.is_guess || other.layout == chosen.layout, "its operands have their open axes in different places");
    Ok(chosen.clone())
}

fn meet_all(a: &[Axis], b: &[Axis]) -> Result<Vec<Axis>> {
    a.iter().zip(b).map(|(a, b)| meet(a, b)).collect()
}

/// The primitive without the attributes that may differ between probes.
fn without_sizes(mut prim: Prim) -> Prim {
    match &mut prim {
        Prim::Reshape { shape } | Prim::Broadcast { shape } | Prim::DynamicSlice { shape } => shape.clear(),
        Prim::Iota { shape, .. } => shape.clear(),
        Prim::Slice { starts, shape, .. } => {
            starts.clear();
            shape.clear();
        }
        Prim::Pad { high, .. } => high.clear(),
        Prim::Check { message } => message.clear(),
        Prim::Constant { value } => *value = Tensor::scalar(false),
        _ => {}
    }
    prim
}

/// The walk.
impl<'a> Walker<'a> {
    fn graph(&self, probe: usize) -> &'a Graph {
        self.probes.probes[probe].program.graph()
    }

    /// What `get` finds in each probe, of which it is given the graph and its own item of `items`.
    fn in_each<T: Copy, U>(&self, items: &[T], get: impl Fn(&'a Graph, T) -> U) -> Vec<U> {
        items.iter().enumerate().map(|(probe, &item)| get(self.graph(probe), item)).collect()
    }

    /// Notes that the values at each place of the `lists`, one list from each probe, are twins.
    fn pair(&mut self, lists: &[&[Value]]) -> Result<()> {
        ensure!(lists.iter().all(|list| list.len() == lists[0].len()), "{DIFFERENT_OPS}");
        for (place, &value) in lists[0].iter().enumerate() {
            self.twins.insert(value, lists.iter().map(|list| list[place]).collect());
        }
        Ok(())
    }

    /// Gives `value` its axes, which must agree with its shape in every probe.
    fn define(&mut self, value: Value, axes: Vec<Axis>) -> Result<()> {
        for ((probe, sizes), &twin) in self.probes.probes.iter().zip(&self.probes.sizes).zip(&self.twins[&value]) {
            let predicted = axes.iter().map(|axis| axis.layout.count_at(sizes));
            ensure!(predicted.eq(probe.program.shape(twin).iter().copied()), "{NO_FIT}");
        }
        self.open.axes.insert(value, axes);
        Ok(())
    }

    fn function(&mut self) -> Result<()> {
        let bodies: Vec<Region> = self.probes.probes.iter().map(|probe| probe.program.body()).collect();
        self.pair(&self.in_each(&bodies, Graph::arguments))?;
        for (place, &argument) in self.graph(0).arguments(bodies[0]).iter().enumerate() {
            let axes = (0..self.shape(argument).len()).map(|axis| self.fitted_prefix(argument, axis));
            let axes = axes.collect::<Result<_>>()?;
            self.define(argument, axes)?;
            if let Some(number) = place.checked_sub(self.open.inputs) {
                let values = Vec::from_iter(self.probes.probes.iter().map(|probe| &probe.size_arguments[number]));
                self.fit_numbers(argument, &values)?;
            }
        }
        self.region(&bodies).map(drop)
    }

    /// Gives the axes of what the region yields.
    fn region(&mut self, regions: &[Region]) -> Result<Vec<Vec<Axis>>> {
        let lists = self.in_each(regions, |graph, region| Vec::from_iter(graph.ops(region)));
        for (place, &op) in lists[0].iter().enumerate() {
            // Each list ends in a terminator, so a shorter one has differed already.
            let ops: Vec<Op> = lists.iter().map(|list| list[place]).collect();
            self.op(&ops).map_err(|error| error.within(self.graph(0).describe(op)))?;
        }
        Ok(self.graph(0).yielded(regions[0]).iter().map(|value| self.open.axes[value].clone()).collect())
    }

    fn op(&mut self, ops: &[Op]) -> Result<()> {
        let graph = self.graph(0);
        let prims = self.in_each(ops, Prim::of);
        let skeleton = prims[0].clone().map(without_sizes);
        for (probe, (&op, prim)) in ops.iter().zip(&prims).enumerate().skip(1) {
            let expected = graph.operands(ops[0]).iter().map(|operand| self.twins[operand][probe]);
            let has_same_operands = expected.eq(self.graph(probe).operands(op).iter().copied());
            let has_same_regions = self.graph(probe).regions(op).len() == graph.regions(ops[0]).len();
            let is_same = has_same_operands && has_same_regions && prim.clone().map(without_sizes) == skeleton;
            ensure!(is_same, "{DIFFERENT_OPS}");
        }
        self.pair(&self.in_each(ops, Graph::results))?;

        let operands = Vec::from_iter(graph.operands(ops[0]).iter().map(|value| self.open.axes[value].clone()));
        let prims = Vec::from_iter(prims.into_iter().flatten());
        let results = match prims.first() {
            None | Some(Prim::Yield | Prim::Check { .. }) => Vec::new(),
            Some(Prim::While) => self.while_loop(ops, operands)?,
            Some(Prim::Case) => self.branches(ops)?,
            Some(_) => vec![self.result_axes(ops[0], &prims, &operands)?],
        };
        for (&result, axes) in graph.results(ops[0]).iter().zip(results) {
            self.define(result, axes)?;
        }
        Ok(())
    }

    /// What a loop carries keeps the layout that it starts with.
    fn while_loop(&mut self, ops: &[Op], mut carried: Vec<Vec<Axis>>) -> Result<Vec<Vec<Axis>>> {
        for axis in carried.iter_mut().flatten() {
            axis.is_guess = false;
        }
        let mut yielded = Vec::new();
        for number in 0..2 {
            let regions = self.in_each(ops, |graph, op| graph.regions(op)[number]);
            self.pair(&self.in_each(&regions, Graph::arguments))?;
            for (&argument, axes) in self.graph(0).arguments(regions[0]).iter().zip(&carried) {
                self.define(argument, axes.clone())?;
            }
            yielded = self.region(&regions)?;
        }
        carried.iter().zip(&yielded).map(|(initial, next)| meet_all(initial, next)).collect()
    }

    fn branches(&mut self, ops: &[Op]) -> Result<Vec<Vec<Axis>>> {
        let mut results: Option<Vec<Vec<Axis>>> = None;
        for number in 0..self.graph(0).regions(ops[0]).len() {
            let yielded = self.region(&self.in_each(ops, |graph, op| graph.regions(op)[number]))?;
            results = Some(match results {
                Some(earlier) => earlier.iter().zip(&yielded).map(|(a, b)| meet_all(a, b)).collect::<Result<_>>()?,
                None => yielded,
            });
        }
        Ok(results.unwrap_or_default())
    }
}

/// Fitting to the probes.
impl Walker<'_> {
    fn shape(&self, value: Value) -> &[usize] {
        self.probes.probes[0].program.shape(value)
    }

    /// The size of an axis of `value` in each probe.
    fn sizes(&self, value: Value, axis: usize) -> Vec<i64> {
        let twins = self.probes.probes.iter().zip(&self.twins[&value]);
        twins.map(|(probe, &twin)| probe.program.shape(twin).get(axis).map_or(0, |&size| size as i64)).collect()
    }

    fn require_not_negative(&mut self, extent: Extent) {
        self.open.domain.constraints.push(extent);
    }

    fn factor(&mut self, extent: Extent) -> Result<Factor> {
        ensure!(extent.is_monotone(), "an axis of it shrinks as an open size grows");
        let capacity = usize::try_from(extent.at(self.probes.capacities())).map_err(|_| Error::unsupported(NO_FIT))?;
        if !extent.is_fixed() {
            self.require_not_negative(extent.offset(-1));
        }
        Ok(Factor { capacity, extent })
    }

    /// An axis whose elements are the first `extent` of its capacity.
    fn prefix(&mut self, extent: Extent) -> Result<Axis> {
        let Factor { capacity, extent } = self.factor(extent)?;
        Ok(known(Layout::single(capacity, extent)))
    }

    fn fit(&self, values: &[i64]) -> Result<Extent> {
        self.probes.fit_extent(values).ok_or_else(|| Error::unsupported(NO_FIT))
    }

    fn fitted_prefix(&mut self, value: Value, axis: usize) -> Result<Axis> {
        self.prefix(self.fit(&self.sizes(value, axis))?)
    }

    /// An axis along which `value` only repeats.
    fn fitted_repetition(&mut self, value: Value, axis: usize) -> Result<Axis> {
        let product = self.probes.fit_product(&self.sizes(value, axis)).ok_or_else(|| Error::unsupported(NO_FIT))?;
        // `12 n` may be twelve runs of `n` as well as `n` runs of twelve.
        let is_multiple = |extent: &Extent| !extent.is_fixed() && extent.terms.iter().all(|&(_, slope)| slope > 1);
        let is_guess = product.len() > 1 || is_multiple(&product[0]);
        let mut layout = Layout::default();
        for extent in product {
            layout.push(self.factor(extent)?);
        }
        Ok(Axis { layout, is_guess })
    }

    /// Notes the elements of `value` as functions of the symbols. `tensors` has its elements in each probe.
    fn fit_numbers(&mut self, value: Value, tensors: &[&Tensor]) -> Result<()> {
        let is_alike = |tensor: &&Tensor| tensor.dtype() == tensors[0].dtype() && tensor.shape() == tensors[0].shape();
        let is_small = tensors[0].len() <= MOST_SIZES;
        ensure!(is_small && tensors.iter().all(is_alike), "it needs a table of its own for each size");
        let numbers = tensors.iter().map(|tensor| whole_numbers(tensor)).collect::<Option<Vec<_>>>();
        let numbers = numbers.ok_or_else(|| Error::unsupported(NO_FIT))?;
        let mut products = Vec::new();
        for element in 0..tensors[0].len() {
            let values = Vec::from_iter(numbers.iter().map(|numbers| numbers[element]));
            products.push(self.probes.fit_product(&values).ok_or_else(|| Error::unsupported(NO_FIT))?);
        }
        self.open.numbers.insert(value, products);
        Ok(())
    }

    fn constant(&mut self, result: Value, prims: &[Prim]) -> Result<Vec<Axis>> {
        let tensors =
            prims.iter().filter_map(|prim| if let Prim::Constant { value } = prim { Some(value) } else { None });
        let tensors = Vec::from_iter(tensors);
        // Weights are known by their address, so that they need not be read.
        let is_same = |tensor: &&Tensor| {
            let is_shared = tensor.dtype().is_plain() && std::ptr::eq(tensor.bytes(), tensors[0].bytes());
            is_shared || *tensor == tensors[0]
        };
        if !tensors.iter().all(is_same) {
            self.fit_numbers(result, &tensors)?;
        }
        Ok(tensors[0].shape().iter().map(|&size| known(Layout::fixed(size))).collect())
    }
}

/// The elements of a tensor of integers, or of float32 that holds them exactly.
pub(super) fn whole_numbers(tensor: &Tensor) -> Option<Vec<i64>> {
    if matches!(tensor.dtype(), DType::I32 | DType::I64 | DType::U32 | DType::U64) {
        return tensor.to_i64s().ok();
    }
    let whole = |&x: &f32| if x.fract() == 0.0 && f64::from(x.abs()) < EXACT_IN_FLOAT { Some(x as i64) } else { None };
    tensor.values::<f32>().ok()?.iter().map(whole).collect()
}

/// The rule of each primitive.
impl Walker<'_> {
    /// `prims` has the op's primitive in each probe.
    fn result_axes(&mut self, op: Op, prims: &[Prim], operands: &[Vec<Axis>]) -> Result<Vec<Axis>> {
        let result = self.graph(0).result(op);
        let shape = self.shape(result).to_vec();
        let each_axis = 0..shape.len();
        let x = operands.first().map_or(&[][..], Vec::as_slice);
        let is_fixed = |axis: &Axis| !axis.layout.is_open();
        Ok(match &prims[0] {
            Prim::Constant { .. } => self.constant(result, prims)?,
            Prim::Iota { axis: counted, .. } => {
                let fitted = |axis| {
                    if axis == *counted {
                        self.fitted_prefix(result, axis)
                    } else {
                        self.fitted_repetition(result, axis)
                    }
                };
                each_axis.map(fitted).collect::<Result<_>>()?
            }
            prim if prim.is_elementwise() => operands.iter().try_fold(x.to_vec(), |all, next| meet_all(&all, next))?,
            Prim::Requantize { .. } => x.to_vec(),
            Prim::Bitcast { .. } if x.len() == shape.len() => x.to_vec(),
            Prim::Reshape { .. } => reshaped(x, &shape)?,
            Prim::Transpose { order } => order.iter().map(|&axis| x[axis].clone()).collect(),
            Prim::Broadcast { .. } => {
                let kept_or_fitted = |axis: usize| match x[axis].layout.capacity() {
                    1 => self.fitted_repetition(result, axis),
                    _ => Ok(x[axis].clone()),
                };
                each_axis.map(kept_or_fitted).collect::<Result<_>>()?
            }
            Prim::Slice { steps, .. } => self.slice(op, prims, steps, x)?,
            Prim::Pad { low, interior, .. } => {
                let pad = |axis: usize| self.pad(op, axis, &x[axis], low[axis], interior[axis]);
                each_axis.map(pad).collect::<Result<_>>()?
            }
            Prim::Concatenate { axis } => self.concatenate(operands, *axis)?,
            Prim::DynamicSlice { .. } => {
                each_axis.map(|axis| self.window_on(op, result, axis, &x[axis])).collect::<Result<_>>()?
            }
            Prim::DynamicUpdateSlice => {
                let update = self.graph(0).operands(op)[1];
                let mut axes = Vec::new();
                for axis in each_axis {
                    let window = self.window_on(op, update, axis, &x[axis])?;
                    let met = meet(&window, &operands[1][axis])?;
                    axes.push(if window == x[axis] { met } else { known(x[axis].layout.clone()) });
                }
                axes
            }
            Prim::Gather { axis } => [&x[..*axis], &operands[1], &x[axis + 1..]].concat(),
            Prim::Scatter { .. } => {
                meet(&operands[1][0], &operands[2][0])?;
                [vec![self.prefix(extent_of(&x[0])?)?], meet_all(&x[1..], &operands[2][1..])?].concat()
            }
            Prim::Reduce { axes, .. } => without(x, &[axes]),
            Prim::Scan { axis, .. } => {
                let mut axes = x.to_vec();
                axes[*axis].is_guess = false;
                axes
            }
            Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, .. } => {
                let y = &operands[1];
                for (&left, &right) in lhs_contracting.iter().zip(rhs_contracting) {
                    meet(&x[left], &y[right])?;
                }
                let batch = lhs_batch.iter().zip(rhs_batch).map(|(&left, &right)| meet(&x[left], &y[right]));
                let batch = batch.collect::<Result<_>>()?;
                [batch, without(x, &[lhs_batch, lhs_contracting]), without(y, &[rhs_batch, rhs_contracting])].concat()
            }
            Prim::Window { sizes, strides, low, high, .. } => {
                let slide = |axis: usize| match (sizes[axis], strides[axis], low[axis], high[axis]) {
                    (1, 1, 0, 0) => Ok(x[axis].clone()),
                    _ => self.slide(result, axis, &x[axis], 1, strides[axis]),
                };
                each_axis.map(slide).collect::<Result<_>>()?
            }
            Prim::Conv { strides, input_dilations, low, .. } => {
                let channels = shape.len() - 1;
                ensure!(operands[1].iter().all(is_fixed) && is_fixed(&x[channels]), "its filter has an open size");
                let mut axes = vec![x[0].clone()];
                for axis in 1..channels {
                    ensure!(low[axis - 1] >= 0 || is_fixed(&x[axis]), "it crops an open axis");
                    axes.push(self.slide(result, axis, &x[axis], input_dilations[axis - 1], strides[axis - 1])?);
                }
                axes.push(known(Layout::fixed(shape[channels])));
                axes
            }
            Prim::Bitcast { .. } if x.iter().all(is_fixed) => {
                shape.iter().map(|&size| known(Layout::fixed(size))).collect()
            }
            other => bail!("{} cannot take open sizes", other.kind().name()),
        })
    }

    /// Whether an axis of `value` has, in every probe, the size of that axis of the op's first operand.
    fn is_whole(&self, op: Op, value: Value, axis: usize) -> bool {
        self.sizes(value, axis) == self.sizes(self.graph(0).operands(op)[0], axis)
    }

    fn slice(&mut self, op: Op, prims: &[Prim], steps: &[i64], x: &[Axis]) -> Result<Vec<Axis>> {
        let result = self.graph(0).result(op);
        let mut axes = Vec::new();
        let mut starts = Vec::new();
        for (axis, &step) in steps.iter().enumerate() {
            let start_in = |prim: &Prim| if let Prim::Slice { starts, .. } = prim { starts[axis] as i64 } else { 0 };
            let first = self.fit(&Vec::from_iter(prims.iter().map(start_in)))?;
            if step == 1 && self.is_whole(op, result, axis) {
                axes.push(x[axis].clone());
            } else {
                let taken = self.fitted_prefix(result, axis)?;
                let steps_taken = extent_of(&taken)?.offset(-1);
                let last = first.plus(&steps_taken.times(step));
                for index in [&first, &last] {
                    self.require_not_negative(index.clone());
                    self.require_not_negative(extent_of(&x[axis])?.minus(index).offset(-1));
                }
                axes.push(taken);
            }
            starts.push(first);
        }
        self.open.starts.insert(op, starts);
        Ok(axes)
    }

    fn pad(&mut self, op: Op, axis: usize, x: &Axis, low: usize, interior: usize) -> Result<Axis> {
        let result = self.graph(0).result(op);
        if self.is_whole(op, result, axis) {
            return Ok(x.clone());
        }
        let padded = self.fitted_prefix(result, axis)?;
        ensure!(padded.layout.capacity() > x.layout.capacity(), "it pads an axis that fills its capacity");
        let last = extent_of(x)?.offset(-1).times(interior as i64 + 1).offset(low as i64);
        self.require_not_negative(extent_of(&padded)?.minus(&last).offset(-1));
        Ok(padded)
    }

    fn concatenate(&mut self, parts: &[Vec<Axis>], along: usize) -> Result<Vec<Axis>> {
        let mut axes = parts[0].clone();
        let mut total = Extent::fixed(0);
        for part in parts {
            total = total.plus(&extent_of(&part[along])?);
            for axis in (0..axes.len()).filter(|&axis| axis != along) {
                axes[axis] = meet(&axes[axis], &part[axis])?;
            }
        }
        axes[along] = self.prefix(total)?;
        Ok(axes)
    }

    /// The axis of `window`, which lies at a run-time place in the op's first operand. It is whole, or else fixed.
    fn window_on(&mut self, op: Op, window: Value, axis: usize, whole: &Axis) -> Result<Axis> {
        if self.is_whole(op, window, axis) {
            return Ok(whole.clone());
        }
        let size = self.fit(&self.sizes(window, axis))?;
        let has_room = size.constant < whole.layout.capacity() as i64;
        ensure!(size.is_fixed() && has_room, "it moves a part of an open size to a computed place");
        self.require_not_negative(extent_of(whole)?.minus(&size));
        self.prefix(size)
    }

    /// The outputs of windows that slide along the axis `input`, whose elements lie `dilation` apart. The padding is the same in all probes, so the count of
    /// outputs is linear only if the input grows by whole strides.
    fn slide(&mut self, result: Value, axis: usize, input: &Axis, dilation: usize, stride: usize) -> Result<Axis> {
        let output = self.fitted_prefix(result, axis)?;
        let spare = extent_of(input)?.times(dilation as i64).minus(&extent_of(&output)?.times(stride as i64));
        ensure!(spare.is_fixed(), "its stride does not divide the steps by which an open size changes");
        Ok(output)
    }
}

/// `axes` without those at the places in `lists`.
fn without(axes: &[Axis], lists: &[&Vec<usize>]) -> Vec<Axis> {
    let is_kept = |place: &usize| lists.iter().all(|list| !list.contains(place));
    (0..axes.len()).filter(is_kept).map(|place| axes[place].clone()).collect()
}

/// A reshape moves nothing, so the result has the operand's layout. A guess stays one if its axis is left alone.
fn reshaped(x: &[Axis], shape: &[usize]) -> Result<Vec<Axis>> {
    let Some(layouts) = Layout::of_axes(x.iter().map(|axis| &axis.layout)).split(shape) else {
        bail!("it splits an open axis");
    };
    let mut guesses = Vec::new();
    let mut outside = 1;
    for axis in x {
        if axis.is_guess {
            guesses.push((outside, &axis.layout));
        }
        outside *= axis.layout.capacity();
    }
    let mut axes = Vec::new();
    let mut outside = 1;
    for layout in layouts {
        let is_guess = guesses.contains(&(outside, &layout));
        outside *= layout.capacity();
        axes.push(Axis { layout, is_guess });
    }
    Ok(axes)
}
