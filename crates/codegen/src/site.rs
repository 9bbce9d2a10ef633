//! One command, as its formula sees it.

use std::cell::RefCell;
use std::ops::Deref;

use jumar_ir::handles::core;
use jumar_ir::{Arg, Call, DType, Graph, Node, NodeId, Scalar, Shape, TensorType, Value, shape};
use smallvec::SmallVec;

use crate::axes::{Axis, AxisList};
use crate::expr::{Binary, Expr, Exprs};
use crate::nest::Buffer;
use crate::pieces::{Piece, Pieces};
use crate::refusal::{Refusal, Result};
use crate::term::Term;
use crate::trace::{Reduction, Tensor, Trace, Walk, computed};

/// It dereferences to the command's [`Node`]. Inputs are known by their positions in its prototype.
pub(crate) struct Site<'t> {
    graph: &'t Graph,
    id: NodeId,
    trace: &'t RefCell<Trace>,
    exprs: &'t RefCell<Exprs>,
}

/// The elements that a command runs over: those of one of its tensors, with the padding.
pub(crate) struct Space<'t> {
    site: &'t Site<'t>,
    ty: &'t TensorType,
    stored: AxisList,
    /// What each logical axis is made of.
    logical: Vec<AxisList>,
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
        self.over(&self.types[0])
    }

    pub fn over_input(&'t self, position: usize) -> Result<Space<'t>> {
        self.over(self.input_type(position)?)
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
        let space = self.over_result()?;
        let old = self.trace.borrow_mut().read(counter, self.graph.ty(counter), &mut self.exprs.borrow_mut())?;
        let element = self.term(Expr::Count(old.element, step as i32)).id;
        self.trace.borrow_mut().define(self.id.result(0), Tensor { element, axes: space.stored });
        Ok(())
    }

    fn over(&'t self, ty: &'t TensorType) -> Result<Space<'t>> {
        if ty.numel() == 0 {
            return Err(Refusal::Type);
        }
        let stored = self.trace.borrow_mut().fresh(ty);
        self.trace.borrow_mut().spaces.push(stored.clone());
        Ok(Space { site: self, ty, logical: logical(ty, &stored), stored })
    }

    fn value(&self, position: usize) -> Result<Value> {
        self.args().nth(position).and_then(|arg| arg.as_value()).ok_or(Refusal::Op)
    }

    fn term(&self, expr: Expr) -> Term<'t> {
        Term { exprs: self.exprs, id: self.exprs.borrow_mut().add(expr) }
    }

    /// The element of `value`, and what each of its logical axes is made of.
    fn read(&self, value: Value) -> Result<(Term<'t>, Vec<AxisList>)> {
        let ty = self.graph.ty(value);
        let tensor = self.trace.borrow_mut().read(value, ty, &mut self.exprs.borrow_mut())?;
        Ok((self.term(Expr::Widen(tensor.element)), logical(ty, &tensor.axes)))
    }

    fn unify(&self, left: &[Axis], right: &[Axis]) -> Result<()> {
        self.trace.borrow_mut().axes.unify(left, right)
    }

    fn define(&self, position: usize, term: Term<'_>, axes: AxisList) -> Result<()> {
        let element = term.with(Expr::Narrow(term.id, computed(self.types[position].dtype)?)).id;
        self.trace.borrow_mut().define(self.id.result(position), Tensor { element, axes });
        Ok(())
    }
}

impl<'t> Space<'t> {
    pub fn rank(&self) -> usize {
        self.ty.rank()
    }

    /// The same for what changes only along `axes`, as the result of a reduction along the others does.
    pub fn only(&self, axes: &[i64]) -> Self {
        Self { stored: self.made_of(axes), logical: self.logical.clone(), ..*self }
    }

    /// All its axes but `axes`.
    pub fn others(&self, axes: &[i64]) -> Shape {
        (0..self.rank() as i64).filter(|axis| !axes.contains(axis)).collect()
    }

    /// The axes that a list names, in order. An empty list names all.
    pub fn named(&self, axes: &[i64]) -> Result<Shape> {
        let axes = shape::wrap_axes("dim", axes, self.rank()).map_err(|_| Refusal::Op)?;
        Ok((0..self.rank() as i64).filter(|axis| axes.is_empty() || axes.contains(axis)).collect())
    }

    /// How many real elements lie along `axes`.
    pub fn count(&self, axes: &[i64]) -> f64 {
        shape::numel(&shape::permuted(&self.ty.shape, axes)) as f64
    }

    /// The first `N` inputs, each broadcast.
    pub fn inputs<const N: usize>(&self) -> Result<[Term<'t>; N]> {
        let terms: SmallVec<[_; 4]> = (0..N).map(|position| self.input(position)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|position| terms[position]))
    }

    /// An input, broadcast.
    pub fn input(&self, position: usize) -> Result<Term<'t>> {
        match self.site.args().nth(position) {
            Some(Arg::Value(value)) => self.broadcast(value),
            Some(Arg::Literal(host)) if host.ty().numel() == 1 => {
                computed(host.ty().dtype)?;
                Ok(self.site.number(host.elements().next().ok_or(Refusal::Type)?.as_f64()))
            }
            _ => Err(Refusal::Op),
        }
    }

    pub fn broadcast(&self, value: Value) -> Result<Term<'t>> {
        let ty = self.site.graph.ty(value);
        computed(ty.dtype)?;
        let (term, own) = self.site.read(value)?;
        let skipped = self.rank().checked_sub(ty.rank()).ok_or(Refusal::Shapes)?;
        for (axis, own) in own.iter().enumerate() {
            let is_repeated = ty.shape[axis] != self.ty.shape[skipped + axis];
            let whole = if is_repeated { &[][..] } else { &self.logical[skipped + axis] };
            let is_one = self.site.trace.borrow().axes.volume(own) == 1;
            // One element beside padding lanes would be repeated into them, where a conversion leaves zeros.
            if !(is_one && self.site.family() == jumar_ir::Family::Elementwise) {
                self.site.unify(own, whole)?;
            }
        }
        Ok(term)
    }

    /// A value of the same rank, laid end to end along each axis.
    pub fn repeated(&self, value: Value) -> Result<Term<'t>> {
        let (term, own) = self.unpadded(value)?;
        for (own, whole) in own.iter().zip(&self.logical) {
            let axes = &mut self.site.trace.borrow_mut().axes;
            let times = axes.add(axes.volume(whole) / axes.volume(own));
            axes.unify(&[&[times], &own[..]].concat(), whole)?;
        }
        Ok(term)
    }

    /// A value whose size differs along `axes`, with the outermost part of its own for each of them.
    pub fn beside(&self, value: Value, axes: &[i64]) -> Result<(Term<'t>, AxisList)> {
        let (term, own) = self.unpadded(value)?;
        for (axis, (own, whole)) in (0..).zip(own.iter().zip(&self.logical)) {
            let free = usize::from(axes.contains(&axis));
            self.site.unify(&own[free..], &whole[free..])?;
        }
        Ok((term, axes.iter().map(|&axis| own[axis as usize][0]).collect()))
    }

    /// The outermost part of an axis, which counts its blocks if it has any.
    pub fn outermost(&self, axis: i64) -> Axis {
        self.logical[axis as usize][0]
    }

    /// A number of elements along an axis, as steps along its outermost part.
    pub fn in_blocks(&self, axis: i64, elements: i64) -> Result<i64> {
        let block = self.site.trace.borrow().axes.volume(&self.logical[axis as usize][1..]);
        if elements % block == 0 { Ok(elements / block) } else { Err(Refusal::Padding) }
    }

    /// The value that `list` makes, cut along `axes`. A kernel has at most one.
    pub fn pieced(&self, axes: &[i64], list: Vec<Piece>) -> Result<Term<'t>> {
        let (mut trace, mut both_sides) = (self.site.trace.borrow_mut(), self.stored.clone());
        for path in list.iter().flat_map(|piece| &piece.taps).flat_map(|tap| &tap.paths) {
            both_sides.extend((!both_sides.contains(&path.axis)).then_some(path.axis));
        }
        trace.spaces.push(both_sides);
        let earlier = trace.pieces.replace(Pieces { axes: axes.iter().map(|&it| self.outermost(it)).collect(), list });
        earlier.map_or(Ok(self.site.term(Expr::Pieced)), |_| Err(Refusal::Shapes))
    }

    /// An input whose elements lie along `axes`, in whatever shape.
    pub fn along(&self, position: usize, axes: &[i64]) -> Result<Term<'t>> {
        computed(self.site.input_type(position)?.dtype)?;
        self.integers_along(position, axes)
    }

    /// Like [`along`](Self::along), for any dtype. Integers are exact up to 2^24.
    pub fn integers_along(&self, position: usize, axes: &[i64]) -> Result<Term<'t>> {
        let (term, own) = self.site.read(self.site.value(position)?)?;
        self.site.unify(&flat(&own), &self.made_of(axes))?;
        Ok(term)
    }

    /// An input that has a bit for each stored element, the lowest first. It is not zero where the bit is set.
    pub fn bits(&self, position: usize) -> Result<Term<'t>> {
        let operand = self.site.trace.borrow().operand_position(self.site.value(position)?).ok_or(Refusal::Layout)?;
        Ok(self.load(Buffer::Operand(operand), DType::U1, &self.stored))
    }

    /// The index along an axis.
    pub fn position(&self, axis: i64) -> Term<'t> {
        self.load(Buffer::Position, DType::I32, &self.made_of(&[axis]))
    }

    pub fn reduce(&self, op: Binary, term: Term<'t>, axes: &[i64]) -> Result<Term<'t>> {
        let (over, trace) = (self.made_of(axes), &mut *self.site.trace.borrow_mut());
        if trace.axes.volume(&over) as f64 != self.count(axes) {
            return Err(Refusal::Padding);
        } else if self.count(axes) == 1.0 {
            return Ok(term);
        }
        trace.reductions.push(Reduction { over, within: self.stored.clone() });
        Ok(term.with(Expr::Reduce(op, term.id, trace.reductions.len() - 1)))
    }

    pub fn sum(&self, term: Term<'t>, axes: &[i64]) -> Result<Term<'t>> {
        self.reduce(Binary::Add, term, axes)
    }

    pub fn mean(&self, term: Term<'t>, axes: &[i64]) -> Result<Term<'t>> {
        Ok(self.sum(term, axes)? / self.site.argument(self.count(axes)))
    }

    /// Defines a result of the space's own shape.
    pub fn give(&self, position: usize, term: Term<'t>) -> Result<()> {
        let ty = &self.site.types[position];
        if (&ty.shape, ty.format) == (&self.ty.shape, self.ty.format) {
            return self.site.define(position, term, self.stored.clone());
        }
        self.give_along(position, term, &self.others(&[]))
    }

    /// Defines a result whose elements lie along `axes`, in whatever shape.
    pub fn give_along(&self, position: usize, term: Term<'t>, axes: &[i64]) -> Result<()> {
        let ty = &self.site.types[position];
        let stored = self.site.trace.borrow_mut().fresh(ty);
        self.site.unify(&flat(&logical(ty, &stored)), &self.made_of(axes))?;
        self.site.define(position, term, stored)
    }

    /// Defines the first result as 32-bit words, each list of them from its offset on. No other command can read it.
    pub fn give_words(&self, words: &[(i64, Term<'t>)], strides: &[i64]) {
        let store = |&(offset, word): &(i64, Term<'t>)| {
            let strides = self.stored.iter().copied().zip(strides.iter().copied()).collect();
            (
                Walk { buffer: Buffer::Position, dtype: DType::I32, offset, strides },
                word.with(Expr::Narrow(word.id, DType::I32)).id,
            )
        };
        self.site.trace.borrow_mut().define_words(self.site.id.result(0), words.iter().map(store).collect());
    }

    fn unpadded(&self, value: Value) -> Result<(Term<'t>, Vec<AxisList>)> {
        let ty = self.site.graph.ty(value);
        computed(ty.dtype)?;
        match ty.numel() {
            0 => Err(Refusal::Type),
            _ if ty.is_padded() || self.ty.is_padded() => Err(Refusal::Padding),
            _ if (ty.rank(), ty.format) != (self.rank(), self.ty.format) => Err(Refusal::Shapes),
            _ => self.site.read(value),
        }
    }

    fn made_of(&self, axes: &[i64]) -> AxisList {
        axes.iter().flat_map(|&axis| self.logical[axis as usize].iter().copied()).collect()
    }

    fn load(&self, buffer: Buffer, dtype: DType, axes: &[Axis]) -> Term<'t> {
        let trace = &mut *self.site.trace.borrow_mut();
        let element = trace.load(trace.dense(buffer, dtype, axes), &mut self.site.exprs.borrow_mut());
        self.site.term(Expr::Widen(element))
    }
}

/// Sorts the axes of a tensor's storage by the logical axes that they make up. A block's number is always stored first.
fn logical(ty: &TensorType, stored: &[Axis]) -> Vec<AxisList> {
    let mut logical = vec![AxisList::new(); ty.rank()];
    ty.storage_loops().iter().zip(stored).for_each(|(each, &axis)| logical[each.axis].push(axis));
    logical
}

fn flat(logical: &[AxisList]) -> AxisList {
    logical.iter().flatten().copied().collect()
}
