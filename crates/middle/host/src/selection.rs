//! Ops that select and regroup elements, into results whose size the data decides.

use std::collections::{HashMap, HashSet};

use tenrace_ir::{Graph, Kind, Op};
use tenrace_prims::{Prim, evaluate};
use tenrace_tensor::{DType, Result, Tensor, bail, element_count, ensure, row_major_strides};

use crate::Kernel;
use crate::canvas::{Canvas, pick};
use crate::node::{Node, one_result};
use crate::operands::{dims, index, int_vector, offsets, size};

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<Kernel>> {
    let index_type = || Node { graph, op }.result_dtypes().map(|dtypes| dtypes.get(1).copied().unwrap_or(DType::I32));
    let results = graph.results(op).len();
    Ok(Some(match graph.kind(op) {
        Kind::TfWhere => one_result(|inputs| true_places(&inputs[0])),
        Kind::TfUnique | Kind::TfUniqueV2 | Kind::TfUniqueWithCounts | Kind::TfUniqueWithCountsV2 => {
            let dtype = index_type()?;
            Box::new(move |inputs| Ok(unique(&inputs[0], inputs.get(1), dtype)?.into_iter().take(results).collect()))
        }
        Kind::TfListDiff => {
            let dtype = index_type()?;
            Box::new(move |inputs| difference(&inputs[0], &inputs[1], dtype))
        }
        Kind::TfDynamicPartition => Box::new(move |inputs| partition(&inputs[0], &inputs[1], results)),
        Kind::TfDynamicStitch | Kind::TfParallelDynamicStitch => one_result(stitch),
        Kind::TfRepeats => Box::new(|inputs| repeats(&inputs[0])),
        _ => return Ok(None),
    }))
}

/// For each index, the place of the last equal one before it, or else its own; and whether any has an equal.
fn repeats(indices: &Tensor) -> Result<Vec<Tensor>> {
    let (indices, mut latest) = (int_vector(indices, "indices")?, foldhash::HashMap::default());
    let earlier =
        Vec::from_iter(indices.iter().enumerate().map(|(place, index)| latest.insert(index, place).unwrap_or(place)));
    Ok(vec![offsets(DType::I32, &earlier)?, Tensor::scalar(latest.len() < indices.len())])
}

/// The coordinates of the elements that are not zero.
fn true_places(input: &Tensor) -> Result<Tensor> {
    ensure!(!input.shape().is_empty(), "the input must not be a scalar");
    let (flags, shape) = (evaluate(&Prim::Convert { to: DType::Bool }, &[input])?, input.shape());
    let places = flags.bytes().iter().enumerate().filter(|(_, flag)| **flag != 0).map(|(place, _)| place);
    let (mut result, strides) =
        (Tensor::zeros(DType::I64, &[places.clone().count(), shape.len()])?, row_major_strides(shape));
    for (row, mut place) in result.values_mut::<i64>()?.chunks_exact_mut(shape.len()).zip(places) {
        for (coordinate, &stride) in row.iter_mut().zip(&strides) {
            (*coordinate, place) = ((place / stride) as i64, place % stride);
        }
    }
    Ok(result)
}

/// What tells the elements of a tensor apart.
struct Keys {
    /// The elements, with one zero in the place of both.
    canonical: Tensor,
    /// Which are NaN, and so equal to nothing; empty for types without one.
    unordered: Vec<bool>,
}

impl Keys {
    fn of(tensor: &Tensor) -> Result<Keys> {
        let dtype = tensor.dtype();
        ensure!(dtype.is_plain() || dtype == DType::String, "a {dtype} cannot be compared");
        if !dtype.is_float() && !dtype.is_complex() {
            return Ok(Keys { canonical: tensor.clone(), unordered: Vec::new() });
        }
        let canonical = evaluate(&Prim::Add, &[tensor, &Tensor::zeros(dtype, tensor.shape())?])?;
        Ok(Keys { canonical, unordered: evaluate(&Prim::Ne, &[tensor, tensor])?.values()?.to_vec() })
    }

    fn get(&self, place: usize) -> Option<&[u8]> {
        let (tensor, size) = (&self.canonical, self.canonical.dtype().size());
        let key = if size > 0 { &tensor.bytes()[place * size..][..size] } else { &tensor.strings().ok()?[place] };
        (self.unordered.get(place) != Some(&true)).then_some(key)
    }
}

/// The places where each key first appears, the number among those of each key, and their counts.
fn group<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = Option<K>>) -> [Vec<usize>; 3] {
    let (mut seen, [mut firsts, mut numbers, mut counts]) = (HashMap::new(), [const { Vec::new() }; 3]);
    for (place, key) in keys.enumerate() {
        let number = key.map_or(firsts.len(), |key| *seen.entry(key).or_insert(firsts.len()));
        if number == firsts.len() {
            firsts.push(place);
            counts.push(0);
        }
        counts[number] += 1;
        numbers.push(number);
    }
    [firsts, numbers, counts]
}

/// The distinct slices along `axis` in the order that they appear, the number of each slice, and their counts.
fn unique(input: &Tensor, axis: Option<&Tensor>, dtype: DType) -> Result<[Tensor; 3]> {
    let (shape, rank) = (input.shape(), input.shape().len() as i64);
    let axis = match axis.map(|axis| int_vector(axis, "axis")).transpose()?.as_deref() {
        None | Some([]) => dims::<1>(input, "x").map(|_| 0)?,
        Some(&[axis]) if (-rank..rank).contains(&axis) => axis.rem_euclid(rank) as usize,
        Some(other) => bail!("`axis` must be one axis of the shape {shape:?}, not {other:?}"),
    };
    ensure!(i32::try_from(shape[axis]).is_ok(), "{} slices are too many", shape[axis]);
    let (keys, length, inner) = (Keys::of(input)?, shape[axis], row_major_strides(shape)[axis]);
    let [firsts, numbers, counts] = if input.len() == length {
        group((0..length).map(|place| keys.get(place)))
    } else {
        let places =
            |slice: usize| (0..input.len() / length).map(move |at| (at / inner * length + slice) * inner + at % inner);
        group((0..length).map(|slice| places(slice).map(|place| keys.get(place)).collect::<Option<Vec<_>>>()))
    };
    let distinct = evaluate(&Prim::Gather { axis }, &[input, &offsets(DType::I64, &firsts)?])?;
    Ok([distinct, offsets(dtype, &numbers)?, offsets(dtype, &counts)?])
}

/// The elements of `x` that `y` lacks, and their places.
fn difference(x: &Tensor, y: &Tensor, dtype: DType) -> Result<Vec<Tensor>> {
    let ([length], [removed]) = (dims(x, "x")?, dims(y, "y")?);
    ensure!(x.dtype() == y.dtype(), "`x` is {}, but `y` is {}", x.dtype(), y.dtype());
    let (keys, others) = (Keys::of(x)?, Keys::of(y)?);
    let others: HashSet<&[u8]> = (0..removed).filter_map(|place| others.get(place)).collect();
    let kept = Vec::from_iter((0..length).filter(|&place| keys.get(place).is_none_or(|key| !others.contains(key))));
    Ok(vec![pick(x, &kept)?, offsets(dtype, &kept)?])
}

/// The shape of the slices of `data`, which has one for each element of `labels`.
fn slice_shape<'a>(data: &'a Tensor, labels: &Tensor, name: &str) -> Result<&'a [usize]> {
    let Some(rest) = data.shape().strip_prefix(labels.shape()) else {
        bail!("the shape of `data`, {:?}, must start with that of `{name}`, {:?}", data.shape(), labels.shape())
    };
    Ok(rest)
}

fn partition(data: &Tensor, partitions: &Tensor, count: usize) -> Result<Vec<Tensor>> {
    let (slice, mut members) = (slice_shape(data, partitions, "partitions")?, vec![Vec::new(); count]);
    for (row, part) in partitions.to_i64s()?.into_iter().enumerate() {
        members[index(part, count, "partitions")?].push(row as i64);
    }
    let rows = data.reshaped(&[&[partitions.len()], slice].concat())?;
    members.iter().map(|members| evaluate(&Prim::Gather { axis: 0 }, &[&rows, &Tensor::vector(members)])).collect()
}

/// `inputs` are indices, then as many tensors of data. The last slice at an index stays; an index without one has zeros.
fn stitch(inputs: &[Tensor]) -> Result<Tensor> {
    let (indices, data) = inputs.split_at(inputs.len() / 2);
    ensure!(!data.is_empty() && data.len() == indices.len(), "there must be a tensor of data for each of indices");
    let slice = slice_shape(&data[0], &indices[0], "indices")?;
    let mut places = Vec::new();
    for (indices, data) in indices.iter().zip(data) {
        let own = slice_shape(data, indices, "indices")?;
        ensure!(own == slice, "all slices of `data` must have one shape, but have {slice:?} and {own:?}");
        places.push(indices.to_i64s()?.into_iter().map(|place| size(place, "indices")).collect::<Result<Vec<_>>>()?);
    }
    let (rows, width) = (places.iter().flatten().max().map_or(0, |last| last + 1), element_count(slice)?);
    let mut merged = Canvas::new(data[0].dtype(), &[&[rows], slice].concat())?;
    for (places, data) in places.iter().zip(data) {
        places.iter().enumerate().try_for_each(|(row, place)| merged.copy(place * width, data, row * width, width))?;
    }
    merged.finish()
}
