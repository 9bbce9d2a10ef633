//! ACL's process-wide option `ACL_OP_JIT_COMPILE`, which a handle needs on while it is made.

use std::sync::{Mutex, PoisonError};

use jumar_acl::CompileOption;

use crate::Result;

/// Keeps one load from setting the option back under another.
static COMPILING: Mutex<()> = Mutex::new(());

/// How the option must be when Jumar is not compiling.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Jit {
    On,
    Off,
    /// Another client has chosen and not said how. The option could not be set back, so it is never changed.
    Unknown,
}

impl Jit {
    /// Runs `compile`, and tells it whether the option is known to be on.
    pub fn around<T>(self, context: &jumar_acl::Device, compile: impl FnOnce(bool) -> Result<T>) -> Result<T> {
        if self == Self::Unknown {
            return compile(false);
        }
        let _alone = COMPILING.lock().unwrap_or_else(PoisonError::into_inner);
        context.set_compile_option(CompileOption::JIT_COMPILE, "enable")?;
        let compiled = compile(true);
        if self == Self::Off {
            context.set_compile_option(CompileOption::JIT_COMPILE, "disable")?;
        }
        compiled
    }
}
