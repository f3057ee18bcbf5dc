//! Reading images at places that are known only at run time: projective transforms and glimpses.

use tenrace_ir::Value;
use tenrace_prims::Prim;
use tenrace_tensor::{DType, ensure};

use super::scatter::place_type;
use crate::formula::Term;
use crate::{Cx, Result};

/// Maps a coordinate into an axis of some length. One that stays outside reads the fill value.
#[derive(Clone, Copy)]
pub(crate) struct Boundary(for<'a> fn(Term<'a>, f64) -> Term<'a>);

fn clamped(x: Term, length: f64) -> Term {
    x.max(0.0).min(length - 1.0)
}

/// The pattern abcd dcba abcd.
fn reflected(x: Term, length: f64) -> Term {
    let period = 2.0 * length;
    let (below, above) = (x + period * (-x / period).floor(), x - period * (x / period).floor());
    let below = below.lt(-length).select(below + period, -below - 1.0);
    let above = above.lt(length).select(above, period - above - 1.0);
    clamped(x.lt(0.0).select(below, x.gt(length - 1.0).select(above, x)), length)
}

/// The pattern abcd abcd. TensorFlow counts the periods as if each were one pixel shorter.
fn wrapped(x: Term, length: f64) -> Term {
    let periods = (x.abs() / (length - 1.0).max(1.0)).floor();
    clamped(x.lt(0.0).select(x + length * (periods + 1.0), x.gt(length - 1.0).select(x - length * periods, x)), length)
}

impl Cx<'_> {
    pub fn boundary(&self, fill_mode: String) -> Option<Boundary> {
        Some(Boundary(match &*fill_mode {
            "CONSTANT" => |x, _| x,
            "NEAREST" => clamped,
            "REFLECT" => reflected,
            "WRAP" => wrapped,
            _ => return None,
        }))
    }

    /// The pixels of each image at `rows` and `columns`, which are whole floats that broadcast to batch by height by width.
    /// Also whether each lies inside its image, ready to broadcast to them.
    fn pixels_within(&mut self, x: Value, rows: Value, columns: Value) -> Result<[Value; 2]> {
        let [batch, height, width, channels] = self.shape_of_rank(x, "the images")?;
        ensure!(height > 0 && width > 0, "the images must not be empty, but have the shape {:?}", self.shape(x));
        self.note_exact(height);
        self.note_exact(width);
        let dtype = place_type(batch * height * width);
        let images = self.iota(dtype, [batch, 1, 1], 0)?;
        let [places, inside] = self.formulas([images, rows, columns], |[image, row, column]| {
            let inside = row.gt(-1.0) & row.lt(height as f64) & column.gt(-1.0) & column.lt(width as f64);
            [(image * height as i64 + row.to(dtype)) * width as i64 + column.to(dtype), inside]
        })?;
        let table = self.reshape(x, [batch * height * width, channels])?;
        Ok([self.apply(Prim::Gather { axis: 0 }, &[table, places])?, self.insert_axis(inside, 3)?])
    }

    /// `operands` are the images, the transforms, the size of the result, and the fill value.
    pub fn projective_transform(
        &mut self,
        operands: Vec<Value>,
        bilinear: bool,
        Boundary(boundary): Boundary,
    ) -> Result<Value> {
        let (x, transforms, dtype) = (operands[0], operands[1], self.dtype(operands[0]));
        let ([batch, height, width, _], shape) = (self.shape_of_rank(x, "the images")?, self.shape(transforms));
        ensure!(
            shape == [1, 8] || shape == [batch, 8],
            "transforms must have the shape [1, 8] or [{batch}, 8], not {shape:?}"
        );
        self.ensure_rank(operands[3], 0, "fill_value")?;
        let (size, fill) = (self.image_size(x, operands[2], "output_shape")?, self.convert(operands[3], dtype)?);
        let transforms = self.insert_axis(transforms, 2)?;
        let mut terms = (0..8).map(|place| self.slice_axis(transforms, 1, place, 1)).collect::<Result<Vec<_>>>()?;
        terms.extend([self.iota(DType::F32, [1, size[0], 1], 1)?, self.iota(DType::F32, [1, 1, size[1]], 2)?]);
        let at = self.formula_list(&terms, |terms| {
            let [a0, a1, a2, b0, b1, b2, c0, c1, y, x] = std::array::from_fn(|place| terms[place]);
            let depth = c0 * x + c1 * y + 1.0;
            let mapped = |sum, length: usize| depth.eq(0.0).select(-2.0, boundary(sum / depth, length as f64));
            vec![mapped(b0 * x + b1 * y + b2, height), mapped(a0 * x + a1 * y + a2, width)]
        })?;
        let pixel = |cx: &mut Self, row, column| {
            let [pixels, inside] = cx.pixels_within(x, row, column)?;
            cx.select(inside, pixels, fill)
        };
        if !bilinear {
            let [row, column] = self.formulas([at[0], at[1]], |at| at.map(Term::round_away))?;
            return pixel(self, row, column);
        }
        let [top, bottom, left, right] =
            self.formulas([at[0], at[1]], |[y, x]| [y.floor(), y.floor() + 1.0, x.floor(), x.floor() + 1.0])?;
        let terms = [
            pixel(self, top, left)?,
            pixel(self, top, right)?,
            pixel(self, bottom, left)?,
            pixel(self, bottom, right)?,
            self.insert_axis(at[0], 3)?,
            self.insert_axis(at[1], 3)?,
        ];
        self.formula(terms, |terms| {
            let [a, b, c, d, y, x] = terms.map(|term| term.to(DType::F32));
            let across = |left, right| (x.floor() + 1.0 - x) * left + (x - x.floor()) * right;
            ((y.floor() + 1.0 - y) * across(a, b) + (y - y.floor()) * across(c, d)).to(dtype)
        })
    }

    /// A window of each image. `flags` say whether `offsets` count from the centre, whether in units of the image, whether
    /// this is the op's first version, and whether what lies outside is zeros. Noise there has no seed, and is refused.
    pub fn glimpses(&mut self, x: Value, size: Value, offsets: Value, flags: Vec<bool>) -> Result<Value> {
        let [centered, normalized, is_first_version, is_zero_outside] = std::array::from_fn(|place| flags[place]);
        let shape: [usize; 4] = self.shape_of_rank(x, "the input")?;
        self.ensure_sizes(offsets, &[shape[0], 2], "offsets")?;
        let size = self.image_size(x, size, "size")?;
        let [rows, columns] = [0, 1].map(|side| {
            let (offset, length) = (self.slice_axis(offsets, 1, side, 1)?, shape[side + 1] as f64);
            let pixels = self.iota(DType::F32, [1, size[side]], 1)?;
            let places = self.formula([offset, pixels], |[offset, pixel]| {
                let mut start = if normalized { offset * length } else { offset };
                if centered {
                    start = (if normalized || is_first_version { start / 2.0 } else { start }) + length / 2.0;
                }
                if is_first_version || centered && normalized {
                    start = start - size[side] as f64 / 2.0;
                }
                start.abs().floor().times_sign_of(start) + pixel
            })?;
            self.insert_axis(places, 2 - side)
        });
        let [pixels, inside] = self.pixels_within(x, rows?, columns?)?;
        if !is_zero_outside {
            self.check(
                inside,
                inside,
                "a glimpse leaves its image, and random noise is not supported; use noise='zero'",
            )?;
        }
        self.select(inside, pixels, 0)
    }
}
