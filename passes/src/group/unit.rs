//! What becomes one command: a vendor op, or a group.

use std::rc::Rc;

use jumar_codegen::{Plan, Refusal, Region};
use jumar_ir::{Body, Dialect, Graph, NodeId, Value};

use super::flow::Flow;
use crate::cost::Cost;

/// A kernel takes a pointer for each tensor, and holds a tile of each.
pub(super) const MOST_TENSORS: usize = 32;

/// What some nodes read and write together.
#[derive(Clone, Default)]
pub(super) struct Outline {
    /// Those that the results need, in order, with their views and numbers.
    pub nodes: Vec<NodeId>,
    pub operands: Vec<Value>,
    pub results: Vec<Value>,
    /// Each value that the kernel does not read, and the operand of its dtype and size that the commands get instead.
    pub stand_ins: Vec<(Value, Value)>,
}

#[derive(Clone, Default)]
pub(super) struct Unit {
    /// The nodes whose results it gives, in order.
    pub members: Vec<NodeId>,
    /// Other units' nodes that it computes again.
    pub borrowed: Vec<NodeId>,
    pub outline: Outline,
    pub seconds: f64,
    pub is_generated: bool,
    pub compares_tensors: bool,
    pub reduces: bool,
}

impl Outline {
    pub fn new(flow: &Flow<'_>, results: Vec<Value>, holds: impl Fn(NodeId) -> bool) -> Self {
        let (mut nodes, mut pending) = (Vec::new(), Vec::from_iter(results.iter().map(|result| result.node())));
        while let Some(id) = pending.pop() {
            if !nodes.contains(&id) {
                nodes.push(id);
                let is_inside = |&it: &Value| flow.root(it) != it || flow.is_number(it) || holds(it.node());
                pending.extend(flow.graph.node(id).operands().filter(is_inside).map(Value::node));
            }
        }
        nodes.sort_unstable();
        let mut operands = Vec::new();
        for operand in nodes.iter().flat_map(|&id| flow.graph.node(id).operands()) {
            if nodes.binary_search(&operand.node()).is_err() && !operands.contains(&operand) {
                operands.push(operand);
            }
        }
        Self { nodes, operands, results, stand_ins: Vec::new() }
    }

    pub fn body(&self, graph: &Graph) -> jumar_ir::Result<Body> {
        let source = |value| self.stand_ins.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1);
        Body::of_nodes(graph, &self.nodes, (&self.operands, source), &self.results)
    }

    pub fn plan(&self, flow: &Flow<'_>) -> Result<Rc<Plan>, Refusal> {
        let Self { nodes, operands, results, .. } = self;
        if operands.len() + results.len() > MOST_TENSORS {
            return Err(Refusal::Size);
        }
        flow.plans.borrow_mut().of(Region { graph: flow.graph, nodes, operands, results }, &flow.chip)
    }
}

impl Unit {
    /// Some nodes, giving those of their results that are `is_needed`. A single one usually keeps the vendor's kernel.
    pub fn new(
        flow: &Flow<'_>,
        members: Vec<NodeId>,
        borrowed: Vec<NodeId>,
        is_needed: impl Fn(Value) -> bool,
    ) -> Result<Self, Refusal> {
        let (graph, chip) = (flow.graph, &flow.chip);
        let stays = |result: &Value| is_needed(*result) || graph.producer(*result).op().has_effect();
        let results = members.iter().flat_map(|&id| graph.results(id)).filter(stays).collect();
        let outline = Outline::new(flow, results, |id| members.binary_search(&id).is_ok() || borrowed.contains(&id));
        let mut unit = Self { members, borrowed, outline, ..Self::default() };
        if unit.outline.results.is_empty() {
            return Ok(unit);
        }
        let node = graph.node(unit.last());
        if unit.members.len() + unit.borrowed.len() > 1 {
            return unit.outline.plan(flow).map(|plan| unit.generated(flow, &plan));
        }
        unit.seconds = if node.op().dialect() == Dialect::Core { 0.0 } else { Cost::of(graph, node, chip).seconds };
        let own_kernel = flow.may_stand_alone(unit.last()).then(|| unit.outline.plan(flow).ok()).flatten();
        Ok(match own_kernel.filter(|plan| plan.work().total_seconds() < unit.seconds) {
            Some(plan) => unit.generated(flow, &plan),
            None => unit,
        })
    }

    pub fn holds(&self, id: NodeId) -> bool {
        self.members.binary_search(&id).is_ok() || self.borrowed.contains(&id)
    }

    pub fn last(&self) -> NodeId {
        self.members[self.members.len() - 1]
    }

    fn generated(mut self, flow: &Flow<'_>, plan: &Plan) -> Self {
        let Outline { operands, stand_ins, .. } = &mut self.outline;
        let ty = |value: Value| (flow.graph.dtype(value), flow.bytes(value));
        for (_, &unread) in operands.iter().enumerate().filter(|&(at, _)| !plan.reads(at)) {
            let alike = operands.iter().enumerate().find(|&(at, &other)| plan.reads(at) && ty(other) == ty(unread));
            stand_ins.extend(alike.map(|(_, &other)| (unread, other)));
        }
        operands.retain(|operand| stand_ins.iter().all(|pair| pair.0 != *operand));
        let (seconds, compares_tensors) = (plan.work().total_seconds(), plan.compares_tensors());
        Self { seconds, compares_tensors, reduces: plan.reduces(), is_generated: true, ..self }
    }
}
