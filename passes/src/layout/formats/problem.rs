//! The choice of formats: each node is fixed in one layout, or chooses between plain and one blocked layout of its own.

use jumar_ir::{Chip, Family, Format, Graph, NodeId, Value};
use smallvec::SmallVec;

use super::layout::{Layout, Site};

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
    pub fn most_blocked(&self) -> &Layout {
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

    /// The format of a port if its node is as blocked as it can be.
    pub fn format_at(&self, port: Port) -> Format {
        self.choices[port.node.index()].most_blocked().formats[port.slot]
    }
}
