//! The gradient of a convolution's filter, summed in the order in which its factors lie in memory.
//!
//! That gradient is itself a convolution, of the input with the gradient of the output. Both come transposed, so that the
//! examples are its input channels. Taken as it is written, its innermost loop would jump from example to example, and each
//! tile would read the whole batch. So the examples are summed outermost, and a *piece* at a time that fits the cache:
//!
//! ```text
//! for each piece p:                          a few examples, or a few rows of one
//!     for each tap t, channel c, output o:
//!         partial[p, t, c, o] = sum over the pixels i of p of x[i + t, c] * dy[i, o]
//! gradient[t, c, o] = sum over p of partial[p, t, c, o]
//! ```
//!
//! The input is padded in memory, so that the taps of one row and their channels are one loop.

use tenrace_prims::Combine;
use tenrace_tensor::{Result, element_count};

use super::convert::Converter;
use super::convolution::{ConvolutionSizes, WindowAxis};
use super::{NodeId, NodeKind, Shaped};
use crate::affine::{Affine, row_major};

/// Of a wider factor, a tile reads no more channels than these.
const CHANNELS_OF_A_TILE: usize = 64;

/// Where the sum over `extents` is cut: a piece is so many `steps` along `axis`, and all of the later axes.
struct Cut {
    axis: usize,
    steps: usize,
}

impl Cut {
    /// The one whose pieces come nearest to so many `terms`.
    fn nearest(extents: &[usize], terms: usize) -> Cut {
        let mut best = (f64::INFINITY, Cut { axis: 0, steps: extents[0] });
        for (axis, &extent) in extents.iter().enumerate() {
            let inner: usize = extents[axis + 1..].iter().product();
            for steps in (1..=extent.min(4 * terms)).filter(|&steps| extent.is_multiple_of(steps)) {
                let distance = ((steps * inner) as f64 / terms as f64).ln().abs();
                if distance < best.0 {
                    best = (distance, Cut { axis, steps });
                }
            }
        }
        best.1
    }

    /// For each axis of `extents` and `strides`, up to the cut, those of the pieces; and from the cut on, those of one piece.
    fn split(&self, extents: &[usize], strides: &[i64]) -> [(Vec<usize>, Vec<i64>); 2] {
        let mut pieces = (extents[..=self.axis].to_vec(), strides[..=self.axis].to_vec());
        pieces.0[self.axis] /= self.steps;
        pieces.1[self.axis] *= self.steps as i64;
        let mut piece = (extents[self.axis..].to_vec(), strides[self.axis..].to_vec());
        piece.0[0] = self.steps;
        [pieces, piece]
    }
}

impl Converter<'_> {
    /// Whether the convolution of `x` has more taps than outputs, and channels that lie apart, as a filter's gradient has.
    pub(super) fn is_filter_gradient(&self, x: &Shaped, axes: &[WindowAxis], sizes: ConvolutionSizes) -> bool {
        let NodeKind::View(_, view) = &self.nodes[x.node].kind else { return false };
        let at = view.apply(&Affine::counting(&x.shape), &x.shape);
        let has_distant_channels = at.is_ok_and(|at| at.strides[axes.len() + 1] > 1 || sizes.inputs == 1);
        let has_many_taps = !axes.is_empty() && axes.iter().all(|axis| axis.taps >= axis.output && axis.low >= 0);
        has_distant_channels && has_many_taps && sizes.groups == 1 && self.program.open().is_none()
    }

    /// The convolution of `x` with `dy`. Its outputs are the taps of the gradient, and its batch is their channels.
    pub(super) fn filter_gradient(
        &mut self,
        x: &Shaped,
        dy: &Shaped,
        axes: &[WindowAxis],
        sizes: ConvolutionSizes,
    ) -> Result<NodeId> {
        let ConvolutionSizes { batch: channels, inputs: examples, outputs, .. } = sizes;
        let rank = axes.len();
        let images = self.padded_images(x, axes)?;
        let image_strides = row_major(&images.shape);
        let dy_strides = row_major(&dy.shape);

        // The terms of the sum are the examples and their pixels.
        let (mut terms, mut along_x, mut along_dy) = (vec![examples], vec![image_strides[0]], vec![dy_strides[rank]]);
        // The results are the taps, the channels and the outputs.
        let (mut results, mut of_results) = (Vec::new(), Vec::new());
        for (number, axis) in axes.iter().enumerate() {
            terms.push(axis.taps);
            along_x.push(axis.dilation * image_strides[number + 1]);
            along_dy.push(dy_strides[number]);
            results.push(axis.output);
            of_results.push(axis.stride * image_strides[number + 1]);
        }
        results.extend([channels, outputs]);
        let term_bytes =
            (channels.min(CHANNELS_OF_A_TILE) + outputs.min(CHANNELS_OF_A_TILE)) * self.dtype(x.node).size();
        let cut = Cut::nearest(&terms, self.target.l2 / 2 / term_bytes);

        let of_results = [[of_results, vec![1, 0]].concat(), [vec![0; rank + 1], vec![1]].concat()];
        let mut factors = Vec::new();
        let mut pieces = 0;
        for ((node, along_terms), of_results) in
            [(images.node, along_x), (dy.node, along_dy)].into_iter().zip(of_results)
        {
            let [outer, inner] = cut.split(&terms, &along_terms);
            let space = [&outer.0[..], &results, &inner.0].concat();
            element_count(&space)?;
            pieces = outer.0.iter().product();
            factors.push(self.view(node, 0, &space, &[outer.1, of_results, inner.1].concat()));
        }
        let count: usize = results.iter().product();
        let mut sums = self.sum_of_products([factors[0], factors[1]], pieces * count, Vec::new());
        if pieces > 1 {
            let by_result = self.view(sums, 0, &[count, pieces], &[1, count as i64]);
            sums = self.fold(Combine::Add, by_result, count, Vec::new());
        }
        let taps = count / (channels * outputs);
        Ok(self.view(sums, 0, &[channels, taps, outputs], &[outputs as i64, (channels * outputs) as i64, 1]))
    }

    /// `x` with its first and last axes exchanged, which undoes its transposition, and with the padding of `axes`.
    fn padded_images(&mut self, x: &Shaped, axes: &[WindowAxis]) -> Result<Shaped> {
        let (mut shape, mut strides) = (x.shape.clone(), row_major(&x.shape));
        shape.swap(0, axes.len() + 1);
        strides.swap(0, axes.len() + 1);
        let images = Shaped { node: self.view(x.node, 0, &shape, &strides), shape: shape.clone() };
        if !axes.iter().any(WindowAxis::is_padded) {
            return Ok(images);
        }
        let mut low = vec![0; shape.len()];
        for (number, axis) in axes.iter().enumerate() {
            low[number + 1] = axis.low as usize;
            shape[number + 1] += (axis.low + axis.high().max(0)) as usize;
        }
        element_count(&shape)?;
        let zero = self.identities(Combine::Add, self.dtype(x.node), 1)?;
        Ok(Shaped { node: self.pad(&images, zero, &low, &vec![0; shape.len()], &shape), shape })
    }
}
