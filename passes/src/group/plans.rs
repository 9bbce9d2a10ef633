//! Plans each distinct outline once, since a model repeats its layers.

use std::rc::Rc;

use jumar_codegen::{Plan, Refusal, Region};
use jumar_ir::{Call, Chip, Graph, NodeId, TensorType, Value};
use rustc_hash::FxHashMap;

/// A node without the identity of its operands: its call, and the types of its operands and its results.
type Form = (Call, Vec<TensorType>);

#[derive(Default)]
pub(super) struct Plans {
    forms: FxHashMap<Form, usize>,
    form_of: FxHashMap<NodeId, usize>,
    known: FxHashMap<Vec<usize>, Result<Rc<Plan>, Refusal>>,
}

impl Plans {
    pub fn of(&mut self, region: Region<'_>, chip: &Chip) -> Result<Rc<Plan>, Refusal> {
        let Region { graph, nodes, operands, results } = region;
        let place = |value: Value| match nodes.binary_search(&value.node()) {
            Ok(at) => [at + 1, value.position()],
            Err(_) => [0, operands.iter().position(|&operand| operand == value).unwrap_or(operands.len())],
        };
        let mut key = vec![nodes.len()];
        for &id in nodes {
            key.push(self.form(graph, id));
            key.extend(graph.node(id).operands().flat_map(place));
        }
        key.extend(results.iter().copied().flat_map(place));
        self.known.entry(key).or_insert_with(|| Plan::new(region, chip).map(Rc::new)).clone()
    }

    fn form(&mut self, graph: &Graph, id: NodeId) -> usize {
        *self.form_of.entry(id).or_insert_with(|| {
            let (node, count) = (graph.node(id), self.forms.len());
            let types = node.operands().map(|operand| graph.ty(operand)).chain(&node.types).cloned().collect();
            let (mut call, first) = (node.call.clone(), graph.nodes().next().map_or(id, |(first, _)| first));
            call.operands_mut().for_each(|operand| *operand = first.result(0));
            *self.forms.entry((call, types)).or_insert(count)
        })
    }
}
