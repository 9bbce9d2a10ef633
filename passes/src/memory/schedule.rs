//! Orders the nodes so that values live briefly.
//!
//! The order given is kept, stage by stage, with two changes. A node that only prepares what already exists, such as
//! the cast of a weight, waits until something needs it. A node that frees at least what it takes runs as soon as it can.

use jumar_ir::{Family, Graph, NodeId, Rewriter, Stage, Target, TensorType, Value};
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::Views;
use crate::Result;
use crate::value_map::ValueMap;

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

/// A set of nodes that is only ever asked for its last one, so that the exclusive or of their positions is enough.
#[derive(Default, Clone, Copy)]
struct Pending {
    count: u32,
    positions: u32,
}

struct Scheduler<'g> {
    graph: &'g Graph,
    views: Views,
    stage: Stage,
    ids: Vec<NodeId>,
    order: Vec<NodeId>,
    done: Vec<bool>,
    /// The nodes that have yet to read each block of memory that can be freed.
    readers: ValueMap<Pending>,
    /// Nodes that write an input in place. Run early, they would overwrite what others have yet to read.
    updaters: FxHashSet<NodeId>,
    candidates: Vec<NodeId>,
}

impl<'g> Scheduler<'g> {
    fn new(graph: &'g Graph) -> Self {
        let views = Views::new(graph);
        let mut readers = ValueMap::<Pending>::new(graph);
        for (id, node) in graph.nodes() {
            for root in views.roots_read_by(node) {
                let producer = graph.producer(root);
                if producer.family() != Family::Input && producer.stage != Stage::Load {
                    readers[root].count += 1;
                    readers[root].positions ^= id.index() as u32;
                }
            }
        }
        let updates = graph.outputs().iter().filter(|output| output.updates.is_some());
        let updaters = updates.map(|output| views.root(output.value).node()).collect();
        for output in graph.outputs() {
            readers[views.root(output.value)] = Pending::default();
        }
        let done = vec![false; graph.node_count()];
        let ids = graph.nodes().map(|(id, _)| id).collect();
        Self {
            graph,
            views,
            stage: Stage::Load,
            ids,
            order: Vec::new(),
            done,
            readers,
            updaters,
            candidates: Vec::new(),
        }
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
        let mut pending: SmallVec<[NodeId; 16]> = smallvec![id];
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
        let read = self.views.roots_read_by(self.graph.node(id));
        for &root in &read {
            let Pending { count, positions } = &mut self.readers[root];
            if *count > 0 {
                (*count, *positions) = (*count - 1, *positions ^ id.index() as u32);
            }
        }
        let pending = read.into_iter().chain(self.graph.results(id)).map(|root| self.readers[root]);
        self.candidates
            .extend(pending.filter(|pending| pending.count == 1).map(|last| self.ids[last.positions as usize]));
    }

    fn pays_now(&self, id: NodeId) -> bool {
        let node = self.graph.node(id);
        let roots = self.views.roots_read_by(node);
        if node.stage != self.stage
            || self.updaters.contains(&id)
            || roots.iter().any(|root| !self.done[root.node().index()])
        {
            return false;
        }
        let freed = roots.iter().filter(|&&root| self.readers[root].count == 1);
        freed.map(|&root| self.graph.ty(root).bytes()).sum::<u64>() >= node.types.iter().map(TensorType::bytes).sum()
    }
}
