//! Starting up, devices, contexts and settings.

use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use jumar_acl::sys::*;

use super::{MESSAGES, answer, handle, null, text};
use crate::catalog::Family;
use crate::fault::{Fault, Result, ensure, fault};
use crate::plan::{Options, Precision};
use crate::runtime::{self, Device};
use crate::tensor::Overflow;

static INITIALISED: AtomicBool = AtomicBool::new(false);
static BAD_SETUP: OnceLock<Fault> = OnceLock::new();

/// Makes the calls that a client starts with fail, with the reason.
pub(crate) fn refuse_to_start(reason: String) {
    BAD_SETUP.get_or_init(|| fault!(INVALID_PARAM, "{reason}"));
}

fn check_setup() -> Result {
    BAD_SETUP.get().cloned().map_or(Ok(()), Err)
}

fn check_initialised() -> Result {
    ensure!(INITIALISED.load(Ordering::Relaxed), UNINITIALIZED, "aclInit has not been called");
    Ok(())
}

pub(super) fn aclInit(_config_path: *const c_char) -> Result {
    check_setup()?;
    ensure!(!INITIALISED.swap(true, Ordering::Relaxed), REPEAT_INITIALIZE, "aclInit has been called already");
    Ok(())
}

pub(super) fn aclFinalize() -> Result {
    ensure!(INITIALISED.swap(false, Ordering::Relaxed), REPEAT_FINALIZE, "ACL is not initialised");
    Ok(())
}

pub(super) fn aclGetRecentErrMsg() -> Result<*const c_char> {
    let fetched = MESSAGES.try_with(|messages| {
        let (waiting, fetched) = &mut *messages.borrow_mut();
        *fetched = waiting.take();
        fetched.as_ref().map(|message| message.as_ptr())
    });
    Ok(fetched.ok().flatten().unwrap_or(ptr::null()))
}

pub(super) fn aclrtGetSocName() -> Result<*const c_char> {
    check_setup()?;
    Ok(runtime::current_or_first()?.chip.c_name.as_ptr())
}

pub(super) unsafe fn aclrtGetVersion(major: *mut i32, minor: *mut i32, patch: *mut i32) -> Result {
    // SAFETY: ACL's contract.
    [(major, 1), (minor, 0), (patch, 0)].into_iter().try_for_each(|(out, part)| unsafe { answer(out, || Ok(part)) })
}

/// torch_npu chooses among aclnn's functions by the version. A 910A has none of them here, and reports none.
pub(super) unsafe fn aclsysGetCANNVersion(package: aclCANNPackageName, version: *mut aclCANNPackageVersion) -> Result {
    fn field<const N: usize>(text: &str) -> [c_char; N] {
        std::array::from_fn(|at| text.as_bytes().get(at).map_or(0, |&byte| byte as c_char))
    }
    let has_aclnn = runtime::current_or_first()?.chip.family != Family::Ascend910;
    ensure!(has_aclnn && package != aclCANNPackageName::DRIVER, FEATURE_NOT_SUPPORTED, "the package has no version");
    let parts = ["9", "1", "0", ""].map(field);
    // SAFETY: ACL's contract.
    unsafe { answer(version, || Ok(aclCANNPackageVersion { text: field("9.1.0"), parts, reserved: field("") })) }
}

pub(super) unsafe fn aclrtGetRunMode(mode: *mut aclrtRunMode) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(mode, || Ok(aclrtRunMode::HOST)) }
}

pub(super) unsafe fn aclrtGetSysParamOpt(_: aclSysParamOpt, value: *mut i64) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(value, || Ok(0)) }
}

pub(super) unsafe fn aclrtGetDeviceCount(count: *mut u32) -> Result {
    check_setup()?;
    // SAFETY: ACL's contract.
    unsafe { answer(count, || Ok(runtime::device_count())) }
}

pub(super) fn aclrtSetDevice(index: i32) -> Result {
    check_setup()?;
    let device = runtime::device(index)?;
    device.admit("aclrtSetDevice")?;
    runtime::set_device(device);
    Ok(())
}

pub(super) fn aclrtResetDevice(index: i32) -> Result {
    runtime::reset_device(index)
}

pub(super) unsafe fn aclrtGetDevice(index: *mut i32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(index, || Ok(runtime::current()?.device.index)) }
}

pub(super) unsafe fn aclrtGetPrimaryCtxState(index: i32, _flags: *mut u32, active: *mut i32) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(active, || runtime::device(index).map(|_| runtime::is_set(index).into())) }
}

pub(super) fn aclrtSetDeviceSatMode(mode: aclrtFloatOverflowMode) -> Result {
    let device = runtime::current_or_first()?;
    // The first generation can only saturate, and a 950 never does.
    let saturates = mode == aclrtFloatOverflowMode::SATURATION || device.chip.family == Family::Ascend910;
    ensure!(!saturates || device.chip.family != Family::Ascend950, FEATURE_NOT_SUPPORTED, "a 950 cannot saturate");
    device.state().overflow = if saturates { Overflow::Saturate } else { Overflow::Infinity };
    Ok(())
}

pub(super) unsafe fn aclrtCreateContext(context: *mut aclrtContext, index: i32) -> Result {
    check_initialised()?;
    // SAFETY: ACL's contract.
    unsafe { answer(context, || Ok(handle(runtime::create_context(runtime::device(index)?)))) }
}

pub(super) fn aclrtDestroyContext(context: aclrtContext) -> Result {
    runtime::destroy_context(&runtime::context(context.addr())?)
}

pub(super) unsafe fn aclrtGetCurrentContext(context: *mut aclrtContext) -> Result {
    // SAFETY: ACL's contract.
    unsafe { answer(context, || Ok(handle(runtime::current()?.token))) }
}

pub(super) fn aclrtSetCurrentContext(context: aclrtContext) -> Result {
    let context = runtime::context(context.addr())?;
    context.device.admit("aclrtSetCurrentContext")?;
    runtime::make_current(&context);
    Ok(())
}

pub(super) unsafe fn aclSetCompileopt(option: aclCompileOpt, value: *const c_char) -> Result {
    // SAFETY: ACL's contract.
    let value = unsafe { text(value) }?;
    let devices = runtime::machine_of(runtime::current_or_first()?);
    devices.iter().try_for_each(|device| set_option(device, option, value.clone()))
}

fn set_option(device: &Device, option: aclCompileOpt, value: String) -> Result {
    let state = &mut *device.state();
    let options = &mut state.options;
    match (option, value.as_str()) {
        (aclCompileOpt::PRECISION_MODE, mode) => {
            options.precision = match mode {
                // torch_npu passes this when the user has chosen nothing.
                "" => Options::default_for(device.chip.family).precision,
                "must_keep_origin_dtype" | "force_fp32" => Precision::Keep,
                "allow_fp32_to_fp16" | "allow_mix_precision" => Precision::AllowHalf,
                "force_fp16" => Precision::ForceHalf,
                _ => return Err(fault!(INVALID_PARAM, "the precision mode {mode:?} is not modelled")),
            }
        }
        (aclCompileOpt::ALLOW_HF32, flags) => {
            (options.hf32_convolution, options.hf32_matmul) = match flags {
                "00" | "false" => (false, false),
                "01" => (false, true),
                "10" => (true, false),
                "11" | "true" => (true, true),
                _ => return Err(fault!(INVALID_PARAM, "ALLOW_HF32 takes two binary digits, not {flags:?}")),
            }
        }
        (aclCompileOpt::JIT_COMPILE, setting) => state.jit = setting == "enable",
        _ => {}
    }
    state.option_texts.insert(option, value);
    Ok(())
}

/// With its NUL, or empty if it is not set. As in CANN, the JIT setting reads as the chip's default.
fn option_text(option: aclCompileOpt) -> Result<String> {
    let device = runtime::current_or_first()?;
    let text = match (option, device.chip.family) {
        (aclCompileOpt::JIT_COMPILE, Family::Ascend910) => "enable".to_owned(),
        (aclCompileOpt::JIT_COMPILE, _) => "disable".to_owned(),
        _ => device.state().option_texts.get(&option).cloned().unwrap_or_default(),
    };
    Ok(if text.is_empty() { text } else { text + "\0" })
}

pub(super) fn aclGetCompileoptSize(option: aclCompileOpt) -> Result<usize> {
    option_text(option).map(|text| text.len())
}

pub(super) unsafe fn aclGetCompileopt(option: aclCompileOpt, value: *mut c_char, capacity: usize) -> Result {
    ensure!(option == aclCompileOpt::JIT_COMPILE, API_NOT_SUPPORTED, "CANN does not give the value of {option:?}");
    let (setting, value) = (option_text(option)?, ptr::NonNull::new(value).ok_or_else(null)?);
    ensure!(setting.len() <= capacity, INVALID_PARAM, "the option takes {} bytes", setting.len());
    // SAFETY: ACL's contract gives `capacity` bytes.
    unsafe { value.as_ptr().copy_from(setting.as_ptr().cast(), setting.len()) };
    Ok(())
}
