//! The gradients of layers and of moves. Those of convolutions, max pools and recurrent cells have files of their own.

use tenrace_ir::Value;
use tenrace_ir::geometry::broadcast_shapes;
use tenrace_prims::Combine;
use tenrace_tensor::{DType, Tensor, bail, ensure};

use super::resize::Grid;
use super::slice::Selection;
use crate::spatial::{Format, Padding};
use crate::views::with_rank;
use crate::{Cx, Result};

impl Cx<'_> {
    /// The sum of each channel.
    pub fn bias_gradient(&mut self, x: Value, format: Format) -> Result<Value> {
        self.ensure_least_rank(x, 2, "out_backprop")?;
        let channels = Format { rank: self.rank(x), ..format }.channel_axis();
        self.reduce(Combine::Add, x, Vec::from_iter((0..self.rank(x)).filter(|&axis| axis != channels)), false)
    }

    /// For each of two shapes, the axes to sum over to undo their broadcast.
    pub fn broadcast_axes(&mut self, first: Vec<usize>, second: Vec<usize>) -> Result<Vec<Value>> {
        ensure!(broadcast_shapes(&first, &second).is_some(), "incompatible shapes: {first:?} and {second:?}");
        let rank = first.len().max(second.len());
        let axes_of = |shape: &Vec<usize>| {
            let shape = with_rank(shape, rank);
            let axes = Vec::from_iter((0..rank).filter(|&axis| first != second && shape[axis] == 1));
            self.size_tensor(&[axes.len()], &axes)
        };
        [&first, &second].into_iter().map(axes_of).collect()
    }

    /// Zeros of `shape`, with `slice` in the place of what `selection` takes.
    pub fn slice_gradient(&mut self, shape: Vec<usize>, selection: Selection, slice: Value) -> Result<Value> {
        self.ensure_sizes(slice, &selection.shape, "dy")?;
        let zeros = self.zeros(self.dtype(slice), shape)?;
        self.replace_selection(zeros, selection, slice)
    }

    pub fn average_pool_gradient(
        &mut self,
        shape: Vec<usize>,
        dy: Value,
        lists: Vec<Vec<i64>>,
        padding: Padding,
        format: Format,
    ) -> Result<Value> {
        self.transposed_map((self.dtype(dy), &shape), dy, |cx, x| {
            cx.average_pool(x, lists[0].clone(), lists[1].clone(), padding, format)
        })
    }

    pub fn mirror_pad_gradient(&mut self, dy: Value, paddings: Value, skips_edge: bool) -> Result<Value> {
        let ([low, high], padded) = (self.size_pairs(paddings, self.rank(dy), "paddings")?, self.shape(dy));
        let inner = |axis: usize| padded[axis].checked_sub(low[axis].saturating_add(high[axis]));
        let Some(shape) = (0..padded.len()).map(inner).collect::<Option<Vec<_>>>() else {
            bail!("the paddings are wider than the shape {padded:?}")
        };
        let paddings = self.value(paddings)?;
        self.transposed_map((self.dtype(dy), &shape), dy, |cx, x| {
            let paddings = cx.constant(paddings);
            cx.mirror_pad(x, paddings, skips_edge)
        })
    }

    /// The shape of the images that `dy` is the gradient of a resize of, from the height and width in `size`.
    pub fn shape_before_resize(&mut self, dy: Value, size: Value) -> Result<Vec<usize>> {
        let ([batch, _, _, channels], size) = (self.shape_of_rank(dy, "grads")?, self.sizes(size, "size")?);
        ensure!(size.len() == 2, "size must have two elements, not {size:?}");
        Ok(vec![batch, size[0], size[1], channels])
    }

    /// The gradient of images of `shape`. `flags` are `align_corners` and `half_pixel_centers`.
    pub fn resize_gradient(&mut self, method: &str, shape: Vec<usize>, dy: Value, flags: Vec<bool>) -> Result<Value> {
        self.gradient_through_grids(&shape, dy, [flags[0], flags[1]], |cx, x, grids| match method {
            "nearest" => cx.resize_nearest(x, grids),
            "bilinear" => cx.resize_bilinear(x, grids),
            _ => cx.resize_bicubic(x, grids),
        })
    }

    pub(super) fn gradient_through_grids(
        &mut self,
        shape: &[usize],
        dy: Value,
        [align_corners, half_pixel]: [bool; 2],
        resize: impl FnOnce(&mut Cx, Value, [Grid; 2]) -> Result<Value>,
    ) -> Result<Value> {
        let (size, dy) = (self.size_of_images(dy)?, self.widen(dy)?);
        let gradient = self.transposed_map((self.dtype(dy), shape), dy, |cx, x| {
            let size = cx.constant(size);
            let grids = cx.resize_grids(x, size, align_corners, half_pixel)?;
            resize(cx, x, grids)
        })?;
        self.convert(gradient, self.result_dtype()?)
    }

    fn size_of_images(&self, dy: Value) -> Result<Tensor> {
        let [_, height, width, _] = self.shape_of_rank(dy, "grads")?;
        Ok(Tensor::vector(&[height as i64, width as i64]))
    }

    pub fn crop_gradient_of_images(
        &mut self,
        dy: Value,
        boxes: Value,
        owners: Value,
        shape: Vec<usize>,
        bilinear: bool,
    ) -> Result<Value> {
        let (zeros, size) = (self.zeros(DType::F32, shape)?, self.size_of_images(dy)?);
        let gradient = self.pull_back([zeros, boxes, owners], dy, |cx, [x, boxes, owners]| {
            let size = cx.constant(size);
            cx.crop_and_resize(x, boxes, owners, size, bilinear, 0.0)
        })?;
        self.convert(gradient, self.result_dtype()?)
    }

    pub fn crop_gradient_of_boxes(&mut self, dy: Value, x: Value, boxes: Value, owners: Value) -> Result<Value> {
        let size = self.size_of_images(dy)?;
        self.pull_back([boxes, x, owners], dy, |cx, [boxes, x, owners]| {
            let size = cx.constant(size);
            cx.crop_and_resize(x, boxes, owners, size, true, 0.0)
        })
    }

    /// The gradients of the input, the scale and the offset, and two results that hold nothing. `terms` are the scale, and the
    /// mean and variance that were used. In training those two depend on the input.
    pub fn batch_norm_gradient(
        &mut self,
        dy: Value,
        x: Value,
        terms: Vec<Value>,
        epsilon: f64,
        is_training: bool,
        format: Format,
    ) -> Result<Vec<Value>> {
        let (axis, shape) = (self.normalised_axis(x, format)?, self.same_shape(&[dy, x])?);
        let others = Vec::from_iter((0..shape.len()).filter(|&other| other != axis));
        let mut term = |place: usize, name: &str| self.along_axis(terms[place], x, axis, name);
        let (scale, mean, variance) = (term(0, "scale")?, term(1, "the mean")?, term(2, "the variance")?);
        let [wide, centred, weighted, inverse] =
            self.formulas([dy, x, mean, variance], |[dy, x, mean, variance]| {
                let (dy, centred) = (dy.to(mean.dtype), x.to(mean.dtype) - mean);
                [dy, centred, dy * centred, (variance + epsilon).rsqrt()]
            })?;
        let total = self.reduce(Combine::Add, wide, &others, true)?;
        let moment = self.reduce(Combine::Add, weighted, &others, true)?;
        let samples = self.count(x) / shape[axis].max(1);
        self.note_exact(samples);
        let terms = [wide, centred, inverse, scale, total, moment];
        let [dx, dscale] = self.formulas(terms, |[dy, centred, inverse, scale, total, moment]| {
            let share = 1.0 / samples as f64;
            let own =
                if is_training { dy - total * share - centred * (moment * share * inverse * inverse) } else { dy };
            [own * (scale * inverse), moment * inverse]
        })?;
        let nothing = self.zeros(self.dtype(mean), [0])?;
        let (dscale, doffset) = (self.reshape(dscale, [shape[axis]])?, self.reshape(total, [shape[axis]])?);
        Ok(vec![self.convert_like(dx, x)?, dscale, doffset, nothing, nothing])
    }
}
