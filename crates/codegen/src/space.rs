//! The elements that a command runs over, along which its formula reads, reduces and gives values.

use jumar_ir::{Arg, DType, Shape, TensorType, Value, shape};
use smallvec::SmallVec;

use crate::axes::{Axis, AxisList};
use crate::expr::{Binary, Expr};
use crate::nest::Buffer;
use crate::pieces::{Piece, Pieces};
use crate::refusal::{Refusal, Result};
use crate::site::Site;
use crate::term::Term;
use crate::trace::{Reduction, Walk, computed};

/// The elements that a command runs over: those of one of its tensors, with the padding.
pub(crate) struct Space<'t> {
    site: &'t Site<'t>,
    ty: &'t TensorType,
    stored: AxisList,
    /// What each logical axis is made of.
    logical: Vec<AxisList>,
}

impl<'t> Space<'t> {
    pub fn new(site: &'t Site<'t>, ty: &'t TensorType) -> Result<Self> {
        if ty.numel() == 0 {
            return Err(Refusal::Type);
        }
        let stored = site.trace.borrow_mut().fresh(ty);
        site.trace.borrow_mut().spaces.push(stored.clone());
        Ok(Self { site, ty, logical: logical(ty, &stored), stored })
    }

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
        let ty = self.site.type_of(value);
        computed(ty.dtype)?;
        let (term, own) = self.read(value)?;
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
        let (term, own) = self.read(self.site.value(position)?)?;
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

    /// The element of `value`, and what each of its logical axes is made of.
    fn read(&self, value: Value) -> Result<(Term<'t>, Vec<AxisList>)> {
        let ty = self.site.type_of(value);
        let tensor = self.site.trace.borrow_mut().read(value, ty, &mut self.site.exprs.borrow_mut())?;
        Ok((self.site.term(Expr::Widen(tensor.element)), logical(ty, &tensor.axes)))
    }

    fn unpadded(&self, value: Value) -> Result<(Term<'t>, Vec<AxisList>)> {
        let ty = self.site.type_of(value);
        computed(ty.dtype)?;
        match ty.numel() {
            0 => Err(Refusal::Type),
            _ if ty.is_padded() || self.ty.is_padded() => Err(Refusal::Padding),
            _ if (ty.rank(), ty.format) != (self.rank(), self.ty.format) => Err(Refusal::Shapes),
            _ => self.read(value),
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
