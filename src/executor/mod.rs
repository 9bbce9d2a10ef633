//! Runs programs through ACL, on CANN or on the emulator.

mod bindings;
mod command;
mod device;
mod executable;
mod host;
mod jit;
mod kernels;
mod layout;
mod overflow;
mod precision;
mod quiet;
mod staging;
mod tensor;
mod turns;

pub use bindings::Bindings;
pub(crate) use command::{Signature, all_commands, blame, device_operands, listing, located};
pub use device::Device;
pub use executable::Executable;
pub use host::{Saved, Tensors};
pub(crate) use host::{check_inputs, with_seed};
pub(crate) use layout::{block, unblock};
pub use precision::precision_loss;
pub(crate) use quiet::quiet_spans;
pub use tensor::DeviceTensor;
