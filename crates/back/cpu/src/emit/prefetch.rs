//! Fetches what the next task will read while the tiles of this one compute.
//!
//! A task reads its right factor once, from start to end, so the place in that factor measures how far the task has
//! come. Each stream of prefetches advances in proportion to it, which spreads them evenly over the multiply-adds.
//!
//! Memory serves several distant addresses at once faster than it serves neighbours. So a stream that must fetch several
//! lines in each round of a loop is split into as many parts, and each round fetches one line of each.

use tenrace_codegen::Kind;

use super::bundle::Bundle;

pub const LINE: i64 = 64;
/// A stream's pace is a fixed-point number with this many bits of fraction.
const FRACTION: i64 = 12;

/// More parts than this fetch no faster.
const MOST_PARTS: i64 = 8;

#[derive(Clone, Copy)]
pub struct Stream<'a> {
    start: Bundle<'a>,
    /// The bytes of each part. The parts follow one another.
    bytes: i64,
    parts: i64,
    /// The bytes of the right factor that the task reads meanwhile.
    task_bytes: i64,
}

impl<'a> Stream<'a> {
    /// Fetches `bytes` from `start` in the course of a task that reads `task_bytes` of its right factor.
    pub fn new(start: Bundle<'a>, bytes: i64, task_bytes: i64) -> Stream<'a> {
        Stream { start, bytes, parts: 1, task_bytes }
    }

    /// Bytes fetched of each part for each byte of the right factor.
    fn pace(&self) -> i64 {
        ((self.bytes << FRACTION) + self.task_bytes - 1) / self.task_bytes
    }

    /// How many bytes of the right factor a round should read for the stream to have all its parts.
    pub fn ideal_round(&self) -> i64 {
        MOST_PARTS * LINE * self.task_bytes / self.bytes
    }

    /// The stream for a loop that reads `progress` bytes in each round.
    pub fn split(&self, progress: i64) -> Stream<'a> {
        let lines = (progress * self.bytes + LINE * self.task_bytes - 1) / (LINE * self.task_bytes);
        let parts = lines.clamp(1, MOST_PARTS);
        Stream { parts, bytes: (self.bytes + parts - 1) / parts, ..*self }
    }

    /// Where the stream is once the task has read `progress` bytes.
    pub fn position(&self, progress: Bundle<'a>) -> Bundle<'a> {
        self.start + (progress * self.pace()).binary(Kind::Sar, FRACTION)
    }

    /// Prefetches from `position` for `progress` more bytes of the task, and gives the position after that.
    pub fn advance(&self, position: Bundle<'a>, progress: i64) -> Bundle<'a> {
        let bytes = (progress * self.bytes + self.task_bytes - 1) / self.task_bytes;
        for part in 0..self.parts {
            lines(position.plus(part * self.bytes), bytes);
        }
        position + bytes
    }
}

/// Prefetches a line for each line's worth of `bytes` from `start`.
pub fn lines(start: Bundle, bytes: i64) {
    for offset in (0..bytes).step_by(LINE as usize) {
        let at = start.plus(offset).value();
        start.code.with(|b| b.prefetch(at));
    }
}
