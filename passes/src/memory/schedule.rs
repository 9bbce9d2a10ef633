//! Orders the nodes so that values live briefly.
//!
//! The order given is kept, stage by stage, with two changes. A node that only prepares what already exists, such as
//! the cast of a weight, waits until something needs it. A node that frees at least what it takes runs as soon as it can.

use jumar_ir::{Family, Graph, Node, NodeId, Rewriter, Stage, Target, TensorType, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Views;
use crate::Result;

pub(crate) fn run(graph: &Graph, _: &Target) -> Result<Graph> {
    let mut scheduler = Scheduler::new(graph);
    let mut inputs = graph.inputs().iter().map(|input| input.node());
    for &stage in Stage::ALL {
        scheduler.stage = stage;
        // Inputs keep their order, so those declared before one of this stage come now too.
        let due = inputs.clone().rposition(|input| graph.node(input).stage <= stage).map_or(0, |last| last + 1);
        inputs.by_ref().take(due).for_each(|input| scheduler.append(input));
        let waits = waiting_nodes(graph, stage);
        let of_stage = || graph.nodes().filter(|(_, node)| node.stage == stage).map(|(id, _)| id);
        for id in of_stage().filter(|id| !waits[id.index()]).chain(of_stage()) {
            scheduler.demand(id);
        }
    }
    let mut rewriter = Rewriter::new(graph);
    scheduler.order.into_iter().try_for_each(|id| rewriter.keep(id))?;
    Ok(rewriter.finish()?)
}

/// For each node, whether it reads nothing that `stage` computes, but for the results of other such nodes.
fn waiting_nodes(graph: &Graph, stage: Stage) -> Vec<bool> {
    let mut waits = Vec::with_capacity(graph.node_count());
    for (_, node) in graph.nodes() {
        let is_light = || {
            use Family::*;
            matches!(node.family(), Input | Constant | Cast | Reshape | Permute | Conversion | Fill | Broadcast)
                || node.origin.is_recomputed()
        };
        waits.push(node.stage < stage || (is_light() && node.operands().all(|operand| waits[operand.node().index()])));
    }
    waits
}

struct Scheduler<'g> {
    graph: &'g Graph,
    views: Views,
    stage: Stage,
    order: Vec<NodeId>,
    done: Vec<bool>,
    /// The nodes that have yet to read each block of memory that can be freed.
    readers: FxHashMap<Value, FxHashSet<NodeId>>,
    /// Nodes that write an input in place. Run early, they would overwrite what others have yet to read.
    updaters: FxHashSet<NodeId>,
    candidates: Vec<NodeId>,
}

impl<'g> Scheduler<'g> {
    fn new(graph: &'g Graph) -> Self {
        let views = Views::new(graph);
        let mut readers: FxHashMap<Value, FxHashSet<NodeId>> = FxHashMap::default();
        for (id, node) in graph.nodes().filter(|(_, node)| !Views::is_view(node)) {
            for root in node.operands().map(|operand| views.root(operand)) {
                let producer = graph.producer(root);
                if producer.family() != Family::Input && producer.stage != Stage::Load {
                    readers.entry(root).or_default().insert(id);
                }
            }
        }
        let updates = graph.outputs().iter().filter(|output| output.updates.is_some());
        let updaters = updates.map(|output| views.root(output.value).node()).collect();
        for output in graph.outputs() {
            readers.remove(&views.root(output.value));
        }
        let done = vec![false; graph.node_count()];
        Self { graph, views, stage: Stage::Load, order: Vec::new(), done, readers, updaters, candidates: Vec::new() }
    }

    /// Runs `id`, after what it needs and before what then pays to run.
    fn demand(&mut self, id: NodeId) {
        self.append_with_operands(id);
        while let Some(candidate) = self.candidates.pop() {
            if self.pays_now(candidate) {
                self.append_with_operands(candidate);
            }
        }
    }

    fn append_with_operands(&mut self, id: NodeId) {
        let mut pending = vec![id];
        while let Some(&next) = pending.last() {
            let count = pending.len();
            pending.extend(self.graph.node(next).operands().map(Value::node).filter(|node| !self.done[node.index()]));
            pending[count..].reverse();
            if pending.len() == count {
                pending.pop();
                self.append(next);
            }
        }
    }

    fn append(&mut self, id: NodeId) {
        if std::mem::replace(&mut self.done[id.index()], true) {
            return;
        }
        self.order.push(id);
        let read = self.graph.node(id).operands().map(|operand| self.views.root(operand));
        for root in read.chain(self.graph.results(id)) {
            if let Some(readers) = self.readers.get_mut(&root) {
                readers.remove(&id);
                if readers.len() == 1 {
                    self.candidates.extend(readers.iter());
                }
            }
        }
    }

    fn pays_now(&self, id: NodeId) -> bool {
        let node: &Node = self.graph.node(id);
        let mut roots: SmallVec<[Value; 4]> = node.operands().map(|operand| self.views.root(operand)).collect();
        if node.stage != self.stage
            || self.updaters.contains(&id)
            || roots.iter().any(|root| !self.done[root.node().index()])
        {
            return false;
        }
        roots.sort_unstable();
        roots.dedup();
        let freed = roots.iter().filter(|root| self.readers.get(root).is_some_and(|readers| readers.len() == 1));
        freed.map(|&root| self.graph.ty(root).bytes()).sum::<u64>() >= node.types.iter().map(TensorType::bytes).sum()
    }
}
