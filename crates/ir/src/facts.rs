//! What a definition declares for passes and front ends to ask, beside its [`Family`](crate::Family). An op that declares
//! nothing is treated with the most care.

use crate::builder::Builder;
use crate::call::Call;
use crate::error::Result;
use crate::graph::{Graph, Value};
use crate::op::{Family, Op, OpDef};

/// The dtypes in which mixed precision gives an op its operands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Autocast {
    /// Float32 operands are narrowed.
    Narrow,
    /// It takes its operands as they come, and promotes them if they differ.
    Follow,
    /// It takes its first operand as it comes, and the others as stated. Its kernel accumulates in float32, if at all.
    FollowFirst,
    /// The dtypes that the graph stated. Elementwise ops whose range or slope is too great for 16 bits ask for this, as
    /// in PyTorch.
    #[default]
    AsStated,
}

/// What an op does with an infinite element, such as an attention mask holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnInfinity {
    /// It picks among its operands' elements, or changes their signs, and so rounds nothing.
    Picks,
    /// It carries the infinity through arithmetic that rounds.
    Computes,
    /// Its result depends on which elements are infinite, but does not carry them on.
    Reads,
}

/// Which interface an op takes on a chip that has both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preference {
    /// aclop, which spares it conversions or passes over memory.
    Aclop,
    /// aclop if it exchanges feature maps with an op that takes aclop, so that those may stay blocked. Otherwise aclnn.
    Neighbours,
    /// aclnn, which compiles nothing.
    Aclnn,
}

/// An operand at some finite values of which an op is infinite or undefined.
#[derive(Debug, Clone, Copy)]
pub struct Pole {
    /// The parameter's name.
    pub operand: &'static str,
    /// A value at which the op is finite.
    pub harmless: f64,
}

/// An operand of which an op drops some elements, whatever they hold.
#[derive(Clone, Copy)]
pub struct MaskedOperand {
    /// The parameter's name.
    pub name: &'static str,
    /// Builds the bools that are true where the call drops it.
    pub dropped: fn(&mut Builder, &Call) -> Result<Value>,
}

/// Whether a fact holds for one call of the op.
type Condition = fn(&Call) -> bool;

#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) is_backward: bool,
    autocast: Autocast,
    commutes: Option<Condition>,
    rounds_once: Option<Condition>,
    pole: Option<(Pole, Condition)>,
    masked_operands: Vec<MaskedOperand>,
    on_infinity: Option<OnInfinity>,
    prefers_number: bool,
    scales: bool,
    is_norm: bool,
    gives_accumulator: bool,
    preference: Option<fn(&Graph, &Call) -> Preference>,
}

/// Each of these is explained where it is asked for, below.
impl OpDef {
    fn declare(mut self, fact: impl FnOnce(&mut Facts)) -> Self {
        fact(&mut self.facts);
        self
    }

    pub(crate) fn autocast(self, class: Autocast) -> Self {
        self.declare(|facts| facts.autocast = class)
    }

    pub(crate) fn commutes(self) -> Self {
        self.commutes_if(|_| true)
    }

    pub(crate) fn commutes_if(self, condition: Condition) -> Self {
        self.declare(|facts| facts.commutes = Some(condition))
    }

    pub(crate) fn rounds_once(self) -> Self {
        self.rounds_once_if(|_| true)
    }

    pub(crate) fn rounds_once_if(self, condition: Condition) -> Self {
        self.declare(|facts| facts.rounds_once = Some(condition))
    }

    pub(crate) fn pole(self, operand: &'static str, harmless: f64) -> Self {
        self.pole_if(operand, harmless, |_| true)
    }

    pub(crate) fn pole_if(self, operand: &'static str, harmless: f64, condition: Condition) -> Self {
        self.declare(|facts| facts.pole = Some((Pole { operand, harmless }, condition)))
    }

    pub(crate) fn masks(self, name: &'static str, dropped: fn(&mut Builder, &Call) -> Result<Value>) -> Self {
        self.declare(|facts| facts.masked_operands.push(MaskedOperand { name, dropped }))
    }

    pub(crate) fn on_infinity(self, role: OnInfinity) -> Self {
        self.declare(|facts| facts.on_infinity = Some(role))
    }

    pub(crate) fn prefers_number(self) -> Self {
        self.declare(|facts| facts.prefers_number = true)
    }

    pub(crate) fn scales(self) -> Self {
        self.declare(|facts| facts.scales = true)
    }

    pub(crate) fn prefers(self, preference: fn(&Graph, &Call) -> Preference) -> Self {
        self.declare(|facts| facts.preference = Some(preference))
    }

    pub(crate) fn prefers_aclop(self) -> Self {
        self.prefers(|_, _| Preference::Aclop)
    }

    pub(crate) fn follows_neighbours(self) -> Self {
        self.prefers(|_, _| Preference::Neighbours)
    }

    pub(crate) fn norm(self) -> Self {
        self.declare(|facts| facts.is_norm = true)
    }

    pub(crate) fn gives_accumulator(self) -> Self {
        self.declare(|facts| facts.gives_accumulator = true)
    }
}

#[doc(hidden)]
impl Op {
    /// Whether it computes another op's gradients.
    pub fn is_backward(self) -> bool {
        self.def().facts.is_backward
    }

    /// How mixed precision treats it.
    pub fn autocast(self) -> Autocast {
        self.def().facts.autocast
    }

    /// The operands of which it drops some elements.
    pub fn masked_operands(self) -> &'static [MaskedOperand] {
        &self.def().facts.masked_operands
    }

    /// What it does with an infinite element, where its family does not say.
    pub fn on_infinity(self) -> Option<OnInfinity> {
        self.def().facts.on_infinity
    }

    /// Whether a number as `other` is cheaper than a tensor that is filled with it.
    pub(crate) fn prefers_number(self) -> bool {
        self.def().facts.prefers_number
    }

    /// Whether it scales by a number at full precision. PyTorch's other ops round one to the tensor's dtype.
    pub fn scales(self) -> bool {
        self.def().facts.scales
    }

    /// Whether it normalises the axes of `input` that its `weight` has, or is the gradient of an op that does.
    pub fn is_norm(self) -> bool {
        self.def().facts.is_norm
    }

    /// Whether it gives a parameter's gradient in float32 whatever its operands are, which ATen's op then narrows.
    pub fn gives_accumulator(self) -> bool {
        self.def().facts.gives_accumulator
    }
}

#[doc(hidden)]
impl Call {
    /// Whether its first two arguments may trade places.
    pub fn commutes(&self) -> bool {
        self.op().def().facts.commutes.is_some_and(|holds| holds(self))
    }

    /// Whether its 16-bit kernel rounds only once, and so gives the float32 result, narrowed.
    pub fn rounds_once(&self) -> bool {
        self.op().def().facts.rounds_once.is_some_and(|holds| holds(self))
    }

    /// Which interface it takes on a chip that has both. Its operands are values of `graph`.
    pub fn preference(&self, graph: &Graph) -> Preference {
        use Family::{Broadcast, Cast, Concat, Elementwise, Reduce, Reshape, Slice};
        match (self.op().def().facts.preference, self.op().family()) {
            (Some(declared), _) => declared(graph, self),
            (None, Broadcast | Cast | Concat | Elementwise | Reduce | Reshape | Slice) => Preference::Neighbours,
            _ => Preference::Aclnn,
        }
    }

    /// The tensor operand at which it has a pole.
    pub fn pole(&self) -> Option<Pole> {
        let (pole, holds) = self.op().def().facts.pole?;
        (self.arg(pole.operand).as_value().is_some() && holds(self)).then_some(pole)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Dialect, Op};

    #[test]
    fn the_operands_that_facts_name_are_tensor_parameters() {
        for op in Op::all() {
            let pole = op.def().facts.pole.map(|(pole, _)| pole.operand);
            for name in op.masked_operands().iter().map(|masked| masked.name).chain(pole) {
                assert!(op.params().iter().any(|param| param.is_tensor() && param.name == name), "{op}: {name}");
            }
        }
    }

    /// Nothing else reads a name, so this catches a definition that forgets to declare it.
    #[test]
    fn an_op_that_is_named_as_a_backward_op_is_declared_one() {
        for op in Op::all().into_iter().filter(|op| op.dialect() == Dialect::Aten) {
            let is_named_so = ["backward", "_grad"].iter().any(|word| op.name().contains(word));
            assert_eq!(op.is_backward(), is_named_so, "{op}");
        }
    }
}
