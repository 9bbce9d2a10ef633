//! aclnn, the interface of prebuilt kernels. `docs/emulator-aclnn.md` says what it models.
//!
//! The first phase of a call checks its arguments and runs the function's body, which tells a [`Builder`] which kernels
//! to launch. The second puts that [`Recipe`](crate::recipe::Recipe) on a stream, with its addresses.
//!
//! # Adding a function
//!
//! Declare it in its group's file under `functions/`. Its C entry points, its export and its lookup follow from that.
//!
//! ```text
//! functions! {
//!     aclnnSoftmax(x: In[FLOATS], dim: i64, out: Out) |b| softmax(b, x, dim, out);
//!     aclnnDropoutV3(...) on Only950 |b| ...;
//! }
//!
//! fn softmax(b: &Builder, x: &Value, dim: i64, out: &Value) -> Result {
//!     let axis = axis(dim, x.rank())?;
//!     b.give(&b.kernel("SoftmaxV2", &[x]).attr("axes", &[axis][..]).like(x)?, out)
//! }
//! ```
//!
//! - The parameters are the vendor's, in order. `declare.rs` has their kinds, and `types.rs` the sets in brackets.
//! - Follow the vendor's `op_api` source kernel by kernel. [`Builder::kernel`] makes strided inputs dense, and
//!   [`Builder::give`] casts a result and copies it into a strided output. Each is charged only where it is needed.
//! - A kernel that is no aclop op type is [`Builder::fused`] from those that are, or has [`Builder::own`] arithmetic.
//! - Refuse bad arguments in the body, with `check!`. What only a kernel refuses surfaces at a synchronize.
//! - The body is skipped if an input is empty and so is every output.
//! - Add a case under `tests/python/npu/aclnn`, and run `.ci/aclnn_signatures.py`.

mod arguments;
mod builder;
mod declare;
mod executor;
mod functions;
mod moves;
mod object_calls;
mod objects;
mod reuse;
mod scalar;
mod shapes;
mod step;
#[cfg(test)]
mod tests;
mod types;

use std::ffi::c_void;

use builder::Builder;
pub use executor::refuse_missing;

use crate::catalog::Family;

/// The ways in which an emulated chip launches operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interfaces {
    /// The first generation.
    AclopOnly,
    /// The 910B and the A3.
    Both,
    /// The 950.
    AclnnOnly,
}

/// The interfaces of the current or the first device, if there is one.
pub fn interfaces() -> Option<Interfaces> {
    Some(match crate::runtime::current_or_first().ok()?.chip.family {
        Family::Ascend910 => Interfaces::AclopOnly,
        Family::Ascend910B => Interfaces::Both,
        Family::Ascend950 => Interfaces::AclnnOnly,
    })
}

/// The address of an aclnn symbol: either phase of a function, or a call on objects or executors.
///
/// This allocates nothing and takes no lock, so the system's loader may call it.
pub fn symbol(name: &str) -> Option<*const c_void> {
    let phase = |function: &declare::Function| match name.strip_prefix(function.name)? {
        "" => Some(function.second_phase.0),
        "GetWorkspaceSize" => Some(function.first_phase.0),
        _ => None,
    };
    let of_function = || functions::GROUPS.iter().copied().flatten().copied().find_map(phase);
    object_calls::symbol(name).or_else(|| reuse::symbol(name)).or_else(of_function)
}
