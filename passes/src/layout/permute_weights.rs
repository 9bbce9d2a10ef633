//! Prepares each weight once per step: one command for all its permutations, shared by forward and backward.
//!
//! Nothing is kept between steps, since the owner of a parameter may change it. A constant's copy is hoisted later.

use jumar_ir::handles::{ascend, core};
use jumar_ir::{Family, Graph, InputKind, Target};

use super::merge_moves;
use crate::Result;
use crate::cleanup::common_subexpressions;

pub(crate) fn run(graph: &Graph, target: &Target) -> Result<Graph> {
    let weights = forms_of_weights(graph);
    let merged = merge_moves::merge(graph, target, |id| weights[id.index()])?;
    // Even a checkpointed region shares these: it means to save activations, not weights.
    let weights = forms_of_weights(&merged);
    common_subexpressions::merge(&merged, |id| weights[id.index()], |_, _| true)
}

/// For each node, whether it is a parameter or a constant in some dtype, shape, order or format.
fn forms_of_weights(graph: &Graph) -> Vec<bool> {
    let mut weights = Vec::with_capacity(graph.node_count());
    for (_, node) in graph.nodes() {
        weights.push(match node.family() {
            Family::Constant => true,
            Family::Cast | Family::Reshape | Family::Permute | Family::Conversion => {
                node.operands().all(|operand| weights[operand.node().index()])
            }
            _ if node.is(core::Strided | ascend::AclnnInplaceCopy) => weights[node.operand().node().index()],
            _ => node.input_kind() == Some(InputKind::Parameter),
        });
    }
    weights
}
