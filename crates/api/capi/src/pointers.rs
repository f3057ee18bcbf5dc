//! C's pointers as Rust's values, with every check that can be made. `name` is the parameter's, for the message.

use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::path::Path;
use std::slice;

use crate::error::Error;

/// A pointer that must not be null.
pub(crate) fn required<T>(pointer: Option<T>, name: impl Display) -> Result<T, Error> {
    pointer.ok_or_else(|| Error::invalid(format_args!("`{name}` is NULL")))
}

/// The place for a result, set to null so that it is null after an error.
pub(crate) fn cleared<'a, T>(
    place: Option<&'a mut MaybeUninit<Option<T>>>,
    name: &str,
) -> Result<&'a mut Option<T>, Error> {
    Ok(required(place, name)?.write(None))
}

fn check_array<T>(start: *const T, count: usize, name: &str) -> Result<(), Error> {
    required((!start.is_null()).then_some(()), name)?;
    if !start.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(Error::invalid(format_args!("`{name}` is misaligned, or cannot have {count} elements")));
    }
    Ok(())
}

/// An array, which may be null if it is empty.
///
/// # Safety
/// Unless it is null, `start` points to `count` elements that do not change during `'a`.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T], Error> {
    if count == 0 {
        return Ok(&[]);
    }
    check_array(start, count, name)?;
    // SAFETY: null, alignment and size are checked; the rest is the caller's promise.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// An array to fill, which may be null if it is empty.
///
/// # Safety
/// Unless it is null, `start` points to room for `count` elements that nothing else uses during `'a`.
pub(crate) unsafe fn room<'a, T>(start: *mut T, count: usize, name: &str) -> Result<&'a mut [MaybeUninit<T>], Error> {
    if count == 0 {
        return Ok(&mut []);
    }
    check_array(start, count, name)?;
    // SAFETY: null, alignment and size are checked; the rest is the caller's promise.
    Ok(unsafe { slice::from_raw_parts_mut(start.cast(), count) })
}

/// The bytes of a string.
///
/// # Safety
/// Unless it is null, `start` points to a string that ends in NUL and does not change during `'a`.
pub(crate) unsafe fn string<'a>(start: *const c_char, name: &str) -> Result<&'a [u8], Error> {
    check_array(start, 1, name)?;
    // SAFETY: null is checked; the rest is the caller's promise.
    Ok(unsafe { CStr::from_ptr(start) }.to_bytes())
}

/// A string that must be UTF-8.
///
/// # Safety
/// As for [`string`].
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str, Error> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { string(start, name) }?;
    str::from_utf8(bytes).map_err(|_| Error::invalid(format_args!("`{name}` is not UTF-8")))
}

/// A path, which on Unix need not be UTF-8.
///
/// # Safety
/// As for [`string`].
pub(crate) unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path, Error> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { string(start, name) }?;
    tenrace_platform::path_of(bytes).ok_or_else(|| Error::invalid(format_args!("`{name}` is not UTF-8")))
}

/// Text for C, with any NUL inside it spelled out.
pub(crate) fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// An array for C. An empty one is null, since Go's collector stops a program that holds Rust's dangling address.
pub(crate) fn start<T>(array: &[T]) -> *const T {
    if array.is_empty() { std::ptr::null() } else { array.as_ptr() }
}
