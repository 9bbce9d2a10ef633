//! The graph.

use std::ops::Deref;
use std::sync::Arc;

use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use smallvec::SmallVec;

use crate::call::Call;
use crate::error::Error;
use crate::op::Family;
use crate::origin::{MissedFusion, Origin};
use crate::types::{DType, Format, TensorType, Types};

/// A node of one graph. Ids rise in the order of execution.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(NodeIndex);

impl NodeId {
    /// Its position in the graph.
    pub fn index(self) -> usize {
        self.0.index()
    }

    /// Its result at `position`.
    pub fn result(self, position: usize) -> Value {
        Value { node: self, position: position as u32 }
    }
}

/// One result of a node: an immutable tensor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value {
    node: NodeId,
    position: u32,
}

impl Value {
    /// The node that gives it.
    pub fn node(self) -> NodeId {
        self.node
    }

    /// Which of that node's results it is.
    pub fn position(self) -> usize {
        self.position as usize
    }
}

/// The results of an op.
pub type Values = SmallVec<[Value; 2]>;

impl From<Value> for Values {
    fn from(value: Value) -> Self {
        smallvec::smallvec![value]
    }
}

/// When a node runs. It may read values of its own stage and of earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
#[non_exhaustive]
pub enum Stage {
    /// Once, when the program is loaded.
    Load,
    /// On each call. A graph that is not cut in two has only this stage.
    #[default]
    Forward,
    /// On each backward call, with what one forward call saved for it.
    Backward,
    /// After the stages before it, with what they saved for it: an optimiser's step. An all-reduce fits before it.
    Update,
}

impl Stage {
    /// Every stage, in order.
    pub const ALL: &[Self] = &[Self::Load, Self::Forward, Self::Backward, Self::Update];

    /// Its label in `.jir` text.
    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Update => "update",
        }
    }
}

/// What an input is to the caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKind {
    /// Data, which the caller keeps unchanged until the last stage has run.
    Data,
    /// Data that may change or go once its own stage has run. The program saves what a later stage needs of it.
    Transient,
    /// A weight. It may change between steps, so nothing derived from it outlives one.
    Parameter,
    /// The `i64[1]` that every random op draws from. The caller gives a new one for each step.
    Seed,
}

impl InputKind {
    const ALL: [Self; 4] = [Self::Data, Self::Transient, Self::Parameter, Self::Seed];

    /// Its op in `.jir` text.
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "input",
            Self::Transient => "transient",
            Self::Parameter => "parameter",
            Self::Seed => "seed",
        }
    }
}

/// An op in a graph. It dereferences to its [`Call`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Node {
    /// The op and its arguments.
    pub call: Call,
    /// The types of its results.
    pub types: Types,
    /// When it runs.
    pub stage: Stage,
    /// Where it came from.
    pub origin: Origin,
}

impl Node {
    /// What passes may assume about its op.
    pub fn family(&self) -> Family {
        self.op().family()
    }

    /// What kind of input it is, if it is one.
    pub fn input_kind(&self) -> Option<InputKind> {
        let is_input = self.family() == Family::Input;
        InputKind::ALL.into_iter().find(|kind| is_input && kind.name() == self.op().name())
    }

    /// Where one of its results came from. That of a group is the origin of the command that gives it.
    #[doc(hidden)]
    pub fn result_origin(&self, position: usize) -> &Origin {
        self.origin.results().get(position).filter(|_| self.body().is_some()).unwrap_or(&self.origin)
    }

    /// Names this node as the one that has the fault.
    pub fn blame(&self, fault: Error) -> Error {
        self.origin.blame(self.op().name(), fault)
    }
}

impl Deref for Node {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

/// A value that the caller gets.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// Its name, unique among the outputs.
    pub name: String,
    /// The value.
    pub value: Value,
    /// The stage that delivers it.
    pub stage: Stage,
    /// The format that the caller wants.
    pub format: Format,
    /// The input whose memory it overwrites, in that input's format.
    pub updates: Option<Value>,
}

impl Output {
    /// A plain output in memory of its own.
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { name: name.into(), value, stage: Stage::Forward, format: Format::Plain, updates: None }
    }

    /// Asks for a blocked format.
    pub fn in_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Makes it the new content of `input`.
    pub fn updating(self, input: Value) -> Self {
        Self { updates: Some(input), ..self }
    }
}

/// Typed ops in the order of execution, and the outputs. `Display` gives its `.jir` text.
#[derive(Debug, Clone, Default)]
pub struct Graph(Arc<Parts>, RunningPass);

/// The name of the pass that has been given the graph. Only within one do rewrites record what they remove.
type RunningPass = Option<&'static str>;

/// Shared between clones, so that a pass with nothing to do returns its graph at no cost.
#[derive(Debug, Clone, Default)]
struct Parts {
    /// An edge runs from a node to each reader, and holds the position of the result that is read.
    dag: DiGraph<Node, u32>,
    inputs: Vec<Value>,
    outputs: Vec<Output>,
    warnings: Vec<String>,
    missed_fusions: Arc<Vec<MissedFusion>>,
}

impl Graph {
    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.0.dag.node_count()
    }

    /// The nodes in the order of execution.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + ExactSizeIterator {
        self.0.dag.node_indices().map(|index| (NodeId(index), &self.0.dag[index]))
    }

    /// One node.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.0.dag[id.0]
    }

    /// The node that gives `value`.
    pub fn producer(&self, value: Value) -> &Node {
        self.node(value.node)
    }

    /// The results of a node.
    pub fn results(&self, id: NodeId) -> impl ExactSizeIterator<Item = Value> + use<> {
        (0..self.node(id).types.len()).map(move |position| id.result(position))
    }

    /// The nodes that read `value`, last one first and once for each reading. Outputs are not among them.
    pub fn users(&self, value: Value) -> impl Iterator<Item = NodeId> {
        let edges = self.0.dag.edges_directed(value.node.0, Direction::Outgoing);
        edges.filter(move |edge| *edge.weight() == value.position).map(|edge| NodeId(edge.target()))
    }

    /// The inputs of every kind, in the order of their declaration, which every pass keeps.
    pub fn inputs(&self) -> &[Value] {
        &self.0.inputs
    }

    /// The outputs.
    pub fn outputs(&self) -> &[Output] {
        &self.0.outputs
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> &TensorType {
        &self.producer(value).types[value.position()]
    }

    /// The logical shape of a value.
    pub fn shape(&self, value: Value) -> crate::Shape {
        crate::Shape::from_slice(&self.ty(value).shape)
    }

    /// The rank of a value.
    pub fn rank(&self, value: Value) -> usize {
        self.ty(value).rank()
    }

    /// The dtype of a value.
    pub fn dtype(&self, value: Value) -> DType {
        self.ty(value).dtype
    }

    /// The same graph with the nodes and outputs of one stage in another. No stage between the two may have any.
    #[doc(hidden)]
    pub fn with_stage_renamed(mut self, from: Stage, to: Stage) -> Self {
        let Parts { dag, outputs, .. } = Arc::make_mut(&mut self.0);
        let of_nodes = dag.node_weights_mut().map(|node| &mut node.stage);
        let stages = of_nodes.chain(outputs.iter_mut().map(|output| &mut output.stage));
        stages.filter(|stage| **stage == from).for_each(|stage| *stage = to);
        self
    }

    pub(crate) fn contains(&self, value: Value) -> bool {
        self.0.dag.node_weight(value.node.0).is_some_and(|node| value.position() < node.types.len())
    }

    pub(crate) fn with_capacity(nodes: usize) -> Self {
        Self(Arc::new(Parts { dag: DiGraph::with_capacity(nodes, 2 * nodes), ..Parts::default() }), None)
    }

    /// The slow paths that the passes so far have had to take, and why.
    #[doc(hidden)]
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    pub(crate) fn push_warning(&mut self, warning: String) {
        Arc::make_mut(&mut self.0).warnings.push(warning);
    }

    /// The fusions that the passes so far have considered and not made, in the order in which they did.
    #[doc(hidden)]
    pub fn missed_fusions(&self) -> &[MissedFusion] {
        &self.0.missed_fusions
    }

    /// The same graph with more [missed fusions](Self::missed_fusions).
    #[doc(hidden)]
    pub fn with_missed_fusions(mut self, missed: Vec<MissedFusion>) -> Self {
        self.push_missed_fusions(missed);
        self
    }

    pub(crate) fn push_missed_fusions(&mut self, missed: impl IntoIterator<Item = MissedFusion>) {
        Arc::make_mut(&mut Arc::make_mut(&mut self.0).missed_fusions).extend(missed);
    }

    /// The same graph, whose rewrites are the work of `pass`.
    #[doc(hidden)]
    pub fn in_pass(self, pass: Option<&'static str>) -> Self {
        Self(self.0, pass)
    }

    pub(crate) fn running_pass(&self) -> RunningPass {
        self.1
    }

    /// The same graph with an origin of its own for each node, which [has its position](Origin::number) and no history.
    #[doc(hidden)]
    pub fn numbered(mut self) -> Self {
        let Parts { dag, missed_fusions, .. } = Arc::make_mut(&mut self.0);
        dag.node_weights_mut().enumerate().for_each(|(number, node)| node.origin = node.origin.numbered(number));
        *missed_fusions = Arc::default();
        self
    }

    /// Takes over what the passes have noted on the graph that this one is to replace.
    pub(crate) fn inherit_notes(&mut self, old: &Self) {
        let parts = Arc::make_mut(&mut self.0);
        (parts.warnings, parts.missed_fusions, self.1) = (old.0.warnings.clone(), old.0.missed_fusions.clone(), old.1);
    }

    pub(crate) fn with_origins(mut self, origins: Vec<(NodeId, Origin)>) -> Self {
        let dag = &mut Arc::make_mut(&mut self.0).dag;
        origins.into_iter().for_each(|(id, origin)| dag[id.0].origin = origin);
        self
    }

    /// Adds a node, in the stage of its latest operand if that is later than its own.
    pub(crate) fn push(&mut self, mut node: Node) -> NodeId {
        let Parts { dag, inputs, .. } = Arc::make_mut(&mut self.0);
        let operands: SmallVec<[Value; 8]> = node.operands().collect();
        node.stage = operands.iter().map(|operand| dag[operand.node.0].stage).fold(node.stage, Stage::max);
        let is_input = node.family() == Family::Input;
        let id = NodeId(dag.add_node(node));
        for operand in &operands {
            dag.add_edge(operand.node.0, id.0, operand.position);
        }
        if is_input {
            inputs.push(id.result(0));
        }
        id
    }

    pub(crate) fn push_output(&mut self, output: Output) {
        Arc::make_mut(&mut self.0).outputs.push(output);
    }
}
