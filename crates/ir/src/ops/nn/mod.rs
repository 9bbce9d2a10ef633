//! The layers of neural networks. They stay whole, forward and backward, wherever the device has a kernel for them.

mod adaptive_pool;
mod affine_grid;
pub(super) mod arguments;
mod attention;
mod avg_pool;
mod batch_norm;
mod convolution;
pub(super) mod dropout;
mod embedding;
mod grid_sample;
mod group_norm;
mod layer_norm;
mod loss;
mod max_pool;
mod pad;
mod resize;
mod softmax;
mod taps;
mod weight_norm;
mod window;

use crate::OpDef;

pub(super) fn definitions() -> Vec<OpDef> {
    let kinds = [
        adaptive_pool::definitions(),
        affine_grid::definitions(),
        attention::definitions(),
        avg_pool::definitions(),
        batch_norm::definitions(),
        convolution::definitions(),
        dropout::definitions(),
        embedding::definitions(),
        grid_sample::definitions(),
        group_norm::definitions(),
        layer_norm::definitions(),
        loss::definitions(),
        max_pool::definitions(),
        pad::definitions(),
        resize::definitions(),
        softmax::definitions(),
        weight_norm::definitions(),
    ];
    kinds.into_iter().flatten().collect()
}
