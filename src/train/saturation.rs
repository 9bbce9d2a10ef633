//! Makes overflow show in the gradients on a chip that saturates.
//!
//! A saturated gradient is merely wrong, so the device's flag is all that tells of it. The forward pass may saturate on
//! purpose, as an attention mask does, so the flag is watched only over commands that depend on the loss scale. If one
//! sets it, the first gradients are made huge. That is what the update looks for, and an all-reduce passes it on.

use jumar_ir::{Graph, Output, Stage};

use super::step::{LOSS_SCALE, is_gradient};
use crate::Executable;

/// Has the forward stage mark the gradients, if it scales the loss.
pub(super) fn watch(executable: &mut Executable) {
    let graph = executable.program().graph();
    let is_scaled = scaled_nodes(graph);
    let scales = executable.commands(Stage::Forward).iter().any(|command| is_scaled[command.node.index()]);
    let has_room = |output: &Output| is_gradient(&output.name) && graph.ty(output.value).numel() > 0;
    if let Some(gradients) = graph.outputs().iter().position(has_room).filter(|_| scales) {
        executable.mark_overflow_in(gradients, |command| is_scaled[command.node.index()]);
    }
}

/// For each node, whether it depends on the loss scale.
fn scaled_nodes(graph: &Graph) -> Vec<bool> {
    let mut is_scaled = Vec::with_capacity(graph.node_count());
    for (_, node) in graph.nodes() {
        let is_scale = node.input_kind().is_some() && node.origin.name() == LOSS_SCALE;
        is_scaled.push(is_scale || node.operands().any(|operand| is_scaled[operand.node().index()]));
    }
    is_scaled
}
