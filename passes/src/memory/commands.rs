//! Writes out the planned steps as a [`Program`].

use jumar_ir::{Arg, Chip, Family, Format, Graph, Node, Op, Phase, Stage, TensorType};

use super::arena::{self, Arena};
use super::buffers::{self, Slot, Step};
use crate::Result;
use crate::layout::formats::as_converted;
use crate::program::{Command, Operand, Place, Program, StagePlan};

impl Program {
    /// Lays out a graph that has been lowered and given its formats.
    pub fn new(graph: Graph, chip: Chip) -> Result<Self> {
        graph.check_phase(Phase::Ready)?;
        let plan = buffers::plan(&graph);
        let arena = arena::place(&plan);
        let mut stages = [Stage::Load, Stage::Forward, Stage::Backward].map(|stage| StagePlan {
            commands: Vec::with_capacity(plan.steps.iter().filter(|step| step.stage == stage).count()),
            scratch_bytes: arena.scratch_bytes[stage as usize],
        });
        let copy = Op::find("ascend.TensorMove")?;
        for step in &plan.steps {
            let node = graph.node(step.node);
            let command =
                if step.is_copy { copy_command(copy, step, node, &arena) } else { node_command(step, node, &arena) };
            stages[step.stage as usize].commands.push(command);
        }
        let literal =
            |&(id, buffer): &(_, usize)| (arena.places[buffer].offset, graph.node(id).literal("value").clone());
        let constants = plan.literals.iter().map(literal).collect();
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

fn operand(slot: &Slot, ty: TensorType, arena: &Arena) -> Operand {
    let Place { region, offset } = arena.places[slot.buffer];
    Operand::Device(ty, Place { region, offset: offset + slot.offset })
}

/// A copy moves the stored elements as a vector, which needs no kernel for their format or rank.
fn copy_command(op: Op, step: &Step, node: &Node, arena: &Arena) -> Command {
    let flat = |slot: &Slot| operand(slot, slot.ty.with_shape([slot.ty.storage_shape().iter().product()]), arena);
    let (inputs, outputs) = (vec![(op.params()[0].name.into(), flat(&step.reads[0]))], vec![flat(&step.writes[0])]);
    Command { op, inputs, outputs, attrs: Vec::new(), node: step.node, origin: node.origin.clone() }
}

fn node_command(step: &Step, node: &Node, arena: &Arena) -> Command {
    let converted = step.reads.iter().chain(&step.writes).map(|slot| slot.ty.format).max();
    let converted = converted.filter(|_| node.family() == Family::Conversion).unwrap_or(Format::Plain);
    let on_device = |slot: &Slot| operand(slot, as_converted(slot.ty, converted), arena);
    let mut reads = step.reads.iter().map(on_device);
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
    let outputs = step.writes.iter().map(on_device).collect();
    Command { op: node.op(), inputs, outputs, attrs, node: step.node, origin: node.origin.clone() }
}
