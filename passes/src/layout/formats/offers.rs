//! Which blocked layout each plain node may choose.

use std::collections::VecDeque;

use jumar_ir::{Family, Format, FormatRule, Graph, NodeId};

use super::layout::Site;
use super::problem::{Port, Problem, Tensor};

/// Where an op that applies a random mask reads it.
const MASK_SLOT: usize = 1;

impl Problem<'_> {
    /// Gives each plain node the blocked layout, if it has one, that matches the nearest blocked node or output.
    ///
    /// This is a breadth-first search: a tensor offers a format to the nodes around it, and a node that takes the offer
    /// passes the formats of its other tensors on.
    pub fn offer_blocked_layouts(&mut self, has_kernels: bool) {
        let graph = self.graph;
        let mut offers: VecDeque<(usize, Format)> =
            graph.nodes().flat_map(|(id, _)| self.blocked_tensors(id)).collect();
        for (index, tensor) in self.tensors.iter().enumerate() {
            offers.extend(tensor.delivered.iter().map(|&format| (index, format)));
        }
        let mut was_offered = vec![[false; Format::ALL.len()]; self.tensors.len()];
        while let Some((index, format)) = offers.pop_front() {
            if format == Format::Plain || std::mem::replace(&mut was_offered[index][format as usize], true) {
                continue;
            }
            let tensor = &self.tensors[index];
            for &Port { node, slot } in tensor.readers.iter().chain([&tensor.producer]) {
                let choice = &mut self.choices[node.index()];
                let is_open = choice.blocked.is_none() && choice.default.is_plain();
                if is_open {
                    let site = Site::new(graph, graph.node(node));
                    let generated = || site.generated_layout(format).filter(|_| has_kernels);
                    choice.blocked = site.layout_with(slot, format, &self.chip).or_else(generated);
                    offers.extend(self.blocked_tensors(node));
                }
            }
        }
        self.tie_readers_of_random_masks();
    }

    fn blocked_tensors(&self, id: NodeId) -> impl Iterator<Item = (usize, Format)> {
        let values = self.graph.node(id).operands().chain(self.graph.results(id));
        let formats = self.choices[id.index()].most_blocked().formats.iter().copied();
        values.map(|value| self.tensor_of(value)).zip(formats).filter(|&(_, format)| format != Format::Plain)
    }

    /// A blocked node meets a mask's bits in another order. So all that apply one mask are blocked together, or none is.
    fn tie_readers_of_random_masks(&mut self) {
        let applies_mask = |port: &&Port| applies_mask(self.graph, port);
        for mask in self.tensors.iter().filter(|tensor| tensor.readers.iter().any(|port| applies_mask(&port))) {
            let (leader, may_reorder) = (mask.readers[0].node, may_reorder(self.graph, mask));
            let shared = mask.readers.iter().find_map(|port| self.choices[port.node.index()].blocked.clone());
            for port in mask.readers.iter().filter(applies_mask) {
                let choice = &mut self.choices[port.node.index()];
                (choice.blocked, choice.leader) =
                    if may_reorder { (shared.clone(), leader) } else { (None, port.node) };
            }
        }
    }
}

fn applies_mask(graph: &Graph, port: &Port) -> bool {
    port.slot == MASK_SLOT && graph.node(port.node).op().format_rule() == FormatRule::RandomMask
}

/// Whether nobody could tell that the bits of `mask` are met in another order.
fn may_reorder(graph: &Graph, mask: &Tensor) -> bool {
    // The caller knows the bits that it gives or gets, and a view shares them with whatever reads its operand.
    let is_known_elsewhere = !mask.delivered.is_empty()
        || matches!(graph.producer(mask.value).family(), Family::Input | Family::Constant | Family::Reshape);
    let masked_shape = |port: &Port| &graph.node(port.node).types[0].shape;
    let applies_it_alike =
        |port: &Port| applies_mask(graph, port) && masked_shape(port) == masked_shape(&mask.readers[0]);
    !is_known_elsewhere && mask.readers.iter().all(applies_it_alike)
}
