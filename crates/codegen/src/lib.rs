//! Writes fused vector kernels, as MLIR for the vendor's `bishengir-compile`. `docs/kernels.md` describes them.
//!
//! `trace` follows a group's commands through their `formulas`. `nest` finds the loops that visit all their tensors, for
//! each of the group's independent `parts` and each of its `pieces`. `tiling` and `schedule` share those out among the
//! cores, `price` says what that costs, and `mlir` writes it down. `plan` ties these together. `upsample` is the one
//! kernel that is no nest.
//!
//! This crate serves Jumar's others, and may change in any release.

mod axes;
mod expr;
mod formulas;
mod mlir;
mod nest;
mod partials;
mod parts;
mod pieces;
mod plan;
mod price;
mod refusal;
mod room;
mod schedule;
mod site;
mod space;
mod term;
mod thresholds;
mod tiling;
mod trace;
mod upsample;

use jumar_ir::handles::{ascend, core};
use jumar_ir::{Graph, Node, Value};
pub use mlir::{Argument, Kernel};
pub use nest::Buffer;
pub use plan::Plan;
pub use price::Work;
pub use refusal::Refusal;
pub use trace::Region;

/// The assumed fixed cost of a kernel.
pub const LAUNCH_SECONDS: f64 = 2e-6;

/// Whether a command may be part of a group, for some arguments.
pub fn has_formula(node: &Node) -> bool {
    formulas::of(node.op()).is_some()
}

/// Whether a command may have a kernel to itself, for some arguments. Nothing can join it there.
pub fn has_own_kernel(node: &Node) -> bool {
    upsample::is_upsample(node)
}

/// The indices of a max pool's gradient. Its kernel is only right if each lies in its own window.
pub fn pool_indices(node: &Node) -> Option<Value> {
    let is_gradient = node.is(ascend::AclnnMaxPool2dWithIndicesBackward | ascend::AclnnMaxPool3dWithArgmaxBackward);
    node.operands().nth(2).filter(|_| is_gradient)
}

/// Whether a command reads each part of its result from another place, as a pad does. A group has at most one such.
pub fn is_piecewise(node: &Node) -> bool {
    formulas::is_piecewise(node.op())
}

/// Whether a node only gives another shape or order to a tensor, in a way that a kernel can follow at no cost.
pub fn is_alias(graph: &Graph, node: &Node) -> bool {
    let is_whole = || {
        let (from, to) = (graph.ty(node.operand()), &node.types[0]);
        (from.dtype, from.bytes()) == (to.dtype, to.bytes())
    };
    node.is(core::Strided) || (node.is(core::Reinterpret) && is_whole())
}
