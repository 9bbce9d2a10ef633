//! Data structures and algorithms that several passes use.

pub(crate) mod conversion;
pub(crate) mod min_cut;
pub(crate) mod readers;
pub(crate) mod rearrangement;
