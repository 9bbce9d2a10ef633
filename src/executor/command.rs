//! One command: what makes it distinct, and how a person reads it.

use jumar_ir::{Arg, Literal, Origin, Removal, Stage, TensorType};
use jumar_passes::{Command, Operand, Place, Program, Strides};

use super::foreign::is_foreign;
use crate::Error;

/// What a kernel is prepared for: a command without its addresses.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Signature<'a> {
    op: &'static str,
    operands: Vec<Described<'a>>,
    input_count: usize,
    attrs: &'a [(&'static str, Arg)],
}

#[derive(PartialEq, Eq, Hash)]
enum Described<'a> {
    Absent,
    Host(&'a Literal),
    Device(TensorType),
    Strided(&'a TensorType, &'a Strides),
}

impl<'a> Signature<'a> {
    pub fn of(command: &'a Command) -> Self {
        let described = |operand: &'a Operand| match operand {
            // ACL is not told what the padding holds.
            Operand::Device(ty, _) => Described::Device(ty.with_format(ty.format)),
            Operand::Strided(ty, _, strides) => Described::Strided(ty, strides),
            Operand::Host(literal) => Described::Host(literal),
            _ => Described::Absent,
        };
        let operands = operands(command).map(described).collect();
        Self { op: command.op.name(), operands, input_count: command.inputs.len(), attrs: &command.attrs }
    }
}

pub(super) fn operands(command: &Command) -> impl Iterator<Item = &Operand> {
    command.inputs.iter().map(|(_, input)| input).chain(&command.outputs)
}

/// The commands of every stage, in order.
pub(crate) fn all_commands(program: &Program) -> impl Iterator<Item = &Command> {
    Stage::ALL.iter().flat_map(|&stage| &program.stage(stage).commands)
}

/// The operands on the device, each with its position among the inputs and then the outputs.
pub(crate) fn device_operands(command: &Command) -> impl Iterator<Item = (usize, &TensorType, Place)> {
    operands(command)
        .enumerate()
        .filter_map(|(position, operand)| operand.on_device().map(|(ty, at)| (position, ty, at)))
}

/// The op type with its operands' dtypes, shapes and formats.
pub(crate) fn listing(command: &Command) -> String {
    const MOST_ELEMENTS_SHOWN: i64 = 16;
    let show = |operand: &Operand| match operand {
        Operand::Device(ty, _) => ty.to_string(),
        Operand::Strided(ty, _, view) => format!("{ty} with strides {:?} from {}", view.strides, view.offset),
        Operand::Host(literal) if literal.ty().numel() <= MOST_ELEMENTS_SHOWN => literal.to_string(),
        Operand::Host(literal) => format!("{}{{...}}", literal.ty()),
        _ => "none".to_owned(),
    };
    let shown: Vec<String> = operands(command).map(show).collect();
    let (inputs, outputs) = shown.split_at(command.inputs.len());
    let members = command.attrs.iter().filter_map(|(_, arg)| if let Arg::Body(body) = arg { Some(body) } else { None });
    let members = String::from_iter(members.map(|body| format!("[{}]", Vec::from_iter(body.op_types()).join(" "))));
    let foreign = command.attrs.iter().filter(|_| is_foreign(command));
    let foreign = foreign.filter_map(|(_, arg)| if let Arg::Str(ops) = arg { Some(format!("[{ops}]")) } else { None });
    let members = members + &String::from_iter(foreign);
    format!("{}{members}({}) -> {}", command.op.op_type(), inputs.join(", "), outputs.join(", "))
}

/// The other nodes whose work a node does, each with its source line and the pass that fused it.
pub(crate) fn fused_into(origin: &Origin) -> Vec<String> {
    origin.replaced().iter().filter(|it| it.removal == Removal::Fused).map(ToString::to_string).collect()
}

/// What a message about a node adds for those that are [fused into](fused_into) it.
pub(crate) fn fused_remark(fused: &[String]) -> String {
    const MOST_NODES_SHOWN: usize = 4;
    match fused.split_at(fused.len().min(MOST_NODES_SHOWN)) {
        ([], _) => String::new(),
        (shown, []) => format!(" (fused with {})", shown.join("; ")),
        (shown, others) => format!(" (fused with {}; and {} more)", shown.join("; "), others.len()),
    }
}

/// The node, its listing, its source line and what is fused into it.
pub(crate) fn located(command: &Command) -> String {
    let source = command.origin.source().map(|source| format!(" at {source}")).unwrap_or_default();
    format!("%{} = {}{source}{}", command.origin.name(), listing(command), fused_remark(&fused_into(&command.origin)))
}

/// Names the commands among which ACL's fault lies.
#[cold]
pub(crate) fn blame<'a>(commands: impl IntoIterator<Item = &'a Command>, cause: jumar_acl::Error) -> Error {
    let commands: Vec<_> = commands.into_iter().collect();
    let commands = match commands[..] {
        [] => return cause.into(),
        [only] => located(only),
        [first, .., last] => {
            format!("one of the {} commands from {} to {}", commands.len(), located(first), located(last))
        }
    };
    Error::Device { commands, cause }
}
