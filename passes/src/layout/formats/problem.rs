//! The choice of formats, stated as a minimum cut.
//!
//! A node is fixed in one layout, or chooses between plain and one blocked layout of its own. A tensor pays for each
//! conversion once, however many nodes read the converted copy.

use std::collections::VecDeque;

use jumar_ir::{Chip, Family, Format, FormatRule, Graph, NodeId, TensorType, Value};
use smallvec::SmallVec;

use super::lanes::{Lanes, Tolerance};
use super::layout::{Layout, Site};
use super::{conversion, padding};
use crate::stages::hoist_constants::constant_nodes;
use crate::toolbox::min_cut::{Network, Vertex};

/// What it costs to convert a constant, which happens once: next to nothing, yet more than not converting.
const CONSTANT_COST: u64 = 1;

/// A tensor's place in the [`Layout`] of a node.
#[derive(Debug, Clone, Copy)]
pub(super) struct Port {
    pub node: NodeId,
    pub slot: usize,
}

/// A value, with the conversions that the graph already has looked through.
pub(super) struct Tensor {
    pub value: Value,
    pub producer: Port,
    pub readers: SmallVec<[Port; 2]>,
    /// The formats in which the caller gets it.
    pub delivered: SmallVec<[Format; 2]>,
}

pub(super) struct Choice {
    pub default: Layout,
    pub blocked: Option<Layout>,
    /// The node whose decision this one follows: itself, unless they share a random mask.
    pub leader: NodeId,
}

impl Choice {
    fn most_blocked(&self) -> &Layout {
        self.blocked.as_ref().unwrap_or(&self.default)
    }
}

pub(super) struct Problem<'g> {
    pub graph: &'g Graph,
    pub chip: Chip,
    pub choices: Vec<Choice>,
    pub tensors: Vec<Tensor>,
    /// For each node, the tensor that is its first result.
    first_tensor: Vec<usize>,
}

impl<'g> Problem<'g> {
    /// Every node in its default layout, with nothing to choose.
    pub fn new(graph: &'g Graph, chip: Chip) -> Self {
        let count = graph.node_count();
        let (choices, tensors) = (Vec::with_capacity(count), Vec::with_capacity(2 * count));
        let mut problem = Self { graph, chip, choices, tensors, first_tensor: Vec::with_capacity(count) };
        for (id, node) in graph.nodes() {
            if node.family() == Family::Conversion {
                problem.first_tensor.push(problem.tensor_of(node.operand()));
                problem.choices.push(Choice { default: Layout::of([]), blocked: None, leader: id });
                continue;
            }
            let mut slots = (0..).map(|slot| Port { node: id, slot });
            for (operand, port) in node.operands().zip(&mut slots) {
                let tensor = problem.tensor_of(operand);
                problem.tensors[tensor].readers.push(port);
            }
            problem.first_tensor.push(problem.tensors.len());
            let unread =
                |(value, producer)| Tensor { value, producer, readers: SmallVec::new(), delivered: SmallVec::new() };
            problem.tensors.extend(graph.results(id).zip(slots).map(unread));
            problem.choices.push(Choice {
                default: Site::new(graph, node).default_layout(&chip),
                blocked: None,
                leader: id,
            });
        }
        for output in graph.outputs() {
            let tensor = problem.tensor_of(output.value);
            problem.tensors[tensor].delivered.push(output.format);
        }
        problem
    }

    pub fn tensor_of(&self, value: Value) -> usize {
        self.first_tensor[value.node().index()] + value.position()
    }

    /// Gives each plain node the blocked layout, if it has one, that matches the nearest blocked node.
    pub fn offer_blocked_layouts(&mut self) {
        let graph = self.graph;
        let mut offers: VecDeque<(usize, Format)> = VecDeque::new();
        for (id, _) in graph.nodes() {
            offers.extend(self.blocked_tensors(id));
        }
        for (index, tensor) in self.tensors.iter().enumerate() {
            offers.extend(tensor.delivered.iter().map(|&format| (index, format)));
        }
        let mut offered = vec![0u8; self.tensors.len()];
        while let Some((tensor, format)) = offers.pop_front() {
            let bit = 1 << format as u8;
            if format == Format::Plain || offered[tensor] & bit != 0 {
                continue;
            }
            offered[tensor] |= bit;
            for Port { node, slot } in
                self.tensors[tensor].readers.clone().into_iter().chain([self.tensors[tensor].producer])
            {
                let choice = &mut self.choices[node.index()];
                if choice.blocked.is_none() && choice.default.is_plain() {
                    choice.blocked = Site::new(graph, graph.node(node)).layout_with(slot, format, &self.chip);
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

    /// All that apply one mask must meet its bits in one order, and then nothing else may see the mask.
    fn tie_readers_of_random_masks(&mut self) {
        const MASK_SLOT: usize = 1;
        let graph = self.graph;
        let applies =
            |port: &Port| port.slot == MASK_SLOT && graph.node(port.node).op().format_rule() == FormatRule::RandomMask;
        for mask in self.tensors.iter().filter(|tensor| tensor.readers.iter().any(applies)) {
            let leader = mask.readers[0].node;
            let alike = |port: &Port| {
                applies(port) && graph.node(port.node).types[0].shape == graph.node(leader).types[0].shape
            };
            let is_private = mask.delivered.is_empty()
                && !matches!(graph.producer(mask.value).family(), Family::Input | Family::Constant | Family::Reshape)
                && mask.readers.iter().all(alike);
            let shared = mask.readers.iter().find_map(|port| self.choices[port.node.index()].blocked.clone());
            for port in mask.readers.iter().filter(|port| applies(port)) {
                let choice = &mut self.choices[port.node.index()];
                (choice.blocked, choice.leader) = if is_private { (shared.clone(), leader) } else { (None, port.node) };
            }
        }
    }

    /// For each node, whether its blocked layout is the cheaper.
    ///
    /// A cut cannot see that an op which dirties padding leaves later ones clean if it runs plain. So the cut is
    /// repeated with such ops held plain: in every combination if they are few, and otherwise all together.
    pub fn solve(&mut self) -> Vec<bool> {
        /// The nodes that all the combinations may visit together.
        const BUDGET: usize = 2048;
        let held = self.worst_paddings();
        let sources = self.sources_of_junk(&held);
        let most_combined = (BUDGET / self.choices.len().max(1)).max(8).ilog2();
        let is_few = sources.len() <= most_combined as usize;
        let mut best = self.cut(held);
        for combination in 1..if is_few { 1u32 << sources.len() } else { 2 } {
            let plain = sources.iter().enumerate().filter(|(bit, _)| !is_few || combination >> bit & 1 == 1);
            let offers: Vec<_> = plain.map(|(_, &node)| (node, self.choices[node].blocked.take())).collect();
            best = std::cmp::min_by_key(best, self.cut(self.worst_paddings()), |(cost, _)| *cost);
            offers.into_iter().for_each(|(node, offer)| self.choices[node].blocked = offer);
        }
        best.1
    }

    /// The nodes that are free to run plain, and that in their blocked layout hand dirty padding to another such node.
    fn sources_of_junk(&self, held: &[Lanes]) -> Vec<usize> {
        let is_free = |port: &Port| self.choices[port.node.index()].blocked.is_some();
        let dirty = self.tensors.iter().zip(held).filter(|&(_, &lanes)| lanes != Lanes::Zero).map(|(tensor, _)| tensor);
        let passed_on = dirty.filter(|tensor| is_free(&tensor.producer) && tensor.readers.iter().any(is_free));
        let mut sources: Vec<_> = passed_on.map(|tensor| tensor.producer.node.index()).collect();
        sources.dedup();
        sources
    }

    /// The cheapest choice and its cost, if each tensor's padding holds what `paddings` says.
    fn cut(&self, paddings: Vec<Lanes>) -> (u64, Vec<bool>) {
        let mut network = Network::new();
        let mut vertices = vec![Network::SOURCE; self.choices.len()];
        for (id, _) in self.graph.nodes().filter(|(id, _)| self.choices[id.index()].blocked.is_some()) {
            let leader = self.choices[id.index()].leader;
            vertices[id.index()] = if leader == id { network.add_vertex() } else { vertices[leader.index()] };
            network.charge(vertices[id.index()], Network::SINK, self.padding_traffic(id));
        }
        // The source's side is blocked. A port is a format and the vertex that decides whether it is in force.
        let side = |port: Port| match self.choices[port.node.index()].most_blocked().formats[port.slot] {
            Format::Plain => (Format::Plain, Network::SINK),
            blocked => (blocked, vertices[port.node.index()]),
        };
        let is_constant = constant_nodes(self.graph);
        for (tensor, held) in self.tensors.iter().zip(paddings) {
            let cost = |format| self.conversion_cost(tensor, format, is_constant[tensor.value.node().index()]);
            let (native, producer) = side(tensor.producer);
            let readers = tensor.readers.iter().map(|&port| {
                (side(port), padding::tolerated(self.graph, self.graph.node(port.node), port.slot, &self.chip))
            });
            let outputs =
                tensor.delivered.iter().map(|&format| ((format, Network::SOURCE), Tolerance::of_output(format)));
            let demands: SmallVec<[_; 4]> = readers.chain(outputs).collect();
            let takes_native = |format, tolerated: Tolerance| format == native && tolerated.admits(held);

            // Whatever cannot take the tensor as it is needs the plain copy, if only to convert that.
            let needs_plain =
                |&((format, vertex), tolerated)| if takes_native(format, tolerated) { vertex } else { Network::SINK };
            network.charge_once(
                &[producer],
                &demands.iter().map(needs_plain).collect::<SmallVec<[Vertex; 4]>>(),
                cost(native),
            );
            for &format in &Format::ALL[1..] {
                let wanting = || demands.iter().filter(|((wanted, _), _)| *wanted == format);
                if wanting().next().is_some() {
                    let supplier = if wanting().all(|&(_, tolerated)| takes_native(format, tolerated)) {
                        producer
                    } else {
                        Network::SINK
                    };
                    let readers: SmallVec<[Vertex; 4]> = wanting().map(|((_, vertex), _)| *vertex).collect();
                    network.charge_once(&readers, &[supplier], cost(format));
                }
            }
        }
        let (cost, blocked) = network.cut();
        let is_blocked = |(choice, vertex): (&Choice, Vertex)| choice.blocked.is_some() && blocked[vertex];
        (cost, self.choices.iter().zip(vertices).map(is_blocked).collect())
    }

    fn conversion_cost(&self, tensor: &Tensor, format: Format, is_constant: bool) -> u64 {
        let blocked = self.graph.ty(tensor.value).with_format(format);
        let cost = if format == Format::Plain { 0 } else { conversion::cost(&blocked, &self.chip) };
        if is_constant && conversion::is_convertible(blocked.dtype) { cost.min(CONSTANT_COST) } else { cost }
    }

    /// The bytes of padding that a node moves in its blocked layout.
    pub fn padding_traffic(&self, id: NodeId) -> u64 {
        let site = Site::new(self.graph, self.graph.node(id));
        let extra =
            |(ty, &format): (&&TensorType, _)| ty.with_format(format).bytes() - ty.with_format(Format::Plain).bytes();
        let extras = site.types.iter().zip(&self.choices[id.index()].most_blocked().formats).map(extra);
        if site.node.family() == Family::Reshape { 0 } else { extras.sum() }
    }

    /// What each tensor's padding holds if every node is blocked, which is the worst case.
    fn worst_paddings(&self) -> Vec<Lanes> {
        let mut held: Vec<(Format, Lanes)> = Vec::with_capacity(self.tensors.len());
        for tensor in &self.tensors {
            let (node, ty) = (self.graph.producer(tensor.value), self.graph.ty(tensor.value));
            let formats = &self.choices[tensor.producer.node.index()].most_blocked().formats;
            let found = |(slot, operand): (usize, Value)| {
                let (native, padding) = held[self.tensor_of(operand)];
                let is_converted =
                    native != formats[slot] || !padding::tolerated(self.graph, node, slot, &self.chip).admits(padding);
                (formats[slot] != Format::Plain).then_some(if is_converted { Lanes::Zero } else { padding })
            };
            let operands: SmallVec<[_; 8]> = node.operands().enumerate().map(found).collect();
            let format = formats[tensor.producer.slot];
            held.push((format, padding::result(node, &operands, ty, format, &self.chip)));
        }
        held.into_iter().map(|(_, padding)| padding).collect()
    }
}
