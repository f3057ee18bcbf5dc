//! Convolutions, over any number of spatial axes.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{bail, element_count, ensure};

use crate::arithmetic::accumulator;
use crate::spatial::{Format, NHWC, Padding, Windows};
use crate::{Cx, Result};

/// How a filter moves over its input. The lists have an entry for each spatial axis.
#[derive(Clone)]
pub(crate) struct Sliding {
    strides: Vec<usize>,
    dilations: Vec<usize>,
    padding: Padding,
    format: Format,
}

impl Sliding {
    /// Where the filter lies, and the number of groups. `input` has its channels last.
    fn over(&self, input: &[usize], filter: &[usize]) -> Result<(Windows, usize)> {
        ensure!(filter.len() == input.len(), "the filter must be {}-dimensional, not {filter:?}", input.len());
        ensure!(!filter[..filter.len() - 1].contains(&0), "only the last size of the filter {filter:?} may be 0");
        let (channels, inputs, outputs) = (input[input.len() - 1], filter[input.len() - 2], filter[input.len() - 1]);
        let divides = channels > 0 && channels.is_multiple_of(inputs);
        ensure!(divides, "the input depth {channels} must be a positive multiple of the filter depth {inputs}");
        let groups = channels / inputs;
        ensure!(outputs.is_multiple_of(groups), "the output depth {outputs} must be a multiple of the {groups} groups");
        Ok((Windows::over(input, [filter, &self.strides, &self.dilations], &self.padding, self.format)?, groups))
    }
}

/// The shape of a depthwise filter, as that of a convolution with a group for each channel.
fn grouped_filter(input: &[usize], filter: &[usize], format: Format) -> Result<Vec<usize>> {
    ensure!(input.len() == 4, "the input must be 4-dimensional, but has the shape {input:?}");
    let &[height, width, channels, multiplier] = filter else {
        bail!("the filter must be 4-dimensional, but has the shape {filter:?}")
    };
    let depth = input[format.channel_axis()];
    ensure!(depth == channels, "the input and the filter must have the same depth, not {depth} and {channels}");
    Ok(vec![height, width, 1, channels * multiplier])
}

impl Cx<'_> {
    pub fn sliding(&self, strides: Vec<i64>, dilations: Vec<i64>, padding: Padding, format: Format) -> Result<Sliding> {
        let (strides, dilations) = (format.spatial(&strides, "strides")?, format.spatial(&dilations, "dilations")?);
        Ok(Sliding { strides, dilations, padding, format })
    }

    pub fn conv(&mut self, x: Value, filter: Value, sliding: Sliding) -> Result<Value> {
        let x = self.channels_last(x, sliding.format, "the input")?;
        let (Windows { slides, .. }, groups) = sliding.over(&self.shape(x), &self.shape(filter))?;
        let conv = Prim::Conv {
            input_dilations: vec![1; slides.len()],
            strides: sliding.strides,
            dilations: sliding.dilations,
            low: slides.iter().map(|slide| slide.low as i64).collect(),
            high: slides.iter().map(|slide| slide.high as i64).collect(),
            groups,
            accumulator: accumulator(self.dtype(x)),
            result: self.dtype(x),
        };
        let y = self.apply(conv, &[x, filter])?;
        self.in_format(y, sliding.format)
    }

    /// A convolution with a group for each channel.
    pub fn depthwise_conv(&mut self, x: Value, filter: Value, sliding: Sliding) -> Result<Value> {
        let filter = self.reshape(filter, grouped_filter(&self.shape(x), &self.shape(filter), sliding.format)?)?;
        self.conv(x, filter, sliding)
    }

    pub fn depthwise_input_gradient(
        &mut self,
        dy: Value,
        filter: Value,
        sizes: Vec<usize>,
        sliding: Sliding,
    ) -> Result<Value> {
        let filter = self.reshape(filter, grouped_filter(&sizes, &self.shape(filter), sliding.format)?)?;
        self.transposed_conv(dy, filter, sizes, sliding)
    }

    pub fn depthwise_filter_gradient(
        &mut self,
        x: Value,
        dy: Value,
        sizes: Vec<usize>,
        sliding: Sliding,
    ) -> Result<Value> {
        let gradient = self.filter_gradient(x, dy, grouped_filter(&self.shape(x), &sizes, sliding.format)?, sliding)?;
        self.reshape(gradient, sizes)
    }

    /// `tf.Conv`, which has any number of spatial axes and of batch axes. Empty `dilations` are ones.
    pub fn any_conv(
        &mut self,
        x: Value,
        filter: Value,
        lists: Vec<Vec<i64>>,
        padding: Padding,
        batch_dims: i64,
    ) -> Result<Value> {
        let (shape, rank) = (self.shape(x), self.rank(filter));
        let fits = rank >= 3 && batch_dims >= 0 && shape.len() as i64 - batch_dims == rank as i64 - 1;
        ensure!(
            fits,
            "an input of the shape {shape:?} with {batch_dims} batch axes does not fit a filter of rank {rank}"
        );
        let (batch, image) = shape.split_at(batch_dims as usize);
        let dilations = if lists[1].is_empty() { vec![1; rank] } else { lists[1].clone() };
        let sliding = self.sliding(lists[0].clone(), dilations, padding, Format { rank, channels_first: false })?;
        let x = self.reshape(x, [&[element_count(batch)?], image].concat())?;
        let y = self.conv(x, filter, sliding)?;
        self.reshape(y, [batch, &self.shape(y)[1..]].concat())
    }

    /// The convolution of the ops that pad their image first.
    pub fn image_conv(&mut self, x: Value, filter: Value, strides: Vec<i64>, padding: Padding) -> Result<Value> {
        let x = self.convert_like(x, filter)?;
        self.conv(x, filter, self.sliding(strides, vec![1; 4], padding, NHWC)?)
    }

    /// The gradient of a convolution with respect to a filter of `sizes`.
    pub fn filter_gradient(&mut self, x: Value, dy: Value, sizes: Vec<usize>, sliding: Sliding) -> Result<Value> {
        let (format, dtype) = (sliding.format, self.dtype(x));
        let (x, dy) = (self.channels_last(x, format, "the input")?, self.channels_last(dy, format, "out_backprop")?);
        if element_count(&sizes)? == 0 {
            return self.zeros(dtype, sizes);
        }
        let (shape, last) = (self.shape(x), format.rank - 1);
        let (windows, groups) = sliding.over(&shape, &sizes)?;
        self.ensure_sizes(dy, &windows.result_shape(shape[0], sizes[last]), "with channels last, out_backprop")?;
        if self.count(dy) == 0 {
            return self.zeros(dtype, sizes);
        } else if groups > 1 {
            return self.grouped_filter_gradient(x, dy, &sizes, &windows, groups);
        }
        // It is a convolution of the input with `dy`, in which the batch is summed over as channels are, and strides and
        // dilations change places.
        let high = |(place, [size, stride, dilation]): (usize, [usize; 3])| {
            let slide = windows.slides[place];
            ((size - 1) * dilation + (slide.count - 1) * stride + 1) as i64 - (shape[place + 1] + slide.low) as i64
        };
        let conv = Prim::Conv {
            low: windows.slides.iter().map(|slide| slide.low as i64).collect(),
            high: windows.steps.iter().copied().enumerate().map(high).collect(),
            input_dilations: vec![1; last - 1],
            strides: sliding.dilations,
            dilations: sliding.strides,
            groups: 1,
            accumulator: accumulator(dtype),
            result: dtype,
        };
        let by_channel = self.transpose(x, [vec![last], (1..last).collect(), vec![0]].concat())?;
        let as_filter = self.move_axis(dy, 0, last - 1)?;
        let gradient = self.apply(conv, &[by_channel, as_filter])?;
        self.move_axis(gradient, 0, last - 1)
    }

    fn grouped_filter_gradient(
        &mut self,
        x: Value,
        dy: Value,
        sizes: &[usize],
        windows: &Windows,
        groups: usize,
    ) -> Result<Value> {
        let (spatial, dtype) = (windows.steps.len(), self.dtype(x));
        let (inputs, outputs) = (sizes[spatial], sizes[spatial + 1] / groups);
        let patches = self.under_windows(x, windows, 0)?;
        let (mut shape, group_axis) = (self.shape(patches), 2 * spatial + 1);
        shape.truncate(group_axis);
        let patches = self.reshape(patches, [&shape[..], &[groups, inputs]].concat())?;
        windows.tap_axes().into_iter().for_each(|axis| shape[axis] = 1);
        let dy = self.reshape(dy, [&shape[..], &[groups, outputs]].concat())?;
        let summed = Vec::from_iter((0..group_axis).filter(|axis| !windows.tap_axes().contains(axis)));
        // With one input to a group there is no tile to fill, and the groups are what vectorises.
        if inputs == 1 {
            let (patches, dy) = (self.widen(patches)?, self.widen(dy)?);
            let products = self.mul(patches, dy)?;
            let sums = self.reduce(Combine::Add, products, summed, false)?;
            let sums = self.convert(sums, dtype)?;
            return self.reshape(sums, sizes);
        }
        let dot = Prim::Dot {
            lhs_batch: vec![group_axis],
            rhs_batch: vec![group_axis],
            lhs_contracting: summed.clone(),
            rhs_contracting: summed,
            accumulator: accumulator(dtype),
            result: dtype,
        };
        let sums = self.apply(dot, &[patches, dy])?;
        self.rearrange(sums, &[groups, element_count(&sizes[..=spatial])?, outputs], &[1, 0, 2], sizes)
    }

    /// The gradient of a convolution with respect to an input of `sizes`, which may be the spatial sizes alone.
    pub fn transposed_conv(&mut self, x: Value, filter: Value, sizes: Vec<usize>, sliding: Sliding) -> Result<Value> {
        let (format, spatial) = (sliding.format, sliding.strides.len());
        let x = self.channels_last(x, format, "out_backprop")?;
        self.ensure_rank(filter, format.rank, "the filter")?;
        let (given, filter_shape) = (self.shape(x), self.shape(filter));
        let (taps, inputs, outputs) = (&filter_shape[..spatial], filter_shape[spatial], filter_shape[spatial + 1]);
        ensure!(
            sizes.len() == spatial || sizes.len() == format.rank,
            "input_sizes must have {spatial} or {} entries",
            format.rank
        );
        let shape = match sizes.len() == spatial {
            true => [&[given[0]], &sizes[..], &[inputs]].concat(),
            false => [&[sizes[0]], &sizes[format.spatial_axes()], &[sizes[format.channel_axis()]]].concat(),
        };
        if element_count(&shape)? == 0 || outputs == 0 {
            let zeros = self.zeros(self.dtype(x), shape)?;
            return self.in_format(zeros, format);
        }
        let (Windows { slides, .. }, groups) = sliding.over(&shape, &filter_shape)?;
        let expected = [vec![shape[0]], slides.iter().map(|slide| slide.count).collect(), vec![outputs]].concat();
        ensure!(given == expected, "with channels last, out_backprop must have the shape {expected:?}, not {given:?}");

        // The filter is mirrored, and within each group its inputs and outputs change places.
        let mut order: Vec<usize> = (0..spatial).collect();
        let mirrored = self.reverse(filter, &order)?;
        let filter = if groups == 1 {
            self.move_axis(mirrored, spatial, spatial + 1)?
        } else {
            order.extend([spatial + 2, spatial + 1, spatial]);
            let split = [taps, &[inputs, groups, outputs / groups]].concat();
            self.rearrange(mirrored, &split, &order, &[taps, &[outputs / groups, groups * inputs]].concat())?
        };
        let high = |axis: usize| {
            let dilated = (slides[axis].count * sliding.strides[axis] + 1).saturating_sub(sliding.strides[axis]);
            (shape[axis + 1] + slides[axis].low) as i64 - dilated as i64
        };
        let conv = Prim::Conv {
            low: slides.iter().map(|slide| slide.span as i64 - 1 - slide.low as i64).collect(),
            high: (0..spatial).map(high).collect(),
            strides: vec![1; spatial],
            dilations: sliding.dilations,
            input_dilations: sliding.strides,
            groups,
            accumulator: accumulator(self.dtype(x)),
            result: self.dtype(x),
        };
        let y = self.apply(conv, &[x, filter])?;
        self.in_format(y, format)
    }
}
