//! A function of core ops with static shapes: what the interpreter and the compilers take.

use std::sync::Arc;

use tenrace_ir::{Graph, Op, Region, Value};
use tenrace_tensor::DType;

use crate::Prim;
use crate::open::Open;

/// A checked function of core ops. Only the builder makes one, so back ends can trust its shapes and attributes.
#[derive(Clone)]
pub struct Program {
    pub(crate) graph: Graph,
    pub(crate) body: Region,
    pub(crate) open: Option<Arc<Open>>,
}

impl Program {
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The function's region, which ends in `func.return`.
    pub fn body(&self) -> Region {
        self.body
    }

    /// `Some` if its shapes are capacities, of which each call uses a part. Only the CPU compiler takes such a program.
    pub fn open(&self) -> Option<&Open> {
        self.open.as_deref()
    }

    /// `None` for `func.return`.
    pub fn prim(&self, op: Op) -> Option<Prim> {
        Prim::of(&self.graph, op)
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.graph.ty(value).dtype().expect("a core value is a tensor")
    }

    pub fn shape(&self, value: Value) -> &[usize] {
        self.graph.ty(value).dims().expect("a core value has a static shape")
    }
}
