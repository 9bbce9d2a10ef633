//! Which commands may saturate without that being an overflow of a gradient. They are called quiet.

use std::ops::Range;

use jumar_ir::{Family, Graph, Node, Property, Stage};
use jumar_passes::{Command, Program};

/// The quiet spans of the backward stage: the forward work that it repeats, such as masking attention scores, and any
/// other work on saved values whose infinity would not reach a gradient. No smaller loss scale would cure those.
pub(super) fn of_backward(program: &Program) -> Vec<Range<usize>> {
    let is_watched = watched_nodes(program.graph());
    // A comparison subtracts, and so saturates beside a large bound.
    let is_quiet =
        |command: &Command| !is_watched[command.node.index()] || !gives_floats(program.graph().node(command.node));
    spans(&program.stage(Stage::Backward).commands, is_quiet)
}

fn watched_nodes(graph: &Graph) -> Vec<bool> {
    let mut is_watched = vec![false; graph.node_count()];
    for (id, node) in graph.nodes() {
        let is_tangent = node.family() == Family::Input && node.stage == Stage::Backward;
        is_watched[id.index()] = is_tangent || node.operands().any(|operand| is_watched[operand.node().index()]);
    }
    for output in graph.outputs().iter().filter(|output| output.stage == Stage::Backward) {
        is_watched[output.value.node().index()] = true;
    }
    for (id, node) in graph.nodes().rev() {
        if is_watched[id.index()] {
            for (_, operand) in node.operands().enumerate().filter(|&(position, _)| passes_infinity_on(node, position))
            {
                is_watched[operand.node().index()] |= !graph.producer(operand).origin.is_recomputed();
            }
        }
    }
    is_watched
}

fn passes_infinity_on(node: &Node, position: usize) -> bool {
    let absorbs = node.op().has_property(Property::AbsorbsInfinity)
        || (position == 1 && node.op().has_property(Property::AbsorbsSecondInfinity));
    !absorbs && gives_floats(node)
}

fn gives_floats(node: &Node) -> bool {
    node.types.iter().any(|ty| ty.dtype.is_float())
}

/// The fewest spans that hold every quiet command, and no other that computes anything.
pub(super) fn spans(commands: &[Command], is_quiet: impl Fn(&Command) -> bool) -> Vec<Range<usize>> {
    let (mut spans, mut is_open) = (Vec::<Range<usize>>::new(), false);
    for (index, command) in commands.iter().enumerate() {
        if is_quiet(command) {
            let start = spans.pop_if(|_| is_open).map_or(index, |span| span.start);
            spans.push(start..index + 1);
            is_open = true;
        } else if !only_moves(command) {
            is_open = false;
        }
    }
    spans
}

fn only_moves(command: &Command) -> bool {
    use Family::{Broadcast, Concat, Conversion, Fill, Permute, Reshape, Slice};
    matches!(command.op.family(), Broadcast | Concat | Conversion | Fill | Permute | Reshape | Slice)
}
