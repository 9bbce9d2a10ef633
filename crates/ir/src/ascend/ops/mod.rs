//! The definitions of vendor ops, by topic. One that serves a single ATen op may instead stand beside that, in `crate::ops`.

mod activation;
mod arithmetic;
mod attention;
mod batch_norm;
mod convolution;
mod indexing;
mod layer_norm;
mod loss;
mod matmul;
mod movement;
mod pool;
mod random;
mod reduce;
mod resize;
mod slice;
mod training;
pub(super) mod window;

pub(crate) use layer_norm::is_tiled_layer_norm;

use super::prelude::{self, VendorOp};
use crate::op::OpDef;

pub(crate) fn definitions() -> impl Iterator<Item = OpDef> {
    let topics = [
        activation::definitions,
        arithmetic::definitions,
        attention::definitions,
        batch_norm::definitions,
        convolution::definitions,
        indexing::definitions,
        layer_norm::definitions,
        loss::definitions,
        matmul::definitions,
        movement::definitions,
        pool::definitions,
        random::definitions,
        reduce::definitions,
        resize::definitions,
        slice::definitions,
        training::definitions,
    ];
    topics.into_iter().flat_map(|topic| topic()).map(VendorOp::define)
}
