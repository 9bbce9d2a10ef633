//! Jumar's emulator as a drop-in `libascendcl.so`. Only this crate exports ACL's names.
//!
//! `jumar emulator DIR` copies it into a folder that clients take for a CANN toolkit.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are ACL's")]

mod aclnn;
#[cfg(target_os = "linux")]
mod huge_pages;

use std::io::Write;

use jumar_acl::sys::*;
use jumar_emulator::drop_in;

macro_rules! export {
    ($($group:ident { $(fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty;)* })*) => {$($(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "some functions take no pointer")]
        unsafe extern "C" fn $name($($arg: $ty),*) -> $ret {
            drop_in::start();
            // SAFETY: the client keeps ACL's contract.
            unsafe { drop_in::$name($($arg),*) }
        }
    )*)*};
}

jumar_acl::with_functions!(export);

export! {
    generated {
        fn aclrtBinaryLoadFromData(
            data: *const c_void, length: usize, options: *const drop_in::LoadOptions, binary: *mut *mut c_void
        ) -> aclError;
        fn aclrtBinaryGetFunction(binary: *mut c_void, name: *const c_char, function: *mut *mut c_void) -> aclError;
        fn aclrtBinaryUnLoad(binary: *mut c_void) -> aclError;
        fn aclrtGetHardwareSyncAddr(address: *mut *mut c_void) -> aclError;
        fn aclrtLaunchKernelWithHostArgs(
            function: *mut c_void, blocks: u32, stream: aclrtStream, configuration: *mut c_void,
            arguments: *const c_void, size: usize, placeholders: *mut c_void, placeholder_count: usize
        ) -> aclError;
    }
}

/// Ends a section of the trace and, unless `label` is empty, starts the next. Returns 0 if that worked.
#[unsafe(no_mangle)]
unsafe extern "C" fn jumarEmulatorMark(label: *const c_char) -> aclError {
    // SAFETY: the label is null or a C string.
    if unsafe { drop_in::mark(label) } { aclError::SUCCESS } else { aclError::WRITE_FILE }
}

/// Sends the current device's trace to a new file from now on. Returns 0 if that worked.
#[unsafe(no_mangle)]
unsafe extern "C" fn jumarEmulatorTrace(path: *const c_char) -> aclError {
    // SAFETY: the path is null or a C string.
    if unsafe { drop_in::trace_to(path) } { aclError::SUCCESS } else { aclError::INVALID_PARAM }
}

/// Exports functions that read no arguments, which C's calling convention lets a caller pass all the same.
macro_rules! always {
    ($status:ident: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> aclError {
            aclError::$status
        }
    )*};
}

// Logs, time-outs and tuning, which change no result here.
always! { SUCCESS:
    aclAppLog aclopSetCompileFlag aclopSetMaxOpQueueNum aclrtSetOpExecuteTimeOut aclrtSetOpWaitTimeout
    aclrtSetStreamFailureMode aclrtSetStreamOverflowSwitch aclrtCtxSetSysParamOpt aclrtSetSysParamOpt
    aclrtPeekAtLastError aclrtGetLastError MsprofRegisterCallback HcclSetConfig aclrtSetStreamAttribute aclrtCmoAsync
    aclrtSetOpExecuteTimeOutV2
}

// The emulator has no device profiler. With these, a client's profiler still records the host's side.
always! { SUCCESS:
    MsprofGetHashId MsprofReportAdditionalInfo MsprofReportApi MsprofReportCompactInfo MsprofSysCycleTime
    aclprofInit aclprofStart aclprofStop aclprofFinalize aclprofDestroyConfig halGetAPIVersion
    msptiUnsubscribe msptiActivityRegisterCallbacks msptiActivityEnable msptiActivityDisable msptiActivityFlushAll
}

fn note_that_only_the_host_is_profiled() {
    let note = "Jumar's emulator has no device profiler, so only the host is recorded. For kernels, use `jumar audit`.";
    let _ = writeln!(std::io::stderr(), "{note}");
}

#[unsafe(no_mangle)]
extern "C" fn msptiSubscribe() -> aclError {
    note_that_only_the_host_is_profiled();
    aclError::SUCCESS
}

/// Never null, which would mean failure. Nothing reads through it.
#[unsafe(no_mangle)]
extern "C" fn aclprofCreateConfig() -> *mut c_void {
    note_that_only_the_host_is_profiled();
    std::ptr::dangling_mut()
}

/// Exports functions that fail, with a message that says what the emulator lacks.
macro_rules! lacking {
    ($($feature:literal: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> aclError {
            drop_in::lacks(stringify!($name), $feature)
        }
    )*)*};
}

// What torch_npu links against, or cannot do without. It looks for some other functions, and manages if they are absent.
lacking! {
    "dumps of tensors and graphs":
        aclGenGraphAndDumpForOp aclmdlFinalizeDump aclmdlInitDump aclmdlSetDump aclmdlRIDebugJsonPrint
        aclmdlRIDebugPrint;
    "super kernels": aclskOptimize aclskScopeBegin aclskScopeEnd;
    "static kernels": aclnnReselectStaticKernel aclnnReselectStaticKernelWithPath;
    "conditional nodes in graphs":
        aclmdlRIAddCondTask aclmdlRICaptureToModelRIBegin aclmdlRICondHandleCreate aclmdlRICondHandleGetCondPtr;
    "device binaries": aclrtGetFunctionAddr rtDevBinaryRegister rtFunctionRegister rtGetC2cCtrlAddr rtKernelLaunch;
    "device memory that processes share":
        aclrtIpcOpenEventHandle
        aclrtDeviceGetBareTgid aclrtIpcMemClose aclrtIpcMemGetExportKey aclrtIpcMemImportByKey aclrtIpcMemSetImportPid
        aclrtMemExportToShareableHandle aclrtMemImportFromShareableHandle aclrtMemSetPidToShareableHandle;
    "host memory that kernels can reach": aclrtHostRegister;
    "limits on cores":
        aclrtGetStreamResLimit aclrtResetDeviceResLimit aclrtResetStreamResLimit aclrtSetDeviceResLimit
        aclrtSetStreamResLimit aclrtUnuseStreamResInCurrentThread aclrtUseStreamResInCurrentThread;
    "a device's load or health":
        aclrtDeviceTaskAbort aclrtGetDeviceUtilizationRate aclrtGetMemUceInfo aclrtGetStreamOverflowSwitch
        aclrtMemUceRepair;
    "HCCL's rank tables, recovery or registered memory":
        HcclCommActivateCommMemory HcclCommDeactivateCommMemory HcclCommDeregister HcclCommExchangeMem HcclCommInitAll
        HcclCommRegister HcclCommResume HcclCommSetMemoryRange HcclCommUnsetMemoryRange HcclCommWorkingDevNicSet;
}
