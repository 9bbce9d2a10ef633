//! Rewrites of the ATen graph, before it is lowered.

pub(crate) mod fold_transposes;
pub(crate) mod fuse;
mod narrow_logits;
mod peephole;
pub(crate) mod save_less;
pub(crate) mod simplify;
pub(crate) mod sink_reshapes;
