//! Windows.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, io, mem, process, ptr, thread};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, STATUS_CONTROL_C_EXIT};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, SetInformationJobObject,
};
use windows_sys::Win32::System::Memory::{PAGE_NOACCESS, VirtualProtect};
use windows_sys::Win32::System::Threading::GetCurrentProcess;
use windows_sys::core::BOOL;

use crate::ForkHandler;

fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn performance_cores() -> Option<usize> {
    None
}

pub unsafe fn on_fork(_: ForkHandler, _: ForkHandler, _: ForkHandler) {}

pub unsafe fn forbid_access(start: *mut u8, bytes: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for the pages.
    check(unsafe { VirtualProtect(start.cast(), bytes, PAGE_NOACCESS, &mut 0) })
}

pub fn on_termination(clean_up: fn(&dyn Fn())) -> io::Result<()> {
    static CLEAN_UP: OnceLock<fn(&dyn Fn())> = OnceLock::new();
    extern "system" fn handler(_event: u32) -> BOOL {
        if let Some(clean_up) = CLEAN_UP.get() {
            clean_up(&|| process::exit(STATUS_CONTROL_C_EXIT));
        }
        0
    }
    CLEAN_UP.get_or_init(|| clean_up);
    // SAFETY: the system calls the handler on an ordinary thread of its own.
    check(unsafe { SetConsoleCtrlHandler(Some(handler), 1) })
}

/// The process joins a job of its own, which lasts as long as it does.
pub fn limit_memory(bytes: u64) -> io::Result<()> {
    // SAFETY: all zeros is a valid struct, which outlives the call that is given its size.
    unsafe {
        let mut limits: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = mem::zeroed();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY;
        limits.ProcessMemoryLimit = bytes as usize;
        let (job, size) = (CreateJobObjectW(ptr::null(), ptr::null()), size_of_val(&limits) as u32);
        check(SetInformationJobObject(job, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size))?;
        check(AssignProcessToJobObject(job, GetCurrentProcess()))
    }
}

pub fn report_exhausted_memory() {}

/// A file that another program has open cannot always be replaced. Virus scanners and indexers hold one only for a moment,
/// so this tries for about a second.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let is_held = |error: &io::Error| {
        [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION].map(|code| Some(code as i32)).contains(&error.raw_os_error())
    };
    // Only a file takes the place of another by itself. This fails unless `to` is an empty folder.
    if from.is_dir() {
        let _ = fs::remove_dir(to);
    }
    for pause in (0..10).map(|attempt| Duration::from_millis(1 << attempt)) {
        match fs::rename(from, to) {
            Err(error) if is_held(&error) => thread::sleep(pause),
            outcome => return outcome,
        }
    }
    fs::rename(from, to).map_err(|error| match is_held(&error) {
        true => io::Error::new(error.kind(), format!("{error}; close any program that has it open")),
        false => error,
    })
}

pub fn path_of(bytes: &[u8]) -> Option<&Path> {
    str::from_utf8(bytes).ok().map(Path::new)
}
