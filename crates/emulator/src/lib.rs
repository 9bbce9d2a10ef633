//! An Ascend device on the CPU, behind the ACL interface.

pub mod catalog;
pub mod kernels;
pub mod tensor;
