//! Orders the nodes so that values live briefly.
//!
//! The order given is kept, stage by stage, with two changes. A node that only prepares what already exists, such as
//! the cast of a weight, waits until something needs it. A node that frees at least what it takes runs as soon as it can,
//! and of several such the one that frees most. Neither change applies to a node with an effect, and no node runs ahead of
//! a foreign one: it may be what a collective is to overlap with.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use jumar_ir::{Dialect, Family, Graph, NodeId, Rewriter, Stage, Target, TensorType, Value, ValueMap};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::Result;
use crate::toolbox::views::Views;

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
        of_stage().for_each(|id| scheduler.consider(id));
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
                || (node.origin.is_recomputed() && !node.op().has_effect())
        };
        waits.push(node.stage < stage || (is_light() && node.operands().all(|operand| waits[operand.node().index()])));
    }
    waits
}

/// A block of memory, by the value that owns it.
#[derive(Default)]
struct Block {
    readers: SmallVec<[NodeId; 2]>,
    /// How many of them have yet to run.
    pending: usize,
    /// Whether the last of them frees it.
    is_temporary: bool,
}

struct Scheduler<'g> {
    graph: &'g Graph,
    views: Views,
    stage: Stage,
    order: Vec<NodeId>,
    done: Vec<bool>,
    blocks: ValueMap<Block>,
    /// For each node, how many of the blocks that it reads are not yet written.
    unwritten: Vec<usize>,
    /// Nodes that write an input in place. Run early, they would overwrite what others have yet to read.
    updaters: FxHashSet<NodeId>,
    /// For a node with an effect, the one that must come before it.
    earlier_effects: FxHashMap<NodeId, NodeId>,
    /// The foreign nodes that have yet to run, last one first.
    foreign: Vec<NodeId>,
    /// Nodes that could run now, each with the bytes that this would gain.
    gainers: BinaryHeap<(u64, Reverse<NodeId>)>,
}

impl<'g> Scheduler<'g> {
    fn new(graph: &'g Graph) -> Self {
        let (views, mut blocks, mut unwritten) = (Views::new(graph), ValueMap::<Block>::new(graph), Vec::new());
        for (id, node) in graph.nodes() {
            let is_temporary = node.family() != Family::Input && node.stage != Stage::Load;
            graph.results(id).for_each(|result| blocks[result].is_temporary = is_temporary);
            let roots = views.roots_read_by(node);
            unwritten.push(roots.len());
            for root in roots {
                blocks[root].readers.push(id);
                blocks[root].pending += 1;
            }
        }
        for output in graph.outputs() {
            blocks[views.root(output.value)].is_temporary = false;
        }
        let updates = graph.outputs().iter().filter(|output| output.updates.is_some());
        let updaters = updates.map(|output| views.root(output.value).node()).collect();
        let mut effects: Vec<_> = graph.nodes().filter(|(_, node)| node.op().has_effect()).map(|(id, _)| id).collect();
        effects.sort_by_key(|&id| graph.node(id).stage);
        let earlier_effects = effects.windows(2).map(|pair| (pair[1], pair[0])).collect();
        let foreign =
            effects.into_iter().rev().filter(|&id| graph.node(id).op().dialect() == Dialect::Foreign).collect();
        let (order, done, gainers) = (Vec::new(), vec![false; graph.node_count()], BinaryHeap::new());
        Self {
            graph,
            views,
            stage: Stage::Load,
            order,
            done,
            blocks,
            unwritten,
            updaters,
            earlier_effects,
            foreign,
            gainers,
        }
    }

    /// Runs `id`, after whatever pays to run now and what it needs.
    fn demand(&mut self, id: NodeId) {
        while let Some((_, Reverse(gainer))) = self.gainers.pop() {
            self.append_with_operands(gainer);
        }
        self.append_with_operands(id);
    }

    fn append_with_operands(&mut self, id: NodeId) {
        let mut pending: SmallVec<[NodeId; 16]> = smallvec![id];
        while let Some(&next) = pending.last() {
            let count = pending.len();
            if !self.done[next.index()] {
                let operands = self.graph.node(next).operands().map(Value::node);
                let needed = self.earlier_effects.get(&next).copied().into_iter().chain(operands);
                pending.extend(needed.filter(|node| !self.done[node.index()]));
            }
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
        self.foreign.pop_if(|next| *next == id);
        let mut affected = SmallVec::<[NodeId; 8]>::new();
        for root in self.views.roots_read_by(self.graph.node(id)) {
            let block = &mut self.blocks[root];
            block.pending -= 1;
            if block.pending == 1 {
                affected.extend(block.readers.iter().copied().find(|reader| !self.done[reader.index()]));
            }
        }
        for &reader in self.graph.results(id).flat_map(|result| &self.blocks[result].readers) {
            self.unwritten[reader.index()] -= 1;
            affected.push(reader);
        }
        affected.into_iter().for_each(|reader| self.consider(reader));
    }

    fn consider(&mut self, id: NodeId) {
        self.gainers.extend(self.gain(id).map(|gain| (gain, Reverse(id))));
    }

    /// The bytes that a node frees beyond those that it takes, if it can run now and frees that many.
    fn gain(&self, id: NodeId) -> Option<u64> {
        let node = self.graph.node(id);
        let follows_foreign = self.foreign.last().is_some_and(|&next| next < id);
        let keeps_its_place = || self.updaters.contains(&id) || node.op().has_effect() || follows_foreign;
        if self.unwritten[id.index()] > 0 || node.stage != self.stage || keeps_its_place() {
            return None;
        }
        let is_freed = |root: &Value| self.blocks[*root].is_temporary && self.blocks[*root].pending == 1;
        let freed = self.views.roots_read_by(node).into_iter().filter(is_freed).map(|root| self.graph.ty(root).bytes());
        freed.sum::<u64>().checked_sub(node.types.iter().map(TensorType::bytes).sum())
    }
}
