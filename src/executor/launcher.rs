//! The seam between the executor and each way of running a command.

use jumar_acl::{Address, BoundStream};
use jumar_passes::{Command, Program};

use super::Device;
use super::aclnn::Aclnn;
use super::aclop::Aclop;
use super::generated::Generated;
use crate::Result;

/// Runs one kind of command, for one loaded program.
pub(super) trait Launcher: Send {
    /// Whether `command` is of its kind.
    fn takes(&self, command: &Command) -> bool;

    /// Makes a kernel for each of `commands`, known from then on by its position among them, and calls `done` after
    /// each. The commands differ in more than their addresses.
    ///
    /// It is called once, and only if there are commands. So this is where a launcher says that CANN lacks its
    /// functions, or that it cannot take an operand.
    fn prepare(
        &mut self,
        program: &Program,
        device: &Device,
        commands: &[&Command],
        done: &mut dyn FnMut(),
    ) -> Result<()>;

    /// The device memory that a kernel needs while it runs.
    fn workspace_bytes(&self, kernel: usize) -> u64;

    /// Queues a kernel, and allocates nothing. `operands` has the place of each operand on the device, inputs first.
    ///
    /// # Safety
    /// The stream must be of the kernel's device. Each operand and the workspace must have its size and the slack after
    /// it, until the stream has run the kernel.
    unsafe fn launch(
        &mut self,
        kernel: usize,
        operands: &[Address],
        workspace: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()>;
}

/// A command goes to the first that takes it.
pub(super) type Launchers = Vec<Box<dyn Launcher>>;

/// A new launcher of each kind.
pub(super) fn all() -> Launchers {
    // aclnn plans in microseconds, so its refusals come before minutes of compiling.
    vec![Box::new(Aclnn::default()), Box::new(Aclop::default()), Box::new(Generated::default())]
}
