//! Internal to tenrace: what differs between Linux, macOS and Windows.
//!
//! `unix` and `windows` have the same functions, and this file says what each promises.
#![allow(unsafe_code)]

mod executable;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io;
use std::num::NonZero;
use std::path::Path;

pub use self::executable::ExecutableMemory;

/// A function that may run between the two halves of a `fork`.
pub type ForkHandler = Option<unsafe extern "C" fn()>;

/// How many threads a call should use: one a core. Where some cores are much slower, as on Apple silicon, they are left
/// out, since every kernel would wait for them.
pub fn cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, NonZero::get);
    system::performance_cores().map_or(allowed, |cores| cores.min(allowed))
}

/// Has the handlers run before each `fork`, and after it in the parent and in the child. Windows has no `fork`.
///
/// # Safety
/// They may do only what is safe in a process that has lost its other threads.
pub unsafe fn on_fork(before: ForkHandler, in_parent: ForkHandler, in_child: ForkHandler) {
    // SAFETY: the caller's promise.
    unsafe { system::on_fork(before, in_parent, in_child) }
}

/// Makes any access to these pages end the process.
///
/// # Safety
/// They must be whole pages of a mapping of the caller's, to which nothing refers.
pub unsafe fn forbid_access(start: *mut u8, bytes: usize) -> io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { system::forbid_access(start, bytes) }
}

/// At Ctrl-C, `kill` or the closing of the terminal, calls `clean_up` on a thread of its own. That is given a function which
/// ends the process as the event would have.
pub fn on_termination(clean_up: fn(&dyn Fn())) -> io::Result<()> {
    system::on_termination(clean_up)
}

/// Has the system refuse this process more than `bytes` of writable memory.
pub fn limit_memory(bytes: u64) -> io::Result<()> {
    system::limit_memory(bytes)
}

/// Rust aborts when an allocation fails. On Unix this makes that a message and exit status 1. Windows lets nothing catch it.
pub fn report_exhausted_memory() {
    system::report_exhausted_memory();
}

/// Gives `from` the name `to`, in place of any file that has it.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    system::rename(from, to)
}

/// The path that a C caller or a model spells with `bytes`. On Windows they must be UTF-8.
pub fn path_of(bytes: &[u8]) -> Option<&Path> {
    system::path_of(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn a_file_is_replaced_once_its_reader_is_done() {
        let folder = tempfile::tempdir().unwrap();
        let [new, old] = ["new", "old"].map(|name| folder.path().join(name));
        [&new, &old]
            .into_iter()
            .for_each(|path| fs::write(path, path.file_name().unwrap().as_encoded_bytes()).unwrap());
        let reader = fs::File::open(&old).unwrap();
        let closer = std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            drop(reader);
        });
        super::rename(&new, &old).unwrap();
        closer.join().unwrap();
        assert_eq!(fs::read(&old).unwrap(), b"new");
    }
}
