//! Makes overflow show in the gradients on a chip that saturates.
//!
//! A saturated gradient is merely wrong, so the device's flag is all that tells of it. The forward pass may saturate on
//! purpose, as an attention mask does, so the flag is watched only over commands that depend on the loss scale. If one
//! sets it, the first gradients are made huge. That is what the update looks for, and an all-reduce passes it on.

use std::ops::Range;

use jumar_ir::Stage;

use super::step::LOSS_SCALE;
use crate::Executable;
use crate::executor::quiet_spans;

/// The spans of the forward stage that do not depend on the loss scale. `None` if the chip has infinities, or there is
/// no such scale.
pub(super) fn unscaled_spans(executable: &Executable) -> Option<Vec<Range<usize>>> {
    executable.overflow_flag()?;
    let graph = executable.program().graph();
    let mut is_scaled = Vec::with_capacity(graph.node_count());
    for (_, node) in graph.nodes() {
        let is_scale = node.input_kind().is_some() && node.origin.name() == LOSS_SCALE;
        is_scaled.push(is_scale || node.operands().any(|operand| is_scaled[operand.node().index()]));
    }
    let commands = executable.commands(Stage::Forward);
    let spans = || quiet_spans(commands, |command| !is_scaled[command.node.index()]);
    commands.iter().any(|command| is_scaled[command.node.index()]).then(spans)
}
