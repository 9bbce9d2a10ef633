//! From an ordered graph to commands on planned memory.

mod arena;
mod buffers;
mod commands;
mod planning;
pub(crate) mod schedule;
mod waits;

pub use planning::Planning;
