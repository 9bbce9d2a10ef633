//! The functions, a group to a file.

use super::declare::Function;

mod activation;
mod arithmetic;
mod attention;
mod batch_norm;
mod binary;
mod convolution;
mod copy;
mod create;
mod cross_entropy;
mod elementwise;
mod embedding;
mod experts;
mod foreach;
mod gather;
mod grouped_matmul;
mod inference_attention;
mod layer_norm;
mod linear_algebra;
mod linear_cross_entropy;
mod logic;
mod loss;
mod matmul;
mod movement;
mod nll_loss;
mod optimizer;
mod pad;
mod pool;
mod random;
mod recurrent;
mod reduce;
mod resample;
mod scatter;
mod sort;
mod statistics;
mod transformer;
mod unary;

pub(super) static GROUPS: &[&[&Function]] = &[
    activation::FUNCTIONS,
    arithmetic::FUNCTIONS,
    attention::FUNCTIONS,
    batch_norm::FUNCTIONS,
    binary::FUNCTIONS,
    convolution::FUNCTIONS,
    copy::FUNCTIONS,
    create::FUNCTIONS,
    cross_entropy::FUNCTIONS,
    embedding::FUNCTIONS,
    experts::FUNCTIONS,
    foreach::FUNCTIONS,
    gather::FUNCTIONS,
    grouped_matmul::FUNCTIONS,
    inference_attention::FUNCTIONS,
    layer_norm::FUNCTIONS,
    linear_algebra::FUNCTIONS,
    linear_cross_entropy::FUNCTIONS,
    logic::FUNCTIONS,
    loss::FUNCTIONS,
    matmul::FUNCTIONS,
    movement::FUNCTIONS,
    nll_loss::FUNCTIONS,
    optimizer::FUNCTIONS,
    pad::FUNCTIONS,
    pool::FUNCTIONS,
    random::FUNCTIONS,
    recurrent::FUNCTIONS,
    reduce::FUNCTIONS,
    resample::FUNCTIONS,
    scatter::FUNCTIONS,
    sort::FUNCTIONS,
    statistics::FUNCTIONS,
    transformer::FUNCTIONS,
    unary::FUNCTIONS,
];

/// What every group uses.
mod prelude {
    pub(super) use jumar_acl::Format;

    pub(super) use crate::aclnn::Builder;
    pub(super) use crate::aclnn::declare::{
        Bools, In, InList, InOut, InOutList, Ints, Out, OutList, Scalars, Text, functions,
    };
    pub(super) use crate::aclnn::scalar::{Scalar, constant};
    pub(super) use crate::aclnn::shapes::*;
    pub(super) use crate::aclnn::step::Step;
    pub(super) use crate::aclnn::types::*;
    pub(super) use crate::fault::{Result, check, invalid};
    pub(super) use crate::kernels::Call;
    pub(super) use crate::kernels::shape::{axes, axis, broadcast, reduced, resized, sizes};
    pub(super) use crate::recipe::Value;
    pub(super) use crate::tensor::DType::{self, *};
    pub(super) use crate::tensor::Tensor;
    pub(super) use crate::trace::Purpose;
}
