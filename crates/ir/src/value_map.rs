//! A fact about every value of a graph, in a flat array, which on a large graph stays in cache where a hash map does not.

use std::ops::{Index, IndexMut};

use crate::graph::{Graph, Value};

/// Indexed by the values of one graph.
#[derive(Debug)]
pub struct ValueMap<T> {
    /// For each node, where its results start in `facts`.
    first_results: Vec<u32>,
    facts: Vec<T>,
}

impl<T: Default> ValueMap<T> {
    /// The default for every value.
    pub fn new(graph: &Graph) -> Self {
        let (mut first_results, mut facts) =
            (Vec::with_capacity(graph.node_count()), Vec::with_capacity(graph.node_count()));
        for (_, node) in graph.nodes() {
            first_results.push(facts.len() as u32);
            facts.extend(node.types.iter().map(|_| T::default()));
        }
        Self { first_results, facts }
    }
}

impl<T> Index<Value> for ValueMap<T> {
    type Output = T;

    fn index(&self, value: Value) -> &T {
        &self.facts[self.first_results[value.node().index()] as usize + value.position()]
    }
}

impl<T> IndexMut<Value> for ValueMap<T> {
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.facts[self.first_results[value.node().index()] as usize + value.position()]
    }
}
