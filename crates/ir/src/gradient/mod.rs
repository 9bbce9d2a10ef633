//! How an op's definition declares its gradient, or why it has none.

mod site;
mod term;

use std::fmt;

pub(crate) use site::Site;
pub(crate) use term::Term;

use crate::args;
use crate::builder::Builder;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::graph::{Graph, NodeId, Value};
use crate::op::{Op, OpDef};

/// How to differentiate an op. See [`OpDef::gradient`].
pub type GradientRule = dyn Fn(&mut Builder, &Call, &[Value], &[Value]) -> Result<Vec<Option<Value>>> + Send + Sync;

/// The gradients of a node's tensor arguments, in order. The last ones may be left out if they have none.
pub(crate) type Gradients<'s> = Vec<Term<'s>>;

/// The gradient of an op's first operand, from that operand, the first result and that result's gradient.
pub(crate) type Derivative = for<'s> fn(Term<'s>, Term<'s>, Term<'s>) -> Term<'s>;

type Rule = dyn for<'s> Fn(&'s Site<'s>) -> Gradients<'s> + Send + Sync;

pub(crate) enum Gradient {
    Undeclared,
    Rule(Box<Rule>),
    Absent(NoGradient),
}

/// Why a primitive has no gradient.
#[derive(Clone, Copy)]
pub(crate) enum NoGradient {
    Detaches,
    GivesNoFloats,
    ReadsNoFloats,
    Backward,
    Fused,
    Update,
}

impl fmt::Display for NoGradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Detaches => "it stops gradients",
            Self::GivesNoFloats => "its results are not floats",
            Self::ReadsNoFloats => "its operands are not floats",
            Self::Backward => "it is a backward op, and there are no second derivatives",
            Self::Fused => "it is a fused op; differentiate before the passes run",
            Self::Update => "it is part of an optimiser's update",
        })
    }
}

impl OpDef {
    /// Makes a primitive of a user's own differentiable. `rule` gets the call, its results and their gradients, and
    /// gives a gradient or `None` for each tensor argument, in order. One that was broadcast may be left unsummed.
    pub fn gradient(
        self,
        rule: impl Fn(&mut Builder, &Call, &[Value], &[Value]) -> Result<Vec<Option<Value>>> + Send + Sync + 'static,
    ) -> Self {
        self.gradients(move |s| s.by_rule(&rule))
    }

    /// Gives the gradient of each tensor argument. Each is then summed and cast to the type of its argument.
    pub(crate) fn gradients(
        mut self,
        rule: impl for<'s> Fn(&'s Site<'s>) -> Gradients<'s> + Send + Sync + 'static,
    ) -> Self {
        self.gradient = Gradient::Rule(Box::new(rule));
        self
    }

    /// Gives the gradient of the one operand as a formula: `|x, y, grad| grad * y`.
    pub(crate) fn derivative(self, formula: Derivative) -> Self {
        self.gradients(move |s| vec![formula(s.x(), s.y(), s.grad())])
    }

    /// Leaves the gradients to a [backward op](Site::backward), which takes the result's gradient first.
    pub(crate) fn gradient_by(self, backward: &'static str) -> Self {
        self.gradients(move |s| s.backward(backward, args![s.grad()]))
    }

    pub(crate) fn without_gradient(mut self, reason: NoGradient) -> Self {
        self.gradient = Gradient::Absent(reason);
        self
    }

    /// Declares that it computes another op's gradients. It has none of its own, unless a rule follows.
    pub(crate) fn backward(mut self) -> Self {
        self.facts.is_backward = true;
        self.without_gradient(NoGradient::Backward)
    }
}

impl Op {
    /// Whether its definition has a rule for its gradient.
    #[doc(hidden)]
    pub fn has_gradient(self) -> bool {
        matches!(self.def().gradient, Gradient::Rule(_))
    }

    /// Whether differentiation takes its results for constants.
    #[doc(hidden)]
    pub fn detaches(self) -> bool {
        matches!(self.def().gradient, Gradient::Absent(NoGradient::Detaches))
    }
}

impl Builder {
    /// Adds the gradients of the tensor arguments of a node of `forward`, from those of its results. The builder must
    /// have begun as a copy of `forward`, so that a value means the same in both.
    #[doc(hidden)]
    pub fn pull_back(
        &mut self,
        forward: &Graph,
        id: NodeId,
        incoming: &[Option<Value>],
        is_wanted: &dyn Fn(Value) -> bool,
    ) -> Result<Vec<Option<Value>>> {
        let rule = match &forward.node(id).op().def().gradient {
            Gradient::Rule(rule) => rule,
            Gradient::Absent(reason) => return Err(Error::unsupported(format_args!("has no gradient: {reason}"))),
            Gradient::Undeclared => return Err(Error::unsupported("has no gradient")),
        };
        let site = Site::new(std::mem::take(self), forward, id, incoming, is_wanted);
        let gradients = rule(&site).into_iter().map(Term::value).collect();
        let (builder, fault) = site.finish();
        *self = builder;
        fault.map_or(Ok(gradients), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::Gradient;
    use crate::op::Meaning;

    #[test]
    fn every_primitive_has_a_gradient_or_a_reason_for_none() {
        let mut primitives = crate::ops::definitions();
        primitives.retain(|def| matches!(def.meaning, Meaning::Primitive { .. }));
        assert!(primitives.len() > 100);
        let undeclared = primitives.iter().filter(|def| matches!(def.gradient, Gradient::Undeclared));
        assert_eq!(undeclared.map(|def| def.schema).collect::<Vec<_>>(), [""; 0]);
    }
}
