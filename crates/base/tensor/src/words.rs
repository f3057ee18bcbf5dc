//! The memory of tensors that own their bytes.
//!
//! An allocator gives large blocks back to the system when they are freed. A model that makes such tensors in every call
//! would then take a page fault for each 4 KiB of them, which costs ten times what filling them does. So the last few
//! large blocks are kept for the next tensors of about their size.

use std::collections::VecDeque;
use std::sync::Mutex;

/// Allocators reuse smaller blocks themselves.
const LEAST_KEPT_WORDS: usize = (256 << 10) / size_of::<u64>();
/// For all kept blocks together.
const MOST_KEPT_WORDS: usize = (16 << 20) / size_of::<u64>();

/// The oldest comes first. Nobody waits for this lock, so a child of `fork` cannot find it held for ever.
static KEPT: Mutex<VecDeque<Vec<u64>>> = Mutex::new(VecDeque::new());

/// Words, so that every element type is aligned.
pub(crate) struct Words(pub Vec<u64>);

impl Words {
    /// `None` if there is no memory.
    pub fn zeroed(count: usize) -> Option<Words> {
        let Some(mut block) = take_kept(count) else {
            return bytemuck::allocation::try_zeroed_vec(count).ok().map(Words);
        };
        block.clear();
        block.resize(count, 0);
        Some(Words(block))
    }

    /// The same, but a kept block is not cleared.
    pub fn stale(count: usize) -> Option<Words> {
        let Some(mut block) = take_kept(count) else { return Words::zeroed(count) };
        block.resize(count, 0);
        Some(Words(block))
    }
}

fn take_kept(count: usize) -> Option<Vec<u64>> {
    if !(LEAST_KEPT_WORDS..=MOST_KEPT_WORDS).contains(&count) {
        return None;
    }
    let mut kept = KEPT.try_lock().ok()?;
    let newest = kept.iter().rposition(|block| (count..=count + count / 4).contains(&block.capacity()))?;
    kept.remove(newest)
}

impl Drop for Words {
    fn drop(&mut self) {
        if (LEAST_KEPT_WORDS..=MOST_KEPT_WORDS).contains(&self.0.capacity())
            && let Ok(mut kept) = KEPT.try_lock()
        {
            kept.push_back(std::mem::take(&mut self.0));
            while kept.iter().map(Vec::capacity).sum::<usize>() > MOST_KEPT_WORDS {
                kept.pop_front();
            }
        }
    }
}
