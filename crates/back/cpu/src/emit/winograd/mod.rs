//! Generates the two transforms around Winograd's products. This file has the loops that they share.

pub mod input;
pub mod output;
mod range;

use tenrace_codegen::{Ty, Width};

use super::bundle::{Bundle, CodeBuilder};
use super::tasks::{Count, Launch, TaskRange, digits};
use crate::winograd::{OUTPUTS, Patches, TRANSFORM_CYCLES};

/// The bytes of a float.
const FLOAT: i64 = 4;

/// The patch of one task.
#[derive(Clone, Copy)]
struct Patch<'a> {
    /// Which image of the batch it is in.
    image: Bundle<'a>,
    /// Those of its first output.
    row: Bundle<'a>,
    column: Bundle<'a>,
    /// Bytes from the start of all points to its first.
    points_offset: Bundle<'a>,
}

/// Runs `body` on the patch of each of `tasks`.
fn for_each_patch<'a>(tasks: TaskRange<'a>, patches: &Patches, channels: usize, body: impl Fn(Patch<'a>)) -> Launch {
    let code = tasks.code;
    tasks.for_each(&[Count::fixed(patches.count())], |number, _| {
        let [image, down, across] = all_digits(number, patches.grid());
        let [block, place_in_block] = all_digits(number, [patches.blocks(), patches.per_block]);
        let block_bytes = FLOAT * patches.block_stride(channels) as i64;
        let points_offset = block * block_bytes + place_in_block * (FLOAT * channels as i64);
        body(Patch { image, row: down * OUTPUTS as i64, column: across * OUTPUTS as i64, points_offset });
    });
    let vectors = patches.count() * channels.div_ceil(code.lanes);
    Launch::new(patches.count(), vectors as f64 * TRANSFORM_CYCLES)
}

/// As [`digits`], with a zero for each digit that is always zero.
fn all_digits<const N: usize>(number: Bundle, counts: [usize; N]) -> [Bundle; N] {
    let digits = digits(number, &counts.map(Count::fixed));
    std::array::from_fn(|place| digits[place].unwrap_or_else(|| number.code.size(0)))
}

/// Runs `body` on each vector of channels, with its first channel, how many it has, and the values that it carries.
fn for_each_vector<'a>(
    code: &'a CodeBuilder,
    channels: usize,
    carried: &[Bundle<'a>],
    body: impl Fn(Bundle<'a>, usize, Vec<Bundle<'a>>) -> Vec<Bundle<'a>>,
) -> Vec<Bundle<'a>> {
    let whole = channels - channels % code.lanes;
    let carried =
        code.repeat((0, whole as i64, code.lanes), carried, |channel, carried| body(channel, code.lanes, carried));
    if whole < channels { body(code.size(whole as i64), channels - whole, carried) } else { carried }
}

/// `count` floats, and zeros in the other lanes.
fn load_floats(at: Bundle, count: usize) -> Bundle {
    at.load(Ty::F32x, count)
}

/// Asks for the call to be made again with plain convolutions, where `condition` holds.
fn retry_if<'a>(condition: Bundle<'a>, retry_flag: Bundle<'a>) {
    let code = condition.code;
    code.only_if(condition, || {
        let one = code.one(|b| b.int(Ty::I64, 1)).value();
        code.with(|b| b.atomic_store(retry_flag.value(), one, Width::B32));
    });
}
