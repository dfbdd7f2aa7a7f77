//! Reads C's arguments, and refuses null ones by name.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use offload::{ErrorKind, Result};

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| ErrorKind::Options.error(format!("{name} is NULL")))
}

pub unsafe fn slice<'a, T>(items: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    required((!items.is_null()).then(|| unsafe { std::slice::from_raw_parts(items, count) }), name)
}

pub unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str());
    text.transpose().map_err(|_| ErrorKind::Options.error(format!("{name} is not UTF-8")))
}

pub unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    required(unsafe { optional_text(text, name) }?, name)
}

pub unsafe fn optional_path(path: *const c_char) -> Option<PathBuf> {
    (!path.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into())
}

/// Text for C, in which a zero byte would cut it short.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
