//! Kernels that a client has generated. `docs/emulator-kernels.md` says what this models.
//!
//! No device binary can be run here, so a binary is the MLIR text that the vendor's compiler would be given.

#![allow(non_snake_case, reason = "the names are ACL's")]

mod arithmetic;
mod launch;
mod lexer;
mod machine;
mod parser;
mod port;
mod program;
mod syntax;
mod tile;

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use jumar_acl::sys::{aclError, aclrtStream};
pub(crate) use launch::Launch;
use launch::{Function, SYNC_ADDRESS};

use crate::abi::{answer, guard, handle, list, on_stream, text};
use crate::catalog::Family;
use crate::fault::{Result, ensure, fault};
use crate::runtime::{self, Task, Token, lock};

const MAGIC_OPTION: i32 = 2;
const VECTOR_CORE_MAGIC: u32 = 0x4141_5246;

/// `aclrtBinaryLoadOptions`.
#[repr(C)]
pub struct LoadOptions {
    options: *const LoadOption,
    count: usize,
}

#[repr(C)]
struct LoadOption {
    kind: i32,
    value: [u32; 4],
}

struct Binary {
    device: i32,
    functions: BTreeMap<Token, Arc<Function>>,
    /// It counts as a live handle of its device.
    _live: Arc<()>,
}

static BINARIES: Mutex<BTreeMap<Token, Binary>> = Mutex::new(BTreeMap::new());
/// The binary of each function.
static OWNERS: Mutex<BTreeMap<Token, Token>> = Mutex::new(BTreeMap::new());

fn load(bytes: &[u8], options: &[LoadOption]) -> Result<*mut c_void> {
    let device = runtime::current()?.device;
    ensure!(device.chip.cores().vector > 0, FEATURE_NOT_SUPPORTED, "{} has no vector cores", device.chip.name());
    let is_for_vectors = options.iter().all(|it| it.kind != MAGIC_OPTION || it.value[0] == VECTOR_CORE_MAGIC);
    ensure!(is_for_vectors, API_NOT_SUPPORTED, "Jumar's emulator lacks kernels for any core but a vector core");
    let is_text = !bytes.starts_with(b"\x7fELF");
    ensure!(is_text, API_NOT_SUPPORTED, "Jumar's emulator lacks device binaries: it runs a kernel's MLIR text");
    let function = |kernel| Function { kernel, is_unloaded: false.into(), footprints: Mutex::default() };
    let kernels = parser::parse(&String::from_utf8_lossy(bytes))?.into_iter();
    let functions: BTreeMap<_, _> = kernels.map(|kernel| (runtime::new_token(), function(kernel).into())).collect();
    let token = runtime::new_token();
    lock(&OWNERS).extend(functions.keys().map(|&function| (function, token)));
    lock(&BINARIES).insert(token, Binary { device: device.index, functions, _live: device.objects.clone() });
    Ok(handle(token))
}

fn not_loaded(what: &str) -> crate::fault::Fault {
    fault!(RUNTIME_PARAM_INVALID, "the {what} is not loaded")
}

fn find(binary: Token, name: &str) -> Result<*mut c_void> {
    let binaries = lock(&BINARIES);
    let mut functions = binaries.get(&binary).ok_or_else(|| not_loaded("binary"))?.functions.iter();
    let found = functions.find(|(_, function)| function.kernel.name == name).map(|(&token, _)| handle(token));
    found.ok_or_else(|| fault!(RUNTIME_PARAM_INVALID, "the binary has no function {name:?}"))
}

fn launch(function: Token, blocks: u32, stream: aclrtStream, arguments: &[u8]) -> Result {
    let (device, binary) = (runtime::current()?.device, lock(&OWNERS).get(&function).copied());
    let loaded = binary.and_then(|it| lock(&BINARIES).get(&it).map(|it| (it.device, it.functions[&function].clone())));
    let (owner, function) = loaded.ok_or_else(|| not_loaded("function"))?;
    let name = function.kernel.name.clone();
    ensure!(owner == device.index, RUNTIME_PARAM_INVALID, "{name} was loaded for device {owner}");
    let launch = Launch::new(function, &device.chip, blocks, arguments).map_err(|fault| fault.within(name))?;
    on_stream(stream, |state, stream| state.issue(stream, Task::Generated(launch.into())))
}

/// # Safety
/// As for ACL's.
pub unsafe extern "C" fn aclrtBinaryLoadFromData(
    data: *const c_void,
    length: usize,
    options: *const LoadOptions,
    binary: *mut *mut c_void,
) -> aclError {
    // SAFETY: the caller's promise.
    guard("aclrtBinaryLoadFromData", || unsafe {
        let options = options.as_ref().map_or(Ok(&[][..]), |it| list(it.options, it.count))?;
        answer(binary, || load(list(data.cast(), length)?, options))
    })
}

/// # Safety
/// As for ACL's.
pub unsafe extern "C" fn aclrtBinaryGetFunction(
    binary: *mut c_void,
    name: *const c_char,
    function: *mut *mut c_void,
) -> aclError {
    // SAFETY: the caller's promise.
    guard("aclrtBinaryGetFunction", || unsafe { answer(function, || find(binary.addr(), &text(name)?)) })
}

/// Work that is still queued then fails.
pub extern "C" fn aclrtBinaryUnLoad(binary: *mut c_void) -> aclError {
    guard("aclrtBinaryUnLoad", || {
        let binary = lock(&BINARIES).remove(&binary.addr()).ok_or_else(|| not_loaded("binary"))?;
        for (token, function) in binary.functions {
            function.is_unloaded.store(true, Ordering::Relaxed);
            lock(&OWNERS).remove(&token);
        }
        Ok(())
    })
}

/// # Safety
/// As for ACL's.
pub unsafe extern "C" fn aclrtGetHardwareSyncAddr(address: *mut *mut c_void) -> aclError {
    guard("aclrtGetHardwareSyncAddr", || {
        let chip = runtime::current()?.device.chip;
        ensure!(chip.family == Family::Ascend910B, FEATURE_NOT_SUPPORTED, "{} has no sync address", chip.name());
        // SAFETY: the caller's promise.
        unsafe { answer(address, || Ok(handle(SYNC_ADDRESS))) }
    })
}

/// # Safety
/// As for ACL's.
pub unsafe extern "C" fn aclrtLaunchKernelWithHostArgs(
    function: *mut c_void,
    blocks: u32,
    stream: aclrtStream,
    _configuration: *mut c_void,
    arguments: *const c_void,
    size: usize,
    _placeholders: *mut c_void,
    placeholder_count: usize,
) -> aclError {
    guard("aclrtLaunchKernelWithHostArgs", || {
        ensure!(placeholder_count == 0, API_NOT_SUPPORTED, "Jumar's emulator lacks placeholders among arguments");
        // SAFETY: the caller's promise.
        launch(function.addr(), blocks, stream, unsafe { list(arguments.cast(), size) }?)
    })
}

/// The address of one of the calls above, or of one that counts the vector cores.
pub fn symbol(name: &str) -> Option<*const c_void> {
    Some(match name {
        "aclrtBinaryLoadFromData" => aclrtBinaryLoadFromData as _,
        "aclrtBinaryGetFunction" => aclrtBinaryGetFunction as _,
        "aclrtBinaryUnLoad" => aclrtBinaryUnLoad as _,
        "aclrtGetHardwareSyncAddr" => aclrtGetHardwareSyncAddr as _,
        "aclrtLaunchKernelWithHostArgs" => aclrtLaunchKernelWithHostArgs as _,
        "aclrtGetDeviceInfo" => crate::abi::aclrtGetDeviceInfo as _,
        "aclGetDeviceCapability" => crate::abi::aclGetDeviceCapability as _,
        _ => return None,
    })
}
