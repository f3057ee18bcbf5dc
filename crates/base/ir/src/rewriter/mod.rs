//! The one way to build ops in a graph: for compiled rules, users' rules, passes and importers.
//!
//! A [`Rewriter`] knows where new ops go, and gives each a location and a device. It turns literals into constants, and
//! takes the types of results from the op's row. So a caller says only what to compute:
//!
//! ```text
//! let mut rewriter = Rewriter::before(graph, op);       // op is %y = tf.Softsign(%x) : tensor<?x3xf16>
//! let y = rewriter.build(tf::Div(x, tf::AddV2(tf::Abs(x), 1.0)))?;
//! rewriter.replace(&[y]);
//! ```
//!
//! Here the `1.0` becomes a float16 scalar, and each of the three ops gets the type `tensor<?x3xf16>`.
//!
//! A set of rules wraps a rewriter in a type of its own, which holds the helpers that those rules call.

mod draft;
mod literals;
pub mod tf;
mod typing;

use std::ops::Deref;
use std::sync::Arc;

use tenrace_tensor::{DType, Error, Result, Tensor};

use self::draft::Untyped;
pub use self::draft::{Draft, Operand, Results};
pub use self::literals::{int32_vector, scalar_tensor};
pub use self::typing::{MAX_RESULTS, result_groups};
use crate::shapes::infer_by_rule;
use crate::{Attr, Dialect, Graph, Kind, NewOp, Op, Place, Region, Type, Value, keys};

/// Builds ops at one place in a graph. It reads as that graph.
pub struct Rewriter<'g> {
    pub graph: &'g mut Graph,
    /// The node's name, or the file and line, that errors in new ops are blamed on.
    pub location: Option<Arc<str>>,
    pub conventions: Conventions<'g>,
    place: Place,
    root: Op,
    /// Values are numbered as they are made, so this one and all later ones are new.
    first_new_value: Value,
    inserted: Vec<Op>,
}

/// Completes or replaces an op that was just built, and gives the values that stand for its results.
pub type Finish<'a> = &'a dyn Fn(&mut Graph, Op) -> Result<Vec<Value>>;

/// How a client spells what it builds.
#[derive(Clone, Copy)]
pub struct Conventions<'a> {
    /// The op that holds a constant.
    pub constant: Kind,
    /// The type of an integer literal that no other operand gives a type: int32 or int64.
    pub index: DType,
    /// Which attributes of the root each new `tf` op gets, unless it is a constant.
    pub inherits: fn(&str, &Attr) -> bool,
    /// Runs on each op of [`Rewriter::build`] and [`Rewriter::make`].
    pub finish: Option<Finish<'a>>,
}

impl Default for Conventions<'_> {
    fn default() -> Self {
        let inherits = |name: &str, _: &Attr| name == keys::DEVICE.name || name == keys::XLA_MEANING.name;
        Conventions { constant: Kind::TfConst, index: DType::I32, inherits, finish: None }
    }
}

/// The values that take the place of an op's results.
pub struct Replacement(pub Vec<Value>);

impl From<Value> for Replacement {
    fn from(value: Value) -> Replacement {
        Replacement(vec![value])
    }
}

impl From<Vec<Value>> for Replacement {
    fn from(values: Vec<Value>) -> Replacement {
        Replacement(values)
    }
}

impl Deref for Rewriter<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.graph
    }
}

impl<'g> Rewriter<'g> {
    /// Builds in front of `root`, which is the op to be replaced, under its location and on its device.
    pub fn before(graph: &'g mut Graph, root: Op) -> Rewriter<'g> {
        let location = graph.location(root);
        Rewriter { location, ..Rewriter::new(graph, Place::Before(root), root) }
    }

    /// Appends to `region`, as an importer does.
    pub fn at_end(graph: &'g mut Graph, region: Region) -> Rewriter<'g> {
        let owner = graph.owner(region);
        Rewriter::new(graph, Place::End(region), owner)
    }

    fn new(graph: &'g mut Graph, place: Place, root: Op) -> Rewriter<'g> {
        let first_new_value = graph.next_value();
        let conventions = Conventions::default();
        Rewriter { graph, location: None, conventions, place, root, first_new_value, inserted: Vec::new() }
    }

    /// The op that is to be replaced, or the one whose region is being filled.
    pub fn root(&self) -> Op {
        self.root
    }

    /// The root, if it is to be replaced.
    fn replaced(&self) -> Option<Op> {
        (self.place == Place::Before(self.root)).then_some(self.root)
    }

    /// The ops that this rewriter has inserted, in order.
    pub fn inserted(&self) -> &[Op] {
        &self.inserted
    }

    /// Builds an op of the typed builder, [`tf`], after the constants and the other ops that its operands stand for.
    pub fn build<R: Results, Options>(&mut self, draft: Draft<R, Options>) -> Result<R> {
        R::from_values(self.build_untyped(draft.into_untyped())?)
    }

    /// Builds an op of any kind, and gives its first result. This is what compiled rules call, which pass each
    /// attribute with its place in the row.
    pub fn make<const N: usize, const M: usize>(
        &mut self,
        kind: Kind,
        ty: Option<Type>,
        operands: [Operand; N],
        attrs: [(usize, &'static str, Attr); M],
    ) -> Result<Value> {
        let attrs = attrs.into_iter().map(|(_, name, attr)| (name, attr)).collect();
        let results = self.build_untyped(Untyped { ty, operands: operands.into(), attrs, ..Untyped::new(kind) })?;
        results.first().copied().ok_or_else(|| Error::broken(format_args!("{} has no result", kind.name())))
    }

    fn build_untyped(&mut self, draft: Untyped) -> Result<Vec<Value>> {
        let operands = self.materialize(draft.kind, draft.operands)?;
        let mut new = NewOp { attrs: draft.attrs, ..NewOp::new(draft.kind, &operands, Vec::new()) };
        new.results = match draft.ty {
            Some(ty) => vec![ty],
            None => self.result_types(&new, &draft.derived)?,
        };
        let op = self.insert(new);
        match self.conventions.finish {
            Some(finish) => finish(self.graph, op),
            None => Ok(self.results(op).to_vec()),
        }
    }

    /// Inserts an op that has its operands and types already. It gets the location and what the root passes on, and
    /// its shape rule refines its types.
    pub fn insert(&mut self, mut new: NewOp) -> Op {
        let is_heir = new.kind != Kind::TfConst && new.kind.info().dialect == Dialect::Tf;
        if is_heir && let Some(root) = self.replaced() {
            for (name, attr) in self.attrs(root).iter() {
                if (self.conventions.inherits)(name, attr) {
                    new.attrs.set(name.to_owned(), attr.clone());
                }
            }
        }
        let op = self.insert_verbatim(new.at(None));
        infer_by_rule(self.graph, op);
        op
    }

    /// Inserts an op with exactly its attributes and types. It gets the location only if it has none.
    pub fn insert_verbatim(&mut self, mut new: NewOp) -> Op {
        if new.location.is_none() {
            new.location = self.location.clone();
        }
        let op = self.graph.insert(self.place, new);
        self.inserted.push(op);
        op
    }

    /// Inserts an op as [`Rewriter::insert`] does, and gives its results.
    pub fn results_of(&mut self, new: NewOp) -> Vec<Value> {
        let op = self.insert(new);
        self.results(op).to_vec()
    }

    /// A constant that shares the tensor's buffer.
    pub fn tensor(&mut self, tensor: Tensor) -> Value {
        let new = NewOp::new(self.conventions.constant, &[], vec![Type::of(&tensor)]).attr("value", tensor);
        let op = self.insert_verbatim(new);
        self.result(op)
    }

    /// A scalar constant.
    pub fn scalar(&mut self, number: f64, dtype: DType) -> Result<Value> {
        Ok(self.tensor(scalar_tensor(number, dtype)?))
    }

    /// Gives the root's results the types of the `values` that will replace them. It is for a root whose own types are
    /// unknown.
    pub fn type_root_like(&mut self, values: &[Value]) {
        for (result, ty) in self.results(self.root).to_vec().into_iter().zip(self.types(values)) {
            self.graph.set_type(result, ty);
        }
    }

    /// Replaces the root's results with `values`, and erases it. A value that was made since this rewriter began takes
    /// the type of the result that it replaces, unless it is a constant.
    pub fn replace(self, values: &[Value]) {
        for (ty, &value) in self.types(self.results(self.root)).into_iter().zip(values) {
            if value >= self.first_new_value && self.constant(value).is_none() {
                self.graph.set_type(value, ty);
            }
        }
        self.graph.replace(self.root, values);
    }
}
