//! The functions, a group to a file.

mod activation;
mod arithmetic;
mod binary;
mod copy;
mod create;
mod elementwise;
mod logic;
mod matmul;
mod reduce;
mod statistics;
mod unary;

use super::declare::Function;

pub(super) static GROUPS: &[&[&Function]] = &[
    // One to a line, in order.
    activation::FUNCTIONS,
    arithmetic::FUNCTIONS,
    binary::FUNCTIONS,
    copy::FUNCTIONS,
    create::FUNCTIONS,
    logic::FUNCTIONS,
    matmul::FUNCTIONS,
    reduce::FUNCTIONS,
    statistics::FUNCTIONS,
    unary::FUNCTIONS,
];

/// What every group uses.
#[allow(unused_imports, reason = "some of it serves groups that are still to come")]
mod prelude {
    pub(super) use jumar_acl::Format;

    pub(super) use crate::aclnn::Builder;
    pub(super) use crate::aclnn::declare::{
        Bools, Floats, In, InList, InOut, InOutList, Ints, Out, OutList, Scalars, Text, functions,
    };
    pub(super) use crate::aclnn::scalar::{Scalar, constant};
    pub(super) use crate::aclnn::step::Step;
    pub(super) use crate::aclnn::types::*;
    pub(super) use crate::fault::{Result, check, invalid};
    pub(super) use crate::kernels::Call;
    pub(super) use crate::kernels::shape::{axes, axis, broadcast, reduced};
    pub(super) use crate::recipe::Value;
    pub(super) use crate::tensor::DType::{self, *};
    pub(super) use crate::trace::Purpose;
}
