//! Work that no call waits for, such as compiling a faster plan. A process does one such job at a time.
//!
//! A job takes locks, which a forked child would find held by a thread that it lacks. So a fork waits for the job.

use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crate::Pool;

static BUSY: AtomicBool = AtomicBool::new(false);

/// Ends a job, even one that panics or never starts.
struct Done;

impl Drop for Done {
    fn drop(&mut self) {
        BUSY.store(false, Release);
    }
}

/// Starts `job` on a thread of its own, where it leaves the workers of every pool to their calls. Says whether it did:
/// another job may be under way.
#[allow(unsafe_code)]
pub fn try_start(job: impl FnOnce() + Send + 'static) -> bool {
    extern "C" fn before_fork() {
        while BUSY.swap(true, Acquire) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    extern "C" fn after_fork() {
        drop(Done);
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handlers only sleep and change an atomic, as they may around a fork.
    WATCH.call_once(|| unsafe { tenrace_platform::on_fork(Some(before_fork), Some(after_fork), Some(after_fork)) });

    if BUSY.swap(true, Acquire) {
        return false;
    }
    let done = Done;
    let started = std::thread::Builder::new().name("tenrace-compile".to_owned()).spawn(move || {
        let _done = done;
        Pool::without_workers(job);
    });
    started.is_ok()
}
