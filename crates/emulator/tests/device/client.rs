//! A client of the C interface, for the calls that have no safe owner.

use std::ffi::CStr;
use std::fmt::Debug;
use std::ptr::null_mut;

use jumar_acl::sys::*;
use jumar_acl::{Device, Status};
use jumar_emulator::Emulator;
use jumar_emulator::drop_in::*;

/// A failed call's code and message.
pub type Outcome<T = (), Code = Status> = Result<T, (Code, String)>;

pub fn outcome<Code: PartialEq>(code: Code, success: Code) -> Outcome<(), Code> {
    if code == success {
        return Ok(());
    }
    // SAFETY: a failure leaves a message, which lives until the next fetch.
    Err((code, unsafe { CStr::from_ptr(aclGetRecentErrMsg()) }.to_string_lossy().into_owned()))
}

/// Makes a call to ACL.
macro_rules! acl {
    ($call:expr) => {
        // SAFETY: tests pass pointers to locals, and handles and device addresses, which the emulator checks.
        $crate::client::outcome(unsafe { $call }, jumar_acl::Status::SUCCESS)
    };
}

/// Makes a call to ACL that stores its result through `$out`, and returns that result.
macro_rules! made {
    (|$out:ident| $call:expr) => {{
        let mut place = std::mem::MaybeUninit::uninit();
        let $out = place.as_mut_ptr();
        // SAFETY: as for `acl!`, and a call that succeeds has stored its result.
        unsafe { $crate::client::outcome($call, jumar_acl::Status::SUCCESS).map(|()| place.assume_init()) }
    }};
}

pub(crate) use {acl, made};

#[track_caller]
pub fn assert_fails<T: Debug, Code: PartialEq + Debug>(result: Outcome<T, Code>, code: Code, words: &str) {
    let (found, message) = result.unwrap_err();
    assert!(found == code && message.contains(words), "{found:?}: {message}");
}

/// A chip that is current on this thread, and a stream of it.
pub struct Client {
    pub emulator: Emulator,
    pub index: i32,
    pub stream: aclrtStream,
    _device: Device,
}

impl Client {
    pub fn new(soc: &str) -> Self {
        Self::on(Emulator::new(soc).unwrap())
    }

    pub fn on(emulator: Emulator) -> Self {
        let device = emulator.open().unwrap();
        let own_stream = jumar_acl::Stream::new(&device).unwrap();
        let bound = own_stream.bind().unwrap();
        let (index, context) =
            (made!(|it| aclrtGetDevice(it)).unwrap(), made!(|it| aclrtGetCurrentContext(it)).unwrap());
        drop(bound);
        acl!(aclrtSetCurrentContext(context)).unwrap();
        Self { emulator, index, stream: new_stream(), _device: device }
    }

    pub fn wait(&self) -> Outcome {
        acl!(aclrtSynchronizeStream(self.stream))
    }
}

pub fn new_stream() -> aclrtStream {
    made!(|it| aclrtCreateStream(it)).unwrap()
}

pub fn new_event() -> aclrtEvent {
    made!(|it| aclrtCreateEventExWithFlag(it, 1)).unwrap()
}

/// Makes `waiter` wait for what has been issued to `stream`.
pub fn follow(waiter: aclrtStream, stream: aclrtStream) -> Outcome {
    let event = new_event();
    let ordered = acl!(aclrtRecordEvent(event, stream)).and_then(|()| acl!(aclrtStreamWaitEvent(waiter, event)));
    ordered.and(acl!(aclrtDestroyEvent(event)))
}

pub fn allocate(size: usize) -> *mut c_void {
    made!(|it| aclrtMalloc(it, size, aclrtMemMallocPolicy::HUGE_FIRST)).unwrap()
}

/// New device memory that holds `values`.
pub fn upload<T: Copy>(values: &[T]) -> *mut c_void {
    let address = allocate(size_of_val(values));
    write(address, values).unwrap();
    address
}

pub fn write<T: Copy>(address: *mut c_void, values: &[T]) -> Outcome {
    let size = size_of_val(values);
    acl!(aclrtMemcpy(address, size, values.as_ptr().cast(), size, aclrtMemcpyKind::HOST_TO_DEVICE))
}

/// The numbers that are stored now, without waiting.
pub fn read<T: Copy + Default>(address: *mut c_void, count: usize) -> Vec<T> {
    let (mut values, size) = (vec![T::default(); count], count * size_of::<T>());
    acl!(aclrtMemcpy(values.as_mut_ptr().cast(), size, address, size, aclrtMemcpyKind::DEVICE_TO_HOST)).unwrap();
    values
}

pub fn byte(address: *mut c_void) -> u8 {
    read(address, 1)[0]
}

pub fn fill(address: *mut c_void, value: u8, stream: aclrtStream) -> Outcome {
    acl!(aclrtMemsetAsync(address, 1, value.into(), 1, stream))
}

/// Queues the copy of one byte.
pub fn copy(target: *mut c_void, source: *mut c_void, stream: aclrtStream) -> Outcome {
    acl!(aclrtMemcpyAsync(target, 1, source, 1, aclrtMemcpyKind::DEVICE_TO_DEVICE, stream))
}

pub fn begin(stream: aclrtStream) -> Outcome {
    acl!(aclmdlRICaptureBegin(stream, aclmdlRICaptureMode::GLOBAL))
}

pub fn end(stream: aclrtStream) -> Outcome<aclmdlRI> {
    made!(|it| aclmdlRICaptureEnd(stream, it))
}

pub fn capture(stream: aclrtStream, issue: impl FnOnce()) -> Outcome<aclmdlRI> {
    begin(stream)?;
    issue();
    end(stream)
}

pub fn capture_status(stream: aclrtStream) -> aclmdlRICaptureStatus {
    made!(|it| aclmdlRICaptureGetInfo(stream, it, null_mut())).unwrap()
}

pub fn replay(graph: aclmdlRI, stream: aclrtStream) -> Outcome {
    acl!(aclmdlRIExecuteAsync(graph, stream))
}
