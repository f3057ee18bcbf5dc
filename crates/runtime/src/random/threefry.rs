//! ThreeFry-2x32 (Salmon and others, 2011). TensorFlow has it only through XLA, so its words are laid out as XLA does.

use tenrace_tensor::{DType, Result, Tensor, element_count};

const PARITY: u32 = 0x1BD1_1BDA;
const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];

#[derive(Clone, Copy)]
pub(super) struct ThreeFry {
    pub key: u64,
    pub counter: u64,
}

impl ThreeFry {
    fn block(self, offset: usize) -> [u32; 2] {
        let halves = |number: u64| [number as u32, (number >> 32) as u32];
        let ([low, high], [x, y]) = (halves(self.key), halves(self.counter.wrapping_add(offset as u64)));
        let keys = [low, high, low ^ high ^ PARITY];
        let (mut x, mut y) = (x.wrapping_add(low), y.wrapping_add(high));
        for group in 1..=5 {
            for distance in ROTATIONS[(group - 1) % 2] {
                x = x.wrapping_add(y);
                y = y.rotate_left(distance) ^ x;
            }
            (x, y) =
                (x.wrapping_add(keys[group % 3]), y.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32));
        }
        [x, y]
    }

    /// A word for each element of `shape`. A block is one word of 64 bits if `is_wide`, or else two of 32.
    pub fn words(self, shape: &[usize], is_wide: bool) -> Result<Tensor> {
        let (shape, axis) = super::xla::paired_axis(shape);
        let (length, inner) = (shape[axis], element_count(&shape[axis + 1..])?);
        let mut words = Tensor::zeros(DType::U64, shape)?;
        for (place, word) in words.values_mut::<u64>()?.iter_mut().enumerate() {
            let (outer, along) = (place / inner / length, place / inner % length);
            *word = match is_wide {
                true => self.block(place).into_iter().rfold(0, |word, half| word << 32 | u64::from(half)),
                false => self.block((outer * length.div_ceil(2) + along / 2) * inner + place % inner)[along % 2].into(),
            };
        }
        Ok(words)
    }
}
