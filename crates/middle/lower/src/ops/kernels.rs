//! `ScaleAndTranslate`: resampling with a kernel, which is how TensorFlow resizes with antialiasing. As in `resize`, the
//! weights are worked out in float32.

use std::f32::consts::PI;

use tenrace_ir::Value;
use tenrace_tensor::{DType, ensure};

use super::resize::{Grid, Tap};
use crate::{Cx, Result};

/// The most weights along one axis.
const MOST_TAPS: usize = 1 << 26;

/// The weight of a pixel at some distance, which is not above the radius.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    radius: f32,
    weight: fn(f32) -> f32,
    /// Whether it widens as the image shrinks.
    antialiases: bool,
}

fn lanczos(radius: f32, x: f32) -> f32 {
    match x {
        ..=1e-3 => 1.0,
        _ if x > radius => 0.0,
        _ => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
    }
}

/// Two cubics, for the distances below 1 and below 2. The highest power comes first.
fn cubics(x: f32, pieces: [[f32; 4]; 2]) -> f32 {
    pieces.get(x as usize).map_or(0.0, |piece| piece.iter().fold(0.0, |sum, coefficient| sum * x + coefficient))
}

impl Kernel {
    /// The taps of each pixel of the result. A pixel whose centre lies outside the input has none.
    fn taps(self, grid: Grid, scale: f32, translation: f32) -> Result<Vec<Vec<Tap>>> {
        let step = scale.recip();
        let stretch = if self.antialiases { step.max(1.0) } else { 1.0 };
        let reach = self.radius * stretch;
        let widest = (2.0 * reach + 1.0).min(grid.from as f32) as usize;
        ensure!(
            widest.saturating_mul(grid.to) <= MOST_TAPS,
            "a scale of {scale} would take more than {MOST_TAPS} weights"
        );
        let pixel = |pixel: usize| {
            let centre = (pixel as f32 + 0.5) * step + -step * translation;
            let inside = |place: f32| (place as i64).clamp(0, grid.from as i64 - 1);
            let places = inside((centre - reach - 0.5).ceil())..=inside((centre + reach - 0.5).floor());
            let weight = |place: i64| (self.weight)(((place as f32 + 0.5 - centre) * stretch.recip()).abs());
            let total: f32 = places.clone().map(weight).sum();
            let counts = (0.0..=grid.from as f32).contains(&centre) && total.abs() >= 1000.0 * f32::MIN_POSITIVE;
            places.filter(|_| counts).map(|place| (place, weight(place) * total.recip())).collect()
        };
        Ok((0..grid.to).map(pixel).collect())
    }
}

impl Cx<'_> {
    pub fn sampling_kernel(&self, name: String, antialiases: bool) -> Option<Kernel> {
        let (radius, weight): (f32, fn(f32) -> f32) = match &*name.to_ascii_lowercase() {
            "lanczos1" => (1.0, |x| lanczos(1.0, x)),
            "lanczos3" => (3.0, |x| lanczos(3.0, x)),
            "lanczos5" => (5.0, |x| lanczos(5.0, x)),
            "gaussian" => (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }),
            "box" => (1.0, |x| f32::from(x < 0.5) + 0.5 * f32::from(x == 0.5)),
            "triangle" => (1.0, |x| (1.0 - x).max(0.0)),
            "keyscubic" => (2.0, |x| cubics(x, [[1.5, -2.5, 0.0, 1.0], [-0.5, 2.5, -4.0, 2.0]])),
            "mitchellcubic" => {
                (2.0, |x| cubics(x, [[7.0 / 6.0, -2.0, 0.0, 8.0 / 9.0], [-7.0 / 18.0, 2.0, -10.0 / 3.0, 16.0 / 9.0]]))
            }
            _ => return None,
        };
        Some(Kernel { radius, weight, antialiases })
    }

    /// The scale and the translation of the height, and those of the width.
    fn placements(&mut self, scale: Value, translation: Value) -> Result<[[f32; 2]; 2]> {
        self.ensure_sizes(scale, &[2], "scale")?;
        self.ensure_sizes(translation, &[2], "translation")?;
        let (scale, translation) = (self.value(scale)?.to_f64s()?, self.value(translation)?.to_f64s()?);
        ensure!(scale.iter().all(|&scale| scale > 0.0), "scale must be positive, but is {scale:?}");
        Ok([0, 1].map(|side| [scale[side] as f32, translation[side] as f32]))
    }

    fn resampled(&mut self, x: Value, grids: [Grid; 2], placements: [[f32; 2]; 2], kernel: Kernel) -> Result<Value> {
        let mut axes = grids.into_iter().zip(placements);
        let x = self.convert(x, DType::F32)?;
        axes.try_fold(x, |x, (grid, [scale, translation])| {
            self.weigh_pixels(x, grid, kernel.taps(grid, scale, translation)?)
        })
    }

    pub fn scale_and_translate(
        &mut self,
        x: Value,
        size: Value,
        scale: Value,
        translation: Value,
        kernel: Kernel,
    ) -> Result<Value> {
        let (grids, placements) = (self.resize_grids(x, size, false, false)?, self.placements(scale, translation)?);
        self.resampled(x, grids, placements, kernel)
    }

    pub fn scale_and_translate_gradient(
        &mut self,
        dy: Value,
        x: Value,
        scale: Value,
        translation: Value,
        kernel: Kernel,
    ) -> Result<Value> {
        let placements = self.placements(scale, translation)?;
        self.gradient_through_grids(&self.shape(x), dy, [false; 2], |cx, x, grids| {
            cx.resampled(x, grids, placements, kernel)
        })
    }
}
