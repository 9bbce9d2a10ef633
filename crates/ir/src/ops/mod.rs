//! The definitions of the built-in ops, a module for each kind. `docs/adding-an-op.md` shows how to write one.

mod core;
mod matmul;
mod view;

use crate::op::OpDef;

pub(crate) fn definitions() -> Vec<OpDef> {
    let kinds = [core::definitions(), matmul::definitions(), view::definitions()];
    kinds.into_iter().flatten().collect()
}
