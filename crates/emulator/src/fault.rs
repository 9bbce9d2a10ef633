//! What a failed call reports.

use jumar_acl::Status;

/// An error code, and the text for `aclGetRecentErrMsg`.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub status: Status,
    pub message: String,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Fault>;

// aclnn's codes.
pub(crate) const NULL_ARGUMENT: Status = Status(161_001);
pub(crate) const INVALID_ARGUMENT: Status = Status(161_002);
pub(crate) const INNER: Status = Status(561_000);
pub(crate) const NO_KERNEL: Status = Status(561_003);
pub(crate) const INNER_NULL: Status = Status(561_103);

impl Fault {
    pub fn new(status: Status, message: String) -> Self {
        Self { status, message }
    }

    /// The same message, under aclnn's code for a bad argument.
    pub fn into_invalid(self) -> Self {
        Self { status: INVALID_ARGUMENT, ..self }
    }

    /// Says which operand is at fault.
    pub fn about(self, operand: &str) -> Self {
        Self { message: format!("{operand}: {}", self.message), ..self }
    }

    /// Says which command the fault is in.
    pub fn within(self, command: impl std::fmt::Display) -> Self {
        Self { message: format!("{}, in {command}", self.message), ..self }
    }
}

/// A [`Fault`] with this status and formatted message.
macro_rules! fault {
    ($status:ident, $($message:tt)+) => {
        $crate::fault::Fault { status: jumar_acl::Status::$status, message: format!($($message)+) }
    };
}

/// Returns a [`Fault`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($fault:tt)+) => {
        if !$condition {
            return Err($crate::fault::fault!($($fault)+));
        }
    };
}

/// A [`Fault`] with aclnn's code for a bad argument.
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::fault::Fault::new($crate::fault::INVALID_ARGUMENT, format!($($message)+))
    };
}

/// Returns [`invalid!`] unless the condition holds.
macro_rules! check {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::fault::invalid!($($message)+));
        }
    };
}

pub(crate) use {check, ensure, fault, invalid};

pub(crate) fn null_argument() -> Fault {
    Fault::new(NULL_ARGUMENT, "an argument is null".to_owned())
}

/// Runs `work`, and turns a panic into a fault.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(fault!(FAILURE, "a bug in the emulator: {}", text.unwrap_or("a panic")))
    })
}
