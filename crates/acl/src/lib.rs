//! The C interface of Ascend's ACL, its loader, and safe owners of its handles.
//!
//! [`Acl`] is a table of C function pointers, filled by CANN or by the emulator. A [`Device`] opened on it gives
//! [`Memory`] and [`Stream`]s. Each owner releases its handle when dropped and may move between threads.
//!
//! ```no_run
//! use jumar_acl::{Acl, Device, Memory};
//!
//! let acl = Acl::find()?.ok_or("CANN is not installed")?;
//! let memory = Memory::new(&Device::open(&acl, 0)?, 16)?;
//! memory.write(0, &[0; 16])?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod aclnn;
mod attr;
mod capture;
mod device;
mod error;
mod event;
#[doc(hidden)]
pub mod generated;
mod interface;
mod loader;
mod lookup;
mod memory;
mod op;
mod operand;
mod stream;
#[doc(hidden)]
pub mod sys;

pub use device::Device;
pub use error::{Error, Result};
pub use loader::{Acl, LoadError};
pub use memory::{Address, Memory};
pub use stream::{BoundStream, Stream};
pub use sys::aclError as Status;
// For Jumar's executor and emulator. These change with the way that commands are launched.
#[doc(hidden)]
pub use {
    attr::{AttrValue, STRICT_ATTR},
    capture::Capture,
    event::Event,
    interface::Interface,
    loader::library_folder,
    op::Op,
    operand::{Operand, TensorSpec},
    sys::{aclCompileOpt as CompileOption, aclDataType as DataType, aclFormat as Format},
};
