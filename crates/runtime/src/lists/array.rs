//! TF1's TensorArrays: resources whose elements can each be written once. Their `flow` values only order the ops.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tenrace_ir::{Kind, keys};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

use super::shape::Partial;
use super::{Kernel, Node, ensure_dtype, kernel, length, place, rows, scalar, vector};
use crate::lock;

#[derive(Clone)]
enum Element {
    Fresh,
    /// Not written yet, in the gradient of an array whose element has this shape.
    Zeros(Vec<usize>),
    Held(Tensor),
    /// It had this shape.
    Cleared(Vec<usize>),
}

#[derive(Clone)]
struct Array {
    dtype: DType,
    shape: Partial,
    elements: Vec<Element>,
    grows: bool,
    clears: bool,
    /// Whether the first write fixes the shape of all elements.
    is_uniform: bool,
    is_closed: bool,
    /// Whether a second write adds to an element, as in a gradient.
    sums: bool,
    /// The handles of its gradients, by the name of the computation that each belongs to.
    gradients: BTreeMap<String, Tensor>,
}

pub(super) fn prepare(node: Node) -> Result<Option<Kernel>> {
    Ok(Some(match node.graph.kind(node.op) {
        Kind::TfTensorArrayV3 => {
            let empty = Array {
                dtype: node.get(keys::DTYPE)?,
                shape: Partial(node.get(keys::ELEMENT_SHAPE)?),
                elements: Vec::new(),
                grows: node.get(keys::DYNAMIC_SIZE)?,
                clears: node.get(keys::CLEAR_AFTER_READ)?,
                is_uniform: node.get(keys::IDENTICAL_ELEMENT_SHAPES)?,
                is_closed: false,
                sums: false,
                gradients: BTreeMap::new(),
            };
            ensure!(empty.dtype != DType::Resource, "a TensorArray cannot hold resources");
            kernel(move |[size]| {
                let elements = vec![Element::Fresh; length(scalar(&size, "size")?, "size")?];
                let handle = Arc::new(Mutex::new(Array { elements, ..empty.clone() }));
                Ok([Tensor::from_handles(DType::Resource, &[], vec![handle])?, Tensor::scalar(0f32)])
            })
        }
        Kind::TfTensorArrayGradV3 | Kind::TfTensorArrayGradWithShape => {
            let source = node.get(keys::SOURCE)?;
            Box::new(move |inputs| {
                let sizes = inputs.get(2).map_or(Ok(Vec::new()), |sizes| vector(sizes, "shape_to_prepend"))?;
                let outer = sizes.into_iter().map(|size| length(size, "a size")).collect::<Result<Vec<_>>>()?;
                Ok(vec![open(&inputs[0])?.gradient(&source, &outer)?, inputs[1].clone()])
            })
        }
        Kind::TfTensorArraySizeV3 => kernel(|[handle, _]| Ok([Tensor::scalar(open(&handle)?.elements.len() as i32)])),
        Kind::TfTensorArrayCloseV3 => kernel(|[handle]| {
            let mut array = open(&handle)?;
            (array.elements, array.is_closed) = (Vec::new(), true);
            Ok([])
        }),
        Kind::TfTensorArrayWriteV3 => kernel(|[handle, index, item, flow]| {
            open(&handle)?.write(item.dtype(), [(scalar(&index, "index")?, item)]).map(|()| [flow])
        }),
        Kind::TfTensorArrayScatterV3 => kernel(|[handle, indices, items, flow]| {
            open(&handle)?.write(items.dtype(), rows::scatter(&items, &indices)?).map(|()| [flow])
        }),
        Kind::TfTensorArraySplitV3 => kernel(|[handle, items, lengths, flow]| {
            let mut array = open(&handle)?;
            let pieces = rows::split(&items, &lengths)?;
            let size = array.elements.len();
            let count = pieces.len();
            ensure!(size == count || array.grows && size < count, "its size is {size}, but there are {count} lengths");
            array.write(items.dtype(), (0..).zip(pieces)).map(|()| [flow])
        }),
        Kind::TfTensorArrayReadV3 => {
            let dtype = node.result_dtype()?;
            kernel(move |[handle, index, _]| Ok([open(&handle)?.read(dtype, [scalar(&index, "index")?])?.remove(0)]))
        }
        Kind::TfTensorArrayGatherV3 => {
            let dtype = node.result_dtype()?;
            let shape = Partial(node.get(keys::ELEMENT_SHAPE)?);
            kernel(move |[handle, indices, _]| {
                let mut array = open(&handle)?;
                array.shape = array.shape.merged(&shape)?;
                let items = array.read(dtype, vector(&indices, "indices")?)?;
                let shape = items.iter().try_fold(shape.clone(), |shape, item| shape.fitted(item.shape()))?;
                Ok([rows::join(dtype, shape.whole()?, &Vec::from_iter(items.iter().map(|item| (1, Some(item)))))?])
            })
        }
        Kind::TfTensorArrayConcatV3 => {
            let dtype = node.result_dtype()?;
            let row = Partial(node.get(keys::ELEMENT_SHAPE_EXCEPT0)?);
            kernel(move |[handle, _]| {
                let mut array = open(&handle)?;
                let every = 0..array.elements.len() as i64;
                let items = array.read(dtype, every)?;
                let row = items.iter().try_fold(row.clone(), |row, item| row.fitted(rows::split_shape(item)?.1))?;
                let pieces = Vec::from_iter(items.iter().map(|item| (item.shape()[0], Some(item))));
                rows::concatenate(dtype, row.whole()?, &pieces)
            })
        }
        _ => return Ok(None),
    }))
}

fn open(handle: &Tensor) -> Result<MutexGuard<'_, Array>> {
    let Some(array) = handle.handles()?.first().and_then(|handle| handle.downcast_ref::<Mutex<Array>>()) else {
        bail!("the handle is not a TensorArray's");
    };
    let array = lock(array);
    ensure!(!array.is_closed, "the TensorArray has been closed");
    Ok(array)
}

impl Array {
    /// The handle of the gradient for `source`, whose elements have the axes `outer` in front. This array stops growing.
    fn gradient(&mut self, source: &str, outer: &[usize]) -> Result<Tensor> {
        if let Some(handle) = self.gradients.get(source) {
            return Ok(handle.clone());
        }
        self.grows = false;
        let blank = |element: &Element| match element {
            Element::Fresh => Element::Fresh,
            Element::Held(item) => Element::Zeros([outer, item.shape()].concat()),
            Element::Zeros(shape) | Element::Cleared(shape) => Element::Zeros([outer, shape].concat()),
        };
        let gradient = Array {
            shape: Partial(self.shape.0.as_ref().map(|sizes| [outer, sizes].concat())),
            elements: self.elements.iter().map(blank).collect(),
            clears: true,
            sums: true,
            gradients: BTreeMap::new(),
            ..*self
        };
        let handle = Tensor::from_handles(DType::Resource, &[], vec![Arc::new(Mutex::new(gradient))])?;
        self.gradients.insert(source.to_owned(), handle.clone());
        Ok(handle)
    }

    fn write(&mut self, dtype: DType, items: impl IntoIterator<Item = (i64, Tensor)>) -> Result<()> {
        ensure_dtype(self.dtype, dtype)?;
        for (index, item) in items {
            if self.grows && index >= self.elements.len() as i64 {
                self.elements.resize(length(index, "an index")? + 1, Element::Fresh);
            }
            let place = place(index, self.elements.len())?;
            let shape = self.shape.fitted(item.shape())?;
            self.elements[place] = Element::Held(match &self.elements[place] {
                Element::Fresh | Element::Zeros(_) => item,
                Element::Held(earlier) if self.sums => evaluate(&Prim::Add, &[earlier, &item])?,
                _ => bail!("element {place} of the TensorArray has already been written or read"),
            });
            if self.is_uniform {
                self.shape = shape;
            }
        }
        Ok(())
    }

    fn read(&mut self, dtype: DType, indices: impl IntoIterator<Item = i64>) -> Result<Vec<Tensor>> {
        ensure_dtype(self.dtype, dtype)?;
        let read = |index| {
            let place = place(index, self.elements.len())?;
            let item = match &self.elements[place] {
                Element::Held(item) => item.clone(),
                Element::Fresh => Tensor::zeros(dtype, self.shape.whole()?)?,
                Element::Zeros(shape) => Tensor::zeros(dtype, shape)?,
                Element::Cleared(_) => bail!(
                    "element {place} of the TensorArray was cleared by an earlier read; set clear_after_read to false"
                ),
            };
            self.elements[place] =
                if self.clears { Element::Cleared(item.shape().to_vec()) } else { Element::Held(item.clone()) };
            Ok(item)
        };
        indices.into_iter().map(read).collect()
    }
}
