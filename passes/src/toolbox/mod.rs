//! Analyses, data structures and algorithms that several passes use.

pub(crate) mod constants;
pub(crate) mod conversion;
pub(crate) mod liveness;
pub(crate) mod min_cut;
pub(crate) mod numbers;
pub(crate) mod readers;
pub(crate) mod rearrangement;
pub(crate) mod views;
