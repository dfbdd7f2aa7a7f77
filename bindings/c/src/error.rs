//! Errors as values.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::ptr::null;

use offload::{Error, ErrorKind, Result};

use crate::arguments::{c_string, required};

/// Why a call failed.
pub struct OffloadError {
    kind: OffloadErrorKind,
    message: CString,
}

/// The sorts of failure.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum OffloadErrorKind {
    /// The error is NULL.
    None,
    /// An argument or an option is invalid, or does not fit the program.
    Options,
    /// A file could not be read or written.
    Io,
    /// An input is damaged, too new, or of a kind that cannot be linked.
    Input,
    /// A symbol that is needed has no definition.
    Undefined,
    /// A symbol has two definitions.
    Duplicate,
    /// Inputs disagree with each other or with the target.
    Clash,
    /// The target cannot run the code, or lacks the resources for it.
    Unsupported,
    /// A vendor's tool is missing or failed.
    Tool,
    /// The caller cancelled the work.
    Cancelled,
    /// A fault in Offload or LLVM.
    Internal,
}

pub fn boxed(error: Error) -> Box<OffloadError> {
    let kind = match error.kind {
        ErrorKind::Options => OffloadErrorKind::Options,
        ErrorKind::Io => OffloadErrorKind::Io,
        ErrorKind::Input => OffloadErrorKind::Input,
        ErrorKind::Undefined => OffloadErrorKind::Undefined,
        ErrorKind::Duplicate => OffloadErrorKind::Duplicate,
        ErrorKind::Clash => OffloadErrorKind::Clash,
        ErrorKind::Unsupported => OffloadErrorKind::Unsupported,
        ErrorKind::Tool => OffloadErrorKind::Tool,
        ErrorKind::Cancelled => OffloadErrorKind::Cancelled,
        _ => OffloadErrorKind::Internal,
    };
    Box::new(OffloadError { kind, message: c_string(&error.message) })
}

/// Gives C a new handle in `result`, or else NULL there and the error.
pub fn deliver<T>(
    result: Option<&mut MaybeUninit<Option<Box<T>>>>,
    make: impl FnOnce() -> Result<T>,
) -> Option<Box<OffloadError>> {
    let fill = |result: &mut MaybeUninit<_>| {
        let result = result.write(None);
        make().map(|handle| *result = Some(Box::new(handle)))
    };
    required(result, "result").and_then(fill).err().map(boxed)
}

/// What sort of failure it is.
#[unsafe(no_mangle)]
pub extern "C" fn offload_error_kind(error: Option<&OffloadError>) -> OffloadErrorKind {
    error.map_or(OffloadErrorKind::None, |error| error.kind)
}

/// The full diagnostic: the symbol, the input and the cause, on one or more lines.
#[unsafe(no_mangle)]
pub extern "C" fn offload_error_message(error: Option<&OffloadError>) -> *const c_char {
    error.map_or(null(), |error| error.message.as_ptr())
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn offload_error_free(error: Option<Box<OffloadError>>) {
    drop(error);
}
