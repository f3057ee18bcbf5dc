//! A matrix of weights as integers and scales: those that the model stores, or new ones.

use tenrace_ir::Value;
use tenrace_prims::{ByteProducts, Formula, Prim};
use tenrace_tensor::{DType, Tensor};

use super::tables::{BLOCK, MOST_OF_A_RUN, MOST_OF_A_SHORT, Request, Tables};
use super::{Narrowing, Precision};
use crate::{Cx, Result};

/// Where the machine needs bounded weights, the bound is on so many neighbours.
const BOUNDED_RUN: usize = 2;

/// Weights that a model stores as int8, whose zero is 0.
#[derive(Clone)]
pub(crate) struct StoredWeights {
    pub integers: Value,
    /// As a matrix: a row for each index along `axis`, or just one, and a column for each block along the other axis.
    pub scales: Tensor,
    pub axis: Option<usize>,
    /// They are integers from -8 to 7.
    pub are_nibbles: bool,
}

/// The rows of the matrix are the terms of a layer's sums, and its columns are the outputs.
pub(super) struct Levels {
    /// int8 or int16.
    pub integers: Value,
    pub tables: Tables,
    pub bound: Option<Bound>,
    /// For int16: the greatest level that activations may have, so that no sum overflows.
    pub most_of_activations: Option<i64>,
}

/// The attributes of a `core.bounded` along the terms.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    run: usize,
    least: i64,
    most: i64,
}

const NIBBLES: Bound = Bound { run: 1, least: -8, most: 7 };

impl Levels {
    pub fn blocks(&self) -> usize {
        self.tables.scales.shape()[0]
    }

    /// The type of activations that the machine multiplies by these fastest.
    pub fn activation_type(&self, bytes: ByteProducts) -> DType {
        match bytes {
            _ if self.most_of_activations.is_some() => DType::I16,
            ByteProducts::Signed => DType::I8,
            ByteProducts::Unsigned => DType::U8,
            ByteProducts::UnsignedIfBounded if self.bound.is_some() => DType::U8,
            ByteProducts::UnsignedIfBounded | ByteProducts::None => DType::I16,
        }
    }

    /// What the weights and their scales take in memory.
    pub fn bytes(&self, count: usize) -> usize {
        let are_nibbles = self.bound.is_some_and(|bound| bound.most == NIBBLES.most);
        let bits = if self.most_of_activations.is_some() {
            16
        } else if are_nibbles {
            4
        } else {
            8
        };
        count * bits / 8 + self.tables.scales.bytes().len()
    }
}

/// Shares the 31 bits of a sum of so many `terms` between its two factors.
///
/// The activations' largest level and the weights' *mean* level multiply to `2^31 / terms`. The activations get 16 times
/// the levels, which is about how far their largest lies above their mean where they have outliers.
fn most_of_wide_activations(terms: usize) -> i64 {
    (4 * (i64::from(i32::MAX) / terms as i64).isqrt()).min(MOST_OF_A_SHORT - 1)
}

impl Cx<'_> {
    /// The integers of `levels` in `shape`, in which the terms of a sum lie side by side along `axis`.
    pub(super) fn bounded_integers(&mut self, levels: &Levels, shape: &[usize], axis: usize) -> Result<Value> {
        let integers = self.reshape(levels.integers, shape)?;
        match levels.bound {
            Some(Bound { run, least, most }) => self.apply(Prim::Bounded { axis, run, least, most }, &[integers]),
            None => Ok(integers),
        }
    }

    /// Rounds the float32 `matrix`. `None` if it has a weight that is not finite.
    pub(super) fn new_levels(
        &mut self,
        narrowing: &Narrowing,
        matrix: Value,
        precision: Precision,
    ) -> Result<Option<Levels>> {
        let [terms, outputs] = self.shape_of_rank(matrix, "the weights")?;
        let most_of_activations = (precision == Precision::Int16).then(|| most_of_wide_activations(terms));
        let dtype = if precision == Precision::Int16 { DType::I16 } else { DType::I8 };
        let (request, bound, [least, most]) = if let Some(most) = most_of_activations {
            (Request::Shorts { total: i64::from(i32::MAX) / (most + 1) }, None, [-MOST_OF_A_SHORT, MOST_OF_A_SHORT])
        } else if precision == Precision::Int4 && terms.is_multiple_of(BLOCK) {
            (Request::Nibbles, Some(NIBBLES), [NIBBLES.least, NIBBLES.most])
        } else if narrowing.multipliers.bytes == ByteProducts::UnsignedIfBounded {
            let run = BOUNDED_RUN;
            (Request::Bytes { run }, Some(Bound { run, least: -MOST_OF_A_RUN, most: MOST_OF_A_RUN }), [-127, 127])
        } else {
            (Request::Bytes { run: 1 }, None, [-127, 127])
        };
        let Some(formula) = Formula::of(self.builder.graph(), matrix) else { return Ok(None) };
        let Some(tables) = narrowing.tables.get(formula, request)? else { return Ok(None) };

        let blocks = tables.scales.shape()[0];
        let in_blocks = self.reshape(matrix, [blocks, terms / blocks, outputs])?;
        let scales = self.constant(tables.scales.reshaped(&[blocks, 1, outputs])?);
        let integers = self.formula([in_blocks, scales], |[weights, scales]| {
            (weights / scales).round().to(DType::I32).max(least).min(most).to(dtype)
        })?;
        Ok(Some(Levels { integers: self.reshape(integers, [terms, outputs])?, tables, bound, most_of_activations }))
    }

    /// The integers behind `weights`, seen as those are, if the model stores them with a scale for all of them, or for each
    /// index along one axis and perhaps for blocks along another.
    pub(super) fn stored_weights(&mut self, weights: Value) -> Result<Option<StoredWeights>> {
        if let Some(stored) = self.origins.stored.get(&weights) {
            return Ok(Some(stored.clone()));
        }
        let graph = self.builder.graph();
        let Some(op) = graph.definition(weights) else { return Ok(None) };
        let Some(view @ (Prim::Transpose { .. } | Prim::Reshape { .. })) = Prim::of(graph, op) else { return Ok(None) };
        let source = graph.operands(op)[0];
        let Some(stored) = self.stored_weights(source)? else { return Ok(None) };
        // Axes of size 1 may come and go, but the others must stay whole.
        let long_axes = |shape: Vec<usize>| Vec::from_iter(shape.into_iter().enumerate().filter(|&(_, size)| size > 1));
        let [before, after] = [source, weights].map(|value| long_axes(self.shape(value)));
        let new_place = |axis: usize| match &view {
            Prim::Transpose { order } => order.iter().position(|&old| old == axis),
            _ if !before.iter().map(|(_, size)| size).eq(after.iter().map(|(_, size)| size)) => None,
            _ => before.iter().position(|&(old, _)| old == axis).map(|place| after[place].0),
        };
        let axis = stored.axis.and_then(new_place);
        if axis.is_some() != stored.axis.is_some() {
            return Ok(None);
        }
        Ok(Some(StoredWeights { integers: self.apply(view, &[stored.integers])?, axis, ..stored }))
    }

    /// `stored`, whose integers are now the `matrix`.
    pub(super) fn stored_levels(
        &mut self,
        narrowing: &Narrowing,
        stored: &StoredWeights,
        matrix: Value,
    ) -> Result<Option<Levels>> {
        let Some(formula) = Formula::of(self.builder.graph(), matrix) else { return Ok(None) };
        let mut scales = stored.scales.clone();
        if stored.axis.is_none() {
            scales = tenrace_prims::evaluate(&Prim::Broadcast { shape: vec![self.shape(matrix)[1], 1] }, &[&scales])?;
        }
        let tables = narrowing.tables.get(formula, Request::Stored(scales))?;
        Ok(tables.map(|tables| Levels {
            integers: matrix,
            tables,
            bound: stored.are_nibbles.then_some(NIBBLES),
            most_of_activations: None,
        }))
    }
}
