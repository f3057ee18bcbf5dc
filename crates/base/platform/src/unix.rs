//! Linux and macOS.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, mem, ptr, thread};

pub use std::fs::rename;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::ForkHandler;

fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(target_os = "macos")]
pub fn performance_cores() -> Option<usize> {
    let (name, mut count, mut size) = (c"hw.perflevel0.logicalcpu", 0u32, size_of::<u32>());
    // SAFETY: the name is a C string, and `count` has `size` bytes.
    let status = unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut count).cast(), &mut size, ptr::null_mut(), 0) };
    (status == 0 && count > 0).then_some(count as usize)
}

#[cfg(not(target_os = "macos"))]
pub fn performance_cores() -> Option<usize> {
    None
}

pub unsafe fn on_fork(before: ForkHandler, in_parent: ForkHandler, in_child: ForkHandler) {
    // SAFETY: the caller vouches for the handlers.
    unsafe { libc::pthread_atfork(before, in_parent, in_child) };
}

pub unsafe fn forbid_access(start: *mut u8, bytes: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for the pages.
    check(unsafe { libc::mprotect(start.cast(), bytes, libc::PROT_NONE) })
}

/// As `nohup` has SIGHUP be, and a shell SIGINT for a job in the background.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn on_termination(clean_up: fn(&dyn Fn())) -> io::Result<()> {
    const STACK_BYTES: usize = 256 << 10;
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)))?;
    thread::Builder::new().name("signals".into()).stack_size(STACK_BYTES).spawn(move || {
        if let Some(signal) = signals.forever().next() {
            // For these signals it does not return.
            clean_up(&|| drop(emulate_default_handler(signal)));
        }
    })?;
    Ok(())
}

pub fn limit_memory(bytes: u64) -> io::Result<()> {
    if cfg!(target_os = "macos") {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "macOS does not limit the memory of a process"));
    }
    let limit = libc::rlimit { rlim_cur: bytes as libc::rlim_t, rlim_max: bytes as libc::rlim_t };
    // SAFETY: the struct outlives the call.
    check(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) })
}

pub fn report_exhausted_memory() {
    extern "C" fn on_abort(_: c_int) {
        const MESSAGE: &str = "error: the model needs more memory than the machine has, or than --max-memory allows\n";
        if io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM) {
            // SAFETY: both may be called in a signal handler, and the message is static.
            unsafe {
                libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
                libc::_exit(1);
            }
        }
    }
    // SAFETY: the handler does only what a handler may. If it returns, `abort` still ends the process.
    unsafe { libc::signal(libc::SIGABRT, on_abort as extern "C" fn(c_int) as libc::sighandler_t) };
}

pub fn path_of(bytes: &[u8]) -> Option<&Path> {
    Some(Path::new(OsStr::from_bytes(bytes)))
}
