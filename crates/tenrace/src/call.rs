//! What can end a call early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tenrace_runtime::Interrupt;

/// Ends calls from another thread. A clone is another handle to the same switch.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// A switch that has not been thrown.
    pub fn new() -> Cancellation {
        Cancellation::default()
    }

    /// Ends every call that has this cancellation, now or later.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Options for [`Signature::call_with`](crate::Signature::call_with).
///
/// A call that is ended fails with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled). It stops between ops or
/// between the turns of a loop, and what it has assigned so far stays assigned.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CallOptions {
    timeout: Option<Duration>,
    cancellation: Option<Cancellation>,
}

impl CallOptions {
    /// No timeout and no cancellation.
    pub fn new() -> CallOptions {
        CallOptions::default()
    }

    /// Ends a call that has taken this long.
    pub fn timeout(self, timeout: Duration) -> CallOptions {
        CallOptions { timeout: Some(timeout), ..self }
    }

    /// Ends a call once `cancellation` is cancelled.
    pub fn cancellation(self, cancellation: &Cancellation) -> CallOptions {
        CallOptions { cancellation: Some(cancellation.clone()), ..self }
    }

    /// For a call that starts now.
    pub(crate) fn interrupt(&self) -> Interrupt {
        Interrupt {
            cancelled: self.cancellation.as_ref().map(|cancellation| cancellation.0.clone()),
            ..Interrupt::after(self.timeout)
        }
    }
}
