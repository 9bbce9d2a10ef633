//! One command, as its formula sees it.

use std::cell::RefCell;
use std::ops::Deref;

use jumar_ir::handles::core;
use jumar_ir::{Arg, Call, DType, Graph, Node, NodeId, Scalar, Shape, TensorType, Value};

use crate::axes::{Axis, AxisList};
use crate::expr::{Expr, Exprs};
use crate::refusal::{Refusal, Result};
use crate::space::Space;
use crate::term::Term;
use crate::trace::{Tensor, Trace, computed};

/// It dereferences to the command's [`Node`]. Inputs are known by their positions in its prototype.
pub(crate) struct Site<'t> {
    graph: &'t Graph,
    pub id: NodeId,
    pub trace: &'t RefCell<Trace>,
    pub exprs: &'t RefCell<Exprs>,
}

impl Deref for Site<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.graph.node(self.id)
    }
}

impl<'t> Site<'t> {
    pub fn new(graph: &'t Graph, id: NodeId, trace: &'t RefCell<Trace>, exprs: &'t RefCell<Exprs>) -> Self {
        Self { graph, id, trace, exprs }
    }

    /// The space of its first result.
    pub fn over_result(&'t self) -> Result<Space<'t>> {
        Space::new(self, &self.types[0])
    }

    pub fn over_input(&'t self, position: usize) -> Result<Space<'t>> {
        Space::new(self, self.input_type(position)?)
    }

    pub fn input_type(&self, position: usize) -> Result<&'t TensorType> {
        Ok(self.graph.ty(self.value(position)?))
    }

    pub fn type_of(&self, value: Value) -> &'t TensorType {
        self.graph.ty(value)
    }

    pub fn float_or(&self, name: &str, default: f64) -> f64 {
        self.optional(name, Call::float).unwrap_or(default)
    }

    /// The integers of an attribute or of an input on the host.
    pub fn list(&self, name: &str) -> Result<Shape> {
        matches!(self.arg(name), Arg::Ints(_) | Arg::Literal(_)).then(|| self.ints(name)).ok_or(Refusal::Op)
    }

    pub fn number(&self, value: f64) -> Term<'t> {
        self.term(Expr::number(value))
    }

    /// A number that changes with the batch or the sequence, and so must stay out of the kernel's text.
    pub fn argument(&self, value: f64) -> Term<'t> {
        let arguments = &mut self.trace.borrow_mut().arguments;
        let position = arguments.iter().position(|&known| known == value as f32).unwrap_or(arguments.len());
        arguments.extend((position == arguments.len()).then_some(value as f32));
        self.term(Expr::Argument(position))
    }

    /// Defines its result as one int64 plus a constant, as a batch norm counts its batches.
    pub fn count(&'t self) -> Result<()> {
        let (counter, step) = (self.value(0)?, self.graph.producer(self.value(1)?));
        let step = step.view(core::Constant).and_then(|constant| constant.value().elements().next());
        let step = step.map(Scalar::as_f64).filter(|&step| f64::from(step as i32) == step).ok_or(Refusal::Type)?;
        if (self.types[0].numel(), self.graph.dtype(counter)) != (1, DType::I64) {
            return Err(Refusal::Type);
        }
        self.over_result()?;
        let old = self.trace.borrow_mut().read(counter, self.graph.ty(counter), &mut self.exprs.borrow_mut())?;
        let element = self.term(Expr::Count(old.element, step as i32)).id;
        self.trace.borrow_mut().define(self.id.result(0), Tensor { element, ..old });
        Ok(())
    }

    pub fn value(&self, position: usize) -> Result<Value> {
        self.args().nth(position).and_then(|arg| arg.as_value()).ok_or(Refusal::Op)
    }

    pub fn term(&self, expr: Expr) -> Term<'t> {
        Term { exprs: self.exprs, id: self.exprs.borrow_mut().add(expr) }
    }

    pub fn unify(&self, left: &[Axis], right: &[Axis]) -> Result<()> {
        self.trace.borrow_mut().axes.unify(left, right)
    }

    pub fn define(&self, position: usize, term: Term<'_>, axes: AxisList) -> Result<()> {
        let element = term.with(Expr::Narrow(term.id, computed(self.types[position].dtype)?)).id;
        self.trace.borrow_mut().define(self.id.result(position), Tensor { element, axes });
        Ok(())
    }
}
