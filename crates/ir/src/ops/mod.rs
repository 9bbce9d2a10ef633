//! The definitions of the built-in ops, a module for each kind. `docs/adding-an-op.md` shows how to write one.

mod activation;
mod arithmetic;
mod arrange;
mod axes;
mod core;
mod create;
mod division;
mod fused;
mod gather;
mod grouped_matmul;
mod integer_matmul;
mod logic;
mod math;
mod math_substitutes;
mod matmul;
mod matmul_aclnn;
mod nn;
mod optimizer;
mod order;
mod pointwise;
mod precision;
mod random;
mod reduce;
mod reshape;
mod scan;
mod scatter;
mod slice;
mod strided;
mod view;

use crate::op::OpDef;

pub(crate) fn definitions() -> Vec<OpDef> {
    let kinds = [
        activation::definitions(),
        arithmetic::definitions(),
        arrange::definitions(),
        core::definitions(),
        create::definitions(),
        division::definitions(),
        gather::definitions(),
        fused::definitions(),
        logic::definitions(),
        math::definitions(),
        matmul::definitions(),
        grouped_matmul::definitions(),
        nn::definitions(),
        optimizer::definitions(),
        order::definitions(),
        random::definitions(),
        reduce::definitions(),
        reshape::definitions(),
        scan::definitions(),
        scatter::definitions(),
        slice::definitions(),
        strided::definitions(),
        view::definitions(),
    ];
    kinds.into_iter().flatten().collect()
}
