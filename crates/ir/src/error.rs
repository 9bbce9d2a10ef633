//! What can be wrong with a graph.

use std::fmt::Display;

/// The result of building, parsing or checking a graph.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a graph, or in its text.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument that the op does not accept.
    #[error("argument `{name}` {reason}")]
    Argument {
        /// The parameter's name.
        name: String,
        /// What is wrong, phrased to follow the name.
        reason: String,
    },
    /// A graph that breaks a rule of the IR.
    #[error("{0}")]
    Invalid(String),
    /// A valid op that Jumar or the chip cannot run.
    #[error("{0}")]
    Unsupported(String),
    /// A name that is no op.
    #[error("unknown op `{0}`")]
    UnknownOp(String),
    /// A name that is no supported chip.
    #[error(
        "unknown chip `{0}`; Jumar compiles for the first generation (Ascend910A, 910B, 910ProA, 910ProB, 910PremiumA), \
         the 910B series (such as Ascend910B2), the A3 (such as Ascend910_9382) and the 950 (such as Ascend950PR_9599)"
    )]
    UnknownChip(String),
    /// Any other fault, with the node that has it.
    #[error("%{name} = {op}{}: {cause}", location.as_ref().map(|at| format!(" at {at}")).unwrap_or_default())]
    Node {
        /// The node's name.
        name: String,
        /// The node's op.
        op: String,
        /// Its line in the user's source.
        location: Option<String>,
        /// The fault.
        cause: Box<Error>,
    },
    /// A fault in `.jir` text.
    #[error("{report}")]
    Text {
        /// The line, counted from 1.
        line: usize,
        /// The column in characters, counted from 1.
        column: usize,
        /// The message with the offending lines, ready to show.
        report: String,
    },
}

impl Error {
    /// Blames the argument `name`. The reason continues the sentence: "must be positive, not 0".
    pub fn argument(name: &str, reason: impl Display) -> Self {
        Self::Argument { name: name.to_owned(), reason: reason.to_string() }
    }

    /// Refuses a valid op.
    pub fn unsupported(reason: impl Display) -> Self {
        Self::Unsupported(reason.to_string())
    }

    /// The fault without the node that has it.
    pub fn cause(&self) -> &Self {
        match self {
            Self::Node { cause, .. } => cause.cause(),
            other => other,
        }
    }
}

/// Returns [`Error::Argument`] unless the condition holds: `check!(stride > 0, "stride", "must be positive, not {stride}")`.
#[macro_export]
macro_rules! check {
    ($condition:expr, $argument:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::argument($argument, format_args!($($reason)+)));
        }
    };
}

/// Returns [`Error::Unsupported`] with a formatted reason.
#[macro_export]
macro_rules! refuse {
    ($($reason:tt)+) => {
        return Err($crate::Error::unsupported(format_args!($($reason)+)))
    };
}
