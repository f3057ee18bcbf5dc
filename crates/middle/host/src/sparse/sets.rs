//! Ops that take each line along the last axis as a whole: as a set, or as a sequence to be edited into another.

use std::collections::{BTreeMap, BTreeSet};

use tenrace_ir::{Kind, keys};
use tenrace_tensor::{DType, Result, Tensor, bail, ensure, row_major_strides};

use super::{Sparse, index_matrix, place_in};
use crate::Kernel;
use crate::node::{Node, one_result};
use crate::operands::{self, convert};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Element<'a> {
    Number(i64),
    Bytes(&'a [u8]),
}

fn elements(values: &Tensor) -> Result<Vec<Element<'_>>> {
    Ok(match values.dtype() {
        DType::String => values.strings()?.iter().map(|text| Element::Bytes(text)).collect(),
        dtype if dtype.is_integer() => values.to_i64s()?.into_iter().map(Element::Number).collect(),
        dtype => values.bytes().chunks_exact(dtype.size().max(1)).map(Element::Bytes).collect(),
    })
}

/// The lines of a tensor that are not empty.
struct Lines<'a> {
    /// The shape without the last axis.
    shape: Vec<usize>,
    by_index: BTreeMap<Vec<i64>, Vec<Element<'a>>>,
}

impl<'a> Lines<'a> {
    fn of_dense(dense: &'a Tensor) -> Result<Lines<'a>> {
        let Some((&length, shape @ [_, ..])) = dense.shape().split_last() else {
            bail!("a set must have at least 2 dimensions, but has the shape {:?}", dense.shape())
        };
        let strides = row_major_strides(shape);
        let index =
            |line: usize| strides.iter().zip(shape).map(|(stride, size)| (line / stride % size) as i64).collect();
        let by_index = elements(dense)?
            .chunks(length.max(1))
            .enumerate()
            .map(|(line, members)| (index(line), members.to_vec()))
            .collect();
        Ok(Lines { shape: shape.to_vec(), by_index })
    }

    /// From the three `parts` of a sparse tensor. If it `validates`, its indices must be in order.
    fn of_sparse(parts: &'a [Tensor], validates: bool) -> Result<Lines<'a>> {
        let (sparse, values, mut shape) =
            (Sparse::from(parts, 0)?, elements(&parts[1])?, operands::sizes(&parts[2], "the shape")?);
        ensure!(
            !validates || sparse.coordinates().is_sorted_by(|a, b| a < b),
            "the indices are repeated or out of order; see tf.sparse.reorder"
        );
        let line = |(at, entries): (&[i64], Vec<usize>)| {
            (at.to_vec(), entries.into_iter().map(|entry| values[entry]).collect())
        };
        let by_index = sparse.lines()?.into_iter().map(line).collect();
        shape.pop();
        Ok(Lines { shape, by_index })
    }

    fn line(&self, at: &[i64]) -> &[Element<'a>] {
        self.by_index.get(at).map_or(&[], Vec::as_slice)
    }

    fn set(&self, at: &[i64]) -> BTreeSet<Element<'a>> {
        self.line(at).iter().copied().collect()
    }

    /// The indices of the lines that either has.
    fn with<'s>(&'s self, other: &'s Lines) -> BTreeSet<&'s Vec<i64>> {
        self.by_index.keys().chain(other.by_index.keys()).collect()
    }
}

pub fn operation(node: Node) -> Result<Kernel> {
    // Whether a member is kept, given whether each set has it.
    type Keeps = fn(bool, bool) -> bool;
    let operations: [(&str, Keeps); 4] =
        [("a-b", |_, b| !b), ("b-a", |a, _| !a), ("intersection", |a, b| a && b), ("union", |_, _| true)];
    let (keeps, validates) = (node.choice(keys::SET_OPERATION, &operations)?, node.get(keys::VALIDATE_INDICES)?);
    let (is_first_sparse, dtype) =
        (node.graph.kind(node.op) == Kind::TfSparseToSparseSetOperation, node.result_dtypes()?[1]);
    Ok(Box::new(move |inputs| {
        let (first, second) = inputs.split_at(if is_first_sparse { 3 } else { 1 });
        let [first, second] = [first, second].map(|parts| match parts {
            [dense] => Lines::of_dense(dense),
            _ => Lines::of_sparse(parts, validates),
        });
        let (first, second) = (first?, second?);
        ensure!(
            first.shape == second.shape,
            "there are {:?} sets on one side, but {:?} on the other",
            first.shape,
            second.shape
        );
        let (mut indices, mut numbers, mut strings, mut longest) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for at in first.with(&second) {
            let (a, b) = (first.set(at), second.set(at));
            for (column, member) in
                (0..).zip(a.union(&b).filter(|member| keeps(a.contains(member), b.contains(member))))
            {
                indices.push([&at[..], &[column]].concat());
                longest = longest.max(column + 1);
                match *member {
                    Element::Number(number) => numbers.push(number),
                    Element::Bytes(text) => strings.push(text.to_vec()),
                }
            }
        }
        let values = match dtype {
            DType::String => Tensor::from_strings(&[strings.len()], strings)?,
            _ if dtype.is_integer() => convert(&Tensor::vector(&numbers), dtype)?,
            _ => bail!("a set holds integers or strings, not {dtype}"),
        };
        let shape = Vec::from_iter(first.shape.iter().map(|&size| size as i64).chain([longest]));
        Ok(vec![index_matrix(indices, shape.len())?, values, Tensor::vector(&shape)])
    }))
}

pub fn sizes(node: Node) -> Result<Kernel> {
    let validates = node.get(keys::VALIDATE_INDICES)?;
    Ok(one_result(move |inputs| {
        let lines = Lines::of_sparse(inputs, validates)?;
        let mut sizes = Tensor::zeros(DType::I32, &lines.shape)?;
        for at in lines.by_index.keys() {
            sizes.values_mut()?[place_in(at, &lines.shape)?] = lines.set(at).len() as i32;
        }
        Ok(sizes)
    }))
}

/// The fewest insertions, deletions and substitutions that make `a` into `b`.
fn levenshtein(a: &[Element], b: &[Element]) -> usize {
    let mut costs = Vec::from_iter(0..=b.len());
    for (done, from) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut costs[0], done + 1);
        for (place, to) in b.iter().enumerate() {
            let best = (diagonal + usize::from(from != to)).min(costs[place].min(costs[place + 1]) + 1);
            diagonal = std::mem::replace(&mut costs[place + 1], best);
        }
    }
    costs[b.len()]
}

pub fn edit_distance(node: Node) -> Result<Kernel> {
    let normalizes = node.get(keys::NORMALIZE)?;
    Ok(one_result(move |inputs| {
        let (guesses, truths) = (Lines::of_sparse(&inputs[..3], false)?, Lines::of_sparse(&inputs[3..], false)?);
        ensure!(guesses.shape.len() == truths.shape.len(), "the hypothesis and the truth must have the same rank");
        let shape = Vec::from_iter(guesses.shape.iter().zip(&truths.shape).map(|(&a, &b)| a.max(b)));
        let mut distances = Tensor::zeros(DType::F32, &shape)?;
        for at in guesses.with(&truths) {
            let (truth, place) = (truths.line(at), place_in(at, &shape)?);
            let unit = if normalizes { truth.len() as f32 } else { 1.0 };
            distances.values_mut()?[place] = levenshtein(guesses.line(at), truth) as f32 / unit;
        }
        Ok(distances)
    }))
}
