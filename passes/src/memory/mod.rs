//! From an ordered graph to commands on planned memory.

mod arena;
mod buffers;
mod commands;
pub(crate) mod schedule;
mod views;

pub(crate) use views::Views;
