//! The C boundary: every function of [`jumar_acl::with_functions`], over the runtime.
//!
//! The submodules implement each function under its own name, returning a `Result`. The `extern "C"` wrappers here turn
//! that into an error code and a message, and stop panics. Every pointer must be null or as ACL's contract says.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are ACL's")]

mod attr;
mod collective;
mod communicator;
mod desc;
mod device;
mod event;
mod graph;
mod launch;
mod mapping;
mod memory;
mod session;
mod stream;
mod transfer;

use std::cell::RefCell;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Arc;

use jumar_acl::sys::*;
pub(crate) use session::refuse_to_start;
pub(crate) use stream::on_stream;

use crate::fault::{Fault, Result, contain, ensure, fault};
use crate::runtime;

mod implementation {
    pub(super) use super::{attr::*, desc::*, launch::*, memory::*, session::*, stream::*};
    pub(super) use super::{collective::*, communicator::*, device::*, event::*, graph::*, mapping::*, transfer::*};
}

macro_rules! define_functions {
    (used { $($used:tt)* } provided { $($provided:tt)* }) => {
        define_functions!(@wrappers $($used)* $($provided)*);
        define_functions!(@table $($used)*);
    };
    (@wrappers $(fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty;)*) => {$(
        #[doc = concat!("The emulator's `", stringify!($name), "`.\n\n# Safety\nAs for ACL's.")]
        #[allow(unused_unsafe, reason = "some functions take no pointer")]
        pub unsafe extern "C" fn $name($($arg: $ty),*) -> $ret {
            // SAFETY: the caller's promise.
            guard(stringify!($name), || unsafe { implementation::$name($($arg),*) })
        }
    )*};
    (@table $(fn $name:ident $args:tt -> $ret:ty;)*) => {
        pub(crate) const TABLE: Table = Table { $($name,)* };
    };
}

jumar_acl::with_functions!(define_functions);

/// A C return type, and how it shows success and failure.
pub(crate) trait Outcome {
    type Value;
    fn of(result: std::result::Result<Self::Value, aclError>) -> Self;
}

impl Outcome for aclError {
    type Value = ();
    fn of(result: std::result::Result<(), aclError>) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }
}

impl Outcome for HcclResult {
    type Value = ();
    fn of(result: std::result::Result<(), aclError>) -> Self {
        match result.err().unwrap_or(aclError::SUCCESS) {
            aclError::SUCCESS => Self::SUCCESS,
            aclError::INVALID_PARAM | aclError::RUNTIME_PARAM_INVALID => Self::BAD_PARAMETER,
            aclError::UNSUPPORTED_DATA_TYPE | aclError::API_NOT_SUPPORTED => Self::NOT_SUPPORTED,
            aclError::TASK_TIMEOUT => Self::TIMEOUT,
            aclError::FAILURE => Self::INTERNAL,
            _ => Self::RUNTIME,
        }
    }
}

macro_rules! outcome_or {
    ($($(<$generic:ident>)? for $ty:ty => $failure:expr;)*) => {$(
        impl$(<$generic>)? Outcome for $ty {
            type Value = Self;
            fn of(result: std::result::Result<Self, aclError>) -> Self {
                result.unwrap_or($failure)
            }
        }
    )*};
}

outcome_or! {
    for () => ();
    for usize => 0;
    for u32 => 0;
    for aclDataType => Self::UNDEFINED;
    for aclFormat => Self::UNDEFINED;
    <T> for *const T => ptr::null();
    <T> for *mut T => ptr::null_mut();
}

thread_local! {
    /// The message that waits to be fetched, and the one that was fetched last.
    static MESSAGES: RefCell<(Option<CString>, Option<CString>)> = const { RefCell::new((None, None)) };
}

pub(crate) fn guard<R: Outcome>(call: &'static str, body: impl FnOnce() -> Result<R::Value>) -> R {
    let result = contain(|| match admit(call) {
        Ok(()) => body(),
        // A failed synchronize still ends the work that it waited for.
        Err(fault) if call.starts_with("aclrtSynchronize") => body().and(Err(fault)),
        Err(fault) => Err(fault),
    });
    R::of(result.map_err(report))
}

/// The calls that cannot report failure, or name their own device.
const UNCOUNTED_CALLS: &[&str] = &[
    "aclGetCompileoptSize",
    "aclInit",
    "aclGetRecentErrMsg",
    "aclSetTensorDescName",
    "aclrtSetDevice",
    "aclrtSetCurrentContext",
];
/// How the names begin of the calls that only release something.
const RELEASING_CALLS: &[&str] = &[
    "aclDestroy",
    "aclopDestroy",
    "aclrtDestroy",
    "aclrtFree",
    "aclrtResetDevice",
    "aclrtBinaryUnLoad",
    "aclmdlRIDestroy",
    "aclrtUnmapMem",
    "aclrtReleaseMem",
    "HcclCommDestroy",
];

/// Counts a call against the current device, where a test may have asked for it to fail.
fn admit(call: &'static str) -> Result {
    if UNCOUNTED_CALLS.contains(&call) || RELEASING_CALLS.iter().any(|prefix| call.starts_with(prefix)) {
        return Ok(());
    }
    runtime::try_current().map_or(Ok(()), |context| context.device.admit(call))
}

fn report(Fault { status, message }: Fault) -> aclError {
    // Calls from exit handlers may come after the thread's storage is gone.
    let _ = MESSAGES.try_with(|messages| messages.borrow_mut().0 = CString::new(message.replace('\0', " ")).ok());
    status
}

/// Fails a call that CANN has and the emulator does not.
///
/// The code is not the runtime's for a missing feature, after which `torch_npu` would only warn, and go on.
pub fn lacks(function: &str, feature: &str) -> aclError {
    report(fault!(API_NOT_SUPPORTED, "Jumar's emulator lacks {function}: it does not model {feature}"))
}

/// An object that the client holds by pointer, counted as a live handle of the device that was current.
struct Object<T> {
    value: T,
    _live: Option<Arc<()>>,
}

/// Ties an opaque C type to what the emulator keeps behind it.
trait Opaque: Sized {
    type Value;

    fn create(value: Self::Value) -> *mut Self {
        let _live = runtime::try_current().map(|context| context.device.objects.clone());
        Box::into_raw(Box::new(Object { value, _live })).cast()
    }

    /// # Safety
    /// `pointer` is null, or came from `create` and is alive and unchanged for `'a`.
    unsafe fn get<'a>(pointer: *const Self) -> Result<&'a Self::Value> {
        // SAFETY: the caller's promise.
        unsafe { pointer.cast::<Object<Self::Value>>().as_ref() }.map(|object| &object.value).ok_or_else(null)
    }

    /// # Safety
    /// `pointer` is null, or came from `create` and is alive and otherwise unused for `'a`.
    unsafe fn get_mut<'a>(pointer: *mut Self) -> Result<&'a mut Self::Value> {
        // SAFETY: the caller's promise.
        unsafe { pointer.cast::<Object<Self::Value>>().as_mut() }.map(|object| &mut object.value).ok_or_else(null)
    }

    /// # Safety
    /// `pointer` is null, or came from `create` and is not used again.
    unsafe fn destroy(pointer: *const Self) -> Result {
        if !pointer.is_null() {
            // SAFETY: the caller's promise.
            drop(unsafe { Box::from_raw(pointer.cast::<Object<Self::Value>>().cast_mut()) });
        }
        Ok(())
    }
}

fn null() -> Fault {
    fault!(INVALID_PARAM, "an argument is null")
}

/// Stores `make()` through `out`, which is checked first so that nothing is made and lost.
///
/// # Safety
/// `out` is null or writable.
pub(crate) unsafe fn answer<T>(out: *mut T, make: impl FnOnce() -> Result<T>) -> Result {
    let out = ptr::NonNull::new(out).ok_or_else(null)?;
    // SAFETY: the caller's promise.
    make().map(|value| unsafe { out.write(value) })
}

/// # Safety
/// `items` is null or points at `count` items that live for `'a`.
pub(crate) unsafe fn list<'a, T>(items: *const T, count: impl TryInto<usize>) -> Result<&'a [T]> {
    let count = count.try_into().map_err(|_| fault!(INVALID_PARAM, "a count is negative"))?;
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(!items.is_null(), INVALID_PARAM, "an array of {count} is null");
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(items, count) })
}

/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> Result<String> {
    ensure!(!text.is_null(), INVALID_PARAM, "a string is null");
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// A token or a device address, as the client holds it.
pub(crate) fn handle(token: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(token)
}
