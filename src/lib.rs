//! A graph compiler that lowers whole training graphs to Huawei Ascend operators.
//!
//! A [`Graph`] comes from `.jir` text or from a [`Builder`]. A [`Pipeline`] compiles it to a [`Program`] for one
//! [`Chip`], and an [`Executable`] runs that on a [`Device`]: CANN's where it is installed, and otherwise an emulator.
//!
//! ```
//! use jumar::{Chip, DType, Device, Executable, Graph, Literal, Pipeline, Target, Tensors};
//!
//! let graph: Graph = "jir 1
//!     %x = input : f32[1,2]
//!     %t = aten.permute(%x, [1, 0])
//!     %y = aten.mm(%x, %t)
//!     output %y"
//!     .parse()?;
//! let chip = Chip::default();
//! let program = Pipeline::default().compile(&graph, &Target::new(chip))?;
//! let executable = Executable::load(program, &Device::open(chip)?)?;
//!
//! let x = Literal::new(DType::F32, [1, 2], [3.0, 4.0])?;
//! let outputs = executable.run(&Tensors::from([("x".into(), x)]))?;
//! assert_eq!(outputs["y"].to_string(), "f32[1,1]{25.0}");
//! # Ok::<(), jumar::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Build a model, and train it with its weights on the device | [`nn`] and [`train`] |
//! | Read and write graphs and tensors | [`files`] |
//! | Launch on a framework's own stream and memory | [`Device::borrow_current`] and [`Executable::launch`] |
//! | See what a program costs, and why | [`Report`], [`Report::chrome_trace`] and [`explain`] |
//! | Find the node that goes wrong | [`check`] |
//! | Add an op or a pass, and test it | [`ir`], [`passes`] and [`testing`] |
//! | Count or break what an emulated device does | [`emulator`] and [`Device::on_emulator`] |
//!
//! The library never prints or exits. The default feature, `cli`, builds the `jumar` command; a dependent crate does
//! without it by `default-features = false`.

mod check;
// For the `jumar` binary and the Python package only.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
mod executor;
mod explain;
pub mod files;
mod host_memory;
pub mod nn;
mod report;
#[cfg(feature = "cli")]
mod selftest;
pub mod testing;
pub mod train;

pub use check::{Fault, Finding, check};
pub use error::{Error, Result};
pub use executor::{Bindings, Device, DeviceTensor, Executable, Saved, Tensors, precision_loss};
pub use explain::explain;
pub use jumar_acl::{Address, Memory, Stream};
pub use jumar_ir::{Builder, Chip, DType, Format, Graph, Interface, Literal, Stage, Target, TensorType};
pub use jumar_passes::{Pass, Pipeline, Program};
pub use report::{CommandReport, Report, StageReport, Totals};
pub use {jumar_acl as acl, jumar_emulator as emulator, jumar_ir as ir, jumar_passes as passes};

// Makes doctests of the Rust examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustGuide;
