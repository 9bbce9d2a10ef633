//! Runs programs through ACL, on CANN or on the emulator.

mod command;
mod device;
mod executable;
mod host;
mod layout;
mod tensor;

pub use device::Device;
pub use executable::{Bindings, Executable};
pub use host::{Saved, Tensors};
pub use tensor::DeviceTensor;
