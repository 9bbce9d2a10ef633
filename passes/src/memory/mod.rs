//! From an ordered graph to commands on planned memory.

mod arena;
mod buffers;
mod commands;
mod planning;
pub(crate) mod schedule;
mod views;
mod waits;

pub use planning::Planning;
pub(crate) use views::Views;
