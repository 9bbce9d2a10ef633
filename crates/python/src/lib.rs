//! `jumar._native`: the builder, the compiler and the executor, for the `jumar` Python package and nobody else.
//!
//! `jumar/_native.pyi` is its interface as Python sees it.

mod buffers;
mod builder;
mod compiler;
mod device_call;
mod foreign;
mod host_call;
mod runtime;

use std::fmt::Display;

use pyo3::create_exception;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

create_exception!(jumar, Error, PyRuntimeError, "A graph that does not compile, or a device error.");
create_exception!(jumar, LoweringError, Error, "The message, and each node that the chip cannot run with the reason.");

fn error(fault: impl Display) -> PyErr {
    Error::new_err(fault.to_string())
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        Error, LoweringError,
        builder::{Builder, DType, Value, dtypes, formats, is_backward, knows, storage_bytes},
        compiler::{Compiler, Program},
        runtime::{Device, Executable, Memory, forget_borrowed_devices, has_aclop},
    };

    /// Runs the command line and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| jumar::cli::main(args))
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("MAX_RANK", jumar::ir::TensorType::MAX_RANK)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
