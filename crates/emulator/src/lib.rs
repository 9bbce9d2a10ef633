//! An Ascend device on the CPU, behind the ACL interface.
//!
//! It knows nothing of Jumar's compiler, and is unkind on purpose: it computes from bytes in their storage format,
//! fills fresh memory with NaN, dirties padding, and runs nothing until it must. `docs/emulator.md` says what it models.
//!
//! ```
//! let emulator = jumar_emulator::Emulator::new("Ascend910A")?;
//! let device = emulator.open()?;
//! let memory = jumar_acl::Memory::new(&device, 1024)?;
//! assert_eq!(emulator.counters().live_bytes, memory.size());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod abi;
#[doc(hidden)]
pub mod aclnn;
mod audit;
mod catalog;
mod chip;
mod command;
#[doc(hidden)]
pub mod drop_in;
mod emulator;
mod environment;
mod fault;
#[doc(hidden)]
pub mod generated;
mod kernels;
mod layout;
mod plan;
mod recipe;
mod run;
mod runtime;
mod tensor;
mod toolkit;
mod trace;

pub use audit::{Audit, AuditError, OpCost, Section};
pub use chip::UnknownChip;
pub use emulator::{Counters, Emulator};
pub use toolkit::{ToolkitError, lay_out_toolkit};
