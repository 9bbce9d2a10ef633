//! Writes out the planned steps as a [`Program`].

use std::borrow::Cow;

use jumar_ir::handles::{ascend, core};
use jumar_ir::{Arg, Chip, Error, Family, Format, Graph, Interface, Node, Op, Phase, Target, TensorType, Value};

use super::arena::{self, Arena};
use super::buffers::{self, Slot, Step, overwritten_operand};
use super::{Planning, waits};
use crate::Result;
use crate::program::{Command, Operand, Place, Program, StagePlan, Workspace};
use crate::toolbox::conversion::as_converted;
use crate::toolbox::views::Views;

/// A command's inputs, outputs and attributes.
type Arguments = (Vec<(Cow<'static, str>, Operand)>, Vec<Operand>, Vec<(&'static str, Arg)>);

impl Program {
    /// Lays out a graph that has been lowered and given its formats.
    pub fn new(graph: Graph, chip: Chip) -> Result<Self> {
        let has_function = graph.nodes().any(|(_, node)| node.op().interface() == Some(Interface::Aclnn));
        let mut target = Target::new(chip);
        target.interface = Some(Interface::Aclop).filter(|&aclop| !has_function && target.offers(aclop));
        Self::planned(graph, &target, Planning::default())
    }

    pub(crate) fn planned(graph: Graph, target: &Target, planning: Planning) -> Result<Self> {
        let chip = target.chip;
        graph.check_phase(Phase::Ready)?;
        check_strided_views(&graph)?;
        let planning = if target.lacks_events { planning.on_one_stream() } else { planning };
        let plan = buffers::plan(&graph, chip, planning);
        let arena = arena::place(&plan);
        let copy = match target.usual_interface()? {
            Interface::Aclop => Op::from(ascend::TensorMove),
            _ => Op::from(ascend::AclnnInplaceCopy),
        };
        let command = |step: &Step| {
            let (op, (inputs, outputs, attrs)) = if step.is_copy {
                (copy, copy_arguments(copy, step, &arena))
            } else {
                (graph.node(step.node).op(), node_arguments(&graph, step, &arena))
            };
            let workspace =
                |buffer: usize| Workspace { place: arena.places[buffer], bytes: plan.buffers[buffer].bytes };
            Command {
                op,
                inputs,
                outputs,
                attrs,
                node: step.node,
                origin: graph.node(step.node).origin.clone(),
                is_copy: step.is_copy,
                workspace: step.workspace.map(workspace),
                is_on_side_stream: step.is_on_side_stream,
                waits_for: None,
            }
        };
        let mut stages: Vec<_> = (arena.scratch_bytes.iter())
            .map(|&scratch_bytes| StagePlan { commands: Vec::new(), scratch_bytes })
            .collect();
        for steps in plan.steps.chunk_by(|left, right| left.stage == right.stage) {
            let commands = &mut stages[steps[0].stage as usize].commands;
            commands.extend(steps.iter().map(command));
            for (index, awaited) in waits::find(&graph, steps) {
                commands[index].waits_for = Some(awaited);
            }
        }
        let literal = |&(id, buffer): &(_, usize)| {
            Some((arena.places[buffer].offset, graph.node(id).view(core::Constant)?.value()))
        };
        let constants = plan.literals.iter().filter_map(literal).collect();
        drop(plan);
        Ok(Self {
            chip,
            graph,
            constants,
            constant_bytes: arena.constant_bytes,
            saved_bytes: arena.saved_bytes,
            stages,
        })
    }
}

fn check_strided_views(graph: &Graph) -> Result<(), Error> {
    for (_, node) in graph.nodes() {
        if needs_dense(node).any(|operand| Views::strides(graph, operand).is_some()) {
            return Err(node.blame(Error::Invalid("views or overwrites a view with strides".into())));
        }
    }
    match graph.outputs().iter().find(|output| Views::strides(graph, output.value).is_some()) {
        Some(output) => Err(Error::Invalid(format!(
            "output `{}` is a view with strides, which only a command can read",
            output.name
        ))),
        None => Ok(()),
    }
}

/// The operands that a node does more with than have a kernel read them.
fn needs_dense(node: &Node) -> impl Iterator<Item = Value> {
    let overwritten = (0..node.types.len()).filter_map(|position| overwritten_operand(node, position));
    Views::is_view(node).then_some(0).into_iter().chain(overwritten).filter_map(|at| node.operands().nth(at))
}

fn operand(slot: &Slot, ty: TensorType, arena: &Arena) -> Operand {
    let Place { region, offset } = arena.places[slot.buffer];
    Operand::Device(ty, Place { region, offset: offset + slot.offset })
}

/// A copy moves the stored elements as a vector, which needs no kernel for their format or rank.
fn copy_arguments(op: Op, step: &Step, arena: &Arena) -> Arguments {
    let flat = |slot: &Slot| operand(slot, slot.ty.with_shape([slot.ty.storage_shape().iter().product()]), arena);
    (vec![(op.params()[0].name.into(), flat(&step.reads[0]))], vec![flat(&step.writes[0])], Vec::new())
}

fn node_arguments(graph: &Graph, step: &Step, arena: &Arena) -> Arguments {
    let node = graph.node(step.node);
    let converted = step.reads.iter().chain(&step.writes).map(|slot| slot.ty.format).max();
    let converted = converted.filter(|_| node.family() == Family::Conversion).unwrap_or(Format::Plain);
    let on_device = |slot: &Slot| operand(slot, as_converted(slot.ty, converted), arena);
    let read = |(slot, value)| match (on_device(slot), Views::strides(graph, value)) {
        (Operand::Device(ty, place), Some(strides)) => Operand::Strided(ty, place, strides.into()),
        (dense, _) => dense,
    };
    let mut reads = step.reads.iter().zip(node.operands()).map(read);
    let input_count = node.op().input_count();
    let (mut inputs, mut attrs) =
        (Vec::with_capacity(input_count), Vec::with_capacity(node.args().len() - input_count));
    for (param, arg) in node.op().params().iter().zip(node.args()) {
        match arg {
            Arg::None if param.is_tensor() => inputs.push((param.name.into(), Operand::Absent)),
            Arg::None => {}
            Arg::Literal(literal) => inputs.push((param.name.into(), Operand::Host(literal))),
            Arg::Value(_) => inputs.extend(reads.next().map(|read| (param.name.into(), read))),
            Arg::Values(values) => {
                inputs.extend((0..values.len()).map(|index| format!("{}{index}", param.name).into()).zip(&mut reads))
            }
            attr => attrs.push((param.name, attr)),
        }
    }
    while inputs.pop_if(|(_, input)| *input == Operand::Absent).is_some() {}
    (inputs, step.writes.iter().map(on_device).collect(), attrs)
}
