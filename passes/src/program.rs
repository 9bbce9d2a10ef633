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
    /// Belongs to one forward call and lives until its last stage. The later stages overwrite it.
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
    /// An input that picks its elements from the plain tensor at this place.
    #[doc(hidden)]
    Strided(TensorType, Place, Box<Strides>),
}

impl Operand {
    /// Its type and its place, if it is on the device.
    #[doc(hidden)]
    pub fn on_device(&self) -> Option<(&TensorType, Place)> {
        match self {
            Self::Device(ty, place) | Self::Strided(ty, place, _) => Some((ty, *place)),
            Self::Absent | Self::Host(_) => None,
        }
    }
}

/// How a view lies in the tensor that it views. All three count elements.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Strides {
    /// The step along each axis.
    pub strides: Vec<i64>,
    /// Where its first element is.
    pub offset: i64,
    /// The size of the tensor that it views.
    pub storage_len: i64,
}

/// Memory for a kernel's own temporaries, which no other command uses while it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Workspace {
    /// Where it is.
    pub place: Place,
    /// Its size.
    pub bytes: u64,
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
    /// Whether the memory plan has added it, to copy the value of its node.
    #[doc(hidden)]
    pub is_copy: bool,
    /// The workspace that is planned for it.
    #[doc(hidden)]
    pub workspace: Option<Workspace>,
    /// Whether it runs beside the caller's stream. A stage begins and ends with the two streams joined.
    #[doc(hidden)]
    pub is_on_side_stream: bool,
    /// The position in its stage of a command on the other stream that must be done before it starts.
    #[doc(hidden)]
    pub waits_for: Option<usize>,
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
        let workspaces = self.commands.iter().filter_map(|command| Some(command.workspace?.place));
        operands.filter_map(|operand| Some(operand.on_device()?.1)).chain(workspaces).map(|at| at.region).collect()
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
    pub(crate) stages: Vec<StagePlan>,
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

    /// The same program with its update stage called backward, of which it must have none.
    #[doc(hidden)]
    pub fn with_update_as_backward(mut self) -> Self {
        assert!(self.graph.nodes().all(|(_, node)| node.stage != Stage::Backward), "there is a backward stage");
        self.stages.swap(Stage::Backward as usize, Stage::Update as usize);
        Self { graph: self.graph.with_stage_renamed(Stage::Update, Stage::Backward), ..self }
    }
}
