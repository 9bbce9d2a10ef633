//! Moves what depends on constants alone into the load stage, where the device computes it once.

use jumar_ir::{Graph, Stage, Target};

use crate::Result;
use crate::stages::restage::restage;
use crate::toolbox::constants::constant_nodes;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    let is_constant = constant_nodes(graph);
    restage(graph, |id, node| if is_constant[id.index()] { Stage::Load } else { node.stage })
}
