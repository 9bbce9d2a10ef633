//! Works out, from the graphs before and after a rewrite, where each removed node went. Passes need not say.
//!
//! An old node survives if the new graph needs a node that was made for it. Any other that the old graph needed has
//! heirs: the survivor that gives its value now, or else the heirs of its readers. The heirs' origins record it.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::graph::{Graph, Node, NodeId, Value};
use crate::op::{Dialect, Family};
use crate::origin::{Origin, Removal, Replaced};
use crate::value_map::ValueMap;

/// A value with many readers, such as a mask, is recorded in only this many of them. That keeps the work linear.
const MOST_HEIRS: usize = 4;

/// One finished rewrite.
pub(crate) struct Rewrite<'a> {
    pub old: &'a Graph,
    pub new: &'a Graph,
    pub pass: &'static str,
    pub replacements: &'a ValueMap<Option<Value>>,
    /// For each new node, the old one that it was made for.
    pub owners: &'a [Option<NodeId>],
}

/// Where a removed node went.
#[derive(Default)]
struct Fate {
    heirs: SmallVec<[(NodeId, Removal); 2]>,
    /// Whether the pass has said so, by replacing its results with those of a new node.
    is_stated: bool,
}

impl Rewrite<'_> {
    /// The new nodes whose origins change, with those origins.
    pub fn changed_origins(&self) -> Vec<(NodeId, Origin)> {
        let is_needed = needed_nodes(self.new);
        let needed = || self.new.nodes().map(|(id, _)| id).filter(|id| is_needed[id.index()]);
        let owned = || needed().filter_map(|id| Some((self.owners[id.index()]?, id)));
        let mut survives = vec![false; self.old.node_count()];
        owned().for_each(|(owner, _)| survives[owner.index()] = true);
        if !survives.contains(&false) {
            return Vec::new();
        }
        let fates = self.fates(&survives, &is_needed);
        let is_notable = self.notable(&fates, needed());

        let mut estates: FxHashMap<NodeId, Estate> = FxHashMap::default();
        for ((id, fate), is_notable) in fates.iter().zip(is_notable).rev() {
            for &(heir, removal) in &fate.heirs {
                estates.entry(heir).or_default().removed.push(Removed { id: *id, removal, is_notable });
            }
        }
        for (owner, id) in owned() {
            estates.get_mut(&owner).into_iter().for_each(|estate| estate.nodes.push(id));
        }
        estates.into_iter().flat_map(|(heir, estate)| self.settle(heir, &estate)).collect()
    }

    /// The removed nodes, the last one first.
    fn fates(&self, survives: &[bool], is_needed: &[bool]) -> Vec<(NodeId, Fate)> {
        let was_needed = needed_nodes(self.old);
        let (mut fates, mut places) = (Vec::<(NodeId, Fate)>::new(), vec![0u32; self.old.node_count()]);
        for (id, _) in self.old.nodes().rev().filter(|(id, _)| was_needed[id.index()] && !survives[id.index()]) {
            let fate = self.stated_fate(id, is_needed).unwrap_or_else(|| {
                let readers = self.old.results(id).flat_map(|result| self.old.users(result));
                let mut heirs = SmallVec::<[_; 2]>::new();
                for reader in readers.filter(|reader| was_needed[reader.index()]) {
                    if survives[reader.index()] {
                        heirs.push((reader, Removal::Fused));
                    } else {
                        heirs.extend_from_slice(&fates[places[reader.index()] as usize].1.heirs);
                    }
                }
                heirs.sort_by_key(|&(heir, _)| heir);
                heirs.dedup_by_key(|&mut (heir, _)| heir);
                heirs.truncate(MOST_HEIRS);
                Fate { heirs, is_stated: false }
            });
            places[id.index()] = fates.len() as u32;
            fates.push((id, fate));
        }
        fates
    }

    /// The fate of a node whose value the new graph still has.
    fn stated_fate(&self, id: NodeId, is_needed: &[bool]) -> Option<Fate> {
        let replacements = |id: NodeId| self.old.results(id).filter_map(|result| self.replacements[result]);
        let value = replacements(id).find(|value| is_needed[value.node().index()])?;
        let heir = self.owners[value.node().index()]?;
        let was_there = heir < id && replacements(heir).any(|known| known == value);
        let operands = |id: NodeId| self.old.node(id).operands().map(|operand| self.replacements[operand]);
        let is_twin = || self.old.node(heir).op() == self.old.node(id).op() && operands(heir).eq(operands(id));
        let removal = match was_there {
            false => Removal::Fused,
            true if is_twin() => Removal::Duplicate,
            true => Removal::Bypassed,
        };
        Some(Fate { heirs: smallvec![(heir, removal)], is_stated: !was_there })
    }

    /// For each removed node, whether its going is worth recording. It is not if it was only a helper, such as a
    /// conversion or a constant, of a node that lives on.
    fn notable(&self, fates: &[(NodeId, Fate)], needed: impl Iterator<Item = NodeId>) -> Vec<bool> {
        let identity = |id: NodeId| self.old.node(id).origin.identity();
        let mut lost = FxHashSet::from_iter(fates.iter().filter(|it| !it.1.is_stated).map(|it| identity(it.0)));
        let stated = fates.iter().filter(|it| it.1.is_stated).map(|it| identity(it.0));
        for (facts, history) in needed.map(|id| self.new.node(id).origin.identity()).chain(stated) {
            lost.remove(&(facts, history));
            lost.remove(&(facts, 0));
        }
        fates.iter().map(|(id, fate)| fate.is_stated || lost.contains(&identity(*id))).collect()
    }

    /// The origins of the nodes that were made for `heir`.
    ///
    /// A pass builds a pattern's replacement under the name of the pattern's last node. A new node with the op of another
    /// node of the pattern is really that one, and gets its name and line back.
    fn settle(&self, heir: NodeId, estate: &Estate) -> Vec<(NodeId, Origin)> {
        let last = self.old.node(heir);
        let may_name = |node: &Node| {
            computes(node) && node.op() != last.op() && node.origin.is_recomputed() == last.origin.is_recomputed()
        };
        let fused = estate.removed.iter().filter(|it| it.removal == Removal::Fused && may_name(self.old.node(it.id)));
        let by_op: FxHashMap<&str, NodeId> = fused.map(|it| (self.old.node(it.id).op().name(), it.id)).collect();
        let namesake = |id: NodeId| by_op.get(self.new.node(id).op().name()).copied();
        let namesakes = FxHashSet::from_iter(estate.nodes.iter().filter_map(|&id| namesake(id)));
        let keeps_a_node = estate.nodes.iter().any(|&id| computes(self.new.node(id)) && namesake(id).is_none());

        let record =
            |id: NodeId, removal| Replaced { origin: self.old.node(id).origin.clone(), pass: self.pass, removal };
        let listed = estate.removed.iter().filter(|it| it.is_notable && !namesakes.contains(&it.id));
        let last_too = (!namesakes.is_empty() && !keeps_a_node).then(|| record(heir, Removal::Fused));
        let replaced: Arc<[_]> = listed.map(|it| record(it.id, it.removal)).chain(last_too).collect();
        if replaced.is_empty() && namesakes.is_empty() {
            return Vec::new();
        }
        // Nodes that shared an origin still do.
        let mut settled = FxHashMap::default();
        let origin = |id: NodeId| {
            let own = namesake(id).map_or(&self.new.node(id).origin, |old| &self.old.node(old).origin);
            (id, settled.entry(own.identity()).or_insert_with(|| own.replacing(replaced.clone(), &last.origin)).clone())
        };
        estate.nodes.iter().copied().map(origin).collect()
    }
}

/// What one old node inherits, in the order of execution, and the new nodes that were made for it.
#[derive(Default)]
struct Estate {
    removed: Vec<Removed>,
    nodes: SmallVec<[NodeId; 2]>,
}

struct Removed {
    id: NodeId,
    removal: Removal,
    is_notable: bool,
}

/// Whether it is an op of the user's that does more than hold or rearrange a tensor.
fn computes(node: &Node) -> bool {
    use Family::*;
    node.op().dialect() == Dialect::Aten
        && !matches!(node.family(), Reshape | Permute | Broadcast | Cast | Fill | Slice)
}

/// For each node, whether it is an input or has an effect, or such a node or an output depends on it.
fn needed_nodes(graph: &Graph) -> Vec<bool> {
    let mut is_needed = vec![false; graph.node_count()];
    for value in graph.outputs().iter().map(|output| &output.value).chain(graph.inputs()) {
        is_needed[value.node().index()] = true;
    }
    for (id, node) in graph.nodes().rev() {
        if is_needed[id.index()] || node.op().has_effect() {
            is_needed[id.index()] = true;
            node.operands().for_each(|operand| is_needed[operand.node().index()] = true);
        }
    }
    is_needed
}
