//! What a rule sees of one node, and the terms in which it writes its arithmetic.

use std::cell::{OnceCell, RefCell};
use std::ops::{Add, BitAnd, BitOr, Deref, Div, Mul, Neg, Sub};

use jumar_ir::{Arg, Args, Builder, DType, Error, Graph, Node, Result, Scalar, Shape, Value, args};
use rustc_hash::FxHashSet;

use super::{elementwise, layers, structure};

/// The gradients of a node's tensor arguments, in order. The last ones may be left out if they have none.
pub(super) type Gradients<'s> = Vec<Term<'s>>;

/// A node whose results have gradients. It dereferences to that node.
pub(super) struct Site<'s> {
    builder: &'s RefCell<Builder>,
    pub forward: &'s Graph,
    node: &'s Node,
    results: &'s [Value],
    incoming: &'s [Option<Value>],
    active: &'s FxHashSet<Value>,
    /// Keeping the first fault here spares every formula its question marks.
    fault: OnceCell<Error>,
}

impl<'s> Site<'s> {
    pub fn new(
        builder: &'s RefCell<Builder>,
        forward: &'s Graph,
        results: &'s [Value],
        incoming: &'s [Option<Value>],
        active: &'s FxHashSet<Value>,
    ) -> Self {
        Self { builder, forward, node: forward.producer(results[0]), results, incoming, active, fault: OnceCell::new() }
    }

    /// Applies the op's own rule, or the table's.
    pub fn differentiate(&self) -> Result<Vec<Option<Value>>> {
        let gradients = if let Some(rule) = self.op().gradient_rule() {
            let incoming: Vec<_> = (0..self.results.len()).flat_map(|at| self.gradient(at).value()).collect();
            rule(&mut self.builder.borrow_mut(), self.node, self.results, &incoming)?
        } else {
            let terms = elementwise::rule(self).or_else(|| structure::rule(self)).or_else(|| layers::rule(self));
            let terms =
                terms.ok_or_else(|| self.fault.get().cloned().unwrap_or(Error::unsupported("has no gradient")))?;
            terms.iter().map(|term| term.value()).collect()
        };
        self.fault.get().map_or(Ok(gradients), |fault| Err(fault.clone()))
    }

    /// The first operand, the first result and that result's gradient: the `x`, `y` and `grad` of most rules.
    pub fn usual(&self) -> (Term<'_>, Term<'_>, Term<'_>) {
        (self.lift(self.operand()), self.result(0), self.gradient(0))
    }

    /// An argument that is a tensor, a number or none.
    pub fn term(&self, name: &str) -> Term<'_> {
        self.lift(self.arg(name))
    }

    pub fn lift(&self, arg: impl Into<Arg>) -> Term<'_> {
        let arg = match arg.into() {
            Arg::Value(value) => Leaf::Tensor(value),
            Arg::Scalar(number) => Leaf::Number(number),
            _ => Leaf::None,
        };
        Term { site: self, arg }
    }

    pub fn none(&self) -> Term<'_> {
        self.lift(Arg::None)
    }

    pub fn result(&self, position: usize) -> Term<'_> {
        self.lift(self.results[position])
    }

    /// The gradient of a result: zeros if nothing gave it one.
    pub fn gradient(&self, position: usize) -> Term<'_> {
        self.incoming[position].map_or_else(|| self.result(position).zeros(), |gradient| self.lift(gradient))
    }

    /// The one node that reads the first result, and that node's own, if nothing else gives it a gradient.
    pub fn only_reader(&self) -> Option<(&Node, Term<'_>)> {
        let mut readers = self.forward.users(self.results[0]);
        let reader = readers.next().filter(|_| readers.next().is_none())?;
        let is_output = self.forward.outputs().iter().any(|output| output.value == self.results[0]);
        (!is_output).then(|| (self.forward.node(reader), self.lift(reader.result(0))))
    }

    /// For each named argument, whether its gradient is needed: the `output_mask` of a backward op.
    pub fn wanted(&self, names: &[&str]) -> Arg {
        let is_wanted = |name: &&str| self.arg(name).values().any(|value| self.active.contains(&value));
        names.iter().map(is_wanted).collect::<Vec<_>>()[..].into()
    }

    /// Adds an op and gives its first result.
    pub fn call(&self, op: &str, args: Args) -> Term<'_> {
        self.call_many(op, args).first().copied().unwrap_or(self.result(0))
    }

    /// Adds an op. After a fault it gives no results.
    pub fn call_many(&self, op: &str, args: Args) -> Gradients<'_> {
        let results = self.builder.borrow_mut().call(op, args);
        let results = results.map_err(|fault| self.fault.set(fault)).unwrap_or_default();
        results.into_iter().map(|result| self.lift(result)).collect()
    }

    /// Adds a backward op. A parameter that `args` leaves out gets the forward op's argument of the same name.
    pub fn backward(&self, op: &str, mut args: Args) -> Gradients<'_> {
        let params = jumar_ir::Op::find(op).map_or(&[][..], |op| op.params());
        for param in params.iter().skip(args.positional.len()) {
            let is_shared = self.op().params().iter().any(|own| own.name == param.name);
            if is_shared && args.named.iter().all(|(name, _)| name != param.name) {
                args.named.push((param.name.into(), self.arg(param.name).clone()));
            }
        }
        self.call_many(op, args)
    }
}

impl Deref for Site<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

#[derive(Clone, Copy)]
enum Leaf {
    None,
    Tensor(Value),
    Number(Scalar),
}

/// A tensor, a number or nothing, with operators that add ops to the graph.
#[derive(Clone, Copy)]
pub(super) struct Term<'s> {
    site: &'s Site<'s>,
    arg: Leaf,
}

impl From<Term<'_>> for Arg {
    fn from(term: Term<'_>) -> Self {
        match term.arg {
            Leaf::None => Self::None,
            Leaf::Tensor(value) => value.into(),
            Leaf::Number(number) => number.into(),
        }
    }
}

impl Term<'_> {
    pub fn value(self) -> Option<Value> {
        if let Leaf::Tensor(value) = self.arg { Some(value) } else { None }
    }

    pub fn shape(self) -> Shape {
        self.value().map(|value| self.site.builder.borrow().shape(value)).unwrap_or_default()
    }

    pub fn dtype(self) -> DType {
        self.value().map_or(DType::F32, |value| self.site.builder.borrow().dtype(value))
    }

    pub fn number(self) -> Option<f64> {
        if let Leaf::Number(number) = self.arg { Some(number.as_f64()) } else { None }
    }

    /// An ATen op of this term alone: `x.apply("cos")`.
    pub fn apply(self, op: &str) -> Self {
        self.site.call(&format!("aten.{op}"), args![self])
    }

    /// An ATen op of this term and one more argument: `x.with("ge", 0)`.
    pub fn with(self, op: &str, other: impl Into<Arg>) -> Self {
        self.site.call(&format!("aten.{op}"), args![self, other.into()])
    }

    pub fn square(self) -> Self {
        self * self
    }

    pub fn zeros(self) -> Self {
        self.apply("zeros_like")
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.with("_to_copy", dtype)
    }

    pub fn sum(self, axes: &[i64]) -> Self {
        self.site.call("aten.sum.dim_IntList", args![self, axes, true])
    }

    /// `chosen` where this holds, and `other` elsewhere.
    pub fn select(self, chosen: impl Into<Arg>, other: impl Into<Arg>) -> Self {
        self.site.call("aten.where.Scalar", args![self, chosen.into(), other.into()])
    }

    /// Like a product with a number, but adds no op for 1.
    pub fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:literal),*) => {
        $(impl<T: Into<Arg>> $operator<T> for Term<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with($op, other)
            }
        })*
    };
}

operators!(Add add "add", Sub sub "sub", Mul mul "mul", Div div "div", BitAnd bitand "bitwise_and", BitOr bitor "bitwise_or");

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply("neg")
    }
}
