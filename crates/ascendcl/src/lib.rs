//! Jumar's emulator as a drop-in `libascendcl.so`. Only this crate exports ACL's names.
//!
//! `jumar emulator DIR` copies it into a folder that clients take for a CANN toolkit.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and arguments are ACL's")]

use jumar_acl::sys::*;
use jumar_emulator::drop_in;

macro_rules! export {
    ($($group:ident { $(fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty;)* })*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> $ret {
            drop_in::start();
            // SAFETY: the client keeps ACL's contract.
            unsafe { drop_in::$name($($arg),*) }
        }
    )*)*};
}

jumar_acl::with_functions!(export);

/// Ends a section of the trace and, unless `label` is empty, starts the next. Returns 0 if that worked.
#[unsafe(no_mangle)]
unsafe extern "C" fn jumarEmulatorMark(label: *const c_char) -> aclError {
    // SAFETY: the label is null or a C string.
    if unsafe { drop_in::mark(label) } { aclError::SUCCESS } else { aclError::WRITE_FILE }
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
    aclrtPeekAtLastError aclrtGetLastError MsprofRegisterCallback HcclSetConfig
}

// What torch_npu links against, but single-operator execution never needs.
always! { FEATURE_NOT_SUPPORTED:
    MsprofGetHashId MsprofReportAdditionalInfo MsprofReportApi MsprofReportCompactInfo MsprofSysCycleTime
    aclGetDeviceCapability aclmdlFinalizeDump aclmdlInitDump aclmdlSetDump aclrtBinaryGetFunction
    aclrtBinaryLoadFromData aclrtDeviceCanAccessPeer aclrtDeviceEnablePeerAccess aclrtDeviceGetBareTgid
    aclrtFreePhysical aclrtGetFunctionAddr aclrtMallocPhysical aclrtMapMem aclrtMemExportToShareableHandle
    aclrtMemImportFromShareableHandle aclrtMemSetPidToShareableHandle aclrtProcessReport aclrtReleaseMemAddress
    aclrtReserveMemAddress aclrtUnmapMem rtDevBinaryRegister rtFunctionRegister rtGetC2cCtrlAddr rtKernelLaunch
}
