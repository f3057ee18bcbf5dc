//! Writes a fused group as a loop nest.
//!
//! Nodes have no shapes, so the loops are found from the views. A nest starts as one parallel loop over its results,
//! and one reduction loop if it has a fold. The position that those count is passed down through the group's views.
//! Whenever it is not linear on the other side of one, a loop is split and the nest is written again. So a nest ends
//! with the fewest loops that make every address linear. For `x[6, 4] + bias[4]`:
//!
//! ```text
//! first try                                     second try
//! for k in 0..24:                               for i in 0..6:
//!     y[k] = x[k] + bias[k % 4]  (not linear)       for j in 0..4:
//!                                                       y[4 i + j] = x[4 i + j] + bias[j]
//! ```
//!
//! Where no split helps, as for a reshape from `[6, 4]` to `[8, 3]` between two transposes, the caller is told which
//! node to put in memory first.

use foldhash::HashMap;
use tenrace_prims::open::Layout;
use tenrace_tensor::{DType, Tensor};

use super::fuse::SharedMember;
use super::{Address, ExprId, Guard, Nest, OpenLoop, Store, Term};
use crate::affine::{Affine, DynamicIndex, Obstacle, View};
use crate::buffer::{BufferId, Buffers, Storage};
use crate::nodes::{Fold, NodeId, NodeKind, Nodes, Part};

/// What one nest is to write.
pub struct Request {
    pub part: Part,
    pub buffer: BufferId,
    pub fold: Option<NodeId>,
    /// Members that go to buffers of their own.
    pub shared: Vec<(SharedMember, BufferId)>,
}

impl Request {
    /// Whether the nest writes its fold as it is, to a buffer of its own. A scan always does, through its own view.
    pub fn is_fold_alone(&self, nodes: &Nodes) -> bool {
        let node = &nodes[self.part.value];
        self.fold == Some(self.part.value)
            && (matches!(node.kind, NodeKind::Scan(..)) || self.part.to.is_identity(node.count))
    }

    pub fn fold_kind<'a>(&self, nodes: &'a Nodes) -> Option<&'a NodeKind> {
        self.fold.map(|id| &nodes[id].kind)
    }
}

pub struct Built {
    pub nest: Nest,
    /// The nodes that the nest computes, in no order.
    pub members: Vec<NodeId>,
}

/// No splitting of loops helps: this node must be in memory first.
pub struct NeedsMemory(pub NodeId);

/// Why one try at a nest ended.
enum Failure {
    /// If the loop cannot be split, `culprit` must go to memory.
    Split {
        dim: usize,
        inner: usize,
        culprit: NodeId,
    },
    NeedsMemory(NodeId),
}

/// `in_memory` gives the buffers of the nodes that earlier steps have written.
pub fn build(
    nodes: &Nodes,
    buffers: &Buffers,
    in_memory: &dyn Fn(NodeId) -> Option<BufferId>,
    request: &Request,
) -> Result<Built, NeedsMemory> {
    let mut loops = first_loops(nodes, request);
    let value = &nodes[request.part.value];
    let fills_buffer = buffers[request.buffer].bytes == value.count * value.dtype.size();
    loops.may_overrun = loops.is_open() && fills_buffer && nodes.is_whole_copy(request.part.value, &request.part);
    loop {
        let mut builder = Builder { nodes, buffers, in_memory, nest: loops.clone(), known: HashMap::default() };
        match builder.write(request) {
            Ok(()) => {
                let members = builder.known.into_keys().map(|(id, _)| id).filter(|&id| in_memory(id).is_none());
                return Ok(Built { nest: builder.nest, members: members.collect() });
            }
            Err(Failure::NeedsMemory(id)) => return Err(NeedsMemory(id)),
            Err(Failure::Split { dim, inner, culprit }) => {
                // The loops of an output transform are fixed.
                if let Some(fold) = request.fold
                    && matches!(nodes[fold].kind, NodeKind::OutputTransform { .. })
                {
                    return Err(NeedsMemory(fold));
                }
                if !loops.split(dim, inner) {
                    // What surrounds a fold is the first suspect.
                    let fold = request.fold.filter(|_| !request.is_fold_alone(nodes));
                    return Err(NeedsMemory(fold.unwrap_or(culprit)));
                }
            }
        }
    }
}

/// One loop for the results and one for the terms of a fold, or one for each factor where those have padding.
fn first_loops(nodes: &Nodes, request: &Request) -> Nest {
    let count = nodes[request.part.value].count;
    let results = loops_over(count, &request.part.layout);
    let (parallel, reduction) = match request.fold_kind(nodes) {
        Some(NodeKind::Fold(fold)) => (results, loops_over(fold.length, &fold.terms)),
        Some(NodeKind::Scan(fold, _)) => {
            (loops_over(count / fold.length, &fold.runs), loops_over(fold.length, &fold.terms))
        }
        Some(NodeKind::OutputTransform { patches, channels, .. }) => {
            return Nest::new(vec![patches.batch, patches.output[0], patches.output[1], *channels], 4);
        }
        _ => (results, Vec::new()),
    };
    let count_of_parallel = parallel.len();
    let (extents, open) = parallel.into_iter().chain(reduction).unzip();
    Nest { open, ..Nest::new(extents, count_of_parallel) }
}

fn loops_over(count: usize, layout: &Option<Layout>) -> Vec<(usize, Option<OpenLoop>)> {
    let Some(layout) = layout else { return vec![(count, None)] };
    assert_eq!(layout.capacity(), count, "a layout has another size than its value");
    layout.factors().iter().map(|factor| (factor.capacity, OpenLoop::over(&factor.extent))).collect()
}

/// One try at a nest, whose loops are given.
struct Builder<'a> {
    nodes: &'a Nodes,
    buffers: &'a Buffers,
    in_memory: &'a dyn Fn(NodeId) -> Option<BufferId>,
    nest: Nest,
    /// The expression for a node at a position, so that each is computed once.
    known: HashMap<(NodeId, Affine), ExprId>,
}

impl Builder<'_> {
    /// The position that the parallel loops count through, or all loops for a value that is `in_reduction`.
    fn counted_position(&self, in_reduction: bool) -> Affine {
        let mut at = Affine::counting(if in_reduction { &self.nest.extents } else { self.nest.parallel_extents() });
        at.strides.resize(self.nest.extents.len(), 0);
        at
    }

    /// `at` on the other side of `view`. If that cannot be linear, `culprit` must go to memory.
    fn through(&self, view: &View, at: &Affine, culprit: NodeId) -> Result<Affine, Failure> {
        view.apply(at, &self.nest.extents).map_err(|obstacle| match obstacle {
            Obstacle::Split { dim, inner } => Failure::Split { dim, inner, culprit },
            Obstacle::NotLinear => Failure::NeedsMemory(culprit),
        })
    }

    /// The views that no copy can replace, the destination's and the fold's, come first, so that they choose the loops.
    fn write(&mut self, request: &Request) -> Result<(), Failure> {
        let part = &request.part;
        let is_scan = matches!(request.fold_kind(self.nodes), Some(NodeKind::Scan(..)));
        let at = self.counted_position(is_scan);
        // Where a fold's loops do not fit the destination, the fold goes to memory, and leaves the loops free.
        let destination = self.through(&part.to, &at, request.fold.unwrap_or(part.value))?;
        if let Some(fold) = request.fold {
            let total = match self.total(fold) {
                // A fold's own views fit its own loops, so what surrounds it is the first suspect.
                Err(Failure::NeedsMemory(_)) if !request.is_fold_alone(self.nodes) => Err(Failure::NeedsMemory(fold)),
                other => other,
            }?;
            self.known.insert((fold, at.clone()), total);
        }
        let value = self.expr(part.value, &at)?;
        let to = Address { buffer: request.buffer, at: destination, indices: self.indices(&part.indices, &at)? };
        self.nest.stores.push(Store { value, to, in_reduction: is_scan, scatter: part.scatter });

        for &(SharedMember { node, in_reduction }, buffer) in &request.shared {
            let at = self.counted_position(in_reduction);
            let value = self.expr(node, &at)?;
            self.nest.stores.push(Store { value, to: Address::direct(buffer, at), in_reduction, scatter: None });
        }
        Ok(())
    }

    /// The expression for the group's fold.
    fn total(&mut self, id: NodeId) -> Result<ExprId, Failure> {
        let node = &self.nodes[id];
        let term = match &node.kind {
            NodeKind::Fold(fold) | NodeKind::Scan(fold, _) => self.reduction(id, fold)?,
            NodeKind::OutputTransform { .. } => Term::Argument,
            _ => unreachable!("not a fold"),
        };
        Ok(self.nest.push(node.dtype, term))
    }

    fn reduction(&mut self, id: NodeId, fold: &Fold) -> Result<Term, Failure> {
        let at = self.counted_position(true);
        let mut axis_indices = Vec::new();
        for axis in &fold.padded_axes {
            axis_indices.push(self.through(&axis.index, &at, id)?);
        }
        self.nest.products = fold.products;
        let operand = self.expr(fold.operand, &at)?;
        for (axis, index) in fold.padded_axes.iter().zip(axis_indices) {
            let load = self.expr(axis.windows, &at)?;
            self.nest.guards.push(Guard { at: index, limit: axis.limit, load, stride: axis.stride });
        }
        Ok(Term::Reduction(fold.combine, operand))
    }

    /// The same indices, with expressions for their nodes.
    fn indices(&mut self, indices: &[DynamicIndex], at: &Affine) -> Result<Vec<DynamicIndex>, Failure> {
        indices.iter().map(|index| Ok(DynamicIndex { value: self.expr(index.value, at)?, ..*index })).collect()
    }

    fn load(&self, buffer: BufferId, dtype: DType, at: &Affine) -> Term {
        match &self.buffers[buffer].storage {
            Storage::Constant(tensor) if tensor.len() == 1 && tensor.dtype() == dtype && !dtype.is_complex() => {
                Term::Constant(bits(tensor))
            }
            _ => Term::Load(Address::direct(buffer, at.clone())),
        }
    }

    /// The expression for the element of the node `id` at the position `at`.
    fn expr(&mut self, id: NodeId, at: &Affine) -> Result<ExprId, Failure> {
        if let Some(&known) = self.known.get(&(id, at.clone())) {
            return Ok(known);
        }
        let node = &self.nodes[id];
        let term = match ((self.in_memory)(id), &node.kind) {
            (Some(buffer), _) => self.load(buffer, node.dtype, at),
            (None, NodeKind::Iota) => Term::Iota(at.clone()),
            (None, NodeKind::Size(extent)) => Term::Size(extent.clone()),
            (None, NodeKind::View(source, view)) => return self.expr(*source, &self.through(view, at, id)?),
            (None, NodeKind::Map(prim, operands)) => {
                let operands = operands.iter().map(|&operand| self.expr(operand, at)).collect::<Result<_, _>>()?;
                Term::Map(prim.clone(), operands)
            }
            (None, NodeKind::Read(source, view, indices)) => {
                let buffer = (self.in_memory)(*source).ok_or(Failure::NeedsMemory(*source))?;
                Term::Load(Address { buffer, at: self.through(view, at, id)?, indices: self.indices(indices, at)? })
            }
            _ => unreachable!("fusion stores what a nest cannot compute"),
        };
        let expr = self.nest.push(node.dtype, term);
        self.known.insert((id, at.clone()), expr);
        Ok(expr)
    }
}

/// The one element of `scalar`, as [`Term::Constant`] holds it.
fn bits(scalar: &Tensor) -> i64 {
    let float = || scalar.to_f64s().map_or(0.0, |values| values[0]);
    match scalar.dtype() {
        DType::F64 => float().to_bits() as i64,
        DType::F32 => scalar.values::<f32>().map_or(0, |values| values[0].to_bits().into()),
        DType::F16 | DType::BF16 => (float() as f32).to_bits().into(),
        _ => scalar.to_i64s().map_or(0, |values| values[0]),
    }
}
