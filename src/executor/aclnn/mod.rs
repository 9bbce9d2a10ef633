//! The launcher for aclnn: prebuilt operators, each planned once and launched many times.

mod describe;
mod library;

use jumar_acl::aclnn::Call;
use jumar_acl::{Address, BoundStream};
use jumar_ir::Interface;
use jumar_passes::{Command, Program};
pub(super) use library::Library;

use super::Device;
use super::command::{blame, located};
use super::launcher::Launcher;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Aclnn {
    calls: Vec<Call>,
}

impl Launcher for Aclnn {
    fn takes(&self, command: &Command) -> bool {
        command.op.interface() == Some(Interface::Aclnn)
    }

    fn prepare(&mut self, _: &Program, device: &Device, commands: &[&Command], done: &mut dyn FnMut()) -> Result<()> {
        let advice = "compile for `Device::target`, which uses only what is installed";
        let library =
            device.aclnn().map_err(|lack| Error::Misuse(format!("the program needs aclnn, but {lack}; {advice}")))?;
        for &command in commands {
            let Some(function) = library.function(command.op.op_type()) else {
                let (command, version) = (located(command), command.op.first_cann());
                return Err(Error::Misuse(format!("{command} needs CANN {version} or later; {advice}")));
            };
            // SAFETY: the arguments follow the function's prototype in the table, which CI holds to the vendor's.
            let call = unsafe { Call::new(device.context(), library, function, describe::arguments(command)?) };
            self.calls.push(call.map_err(|cause| blame([command], cause))?);
            done();
        }
        Ok(())
    }

    fn workspace_bytes(&self, kernel: usize) -> u64 {
        self.calls[kernel].workspace_bytes()
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        operands: &[Address],
        workspace: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.calls[kernel].launch(operands, workspace, stream) }
    }
}
