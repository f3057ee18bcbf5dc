//! Tests tensors' checksums on another thread, while this one goes on with the graph.

use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use crc32c::crc32c;
use tenrace_tensor::{Buffer, Error, Result};

use super::is_stored_as;

/// The bytes of a tensor, and the checksum that the index has for them.
pub struct Check {
    pub data: Buffer,
    pub stored_crc: u32,
    /// What to report if they differ.
    pub damage: Error,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let crc = crc32c(self.data.bytes());
        self.data.release();
        if is_stored_as(crc, self.stored_crc) { Ok(()) } else { Err(self.damage) }
    }
}

pub struct Checker {
    checks: Sender<Check>,
    thread: JoinHandle<Result<()>>,
}

impl Checker {
    pub fn start() -> io::Result<Checker> {
        let (checks, queue) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || queue.into_iter().try_for_each(Check::run))?;
        Ok(Checker { checks, thread })
    }

    pub fn add(&self, check: Check) {
        // The thread stops listening only at a failure, which `finish` reports.
        let _ = self.checks.send(check);
    }

    /// Waits for all checks, and reports the first that failed.
    pub fn finish(self) -> Result<()> {
        drop(self.checks);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use tenrace_tensor::{DType, Tensor};

    use crate::checkpoint::{Checkpoint, write};

    #[test]
    fn a_large_tensor_that_is_damaged_is_named_at_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let prefix = folder.path().join("variables");
        let zeros = Tensor::zeros(DType::F32, &[10_000]).unwrap();
        write(&prefix, &BTreeMap::from([("a".into(), zeros.clone()), ("b".into(), zeros)])).unwrap();
        let data = folder.path().join("variables.data-00000-of-00001");
        let mut bytes = std::fs::read(&data).unwrap();
        bytes[60_000] = 1;
        std::fs::write(&data, bytes).unwrap();

        let read = |key| {
            let mut checkpoint = Checkpoint::open_and_read(&prefix).unwrap();
            checkpoint.tensor(key, "").and_then(|_| checkpoint.finish())
        };
        read("a").unwrap();
        let message = read("b").unwrap_err().to_string();
        assert!(message.contains("tensor 'b'") && message.contains("wrong checksum"), "{message}");
    }
}
