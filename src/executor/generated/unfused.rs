//! A group as the commands of its body.

use jumar_acl::{Address, BoundStream, Memory};
use jumar_codegen::Plan;
use jumar_ir::{Body, Stage};
use jumar_passes::{Program, Region};

use crate::Result;
use crate::executor::kernels::Kernels;
use crate::executor::{Device, launcher};

/// What each part of the workspace starts on, and is followed by for the kernels that store whole blocks.
const ALIGNMENT: u64 = 512;

pub(super) struct Unfused {
    kernels: Kernels,
    constants: Memory,
    commands: usize,
    operands: usize,
    /// The offset and size in the workspace of each result that may lie on an operand, and so is copied there last.
    staged: Vec<Option<(usize, usize)>>,
    /// Where the commands' own workspace starts. Their temporaries come first.
    spare: usize,
    pub workspace_bytes: u64,
}

impl Unfused {
    /// `plan` is the one that the program's memory was laid out for.
    pub fn new(body: &Body, plan: Option<&Plan>, device: &Device) -> Result<Self> {
        let graph = body.graph();
        let program = Program::new(graph.clone(), device.chip())?;
        let constants = device.allocate(program.constant_bytes(), "a group's constants")?;
        for (offset, literal) in program.constants() {
            constants.write(*offset as usize, literal.bytes())?;
        }
        let kernels = Kernels::prepare(&program, device, launcher::all(), |_, _| {})?;

        let mut end = 0;
        let mut reserve = |bytes: u64| {
            let start = end;
            end += bytes.next_multiple_of(ALIGNMENT) + ALIGNMENT;
            start as usize
        };
        reserve(program.stage(Stage::Forward).scratch_bytes);
        let stage = |(result, output): (usize, &jumar_ir::Output)| {
            let bytes = graph.ty(output.value).bytes();
            let may_lie_on = |(operand, &input)| {
                graph.ty(input).bytes() == bytes && plan.is_some_and(|it| it.may_overwrite(operand, result))
            };
            graph.inputs().iter().enumerate().any(may_lie_on).then(|| (reserve(bytes), bytes as usize))
        };
        let staged = graph.outputs().iter().enumerate().map(stage).collect();
        let spare = reserve(kernels.unplanned_workspace()[0]);
        let (commands, operands) = (program.stage(Stage::Forward).commands.len(), graph.inputs().len());
        Ok(Self { kernels, constants, commands, operands, staged, spare, workspace_bytes: end })
    }

    /// # Safety
    /// As for [`Launcher::launch`](crate::executor::launcher::Launcher::launch).
    pub unsafe fn launch(
        &mut self,
        tensors: &[Address],
        workspace: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()> {
        let (operands, results) = tensors.split_at(self.operands);
        let base = |region| match region {
            Region::Input(position) => operands[position],
            Region::Output(position) => self.staged[position].map_or(results[position], |(at, _)| workspace.offset(at)),
            Region::Constants => self.constants.address(),
            _ => workspace,
        };
        self.kernels.bind(Stage::Forward, |region| Some(base(region))).expect("every region has an address");
        for index in 0..self.commands {
            // SAFETY: the caller vouches for the tensors and the workspace, which has room for all that lies in it.
            unsafe { self.kernels.launch(Stage::Forward, index, workspace.offset(self.spare), stream) }?;
        }
        for (&result, (at, bytes)) in results.iter().zip(&self.staged).filter_map(|(result, it)| Some((result, (*it)?)))
        {
            // SAFETY: as above.
            unsafe { stream.copy(result, workspace.offset(at), bytes) }?;
        }
        Ok(())
    }
}
