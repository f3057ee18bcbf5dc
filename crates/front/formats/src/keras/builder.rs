//! The graph that a model becomes, and the small steps that many layers take in it.

use std::sync::Arc;

use tenrace_ir::rewriter::{Draft, Operand, Results, scalar_tensor};
use tenrace_ir::shapes::{normal_axis, refined};
use tenrace_ir::{Attr, Graph, Kind, NewOp, Op, Place, Region, Rewriter, Type, UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use super::call::Call;
use super::slots::Slots;
use super::{Release, Version};

const SIGNATURE: &str = "serving_default";
const INITIALIZER: &str = "keras initializer";

/// The size of an axis.
#[derive(Clone, Copy)]
pub enum Size {
    /// As `tf.Reshape` has it, -1 is what the others leave.
    Fixed(i64),
    /// An int32 scalar.
    Varying(Value),
}

impl From<Size> for Operand {
    fn from(size: Size) -> Operand {
        match size {
            Size::Fixed(size) => Operand::Integer(size),
            Size::Varying(value) => Operand::Value(value),
        }
    }
}

impl Size {
    /// As a type has it.
    pub fn dim(self) -> usize {
        match self {
            Size::Fixed(size) => size.try_into().unwrap_or(UNKNOWN),
            Size::Varying(_) => UNKNOWN,
        }
    }
}

/// The part of `x[start:stop:step, ...]` for one axis, or more.
#[derive(Clone, Copy)]
pub enum Index {
    Range { start: Option<Size>, stop: Option<Size>, step: Size },
    At(Size),
    NewAxis,
    Ellipsis,
}

impl Index {
    pub const ALL: Index = Index::Range { start: None, stop: None, step: Size::Fixed(1) };

    /// `start:stop`, where a `stop` of 0 is the end.
    pub fn between(start: i64, stop: i64) -> Index {
        Index::Range {
            start: Some(Size::Fixed(start)),
            stop: (stop != 0).then_some(Size::Fixed(stop)),
            step: Size::Fixed(1),
        }
    }
}

/// As messages have it: `float32[?, 4]`.
pub fn type_text(ty: &Type) -> String {
    let size = |&size: &usize| if size == UNKNOWN { "?".to_owned() } else { size.to_string() };
    let sizes = ty.dims().map_or("...".to_owned(), |dims| Vec::from_iter(dims.iter().map(size)).join(", "));
    format!("{}[{sizes}]", ty.dtype().map_or("", DType::name))
}

pub struct Builder {
    pub graph: Graph,
    pub version: Version,
    minor: u32,
    pub slots: Slots,
    /// The name of the layer that is being built.
    pub location: Option<Arc<str>>,
    /// How many calls of layers have been built.
    pub calls: usize,
    signature: Op,
    /// What runs once, after loading. It fills tables and the first states of recurrent layers.
    initializer: Op,
    /// Where ops go.
    region: Region,
}

impl Builder {
    pub fn new(Release { version, minor }: Release) -> Builder {
        let mut graph = Graph::default();
        let (signature, initializer) = (graph.add_function(SIGNATURE, &[]), graph.add_function(INITIALIZER, &[]));
        let region = graph.body(signature);
        Builder { graph, version, minor, slots: Slots::new(), location: None, calls: 0, signature, initializer, region }
    }

    /// Whether the model was saved by Keras 3 of this `minor` version, or a later one. It was trained as that computes.
    pub fn is_since_3(&self, minor: u32) -> bool {
        self.version == Version::Three && self.minor >= minor
    }

    pub fn argument(&mut self, ty: Type) -> Value {
        self.graph.add_argument(self.region, ty)
    }

    /// `inputs` and `outputs` are the attributes that name those.
    pub fn finish(self, results: &[Value], inputs: Attr, outputs: Attr) -> (Graph, Slots) {
        let Builder { mut graph, slots, signature, initializer, .. } = self;
        graph.finish_function(signature, results);
        let attrs = graph.attrs_mut(signature);
        attrs.set("tf_saved_model.exported_names", vec![SIGNATURE]);
        attrs.set("arg_attrs", inputs);
        attrs.set("res_attrs", outputs);
        if graph.last(graph.body(initializer)).is_none() {
            graph.erase(initializer);
            return (graph, slots);
        }
        graph.attrs_mut(initializer).set("sym_visibility", "private");
        graph.finish_function(initializer, &[]);
        let symbols = Attr::Array(vec![Attr::Symbol(INITIALIZER.into())]);
        let new = NewOp::new(Kind::TfSavedModelSessionInitializer, &[], Vec::new()).attr("initializers", symbols);
        graph.insert(Place::Start(graph.top()), new);
        (graph, slots)
    }

    pub fn rewriter(&mut self) -> Rewriter<'_> {
        let mut rewriter = Rewriter::at_end(&mut self.graph, self.region);
        rewriter.location = self.location.clone();
        rewriter
    }

    pub fn build<R: Results, Options>(&mut self, draft: Draft<R, Options>) -> Result<R> {
        self.rewriter().build(draft)
    }

    /// An op whose row gives its type, with no attributes.
    pub fn apply(&mut self, kind: Kind, operands: &[Value]) -> Result<Value> {
        self.rewriter().make(kind, None, [operands.to_vec().into()], [])
    }

    /// A value that is given later. It stands at the start of the function, so that every call of a layer can see it.
    pub fn placeholder(&mut self, ty: Type) -> Value {
        let is_at_load = self.region == self.graph.body(self.initializer);
        let body = self.graph.body(if is_at_load { self.initializer } else { self.signature });
        let op = self
            .graph
            .insert(Place::Start(body), NewOp::named("keras.weight", &[], vec![ty]).at(self.location.clone()));
        self.graph.result(op)
    }

    pub fn constant(&mut self, tensor: Tensor) -> Value {
        self.rewriter().tensor(tensor)
    }

    pub fn scalar(&mut self, number: f64, dtype: DType) -> Result<Value> {
        Ok(self.constant(scalar_tensor(number, dtype)?))
    }

    pub fn dtype(&self, x: Value) -> DType {
        self.graph.ty(x).dtype().expect("every value of a layer has an element type")
    }

    pub fn dims(&self, x: Value) -> Result<Vec<usize>> {
        let dims = self.graph.ty(x).dims().map(<[_]>::to_vec);
        dims.ok_or_else(|| {
            Error::invalid("the rank of its input is not known, or an earlier layer's input does not fit it")
        })
    }

    pub fn rank(&self, x: Value) -> Result<usize> {
        Ok(self.dims(x)?.len())
    }

    /// The dimensions of `x`, which must have so many.
    pub fn dims_of_rank(&self, x: Value, rank: usize) -> Result<Vec<usize>> {
        let dims = self.dims(x)?;
        ensure!(dims.len() == rank, "its input must have {rank} axes, and is {}", type_text(self.graph.ty(x)));
        Ok(dims)
    }

    /// `axis` of `x` counted from the first.
    pub fn axis(&self, x: Value, axis: i64) -> Result<usize> {
        match normal_axis(axis, self.rank(x)?) {
            Some(axis) => Ok(axis),
            None => bail!("its input, which is {}, has no axis {axis}", type_text(self.graph.ty(x))),
        }
    }

    pub fn dim(&self, x: Value, axis: i64) -> Result<usize> {
        Ok(self.dims(x)?[self.axis(x, axis)?])
    }

    /// `x`, which is now known to have these dimensions.
    pub fn with_dims(&mut self, x: Value, dims: &[usize]) -> Value {
        let ty = refined(self.graph.ty(x), Some(dims));
        self.graph.set_type(x, ty);
        x
    }

    /// `y`, which is now known to have the dimensions of `x`.
    pub fn shaped_like(&mut self, y: Value, x: Value) -> Result<Value> {
        let dims = self.dims(x)?;
        Ok(self.with_dims(y, &dims))
    }

    pub fn size(&mut self, x: Value, axis: i64) -> Result<Size> {
        match self.dim(x, axis)? {
            UNKNOWN => {
                let shape = self.build(tf::Shape(x))?;
                let size = self.index(shape, &[Index::At(Size::Fixed(axis))])?;
                Ok(Size::Varying(self.with_dims(size, &[])))
            }
            size => Ok(Size::Fixed(size as i64)),
        }
    }

    pub fn sizes(&mut self, x: Value) -> Result<Vec<Size>> {
        (0..self.rank(x)?).map(|axis| self.size(x, axis as i64)).collect()
    }

    /// `size * factor + offset`.
    pub fn scaled(&mut self, size: Size, factor: Size, offset: i64) -> Result<Size> {
        if let (Size::Fixed(size), Size::Fixed(factor)) = (size, factor) {
            return Ok(Size::Fixed(size.saturating_mul(factor).saturating_add(offset)));
        }
        self.build(tf::AddV2(tf::Mul(size, factor), offset)).map(Size::Varying)
    }

    /// The sizes as an int32 vector.
    pub fn vector(&mut self, sizes: &[Size]) -> Result<Value> {
        let fixed = sizes.iter().map(|size| if let Size::Fixed(size) = size { Some(*size) } else { None });
        match fixed.collect::<Option<Vec<_>>>() {
            Some(sizes) => Ok(self.constant(tenrace_ir::rewriter::int32_vector(&sizes))),
            None => self.build(tf::Pack(sizes.iter().copied())),
        }
    }

    pub fn reshape(&mut self, x: Value, sizes: &[Size]) -> Result<Value> {
        let shape = self.vector(sizes)?;
        let y = self.build(tf::Reshape(x, shape))?;
        Ok(self.with_dims(y, &Vec::from_iter(sizes.iter().map(|size| size.dim()))))
    }

    pub fn fill(&mut self, sizes: &[Size], number: f64, dtype: DType) -> Result<Value> {
        let (shape, element) = (self.vector(sizes)?, self.scalar(number, dtype)?);
        let y = self.build(tf::Fill(shape, element))?;
        Ok(self.with_dims(y, &Vec::from_iter(sizes.iter().map(|size| size.dim()))))
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.build(tf::Cast(x, dtype)) }
    }

    /// `x` in the type of `other`.
    pub fn cast_like(&mut self, x: Value, other: Value) -> Result<Value> {
        self.cast(x, self.dtype(other))
    }

    pub fn expand(&mut self, x: Value, axis: i64) -> Result<Value> {
        self.build(tf::ExpandDims(x, axis))
    }

    pub fn squeeze(&mut self, x: Value, axis: i64) -> Result<Value> {
        self.build(tf::Squeeze(x).squeeze_dims(vec![axis]))
    }

    pub fn transpose(&mut self, x: Value, order: impl IntoIterator<Item = usize>) -> Result<Value> {
        let order = Vec::from_iter(order.into_iter().map(|axis| axis as i64));
        if order.iter().copied().eq(0..self.rank(x)? as i64) { Ok(x) } else { self.build(tf::Transpose(x, order)) }
    }

    pub fn move_axis(&mut self, x: Value, from: i64, to: i64) -> Result<Value> {
        let mut order = Vec::from_iter(0..self.rank(x)?);
        let moved = order.remove(self.axis(x, from)?);
        order.insert(self.axis(x, to)?, moved);
        self.transpose(x, order)
    }

    /// `x[indices]`, as Python means it.
    pub fn index(&mut self, x: Value, indices: &[Index]) -> Result<Value> {
        ensure!(indices.len() < 32, "it has too many indices");
        let mask = |is_set: fn(&Index) -> bool| {
            indices.iter().rev().fold(0, |bits, index| 2 * bits + i64::from(is_set(index)))
        };
        let (zero, one) = (Size::Fixed(0), Size::Fixed(1));
        let mut bounds = [Vec::new(), Vec::new(), Vec::new()];
        for &index in indices {
            let own = match index {
                Index::Range { start, stop, step } => [start.unwrap_or(zero), stop.unwrap_or(zero), step],
                Index::At(place) => [place, self.scaled(place, one, 1)?, one],
                Index::NewAxis | Index::Ellipsis => [zero, zero, one],
            };
            bounds.iter_mut().zip(own).for_each(|(all, one)| all.push(one));
        }
        let slice = tf::StridedSlice(x, self.vector(&bounds[0])?, self.vector(&bounds[1])?, self.vector(&bounds[2])?)
            .begin_mask(mask(|index| matches!(index, Index::Range { start: None, .. })))
            .end_mask(mask(|index| matches!(index, Index::Range { stop: None, .. })))
            .ellipsis_mask(mask(|index| matches!(index, Index::Ellipsis)))
            .new_axis_mask(mask(|index| matches!(index, Index::NewAxis)))
            .shrink_axis_mask(mask(|index| matches!(index, Index::At(_))));
        self.build(slice)
    }

    /// `x` with `index` along one axis.
    pub fn index_axis(&mut self, x: Value, axis: i64, index: Index) -> Result<Value> {
        self.index(x, &[vec![Index::ALL; self.axis(x, axis)?], vec![index]].concat())
    }

    /// Each element of `x` along `axis`, so many `times` in a row.
    pub fn repeat_elements(&mut self, x: Value, axis: i64, times: i64) -> Result<Value> {
        if times == 1 {
            return Ok(x);
        }
        let (axis, mut sizes) = (self.axis(x, axis)?, self.sizes(x)?);
        let mut multiples = vec![1; sizes.len() + 1];
        multiples[axis + 1] = times;
        let copies = self.build(tf::Tile(tf::ExpandDims(x, axis as i64 + 1), multiples))?;
        sizes[axis] = self.scaled(sizes[axis], Size::Fixed(times), 0)?;
        self.reshape(copies, &sizes)
    }

    /// Pads `x` with zeros, by so many before and after each axis.
    pub fn pad(&mut self, x: Value, amounts: &[[i64; 2]]) -> Result<Value> {
        let amounts = tenrace_ir::rewriter::int32_vector(amounts.as_flattened()).reshaped(&[amounts.len(), 2])?;
        self.build(tf::Pad(x, amounts))
    }

    /// A reduction of this `kind`, such as `tf.Sum`. It `keeps` the axes with a size of 1, or drops them.
    pub fn reduce(&mut self, kind: Kind, x: Value, axes: Vec<i64>, keeps: bool) -> Result<Value> {
        self.rewriter().make(kind, None, [x.into(), axes.into()], [(0, "keep_dims", keeps.into())])
    }

    pub fn concatenate(&mut self, parts: &[Value], axis: i64) -> Result<Value> {
        match parts {
            [] => bail!("there is nothing to concatenate"),
            [only] => Ok(*only),
            _ => self.build(tf::ConcatV2(parts.iter().copied(), axis)),
        }
    }

    /// The product of the last axis of `x` with `matrix`.
    pub fn product(&mut self, x: Value, matrix: Value) -> Result<Value> {
        let mut dims = self.dims(x)?;
        let y = if dims.len() == 2 {
            self.build(tf::MatMul(x, matrix))?
        } else {
            self.build(tf::BatchMatMulV2(x, matrix))?
        };
        dims.pop();
        dims.push(self.dim(matrix, -1)?);
        Ok(self.with_dims(y, &dims))
    }

    /// `mask`, which spans the first axes of `x`, with an axis of size 1 for each of the others.
    pub fn aligned_mask(&mut self, mask: Value, x: Value) -> Result<Value> {
        let mut mask = self.cast(mask, DType::Bool)?;
        while self.rank(mask)? < self.rank(x)? {
            mask = self.expand(mask, -1)?;
        }
        Ok(mask)
    }
}

/// Building in other regions than the signature's.
impl Call<'_> {
    fn inside<T>(&mut self, region: Region, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.region, region);
        let built = build(self);
        self.region = outer;
        built
    }

    /// What `build` builds goes into the initialiser.
    pub fn at_load<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.inside(self.graph.body(self.initializer), build)
    }

    /// The last values of a loop of `count` trips. `body` takes the number of the trip and the carried values.
    pub fn repeat(
        &mut self,
        count: Size,
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let initial = [&[self.constant(Tensor::scalar(0))], initial].concat();
        let types = self.graph.types(&initial);
        let op = self.rewriter().insert_verbatim(NewOp::new(Kind::TfWhileRegion, &initial, types.clone()));
        let [condition, trip] = [0, 1].map(|_| self.graph.add_region(op, &types));
        let give = |call: &mut Self, values: &[Value]| {
            call.rewriter().insert_verbatim(NewOp::new(Kind::TfYield, values, Vec::new()));
            Ok(())
        };
        self.inside(condition, |call| {
            let number = call.graph.arguments(condition)[0];
            let goes_on = call.build(tf::Less(number, count))?;
            give(call, &[goes_on])
        })?;
        self.inside(trip, |call| {
            let carried = call.graph.arguments(trip).to_vec();
            let mut next = body(call, carried[0], &carried[1..])?;
            next.insert(0, call.build(tf::AddV2(carried[0], 1))?);
            give(call, &next)
        })?;
        Ok(self.graph.results(op)[1..].to_vec())
    }
}
