//! Winograd's output transform: the 36 products of a patch become its 4x4 outputs, first along each column and then
//! along each row. Each output goes straight through the epilogue.

use super::{FLOAT, Patch, for_each_patch, for_each_vector, load_floats, retry_if};
use crate::emit::bundle::Bundle;
use crate::emit::evaluate::{Context, Evaluator};
use crate::emit::tasks::{Launch, TaskRange};
use crate::schedule::transforms::OutputTransform;
use crate::winograd::{A, B, INPUTS, OUTPUTS};

pub fn emit<'a>(context: Context<'a>, transform: &OutputTransform, tasks: TaskRange<'a>) -> Launch {
    for_each_patch(tasks, &transform.patches, transform.channels, |patch| {
        for_each_vector(context.code, transform.channels, &[], |channel, count, nothing| {
            emit_channels(context, transform, patch, channel, count);
            nothing
        });
    })
}

/// The outputs of `patch` in `count` channels from `channel` on.
fn emit_channels<'a>(
    context: Context<'a>,
    transform: &OutputTransform,
    patch: Patch<'a>,
    channel: Bundle<'a>,
    count: usize,
) {
    let OutputTransform { patches, channels, epilogue, .. } = transform;
    let point_bytes = FLOAT * patches.point_stride(*channels) as i64;
    let products = (context.operand(transform.products) + patch.points_offset).advanced(channel, FLOAT);
    let load =
        |row: usize, column: usize| load_floats(products.plus((row * INPUTS + column) as i64 * point_bytes), count);
    let columns: [_; INPUTS] =
        std::array::from_fn(|column| transform_axis(std::array::from_fn(|row| load(row, column))));

    let store = |row: usize, column: usize, output: Bundle<'a>| {
        let iteration = context
            .first_iteration(epilogue)
            .with(0, Some(patch.image), 0)
            .with(1, Some(patch.row), row as i64)
            .with(2, Some(patch.column), column as i64)
            .with(OutputTransform::CHANNEL_LOOP, Some(channel), 0)
            .across(OutputTransform::CHANNEL_LOOP, count);
        let mut evaluator = Evaluator::new(context, epilogue, &iteration);
        if let Some(argument) = epilogue.argument() {
            evaluator.set(argument, output);
        }
        evaluator.store_epilogue();
    };
    let [height, width] = patches.output;
    let mut corner_sums = Vec::new();
    for row in 0..OUTPUTS {
        let outputs = transform_axis(columns.map(|column| column[row]));
        if row == 0 || row == OUTPUTS - 1 {
            corner_sums.push(outputs[0] + outputs[OUTPUTS - 1]);
        }
        if_inside(patch.row, row, height, || {
            for (column, output) in outputs.into_iter().enumerate() {
                if_inside(patch.column, column, width, || store(row, column, output));
            }
        });
    }

    // A point may overflow where no plain sum would. Between them the four corners depend on all the points.
    let is_finite = (corner_sums[0] + corner_sums[1]).abs().lt(f32::INFINITY);
    retry_if((!is_finite).any(), context.operand(transform.retry_flag));
}

/// Runs `body` if the output `start + index` is inside an axis of `size`. Only the last patch can reach past the end.
fn if_inside(start: Bundle, index: usize, size: usize, body: impl FnOnce()) {
    let is_in_every_patch = index <= (size - 1) % OUTPUTS;
    if is_in_every_patch {
        body();
    } else {
        start.code.only_if(start.lt(size as i64 - index as i64), body);
    }
}

/// Four outputs along one axis from the products at the six points.
fn transform_axis(m: [Bundle; INPUTS]) -> [Bundle; OUTPUTS] {
    let even_a = m[1] + m[2];
    let odd_a = m[1] - m[2];
    let even_b = m[3] + m[4];
    let odd_b = m[3] - m[4];
    [
        m[0] + even_a + even_b,
        odd_b.fma(B, odd_a * A),
        even_b.fma(2.0, even_a * 0.5),
        odd_b.fma(2.0 * B, odd_a.fma(0.5 * A, m[5])),
    ]
}
