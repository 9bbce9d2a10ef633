//! Passes that give several ops to one kernel.

pub(crate) mod attention;
pub(crate) mod epilogues;
pub(crate) mod norms;
pub(crate) mod patterns;
mod sliced_gradients;
