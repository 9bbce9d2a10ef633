//! What a gradient rule sees of one node.

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;

use super::{GradientRule, Gradients, Term};
use crate::{Arg, Args, Builder, Error, Graph, Node, NodeId, Op, Value};

/// A node whose results have gradients. It dereferences to that node.
pub(crate) struct Site<'s> {
    pub(super) builder: RefCell<Builder>,
    pub forward: &'s Graph,
    id: NodeId,
    incoming: &'s [Option<Value>],
    is_wanted: &'s dyn Fn(Value) -> bool,
    /// Keeping the first fault here spares every formula its question marks.
    fault: OnceCell<Error>,
}

impl<'s> Site<'s> {
    pub(super) fn new(
        builder: Builder,
        forward: &'s Graph,
        id: NodeId,
        incoming: &'s [Option<Value>],
        is_wanted: &'s dyn Fn(Value) -> bool,
    ) -> Self {
        Self { builder: RefCell::new(builder), forward, id, incoming, is_wanted, fault: OnceCell::new() }
    }

    /// Gives the builder back, with the rule's first fault.
    pub(super) fn finish(self) -> (Builder, Option<Error>) {
        (self.builder.into_inner(), self.fault.into_inner())
    }

    /// The first operand.
    pub fn x(&self) -> Term<'_> {
        self.lift(self.operand())
    }

    /// The first result.
    pub fn y(&self) -> Term<'_> {
        self.result(0)
    }

    /// The gradient of the first result.
    pub fn grad(&self) -> Term<'_> {
        self.gradient(0)
    }

    /// [`x`](Self::x), [`y`](Self::y) and [`grad`](Self::grad), for a longer rule.
    pub fn usual(&self) -> (Term<'_>, Term<'_>, Term<'_>) {
        (self.x(), self.y(), self.grad())
    }

    /// An argument that is a tensor, a number or none.
    pub fn term(&self, name: &str) -> Term<'_> {
        self.lift(self.arg(name))
    }

    pub fn lift(&self, arg: impl Into<Arg>) -> Term<'_> {
        Term::new(self, arg.into())
    }

    /// What stands for the gradient of an argument that has none.
    pub fn none(&self) -> Term<'_> {
        self.lift(Arg::None)
    }

    pub fn result(&self, position: usize) -> Term<'_> {
        self.lift(self.id.result(position))
    }

    /// The gradient of a result: zeros if nothing gave it one.
    pub fn gradient(&self, position: usize) -> Term<'_> {
        self.incoming[position].map_or_else(|| self.result(position).zeros(), |gradient| self.lift(gradient))
    }

    /// The one node that reads the first result, and that node's own, if nothing else gives it a gradient.
    pub fn only_reader(&self) -> Option<(&Node, Term<'_>)> {
        let mut readers = self.forward.users(self.id.result(0));
        let reader = readers.next().filter(|_| readers.next().is_none())?;
        let is_output = self.forward.outputs().iter().any(|output| output.value == self.id.result(0));
        (!is_output).then(|| (self.forward.node(reader), self.lift(reader.result(0))))
    }

    /// For each named argument, whether its gradient is needed: the `output_mask` of a backward op.
    pub fn wanted(&self, names: &[&str]) -> Arg {
        let is_wanted = |name: &&str| self.arg(name).values().any(self.is_wanted);
        names.iter().map(is_wanted).collect::<Vec<_>>()[..].into()
    }

    /// Adds an op and gives its first result.
    pub fn call(&self, op: &str, args: Args) -> Term<'_> {
        self.call_many(op, args).first().copied().unwrap_or(self.y())
    }

    /// Adds an op. After a fault it gives no results.
    pub fn call_many(&self, op: &str, args: Args) -> Gradients<'_> {
        let results = self.builder.borrow_mut().call(op, args);
        let results = results.map_err(|fault| self.fault.set(fault)).unwrap_or_default();
        results.into_iter().map(|result| self.lift(result)).collect()
    }

    /// Adds a backward op. A parameter that `args` leaves out gets the forward op's argument of the same name.
    pub fn backward(&self, op: &str, mut args: Args) -> Gradients<'_> {
        let params = Op::find(op).map_or(&[][..], |op| op.params());
        for param in params.iter().skip(args.positional.len()) {
            let is_shared = self.op().params().iter().any(|own| own.name == param.name);
            if is_shared && args.named.iter().all(|(name, _)| name != param.name) {
                args.named.push((param.name.into(), self.arg(param.name)));
            }
        }
        self.call_many(op, args)
    }

    /// The first result of a [backward op](Self::backward).
    pub fn backward_first(&self, op: &str, args: Args) -> Term<'_> {
        self.backward(op, args).first().copied().unwrap_or(self.y())
    }

    /// Applies a rule that is written over the builder.
    pub(super) fn by_rule(&self, rule: &GradientRule) -> Gradients<'_> {
        let results: Vec<_> = self.forward.results(self.id).collect();
        let incoming: Vec<_> = (0..results.len()).flat_map(|position| self.gradient(position).value()).collect();
        let gradients = rule(&mut self.builder.borrow_mut(), self, &results, &incoming);
        let gradients = gradients.map_err(|fault| self.fault.set(fault)).unwrap_or_default();
        gradients.into_iter().map(|gradient| self.lift(gradient)).collect()
    }
}

impl Deref for Site<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.forward.node(self.id)
    }
}
