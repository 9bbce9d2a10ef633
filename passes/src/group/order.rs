//! Keeps units in an order of execution while they merge, after Pearce and Kelly's dynamic topological sort.

use jumar_ir::NodeId;
use rustc_hash::FxHashSet;

use super::flow::Flow;
use super::unit::Unit;

/// A search gives up after this many edges, which keeps the pass linear.
const MOST_EDGES: usize = 2048;

/// Each unit is known by its first place. The last is empty, and owns the nodes that are no steps.
pub(super) struct Order<'f> {
    flow: &'f Flow<'f>,
    pub units: Vec<Unit>,
    owners: Vec<usize>,
    places: Vec<usize>,
}

/// The units between two that must come before them, and after them, once they are one.
pub(super) struct Between([Vec<usize>; 2]);

impl<'f> Order<'f> {
    pub fn new(flow: &'f Flow<'f>, mut units: Vec<Unit>) -> Self {
        let mut owners = vec![units.len(); flow.graph.node_count()];
        units.iter().enumerate().for_each(|(at, unit)| unit.members.iter().for_each(|id| owners[id.index()] = at));
        units.push(Unit::default());
        Self { flow, owners, places: (0..units.len()).collect(), units }
    }

    pub fn owner(&self, id: NodeId) -> usize {
        self.owners[id.index()]
    }

    /// `None` if one of the two needs a third that needs the other, or if they are too far apart to tell.
    pub fn between(&self, mut pair: [usize; 2]) -> Option<Between> {
        pair.sort_by_key(|&unit| self.places[unit]);
        let flow = self.flow;
        let before = self.reach([pair[1], pair[0]], |id| flow.sources(id).map(|source| source.node()))?;
        let readers = |id| flow.graph.results(id).flat_map(|result| flow.readers[result].iter().copied());
        Some(Between([before, self.reach(pair, readers)?]))
    }

    pub fn merge(&mut self, pair: [usize; 2], Between([before, after]): Between, merged: Unit) {
        let mut places = Vec::from_iter(before.iter().chain(&pair).chain(&after).map(|&unit| self.places[unit]));
        places.sort_unstable();
        // What comes before may only move back, and what comes after only on.
        places.remove(before.len());
        before.iter().chain(&pair[..1]).chain(&after).zip(places).for_each(|(&unit, place)| self.places[unit] = place);
        merged.members.iter().for_each(|id| self.owners[id.index()] = pair[0]);
        (self.units[pair[0]], self.units[pair[1]]) = (merged, Unit::default());
    }

    /// Puts `merged` in the place of the last of some units, each of which only the next one reads.
    pub fn merge_chain(&mut self, chain: [usize; 3], merged: Unit) {
        merged.members.iter().for_each(|id| self.owners[id.index()] = chain[2]);
        chain.iter().for_each(|&unit| self.units[unit] = Unit::default());
        self.units[chain[2]] = merged;
    }

    pub fn finish(self) -> Vec<Unit> {
        let mut placed = Vec::from_iter(self.places.into_iter().zip(self.units).filter(|it| !it.1.members.is_empty()));
        placed.sort_unstable_by_key(|&(place, _)| place);
        placed.into_iter().map(|(_, unit)| unit).collect()
    }

    /// The units between the two that `next` leads to from the first, in order, unless one of them leads to the second.
    fn reach<I: Iterator<Item = NodeId>>(
        &self,
        [from, to]: [usize; 2],
        next: impl Fn(NodeId) -> I,
    ) -> Option<Vec<usize>> {
        let window = self.places[from].min(self.places[to]) + 1..self.places[from].max(self.places[to]);
        let (mut found, mut pending, mut edges) = (FxHashSet::default(), vec![from], 0);
        while let Some(unit) = pending.pop() {
            for other in self.units[unit].members.iter().flat_map(|&id| next(id)).map(|id| self.owner(id)) {
                edges += 1;
                if edges > MOST_EDGES || (other == to && unit != from) {
                    return None;
                }
                let is_step = !self.units[other].members.is_empty();
                pending
                    .extend((is_step && window.contains(&self.places[other]) && found.insert(other)).then_some(other));
            }
        }
        let mut found = Vec::from_iter(found);
        found.sort_unstable_by_key(|&unit| self.places[unit]);
        Some(found)
    }
}
