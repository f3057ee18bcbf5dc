//! Winograd's input transform: the 6x6 inputs of a patch become its 36 points, first along each row and then along each
//! column. Channels run across the lanes.

use tenrace_codegen::{Kind, Ty};

use super::range::{Energies, RangeCheck};
use super::{FLOAT, Patch, for_each_patch, for_each_vector, load_floats};
use crate::emit::bundle::Bundle;
use crate::emit::evaluate::Context;
use crate::emit::tasks::{Launch, TaskRange};
use crate::schedule::transforms::InputTransform;
use crate::winograd::{A, B, INPUTS};

pub fn emit<'a>(context: Context<'a>, transform: &InputTransform, tasks: TaskRange<'a>) -> Launch {
    for_each_patch(tasks, &transform.patches, transform.channels, |patch| emit_patch(context, transform, patch))
}

fn emit_patch<'a>(context: Context<'a>, transform: &InputTransform, patch: Patch<'a>) {
    let code = context.code;
    let patches = &transform.patches;
    let [height, width] = patches.input.map(|size| size as i64);
    let pixel_bytes = FLOAT * transform.channels as i64;
    let row_bytes = width * pixel_bytes;
    let top = patch.row - patches.low[0];
    let left = patch.column - patches.low[1];
    let image = context.operand(transform.image).advanced(patch.image, height * row_bytes);
    let zeros = Energies::zeros(code);

    let fits = |start: Bundle<'a>, size: i64| start.binary(Kind::LtU, (size - INPUTS as i64 + 1).max(0));
    let is_interior = fits(top, height) & fits(left, width);
    let energies = code.when(is_interior, &zeros, || {
        let corner = image.advanced(top, row_bytes).advanced(left, pixel_bytes);
        transform_patch(context, transform, patch, &zeros, |row, column, channel_offset, count| {
            let pixel_offset = row as i64 * row_bytes + column as i64 * pixel_bytes;
            load_floats((corner + channel_offset).plus(pixel_offset), count)
        })
    });
    let energies = code.when(!is_interior, &energies, || {
        let rows = clamp_into_image(top, height, row_bytes);
        let columns = clamp_into_image(left, width, pixel_bytes);
        transform_patch(context, transform, patch, &zeros, |row, column, channel_offset, count| {
            let at = image + rows[row].offset + channel_offset + columns[column].offset;
            load_floats(at, count) & rows[row].mask & columns[column].mask
        })
    });

    let check = RangeCheck {
        patches,
        channels: transform.channels,
        image,
        first_output: [patch.row, patch.column],
        energy_weights: context.operand(transform.energy_weights),
        retry_flag: context.operand(transform.retry_flag),
    };
    check.emit(&energies);
}

/// A row or a column of a patch at the border. One that is outside the image is read from the edge, and masked out.
struct Clamped<'a> {
    /// In bytes.
    offset: Bundle<'a>,
    /// All ones if it is inside the image, and zeros if not.
    mask: Bundle<'a>,
}

/// The six indices from `start` on, along an axis of `size` whose elements lie `stride` bytes apart.
fn clamp_into_image(start: Bundle, size: i64, stride: i64) -> [Clamped; INPUTS] {
    std::array::from_fn(|place| {
        let index = start.plus(place as i64);
        let offset = index.max(0).min(size - 1) * stride;
        let mask = index.binary(Kind::LtU, size).select(-1, 0).cast(Ty::I32x).cast(Ty::F32x);
        Clamped { offset, mask }
    })
}

/// Writes the points of `patch`, and gives its energies, which start as `zeros`. `load` reads the input at a row and a
/// column of the patch, given the offset of a channel in bytes and a count of channels.
fn transform_patch<'a>(
    context: Context<'a>,
    transform: &InputTransform,
    patch: Patch<'a>,
    zeros: &[Bundle<'a>],
    load: impl Fn(usize, usize, Bundle<'a>, usize) -> Bundle<'a>,
) -> Vec<Bundle<'a>> {
    let point_bytes = FLOAT * transform.patches.point_stride(transform.channels) as i64;
    for_each_vector(context.code, transform.channels, zeros, |channel, count, totals| {
        let weights = load_floats(context.operand(transform.energy_weights).advanced(channel, FLOAT), count);
        let mut energies = Energies::new(totals, weights);
        let rows: [_; INPUTS] = std::array::from_fn(|row| {
            let inputs = std::array::from_fn(|column| load(row, column, channel * FLOAT, count));
            energies.add_row(row, inputs);
            transform_axis(inputs)
        });
        let points = (context.operand(transform.points) + patch.points_offset).advanced(channel, FLOAT);
        for column in 0..INPUTS {
            let values = transform_axis(rows.map(|row| row[column]));
            for (row, value) in values.into_iter().enumerate() {
                points.plus((row * INPUTS + column) as i64 * point_bytes).store(value, count);
            }
        }
        energies.into_totals()
    })
}

/// Six inputs along one axis at the six points.
fn transform_axis<'a>(d: [Bundle<'a>; INPUTS]) -> [Bundle<'a>; INPUTS] {
    let at_both_signs = |point: f32, square_of_other: f32| {
        let even = d[2].fma(-square_of_other, d[4]);
        let odd = d[1].fma(-square_of_other, d[3]);
        [odd.fma(point, even), odd.fma(-point, even)]
    };
    let [plus_a, minus_a] = at_both_signs(A, 2.0);
    let [plus_b, minus_b] = at_both_signs(B, 0.5);
    let at_zero = d[2].fma(-2.5, d[0] + d[4]);
    let at_infinity = d[3].fma(-2.5, d[1] + d[5]);
    [at_zero, plus_a, minus_a, plus_b, minus_b, at_infinity]
}
