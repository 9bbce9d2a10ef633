//! Passes that choose how the lowered graph's values are stored, and rearrange them as seldom as they can.

pub(crate) mod formats;
pub(crate) mod merge_moves;
pub(crate) mod permute_weights;
