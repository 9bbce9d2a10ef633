//! Runs programs through ACL, on CANN or on the emulator.

mod command;
mod device;
mod executable;
mod host;
mod layout;
mod precision;
mod tensor;

pub(crate) use command::{Signature, device_operands, listing};
pub use device::Device;
pub use executable::{Bindings, Executable};
pub(crate) use host::check_inputs;
pub use host::{Saved, Tensors};
pub(crate) use layout::{block, unblock};
pub use tensor::DeviceTensor;
