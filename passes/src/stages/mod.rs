//! Passes that decide in which stage each node runs.

pub(crate) mod cut_stages;
pub(crate) mod hoist_constants;
mod restage;
