//! aclop's compile options, which all clients in a process share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use jumar_acl::{CompileOption, Device, Interface};

use crate::Result;

/// What Jumar sets where no other client has chosen the options.
const OWN_OPTIONS: [(CompileOption, &str); 2] =
    [(CompileOption::PRECISION_MODE, "must_keep_origin_dtype"), (CompileOption::ALLOW_HF32, "00")];

/// Whether Jumar has chosen the options of this process's CANN.
static CAME_FIRST: AtomicBool = AtomicBool::new(false);

/// Keeps one load from setting `ACL_OP_JIT_COMPILE` back under another.
static COMPILING: Mutex<()> = Mutex::new(());

/// What is known of the options. On a CANN that has no aclop, nothing is, and none is set.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::executor) struct Options {
    /// Whether `ACL_OP_JIT_COMPILE` must be on when Jumar is not compiling. `None` if another client has chosen and not
    /// said how: the option could not be set back, so it is never changed.
    jit: Option<bool>,
}

impl Options {
    /// Leaves them to a host. Only the kernel cache on disk is turned on, if nobody has decided about it.
    pub fn of_host(context: &Device) -> Result<Self> {
        if has_aclop(context) && !context.has_compile_option(CompileOption::CACHE_MODE)? {
            context.set_compile_option(CompileOption::CACHE_MODE, "enable")?;
        }
        Ok(Self::default())
    }

    /// A host's, whose JIT setting is known.
    pub fn of_host_with_jit(is_on: bool) -> Self {
        Self { jit: Some(is_on) }
    }

    /// Sets Jumar's own.
    pub fn own(context: &Device) -> Result<Self> {
        if !has_aclop(context) {
            return Ok(Self::default());
        }
        OWN_OPTIONS.iter().try_for_each(|&(option, value)| context.set_compile_option(option, value))?;
        Ok(Self { jit: Some(true) })
    }

    /// Sets Jumar's own, unless a client has chosen before. `is_new` is whether Jumar has just loaded ACL.
    pub fn own_unless_chosen(context: &Device, is_new: bool) -> Result<Self> {
        // Merely importing `torch_npu` loads ACL. A client that issues commands has set this option.
        if is_new || !has_aclop(context) || !context.has_compile_option(CompileOption::PRECISION_MODE)? {
            CAME_FIRST.store(true, Ordering::Relaxed);
            return Self::own(context);
        }
        Ok(Self { jit: CAME_FIRST.load(Ordering::Relaxed).then_some(true) })
    }

    /// Runs `compile`, and tells it whether JIT compilation is known to be on, which a handle needs while it is made.
    pub(super) fn with_jit<T>(self, context: &Device, compile: impl FnOnce(bool) -> Result<T>) -> Result<T> {
        let Some(stays_on) = self.jit else { return compile(false) };
        let _alone = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
        context.set_compile_option(CompileOption::JIT_COMPILE, "enable")?;
        let compiled = compile(true);
        if !stays_on {
            context.set_compile_option(CompileOption::JIT_COMPILE, "disable")?;
        }
        compiled
    }
}

fn has_aclop(context: &Device) -> bool {
    context.acl().require(Interface::Aclop).is_ok()
}
