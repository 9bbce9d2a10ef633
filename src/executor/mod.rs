//! Runs programs through ACL, on CANN or on the emulator.

mod command;
mod device;
mod executable;
mod host;
mod layout;
mod overflow;
mod precision;
mod tensor;

pub(crate) use command::{Signature, all_commands, blame, device_operands, listing, located};
pub use device::Device;
pub use executable::{Bindings, Executable};
pub use host::{Saved, Tensors};
pub(crate) use host::{check_inputs, with_seed};
pub(crate) use layout::{block, unblock};
pub(crate) use overflow::OverflowFlag;
pub use precision::precision_loss;
pub use tensor::DeviceTensor;
