//! Failed calls.

use std::ffi::{CStr, CString, c_char, c_int};

use crate::Status;
use crate::sys::Table;

/// The result of using ACL.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A call that ACL refused, or that could not be put to it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{call} failed with code {}{}{}", status.0, explained(status), if message.is_empty() { String::new() } else { format!(": {message}") })]
#[non_exhaustive]
pub struct Error {
    /// The C function.
    pub call: &'static str,
    /// Its error code.
    pub status: Status,
    /// The text of `aclGetRecentErrMsg`, which may be empty.
    pub message: String,
}

fn explained(status: &Status) -> String {
    status.name().map(|name| format!(" ({name})")).unwrap_or_default()
}

impl Error {
    /// Whether the device had too little memory.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self.status, Status::OUT_OF_MEMORY | Status::BAD_ALLOC)
    }

    /// The failure that this thread has just met.
    #[cold]
    pub(crate) fn recent(table: &Table, call: &'static str, status: Status) -> Self {
        // SAFETY: the result is null or a C string that lives until this thread's next call.
        let message = unsafe { owned_text((table.aclGetRecentErrMsg)()) };
        Self { call, status, message: message.unwrap_or_default().trim().to_owned() }
    }

    /// An argument that is refused before it reaches `call`.
    #[cold]
    pub(crate) fn invalid(call: &'static str, message: String) -> Self {
        Self { call, status: Status::INVALID_PARAM, message }
    }
}

/// Calls a function that returns an error code, inside the caller's `unsafe` block. It is one of ACL's table, unless
/// `functions =>` names another.
macro_rules! call {
    ($table:expr, $name:ident($($arg:expr),*)) => {
        call!($table, $table => $name($($arg),*))
    };
    ($table:expr, $functions:expr => $name:ident($($arg:expr),*)) => {
        match ($functions.$name)($($arg),*) {
            $crate::Status::SUCCESS => Ok(()),
            status => Err($crate::Error::recent($table, stringify!($name), status)),
        }
    };
}

/// Calls a function that returns null on failure, inside the caller's `unsafe` block.
macro_rules! create {
    ($table:expr, $name:ident($($arg:expr),*)) => {
        match ($table.$name)($($arg),*) {
            object if object.is_null() => Err($crate::Error::recent($table, stringify!($name), $crate::Status::FAILURE)),
            object => Ok(object),
        }
    };
}

pub(crate) use {call, create};

/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn owned_text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

pub(crate) fn c_string(call: &'static str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid(call, format!("{text:?} contains a NUL character")))
}

pub(crate) fn c_count<T>(call: &'static str, items: &[T]) -> Result<c_int> {
    c_int::try_from(items.len()).map_err(|_| Error::invalid(call, format!("a list of {} is too long", items.len())))
}
