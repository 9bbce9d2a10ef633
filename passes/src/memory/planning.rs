//! The choices that laying out a program leaves to the back end.

use jumar_ir::{Chip, Graph, InputKind, Node, Stage};

use crate::cost::is_on_ai_cpu;
use crate::toolbox::views::Views;

/// What a program's commands get beside their operands. By default there is no workspace, and only random draws on
/// the AI CPU run on the side stream.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Planning {
    /// Whether a node's command runs on the side stream. One with an effect never does.
    pub is_aside: fn(&Graph, &Node, &Chip) -> bool,
    /// The workspace to plan for a node's command. If its launcher asks for more, the executor allocates that.
    pub workspace_bytes: fn(&Graph, &Node, &Chip) -> u64,
}

impl Default for Planning {
    fn default() -> Self {
        Self { is_aside: is_draw_on_ai_cpu, workspace_bytes: |_, _, _| 0 }
    }
}

impl Planning {
    /// The same with no side stream.
    pub fn on_one_stream(self) -> Self {
        Self { is_aside: |_, _, _| false, ..self }
    }
}

/// What the AI CPU computes from the seed alone, as it does dropout masks.
fn is_draw_on_ai_cpu(graph: &Graph, node: &Node, chip: &Chip) -> bool {
    let is_seed = |operand| graph.producer(Views::viewed(graph, operand)).input_kind() == Some(InputKind::Seed);
    node.stage != Stage::Load && node.operands().all(is_seed) && is_on_ai_cpu(graph, node, chip)
}
