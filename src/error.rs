//! Everything that can go wrong between a graph's text and its results.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of compiling, loading or running.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its `Display` is the whole message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A fault in a graph or its text.
    #[error(transparent)]
    Graph(#[from] jumar_ir::Error),
    /// A graph that does not compile.
    #[error(transparent)]
    Compile(#[from] jumar_passes::Error),
    /// CANN is present, but cannot be used.
    #[error(transparent)]
    Cann(#[from] jumar_acl::LoadError),
    /// A call to ACL that belongs to no command.
    #[error(transparent)]
    Acl(#[from] jumar_acl::Error),
    /// There is no device to borrow.
    #[error("nothing in this process has loaded ACL, so there is no device to borrow")]
    NoHost,
    /// The device is not the chip that was asked for.
    #[error("the program is for the {wanted}, but the device is an {found}")]
    #[non_exhaustive]
    WrongChip {
        /// The program's chip.
        wanted: &'static str,
        /// The device's chip.
        found: &'static str,
    },
    /// The device has too little memory.
    #[error("out of device memory: {needed} bytes are needed for {purpose}{}", free.map(|free| format!(", and {free} are free")).unwrap_or_default())]
    #[non_exhaustive]
    OutOfMemory {
        /// What the memory was for.
        purpose: String,
        /// The bytes asked for.
        needed: u64,
        /// The bytes that were free, if the device says.
        free: Option<u64>,
    },
    /// The host has too little memory for the tensors of a run, or for emulating it.
    #[error("out of host memory: about {needed} bytes are needed for this run")]
    #[non_exhaustive]
    OutOfHostMemory {
        /// An estimate of the bytes.
        needed: u64,
    },
    /// The device refused a command, or faulted while running one of several.
    #[error("{commands}: {cause}")]
    #[non_exhaustive]
    Device {
        /// The node, source line, op type and operands; or the first and last of several.
        commands: String,
        /// The vendor's code and message.
        cause: jumar_acl::Error,
    },
    /// A tensor that is missing, or is not what the graph declares.
    #[error("tensor `{name}` {reason}")]
    #[non_exhaustive]
    Tensor {
        /// Its name.
        name: String,
        /// What is wrong, phrased to follow the name.
        reason: String,
    },
    /// A call that breaks the executor's contract.
    #[error("{0}")]
    Misuse(String),
    /// A file that cannot be read or written, or whose content is at fault.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        reason: String,
    },
}

impl Error {
    pub(crate) fn tensor(name: &str, reason: impl Display) -> Self {
        Self::Tensor { name: name.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.to_owned(), reason: reason.to_string() }
    }
}
