//! The first step: a program as elementwise maps, views and folds over flat, row-major values.
//!
//! Some sixty primitives become a few kinds of node, so that the later steps have few cases. Matrix products,
//! convolutions, pooling and reductions are all a fold over a map of views. Concatenation, padding and updates are all
//! parts written into one buffer. The product of `a[2, 3]` and `b[3, 4]` becomes:
//!
//! ```text
//! left     = view a as [2, 4, 3] with the strides [3, 0, 1]
//! right    = view b as [2, 4, 3] with the strides [0, 1, 4]
//! products = map mul(left, right)
//! result   = fold add over each run of 3 products
//! ```
//!
//! A node is only a description. None of the 24 products is stored, since fusion puts all four nodes in one loop nest.

mod convert;
mod convolution;
mod filter_gradient;
mod folds;
mod integer_products;
mod integers;
mod movement;
mod open;
mod weights;
mod winograd;
mod words;

use std::sync::Arc;

use tenrace_prims::open::{Extent, Layout};
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::DType;

pub use self::convert::convert;
use crate::affine::{DynamicIndex, View};
use crate::arithmetic::Products;
use crate::buffer::BufferId;
use crate::winograd::Patches;

/// The place of a node in its list, which is also the order of execution.
pub type NodeId = usize;
/// The function's body is block 0; each region of a loop or a branch is another.
pub type BlockId = usize;

pub struct Node {
    pub kind: NodeKind,
    pub dtype: DType,
    /// How many elements its value has.
    pub count: usize,
    /// In an open program, the elements that need computing. `None` for all of them, which is never wrong.
    pub layout: Option<Layout>,
    /// It is a constant, or views and maps make it of constants.
    pub is_constant: bool,
    pub block: BlockId,
    /// The node of the model that this comes from.
    pub origin: Option<Arc<str>>,
}

pub enum NodeKind {
    /// An input, a constant, or a value that a loop or a branch carries.
    Memory(BufferId),
    /// Each element is its own position.
    Iota,
    /// One int64 that follows from the sizes of the call.
    Size(Extent),
    /// An input of an open program. The caller's array is dense, and this is its copy in the node's layout.
    Spread(BufferId),
    View(NodeId, View),
    /// Reads a value in memory through a view, which may leave it where a fold pads, plus run-time indices whose
    /// `value`s are nodes of this one's size.
    Read(NodeId, View, Vec<DynamicIndex>),
    /// The bytes of a value in memory, under another type.
    Bitcast(NodeId),
    Map(Prim, Vec<NodeId>),
    Fold(Fold),
    /// The running totals of a fold, placed by a view.
    Scan(Fold, View),
    /// Winograd's points of an image in memory.
    InputTransform {
        image: NodeId,
        patches: Patches,
        channels: usize,
        energy_weights: BufferId,
        retry_flag: BufferId,
    },
    /// The image that comes from the products at Winograd's points, which are in memory. It fuses as a fold does.
    OutputTransform {
        products: NodeId,
        patches: Patches,
        channels: usize,
        retry_flag: BufferId,
    },
    /// Parts that are written in order into one buffer.
    Assemble(Vec<Part>),
    /// The `k` greatest elements of each row of a matrix in memory.
    TopK {
        scores: Shaped,
        k: usize,
    },
    /// An op on types that generated code lacks, and the shape of its result.
    Interpret(Prim, Vec<Shaped>, Vec<usize>),
    Check {
        message: String,
        ok: Shaped,
        witness: Shaped,
    },
    Loop {
        carried: Vec<BufferId>,
        initial: Vec<NodeId>,
        condition: Region,
        body: Region,
    },
    Case {
        index: NodeId,
        results: Vec<BufferId>,
        branches: Vec<Region>,
    },
}

/// Combines each run of `length` elements of `operand`.
#[derive(Clone)]
pub struct Fold {
    pub combine: Combine,
    pub operand: NodeId,
    pub length: usize,
    /// An element counts only if it is inside the tensor along each of these.
    pub padded_axes: Vec<PaddedAxis>,
    pub products: Products,
    /// In an open program, the runs that count, and the elements of a run that do.
    pub runs: Option<Layout>,
    pub terms: Option<Layout>,
}

/// An axis along which the windows that a fold reads reach outside their tensor.
#[derive(Clone)]
pub struct PaddedAxis {
    /// The node that reads the windows.
    pub windows: NodeId,
    /// Maps an element's position to its index along the axis, which must be in `0..limit`.
    pub index: View,
    pub limit: i64,
    /// The axis's stride in the tensor that is read.
    pub stride: i64,
}

/// Writes `value` to the positions that `to` and `indices` give.
#[derive(Clone)]
pub struct Part {
    pub value: NodeId,
    pub to: View,
    pub indices: Vec<DynamicIndex>,
    /// How each element combines with what is there, if it does not just replace it.
    pub scatter: Option<Combine>,
    /// In an open program, the elements of `value` that are written. No other may be.
    pub layout: Option<Layout>,
}

/// A node, with the shape that a primitive sees it in.
#[derive(Clone)]
pub struct Shaped {
    pub node: NodeId,
    pub shape: Vec<usize>,
}

pub struct Region {
    pub block: BlockId,
    pub results: Vec<NodeId>,
}

pub struct Nodes {
    pub list: Vec<Node>,
    pub blocks: usize,
    pub results: Vec<Shaped>,
    /// The layout of each result that has padding.
    pub result_layouts: Vec<Option<Layout>>,
    /// The input that holds the value of each symbol, or else the null buffer.
    pub sizes: BufferId,
}

impl Fold {
    pub fn new(combine: Combine, operand: NodeId, length: usize) -> Fold {
        Fold { combine, operand, length, padded_axes: Vec::new(), products: Products::Plain, runs: None, terms: None }
    }
}

impl Part {
    pub fn new(value: NodeId, to: View) -> Part {
        Part { value, to, indices: Vec::new(), scatter: None, layout: None }
    }
}

impl Nodes {
    /// Whether `part` of the node `whole` is a plain copy of a value of the same size.
    pub fn is_whole_copy(&self, whole: NodeId, part: &Part) -> bool {
        part.indices.is_empty() && part.to.is_identity(self[whole].count)
    }

    /// The part that writes all of a node to a buffer of its own.
    pub fn whole(&self, id: NodeId) -> Part {
        match &self[id].kind {
            NodeKind::Scan(_, to) => Part::new(id, to.clone()),
            _ => Part { layout: self[id].layout.clone(), ..Part::new(id, View::identity(self[id].count)) },
        }
    }

    /// The elements that a fold combines, if they are not all.
    pub fn layout_inside(&self, id: NodeId) -> Option<Layout> {
        let NodeKind::Fold(fold) = &self[id].kind else { return None };
        let runs = fold.runs.clone().unwrap_or(Layout::fixed(self[id].count));
        let terms = fold.terms.clone().unwrap_or(Layout::fixed(fold.length));
        Layout::of_axes([&runs, &terms]).if_open()
    }
}

impl std::ops::Index<NodeId> for Nodes {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.list[id]
    }
}
