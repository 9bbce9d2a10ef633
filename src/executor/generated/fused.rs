//! A group as its generated kernels.

use std::sync::Arc;

use jumar_acl::generated::Kernel;
use jumar_acl::{Address, BoundStream};
use jumar_codegen::{Argument, Buffer, Plan};
use jumar_ir::Body;

use super::workshop::Built;

pub(super) struct Fused {
    launches: Vec<Launch>,
    pub workspace_bytes: u64,
}

struct Launch {
    kernel: Arc<Kernel>,
    blocks: u32,
    /// The C struct of its parameters.
    arguments: Vec<u8>,
    /// Each address in that, by its first byte.
    pointers: Vec<(usize, Pointer)>,
}

#[derive(Clone, Copy)]
enum Pointer {
    /// By its position among the operands and then the results.
    Tensor(usize),
    Workspace(usize),
}

impl Fused {
    pub fn new(
        body: &Body,
        plan: &Plan,
        kernels: &[jumar_codegen::Kernel],
        built: &mut Built<'_>,
    ) -> Result<Self, String> {
        let launch = |written: &jumar_codegen::Kernel| {
            let kernel = built.load(written)?;
            let mut launch = Launch { kernel, blocks: written.blocks, arguments: Vec::new(), pointers: Vec::new() };
            // The vendor's lock and workspace, which these kernels do not use, follow the address to synchronise at.
            let leading = built.sync_address()?.into_iter().chain([Address(0); 2]);
            leading.for_each(|address| launch.push(&address.0.to_ne_bytes()));
            written.arguments.iter().for_each(|&argument| launch.add(argument, body.graph().inputs().len()));
            [written.blocks, 1, 1].iter().for_each(|size| launch.push(&size.to_ne_bytes()));
            Ok(launch)
        };
        Ok(Self {
            launches: kernels.iter().map(launch).collect::<Result<_, String>>()?,
            workspace_bytes: plan.workspace_bytes(),
        })
    }

    /// # Safety
    /// As for [`Launcher::launch`](crate::executor::launcher::Launcher::launch).
    pub unsafe fn launch(
        &mut self,
        tensors: &[Address],
        workspace: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()> {
        for Launch { kernel, blocks, arguments, pointers } in &mut self.launches {
            for &(start, pointer) in &*pointers {
                let address = match pointer {
                    Pointer::Tensor(position) => tensors[position],
                    Pointer::Workspace(offset) => workspace.offset(offset),
                };
                arguments[start..start + size_of::<usize>()].copy_from_slice(&address.0.to_ne_bytes());
            }
            // SAFETY: the caller vouches for the memory, and the arguments were laid out from the kernel's own list.
            unsafe { kernel.launch(*blocks, arguments, stream) }?;
        }
        Ok(())
    }
}

impl Launch {
    fn add(&mut self, argument: Argument, operands: usize) {
        match argument {
            Argument::Size(size) => self.push(&size.to_ne_bytes()),
            Argument::Number(number) => self.push(&number.to_ne_bytes()),
            Argument::Buffer(buffer) => {
                let pointer = match buffer {
                    Buffer::Operand(position) => Pointer::Tensor(position),
                    Buffer::Result(position) => Pointer::Tensor(operands + position),
                    Buffer::Workspace(offset) => Pointer::Workspace(offset as usize),
                    Buffer::Position => unreachable!("positions are computed, not given"),
                };
                self.push(&0usize.to_ne_bytes());
                self.pointers.push((self.arguments.len() - size_of::<usize>(), pointer));
            }
        }
    }

    fn push(&mut self, field: &[u8]) {
        self.arguments.resize(self.arguments.len().next_multiple_of(field.len()), 0);
        self.arguments.extend(field);
    }
}
