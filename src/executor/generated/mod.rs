//! The launcher for groups. Each runs as its generated kernels, or as its own commands where those cannot be had.

mod cache;
mod compiler;
mod fused;
#[cfg(test)]
mod tests;
mod trial;
mod unfused;
mod workshop;

use std::collections::HashSet;

use jumar_acl::{Address, BoundStream};
use jumar_codegen::Plan;
use jumar_ir::{Body, Dialect};
use jumar_passes::{Command, Program};

use self::fused::Fused;
use self::unfused::Unfused;
pub(super) use self::workshop::Workshop;
use super::Device;
use super::command::located;
use super::launcher::Launcher;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Generated {
    groups: Vec<Group>,
}

enum Group {
    Fused(Fused),
    Unfused(Box<Unfused>),
}

/// The MLIR of each distinct kernel of a program, in the order of their first launches.
pub(crate) fn kernel_texts(program: &Program) -> Vec<String> {
    let bodies = program.graph().nodes().filter_map(|(_, node)| node.body());
    let kernels = bodies.flat_map(|body| Plan::of_body(body, &program.chip())).flat_map(|plan| plan.kernels());
    let mut seen = HashSet::new();
    kernels.map(|kernel| kernel.text).filter(|text| seen.insert(text.clone())).collect()
}

impl Launcher for Generated {
    fn takes(&self, command: &Command) -> bool {
        command.op.dialect() == Dialect::Generated
    }

    fn prepare(
        &mut self,
        program: &Program,
        device: &Device,
        commands: &[&Command],
        done: &mut dyn FnMut(),
    ) -> Result<()> {
        let body = |command: &&Command| {
            let body = program.graph().node(command.node).body();
            body.ok_or_else(|| Error::Misuse(format!("{} has no body", located(command))))
        };
        let bodies: Vec<&Body> = commands.iter().map(body).collect::<Result<_>>()?;
        let plans = Vec::from_iter(bodies.iter().map(|body| Plan::of_body(body, &program.chip())));
        let written = Vec::from_iter(plans.iter().map(|plan| plan.as_ref().map_or(Vec::new(), Plan::kernels)));
        let mut built = device.generated.build(device, &written, done);

        let mut failures = Vec::new();
        for (((command, body), plan), kernels) in commands.iter().zip(bodies).zip(&plans).zip(&written) {
            let fused = plan.as_ref().map_err(ToString::to_string).and_then(|plan| {
                let mut fused = Fused::new(body, plan, kernels, &mut built)?;
                built.verdict(kernels, || trial::run(body, &mut fused, device)).map(|()| fused)
            });
            self.groups.push(match fused {
                Ok(fused) => Group::Fused(fused),
                Err(reason) => {
                    failures.push(format!("{}: {reason}", located(command)));
                    Group::Unfused(Unfused::new(body, plan.as_ref().ok(), device)?.into())
                }
            });
        }
        if let Some(first) = failures.first() {
            let (count, all) = (failures.len(), commands.len());
            device.generated.warn(format!(
                "{count} of {all} groups run as separate commands, which is slower. The first is {first}"
            ));
        }
        Ok(())
    }

    fn workspace_bytes(&self, kernel: usize) -> u64 {
        match &self.groups[kernel] {
            Group::Fused(fused) => fused.workspace_bytes,
            Group::Unfused(unfused) => unfused.workspace_bytes,
        }
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        operands: &[Address],
        workspace: Address,
        stream: &BoundStream<'_>,
    ) -> jumar_acl::Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match &mut self.groups[kernel] {
                Group::Fused(fused) => fused.launch(operands, workspace, stream),
                Group::Unfused(unfused) => unfused.launch(operands, workspace, stream),
            }
        }
    }
}
