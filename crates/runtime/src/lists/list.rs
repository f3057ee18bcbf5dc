//! Tensor lists. A list is a value, but an op that is its last user changes it in place.

use std::sync::Arc;

use tenrace_ir::{Kind, Type, keys};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Error, Handle, Result, Tensor, bail, ensure};

use super::shape::Partial;
use super::{Kernel, Node, ensure_dtype, kernel, length, place, rows, scalar, variant};

#[derive(Clone)]
pub(super) struct List {
    pub dtype: DType,
    pub shape: Partial,
    /// `None` for an element that is not written, which reads as zeros.
    pub items: Vec<Option<Tensor>>,
    /// The most elements that pushing may bring it to, or -1.
    pub capacity: i64,
    /// How deeply variants nest in it.
    pub depth: usize,
}

/// What a new list holds. MLIR's text states it only in the type of the result.
fn element_dtype(node: Node) -> Result<DType> {
    let held = match node.graph.result_type(node.op).element() {
        Type::Variant(held) => held.first().and_then(Type::dtype),
        _ => None,
    };
    node.get(keys::ELEMENT_DTYPE).or_else(|error| held.ok_or(error))
}

pub(super) fn prepare(node: Node) -> Result<Option<Kernel>> {
    Ok(Some(match node.graph.kind(node.op) {
        Kind::TfEmptyTensorList => {
            let dtype = element_dtype(node)?;
            kernel(move |[shape, capacity]| {
                List { capacity: scalar(&capacity, "max_num_elements")?, ..List::new(dtype, &shape)? }.result()
            })
        }
        Kind::TfTensorListReserve => {
            let dtype = element_dtype(node)?;
            kernel(move |[shape, count]| List::new(dtype, &shape)?.resized(&count, "num_elements")?.result())
        }
        Kind::TfTensorListResize => kernel(|[list, size]| List::take(list)?.resized(&size, "size")?.result()),
        Kind::TfTensorListFromTensor => kernel(|[tensor, shape]| {
            let list = List::new(tensor.dtype(), &shape)?;
            list.shape.fitted(rows::split_shape(&tensor)?.1)?;
            list.with_items((0..).zip(rows::unstack(&tensor)?))?.result()
        }),
        Kind::TfTensorListSplit => kernel(|[tensor, shape, lengths]| {
            let list = List::new(tensor.dtype(), &shape)?;
            list.shape.split_first()?.1.fitted(rows::split_shape(&tensor)?.1)?;
            list.with_items((0..).zip(rows::split(&tensor, &lengths)?))?.result()
        }),
        Kind::TfTensorListScatter => kernel(|[tensor, indices, shape]| scatter(&tensor, &indices, &shape, -1)),
        Kind::TfTensorListScatterV2 => kernel(|[tensor, indices, shape, count]| {
            scatter(&tensor, &indices, &shape, scalar(&count, "num_elements")?)
        }),
        Kind::TfTensorListScatterIntoExistingList => kernel(|[list, tensor, indices]| {
            ensure_dtype(List::of(&list)?.dtype, tensor.dtype())?;
            List::take(list)?.with_items(rows::scatter(&tensor, &indices)?)?.result()
        }),
        Kind::TfTensorListPushBack => kernel(|[list, item]| List::take(list)?.pushed(item)?.result()),
        Kind::TfTensorListPushBackBatch => {
            kernel(|[lists, items]| each_list(&lists, rows::unstack(&items)?, List::pushed))
        }
        Kind::TfTensorListConcatLists => kernel(|[lists, others]| {
            each_list(&lists, rows::unstack(&others.reshaped(&[others.len()])?)?, |mut list, other| {
                let other = List::holding(&other, list.dtype)?;
                (list.shape, list.depth) = (list.shape.merged(&other.shape)?, list.depth.max(other.depth));
                length((list.items.len() + other.items.len()) as i64, "the length of both lists")?;
                list.items.extend_from_slice(&other.items);
                Ok(list)
            })
        }),
        Kind::TfTensorListSetItem => {
            let grows = node.get(keys::RESIZE_IF_INDEX_OUT_OF_BOUNDS)?;
            kernel(move |[list, index, item]| {
                let list = List::take(list)?;
                let index = scalar(&index, "index")?;
                if !grows {
                    place(index, list.items.len())?;
                }
                list.with_item(index, item)?.result()
            })
        }
        Kind::TfTensorListLength => kernel(|[list]| Ok([Tensor::scalar(List::of(&list)?.items.len() as i32)])),
        Kind::TfTensorListElementShape => {
            let to = node.result_dtype()?;
            kernel(move |[list]| Ok([evaluate(&Prim::Convert { to }, &[&List::of(&list)?.shape.spelled()])?]))
        }
        _ => return prepare_reader(node),
    }))
}

/// The ops that give elements.
fn prepare_reader(node: Node) -> Result<Option<Kernel>> {
    let element = node.graph.results(node.op).get(usize::from(node.graph.kind(node.op) == Kind::TfTensorListPopBack));
    let dtype = element.and_then(|&element| node.graph.ty(element).dtype());
    Ok(Some(match (node.graph.kind(node.op), dtype) {
        (Kind::TfTensorListGetItem, Some(dtype)) => kernel(move |[list, index, shape]| {
            let list = List::holding(&list, dtype)?;
            Ok([match &list.items[place(scalar(&index, "index")?, list.items.len())?] {
                Some(item) => item.clone(),
                None => Tensor::zeros(dtype, list.common_shape(&shape, &list.items)?.whole()?)?,
            }])
        }),
        (Kind::TfTensorListPopBack, Some(dtype)) => kernel(move |[list, shape]| {
            let mut list = List::take(list)?;
            ensure_dtype(list.dtype, dtype)?;
            let item = match list.items.pop() {
                Some(Some(item)) => item,
                Some(None) => Tensor::zeros(dtype, list.common_shape(&shape, &[])?.whole()?)?,
                None => bail!("the list is empty"),
            };
            Ok([list.into_tensor()?, item])
        }),
        (Kind::TfTensorListStack, Some(dtype)) => {
            let expected = node.get(keys::NUM_ELEMENTS)?;
            kernel(move |[list, shape]| {
                let list = List::holding(&list, dtype)?;
                let found = list.items.len() as i64;
                ensure!(expected == -1 || expected == found, "the list has {found} elements, not {expected}");
                list.stack(&list.items, &shape)
            })
        }
        (Kind::TfTensorListGather, Some(dtype)) => kernel(move |[list, indices, shape]| {
            let list = List::holding(&list, dtype)?;
            let item = |index| Ok(list.items[place(index, list.items.len())?].clone());
            list.stack(&indices.to_i64s()?.into_iter().map(item).collect::<Result<Vec<_>>>()?, &shape)
        }),
        (Kind::TfTensorListConcat, Some(dtype)) => {
            let shape = Partial(node.get(keys::ELEMENT_SHAPE)?);
            kernel(move |[list]| List::holding(&list, dtype)?.concatenate(&shape, &[]))
        }
        (Kind::TfTensorListConcatV2, Some(dtype)) => kernel(move |[list, shape, lengths]| {
            List::holding(&list, dtype)?.concatenate(&Partial::read(&shape)?, &lengths.to_i64s()?)
        }),
        _ => return Ok(None),
    }))
}

/// A new list with the rows of `tensor` at `indices`. It has `count` elements, or as many as it needs if that is -1.
fn scatter(tensor: &Tensor, indices: &Tensor, shape: &Tensor, count: i64) -> Result<[Tensor; 1]> {
    let mut list = List::new(tensor.dtype(), shape)?;
    let items = rows::scatter(tensor, indices)?;
    list.shape.fitted(rows::split_shape(tensor)?.1)?;
    if count != -1 {
        list.items.resize(length(count, "num_elements")?, None);
        items.iter().try_for_each(|&(index, _)| place(index, list.items.len()).map(drop))?;
    }
    list.with_items(items)?.result()
}

/// Combines each of a tensor of lists with its own one of `operands`.
fn each_list(lists: &Tensor, operands: Vec<Tensor>, combine: fn(List, Tensor) -> Result<List>) -> Result<[Tensor; 1]> {
    ensure!(lists.len() == operands.len(), "there are {} lists, but {} operands for them", lists.len(), operands.len());
    let combined = |(list, operand): (&Handle, Tensor)| {
        let list = list.downcast_ref::<List>().ok_or_else(not_a_list)?;
        Ok(Arc::new(combine(list.clone(), operand)?) as Handle)
    };
    let handles = lists.handles()?.iter().zip(operands).map(combined).collect::<Result<_>>()?;
    Ok([Tensor::from_handles(DType::Variant, lists.shape(), handles)?])
}

fn not_a_list() -> Error {
    Error::invalid("the operand is not a tensor list")
}

impl List {
    fn new(dtype: DType, shape: &Tensor) -> Result<List> {
        Ok(List { dtype, shape: Partial::read(shape)?, items: Vec::new(), capacity: -1, depth: 0 })
    }

    fn of(tensor: &Tensor) -> Result<&List> {
        variant::handle(tensor)?.downcast_ref().ok_or_else(not_a_list)
    }

    fn holding(tensor: &Tensor, dtype: DType) -> Result<&List> {
        List::of(tensor).and_then(|list| ensure_dtype(list.dtype, dtype).map(|()| list))
    }

    /// The list itself if `tensor` is its only holder, or else a copy that shares its elements.
    fn take(tensor: Tensor) -> Result<List> {
        let handle = variant::handle(&tensor)?.clone();
        drop(tensor);
        handle.downcast().map(Arc::unwrap_or_clone).map_err(|_| not_a_list())
    }

    fn into_tensor(self) -> Result<Tensor> {
        Tensor::from_handles(DType::Variant, &[], vec![Arc::new(self)])
    }

    fn result(self) -> Result<[Tensor; 1]> {
        Ok([self.into_tensor()?])
    }

    fn resized(mut self, size: &Tensor, name: &str) -> Result<List> {
        self.items.resize(length(scalar(size, name)?, name)?, None);
        Ok(self)
    }

    fn pushed(self, item: Tensor) -> Result<List> {
        let end = self.items.len() as i64;
        ensure!(self.capacity == -1 || end < self.capacity, "the list is full: it holds {end} elements");
        self.with_item(end, item)
    }

    fn with_item(self, index: i64, item: Tensor) -> Result<List> {
        ensure_dtype(self.dtype, item.dtype())?;
        self.shape.fitted(item.shape())?;
        self.with_items([(index, item)])
    }

    /// Writes items of the list's type, and grows to hold them.
    fn with_items(mut self, items: impl IntoIterator<Item = (i64, Tensor)>) -> Result<List> {
        for (index, item) in items {
            let index = length(index, "an index")?;
            self.items.resize(self.items.len().max(index + 1), None);
            self.depth = self.depth.max(variant::depth_around(&item)?);
            // A variable may keep the list after the call has ended.
            self.items[index] = Some(item.into_owned());
        }
        Ok(self)
    }

    /// What the list, an `element_shape` operand and the written ones among `items` all say of an element's shape.
    fn common_shape(&self, operand: &Tensor, items: &[Option<Tensor>]) -> Result<Partial> {
        let declared = self.shape.merged(&Partial::read(operand)?)?;
        if declared.is_whole() {
            return Ok(declared);
        }
        items.iter().flatten().try_fold(declared, |shape, item| shape.fitted(item.shape()))
    }

    fn stack(&self, items: &[Option<Tensor>], shape: &Tensor) -> Result<[Tensor; 1]> {
        let shape = self.common_shape(shape, items)?;
        items.iter().flatten().try_for_each(|item| shape.fitted(item.shape()).map(drop))?;
        Ok([rows::join(self.dtype, shape.whole()?, &Vec::from_iter(items.iter().map(|item| (1, item.as_ref()))))?])
    }

    /// An unwritten element has as many rows as `lengths` says, or else the shape, or else all written ones.
    fn concatenate(&self, shape: &Partial, lengths: &[i64]) -> Result<[Tensor; 2]> {
        let shape = self.shape.merged(shape)?;
        let (declared_rows, mut row) = shape.split_first()?;
        let mut counts = Vec::new();
        for item in self.items.iter().flatten() {
            let (rows, rest) = rows::split_shape(item)?;
            shape.fitted(item.shape())?;
            row = row.fitted(rest)?;
            counts.push(rows);
        }
        counts.dedup();
        let usual_rows = declared_rows.or(counts.first().copied().filter(|_| counts.len() == 1));
        let mut pieces = Vec::new();
        for (place, item) in self.items.iter().enumerate() {
            let given = lengths.get(place).and_then(|&rows| usize::try_from(rows).ok());
            let Some(rows) = item.as_ref().map(|item| item.shape()[0]).or(given).or(usual_rows) else {
                bail!("element {place} is not written, and leading_dims does not give its length");
            };
            pieces.push((rows, item.as_ref()));
        }
        rows::concatenate(self.dtype, row.whole()?, &pieces)
    }
}
