//! Ops that read each part of their result from another place, as a pad, a concat or a slice does.
//!
//! Such an op's operands keep axes of their own. Each *piece* of its result then gets a nest, in which those axes follow
//! the result's. What makes the operands, and what goes on with the result, is computed in every piece.

use smallvec::SmallVec;

use crate::axes::{Axis, AxisList};
use crate::expr::{Binary, Expr, Id};
use crate::nest::{Access, Buffer, Loops, Nest};
use crate::refusal::{Refusal, Result};

/// The most expressions of all pieces together, since the vendor's compiler takes long over a long text.
const MOST_EXPRESSIONS: usize = 320;

/// How [`Expr::Pieced`] is made.
pub(crate) struct Pieces {
    /// The axes along which the result is cut.
    pub axes: AxisList,
    pub list: Vec<Piece>,
}

#[derive(Clone)]
pub(crate) struct Piece {
    /// Where it lies along each of the cut axes.
    pub spans: SmallVec<[std::ops::Range<i64>; 2]>,
    /// What it is the sum of.
    pub taps: Vec<Tap>,
}

#[derive(Clone)]
pub(crate) struct Tap {
    pub source: Id,
    pub weight: f64,
    /// One for each of the cut axes.
    pub paths: SmallVec<[Path; 2]>,
}

/// The places along a source's axis that a piece reads, as it goes along its own.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub axis: Axis,
    pub start: i64,
    pub step: i64,
}

/// Cuts a nest that has loops for the axes of both sides.
pub(crate) struct Cutter<'n> {
    pub whole: &'n Nest,
    pub pieces: &'n Pieces,
    /// The loop of an axis, or none if it has one element.
    pub loop_of: &'n dyn Fn(Axis) -> Result<Option<usize>>,
}

impl Cutter<'_> {
    /// A nest for each piece.
    pub fn nests(&self) -> Result<Vec<Nest>> {
        let Self { whole, pieces, .. } = self;
        let cut = self.loops(pieces.axes.iter().copied())?;
        let paths = pieces.list.iter().flat_map(|piece| &piece.taps).flat_map(|tap| &tap.paths);
        let read = self.loops(paths.map(|path| path.axis))? & !cut;
        let crosses_pieces = |over: Loops| over & cut != 0 && pieces.list.len() > 1;
        if whole.reductions.iter().any(|it| it.within & read != 0 || crosses_pieces(it.over)) {
            return Err(Refusal::Reductions);
        }

        let mut nests =
            Vec::from_iter(pieces.list.iter().map(|_| Nest { sizes: whole.sizes.clone(), ..Nest::default() }));
        for (access, id) in &whole.stores {
            let needed = whole.exprs.needed_by([*id], |_| false);
            let is_pieced = needed.iter().zip(&whole.exprs.list).any(|(&needed, &it)| needed && it == Expr::Pieced);
            let (along_cut, along_read) = (access.loops() & cut, access.loops() & read);
            let is_in_every_piece = along_read == 0 && (along_cut == cut || nests.len() == 1);
            let places = match (along_cut, is_pieced) {
                _ if is_in_every_piece => Vec::from_iter((0..nests.len()).map(|at| (at, None))),
                (0, false) if along_read == 0 => vec![(0, None)],
                (0, false) => vec![self.covering(along_read)?],
                _ => return Err(Refusal::Shapes),
            };
            for (at, tap) in places {
                let value = self.copy(*id, (&pieces.list[at], tap), &mut nests[at])?;
                nests[at].stores.push((self.moved(access, (&pieces.list[at], tap))?, value));
            }
        }
        for (piece, nest) in pieces.list.iter().zip(&mut nests) {
            nest.reductions.clone_from(&whole.reductions);
            for (&axis, span) in pieces.axes.iter().zip(&piece.spans) {
                (self.loop_of)(axis)?.into_iter().for_each(|at| nest.sizes[at] = span.end - span.start);
            }
            if nest.accesses().any(|access| access.loops() & read != 0) {
                return Err(Refusal::Shapes);
            }
        }
        let nests = Vec::from_iter(nests.into_iter().filter(|nest| !nest.stores.is_empty()).map(Nest::simplified));
        let expressions: usize = nests.iter().map(|nest| nest.exprs.list.len()).sum();
        if expressions > MOST_EXPRESSIONS { Err(Refusal::Size) } else { Ok(nests) }
    }

    fn loops(&self, mut axes: impl Iterator<Item = Axis>) -> Result<Loops> {
        axes.try_fold(0, |set, axis| Ok(set | (self.loop_of)(axis)?.map_or(0, |at| 1 << at)))
    }

    /// A piece and its tap that visit each place along `loops` once.
    fn covering(&self, loops: Loops) -> Result<(usize, Option<&Tap>)> {
        let covers = |piece: &Piece, tap: &Tap| {
            let whole = tap.paths.iter().zip(&piece.spans).filter_map(|(path, span)| {
                let at = (self.loop_of)(path.axis).ok()??;
                ((path.start, path.step, span.end - span.start) == (0, 1, self.whole.sizes[at])).then_some(1 << at)
            });
            whole.sum::<Loops>() == loops
        };
        let mut pieces = self.pieces.list.iter().enumerate();
        let found = pieces.find_map(|(at, piece)| Some((at, piece.taps.iter().find(|tap| covers(piece, tap))?)));
        found.map(|(at, tap)| (at, Some(tap))).ok_or(Refusal::Shapes)
    }

    /// Adds an expression to a piece's nest, as the piece or one of its taps meets it.
    fn copy(&self, root: Id, (piece, tap): (&Piece, Option<&Tap>), nest: &mut Nest) -> Result<Id> {
        let (list, needed) = (&self.whole.exprs.list, self.whole.exprs.needed_by([root], |_| false));
        let mut new = vec![0; list.len()];
        for id in (0..list.len()).filter(|&id| needed[id]) {
            new[id] = match list[id] {
                Expr::Pieced => self.sum(piece, nest)?,
                Expr::Reduce(..) if tap.is_some() => return Err(Refusal::Reductions),
                Expr::Load(at, dtype) => {
                    let access = self.moved(&self.whole.loads[at], (piece, tap))?;
                    let at = nest.loads.iter().position(|known| *known == access).unwrap_or(nest.loads.len());
                    nest.loads.extend((at == nest.loads.len()).then_some(access));
                    nest.exprs.add(Expr::Load(at, dtype))
                }
                other => nest.exprs.add(other.map(|operand| new[operand])),
            };
        }
        Ok(new[root])
    }

    fn sum(&self, piece: &Piece, nest: &mut Nest) -> Result<Id> {
        let mut sum = None;
        for tap in &piece.taps {
            let (source, weight) = (self.copy(tap.source, (piece, Some(tap)), nest)?, Expr::number(tap.weight));
            let weight = nest.exprs.add(weight);
            let term = nest.exprs.add(Expr::Binary(Binary::Mul, source, weight));
            sum = Some(sum.map_or(term, |sum| nest.exprs.add(Expr::Binary(Binary::Add, sum, term))));
        }
        sum.ok_or(Refusal::Op)
    }

    fn moved(&self, access: &Access, (piece, tap): (&Piece, Option<&Tap>)) -> Result<Access> {
        let mut moved = access.clone();
        for (position, (&axis, span)) in self.pieces.axes.iter().zip(&piece.spans).enumerate() {
            let path = tap.map_or(Path { axis, start: span.start, step: 1 }, |tap| tap.paths[position]);
            let Some(from) = (self.loop_of)(path.axis)?.filter(|&from| access.strides[from] != 0) else { continue };
            // Neither can start anywhere.
            if access.buffer == Buffer::Position || access.dtype == jumar_ir::DType::U1 {
                return Err(Refusal::Layout);
            }
            moved.offset += path.start * access.strides[from];
            moved.strides[from] = 0;
            if let Some(to) = (self.loop_of)(axis)?.filter(|_| span.end - span.start > 1) {
                moved.strides[to] += path.step * access.strides[from];
            }
        }
        Ok(moved)
    }
}
