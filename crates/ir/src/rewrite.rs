//! Turning one graph into the next.

use std::ops::{Deref, DerefMut};

use crate::builder::Builder;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::{Graph, NodeId, Stage, Value, Values};
use crate::op::Family;

/// Builds a new graph from an old one, node by node. It dereferences to the [`Builder`] of the new one.
#[derive(Debug)]
pub struct Rewriter<'g> {
    old: &'g Graph,
    builder: Builder,
    replacements: Vec<Values>,
    /// The latest call that was mapped. A pass that looks at a node and then keeps it asks for it twice.
    entered: Option<(NodeId, Call)>,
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
            let call = rewriter.enter(id);
            let replaced = if node.family() == Family::Input { None } else { rule(&mut rewriter, id, &call)? };
            let results = match replaced {
                Some(results) => results,
                None => {
                    rewriter.adopt(id);
                    rewriter.push(call, node.types.clone())?
                }
            };
            rewriter.replace(id, results);
        }
        Ok(rewriter.finish()?)
    }
}

impl<'g> Rewriter<'g> {
    /// Starts an empty graph. For a pass that drops or reorders nodes; [`Graph::rewrite`] serves the others.
    pub fn new(old: &'g Graph) -> Self {
        let count = old.node_count();
        Self { old, builder: Builder::with_capacity(count), replacements: vec![Values::new(); count], entered: None }
    }

    /// The graph being rewritten.
    pub fn old(&self) -> &'g Graph {
        self.old
    }

    /// The new value that stands for an old one. Panics if the old one's node has not been replaced.
    pub fn mapped(&self, old: Value) -> Value {
        self.replacements[old.node().index()][old.position()]
    }

    /// Gives the nodes to come the origin and stage of an old node.
    pub fn adopt(&mut self, id: NodeId) {
        let node = self.old.node(id);
        self.builder.set_origin(node.origin.clone());
        self.builder.set_stage(node.stage);
    }

    /// [Adopts](Self::adopt) an old node, and returns its call with the operands in the new graph.
    pub fn enter(&mut self, id: NodeId) -> Call {
        self.adopt(id);
        if let Some((_, call)) = self.entered.take_if(|(entered, _)| *entered == id) {
            return call;
        }
        let node = self.old.node(id);
        let mut call = node.call.clone();
        if node.operands().any(|operand| self.mapped(operand) != operand) {
            call.operands_mut().for_each(|operand| *operand = self.mapped(*operand));
            self.entered = Some((id, call.clone()));
        }
        call
    }

    /// Copies an old node as it is.
    pub fn keep(&mut self, id: NodeId) -> Result<()> {
        self.keep_in(id, self.old.node(id).stage)
    }

    /// Copies an old node into another stage.
    pub fn keep_in(&mut self, id: NodeId, stage: Stage) -> Result<()> {
        let call = self.enter(id);
        self.builder.set_stage(stage);
        let results = self.builder.push(call, self.old.node(id).types.clone())?;
        self.replace(id, results);
        Ok(())
    }

    /// Says which new values stand for the results of an old node.
    pub fn replace(&mut self, id: NodeId, results: Values) {
        self.replacements[id.index()] = results;
        self.entered = None;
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
            self.builder.output(output)?;
        }
        Ok(self.builder.finish())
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
