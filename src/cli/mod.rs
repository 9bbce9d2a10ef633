//! The `jumar` command, which `docs/cli.md` describes. It is the one part of this crate that prints.

mod compile;
mod console;
mod doctor;
mod emulator;
mod explain;
mod grad;
mod ops;
mod options;
mod run;
mod selftest;

use std::ffi::OsString;

use clap::Parser;
pub use console::kernel_progress;

/// Compiles training graphs to Huawei Ascend operators, and runs them on an NPU or on an emulator.
#[derive(Parser)]
#[command(name = "jumar", bin_name = "jumar", version)]
enum Command {
    /// Compile a graph, and print its commands and their cost
    Compile(compile::Compile),
    /// Run some passes on a graph, and print the result
    Opt(compile::Opt),
    /// Add the backward stage to a forward graph, and print the result
    Grad(grad::Grad),
    /// Compile a graph and run it on tensors from a file
    Run(run::Run),
    /// Write an HTML page that shows what compiling a graph does, and why
    Explain(explain::Explain),
    /// Report the CANN installation, the chip and what is missing
    Doctor,
    /// Run every op on the device against the emulator, and write a report
    Selftest(selftest::Selftest),
    /// Create a folder that programs such as torch_npu can use as a CANN installation
    Emulator(emulator::LayOut),
    /// Report what the commands in an emulator's trace would cost
    Audit(emulator::Audit),
    /// List the supported ops, the chips that run them, and the evidence for each
    Ops(ops::Ops),
}

/// Any failure, ready to show.
type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Runs the command line `args`, whose first is the program's name, and returns the exit status: 0 for success, 1 for
/// bad input or a mismatch, and 2 for bad usage.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let outcome = match Command::try_parse_from(args) {
        Ok(Command::Compile(command)) => command.execute(),
        Ok(Command::Opt(command)) => command.execute(),
        Ok(Command::Grad(command)) => command.execute(),
        Ok(Command::Run(command)) => command.execute(),
        Ok(Command::Explain(command)) => command.execute(),
        Ok(Command::Doctor) => doctor::execute(),
        Ok(Command::Selftest(command)) => command.execute(),
        Ok(Command::Emulator(command)) => command.execute(),
        Ok(Command::Audit(command)) => command.execute(),
        Ok(Command::Ops(command)) => command.execute(),
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    outcome.inspect_err(|error| console::remark(format_args!("error: {error}"))).map_or(1, |()| 0)
}
