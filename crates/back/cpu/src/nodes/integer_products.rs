//! Sums of products of small integers with constant weights, in whichever form is fastest and still exact.
//!
//! That is quads of bytes if the target has dot products, or if the weights are so small that x86's pairs of byte
//! products cannot saturate. Otherwise it is pairs of int16. Where the channels do not group into words, as in a
//! depthwise layer, the sum is done in floats if no total can pass 2^24.

use tenrace_ir::Value;
use tenrace_prims::{ByteProducts, Combine, Prim};
use tenrace_tensor::{DType, Result, Tensor};

use super::NodeId;
use super::convert::Converter;
use super::convolution::{Filter, WindowAxis};
use super::integers::{EXACT_IN_FLOAT, Interval, SmallInteger, fits_int32};
use super::weights::{Bound, Weights};
use super::words::Layer;
use crate::arithmetic::{Products, multipliers};

/// The most words whose products are added as int16.
const MOST_WORDS_IN_HALVES: usize = 2;

impl Converter<'_> {
    /// An int32 convolution of the narrow integers `x`, if there is a fast way to do it.
    pub(super) fn integer_convolution(&mut self, x: NodeId, layer: Layer) -> Result<Option<NodeId>> {
        let weights = layer.weights;
        let has_huge_stride = weights.strides.iter().any(|&stride| stride >= 1 << 22);
        if !fits_int32(self.dtype(x)) || !fits_int32(weights.dtype) || has_huge_stride {
            return Ok(None);
        }
        let input = self.small_integer(x);
        let terms = (weights.count() / layer.columns()) as i64;
        let mut magnitude = input.range().magnitude().saturating_mul(weights.range().magnitude()).saturating_mul(terms);

        let sum = if let Some(sum) = self.sum_of_quads(x, layer)? {
            sum
        } else if input.range().fits(DType::I16) && weights.range().fits(DType::I16) && layer.has_words_of(DType::I16) {
            let halves = self.in_type(x, 0, DType::I16);
            self.sum_of_words(halves, layer, Products::Pairs)?
        } else {
            let Some(sizes) = self.column_sums(weights, i64::abs)? else { return Ok(None) };
            magnitude = input.range().magnitude().saturating_mul(sizes.into_iter().max().unwrap_or(0));
            if magnitude > EXACT_IN_FLOAT {
                return Ok(None);
            }
            self.sum_of_floats(input, layer)?
        };
        let may_wrap = magnitude > i32::MAX.into();
        let range = if may_wrap { Interval::of(DType::I32) } else { Interval::around_zero(magnitude) };
        Ok(Some(self.track(SmallInteger::new(sum, range), DType::I32)))
    }

    /// The integers `x` less `shift`, in the type `dtype`, which holds them.
    fn in_type(&mut self, x: NodeId, shift: i64, dtype: DType) -> NodeId {
        if self.dtype(x) == dtype && shift == 0 {
            return x;
        }
        let small = self.small_integer(x);
        self.materialise(small.plus(-shift), dtype)
    }

    /// The form in which the target multiplies bytes by these weights, whose terms run along `axis`, and the type of the
    /// bytes.
    fn quads_for(&self, weights: &Weights, axis: usize) -> Option<(Products, DType)> {
        if !weights.range().fits(DType::I8) {
            return None;
        }
        match multipliers(self.target).bytes {
            ByteProducts::Signed => return Some((Products::SignedQuads, DType::I8)),
            ByteProducts::Unsigned => return Some((Products::Quads, DType::U8)),
            ByteProducts::UnsignedIfBounded => {}
            ByteProducts::None => return None,
        }
        // Each int16 sums two of the four weights of every word.
        let largest_sum = |words: usize| match weights.bound {
            Some(Bound { axis: own, run, sums }) if own == axis && run.is_multiple_of(2) && words == 1 => {
                sums.magnitude()
            }
            Some(Bound { axis: own, run, sums }) if own == axis && run.is_multiple_of(4 * words) => sums.magnitude(),
            _ => 2 * words as i64 * weights.range().magnitude(),
        };
        let fits = |&words: &usize| {
            weights.shape[axis].is_multiple_of(4 * words) && i64::from(u8::MAX) * largest_sum(words) <= i16::MAX.into()
        };
        let words = (1..=MOST_WORDS_IN_HALVES).rfind(fits)?;
        Some((Products::SmallQuads { words }, DType::U8))
    }

    /// The sum over quads of bytes, if the target and the layer suit them.
    ///
    /// The input may be shifted into the range of the byte that the instruction takes, and the shift added back after:
    /// `Σ x w = Σ (x - shift) w + shift Σ w`.
    fn sum_of_quads(&mut self, x: NodeId, layer: Layer) -> Result<Option<NodeId>> {
        let range = self.small_integer(x).range();
        let Some((products, byte)) = self.quads_for(layer.weights, layer.input_axis()) else { return Ok(None) };
        if range.high - range.low >= 256 || !layer.has_words_of(byte) {
            return Ok(None);
        }
        if range.fits(byte) {
            let bytes = self.in_type(x, 0, byte);
            return self.sum_of_words(bytes, layer, products).map(Some);
        }
        // Padding takes no part in the sum, so a shift could not be undone at the borders.
        if layer.axes.iter().any(WindowAxis::is_padded) {
            return Ok(None);
        }
        let Some(column_sums) = self.column_sums(layer.weights, |weight| weight)? else { return Ok(None) };
        let shift = range.low - Interval::of(byte).low;
        let bytes = self.in_type(x, shift, byte);
        let sum = self.sum_of_words(bytes, layer, products)?;
        let corrections: Vec<i32> = column_sums.into_iter().map(|sum| (sum * shift) as i32).collect();
        let corrections = self.constant(Tensor::vector(&corrections));
        let rows = self.count(sum) / layer.columns();
        let corrections = self.view(corrections, 0, &[rows, layer.columns()], &[0, 1]);
        Ok(Some(self.map(Prim::Add, &[sum, corrections])))
    }

    /// The weights are a plain constant.
    fn sum_of_floats(&mut self, input: SmallInteger, layer: Layer) -> Result<NodeId> {
        let floats = self.materialise(input, DType::F32);
        let integers = self.as_constant(layer.weights.node).expect("its columns have been summed");
        let weights = tenrace_prims::evaluate(&Prim::Convert { to: DType::F32 }, &[integers])?;
        let filter = Filter { node: self.constant(weights), offset: 0, strides: layer.weights.strides.clone() };
        self.convolution(floats, &filter, layer.axes.to_vec(), layer.sizes)
    }

    /// The product of `left`, whose last two axes are the blocks and their terms, with `weights` that have block scales.
    /// `None` unless `left` is narrow integers as float32, and suits the target's words. Each block is then summed in
    /// integers.
    pub(super) fn sum_in_blocks(&mut self, left: Value, weights: &Weights) -> Option<NodeId> {
        let scales = weights.block_scales?;
        let (Prim::Convert { .. }, &[integers]) = self.definition(left)? else { return None };
        let x = self.ids[&integers];
        let products = match self.quads_for(weights, 1) {
            Some((products, byte)) if self.dtype(x) == byte => products,
            _ if self.dtype(x) == DType::I16 => Products::Pairs,
            _ => return None,
        };
        let per_word = if products == Products::Pairs { 2 } else { 4 };
        let &[blocks, block, outputs] = &weights.shape[..] else { return None };
        let largest_sum = self.small_integer(x).range().magnitude() * weights.range().magnitude() * block as i64;
        if !block.is_multiple_of(8) || outputs == 1 || largest_sum > i32::MAX.into() {
            return None;
        }

        let rows = self.count(x) / (blocks * block);
        let space = [rows, outputs, blocks, block / per_word];
        let [_, outputs_apart, _, words] = space.map(|size| size as i64);
        let left = self.words_of_input(x);
        let left = self.view(left, 0, &space, &[blocks as i64 * words, 0, words, 1]);
        let right = self.words_of_weights(weights, 1, per_word);
        let right = self.view(right, 0, &space, &[0, 1, words * outputs_apart, outputs_apart]);
        let scales = self.view(scales, 0, &space, &[0, 1, outputs_apart, 0]);
        let product = self.map(Prim::Mul, &[left, right]);
        let product = self.cast(product, DType::F32);
        let scaled = self.map(Prim::Mul, &[product, scales]);
        let sum = self.fold(Combine::Add, scaled, rows * outputs, Vec::new());
        self.set_products(sum, products);
        Some(sum)
    }
}
