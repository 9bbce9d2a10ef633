//! The definitions of the built-in ops, a module for each kind. `docs/adding-an-op.md` shows how to write one.

mod activation;
mod arithmetic;
mod arrange;
mod axes;
mod core;
mod create;
mod logic;
mod math;
mod matmul;
mod nn;
mod pointwise;
mod reduce;
mod reshape;
mod slice;
mod view;

use crate::op::OpDef;

pub(crate) fn definitions() -> Vec<OpDef> {
    let kinds = [
        core::definitions(),
        activation::definitions(),
        arithmetic::definitions(),
        arrange::definitions(),
        create::definitions(),
        logic::definitions(),
        math::definitions(),
        reduce::definitions(),
        reshape::definitions(),
        slice::definitions(),
        matmul::definitions(),
        nn::definitions(),
        view::definitions(),
    ];
    kinds.into_iter().flatten().collect()
}
