//! A 3x3 convolution as Winograd's input transform, a batch of matrix products, and the output transform.

use tenrace_tensor::{DType, Result, Tensor};

use super::convert::Converter;
use super::convolution::{ConvolutionSizes, WindowAxis};
use super::words::Layer;
use super::{NodeId, NodeKind, Part};
use crate::affine::View;
use crate::arithmetic::WORD_BYTES;
use crate::buffer::{RETRY_FLAG_BYTES, Storage};
use crate::winograd::{POINTS, Patches, filter};

/// Whether the axis has three taps side by side, at every place of the input, and little padding.
fn suits(axis: &WindowAxis) -> bool {
    axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.low.abs().max(axis.high()) < 3
}

impl Converter<'_> {
    /// The convolution by Winograd's transforms, if it has constant 3x3 filters that suit them, and gains from them.
    pub(super) fn winograd_convolution(&mut self, image: NodeId, layer: Layer) -> Result<Option<NodeId>> {
        let Layer { weights, axes, sizes } = layer;
        let [down, across] = axes else { return Ok(None) };
        let ConvolutionSizes { batch, groups, inputs, outputs } = sizes;
        if !self.winograd || groups != 1 || self.dtype(image) != DType::F32 || !axes.iter().all(suits) {
            return Ok(None);
        }
        let patches = Patches {
            batch,
            input: [down.input, across.input],
            output: [down.output, across.output],
            low: [down.low, across.low],
            per_block: 1,
        };
        if !patches.are_worthwhile(inputs, outputs, self.target) {
            return Ok(None);
        }
        let Some(filter) = self.evaluate_factor(weights, DType::F32)? else { return Ok(None) };
        let patches = patches.in_blocks(inputs, outputs, self.target);
        let energy_weights = filter::energy_weights(filter.values()?, inputs, outputs);
        // The filter is next read when it is packed.
        if let Some(buffer) = filter.buffer() {
            buffer.release();
        }
        let Some(energy_weights) = energy_weights else { return Ok(None) };
        let energy_weights = Storage::Constant(Tensor::vector(&energy_weights));
        let energy_weights = self.buffers.add(energy_weights, WORD_BYTES * inputs);
        let retry_flag = self.buffers.add(Storage::RetryFlag, RETRY_FLAG_BYTES);

        let transform =
            NodeKind::InputTransform { image, patches: patches.clone(), channels: inputs, energy_weights, retry_flag };
        let points = self.push(transform, DType::F32, patches.point_elements(inputs));
        let products = self.products_at_points(points, filter, &patches, sizes);
        let transform = NodeKind::OutputTransform { products, patches, channels: outputs, retry_flag };
        Ok(Some(self.push(transform, DType::F32, batch * down.output * across.output * outputs)))
    }

    /// For each block and each point, the matrix product of the block's patches with the transformed filter.
    fn products_at_points(
        &mut self,
        points: NodeId,
        filter: Tensor,
        patches: &Patches,
        sizes: ConvolutionSizes,
    ) -> NodeId {
        let ConvolutionSizes { inputs, outputs, .. } = sizes;
        let space = [patches.blocks(), POINTS, patches.per_block, outputs, inputs];
        let patch_strides = |channels: usize| {
            [patches.block_stride(channels), patches.point_stride(channels), channels].map(|stride| stride as i64)
        };
        let left = self.view(points, 0, &space, &[&patch_strides(inputs)[..], &[0, 1]].concat());

        let weight_count = POINTS * inputs * outputs;
        let weights = self.buffers.add(Storage::WinogradFilter(filter), WORD_BYTES * weight_count);
        let weights = self.push(NodeKind::Memory(weights), DType::F32, weight_count);
        let right = self.view(weights, 0, &space, &[0, (inputs * outputs) as i64, 0, 1, outputs as i64]);

        let shape = &space[..4];
        let products = self.sum_of_products([left, right], shape.iter().product(), Vec::new());
        let layout = View::new(0, shape, &[&patch_strides(outputs)[..], &[1]].concat());
        self.push(NodeKind::Assemble(vec![Part::new(products, layout)]), DType::F32, patches.point_elements(outputs))
    }
}
