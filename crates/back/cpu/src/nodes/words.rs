//! Sums of products over *words*, each of which holds several narrow numbers of neighbouring channels.
//!
//! A plain sum does one product in each lane. With words, one instruction adds all the products of a lane. A layer of
//! 64 int8 input channels is then a layer of 16 words:
//!
//! ```text
//! before:  for k in 0..64:  sum += int32(x[k]) * int32(w[k])
//! after:   for k in 0..16:  sum = dot_quads(x[4k..4k + 4], w[4k..4k + 4], sum)
//! ```
//!
//! The input is in words as it lies in memory. The words of the weights are a formula, which packing evaluates.

use tenrace_codegen::Feature;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, Result};

use super::convert::Converter;
use super::convolution::{ConvolutionSizes, Filter, WindowAxis};
use super::integers::Interval;
use super::weights::Weights;
use super::{NodeId, NodeKind};
use crate::affine::row_major;
use crate::arithmetic::{Products, WORD_BYTES, stays_narrow};

const NIBBLE: Interval = Interval { low: -8, high: 7 };

/// One convolution with constant weights. Their axes are the taps, the input channel and the output channel.
#[derive(Clone, Copy)]
pub(super) struct Layer<'a> {
    pub weights: &'a Weights,
    pub axes: &'a [WindowAxis],
    pub sizes: ConvolutionSizes,
}

impl Layer<'_> {
    /// Whether the input channels group into words of `dtype`, and there are columns to fill lanes with.
    pub fn has_words_of(self, dtype: DType) -> bool {
        self.sizes.inputs.is_multiple_of(WORD_BYTES / dtype.size()) && self.sizes.outputs > 1
    }

    pub fn columns(self) -> usize {
        self.sizes.groups * self.sizes.outputs
    }

    pub fn input_axis(self) -> usize {
        self.axes.len()
    }
}

impl Converter<'_> {
    /// The float32 sum of the products of the bfloat16 `x` and weights, if the target has an instruction for pairs.
    pub(super) fn sum_of_bfloats(&mut self, x: NodeId, layer: Layer) -> Result<Option<NodeId>> {
        let are_bfloats = self.dtype(x) == DType::BF16 && layer.weights.dtype == DType::BF16;
        if !self.target.has(Feature::Bfloat16) || !are_bfloats || !layer.has_words_of(DType::BF16) {
            return Ok(None);
        }
        self.sum_of_words(x, layer, Products::Bfloats).map(Some)
    }

    /// The sum over the words of `x`, whose type is that of the numbers in them.
    pub(super) fn sum_of_words(&mut self, x: NodeId, layer: Layer, products: Products) -> Result<NodeId> {
        let per_word = WORD_BYTES / self.dtype(x).size();
        let words = self.words_of_input(x);
        let mut shape = layer.weights.shape.clone();
        shape[layer.input_axis()] /= per_word;
        let node = self.words_of_weights(layer.weights, layer.input_axis(), per_word);
        let filter = Filter { node, offset: 0, strides: row_major(&shape) };
        let sizes = ConvolutionSizes { inputs: layer.sizes.inputs / per_word, ..layer.sizes };
        let sum = self.convolution(words, &filter, layer.axes.to_vec(), sizes)?;
        self.set_products(sum, products);
        Ok(sum)
    }

    pub(super) fn set_products(&mut self, sum: NodeId, products: Products) {
        let NodeKind::Fold(fold) = &mut self.nodes.list[sum].kind else { unreachable!("a sum is a fold") };
        fold.products = products;
        if products == Products::Bfloats {
            let product = fold.operand;
            self.nodes.list[product].dtype = DType::F32;
            self.nodes.list[sum].dtype = DType::F32;
        }
    }

    pub(super) fn words_of_input(&mut self, x: NodeId) -> NodeId {
        self.push(NodeKind::Bitcast(x), DType::I32, self.count(x) * self.dtype(x).size() / WORD_BYTES)
    }

    /// The weights with each `per_word` along `axis` as one element, in row-major order. The first is in the lowest bits.
    ///
    /// Large weights that need only half the bits of their place in a word are given only those. Tiles widen them.
    pub(super) fn words_of_weights(&mut self, weights: &Weights, axis: usize, per_word: usize) -> NodeId {
        let mut shape = weights.shape.clone();
        let mut strides = weights.strides.clone();
        shape[axis] /= per_word;
        strides[axis] *= per_word as i64;

        let fits_in_half = weights.dtype.is_integer()
            && if per_word == 2 { weights.range().fits(DType::I8) } else { weights.range().is_within(NIBBLE) };
        let wide_bytes = weights.count() * WORD_BYTES / per_word;
        let is_halved = fits_in_half && stays_narrow(wide_bytes, self.target.l2);
        let bits = if is_halved { 16 } else { 32 } / per_word as i64;
        // `emit::products::widen_word` shows why nibbles are stored so.
        let (order, excess) = if bits == 4 { ([0, 2, 1, 3], -NIBBLE.low) } else { ([0, 1, 2, 3], 0) };

        let mut word = None;
        for (place, index) in (0..).zip(&order[..per_word]) {
            let numbers = self.view(weights.node, index * weights.strides[axis], &shape, &strides);
            let mut field = self.bits_of(numbers);
            for (prim, scalar) in [(Prim::Add, excess), (Prim::And, (1 << bits) - 1), (Prim::ShiftLeft, place * bits)] {
                field = if scalar == 0 { field } else { self.map_with_scalar(prim, field, scalar) };
            }
            word = Some(word.map_or(field, |lower| self.map(Prim::Or, &[lower, field])));
        }
        self.cast(word.expect("a word holds numbers"), if is_halved { DType::I16 } else { DType::I32 })
    }

    /// An int32 whose low bits are those of an integer or of a bfloat16.
    fn bits_of(&mut self, numbers: NodeId) -> NodeId {
        if self.dtype(numbers) != DType::BF16 {
            return self.cast(numbers, DType::I32);
        }
        let floats = self.cast(numbers, DType::F32);
        let bitcast = NodeKind::Map(Prim::Bitcast { to: DType::I32 }, vec![floats]);
        let bits = self.push(bitcast, DType::I32, self.count(numbers));
        self.map_with_scalar(Prim::ShiftRight, bits, 16)
    }
}
