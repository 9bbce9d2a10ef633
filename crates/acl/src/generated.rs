//! Kernels that are loaded from a binary, and launched with their arguments in one block on the host.

use std::ffi::{c_char, c_void};
use std::ptr;

use crate::error::{c_string, call};
use crate::lookup::function_table;
use crate::sys::aclrtStream;
use crate::{Address, BoundStream, Device, Result, Status};

type Handle = *mut c_void;

const LAZY_LOAD: u32 = 1;
const MAGIC: u32 = 2;
/// Marks the ELF of a vector core.
const VECTOR_CORE_MAGIC: u32 = 0x4141_5246;

#[repr(C)]
struct LoadOption {
    kind: u32,
    value: [u32; 4],
}

#[repr(C)]
struct LoadOptions {
    options: *const LoadOption,
    count: usize,
}

function_table! {
    /// The functions that load and launch kernels. CANN has them all from 8.5 on.
    #[derive(Debug, Clone, Copy)]
    pub struct Functions {
        fn aclrtBinaryLoadFromData(*const c_void, usize, *const LoadOptions, *mut Handle) -> Status;
        fn aclrtBinaryGetFunction(Handle, *const c_char, *mut Handle) -> Status;
        fn aclrtBinaryUnLoad(Handle) -> Status;
        fn aclrtGetHardwareSyncAddr(*mut *mut c_void) -> Status;
        fn aclrtLaunchKernelWithHostArgs(
            Handle, u32, aclrtStream, *mut c_void, *mut c_void, usize, *mut c_void, usize
        ) -> Status;
    }
}

impl Functions {
    /// The address at which a device's cores synchronise.
    pub fn sync_address(&self, device: &Device) -> Result<Address> {
        let (_current, mut address) = (device.make_current()?, ptr::null_mut());
        // SAFETY: the pointer is to a local.
        unsafe { call!(device.table(), self => aclrtGetHardwareSyncAddr(&mut address)) }?;
        Ok(Address(address.expose_provenance()))
    }
}

/// One function of a binary that is on the device.
#[derive(Debug)]
pub struct Kernel {
    functions: Functions,
    device: Device,
    binary: Handle,
    function: Handle,
    /// The manual does not say that ACL is done with them once it has loaded them.
    _bytes: Vec<u8>,
}

// SAFETY: the handles belong to the context, not to a thread, and launching does not change them.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Kernel {
    /// Loads the function `name` of a vector core's binary.
    pub fn load(functions: Functions, device: &Device, bytes: Vec<u8>, name: &str) -> Result<Self> {
        let (name, _current) = (c_string("aclrtBinaryGetFunction", name)?, device.make_current()?);
        let list =
            [(LAZY_LOAD, 0), (MAGIC, VECTOR_CORE_MAGIC)].map(|(kind, it)| LoadOption { kind, value: [it, 0, 0, 0] });
        let (options, mut binary) = (LoadOptions { options: list.as_ptr(), count: list.len() }, ptr::null_mut());
        // SAFETY: the pointers are to locals, and the bytes live as long as the binary.
        unsafe {
            let (start, length) = (bytes.as_ptr().cast(), bytes.len());
            call!(device.table(), functions => aclrtBinaryLoadFromData(start, length, &options, &mut binary))
        }?;
        let mut kernel = Self { functions, device: device.clone(), binary, function: ptr::null_mut(), _bytes: bytes };
        // SAFETY: the binary is loaded, and the name is a C string.
        unsafe {
            call!(device.table(), functions => aclrtBinaryGetFunction(binary, name.as_ptr(), &mut kernel.function))
        }?;
        Ok(kernel)
    }

    /// Queues it on `blocks` cores. ACL copies the arguments.
    ///
    /// # Safety
    /// `arguments` must be the C struct of the kernel's parameters. The kernel, and the memory that they point to, must
    /// live until the stream has run it.
    pub unsafe fn launch(&self, blocks: u32, arguments: &mut [u8], stream: &BoundStream<'_>) -> Result<()> {
        let (start, size, none) = (arguments.as_mut_ptr().cast(), arguments.len(), ptr::null_mut());
        // SAFETY: the caller's promise.
        unsafe {
            call!(
                self.device.table(),
                self.functions => aclrtLaunchKernelWithHostArgs(
                    self.function, blocks, stream.raw(), none, start, size, none, 0
                )
            )
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let _current = self.device.make_current();
        // SAFETY: the binary came from `aclrtBinaryLoadFromData`, and is unloaded once.
        let _ = unsafe { (self.functions.aclrtBinaryUnLoad)(self.binary) };
    }
}
