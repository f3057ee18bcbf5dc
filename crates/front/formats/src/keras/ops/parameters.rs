//! The parameters of an op, wherever the file has them, and the types of its constants.

use serde_json::Value as Json;
use tenrace_ir::shapes::MAX_ELEMENTS;
use tenrace_ir::{Kind, Value};
use tenrace_tensor::{DType, Result, bail};

use crate::keras::builder::{Index, Size};
use crate::keras::call::{Call, Flow};
use crate::keras::json;
use crate::keras::model::Tree;

/// The type in which two tensors are combined: a float before an integer before a bool, and then the wider.
pub fn promoted(a: DType, b: DType) -> DType {
    let order = |dtype: DType| (dtype.is_complex(), dtype.is_float(), dtype != DType::Bool, dtype.size());
    match order(a).cmp(&order(b)) {
        std::cmp::Ordering::Less => b,
        // Neither kind of half holds the other.
        std::cmp::Ordering::Equal if a != b && a.is_float() => DType::F32,
        _ => a,
    }
}

impl Call<'_> {
    /// The argument at `place` or with one of `names`, or else the setting with one of those.
    pub(super) fn parameter(&self, place: usize, names: &[&str]) -> Option<Tree<Flow>> {
        let is_op = self.layer.is_op();
        let setting = || names.iter().filter(|_| is_op).find_map(|name| self.setting(name)).cloned().map(Tree::Plain);
        self.argument(Some(place), names).or_else(setting)
    }

    /// A parameter that is no tensor, as `read` takes it.
    pub(super) fn plain<T>(
        &self,
        place: usize,
        names: &[&str],
        read: impl Fn(&Json) -> Option<T>,
    ) -> Result<Option<T>> {
        match self.parameter(place, names) {
            None => Ok(None),
            Some(Tree::Plain(json)) => match read(&json) {
                Some(value) => Ok(Some(value)),
                None => bail!("its '{}' cannot be {}", names[0], json::brief(&json)),
            },
            Some(_) => bail!("its '{}' must be a constant", names[0]),
        }
    }

    pub(super) fn axes(&self, place: usize, names: &[&str]) -> Result<Option<Vec<i64>>> {
        self.plain(place, names, crate::keras::call::integers)
    }

    pub(super) fn one_axis(&self, place: usize, names: &[&str]) -> Result<Option<i64>> {
        self.plain(place, names, |json| {
            <[i64; 1]>::try_from(crate::keras::call::integers(json)?).ok().map(|[axis]| axis)
        })
    }

    pub(super) fn switch(&self, names: &[&str]) -> Result<bool> {
        Ok(self.plain(usize::MAX, names, Json::as_bool)?.unwrap_or(false))
    }

    pub(super) fn named_type(&self, place: usize, names: &[&str]) -> Result<Option<DType>> {
        self.plain(place, names, |json| DType::from_name(json.as_str()?))
    }

    /// The tensors for `trees`, in one type. A Python number takes the type of the tensors beside it, if that is of its kind.
    pub(super) fn alike(&mut self, trees: &[Tree<Flow>]) -> Result<Vec<Value>> {
        let values = trees.iter().map(|tree| self.operand(tree)).collect::<Result<Vec<_>>>()?;
        let types = |is_weak: bool| {
            let is_number = |tree: &Tree<Flow>| matches!(tree, Tree::Plain(json) if json::unwrapped(json).1.is_none_or(|it| it == DType::F64));
            let chosen = trees.iter().zip(&values).filter(|(tree, _)| is_number(tree) == is_weak);
            chosen.map(|(_, &value)| self.dtype(value)).reduce(promoted)
        };
        let dtype = match (types(false), types(true)) {
            (Some(strong), Some(weak)) if (weak.is_float() && !strong.is_float()) || strong == DType::Bool => weak,
            (Some(dtype), _) | (None, Some(dtype)) => dtype,
            (None, None) => bail!("it has no operands"),
        };
        let constants = trees.iter().map(|tree| if let Tree::Plain(json) = tree { Some(json) } else { None });
        let exact = |(json, value): (Option<&Json>, Value)| match json {
            // It is made again, so that a float64 keeps its digits.
            Some(json) => {
                json::tensor(json).map(|tensor| self.constant(tensor)).and_then(|value| self.cast(value, dtype))
            }
            None => self.cast(value, dtype),
        };
        constants.zip(values).map(exact).collect()
    }

    /// A tensor, a constant, or a list of scalars. Python's numbers are int32 and float32.
    pub(super) fn operand(&mut self, tree: &Tree<Flow>) -> Result<Value> {
        match tree {
            Tree::Tensor(flow) => Ok(flow.value),
            // Keras 2 writes a lone first argument as a list.
            Tree::List(items) if matches!(items[..], [Tree::Tensor(_)]) && self.layer.class != "TFOpLambda" => {
                self.operand(&items[0])
            }
            Tree::List(items) => {
                let values = self.alike(items)?;
                self.build(tenrace_ir::tf::Pack(values))
            }
            Tree::Plain(json) => {
                let tensor = json::tensor(json)?;
                let dtype = json::unwrapped(json).1.unwrap_or(match tensor.dtype() {
                    DType::F64 => DType::F32,
                    DType::I64 => DType::I32,
                    other => other,
                });
                let value = self.constant(tensor);
                self.cast(value, dtype)
            }
            Tree::Dict(_) => bail!("a dictionary is no tensor"),
        }
    }

    pub(super) fn needed(&self, place: usize, names: &[&str]) -> Result<Tree<Flow>> {
        self.required(names[0], self.parameter(place, names))
    }

    pub(super) fn tensor(&mut self, place: usize, names: &[&str]) -> Result<Value> {
        self.operand(&self.needed(place, names)?)
    }

    pub(super) fn first(&mut self) -> Result<Value> {
        self.tensor(0, &["x", "x1", "inputs", "images"])
    }

    pub(super) fn first_as_float(&mut self) -> Result<Value> {
        let x = self.first()?;
        if self.dtype(x).is_float() || self.dtype(x).is_complex() { Ok(x) } else { self.cast(x, DType::F32) }
    }

    /// The first argument, which is a list of tensors, in one type.
    pub(super) fn list(&mut self) -> Result<Vec<Value>> {
        match self.needed(0, &["xs", "x", "values"])? {
            Tree::List(items) => self.alike(&items),
            other => self.alike(&[other]),
        }
    }

    /// A number or a scalar tensor. The size that a tensor holds may be known, as one of a shape is.
    pub(super) fn size_of(&mut self, tree: &Tree<Flow>) -> Result<Size> {
        match tree {
            Tree::Plain(json) => Ok(Size::Fixed(self.required("an integer", json::integer(json))?)),
            _ => {
                let value = self.operand(tree)?;
                let value = self.cast(value, DType::I32)?;
                let known = self.graph.constant(value).and_then(|tensor| tensor.to_i64s().ok()?.first().copied());
                Ok(known.map_or(Size::Varying(value), Size::Fixed))
            }
        }
    }

    /// `vector[place]`. That is a constant if the vector is the shape of a tensor whose size there is known.
    pub(super) fn element(&mut self, vector: Value, place: Size) -> Result<Value> {
        let shape = self.graph.producer(vector).filter(|&op| self.graph.kind(op) == Kind::TfShape);
        if let (Some(measured), Size::Fixed(axis)) = (shape.map(|op| self.graph.operands(op)[0]), place)
            && let Size::Fixed(size) = self.size(measured, axis)?
        {
            return self.scalar(size as f64, DType::I32);
        }
        self.index(vector, &[Index::At(place)])
    }

    /// A shape: a list of sizes, or a vector of them.
    pub(super) fn sizes_of(&mut self, tree: &Tree<Flow>) -> Result<Vec<Size>> {
        match tree {
            Tree::List(items) => items.iter().map(|item| self.size_of(item)).collect(),
            Tree::Plain(Json::Array(items)) => {
                // `None` in a shape is the size that the others leave.
                let size = |item: &Json| if item.is_null() { Some(-1) } else { json::integer(item) };
                self.required("a shape", items.iter().map(|item| size(item).map(Size::Fixed)).collect())
            }
            Tree::Tensor(flow) if self.rank(flow.value)? == 1 => {
                let count = self.required(
                    "a shape of a known rank",
                    Some(self.dim(flow.value, 0)?).filter(|&it| it <= MAX_ELEMENTS),
                )?;
                let mut sizes = Vec::new();
                for place in 0..count as i64 {
                    let size = self.element(flow.value, Size::Fixed(place))?;
                    sizes.push(self.size_of(&Tree::Tensor(size.into()))?);
                }
                Ok(sizes)
            }
            _ => Ok(vec![self.size_of(tree)?]),
        }
    }
}
