//! Walks a program of primitives, and turns each op into nodes.

use std::sync::Arc;

use foldhash::HashMap;
use tenrace_codegen::Target;
use tenrace_ir::{Op, Value};
use tenrace_prims::open::Layout;
use tenrace_prims::{Prim, Program};
use tenrace_tensor::{DType, Result, Tensor, element_count, ensure};

use super::integers::SmallInteger;
use super::{BlockId, Node, NodeId, NodeKind, Nodes, Region, Shaped};
use crate::affine::View;
use crate::arithmetic::is_native;
use crate::buffer::{BufferId, Buffers, SIZE_BYTES, Storage};

/// With `winograd`, the convolutions that gain from it use Winograd's transforms.
pub fn convert(program: &Program, buffers: &mut Buffers, target: &Target, winograd: bool) -> Result<Nodes> {
    let mut converter = Converter {
        program,
        buffers,
        target,
        winograd,
        small_integers: HashMap::default(),
        nodes: Nodes {
            list: Vec::new(),
            blocks: 1,
            results: Vec::new(),
            result_layouts: Vec::new(),
            sizes: BufferId::NULL,
        },
        ids: HashMap::default(),
        block: 0,
        origin: None,
    };
    let graph = program.graph();
    let body = program.body();
    converter.arguments(graph.arguments(body));
    converter.region(body)?;
    converter.nodes.results = graph.yielded(body).iter().map(|&value| converter.shaped(value)).collect();
    converter.nodes.result_layouts = graph.yielded(body).iter().map(|&value| converter.layout(value)).collect();
    Ok(converter.nodes)
}

pub(super) struct Converter<'a> {
    pub(super) program: &'a Program,
    pub(super) buffers: &'a mut Buffers,
    pub(super) target: &'a Target,
    pub(super) winograd: bool,
    /// What is known of some integer nodes.
    pub(super) small_integers: HashMap<NodeId, SmallInteger>,
    pub(super) nodes: Nodes,
    /// The node of each value so far.
    pub(super) ids: HashMap<Value, NodeId>,
    /// The block and the origin that new nodes get.
    block: BlockId,
    origin: Option<Arc<str>>,
}

/// Making nodes.
impl Converter<'_> {
    pub(super) fn push(&mut self, kind: NodeKind, dtype: DType, count: usize) -> NodeId {
        // Where an operand is padding, so is the result.
        let layout = match &kind {
            NodeKind::Map(_, operands) => operands.iter().find_map(|&operand| self.nodes[operand].layout.clone()),
            _ => None,
        };
        let is_constant = match &kind {
            NodeKind::Memory(buffer) => self.buffers[*buffer].is_constant(),
            NodeKind::View(source, _) => self.nodes[*source].is_constant,
            NodeKind::Map(_, operands) => operands.iter().all(|&operand| self.nodes[operand].is_constant),
            _ => false,
        };
        let origin = self.origin.clone();
        self.nodes.list.push(Node { kind, dtype, count, layout, is_constant, block: self.block, origin });
        self.nodes.list.len() - 1
    }

    pub(super) fn dtype(&self, node: NodeId) -> DType {
        self.nodes[node].dtype
    }

    pub(super) fn count(&self, node: NodeId) -> usize {
        self.nodes[node].count
    }

    pub(super) fn constant(&mut self, tensor: Tensor) -> NodeId {
        let dtype = tensor.dtype();
        let count = tensor.len();
        let bytes = tensor.bytes().len();
        let buffer = self.buffers.add(Storage::Constant(tensor), bytes);
        self.push(NodeKind::Memory(buffer), dtype, count)
    }

    /// The tensor that `node` is, if it is a constant.
    pub(super) fn as_constant(&self, node: NodeId) -> Option<&Tensor> {
        let NodeKind::Memory(buffer) = self.nodes[node].kind else { return None };
        let Storage::Constant(tensor) = &self.buffers[buffer].storage else { return None };
        Some(tensor)
    }

    pub(super) fn view(&mut self, source: NodeId, offset: i64, shape: &[usize], strides: &[i64]) -> NodeId {
        let view = View::new(offset, shape, strides);
        if view.is_identity(self.count(source)) {
            return source;
        }
        self.push(NodeKind::View(source, view), self.dtype(source), shape.iter().product())
    }

    pub(super) fn splat(&mut self, scalar: NodeId, count: usize) -> NodeId {
        self.view(scalar, 0, &[count], &[0])
    }

    /// An elementwise op whose result has the type of its first operand.
    pub(super) fn map(&mut self, prim: Prim, operands: &[NodeId]) -> NodeId {
        self.push(NodeKind::Map(prim, operands.to_vec()), self.dtype(operands[0]), self.count(operands[0]))
    }

    pub(super) fn cast(&mut self, node: NodeId, to: DType) -> NodeId {
        if self.dtype(node) == to {
            return node;
        }
        self.push(NodeKind::Map(Prim::Convert { to }, vec![node]), to, self.count(node))
    }
}

/// Walking the program.
impl Converter<'_> {
    fn element_count(&self, value: Value) -> usize {
        self.program.shape(value).iter().product()
    }

    /// The elements of `value` that mean something, unless all do.
    pub(super) fn layout(&self, value: Value) -> Option<Layout> {
        self.program.open()?.layout(value).if_open()
    }

    /// An open program takes one more input than it has: the value of each symbol.
    fn arguments(&mut self, arguments: &[Value]) {
        let open = self.program.open();
        let (inputs, sizes) = arguments.split_at(open.map_or(arguments.len(), |open| open.inputs));
        for (index, &value) in inputs.iter().enumerate() {
            let dtype = self.program.dtype(value);
            let count = self.element_count(value);
            let buffer = self.buffers.add(Storage::Input(index), count * dtype.size());
            let layout = self.layout(value);
            let kind = if layout.is_some() { NodeKind::Spread(buffer) } else { NodeKind::Memory(buffer) };
            let node = self.push(kind, dtype, count);
            self.nodes.list[node].layout = layout;
            self.ids.insert(value, node);
        }
        let Some(open) = open else { return };
        let bytes = SIZE_BYTES * open.domain.capacities.len();
        self.nodes.sizes = self.buffers.add(Storage::Input(inputs.len()), bytes);
        for &value in sizes {
            let node = self.numbers(open.numbers(value).unwrap_or_default(), self.program.dtype(value));
            self.ids.insert(value, node);
        }
    }

    fn shaped(&self, value: Value) -> Shaped {
        Shaped { node: self.ids[&value], shape: self.program.shape(value).to_vec() }
    }

    fn bind_to_memory(&mut self, values: &[Value], buffers: &[BufferId]) {
        for (&value, &buffer) in values.iter().zip(buffers) {
            let node = self.push(NodeKind::Memory(buffer), self.program.dtype(value), self.element_count(value));
            self.ids.insert(value, node);
        }
    }

    fn region(&mut self, region: tenrace_ir::Region) -> Result<()> {
        let graph = self.program.graph();
        for op in graph.ops(region) {
            self.origin = graph.location(op);
            match self.program.prim(op) {
                None | Some(Prim::Yield) => {}
                Some(prim @ (Prim::While | Prim::Case)) => self.control_flow(op, &prim)?,
                Some(Prim::Check { message }) => {
                    let mut ok = self.shaped(graph.operands(op)[0]);
                    let mut witness = self.shaped(graph.operands(op)[1]);
                    if let Some(layout) = self.layout(graph.operands(op)[0]) {
                        // Padding may fail the test. The element at fault is then not known.
                        ok = self.all(ok.node, layout);
                        witness = ok.clone();
                    }
                    self.push(NodeKind::Check { message, ok, witness }, DType::Bool, 0);
                }
                Some(prim) => {
                    let first_new = self.nodes.list.len();
                    let node = self.value(op, prim).map_err(|error| error.within(graph.describe(op)))?;
                    if let Some(open) = self.program.open()
                        && node >= first_new
                    {
                        self.nodes.list[node].layout = open.computed_layout(graph.result(op)).if_open();
                    }
                    self.ids.insert(graph.result(op), node);
                }
            }
        }
        Ok(())
    }

    /// A loop or a branch. Each result has one buffer, which is also the argument of each region.
    fn control_flow(&mut self, op: Op, prim: &Prim) -> Result<()> {
        let graph = self.program.graph();
        let operands: Vec<NodeId> = graph.operands(op).iter().map(|value| self.ids[value]).collect();
        let mut carried = Vec::new();
        for &result in graph.results(op) {
            let count = self.element_count(result);
            carried.push(self.buffers.temporary(self.program.dtype(result), count));
        }

        let outer_block = self.block;
        let mut regions = Vec::new();
        for &region in graph.regions(op) {
            self.block = self.nodes.blocks;
            self.nodes.blocks += 1;
            self.bind_to_memory(graph.arguments(region), &carried);
            self.region(region)?;
            let results = graph.yielded(region).iter().map(|value| self.ids[value]).collect();
            regions.push(Region { block: self.block, results });
        }
        self.block = outer_block;
        self.origin = graph.location(op);

        let kind = if *prim == Prim::While {
            let body = regions.remove(1);
            let condition = regions.remove(0);
            NodeKind::Loop { carried: carried.clone(), initial: operands, condition, body }
        } else {
            NodeKind::Case { index: operands[0], results: carried.clone(), branches: regions }
        };
        self.push(kind, DType::Bool, 0);
        self.bind_to_memory(graph.results(op), &carried);
        Ok(())
    }

    /// The node for the one result of `op`.
    fn value(&mut self, op: Op, prim: Prim) -> Result<NodeId> {
        let graph = self.program.graph();
        let dtype = self.program.dtype(graph.result(op));
        let shape = self.program.shape(graph.result(op));
        let count = element_count(shape)?;
        let mut operands: Vec<Shaped> = graph.operands(op).iter().map(|&value| self.shaped(value)).collect();
        let accumulator = match prim {
            Prim::Reduce { accumulator, .. } | Prim::Dot { accumulator, .. } | Prim::Conv { accumulator, .. } => {
                accumulator
            }
            _ => dtype,
        };
        let all_native = operands
            .iter()
            .map(|x| self.dtype(x.node))
            .chain([dtype, accumulator])
            .all(|dtype| is_native(dtype, self.target));
        let open = self.program.open();
        if let Some(numbers) = open.and_then(|open| open.numbers(graph.result(op))) {
            return Ok(self.numbers(numbers, dtype));
        }
        let mut values = graph.operands(op).iter().chain(graph.results(op));
        let open = open.filter(|open| !open.is_fixed(op) || values.any(|&value| self.layout(value).is_some()));
        ensure!(open.is_none() || all_native, "generated code lacks its type, so it cannot take open sizes");
        Ok(match prim {
            Prim::Constant { value } => self.constant(value),
            Prim::TopK { k } => self.push(NodeKind::TopK { scores: operands.remove(0), k }, dtype, count),
            _ if count == 0 && dtype.is_plain() => self.constant(Tensor::zeros(dtype, shape)?),
            Prim::Reshape { .. } | Prim::Bounded { .. } => operands[0].node,
            Prim::Bitcast { .. } => self.push(NodeKind::Bitcast(operands[0].node), dtype, count),
            _ if !all_native => self.push(NodeKind::Interpret(prim, operands, shape.to_vec()), dtype, count),
            _ if graph.kind(op).info().elementwise => {
                let operands: Vec<NodeId> = operands.iter().map(|x| x.node).collect();
                match self.map_small_integer(&prim, &operands, dtype) {
                    Some(node) => node,
                    None => self.push(NodeKind::Map(prim, operands), dtype, count),
                }
            }
            Prim::Requantize { multipliers, shifts, axis, rounding } => match (&multipliers[..], &shifts[..]) {
                (&[multiplier], &[shift]) if rounding == "exact" && is_native(DType::F64, self.target) => {
                    self.requantize_exactly(operands[0].node, multiplier, shift)
                }
                _ => self.requantize(&operands[0], &multipliers, &shifts, axis),
            },
            Prim::Transpose { order } if self.is_transposed_product(graph.operands(op)[0], &order) => {
                self.transposed_product(graph.operands(op)[0], &order)?
            }
            Prim::Iota { axis, .. } => self.iota(shape, axis, dtype),
            Prim::Reduce { .. } | Prim::Scan { .. } | Prim::Window { .. } | Prim::Dot { .. } | Prim::Conv { .. } => {
                let weights = match *graph.operands(op) {
                    [left, right] => self.weights(right).map(|weights| (left, weights)),
                    _ => None,
                };
                let total = match open {
                    Some(open) => self.open_fold_op(open, op, prim, operands, weights, accumulator)?,
                    None => self.fold_op(&prim, &operands, weights, shape, accumulator)?,
                };
                self.cast(total, dtype)
            }
            _ => match open {
                Some(open) => self.open_movement(open, op, prim, operands),
                None => self.movement(prim, &operands, shape),
            },
        })
    }

    /// Whether `product` is a matrix product that is read only through a transpose which exchanges its rows and its
    /// columns. Reading it so would gather each element by itself. Constant weights stay the right factor.
    fn is_transposed_product(&self, product: Value, order: &[usize]) -> bool {
        let graph = self.program.graph();
        let Some(op) = graph.producer(product) else { return false };
        let Some(Prim::Dot { lhs_batch, lhs_contracting, accumulator, result, .. }) = self.program.prim(op) else {
            return false;
        };
        let left_axes = lhs_batch.len()..self.program.shape(graph.operands(op)[0]).len() - lhs_contracting.len();
        let innermost = order.iter().rfind(|&&axis| self.program.shape(product)[axis] > 1);
        let is_on_floats = graph.operands(op).iter().all(|&factor| self.program.dtype(factor) == DType::F32);
        innermost.is_some_and(|axis| left_axes.contains(axis))
            && is_on_floats
            && [accumulator, result] == [DType::F32; 2]
            && graph.uses(product).count() == 1
            && self.nodes[self.ids[&product]].block == self.block
            && graph.constant(graph.operands(op)[1]).is_none()
    }

    /// The product computed in the order of its transpose. The nodes that it already has are left unread.
    fn transposed_product(&mut self, product: Value, order: &[usize]) -> Result<NodeId> {
        let graph = self.program.graph();
        let op = graph.producer(product).expect("it is a product");
        let Some(Prim::Dot { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting, .. }) = self.program.prim(op)
        else {
            unreachable!("it is a product")
        };
        self.origin = graph.location(op);
        let sides: Vec<Shaped> = graph.operands(op).iter().map(|&value| self.shaped(value)).collect();
        let shape = self.program.shape(product);
        let node = self.dot(&sides, [&lhs_batch, &rhs_batch], [&lhs_contracting, &rhs_contracting], shape, order)?;
        if let Some(open) = self.program.open() {
            let runs = super::open::layout_of(open.axes(product), order.iter().copied());
            self.limit_fold(
                node,
                runs,
                super::open::terms_of_product(open, graph.operands(op), &self.program.prim(op)),
            );
        }
        Ok(node)
    }

    fn iota(&mut self, shape: &[usize], axis: usize, dtype: DType) -> NodeId {
        let counter = if shape[axis] <= i32::MAX as usize { DType::I32 } else { DType::I64 };
        let positions = self.push(NodeKind::Iota, counter, shape[axis]);
        let mut strides = vec![0; shape.len()];
        strides[axis] = 1;
        let broadcast = self.view(positions, 0, shape, &strides);
        self.cast(broadcast, dtype)
    }
}
