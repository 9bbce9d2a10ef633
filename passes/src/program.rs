//! What the compiler hands to the executor.

use std::borrow::Cow;
use std::collections::BTreeSet;

use jumar_ir::{Arg, Chip, Graph, Literal, NodeId, Op, Origin, Stage, TensorType};

/// A block of device memory that commands address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Region {
    /// The caller's buffer for the graph's input at this position. An output that updates the input lands here too.
    Input(usize),
    /// The caller's buffer for the graph's output at this position.
    Output(usize),
    /// Lives as long as the loaded program, and is only read after the load stage.
    Constants,
    /// Belongs to one forward call and lives until its backward call, which overwrites it.
    Saved,
    /// Lives for one run of one stage.
    Scratch,
}

/// Where a tensor is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Place {
    /// The block.
    pub region: Region,
    /// Bytes from its start, a multiple of 64.
    pub offset: u64,
}

/// An input or output of a command.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operand {
    /// An optional input that is left out, before one that is not.
    Absent,
    /// Values that are compiled into the kernel.
    Host(Literal),
    /// A tensor on the device.
    Device(TensorType, Place),
}

/// One launch of a vendor op.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Command {
    /// The op.
    pub op: Op,
    /// The inputs in the prototype's order, each with its name. Those of a dynamic input `x` are `x0`, `x1` and so on.
    pub inputs: Vec<(Cow<'static, str>, Operand)>,
    /// The outputs, all on the device.
    pub outputs: Vec<Operand>,
    /// The attributes that are set, each in its prototype's type.
    pub attrs: Vec<(&'static str, Arg)>,
    /// Its node in [`Program::graph`].
    pub node: NodeId,
    /// The user's name and source line for that node.
    pub origin: Origin,
}

/// The commands of one stage and the memory that they need.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct StagePlan {
    /// The commands, in order.
    pub commands: Vec<Command>,
    /// The size of its [`Region::Scratch`].
    pub scratch_bytes: u64,
}

impl StagePlan {
    /// The regions that its commands touch. The caller need not supply any other.
    pub fn regions(&self) -> BTreeSet<Region> {
        let operands = self.commands.iter().flat_map(|c| c.inputs.iter().map(|(_, input)| input).chain(&c.outputs));
        operands
            .filter_map(|operand| if let Operand::Device(_, at) = operand { Some(at.region) } else { None })
            .collect()
    }
}

/// Flat lists of commands for one chip, and a plan of their memory. Every size includes the slack that kernels need.
///
/// It cannot be changed, because the executor trusts its offsets.
#[derive(Debug, Clone)]
pub struct Program {
    pub(crate) chip: Chip,
    pub(crate) graph: Graph,
    pub(crate) constants: Vec<(u64, Literal)>,
    pub(crate) constant_bytes: u64,
    pub(crate) saved_bytes: u64,
    pub(crate) stages: [StagePlan; 3],
}

impl Program {
    /// The chip.
    pub fn chip(&self) -> Chip {
        self.chip
    }

    /// The graph after the last pass. Its inputs and outputs are the program's, in the order of the source graph.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// What to copy to which offsets of [`Region::Constants`] before the load stage runs.
    pub fn constants(&self) -> &[(u64, Literal)] {
        &self.constants
    }

    /// The size of [`Region::Constants`].
    pub fn constant_bytes(&self) -> u64 {
        self.constant_bytes
    }

    /// The size of [`Region::Saved`].
    pub fn saved_bytes(&self) -> u64 {
        self.saved_bytes
    }

    /// The plan of one stage.
    pub fn stage(&self, stage: Stage) -> &StagePlan {
        &self.stages[stage as usize]
    }

    /// Whether the AI CPU runs one of its commands.
    #[doc(hidden)]
    pub fn is_on_ai_cpu(&self, command: &Command) -> bool {
        // A copy that the memory plan adds has the node of the value that it copies.
        let node = self.graph.node(command.node);
        node.op() == command.op && crate::cost::is_on_ai_cpu(&self.graph, node, &self.chip)
    }
}
