//! Builds programs. Each op is checked, then folded, simplified or merged with its twin where it can be.

mod fold;
mod parts;
mod regions;
mod simplify;

use std::sync::Arc;

use foldhash::HashMap;
use tenrace_ir::{Attrs, Graph, Kind, NewOp, Op, Place, Region, Source, Type, Value};
use tenrace_tensor::{DType, Result, bail, element_count, ensure};

use crate::infer::{Operand, infer};
use crate::{Prim, Program};
pub use regions::{Block, Suspended};

/// The most elements of a constant that is taken for a list of sizes.
pub(crate) const MOST_SIZES: usize = 16;

/// Makes a [`Program`]. In one, no op but a loop or branch has an empty operand, and only a constant an empty result.
#[derive(Clone)]
pub struct Builder {
    graph: Graph,
    function: Op,
    /// The open regions, the function's own first.
    scopes: Vec<Scope>,
    /// The stand-in owners of regions, which `finish` removes.
    holders: Vec<Op>,
    location: Option<Arc<str>>,
    is_probing: bool,
}

#[derive(Clone)]
struct Scope {
    region: Region,
    /// The value of each op asked for in this region.
    results: HashMap<(Prim, Vec<Value>), Value>,
}

impl Default for Builder {
    fn default() -> Builder {
        let mut graph = Graph::default();
        let function = graph.add_function("main", &[]);
        let scopes = vec![Scope { region: graph.body(function), results: HashMap::default() }];
        Builder { graph, function, scopes, holders: Vec::new(), location: None, is_probing: false }
    }
}

impl Builder {
    pub fn new() -> Builder {
        Builder::default()
    }

    /// A builder for the [probes](crate::open) of an open program. They must all have the same ops, so it folds and
    /// merges nothing that it could only for some sizes.
    pub fn probing() -> Builder {
        Builder { is_probing: true, ..Builder::default() }
    }

    pub fn is_probing(&self) -> bool {
        self.is_probing
    }

    /// The ops so far, dead ones included.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn shape(&self, value: Value) -> &[usize] {
        self.graph.ty(value).dims().expect("a core value has a static shape")
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.graph.ty(value).dtype().expect("a core value is a tensor")
    }

    /// Names the node that the next ops come from.
    pub fn locate(&mut self, location: Option<Arc<str>>) {
        self.location = location;
    }

    pub fn location(&self) -> Option<Arc<str>> {
        self.location.clone()
    }

    /// The program's next argument. `shape` must be one that a tensor can have.
    pub fn argument(&mut self, dtype: DType, shape: &[usize]) -> Value {
        assert!(element_count(shape).is_ok(), "no tensor has the shape {shape:?}");
        self.graph.add_argument(self.scopes[0].region, Type::ranked(dtype, shape))
    }

    /// Adds an op with one result and no regions, and returns that result or a value equal to it.
    pub fn apply(&mut self, prim: Prim, operands: &[Value]) -> Result<Value> {
        self.ensure_visible(operands)?;
        let types: Vec<_> = operands.iter().map(|&x| Operand { dtype: self.dtype(x), shape: self.shape(x) }).collect();
        let (dtype, shape) = infer(&prim, &types)?;
        if let Prim::Constant { value } = prim {
            return Ok(self.constant(value));
        }
        if let Some(twin) = self.find(&prim, operands) {
            return Ok(twin);
        }
        // Even a constant is summed over the replicas.
        let is_local = !matches!(prim, Prim::AllReduce { .. }) || shape.contains(&0);
        if is_local && let Some(folded) = self.fold(&prim, operands, dtype, &shape)? {
            return Ok(folded);
        }
        let op = self.insert(prim.clone(), operands, vec![Type::ranked(dtype, &shape)]);
        let simpler = simplify::replacement(self, op)?;
        Ok(self.remember(prim, operands, simpler.unwrap_or(self.graph.result(op))))
    }

    /// [`Builder::apply`] for an op as rules spell it.
    pub fn apply_parts(&mut self, kind: Kind, attrs: &Attrs, operands: &[Value]) -> Result<Value> {
        let Some(prim) = Prim::from_parts(kind, attrs) else {
            bail!("{} is not a core op, or has an attribute that is negative or of the wrong type", kind.name());
        };
        self.apply(prim, operands)
    }

    /// Adds a `core.check`, unless `ok` is known to hold. `message` is the whole error, so it should name the node.
    pub fn check(&mut self, ok: Value, witness: Value, message: &str) -> Result<()> {
        self.ensure_visible(&[ok, witness])?;
        ensure!(self.dtype(ok) == DType::Bool, "a check needs a bool condition, not {}", self.dtype(ok));
        ensure!(self.shape(ok) == self.shape(witness), "the witness of a check needs the shape of its condition");
        let known = self.splat_value(ok).or_else(|| self.known(ok));
        if known.is_none_or(|ok| ok.bytes().contains(&0)) {
            self.insert(Prim::Check { message: message.to_owned() }, &[ok, witness], Vec::new());
        }
        Ok(())
    }

    /// The program that returns `results`, without the ops that neither they nor a check need. It keeps every
    /// argument. No result may come from inside a region.
    pub fn finish(mut self, results: &[Value]) -> Program {
        self.scopes.truncate(1);
        self.ensure_visible(results).expect("the results belong to the function's own region");
        let (mut graph, body) = (self.graph, self.scopes[0].region);
        graph.finish_function(self.function, results);
        self.holders.iter().rev().for_each(|&holder| graph.erase(holder));
        for op in graph.walk(body).into_iter().rev() {
            if !graph.results(op).iter().any(|&result| graph.is_used(result)) && !has_effect(&graph, op) {
                graph.erase(op);
            }
        }
        Program { graph, body, open: None }
    }

    /// The region that ops go to.
    pub fn region(&self) -> Region {
        self.scopes[self.scopes.len() - 1].region
    }

    fn ensure_visible(&self, values: &[Value]) -> Result<()> {
        for &value in values {
            let home = match self.graph.source(value) {
                Source::Argument(region, _) => Some(region),
                Source::Result(op, _) => self.graph.parent(op),
            };
            ensure!(self.scopes.iter().any(|scope| Some(scope.region) == home), "a value is used outside its region");
        }
        Ok(())
    }

    fn insert(&mut self, prim: Prim, operands: &[Value], results: Vec<Type>) -> Op {
        let (kind, attrs) = prim.into_parts();
        let new = NewOp { attrs, ..NewOp::new(kind, operands, results) };
        self.graph.insert(Place::End(self.region()), new.at(self.location.clone()))
    }

    fn find(&self, prim: &Prim, operands: &[Value]) -> Option<Value> {
        if self.is_probing && may_hold_sizes(prim) {
            return None;
        }
        let key = key(prim.clone(), operands);
        self.scopes.iter().find_map(|scope| scope.results.get(&key).copied())
    }

    fn remember(&mut self, prim: Prim, operands: &[Value], result: Value) -> Value {
        let innermost = self.scopes.len() - 1;
        self.scopes[innermost].results.insert(key(prim, operands), result);
        result
    }
}

/// Whether two such ops may be equal for some sizes alone.
fn may_hold_sizes(prim: &Prim) -> bool {
    match prim {
        Prim::Constant { value } => value.len() <= MOST_SIZES,
        Prim::Iota { .. } | Prim::Reshape { .. } | Prim::Broadcast { .. } | Prim::Pad { .. } => true,
        Prim::Slice { .. } | Prim::DynamicSlice { .. } => true,
        _ => false,
    }
}

fn key(prim: Prim, operands: &[Value]) -> (Prim, Vec<Value>) {
    let mut operands = operands.to_vec();
    if prim.kind().info().commutative {
        operands.sort();
    }
    (prim, operands)
}

fn has_effect(graph: &Graph, op: Op) -> bool {
    let inside = graph.regions(op).iter().flat_map(|&region| graph.walk(region));
    graph.kind(op).info().terminator || inside.chain([op]).any(|op| graph.kind(op) == Kind::CoreCheck)
}
