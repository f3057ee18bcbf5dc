//! The ops of an open program that must know how much of their operands a call uses.
//!
//! Every value has the strides of its capacity, so most ops are the same nodes as ever, and merely skip the padding.
//! Three kinds would let padding reach an answer:
//!
//! - a fold, which must leave out the terms that are padding;
//! - an op that counts from the end of an open axis, such as a concatenation, whose offsets are run-time values;
//! - an op that clamps an index, which must clamp it to the extent and not to the capacity.

use tenrace_ir::{Op, Value};
use tenrace_prims::open::{Axis, Extent, Layout, Open, Product};
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, Result, Tensor, element_count, ensure};

use super::convert::Converter;
use super::movement::position;
use super::weights::Weights;
use super::{NodeId, NodeKind, Part, Shaped};
use crate::affine::{DynamicIndex, View, row_major};

/// The layout of some of `axes`, in the order of `places`.
pub(super) fn layout_of(axes: &[Axis], places: impl IntoIterator<Item = usize>) -> Layout {
    Layout::of_axes(places.into_iter().map(|place| &axes[place].layout))
}

/// The terms of each sum in the matrix product `dot` of `factors`.
pub(super) fn terms_of_product(open: &Open, factors: &[Value], dot: &Option<Prim>) -> Layout {
    let Some(Prim::Dot { lhs_contracting, rhs_contracting, .. }) = dot else { unreachable!("it is a product") };
    let pairs = lhs_contracting.iter().zip(rhs_contracting);
    Layout::of_axes(pairs.map(|(&left, &right)| surer(&open.axes(factors[0])[left], &open.axes(factors[1])[right])))
}

/// The layout of two axes that meet element by element.
fn surer<'a>(a: &'a Axis, b: &'a Axis) -> &'a Layout {
    if a.is_guess { &b.layout } else { &a.layout }
}

fn extent_of(axis: &Axis) -> Extent {
    axis.layout.prefix().expect("an axis that is indexed has one factor")
}

/// Sizes as values.
impl Converter<'_> {
    fn size(&mut self, extent: &Extent, dtype: DType) -> NodeId {
        let node = self.push(NodeKind::Size(extent.clone()), DType::I64, 1);
        self.cast(node, dtype)
    }

    /// The vector that has these `products` as its elements.
    pub(super) fn numbers(&mut self, products: &[Product], dtype: DType) -> NodeId {
        let mut parts = Vec::new();
        for (place, product) in products.iter().enumerate() {
            let mut number = self.size(&product[0], DType::I64);
            for factor in &product[1..] {
                let factor = self.size(factor, DType::I64);
                number = self.map(Prim::Mul, &[number, factor]);
            }
            parts.push(Part::new(self.cast(number, dtype), View::new(place as i64, &[1], &[1])));
        }
        if let [only] = &parts[..] { only.value } else { self.push(NodeKind::Assemble(parts), dtype, products.len()) }
    }

    /// `prim(x, extent)` for each element of the integers `x`.
    fn with_size(&mut self, prim: Prim, x: NodeId, extent: &Extent) -> NodeId {
        let size = self.size(extent, self.dtype(x));
        let size = self.splat(size, self.count(x));
        self.map(prim, &[x, size])
    }

    /// Indices in a type that holds every size, and none greater than `last`.
    fn at_most(&mut self, indices: NodeId, last: &Extent) -> NodeId {
        let wide = if self.dtype(indices) == DType::U64 { indices } else { self.cast(indices, DType::I64) };
        self.with_size(Prim::Min, wide, last)
    }
}

/// Folds.
impl Converter<'_> {
    /// Says which `runs` of the fold `id` count, and which `terms` of each.
    pub(super) fn limit_fold(&mut self, id: NodeId, runs: Layout, terms: Layout) {
        let node = &mut self.nodes.list[id];
        let runs = runs.if_open();
        let fold = match &mut node.kind {
            NodeKind::Scan(fold, _) => fold,
            NodeKind::Fold(fold) => {
                node.layout = runs.clone();
                fold
            }
            _ => unreachable!("it is a fold"),
        };
        fold.runs = runs;
        fold.terms = terms.if_open();
    }

    /// A transposed convolution is a part for each phase. Where the batch is open, each leaves out its padding.
    fn limit_phases(&mut self, whole: NodeId, axes: &[Axis]) {
        let batch = axes[0].computed_layout();
        let NodeKind::Assemble(mut parts) = std::mem::replace(&mut self.nodes.list[whole].kind, NodeKind::Iota) else {
            unreachable!("it is a transposed convolution")
        };
        for part in &mut parts {
            let per_example = Layout::fixed(self.count(part.value) / batch.capacity());
            part.layout = Layout::of_axes([&batch, &per_example]).if_open();
            self.nodes.list[part.value].layout = part.layout.clone();
        }
        self.nodes.list[whole].kind = NodeKind::Assemble(parts);
    }

    /// Whether all the bools of `x` in `layout` are true.
    pub(super) fn all(&mut self, x: NodeId, layout: Layout) -> Shaped {
        let node = self.fold(Combine::And, x, 1, Vec::new());
        self.limit_fold(node, Layout::default(), layout);
        Shaped { node, shape: Vec::new() }
    }

    /// As [`Converter::fold_op`], for an op with an open operand.
    pub(super) fn open_fold_op(
        &mut self,
        open: &Open,
        op: Op,
        mut prim: Prim,
        mut operands: Vec<Shaped>,
        weights: Option<(Value, Weights)>,
        accumulator: DType,
    ) -> Result<NodeId> {
        let graph = self.program.graph();
        let result = graph.result(op);
        let x = open.axes(graph.operands(op)[0]);
        let mut runs = open.computed_layout(result);
        let terms = match &prim {
            Prim::Reduce { axes, .. } => layout_of(x, axes.iter().copied()),
            Prim::Scan { axis, .. } => {
                let computed = open.axes(result).iter().map(Axis::computed_layout);
                let others = Vec::from_iter(computed.enumerate().filter(|(other, _)| other != axis));
                runs = Layout::of_axes(others.iter().map(|(_, layout)| layout));
                x[*axis].layout.clone()
            }
            Prim::Dot { .. } => terms_of_product(open, graph.operands(op), &Some(prim.clone())),
            _ => {
                operands[0] = self.pad_open_axes(&operands[0], x, &mut prim)?;
                Layout::default()
            }
        };
        let first_new = self.nodes.list.len();
        let total = self.fold_op(&prim, &operands, weights, self.program.shape(result), accumulator)?;
        if matches!(self.nodes[total].kind, NodeKind::Assemble(_)) {
            self.limit_phases(total, open.axes(result));
            return Ok(total);
        }
        let is_fold = |&id: &NodeId| matches!(self.nodes[id].kind, NodeKind::Fold(_) | NodeKind::Scan(..));
        let Some(fold) = (first_new..self.nodes.list.len()).find(is_fold) else { return Ok(total) };
        self.limit_fold(fold, runs.clone(), terms);
        // A sum of narrow integers is followed by maps of its own.
        for node in self.nodes.list[fold..].iter_mut().filter(|node| matches!(node.kind, NodeKind::Map(..))) {
            node.layout = runs.clone().if_open();
        }
        Ok(total)
    }

    /// Takes the padding of the open axes from the window or the convolution `prim`, and puts it in memory. A guard
    /// could not leave it out, since it ends at a run-time place. The holes of a transposed convolution go with it.
    fn pad_open_axes(&mut self, x: &Shaped, axes: &[Axis], prim: &mut Prim) -> Result<Shaped> {
        let mut low = vec![0; axes.len()];
        let mut high = vec![0; axes.len()];
        let mut spacing = vec![1; axes.len()];
        let mut combine = Combine::Add;
        for axis in (0..axes.len()).filter(|&axis| axes[axis].layout.is_open()) {
            match prim {
                Prim::Window { combine: own, low: below, high: above, .. } => {
                    combine = *own;
                    low[axis] = std::mem::take(&mut below[axis]);
                    high[axis] = std::mem::take(&mut above[axis]);
                }
                Prim::Conv { low: below, high: above, input_dilations, .. } if axis > 0 => {
                    spacing[axis] = std::mem::replace(&mut input_dilations[axis - 1], 1);
                    low[axis] = std::mem::take(&mut below[axis - 1]) as usize;
                    high[axis] = above[axis - 1].max(0) as usize;
                }
                _ => {}
            }
        }
        if low.iter().chain(&high).all(|&amount| amount == 0) && spacing.iter().all(|&distance| distance == 1) {
            return Ok(x.clone());
        }
        ensure!(axes.iter().all(|axis| !axis.is_guess), "it slides windows over a broadcast of open size");
        let mut padded = Vec::new();
        for (axis, Axis { layout, .. }) in axes.iter().enumerate() {
            let added = low[axis] + high[axis];
            if added == 0 && spacing[axis] == 1 {
                padded.push(layout.clone());
                continue;
            }
            let capacity = (layout.capacity() - 1) * spacing[axis] + 1 + added;
            let extent = extent_of(&axes[axis]).offset(-1).times(spacing[axis] as i64).offset(1 + added as i64);
            padded.push(Layout::single(capacity, extent));
        }
        let shape = Vec::from_iter(padded.iter().map(Layout::capacity));
        element_count(&shape)?;
        let filler = self.constant(combine.identity(self.dtype(x.node))?);
        let to = row_major(&shape);
        let strides = Vec::from_iter(to.iter().zip(spacing).map(|(stride, distance)| stride * distance as i64));
        let inside = View::new(position(&low, &to), &x.shape, &strides);
        let part = Part { layout: layout_of(axes, 0..axes.len()).if_open(), ..Part::new(x.node, inside) };
        Ok(Shaped { node: self.over_filler(filler, Layout::of_axes(&padded), part), shape })
    }
}

/// Movement.
impl Converter<'_> {
    /// A value of `layout` that is `filler` wherever `part` does not write.
    fn over_filler(&mut self, filler: NodeId, layout: Layout, part: Part) -> NodeId {
        let count = layout.capacity();
        let filled = self.splat(filler, count);
        self.nodes.list[filled].layout = layout.if_open();
        let parts = vec![Part::new(filled, View::identity(count)), part];
        self.push(NodeKind::Assemble(parts), self.dtype(filler), count)
    }

    /// As [`Converter::movement`], for an op with an open operand or result.
    pub(super) fn open_movement(&mut self, open: &Open, op: Op, prim: Prim, mut operands: Vec<Shaped>) -> NodeId {
        let graph = self.program.graph();
        let result = graph.result(op);
        let shape = self.program.shape(result);
        let axes_of = |place: usize| open.axes(graph.operands(op)[place]);
        let mut part_layout = None;
        match &prim {
            Prim::Slice { steps, .. } if !open.is_fixed(op) => {
                return self.slice_from(&operands[0], open.starts(op), steps, shape);
            }
            Prim::Concatenate { axis } => {
                let parts = Vec::from_iter((0..operands.len()).map(axes_of));
                return self.concatenate(&operands, &parts, *axis, open.axes(result));
            }
            Prim::Pad { low, interior, .. } => {
                let to = row_major(shape);
                let strides = Vec::from_iter(to.iter().zip(interior).map(|(stride, &gap)| stride * (gap as i64 + 1)));
                let inside = View::new(position(low, &to), &operands[0].shape, &strides);
                let layout = written_layout(axes_of(0), open.axes(result));
                let part = Part { layout, ..Part::new(operands[0].node, inside) };
                return self.over_filler(operands[1].node, open.computed_layout(result), part);
            }
            Prim::Gather { axis } if axes_of(0)[*axis].layout.is_open() => {
                operands[1].node = self.places_at_capacity(operands[1].node, &axes_of(0)[*axis].layout);
            }
            Prim::DynamicSlice { .. } => self.clamp_starts(&mut operands[1..], axes_of(0), shape),
            Prim::DynamicUpdateSlice => {
                let update_shape = operands[1].shape.clone();
                self.clamp_starts(&mut operands[2..], axes_of(0), &update_shape);
                part_layout = written_layout(axes_of(1), open.axes(result));
            }
            Prim::Scatter { .. } => {
                let rows = surer(&axes_of(1)[0], &axes_of(2)[0]);
                let row = Vec::from_iter(open.axes(result)[1..].iter().map(Axis::computed_layout));
                part_layout = Layout::of_axes([rows].into_iter().chain(&row)).if_open();
            }
            _ => {}
        }
        let first_new = self.nodes.list.len();
        let node = self.movement(prim, &operands, shape);
        if let NodeKind::Assemble(parts) = &mut self.nodes.list[node].kind
            && node >= first_new
        {
            parts[1].layout = part_layout;
        }
        node
    }

    /// A slice that starts at run-time places, as the last element of an open axis does.
    fn slice_from(&mut self, x: &Shaped, starts: &[Extent], steps: &[i64], shape: &[usize]) -> NodeId {
        let from = row_major(&x.shape);
        let mut offset = 0;
        let mut strides = vec![0; shape.len()];
        let mut indices = Vec::new();
        for (axis, (start, &step)) in starts.iter().zip(steps).enumerate() {
            if start.is_fixed() {
                offset += start.constant * from[axis];
                strides[axis] = step * from[axis];
                continue;
            }
            let counts = self.push(NodeKind::Iota, DType::I64, shape[axis]);
            let step = self.constant(Tensor::scalar(step));
            let step = self.splat(step, shape[axis]);
            let distances = self.map(Prim::Mul, &[counts, step]);
            let places = self.with_size(Prim::Add, distances, start);
            let along_axis = Vec::from_iter((0..shape.len()).map(|other| i64::from(other == axis)));
            let value = self.view(places, 0, shape, &along_axis);
            indices.push(DynamicIndex { value, stride: from[axis], last: x.shape[axis] as i64 - 1 });
        }
        let read = NodeKind::Read(x.node, View::new(offset, shape, &strides), indices);
        self.push(read, self.dtype(x.node), shape.iter().product())
    }

    /// Each part starts where the call's elements of the one before end.
    fn concatenate(&mut self, operands: &[Shaped], part_axes: &[&[Axis]], along: usize, whole: &[Axis]) -> NodeId {
        let shape = Vec::from_iter(whole.iter().map(|axis| axis.layout.capacity()));
        let to = row_major(&shape);
        let mut parts = Vec::new();
        let mut start = Extent::fixed(0);
        let mut start_at_capacity = 0;
        for (operand, axes) in operands.iter().zip(part_axes) {
            let mut part = Part::new(operand.node, View::new(start_at_capacity * to[along], &operand.shape, &to));
            if !start.is_fixed() {
                let value = self.size(&start, DType::I64);
                let value = self.splat(value, self.count(operand.node));
                part.to = View::new(0, &operand.shape, &to);
                part.indices.push(DynamicIndex { value, stride: to[along], last: start_at_capacity });
            }
            parts.push(Part { layout: written_layout(axes, whole), ..part });
            start = start.plus(&extent_of(&axes[along]));
            start_at_capacity += operand.shape[along] as i64;
        }
        self.push(NodeKind::Assemble(parts), self.dtype(operands[0].node), shape.iter().product())
    }

    /// Where the elements that `indices` count lie along an axis of `layout`. With 3 of 8 columns in use, the index 4
    /// is the second element of the second row, which lies at 9.
    fn places_at_capacity(&mut self, indices: NodeId, layout: &Layout) -> NodeId {
        let Some((outermost, inner)) = layout.factors().split_first() else { return indices };
        let mut rest = self.at_most(indices, &Extent::fixed(layout.capacity() as i64));
        if !inner.is_empty() {
            rest = self.with_size(Prim::Max, rest, &Extent::fixed(0));
            let product = Vec::from_iter(layout.factors().iter().map(|factor| factor.extent.clone()));
            let count = self.numbers(&[product], self.dtype(rest));
            let last = self.with_size(Prim::Sub, count, &Extent::fixed(1));
            let last = self.splat(last, self.count(rest));
            rest = self.map(Prim::Min, &[rest, last]);
        }
        let mut digits = Vec::new();
        for factor in inner.iter().rev() {
            digits.push((self.with_size(Prim::Rem, rest, &factor.extent), factor.capacity));
            rest = self.with_size(Prim::Div, rest, &factor.extent);
        }
        let mut place = self.with_size(Prim::Min, rest, &outermost.extent.offset(-1));
        for (digit, capacity) in digits.into_iter().rev() {
            let row = self.with_size(Prim::Mul, place, &Extent::fixed(capacity as i64));
            place = self.map(Prim::Add, &[row, digit]);
        }
        place
    }

    /// Keeps a window of the shape `part` inside what the call uses of `whole`.
    fn clamp_starts(&mut self, starts: &mut [Shaped], whole: &[Axis], part: &[usize]) {
        for ((start, axis), &size) in starts.iter_mut().zip(whole).zip(part) {
            if axis.layout.is_open() && size < axis.layout.capacity() {
                start.node = self.at_most(start.node, &extent_of(axis).offset(-(size as i64)));
            }
        }
    }
}

/// The elements of `part` to write into `whole`. Along an axis that they share, those that `whole` must have computed.
fn written_layout(part: &[Axis], whole: &[Axis]) -> Option<Layout> {
    let along = |(own, other): (&Axis, &Axis)| {
        if own.layout.capacity() == other.layout.capacity() { other.computed_layout() } else { own.layout.clone() }
    };
    Layout::of_axes(&Vec::from_iter(part.iter().zip(whole).map(along))).if_open()
}
