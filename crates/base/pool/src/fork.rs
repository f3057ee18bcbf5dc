//! Notices a `fork`, which leaves the child with one thread.

use std::sync::Once;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

static GENERATION: AtomicU32 = AtomicU32::new(1);

/// A number other than 0, which is greater in a forked process than in its parent. It needs no system call.
#[allow(unsafe_code)]
pub fn generation() -> u32 {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handler only changes an atomic, as a forked process may.
    WATCH.call_once(|| unsafe { tenrace_platform::on_fork(None, None, Some(in_child)) });
    GENERATION.load(Relaxed)
}
