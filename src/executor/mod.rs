//! Runs programs through ACL, on CANN or on the emulator.
//!
//! `executable` cares for the overflow flag and queues through `loaded`, which knows each kind of command only as a
//! `launcher`.

mod aclnn;
mod aclop;
mod bindings;
mod command;
mod device;
mod executable;
mod foreign;
mod generated;
mod host;
mod kernels;
mod launcher;
mod layout;
mod loaded;
mod overflow;
mod quiet;
mod replay;
mod side_stream;
mod staging;
mod tensor;
#[cfg(test)]
mod tests;
mod turns;

pub use aclop::precision_loss;
pub use bindings::Bindings;
pub(crate) use command::{Signature, all_commands, blame, device_operands, fused_into, fused_remark, listing, located};
pub use device::Device;
pub use executable::Executable;
pub(crate) use generated::kernel_texts;
pub use host::{Saved, Tensors};
pub(crate) use host::{check_inputs, with_seed};
pub(crate) use layout::{block, unblock};
pub(crate) use staging::BLOCK_BYTES;
pub use tensor::DeviceTensor;
