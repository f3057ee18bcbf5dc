//! Windows that slide without a filter: pooling, sums over neighbouring channels, and patches.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{element_count, ensure};

use super::search::counter;
use crate::spatial::{Format, NHWC, Padding};
use crate::{Cx, Result};

impl Cx<'_> {
    pub fn pool(
        &mut self,
        combine: Combine,
        x: Value,
        sizes: Vec<i64>,
        strides: Vec<i64>,
        padding: Padding,
        format: Format,
    ) -> Result<Value> {
        self.ensure_rank(x, format.rank, "the input")?;
        let (sizes, strides) = (format.per_axis(&sizes, "ksize")?, format.per_axis(&strides, "strides")?);
        ensure!(sizes[0] == 1 && strides[0] == 1, "pooling over the batch dimension is not supported");
        let (mut low, mut high) = (Vec::new(), Vec::new());
        for (axis, length) in self.shape(x).into_iter().enumerate() {
            let slide = padding.slide(format, axis, length, [sizes[axis], strides[axis], 1])?;
            ensure!(slide.low.max(slide.high) < slide.span, "the padding must be smaller than the window {sizes:?}");
            low.push(slide.low);
            high.push(slide.high);
        }
        self.apply(Prim::Window { combine, sizes, strides, dilations: vec![1; format.rank], low, high }, &[x])
    }

    /// TensorFlow starts each window's maximum from the lowest finite float, so it never gives minus infinity.
    pub fn at_least_lowest(&mut self, x: Value) -> Result<Value> {
        if !self.dtype(x).is_float() {
            return Ok(x);
        }
        let lowest = self.finite_identity(Combine::Max, self.dtype(x))?;
        self.apply(Prim::Max, &[x, lowest])
    }

    /// Padding does not count toward an average.
    pub fn average_pool(
        &mut self,
        x: Value,
        sizes: Vec<i64>,
        strides: Vec<i64>,
        padding: Padding,
        format: Format,
    ) -> Result<Value> {
        let window = format.spatial(&sizes, "ksize")?;
        format.spatial(&strides, "strides")?;
        let wide = self.widen(x)?;
        let sums = self.pool(Combine::Add, wide, sizes.clone(), strides.clone(), padding.clone(), format)?;
        let means = if padding == Padding::Valid {
            self.div(sums, window.iter().map(|&size| size as f64).product::<f64>())?
        } else {
            let mut plane = self.shape(x);
            (plane[0], plane[format.channel_axis()]) = (1, 1);
            let one = self.scalar(1, self.dtype(wide))?;
            let ones = self.broadcast(one, plane)?;
            let counts = self.pool(Combine::Add, ones, sizes, strides, padding, format)?;
            self.div(sums, counts)?
        };
        self.convert_like(means, x)
    }

    /// Passes over a NaN, as TensorFlow does. A 2-D pool may take whole groups of channels instead of a spatial window.
    pub fn max_pool(
        &mut self,
        x: Value,
        sizes: Vec<i64>,
        strides: Vec<i64>,
        padding: Padding,
        format: Format,
    ) -> Result<Value> {
        self.ensure_rank(x, format.rank, "the input")?;
        let (axis, window) = (format.channel_axis(), format.per_axis(&sizes, "ksize")?);
        let (depth, group, stride) = (self.shape(x)[axis], window[axis], format.per_axis(&strides, "strides")?[axis]);
        ensure!(group == stride, "the window and the stride over channels must be equal, not {group} and {stride}");
        let alone = format.rank == 4 && window[format.spatial_axes()] == [1, 1];
        ensure!(
            group == 1 || alone,
            "only a 2-D pool with no spatial window can pool channels, but ksize is {sizes:?}"
        );
        ensure!(depth.is_multiple_of(group), "a window of {group} does not divide the {depth} channels");
        let combine = if self.dtype(x).is_float() { Combine::MaxNumber } else { Combine::Max };
        self.pool(combine, x, sizes, strides, padding, format)
    }

    /// For each channel of an image, the sum of those within `radius` of it.
    pub fn channel_sums(&mut self, x: Value, radius: i64) -> Result<Value> {
        let [.., depth] = self.shape_of_rank::<4>(x, "the input")?;
        let window = 2 * radius.min(depth as i64) + 1;
        self.pool(Combine::Add, x, vec![1, 1, 1, window], vec![1; 4], Padding::Same, NHWC)
    }

    /// The elements under each window, as channels. Padding is zeros.
    pub fn image_patches(
        &mut self,
        x: Value,
        sizes: Vec<i64>,
        strides: Vec<i64>,
        rates: Vec<i64>,
        padding: Padding,
    ) -> Result<Value> {
        let [batch, height, width, depth] = self.shape_of_rank(x, "images")?;
        let (sizes, strides) = (NHWC.spatial(&sizes, "ksizes")?, NHWC.spatial(&strides, "strides")?);
        let rates = NHWC.spatial(&rates, "rates")?;
        let slide =
            |place: usize, length| padding.slide(NHWC, place + 1, length, [sizes[place], strides[place], rates[place]]);
        let slides = [slide(0, height)?, slide(1, width)?];
        let shape = [batch, slides[0].count, slides[1].count, element_count(&[sizes[0], sizes[1], depth])?];
        if element_count(&shape)? == 0 {
            return self.zeros(self.dtype(x), shape);
        }
        let (low, high) = (vec![0, slides[0].low, slides[1].low, 0], vec![0, slides[0].high, slides[1].high, 0]);
        let zero = self.zeros(self.dtype(x), [])?;
        let mut patches = self.apply(Prim::Pad { low, high, interior: vec![0; 4] }, &[x, zero])?;
        // Each spatial axis becomes two: the window's place, and the place within the window.
        for place in [1, 0] {
            let (dtype, grid) = (counter(self.shape(patches)[place + 1]), [slides[place].count, sizes[place]]);
            let counts = [self.iota(dtype, grid, 0)?, self.iota(dtype, grid, 1)?];
            let indices =
                self.formula(counts, |[window, tap]| window * strides[place] as i64 + tap * rates[place] as i64)?;
            patches = self.apply(Prim::Gather { axis: place + 1 }, &[patches, indices])?;
        }
        let patches = self.move_axis(patches, 2, 3)?;
        self.reshape(patches, shape)
    }

    /// The largest sum of a pixel and its tap of `filter` under each window. Padding takes no part.
    pub fn dilation(
        &mut self,
        x: Value,
        filter: Value,
        strides: Vec<i64>,
        rates: Vec<i64>,
        padding: Padding,
    ) -> Result<Value> {
        let ([_, height, width, depth], [rows, columns, _]) =
            (self.shape_of_rank(x, "the input")?, self.shape_of_rank(filter, "the filter")?);
        self.ensure_sizes(filter, &[rows, columns, depth], "the filter")?;
        let one = self.scalar(1, self.dtype(x))?;
        let ones = self.broadcast(one, [1, height, width, 1])?;
        let [pixels, inside] = [(x, depth), (ones, 1)].map(|(x, depth)| {
            let sizes = vec![1, rows as i64, columns as i64, 1];
            let patches = self.image_patches(x, sizes, strides.clone(), rates.clone(), padding.clone())?;
            self.reshape(patches, [&self.shape(patches)[..3], &[rows, columns, depth]].concat())
        });
        let lowest = self.finite_identity(Combine::Max, self.dtype(x))?;
        let sums = self.formula([pixels?, inside?, filter, lowest], |[pixels, inside, filter, lowest]| {
            let sums = pixels + filter;
            (inside.ne(0) & sums.gt(lowest)).select(sums, lowest)
        })?;
        self.reduce(Combine::Max, sums, [3, 4], false)
    }
}
