//! Colour spaces and contrast, and other ops on triples along the last axis.

use tenrace_ir::Value;
use tenrace_prims::Combine;
use tenrace_tensor::ensure;

use crate::{Cx, Result};

impl Cx<'_> {
    /// The three slices of `x` along its last axis, which they keep.
    fn triple(&mut self, x: Value) -> Result<[Value; 3]> {
        ensure!(self.shape(x).last() == Some(&3), "the last axis must have the size 3 in {:?}", self.shape(x));
        let axis = self.rank(x) - 1;
        Ok([self.slice_axis(x, axis, 0, 1)?, self.slice_axis(x, axis, 1, 1)?, self.slice_axis(x, axis, 2, 1)?])
    }

    pub fn rgb_to_hsv(&mut self, images: Value) -> Result<Value> {
        let ([red, green, blue], axis) = (self.triple(images)?, self.rank(images) - 1);
        let value = self.reduce(Combine::Max, images, [axis], true)?;
        let least = self.reduce(Combine::Min, images, [axis], true)?;
        let range = self.sub(value, least)?;
        let saturation = self.formula([value, range], |[value, range]| value.gt(0.0).select(range / value, 0.0))?;
        let hue = self.formula([red, green, blue, value, range], |[red, green, blue, value, range]| {
            let sixth = 1.0 / range * (1.0 / 6.0);
            let unless_red =
                green.eq(value).select(sixth * (blue - red) + 2.0 / 6.0, sixth * (red - green) + 4.0 / 6.0);
            let hue = range.gt(0.0).select(red.eq(value).select(sixth * (green - blue), unless_red), 0.0);
            hue.lt(0.0).select(hue + 1.0, hue)
        })?;
        self.concatenate([hue, saturation, value], axis)
    }

    pub fn hsv_to_rgb(&mut self, images: Value) -> Result<Value> {
        let [hue, saturation, value] = self.triple(images)?;
        let shares = self.primaries(hue)?;
        self.formula([shares, saturation, value], |[share, saturation, value]| {
            (1.0 - saturation + saturation * share) * value
        })
    }

    /// How much of red, green and blue the purest colour of a hue has. Each is linear in the hue's distance, in sixths, from
    /// a centre.
    fn primaries(&mut self, hue: Value) -> Result<Value> {
        let [red, green, blue] = self.formulas([hue], |[hue]| {
            [(3.0, 1.0, -1.0), (2.0, -1.0, 2.0), (4.0, -1.0, 2.0)]
                .map(|(centre, slope, offset)| ((hue * 6.0 - centre).abs() * slope + offset).max(0.0).min(1.0))
        })?;
        self.concatenate([red, green, blue], self.rank(hue) - 1)
    }

    /// The hue, saturation and value of `images`, which are to be adjusted by the scalar `amount`.
    fn hsv_for_adjusting(&mut self, images: Value, amount: Value) -> Result<[Value; 3]> {
        self.ensure_least_rank(images, 3, "images")?;
        self.ensure_rank(amount, 0, "the amount")?;
        let wide = self.convert_like(images, amount)?;
        let hsv = self.rgb_to_hsv(wide)?;
        self.triple(hsv)
    }

    /// Each pixel keeps its least and its greatest component, even where those are negative.
    pub fn adjust_hue(&mut self, images: Value, delta: Value) -> Result<Value> {
        let [hue, _, most] = self.hsv_for_adjusting(images, delta)?;
        let least = self.reduce(Combine::Min, images, [self.rank(images) - 1], true)?;
        let turned = self.formula([hue, delta], |[hue, delta]| hue + delta - (hue + delta).floor())?;
        let shares = self.primaries(turned)?;
        self.formula([shares, least, most], |[share, least, most]| {
            (least.to(most.dtype) + share * (most - least.to(most.dtype))).to(least.dtype)
        })
    }

    pub fn adjust_saturation(&mut self, images: Value, scale: Value) -> Result<Value> {
        let [hue, saturation, value] = self.hsv_for_adjusting(images, scale)?;
        let saturation =
            self.formula([saturation, scale], |[saturation, scale]| (saturation * scale).max(0.0).min(1.0))?;
        let hsv = self.concatenate([hue, saturation, value], self.rank(images) - 1)?;
        let adjusted = self.hsv_to_rgb(hsv)?;
        self.convert_like(adjusted, images)
    }

    /// Scales the distance of each pixel from the mean of its image and channel.
    pub fn adjust_contrast(&mut self, images: Value, factor: Value) -> Result<Value> {
        self.ensure_least_rank(images, 3, "images")?;
        self.ensure_rank(factor, 0, "contrast_factor")?;
        let (wide, rank) = (self.widen(images)?, self.rank(images));
        let mean = self.mean(wide, [rank - 3, rank - 2], true)?;
        let adjusted = self.formula([wide, mean, factor], |[x, mean, factor]| (x - mean) * factor + mean)?;
        self.convert_like(adjusted, images)
    }

    pub fn cross_product(&mut self, a: Value, b: Value) -> Result<Value> {
        let rank = self.same_shape(&[a, b])?.len();
        let (a, b) = (self.triple(a)?, self.triple(b)?);
        let [x, y, z] = [(1, 2), (2, 0), (0, 1)]
            .map(|(i, j)| self.formula([a[i], a[j], b[i], b[j]], |[ai, aj, bi, bj]| ai * bj - aj * bi));
        self.concatenate([x?, y?, z?], rank - 1)
    }
}
