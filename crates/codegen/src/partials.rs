//! A reduction that the cores share: each leaves a partial result in the workspace, and a second kernel combines them.

use jumar_ir::{Chip, DType, Shape};

use crate::expr::{Expr, Id};
use crate::nest::{Access, Buffer, Loops, Nest, Reduction, members};
use crate::refusal::{Refusal, Result};
use crate::schedule::Schedule;

/// What partial results in the workspace start on a multiple of.
const ALIGNMENT: u64 = 512;

pub(crate) fn in_two_kernels(
    nest: &Nest,
    [swept, summed]: [Loops; 2],
    workspace: u64,
    chip: &Chip,
) -> Result<Vec<Schedule>> {
    let list = &nest.exprs.list;
    let is_partial = |id: Id| matches!(list[id], Expr::Reduce(.., at) if nest.reductions[at].over == summed);
    let mut is_late = Vec::with_capacity(list.len());
    for (id, expr) in list.iter().enumerate() {
        is_late.push(is_partial(id) || expr.operands().iter().any(|&operand| is_late[operand]));
    }
    let (late, early): (Vec<_>, Vec<_>) = nest.stores.iter().cloned().partition(|&(_, id)| is_late[id]);
    let is_needed_late = nest.exprs.needed_by(late.iter().map(|&(_, id)| id), is_partial);
    let is_sound = |id: Id| match list[id] {
        Expr::Reduce(_, x, at) if is_partial(id) => !is_late[x] && nest.reductions[at].within | swept == nest.all(),
        Expr::Reduce(..) => !is_needed_late[id] && !is_late[id],
        _ => !is_needed_late[id] || nest.varies[id] & summed == 0,
    };
    if !(0..list.len()).all(is_sound) || late.iter().any(|(access, _)| access.loops() & summed != 0) {
        return Err(Refusal::Reductions);
    }

    let mut first = Nest { stores: early, ..nest.clone() };
    let partials = Vec::from_iter((0..list.len()).filter(|&id| is_partial(id)));
    for &id in &partials {
        let Expr::Reduce(.., at) = list[id] else { continue };
        let strides = dense(&nest.sizes, nest.reductions[at].within & !summed);
        first.stores.push((Access { buffer: Buffer::Workspace(0), dtype: DType::F32, offset: 0, strides }, id));
    }
    let mut first = Schedule::new(first.pruned().with_variation(), swept, summed, chip)?;
    if first.partials().any(|(access, _)| access.loops() & first.swept != 0) {
        return Err(Refusal::Reductions);
    }
    let second = combining(&mut first, &partials, workspace, Nest { stores: late, ..nest.clone() });
    let shares = second.reductions[0].over;
    Ok(vec![first, Schedule::new(second, shares, 0, chip)?])
}

/// Places the partial results of `first`, and makes `late` reduce them along a new loop over the shares.
fn combining(first: &mut Schedule, partials: &[Id], workspace: u64, mut late: Nest) -> Nest {
    let (share, mut start) = (late.sizes.len(), workspace.next_multiple_of(ALIGNMENT));
    late.sizes.push(first.shares);
    let accesses = late.loads.iter_mut().chain(late.stores.iter_mut().map(|(access, _)| access));
    accesses.for_each(|access| access.strides.push(0));
    let (old, mut new) = (std::mem::take(&mut late.exprs).list, Vec::new());
    for (id, expr) in old.into_iter().enumerate() {
        let partial = partials.iter().position(|&it| it == id).map(|at| first.nest.stores.len() - partials.len() + at);
        let expr = match (expr, partial) {
            (Expr::Reduce(op, ..), Some(at)) => {
                let volume = first.nest.volume(first.nest.stores[at].0.loops());
                let access = &mut first.nest.stores[at].0;
                access.buffer = Buffer::Workspace(start);
                start += (4 * (volume * first.shares) as u64).next_multiple_of(ALIGNMENT);
                late.loads.push(Access {
                    strides: access.strides.iter().copied().chain([volume]).collect(),
                    ..access.clone()
                });
                late.reductions.push(Reduction { over: 1 << share, within: late.all() });
                let load = late.exprs.insert(Expr::Load(late.loads.len() - 1, DType::F32));
                Expr::Reduce(op, load, late.reductions.len() - 1)
            }
            _ => expr.map(|operand| new[operand]),
        };
        new.push(late.exprs.insert(expr));
    }
    late.stores.iter_mut().for_each(|(_, id)| *id = new[*id]);
    late.simplified()
}

/// The strides of a dense tensor along some of the loops.
fn dense(sizes: &[i64], loops: Loops) -> Shape {
    let (mut strides, mut inner) = (Shape::from_elem(0, sizes.len()), 1);
    for at in members(loops).rev() {
        strides[at] = inner;
        inner *= sizes[at];
    }
    strides
}
