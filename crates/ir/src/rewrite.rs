//! Turning one graph into the next.

use std::ops::{Deref, DerefMut};

use crate::builder::Builder;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::{Graph, Node, NodeId, Stage, Value, Values};
use crate::op::Family;
use crate::provenance::Rewrite;
use crate::value_map::ValueMap;

/// Builds a new graph from an old one, node by node. It dereferences to the [`Builder`] of the new one.
///
/// In a pipeline's pass, the origins of the new nodes come to list the old ones that they [replaced](crate::Origin::replaced).
#[derive(Debug)]
pub struct Rewriter<'g> {
    old: &'g Graph,
    builder: Builder,
    replacements: ValueMap<Option<Value>>,
    /// For each new node, the old one that it was made for. Those past the end were made for `adopted`.
    owners: Vec<Option<NodeId>>,
    adopted: Option<NodeId>,
    /// Until a node is replaced, only nodes that nothing needs can be gone.
    has_replaced: bool,
}

impl Graph {
    /// Offers each node but the inputs to `rule`, in order, with its operands already in the new graph. The rule returns
    /// the values that replace the node's results, or `None` to keep the node. What it adds has the node's origin and stage.
    pub fn rewrite<E: From<Error>>(
        &self,
        mut rule: impl FnMut(&mut Rewriter<'_>, NodeId, &Call) -> Result<Option<Values>, E>,
    ) -> Result<Self, E> {
        let mut rewriter = Rewriter::new(self);
        for (id, node) in self.nodes() {
            let call = (node.family() != Family::Input).then(|| rewriter.enter(id));
            match call.map(|call| rule(&mut rewriter, id, &call)).transpose()?.flatten() {
                Some(results) if results.len() == node.types.len() => rewriter.replace(id, results),
                Some(results) => {
                    let fault =
                        format!("has {} results, but a rule replaced it with {}", node.types.len(), results.len());
                    return Err(node.blame(Error::Invalid(fault)).into());
                }
                None => rewriter.keep(id)?,
            }
        }
        Ok(rewriter.finish()?)
    }
}

impl<'g> Rewriter<'g> {
    /// Starts an empty graph. For a pass that drops or reorders nodes; [`Graph::rewrite`] serves the others.
    pub fn new(old: &'g Graph) -> Self {
        // Room to grow costs nothing until it is used, and spares a copy of every node.
        let mut builder = Builder::with_capacity(old.node_count() * 3 / 2);
        builder.inherit_notes(old);
        let (replacements, owners) = (ValueMap::new(old), Vec::with_capacity(old.node_count()));
        Self { old, builder, replacements, owners, adopted: None, has_replaced: false }
    }

    /// The graph being rewritten.
    pub fn old(&self) -> &'g Graph {
        self.old
    }

    /// The new value that stands for an old one. Panics if the old one's node has not been replaced.
    pub fn mapped(&self, old: Value) -> Value {
        self.replacements[old].expect("a pass keeps or replaces a node before those that read it")
    }

    /// Gives the nodes to come the origin and stage of an old node.
    pub fn adopt(&mut self, id: NodeId) {
        self.note_owners();
        self.adopted = Some(id);
        let node = self.old.node(id);
        self.builder.set_origin(node.origin.clone());
        self.builder.set_stage(node.stage);
    }

    /// [Adopts](Self::adopt) an old node, and returns its call with the operands in the new graph.
    pub fn enter(&mut self, id: NodeId) -> Call {
        self.adopt(id);
        self.mapped_call(id)
    }

    fn note_owners(&mut self) {
        self.owners.resize(self.builder.node_count(), self.adopted);
    }

    fn mapped_call(&self, id: NodeId) -> Call {
        let mut call = self.old.node(id).call.clone();
        call.operands_mut().for_each(|operand| *operand = self.mapped(*operand));
        call
    }

    /// Copies an old node as it is.
    pub fn keep(&mut self, id: NodeId) -> Result<()> {
        self.keep_in(id, self.old.node(id).stage)
    }

    /// Copies an old node into another stage.
    pub fn keep_in(&mut self, id: NodeId, stage: Stage) -> Result<()> {
        let (old, call) = (self.old.node(id), self.mapped_call(id));
        let types = if let [only] = &old.types[..] { only.clone().into() } else { old.types.clone() };
        self.note_owners();
        self.owners.push(Some(id));
        let results = self.builder.push_node(Node { call, types, stage, origin: old.origin.clone() });
        self.map(id, results);
        Ok(())
    }

    /// Says which new values stand for the results of an old node.
    pub fn replace(&mut self, id: NodeId, results: Values) {
        self.has_replaced = true;
        self.map(id, results);
    }

    fn map(&mut self, id: NodeId, results: Values) {
        self.old.results(id).zip(&results).for_each(|(old, &new)| self.replacements[old] = Some(new));
    }

    /// The builder, without the old outputs, for a pass that declares others.
    pub fn into_builder(self) -> Builder {
        self.builder
    }

    /// Declares the old outputs, and returns the new graph.
    pub fn finish(self) -> Result<Graph> {
        self.finish_with(|rewriter, position| Ok(rewriter.mapped(rewriter.old.outputs()[position].value)))
    }

    /// Like [`finish`](Self::finish), with `value_of` giving the new value for the output at each position.
    pub fn finish_with(mut self, mut value_of: impl FnMut(&mut Self, usize) -> Result<Value>) -> Result<Graph> {
        for (position, old) in self.old.outputs().iter().enumerate() {
            let mut output = old.clone();
            output.value = value_of(&mut self, position)?;
            output.updates = old.updates.map(|input| self.mapped(input));
            self.builder.set_stage(old.stage);
            self.builder.push_output(output)?;
        }
        self.note_owners();
        let Self { old, builder, replacements, owners, has_replaced, .. } = self;
        let new = builder.finish();
        let Some(pass) = old.running_pass().filter(|_| has_replaced) else { return Ok(new) };
        let origins = Rewrite { old, new: &new, pass, replacements: &replacements, owners: &owners }.changed_origins();
        Ok(new.with_origins(origins))
    }
}

impl Deref for Rewriter<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Rewriter<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
