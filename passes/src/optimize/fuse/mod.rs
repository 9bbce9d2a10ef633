//! Passes that give several ops to one kernel.

pub(crate) mod epilogues;
pub(crate) mod norms;
pub(crate) mod patterns;
