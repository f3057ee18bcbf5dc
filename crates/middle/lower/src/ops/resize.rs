//! Resizing images, one axis after the other, by gathers at constant places. Places and weights are worked out in
//! float32, as in TensorFlow, since a rounding there picks another pixel.

use tenrace_ir::Value;
use tenrace_prims::{Combine, Prim};
use tenrace_tensor::{DType, Error, Tensor, element_count, ensure};

use super::scatter::place_type;
use crate::{Cx, Result};

/// The longest side of an image. It bounds the tables, and float32 still tells pixels and their halves apart.
const LONGEST_SIDE: usize = 1 << 22;
/// Bicubic weights are taken at this many steps between two pixels.
const CUBIC_STEPS: f32 = 1024.0;

/// How the pixels of a result lie over those of the input, along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub axis: usize,
    pub from: usize,
    pub to: usize,
    pub align_corners: bool,
    pub half_pixel: bool,
}

/// A place in the input, and its weight.
pub(super) type Tap = (i64, f32);

impl Grid {
    fn scale(self) -> f32 {
        let ends = usize::from(self.align_corners && self.to > 1);
        (self.from - ends) as f32 / (self.to - ends) as f32
    }

    /// Where each pixel of the result lies in the input.
    fn positions(self) -> impl Iterator<Item = f32> {
        let half = if self.half_pixel { 0.5 } else { 0.0 };
        (0..self.to).map(move |pixel| (pixel as f32 + half) * self.scale() - half)
    }

    fn clamp(self, place: f32) -> i64 {
        (place as i64).clamp(0, self.from as i64 - 1)
    }

    fn nearest(self, pixel: usize) -> i64 {
        let position = (pixel as f32 + if self.half_pixel { 0.5 } else { 0.0 }) * self.scale();
        self.clamp(if self.align_corners { position.round() } else { position })
    }

    /// With half-pixel centres this is Keys' kernel, and pixels outside take no part. Otherwise the edge repeats.
    fn cubic(self, position: f32) -> Vec<Tap> {
        let (floor, a) = (position.floor(), if self.half_pixel { -0.5 } else { -0.75 });
        let fraction = ((position - floor) * CUBIC_STEPS).round_ties_even() / CUBIC_STEPS;
        let tap = |offset: f32| {
            let (place, x) = (floor + offset, f64::from(offset - fraction).abs());
            let weight =
                if x <= 1.0 { ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0 } else { a * (x - 1.0) * (x - 2.0).powi(2) };
            let outside = self.half_pixel && self.clamp(place) != place as i64;
            (self.clamp(place), if outside { 0.0 } else { weight as f32 })
        };
        let taps = [-1.0, 0.0, 1.0, 2.0].map(tap);
        let scale = if self.half_pixel { taps.iter().map(|tap| tap.1).sum::<f32>().recip() } else { 1.0 };
        taps.map(|(place, weight)| (place, weight * scale)).to_vec()
    }

    /// The pixels under one of the result, and how much of each it covers.
    fn covered(self, pixel: usize) -> Vec<Tap> {
        let (start, end) = (pixel as f32 * self.scale(), (pixel + 1) as f32 * self.scale());
        let share = |place: f32| match (place < start, place + 1.0 > end) {
            (true, true) => self.scale(),
            _ => end.min(place + 1.0) - start.max(place),
        };
        (start as i64..end.ceil() as i64).map(|place| (self.clamp(place as f32), share(place as f32))).collect()
    }
}

impl Cx<'_> {
    /// The grids of the height and the width.
    pub fn resize_grids(&mut self, x: Value, size: Value, align_corners: bool, half_pixel: bool) -> Result<[Grid; 2]> {
        ensure!(!(align_corners && half_pixel), "align_corners and half_pixel_centers exclude each other");
        let shape: [usize; 4] = self.shape_of_rank(x, "the images")?;
        ensure!(!shape[1..].contains(&0), "the images must not be empty, but have the shape {shape:?}");
        let size = self.image_size(x, size, "size")?;
        element_count(&[shape[0], size[0], size[1], shape[3]])?;
        Ok([1, 2].map(|axis| Grid { axis, from: shape[axis], to: size[axis - 1], align_corners, half_pixel }))
    }

    /// The height and width that the four-dimensional `x` is to get.
    pub(super) fn image_size(&mut self, x: Value, size: Value, name: &str) -> Result<[usize; 2]> {
        let dtype = self.dtype(x);
        ensure!(dtype.is_integer() || dtype.is_float(), "images must hold real numbers, not {dtype}");
        ensure!(self.shape(size) == [2], "{name} must have the shape [2], not {:?}", self.shape(size));
        let size = self.sizes(size, name)?;
        ensure!(!size.contains(&0), "{name} must be positive, but is {size:?}");
        match size.iter().chain(&self.shape(x)[1..3]).find(|&&side| side > LONGEST_SIDE) {
            Some(side) => Err(Error::unsupported(format!("a side of {side} pixels is above {LONGEST_SIDE}")).into()),
            None => Ok([size[0], size[1]]),
        }
    }

    /// The pixels at `places` along the grid's axis, which have the given shape.
    fn pixels_at(&mut self, x: Value, grid: Grid, shape: &[usize], places: &[i64]) -> Result<Value> {
        let places = self.place_table(shape, places, grid.from)?;
        self.apply(Prim::Gather { axis: grid.axis }, &[x, places])
    }

    pub fn resize_nearest(&mut self, mut x: Value, [height, width]: [Grid; 2]) -> Result<Value> {
        for grid in [width, height] {
            let (places, times) = (Vec::from_iter((0..grid.to).map(|pixel| grid.nearest(pixel))), grid.to / grid.from);
            let repeats = grid.to.is_multiple_of(grid.from)
                && places.iter().enumerate().all(|(pixel, &place)| place as usize == pixel / times);
            x = if repeats {
                // A broadcast is a view, which fuses with what reads it.
                let (single, mut shape) = (self.insert_axis(x, grid.axis + 1)?, self.shape(x));
                let repeated =
                    self.broadcast(single, [&shape[..=grid.axis], &[times], &shape[grid.axis + 1..]].concat())?;
                shape[grid.axis] = grid.to;
                self.reshape(repeated, shape)?
            } else {
                self.pixels_at(x, grid, &[grid.to], &places)?
            };
        }
        Ok(x)
    }

    /// The float32 that lies the part `fraction` of the way from `near` to `far`.
    fn interpolate(&mut self, near: Value, far: Value, fraction: Value) -> Result<Value> {
        let (near, far) = (self.convert(near, DType::F32)?, self.convert(far, DType::F32)?);
        let distance = self.sub(far, near)?;
        let step = self.mul(distance, fraction)?;
        self.add(near, step)
    }

    pub fn resize_bilinear(&mut self, mut x: Value, [height, width]: [Grid; 2]) -> Result<Value> {
        if height.from == height.to && width.from == width.to {
            return self.convert(x, DType::F32);
        }
        for grid in [width, height] {
            let places = |round: fn(f32) -> f32| Vec::from_iter(grid.positions().map(|at| grid.clamp(round(at))));
            let near = self.pixels_at(x, grid, &[grid.to], &places(f32::floor))?;
            let far = self.pixels_at(x, grid, &[grid.to], &places(f32::ceil))?;
            let fractions = self.constant(Tensor::vector(&Vec::from_iter(grid.positions().map(|at| at - at.floor()))));
            let fractions = self.along_axis(fractions, near, grid.axis, "the weights")?;
            x = self.interpolate(near, far, fractions)?;
        }
        Ok(x)
    }

    /// A weighted sum for each pixel of the result along the grid's axis.
    pub(super) fn weigh_pixels(&mut self, x: Value, grid: Grid, pixels: Vec<Vec<Tap>>) -> Result<Value> {
        let taps = pixels.iter().map(Vec::len).max().unwrap_or(0);
        let slots = || pixels.iter().flat_map(|pixel| (0..taps).map(|tap| pixel.get(tap)));
        let (places, weights): (Vec<i64>, Vec<f32>) = slots().map(|tap| tap.copied().unwrap_or_default()).unzip();
        let gathered = self.pixels_at(x, grid, &[grid.to, taps], &places)?;
        let shape = [vec![grid.to, taps], vec![1; 3 - grid.axis]].concat();
        let (gathered, weights) = (self.convert(gathered, DType::F32)?, self.constant(Tensor::new(&shape, &weights)?));
        let terms = self.mul(gathered, weights)?;
        // A weight of zero would not silence an infinity in a slot that only fills the table.
        let used = self.constant(Tensor::new(&shape, &Vec::from_iter(slots().map(|tap| tap.is_some())))?);
        let terms = self.select(used, terms, 0.0)?;
        self.reduce(Combine::Add, terms, [grid.axis + 1], false)
    }

    pub fn resize_bicubic(&mut self, x: Value, grids: [Grid; 2]) -> Result<Value> {
        let taps = |grid: Grid| grid.positions().map(|position| grid.cubic(position)).collect();
        grids.into_iter().try_fold(x, |x, grid| self.weigh_pixels(x, grid, taps(grid)))
    }

    pub fn resize_area(&mut self, x: Value, grids: [Grid; 2]) -> Result<Value> {
        // A single pixel has no corners to align: every pixel of the result lies within it.
        let [height, width] = grids.map(|grid| Grid { align_corners: grid.align_corners && grid.from > 1, ..grid });
        let taps = |grid: Grid| (0..grid.to).map(|pixel| grid.covered(pixel)).collect();
        let total = [width, height].into_iter().try_fold(x, |x, grid| self.weigh_pixels(x, grid, taps(grid)))?;
        self.mul(total, f64::from((height.scale() * width.scale()).recip()))
    }
}

/// Crops, whose boxes are known only at run time.
impl Cx<'_> {
    /// Where the `to` pixels of each crop lie among `from`, along the height (0) or the width (1), ready to broadcast
    /// to boxes by height by width.
    fn crop_positions(&mut self, boxes: Value, side: usize, from: usize, to: usize) -> Result<Value> {
        let (start, end) = (self.slice_axis(boxes, 1, side, 1)?, self.slice_axis(boxes, 1, side + 2, 1)?);
        let last = (from - 1) as f64;
        let positions = if to == 1 {
            let sum = self.add(start, end)?;
            self.mul(sum, 0.5 * last)?
        } else {
            let (extent, pixels) = (self.sub(end, start)?, self.iota(DType::F32, [1, to], 1)?);
            let (extent, origin) = (self.mul(extent, last)?, self.mul(start, last)?);
            let step = self.div(extent, (to - 1) as f64)?;
            let distances = self.mul(pixels, step)?;
            self.add(origin, distances)?
        };
        self.insert_axis(positions, 2 - side)
    }

    pub fn crop_and_resize(
        &mut self,
        x: Value,
        boxes: Value,
        owners: Value,
        size: Value,
        bilinear: bool,
        outside: f64,
    ) -> Result<Value> {
        let [batch, height, width, channels] = self.shape_of_rank(x, "the image")?;
        ensure!(height > 0 && width > 0, "the image must not be empty, but has the shape {:?}", self.shape(x));
        let size = self.image_size(x, size, "crop_size")?;
        if self.count(boxes) == 0 && self.count(owners) == 0 {
            return self.zeros(DType::F32, [0, size[0], size[1], channels]);
        }
        let [count] = self.shape_of_rank(owners, "box_ind")?;
        ensure!(self.shape(boxes) == [count, 4], "boxes must have the shape [{count}, 4], not {:?}", self.shape(boxes));
        ensure!(self.dtype(boxes) == DType::F32, "boxes must be float32, not {}", self.dtype(boxes));
        self.check_finite(boxes, "boxes")?;
        let owners = self.check_indices(owners, 0..batch as i64, &format!("box_ind {{}} is not in [0, {batch})"))?;

        let dtype = place_type(batch * height * width);
        let (owners, table) = (self.convert(owners, dtype)?, self.reshape(x, [batch * height * width, channels])?);
        let owners = self.reshape(owners, [count, 1, 1])?;
        let first_rows = self.mul(owners, height as i64)?;
        let pixel = |cx: &mut Self, row: Value, column: Value| {
            let (row, column) = (cx.convert(row, dtype)?, cx.convert(column, dtype)?);
            let row = cx.add(first_rows, row)?;
            let origin = cx.mul(row, width as i64)?;
            let places = cx.add(origin, column)?;
            cx.apply(Prim::Gather { axis: 0 }, &[table, places])
        };

        let mut inside = self.scalar(1, DType::Bool)?;
        let mut neighbours = |side: usize, length: usize| -> Result<[Value; 3]> {
            let at = self.crop_positions(boxes, side, length, size[side])?;
            for bound in [self.le(0.0, at)?, self.le(at, (length - 1) as f64)?] {
                inside = self.and(inside, bound)?;
            }
            let (near, far) = (self.apply(Prim::Floor, &[at])?, self.apply(Prim::Ceil, &[at])?);
            let fraction = self.sub(at, near)?;
            let is_near = self.lt(fraction, 0.5)?;
            Ok([if bilinear { near } else { self.select(is_near, near, far)? }, far, self.insert_axis(fraction, 3)?])
        };
        let ([top, bottom, down], [left, right, across]) = (neighbours(0, height)?, neighbours(1, width)?);
        let crops = if bilinear {
            let mut line = |row: Value| {
                let (near, far) = (pixel(self, row, left)?, pixel(self, row, right)?);
                self.interpolate(near, far, across)
            };
            let (upper, lower) = (line(top)?, line(bottom)?);
            self.interpolate(upper, lower, down)?
        } else {
            let nearest = pixel(self, top, left)?;
            self.convert(nearest, DType::F32)?
        };
        let inside = self.insert_axis(inside, 3)?;
        self.select(inside, crops, outside)
    }
}
