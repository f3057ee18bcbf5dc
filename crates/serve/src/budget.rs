//! A bound on the bytes that requests hold.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tonic::Status;

/// The bytes that are still free.
pub struct Budget(AtomicUsize);

/// Bytes that go back when this is dropped.
pub struct Lease<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Budget {
        Budget(bytes.into())
    }

    pub fn lease(&self) -> Lease<'_> {
        Lease { budget: self, bytes: 0 }
    }
}

impl Lease<'_> {
    pub fn grow(&mut self, bytes: usize) -> Result<(), Status> {
        let taken = self.budget.0.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes));
        taken.map_err(|_| Status::unavailable("the requests under way fill --max_in_flight_bytes; try again later"))?;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.bytes, Relaxed);
    }
}
