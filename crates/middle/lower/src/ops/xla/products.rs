//! Products and convolutions.

use tenrace_ir::Value;
use tenrace_ir::geometry::{same_padding, window_span};
use tenrace_prims::Prim;
use tenrace_tensor::{DType, bail, ensure};

use super::{dimension_numbers, distinct, edges, inverse, steps};
use crate::arithmetic::accumulator;
use crate::values::non_negative;
use crate::{Cx, Result};

#[derive(prost::Message)]
struct DotAxes {
    #[prost(int64, repeated, tag = "1")]
    lhs_contracting: Vec<i64>,
    #[prost(int64, repeated, tag = "2")]
    rhs_contracting: Vec<i64>,
    #[prost(int64, repeated, tag = "3")]
    lhs_batch: Vec<i64>,
    #[prost(int64, repeated, tag = "4")]
    rhs_batch: Vec<i64>,
}

#[derive(prost::Message)]
struct ConvAxes {
    #[prost(int64, tag = "3")]
    kernel_input: i64,
    #[prost(int64, tag = "4")]
    kernel_output: i64,
    #[prost(int64, repeated, tag = "6")]
    kernel_spatial: Vec<i64>,
    #[prost(int64, tag = "7")]
    input_batch: i64,
    #[prost(int64, tag = "8")]
    input_feature: i64,
    #[prost(int64, tag = "9")]
    output_batch: i64,
    #[prost(int64, tag = "10")]
    output_feature: i64,
    #[prost(int64, repeated, tag = "11")]
    input_spatial: Vec<i64>,
    #[prost(int64, repeated, tag = "12")]
    output_spatial: Vec<i64>,
}

/// The same axes, as the `UniformQuantizedConvolution` ops number their fields.
#[derive(prost::Message)]
struct UniformAxes {
    #[prost(int64, tag = "1")]
    input_batch: i64,
    #[prost(int64, tag = "2")]
    input_feature: i64,
    #[prost(int64, repeated, tag = "3")]
    input_spatial: Vec<i64>,
    #[prost(int64, tag = "4")]
    kernel_input: i64,
    #[prost(int64, tag = "5")]
    kernel_output: i64,
    #[prost(int64, repeated, tag = "6")]
    kernel_spatial: Vec<i64>,
    #[prost(int64, tag = "7")]
    output_batch: i64,
    #[prost(int64, tag = "8")]
    output_feature: i64,
    #[prost(int64, repeated, tag = "9")]
    output_spatial: Vec<i64>,
}

/// How a filter slides. The lists are as [`steps`] and [`edges`] take them.
struct ConvWindow {
    strides: Vec<i64>,
    padding: Vec<i64>,
    input_dilations: Vec<i64>,
    dilations: Vec<i64>,
    /// Not 0 for each spatial axis along which the filter is turned around.
    reversal: Vec<i64>,
    feature_groups: i64,
    batch_groups: i64,
}

impl Cx<'_> {
    pub fn xla_dot(&mut self, lhs: Value, rhs: Value) -> Result<Value> {
        self.dot_along(lhs, rhs, dimension_numbers(self)?)
    }

    pub fn hlo_dot(&mut self, lhs: Value, rhs: Value) -> Result<Value> {
        let lhs_contracting = vec![self.rank(lhs) as i64 - 1];
        self.dot_along(lhs, rhs, DotAxes { lhs_contracting, rhs_contracting: vec![0], ..DotAxes::default() })
    }

    pub fn hlo_dot_general(&mut self, lhs: Value, rhs: Value) -> Result<Value> {
        let axes = DotAxes {
            lhs_contracting: self.list("lhs_contracting_dimensions"),
            rhs_contracting: self.list("rhs_contracting_dimensions"),
            lhs_batch: self.list("lhs_batching_dimensions"),
            rhs_batch: self.list("rhs_batching_dimensions"),
        };
        self.dot_along(lhs, rhs, axes)
    }

    /// The factors in one type, with the types of their sum and of the op's result. Booleans are counted.
    fn factors(&mut self, lhs: Value, rhs: Value) -> Result<([Value; 2], DType, DType)> {
        let result = self.result_dtype()?;
        let widest = [self.dtype(lhs), self.dtype(rhs)].into_iter().filter(|own| own.is_float() && result.is_float());
        let sum = widest.fold(accumulator(result), |sum, own| if own.size() > sum.size() { own } else { sum });
        let sum = if sum == DType::Bool { DType::I32 } else { sum };
        if self.dtype(lhs) == self.dtype(rhs) && self.dtype(lhs) != DType::Bool {
            return Ok(([lhs, rhs], sum, result));
        }
        Ok(([self.convert(lhs, sum)?, self.convert(rhs, sum)?], sum, result))
    }

    fn dot_along(&mut self, lhs: Value, rhs: Value, axes: DotAxes) -> Result<Value> {
        let (factors, accumulator, result) = self.factors(lhs, rhs)?;
        let dot = Prim::Dot {
            lhs_batch: non_negative(&axes.lhs_batch, "an axis")?,
            rhs_batch: non_negative(&axes.rhs_batch, "an axis")?,
            lhs_contracting: non_negative(&axes.lhs_contracting, "an axis")?,
            rhs_contracting: non_negative(&axes.rhs_contracting, "an axis")?,
            accumulator,
            result: if result == DType::Bool { accumulator } else { result },
        };
        let product = self.apply(dot, &factors)?;
        self.convert(product, result)
    }

    pub fn xla_conv(&mut self, operands: Vec<Value>) -> Result<Value> {
        let [x, filter, strides, padding, input_dilations, dilations, groups] = operands[..] else {
            bail!("it needs 7 operands");
        };
        let spatial = self.rank(x).saturating_sub(2);
        let window = ConvWindow {
            strides: self.per_axis(strides, spatial, "window_strides")?,
            padding: self.padding_matrix(padding, spatial)?,
            input_dilations: self.per_axis(input_dilations, spatial, "lhs_dilation")?,
            dilations: self.per_axis(dilations, spatial, "rhs_dilation")?,
            reversal: Vec::new(),
            feature_groups: self.int(groups, "feature_group_count")?,
            batch_groups: self.attr_int(self.op, 0, "batch_group_count").unwrap_or(1),
        };
        self.convolve_along(x, filter, dimension_numbers(self)?, window)
    }

    pub fn hlo_convolution(&mut self, x: Value, filter: Value, padding: Vec<i64>) -> Result<Value> {
        let axes = ConvAxes {
            kernel_input: self.number("kernel_input_feature_dimension"),
            kernel_output: self.number("kernel_output_feature_dimension"),
            kernel_spatial: self.list("kernel_spatial_dimensions"),
            input_batch: self.number("input_batch_dimension"),
            input_feature: self.number("input_feature_dimension"),
            input_spatial: self.list("input_spatial_dimensions"),
            output_batch: self.number("output_batch_dimension"),
            output_feature: self.number("output_feature_dimension"),
            output_spatial: self.list("output_spatial_dimensions"),
        };
        let window = ConvWindow {
            strides: self.list("window_strides"),
            padding,
            input_dilations: self.list("lhs_dilation"),
            dilations: self.list("rhs_dilation"),
            reversal: self.list("window_reversal"),
            feature_groups: self.number("feature_group_count"),
            batch_groups: self.number("batch_group_count"),
        };
        self.convolve_along(x, filter, axes, window)
    }

    /// Without `dimension_numbers`, the features come second.
    fn uniform_axes(&self, x: Value) -> Result<ConvAxes> {
        let (is_given, spatial) =
            (!self.is_default(self.op, 0, "dimension_numbers"), Vec::from_iter(2..self.rank(x) as i64));
        let axes = if is_given {
            dimension_numbers(self)?
        } else {
            let [input_spatial, kernel_spatial, output_spatial] = [(); 3].map(|()| spatial.clone());
            let (input_feature, kernel_input, output_feature) = (1, 1, 1);
            UniformAxes {
                input_feature,
                kernel_input,
                output_feature,
                input_spatial,
                kernel_spatial,
                output_spatial,
                ..UniformAxes::default()
            }
        };
        Ok(ConvAxes {
            kernel_input: axes.kernel_input,
            kernel_output: axes.kernel_output,
            kernel_spatial: axes.kernel_spatial,
            input_batch: axes.input_batch,
            input_feature: axes.input_feature,
            output_batch: axes.output_batch,
            output_feature: axes.output_feature,
            input_spatial: axes.input_spatial,
            output_spatial: axes.output_spatial,
        })
    }

    /// The batch axis of the input of a `UniformQuantizedConvolution`, and the batch and feature axes of its result.
    pub fn uniform_convolution_axes(&self, x: Value) -> Result<[usize; 3]> {
        let axes = self.uniform_axes(x)?;
        Ok([self.axis(x, axes.input_batch)?, self.axis(x, axes.output_batch)?, self.axis(x, axes.output_feature)?])
    }

    pub fn uniform_convolution(&mut self, x: Value, filter: Value) -> Result<Value> {
        let axes = self.uniform_axes(x)?;
        let mut window = ConvWindow {
            strides: self.list("window_strides"),
            padding: self.list("explicit_padding"),
            input_dilations: self.list("lhs_dilation"),
            dilations: self.list("rhs_dilation"),
            reversal: Vec::new(),
            feature_groups: self.number("feature_group_count"),
            batch_groups: self.number("batch_group_count"),
        };
        if self.attr_str(self.op, 0, "padding").as_deref() == Some("SAME") {
            let count = axes.input_spatial.len();
            let (strides, spread) = (
                steps(&window.strides, count, "window_strides")?,
                steps(&window.input_dilations, count, "lhs_dilation")?,
            );
            let dilations = steps(&window.dilations, count, "rhs_dilation")?;
            window.padding.clear();
            for (place, (&own, &taps)) in axes.input_spatial.iter().zip(&axes.kernel_spatial).enumerate() {
                let length = window_span(self.shape(x)[self.axis(x, own)?], spread[place]);
                let span = window_span(self.shape(filter)[self.axis(filter, taps)?], dilations[place]);
                window.padding.extend(same_padding(length, span, strides[place]).map(|side| side as i64));
            }
        }
        self.convolve_along(x, filter, axes, window)
    }

    fn convolve_along(&mut self, x: Value, filter: Value, axes: ConvAxes, window: ConvWindow) -> Result<Value> {
        let (([x, filter], accumulator, result), rank) = (self.factors(x, filter)?, self.rank(x));
        let order = |parts: [&[i64]; 3]| {
            ensure!(parts.concat().len() == rank, "its dimension_numbers must name all {rank} axes");
            distinct(&parts.concat(), rank, "its dimension_numbers")
        };
        let x = self.transpose(x, order([&[axes.input_batch], &axes.input_spatial, &[axes.input_feature]])?)?;
        let filter =
            self.transpose(filter, order([&axes.kernel_spatial, &[axes.kernel_input], &[axes.kernel_output]])?)?;
        let output = order([&[axes.output_batch], &axes.output_spatial, &[axes.output_feature]])?;

        let spatial = rank - 2;
        let reversed = (0..spatial).filter(|&axis| window.reversal.get(axis).is_some_and(|&flag| flag != 0));
        let filter = self.reverse(filter, Vec::from_iter(reversed))?;
        let counts = steps(&[window.feature_groups, window.batch_groups], 2, "the counts of groups")?;
        ensure!(counts.contains(&1), "it cannot have groups of both features and batches");
        let x = self.with_batch_groups_as_features(x, counts[1])?;
        let [low, high] = edges(&window.padding, spatial)?;
        let conv = Prim::Conv {
            strides: steps(&window.strides, spatial, "window_strides")?,
            dilations: steps(&window.dilations, spatial, "rhs_dilation")?,
            input_dilations: steps(&window.input_dilations, spatial, "lhs_dilation")?,
            low,
            high,
            groups: counts[0] * counts[1],
            accumulator,
            result: if result == DType::Bool { accumulator } else { result },
        };
        let convolved = self.apply(conv, &[x, filter])?;
        let convolved = self.convert(convolved, result)?;
        self.transpose(convolved, inverse(&output))
    }

    /// Cuts the batch of `x` into `groups` parts, and lays those side by side along the channels.
    fn with_batch_groups_as_features(&mut self, x: Value, groups: usize) -> Result<Value> {
        if groups == 1 {
            return Ok(x);
        }
        let (mut shape, rank) = (self.shape(x), self.rank(x));
        ensure!(shape[0].is_multiple_of(groups), "a batch of {} cannot be cut into {groups} groups", shape[0]);
        shape[0] /= groups;
        let parts = self.reshape(x, [&[groups], &shape[..]].concat())?;
        let parts = self.move_axis(parts, 0, rank - 1)?;
        shape[rank - 1] *= groups;
        self.reshape(parts, shape)
    }
}
