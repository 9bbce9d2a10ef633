//! The C interface of Ascend's ACL, its loader, and safe owners of its handles.
//!
//! [`Acl`] is a table of C function pointers, filled by CANN or by the emulator. A [`Device`] opened on it gives
//! [`Memory`], [`Stream`]s and prepared [`Op`]s. Each owner releases its handle when dropped and may move between
//! threads.
//!
//! ```no_run
//! use jumar_acl::{Acl, DataType, Device, Format, Memory, Op, Operand, Stream, TensorSpec};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let acl = Acl::find()?.ok_or("CANN is not installed")?;
//! let device = Device::open(&acl, 0)?;
//! let (x, y) = (Memory::new(&device, 16)?, Memory::new(&device, 16)?);
//! let stream = Stream::new(&device)?;
//! x.write(0, &[0; 16])?;
//!
//! let vector = [Operand::Device { spec: TensorSpec::plain(DataType::FLOAT32, Format::ND, &[4]), bytes: 16 }];
//! let mut relu = Op::new(&device, "Relu", &vector, &vector, &[])?;
//! relu.set_input(0, x.address())?;
//! relu.set_output(0, y.address())?;
//! // SAFETY: both allocations outlive the synchronize.
//! unsafe { relu.launch(&stream.bind()?)? };
//! stream.synchronize()?;
//! # Ok(())
//! # }
//! ```

mod attr;
mod device;
mod error;
mod loader;
mod memory;
mod op;
mod operand;
mod stream;
pub mod sys;

pub use attr::{AttrValue, STRICT_ATTR};
pub use device::Device;
pub use error::{Error, Result};
pub use loader::{Acl, LoadError, library_folder};
pub use memory::{Address, Memory};
pub use op::Op;
pub use operand::{Operand, TensorSpec};
pub use stream::{BoundStream, Stream};
pub use sys::{aclCompileOpt as CompileOption, aclDataType as DataType, aclError as Status, aclFormat as Format};
