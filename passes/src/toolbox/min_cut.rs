//! Minimum cuts, by Dinic's algorithm on flat arrays and without recursion.

use std::collections::VecDeque;

/// A capacity that no minimum cut pays, unless every cut does.
pub(crate) const UNCUTTABLE: u64 = 1 << 60;

/// A vertex of a [`Network`].
pub(crate) type Vertex = usize;

const NO_EDGE: usize = usize::MAX;
const UNREACHED: u32 = u32::MAX;

struct Edge {
    to: Vertex,
    room: u64,
    /// The next edge out of the same vertex.
    next: usize,
}

/// Choices between two sides, and what each pair of choices costs.
pub(crate) struct Network {
    first_edge: Vec<usize>,
    /// An edge and its reverse differ only in the lowest bit of their index.
    edges: Vec<Edge>,
    /// What every cut costs at least, as far as is known.
    paid: u64,
}

impl Network {
    pub const SOURCE: Vertex = 0;
    pub const SINK: Vertex = 1;

    pub fn new() -> Self {
        Self { first_edge: vec![NO_EDGE; 2], edges: Vec::new(), paid: 0 }
    }

    pub fn add_vertex(&mut self) -> Vertex {
        self.first_edge.push(NO_EDGE);
        self.first_edge.len() - 1
    }

    /// Charges `cost` if `from` is on the source's side and `to` on the sink's.
    pub fn charge(&mut self, from: Vertex, to: Vertex, cost: u64) {
        if (from, to) == (Self::SOURCE, Self::SINK) {
            self.paid = self.paid.saturating_add(cost);
        } else if from != to && from != Self::SINK && to != Self::SOURCE && cost > 0 {
            for (from, to, room) in [(from, to, cost), (to, from, 0)] {
                self.edges.push(Edge { to, room, next: self.first_edge[from] });
                self.first_edge[from] = self.edges.len() - 1;
            }
        }
    }

    /// Charges `cost` once if any of `from` is on the source's side and any of `to` on the sink's.
    pub fn charge_once(&mut self, from: &[Vertex], to: &[Vertex], cost: u64) {
        if cost == 0 {
            return;
        }
        let from = self.any_of(from, Self::SOURCE, |member, hub| (member, hub));
        let to = self.any_of(to, Self::SINK, |member, hub| (hub, member));
        self.charge(from, to, cost);
    }

    /// The cost of the cheapest cut, and for each vertex whether it stays with the source. In a tie it goes with the sink.
    pub fn cut(mut self) -> (u64, Vec<bool>) {
        loop {
            let levels = self.levels();
            if levels[Self::SINK] == UNREACHED {
                return (self.paid, levels.into_iter().map(|level| level != UNREACHED).collect());
            }
            self.saturate(&levels);
        }
    }

    /// A vertex that is on the side of `terminal` whenever one of `members` is.
    fn any_of(&mut self, members: &[Vertex], terminal: Vertex, link: fn(Vertex, Vertex) -> (Vertex, Vertex)) -> Vertex {
        let other_terminal = terminal ^ 1;
        let free = || members.iter().copied().filter(|&member| member != other_terminal);
        match free().next() {
            None => other_terminal,
            Some(_) if members.contains(&terminal) => terminal,
            Some(only) if free().all(|member| member == only) => only,
            Some(_) => {
                let hub = self.add_vertex();
                for (from, to) in free().map(|member| link(member, hub)) {
                    self.charge(from, to, UNCUTTABLE);
                }
                hub
            }
        }
    }

    fn levels(&self) -> Vec<u32> {
        let mut levels = vec![UNREACHED; self.first_edge.len()];
        levels[Self::SOURCE] = 0;
        let mut queue = VecDeque::from([Self::SOURCE]);
        while let Some(vertex) = queue.pop_front() {
            let mut index = self.first_edge[vertex];
            while let Some(edge) = self.edges.get(index) {
                if edge.room > 0 && levels[edge.to] == UNREACHED {
                    levels[edge.to] = levels[vertex] + 1;
                    if edge.to != Self::SINK {
                        queue.push_back(edge.to);
                    }
                }
                index = edge.next;
            }
        }
        levels
    }

    /// Pushes flow along paths that climb one level at each step, until none is left. The last step into the sink may
    /// come from any level, so that parts of the network with paths of different lengths are served in one round.
    fn saturate(&mut self, levels: &[u32]) {
        let mut untried = self.first_edge.clone();
        let mut path: Vec<usize> = Vec::new();
        loop {
            let vertex = path.last().map_or(Self::SOURCE, |&index| self.edges[index].to);
            if vertex == Self::SINK {
                let flow = path.iter().map(|&index| self.edges[index].room).min().unwrap_or(0);
                self.paid = self.paid.saturating_add(flow);
                for &index in &path {
                    self.edges[index].room -= flow;
                    self.edges[index ^ 1].room += flow;
                }
                path.truncate(path.iter().position(|&index| self.edges[index].room == 0).unwrap_or(0));
            } else if let Some(edge) = self.edges.get(untried[vertex]) {
                if edge.room > 0 && (edge.to == Self::SINK || levels[edge.to] == levels[vertex] + 1) {
                    path.push(untried[vertex]);
                } else {
                    untried[vertex] = edge.next;
                }
            } else if let Some(dead_end) = path.pop() {
                untried[self.edges[dead_end ^ 1].to] = self.edges[dead_end].next;
            } else {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const VERTICES: usize = 9;

    proptest! {
        #[test]
        fn the_cut_is_the_cheapest_of_all(charges in vec((vec(0..VERTICES, 1..4), vec(0..VERTICES, 1..4), 0..50u64), 0..24)) {
            let mut network = Network::new();
            for _ in 2..VERTICES {
                network.add_vertex();
            }
            charges.iter().for_each(|(from, to, cost)| network.charge_once(from, to, *cost));
            let cost = |with_source: &dyn Fn(Vertex) -> bool| -> u64 {
                let is_cut = |from: &[Vertex], to: &[Vertex]| from.iter().any(|&v| with_source(v)) && !to.iter().all(|&v| with_source(v));
                charges.iter().filter(|(from, to, _)| is_cut(from, to)).map(|charge| charge.2).sum()
            };
            let cheapest = (0..1 << (VERTICES - 2)).map(|sides: u32| cost(&|vertex| (sides << 2 | 1) >> vertex & 1 == 1)).min();
            let (paid, sides) = network.cut();
            prop_assert_eq!(Some(paid), cheapest);
            prop_assert_eq!(Some(cost(&|vertex| sides[vertex])), cheapest);
        }
    }

    #[test]
    fn a_long_chain_is_cut_at_its_weakest_link() {
        let mut network = Network::new();
        let chain: Vec<_> = [Network::SOURCE].into_iter().chain((0..200_000).map(|_| network.add_vertex())).collect();
        for (link, pair) in chain.windows(2).enumerate() {
            network.charge(pair[0], pair[1], if link == 123_456 { 1 } else { 2 });
        }
        network.charge(chain[chain.len() - 1], Network::SINK, 2);
        assert_eq!(network.cut().1.into_iter().filter(|&side| side).count(), 123_457);
    }
}
