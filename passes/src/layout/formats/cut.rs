//! Choosing between plain and blocked for all nodes at once, as a minimum cut.
//!
//! Each choice is a vertex, and the source's side is blocked. A tensor pays for each conversion once, however many nodes
//! read the converted copy.

use jumar_ir::{Chip, Family, Format, NodeId, TensorType, Value};
use smallvec::SmallVec;

use super::lanes::{Lanes, Tolerance};
use super::layout::Site;
use super::padding;
use super::problem::{Port, Problem, Tensor};
use crate::cost::LAUNCH_SECONDS;
use crate::toolbox::constants::constant_nodes;
use crate::toolbox::conversion::is_convertible;
use crate::toolbox::min_cut::{Network, UNCUTTABLE, Vertex};
use crate::toolbox::rearrangement::same_bytes;

const ALWAYS_BLOCKED: Vertex = Network::SOURCE;
const ALWAYS_PLAIN: Vertex = Network::SINK;

/// What it costs to convert a constant, which happens once: next to nothing, yet more than not converting.
const CONSTANT_COST: u64 = 1;
/// The nodes that all the cuts of one graph may visit together.
const NODE_BUDGET: usize = 2048;
/// So many cuts are allowed however large the graph is.
const CUTS_ALWAYS_ALLOWED: usize = 8;

/// What a reader of a tensor, or the caller, wants of it.
struct Demand {
    format: Format,
    /// Decides between `format` and plain.
    vertex: Vertex,
    /// Whether it takes the tensor with no conversion, padding and all, if the producer is as blocked as it can be.
    takes_native: bool,
}

impl Problem<'_> {
    /// For each node, whether its blocked layout is the cheaper.
    ///
    /// A cut cannot see that an op which dirties padding leaves later ones clean if it runs plain. So the cut is
    /// repeated with such ops held plain.
    pub fn solve(&mut self) -> Vec<bool> {
        let (is_constant, paddings) = (constant_nodes(self.graph), self.worst_paddings());
        let mut best = self.cut(&paddings, &is_constant);
        for held_plain in self.subsets_to_try(&self.sources_of_junk(&paddings)) {
            let withdrawn: Vec<_> =
                held_plain.into_iter().map(|node| (node, self.choices[node].blocked.take())).collect();
            best = std::cmp::min_by_key(best, self.cut(&self.worst_paddings(), &is_constant), |(cost, _)| *cost);
            withdrawn.into_iter().for_each(|(node, offer)| self.choices[node].blocked = offer);
        }
        best.1
    }

    /// Every subset of `nodes` but the empty one if the budget allows it, and else only the whole.
    fn subsets_to_try(&self, nodes: &[usize]) -> Vec<Vec<usize>> {
        let allowed_cuts = (NODE_BUDGET / self.choices.len().max(1)).max(CUTS_ALWAYS_ALLOWED);
        if nodes.len() > allowed_cuts.ilog2() as usize {
            return vec![nodes.to_vec()];
        }
        let subset = |bits: u32| (0..nodes.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| nodes[bit]).collect();
        (1..1 << nodes.len()).map(subset).collect()
    }

    /// The nodes that are free to run plain, and that in their blocked layout hand dirty padding to another such node.
    fn sources_of_junk(&self, paddings: &[Lanes]) -> Vec<usize> {
        let is_free = |port: &Port| self.choices[port.node.index()].blocked.is_some();
        let dirty =
            self.tensors.iter().zip(paddings).filter(|(_, lanes)| **lanes != Lanes::Zero).map(|(tensor, _)| tensor);
        let passed_on = dirty.filter(|tensor| is_free(&tensor.producer) && tensor.readers.iter().any(is_free));
        let mut sources: Vec<_> = passed_on.map(|tensor| tensor.producer.node.index()).collect();
        sources.dedup();
        sources
    }

    /// The cheapest choice and its cost, if each tensor's padding holds what `paddings` says.
    fn cut(&self, paddings: &[Lanes], is_constant: &[bool]) -> (u64, Vec<bool>) {
        let mut network = Network::new();
        let vertices = self.add_choices(&mut network);
        for (tensor, &lanes) in self.tensors.iter().zip(paddings) {
            let cost = |format| self.conversion_cost(tensor, format, is_constant[tensor.value.node().index()]);
            let (native, producer) = self.side(tensor.producer, &vertices);
            let demands = self.demands(tensor, lanes, &vertices);
            let native_cost = cost(native);
            charge_unblocking(&mut network, producer, &demands, native_cost);
            charge_blocking(&mut network, producer, &demands, |to| if to == native { native_cost } else { cost(to) });
        }
        let (cost, is_blocked) = network.cut();
        let choices = self.choices.iter().zip(vertices);
        (cost, choices.map(|(choice, vertex)| choice.blocked.is_some() && is_blocked[vertex]).collect())
    }

    /// The vertex that decides for each node, charged with the padding that the node moves if it is blocked.
    fn add_choices(&self, network: &mut Network) -> Vec<Vertex> {
        let mut vertices = vec![ALWAYS_BLOCKED; self.choices.len()];
        for (id, _) in self.graph.nodes().filter(|(id, _)| self.choices[id.index()].blocked.is_some()) {
            let leader = self.choices[id.index()].leader;
            vertices[id.index()] = if leader == id { network.add_vertex() } else { vertices[leader.index()] };
            network.charge(vertices[id.index()], ALWAYS_PLAIN, self.padding_traffic(id));
        }
        vertices
    }

    /// A port's most blocked format, and the vertex that decides between that and plain.
    fn side(&self, port: Port, vertices: &[Vertex]) -> (Format, Vertex) {
        match self.format_at(port) {
            Format::Plain => (Format::Plain, ALWAYS_PLAIN),
            blocked => (blocked, vertices[port.node.index()]),
        }
    }

    fn demands(&self, tensor: &Tensor, lanes: Lanes, vertices: &[Vertex]) -> SmallVec<[Demand; 4]> {
        let native = self.format_at(tensor.producer);
        let of_readers = tensor.readers.iter().map(|&port| {
            let (format, vertex) = self.side(port, vertices);
            Demand { format, vertex, takes_native: format == native && self.accepts(port, lanes) }
        });
        let of_caller = tensor.delivered.iter().map(|&format| {
            let takes_native = format == native && Tolerance::of_output(format).admits(lanes);
            Demand { format, vertex: ALWAYS_BLOCKED, takes_native }
        });
        of_readers.chain(of_caller).collect()
    }

    fn accepts(&self, port: Port, lanes: Lanes) -> bool {
        padding::accepts(self.graph, self.graph.node(port.node), port.slot, lanes, &self.chip)
    }

    fn conversion_cost(&self, tensor: &Tensor, format: Format, is_constant: bool) -> u64 {
        if format == Format::Plain {
            return 0;
        }
        let blocked = self.graph.ty(tensor.value).with_format(format);
        let cost = cost_of_converting(&blocked, &self.chip);
        if is_constant && is_convertible(blocked.dtype) { cost.min(CONSTANT_COST) } else { cost }
    }

    /// The bytes of padding that a node moves in its blocked layout.
    pub fn padding_traffic(&self, id: NodeId) -> u64 {
        let site = Site::new(self.graph, self.graph.node(id));
        if site.node.family() == Family::Reshape {
            return 0;
        }
        let extra =
            |(ty, &format): (&&TensorType, _)| ty.with_format(format).bytes() - ty.with_format(Format::Plain).bytes();
        site.types.iter().zip(&self.choices[id.index()].most_blocked().formats).map(extra).sum()
    }

    /// What each tensor's padding holds if every node is blocked, which is the worst case.
    fn worst_paddings(&self) -> Vec<Lanes> {
        let mut paddings: Vec<Lanes> = Vec::with_capacity(self.tensors.len());
        for tensor in &self.tensors {
            let (node, ty) = (self.graph.producer(tensor.value), self.graph.ty(tensor.value));
            let found = |(slot, operand): (usize, Value)| {
                let (port, source) = (Port { node: tensor.producer.node, slot }, self.tensor_of(operand));
                let (format, lanes) = (self.format_at(port), paddings[source]);
                // A conversion clears the padding.
                let is_unconverted =
                    || format == self.format_at(self.tensors[source].producer) && self.accepts(port, lanes);
                (format != Format::Plain).then(|| if is_unconverted() { lanes } else { Lanes::Zero })
            };
            let operands: SmallVec<[_; 8]> = node.operands().enumerate().map(found).collect();
            paddings.push(padding::result(node, &operands, ty, self.format_at(tensor.producer), &self.chip));
        }
        paddings
    }
}

/// What it costs to convert between `blocked` and plain, in bytes moved. A launch counts as the bytes it could have moved.
pub(super) fn cost_of_converting(blocked: &TensorType, chip: &Chip) -> u64 {
    let plain = blocked.with_format(Format::Plain);
    if same_bytes(blocked, &plain) {
        0
    } else if is_convertible(blocked.dtype) {
        blocked.bytes() + plain.bytes() + (LAUNCH_SECONDS * chip.memory_bandwidth) as u64
    } else {
        UNCUTTABLE
    }
}

/// A blocked tensor is made plain if some demand is plain. One that cannot take it as it is needs the plain copy even
/// when it is blocked itself, since every conversion leads through plain.
fn charge_unblocking(network: &mut Network, producer: Vertex, demands: &[Demand], cost: u64) {
    let decides = |demand: &Demand| if demand.takes_native { demand.vertex } else { ALWAYS_PLAIN };
    network.charge_once(&[producer], &demands.iter().map(decides).collect::<SmallVec<[_; 4]>>(), cost);
}

/// A copy is made in each blocked format that is in demand, unless the producer is blocked and serves all who want it.
fn charge_blocking(network: &mut Network, producer: Vertex, demands: &[Demand], cost: impl Fn(Format) -> u64) {
    for &format in Format::ALL.iter().filter(|&&format| format != Format::Plain) {
        let wanting = || demands.iter().filter(|demand| demand.format == format);
        if wanting().next().is_some() {
            let supplier = if wanting().all(|demand| demand.takes_native) { producer } else { ALWAYS_PLAIN };
            let readers: SmallVec<[_; 4]> = wanting().map(|demand| demand.vertex).collect();
            network.charge_once(&readers, &[supplier], cost(format));
        }
    }
}
