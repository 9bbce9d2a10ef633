//! Groups: vendor ops that run as one generated kernel.
//!
//! A group's body is a graph of the commands that it stands for. That is its meaning, and what runs where no kernel can.

use std::hash::{Hash, Hasher};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use crate::arg::{Arg, Args};
use crate::builder::Builder;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::{Graph, InputKind, Node, NodeId, Output, Stage, Value, Values};
use crate::op::{Dialect, Family, Meaning, Op, OpDef};
use crate::origin::Origin;
use crate::types::{TensorType, Types};
use crate::{check, verify};

pub(crate) fn definition() -> OpDef {
    OpDef::new("group(Tensor[] operands, Body body)", Meaning::Group)
}

/// The commands of a group. Its inputs are the group's operands, and its outputs the group's results.
///
/// Two are equal if they differ only in names.
#[derive(Debug, Clone)]
pub struct Body(Arc<(Graph, u64)>, ResultOrigins);

/// Only on their way to the group's own origin, since equal bodies are shared.
type ResultOrigins = Option<Arc<[Origin]>>;

impl Body {
    /// A body of vendor ops and views, all in the forward stage.
    pub fn new(graph: Graph) -> Result<Self> {
        let mut hasher = FxHasher::default();
        for (_, node) in graph.nodes() {
            let is_command = matches!(node.op().dialect(), Dialect::Core | Dialect::Ascend) && !node.op().has_effect();
            check!(is_command, "body", "may hold only CANN operators without a side effect, not {}", node.op());
            let is_plain = node.stage == Stage::Forward && node.input_kind().is_none_or(|kind| kind == InputKind::Data);
            check!(is_plain, "body", "may have no stages, and no other inputs than `input`");
            (&node.call, &node.types).hash(&mut hasher);
        }
        let is_as_made = |output: &Output| {
            (output.updates, output.stage, output.format) == (None, Stage::Forward, graph.ty(output.value).format)
        };
        check!(!graph.outputs().is_empty(), "body", "must have an output");
        check!(graph.outputs().iter().all(is_as_made), "body", "must give its outputs as they are made");
        Ok(Self(Arc::new((graph, hasher.finish())), None))
    }

    /// A copy of some `nodes` of `graph`, in order, which read one another and `operands`. It has none of their names,
    /// and a group among them gives its commands.
    ///
    /// `source` gives the operand whose bytes stand for any other value from outside.
    pub fn of_nodes(
        graph: &Graph,
        nodes: &[NodeId],
        (operands, source): (&[Value], impl Fn(Value) -> Value),
        results: &[Value],
    ) -> Result<Self> {
        let (mut b, mut copies) = (Builder::with_capacity(nodes.len() + operands.len()), FxHashMap::default());
        for (position, &operand) in operands.iter().enumerate() {
            copies.insert(operand, b.input(&format!("in{position}"), InputKind::Data, graph.ty(operand).clone())?);
        }
        let origin = Origin::new("v");
        b.set_origin(origin.clone());
        for &id in nodes {
            let mut node = Node { stage: Stage::Forward, origin: origin.clone(), ..graph.node(id).clone() };
            for operand in node.call.operands_mut() {
                *operand = match copies.get(operand) {
                    Some(&copy) => copy,
                    None => b.reinterpret(copies[&source(*operand)], 0, graph.ty(*operand).clone())?,
                };
            }
            copies.extend(graph.results(id).zip(b.push_node(node)));
        }
        for (position, &result) in results.iter().enumerate() {
            b.push_output(Output::new(format!("out{position}"), copies[&result]).in_format(graph.ty(result).format))?;
        }
        let origins = results.iter().map(|&result| graph.producer(result).result_origin(result.position()).clone());
        Ok(Self(Self::new(b.finish().ungrouped()?)?.0, Some(origins.collect())))
    }

    /// Its commands.
    pub fn graph(&self) -> &Graph {
        &self.0.0
    }

    /// The op type of each.
    pub fn op_types(&self) -> impl Iterator<Item = &'static str> {
        let ops = self.graph().nodes().map(|(_, node)| node.op());
        ops.filter(|op| op.dialect() == Dialect::Ascend).map(Op::op_type)
    }

    fn result_types(&self) -> Types {
        self.graph().outputs().iter().map(|output| self.graph().ty(output.value).clone()).collect()
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        fn parts(body: &Body) -> (impl Iterator<Item = (&Call, &Types)>, impl Iterator<Item = Value>) {
            let graph = body.graph();
            (graph.nodes().map(|(_, node)| (&node.call, &node.types)), graph.outputs().iter().map(|it| it.value))
        }
        let (own, others) = (parts(self), parts(other));
        Arc::ptr_eq(&self.0, &other.0) || (self.0.1 == other.0.1 && own.0.eq(others.0) && own.1.eq(others.1))
    }
}

impl Eq for Body {}

// It never changes. Without these, an `Arg` would lose both through the ops that a body refers to.
impl UnwindSafe for Body {}
impl RefUnwindSafe for Body {}

impl Hash for Body {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.1.hash(state);
    }
}

impl Call {
    /// The body of a group.
    #[doc(hidden)]
    pub fn body(&self) -> Option<&Body> {
        let args = (self.op().dialect() == Dialect::Generated).then(|| self.known_args())?;
        args.into_iter().find_map(|(_, arg)| if let Arg::Body(body) = arg { Some(body) } else { None })
    }
}

impl Builder {
    /// Adds a group.
    #[doc(hidden)]
    pub fn group(&mut self, operands: &[Value], mut body: Body) -> Result<Values> {
        let (types, origins) = (body.result_types(), body.1.take());
        let call = Call::new(Op::find("group")?, Args::new(vec![operands.into(), Arg::Body(body)], Vec::new()))?;
        let outer = self.origin().clone();
        origins.into_iter().for_each(|origins| self.set_origin(outer.with_results(origins)));
        let results = self.emit(call, types);
        self.set_origin(outer);
        results
    }
}

impl Graph {
    /// The same graph with the commands of each group in its place.
    #[doc(hidden)]
    pub fn ungrouped(&self) -> Result<Self> {
        if self.nodes().all(|(_, node)| node.body().is_none()) {
            return Ok(self.clone());
        }
        self.rewrite::<Error>(|b, _, call| {
            let Some(body) = call.body().map(Body::graph) else { return Ok(None) };
            let mut copies: FxHashMap<_, _> = body.inputs().iter().copied().zip(call.operands()).collect();
            for (id, node) in body.nodes().filter(|(_, node)| node.family() != Family::Input) {
                let mut call = node.call.clone();
                call.operands_mut().for_each(|operand| *operand = copies[operand]);
                copies.extend(body.results(id).zip(b.emit(call, node.types.clone())?));
            }
            Ok(Some(body.outputs().iter().map(|output| copies[&output.value]).collect()))
        })
    }
}

/// Checks that a group has the types of its body's inputs and outputs.
pub(crate) fn check_types(graph: &Graph, call: &Call, types: &[TensorType]) -> Result<()> {
    let body = call.body().ok_or_else(|| Error::argument("body", "is missing"))?;
    let wanted = || body.graph().inputs().iter().map(|&input| body.graph().ty(input));
    let fits = call.operands().map(|operand| graph.ty(operand)).eq(wanted());
    check!(fits, "operands", "must be [{}]", Vec::from_iter(wanted().map(TensorType::to_string)).join(", "));
    verify::same_types(types, &body.result_types())
}
