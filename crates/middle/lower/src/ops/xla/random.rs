//! XLA's generators of random bits: ThreeFry-2x32 and Philox-4x32 (Salmon and others, 2011).
//!
//! A state is a key and a counter, as uint64. Both generators hash consecutive counters, so all blocks are computed side
//! by side. The order in which their words fill the result is XLA's.

use tenrace_ir::Value;
use tenrace_tensor::{DType, bail, element_count, ensure};

use super::elementwise::unsigned_like;
use crate::formula::Term;
use crate::{Cx, Result};

const THREEFRY_PARITY: i64 = 0x1BD1_1BDA;
const THREEFRY_ROTATIONS: [[i64; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
const PHILOX_MULTIPLIERS: [i64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const PHILOX_KEY_STEPS: [i64; 2] = [0x9E37_79B9, 0xBB67_AE85];
const PHILOX_ROUNDS: usize = 10;

/// The low and the high word of a uint64.
fn words(x: Term) -> [Term; 2] {
    [x.to(DType::U32), x.shift_right(32).to(DType::U32)]
}

fn joined<'a>(low: Term<'a>, high: Term<'a>) -> Term<'a> {
    low.to(DType::U64) | high.to(DType::U64).shift_left(32)
}

fn threefry<'a>(key: Term<'a>, counter: Term<'a>) -> [Term<'a>; 2] {
    let ([low, high], [mut x, mut y]) = (words(key), words(counter));
    let keys = [low, high, low ^ high ^ THREEFRY_PARITY];
    (x, y) = (x + keys[0], y + keys[1]);
    for group in 1..=5 {
        for distance in THREEFRY_ROTATIONS[(group - 1) % 2] {
            x = x + y;
            y = (y.shift_left(distance) | y.shift_right(32 - distance)) ^ x;
        }
        (x, y) = (x + keys[group % 3], y + keys[(group + 1) % 3] + group as i64);
    }
    [x, y]
}

fn philox<'a>(key: Term<'a>, low: Term<'a>, high: Term<'a>) -> [Term<'a>; 4] {
    let ([a, b], [c, d], mut key) = (words(low), words(high), words(key));
    let mut block = [a, b, c, d];
    for _ in 0..PHILOX_ROUNDS {
        let [first, second] = [0, 1].map(|half| words(block[2 * half].to(DType::U64) * PHILOX_MULTIPLIERS[half]));
        block = [second[1] ^ block[1] ^ key[0], second[0], first[1] ^ block[3] ^ key[1], first[0]];
        key = [key[0] + PHILOX_KEY_STEPS[0], key[1] + PHILOX_KEY_STEPS[1]];
    }
    block
}

impl Cx<'_> {
    /// The next state, and bits in the type of the op's second result.
    pub fn random_bits(&mut self, state: Value, algorithm: String, sizes: Vec<i64>) -> Result<Vec<Value>> {
        let (shape, [length]) = (self.as_shape(sizes)?, self.shape_of_rank(state, "the state")?);
        ensure!(self.dtype(state) == DType::U64 && (2..=3).contains(&length), "the state must be 2 or 3 uint64");
        let dtype = self.source.ty(self.source.results(self.op)[1]).dtype();
        let Some(dtype) = dtype.filter(|dtype| dtype.is_integer() || dtype.is_float()) else {
            bail!("random bits must be integers or floats")
        };
        self.note_exact(element_count(&shape)?);
        let parts = (0..length).map(|place| self.slice_axis(state, 0, place, 1)).collect::<Result<Vec<_>>>()?;
        let is_wide = dtype.size() == 8;
        let (mut next, bits) = match &*algorithm {
            "THREE_FRY" => self.threefry_bits(&parts, &shape, is_wide)?,
            "PHILOX" | "DEFAULT" => self.philox_bits(&parts, &shape, is_wide)?,
            _ => bail!("rng_algorithm is {algorithm}, which has no known meaning"),
        };
        next.truncate(length);
        let bits = self.formula([bits], |[bits]| bits.to(unsigned_like(dtype)).bitcast(dtype))?;
        Ok(vec![self.concatenate(next, 0)?, bits])
    }

    fn threefry_bits(&mut self, state: &[Value], shape: &[usize], is_wide: bool) -> Result<(Vec<Value>, Value)> {
        // The two words of a block are neighbours along the first even axis, or else along the first longest.
        let axes = if shape.is_empty() { &[1] } else { shape };
        let longest = axes.iter().position(|size| Some(size) == axes.iter().max());
        let axis = axes.iter().position(|size| size.is_multiple_of(2)).or(longest).unwrap_or(0);
        let mut blocks = axes.to_vec();
        if !is_wide {
            blocks[axis] = blocks[axis].div_ceil(2);
        }
        let count = element_count(&blocks)?;
        let offsets = self.iota(DType::U64, [count], 0)?;
        let terms = [state[0], state[1], offsets];
        let [low, high] = self.formulas(terms, |[key, counter, offset]| threefry(key, counter + offset))?;
        let mut next = state.to_vec();
        next[1] = self.add(state[1], count as i64)?;
        if is_wide {
            let bits = self.formula([low, high], |[low, high]| joined(low, high))?;
            return Ok((next, self.reshape(bits, shape)?));
        }
        let bits = self.interleaved(&[low, high], &blocks, axis)?;
        let bits = self.slice_axis(bits, axis, 0, axes[axis])?;
        Ok((next, self.reshape(bits, shape)?))
    }

    fn philox_bits(&mut self, state: &[Value], shape: &[usize], is_wide: bool) -> Result<(Vec<Value>, Value)> {
        // In a state of two numbers, XLA takes the key for the high half of the counter.
        let (key, low, high) = (state[0], state[1], state[2 % state.len()]);
        let count = element_count(shape)?;
        let blocks = count.div_ceil(if is_wide { 2 } else { 4 });
        let advanced = |cx: &mut Self, offset| {
            cx.formulas([low, high, offset], |[low, high, offset]| {
                [low + offset, (low + offset).lt(low).select(high + 1, high)]
            })
        };
        let offsets = self.iota(DType::U64, [blocks], 0)?;
        let [lows, highs] = advanced(self, offsets)?;
        let block = self.formulas([key, lows, highs], |[key, low, high]| philox(key, low, high))?;
        let lanes = match is_wide {
            true => self.formulas(block, |[a, b, c, d]| [joined(a, b), joined(c, d)])?.to_vec(),
            false => block.to_vec(),
        };
        let bits = self.interleaved(&lanes, &[blocks], 0)?;
        let bits = self.slice_axis(bits, 0, 0, count)?;
        let used = self.scalar(blocks as i64, DType::U64)?;
        let [low, high] = advanced(self, used)?;
        Ok((vec![key, low, high], self.reshape(bits, shape)?))
    }

    /// Views each of `lanes` as `shape`, and takes a slice along `axis` from each in turn.
    fn interleaved(&mut self, lanes: &[Value], shape: &[usize], axis: usize) -> Result<Value> {
        let split = [&shape[..=axis], &[1], &shape[axis + 1..]].concat();
        let parts = lanes.iter().map(|&lane| self.reshape(lane, &split)).collect::<Result<Vec<_>>>()?;
        let (stacked, mut merged) = (self.concatenate(parts, axis + 1)?, shape.to_vec());
        merged[axis] *= lanes.len();
        self.reshape(stacked, merged)
    }
}
