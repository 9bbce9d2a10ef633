//! Decides which core visits which tile, and in what order.
//!
//! Cores take *jobs* in turn. A job has one tile along each *kept* loop, and a share of the tiles along the *shared*
//! loops, each of which is a *trip*. A trip runs through the *swept* loops once for each round of reductions over them.
//! A reduction over the shared loops leaves a partial result for each share, and a second kernel combines those in order.

use jumar_ir::{Chip, DType, Shape};

use crate::expr::{Expr, Id};
use crate::nest::{Access, Buffer, Loops, Nest, Reduction, Store, members};
use crate::refusal::{Refusal, Result};
use crate::tiling::{Tiling, divide_up};

/// What partial results in the workspace start on a multiple of.
const ALIGNMENT: u64 = 512;

/// Stands for the shares among loops. There are two even where the shared loops have one tile.
const SHARES: Loops = 1 << (Loops::BITS - 1);

/// How often something is done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Once,
    Job,
    Trip,
    Sweep,
}

/// One kernel.
#[derive(Debug, Clone)]
pub(crate) struct Schedule {
    /// A store of a reduction over the shared loops is one of partial results.
    pub nest: Nest,
    pub tiling: Tiling,
    /// These three leave out the loops of a single tile.
    pub kept: Loops,
    pub shared: Loops,
    pub swept: Loops,
    pub shares: i64,
    /// For each expression, how many rounds of reductions come before it.
    pub rounds: Vec<usize>,
    pub levels: Vec<Level>,
    /// What its [`Expr::Argument`]s are at launch.
    pub numbers: Vec<f32>,
}

/// The ways to run a nest, each of one kernel or two. The workspace is free from the byte `workspace` on.
pub(crate) fn candidates(nest: &Nest, workspace: u64, chip: &Chip) -> Vec<Result<Vec<Schedule>>> {
    let mut sets: Vec<_> = nest.reductions.iter().map(|it| it.over).collect();
    sets.sort_unstable();
    sets.dedup();
    let roles = match sets[..] {
        [] => vec![(0, 0)],
        // A mask is too little work to build other kernels for at other lengths.
        [only] if nest.is_of_masks() && only == 1 << (nest.sizes.len() - 1) => vec![(only, 0)],
        [only] => vec![(only, 0), (0, only)],
        [first, second] if first & second == 0 => vec![(first, second), (second, first)],
        _ => return vec![Err(Refusal::Reductions)],
    };
    let schedules = |(swept, summed)| match summed {
        0 => Ok(vec![Schedule::new(nest.clone(), swept, 0, chip)?]),
        _ => in_two_kernels(nest, [swept, summed], workspace, chip),
    };
    roles.into_iter().map(schedules).collect()
}

impl Schedule {
    fn new(nest: Nest, swept: Loops, summed: Loops, chip: &Chip) -> Result<Self> {
        let tiling = Tiling::choose(&nest, swept, chip)?;
        let (cut, free) = (!tiling.whole(), nest.all() & !swept & !tiling.whole());
        let kept = match tiling.rows.map(|rows| 1 << rows).filter(|rows| rows & free != 0) {
            _ if summed != 0 => free & !summed,
            // A job loads once what all its rows share.
            Some(rows) => nest.loads.iter().map(Access::loops).filter(|it| it & rows == 0).fold(0, |all, it| all | it),
            None => nest.loads.iter().map(Access::loops).filter(|it| it & free != free).fold(0, |all, it| all | it),
        } & free;
        let (shared, swept, rounds, levels) = (free & !kept, swept & cut, Vec::new(), Vec::new());
        let mut schedule = Self { nest, tiling, kept, shared, swept, shares: 1, rounds, levels, numbers: Vec::new() };
        schedule.shares = schedule.best_shares(chip.vector_cores().into(), summed != 0);
        for (id, expr) in schedule.nest.exprs.list.iter().enumerate() {
            let (operands, reduces) = (expr.operands(), matches!(expr, Expr::Reduce(..)));
            let round = operands.iter().map(|&it| schedule.rounds[it]).max().unwrap_or(0) + usize::from(reduces);
            let level = schedule.level_of(schedule.nest.varies[id]);
            schedule.rounds.push(round);
            schedule.levels.push(if round > 0 { level.max(Level::Trip) } else { level });
        }
        Ok(schedule)
    }

    pub fn tiles(&self, loops: Loops) -> i64 {
        members(loops).map(|at| self.tiling.cuts[at].tiles()).product()
    }

    pub fn jobs(&self) -> i64 {
        self.tiles(self.kept) * self.shares
    }

    pub fn level_of(&self, loops: Loops) -> Level {
        let levels = [(self.swept, Level::Sweep), (self.shared, Level::Trip), (self.kept, Level::Job)];
        levels.into_iter().find(|(set, _)| set & loops != 0).map_or(Level::Once, |(_, level)| level)
    }

    pub fn level_of_store(&self, (access, id): &Store) -> Level {
        self.level_of(access.loops()).max(self.levels[*id]).max(Level::Job)
    }

    /// The loops around a store along which it stays in one place. It is made only on their first tiles.
    pub fn repeats(&self, store: &Store) -> Loops {
        let sweeps = if self.level_of_store(store) == Level::Sweep { self.swept } else { 0 };
        let has_idle_share = self.level_of_store(store) == Level::Job && self.partials().next().is_some();
        (self.kept | self.shared | sweeps | if has_idle_share { SHARES } else { 0 }) & !store.0.loops()
    }

    /// The reductions over the shared loops, each with the store of its partial results.
    pub fn partials(&self) -> impl Iterator<Item = &Store> {
        self.nest.stores.iter().filter(|(access, _)| matches!(access.buffer, Buffer::Workspace(_)))
    }

    /// The byte of the workspace after its partial results.
    pub fn workspace_end(&self) -> Option<u64> {
        let end = |(access, _): &Store| match access.buffer {
            Buffer::Workspace(start) => Some(start + 4 * (self.shares * self.nest.volume(access.loops())) as u64),
            _ => None,
        };
        self.nest.stores.iter().filter_map(end).max()
    }

    pub fn writes(&self, result: usize) -> bool {
        self.results().any(|(access, _)| access.buffer == Buffer::Result(result))
    }

    pub fn results(&self) -> impl Iterator<Item = &Store> {
        self.nest.stores.iter().filter(|(access, _)| matches!(access.buffer, Buffer::Result(_)))
    }

    /// The reductions and the stores of each run through the swept loops. There is none if those have one tile.
    pub fn sweeps(&self) -> Vec<(Vec<Id>, Vec<&Store>)> {
        let is_inner = |id: &Id| {
            matches!(self.nest.exprs.list[*id], Expr::Reduce(..)) && self.partials().all(|(_, partial)| partial != id)
        };
        let sweep = |round: usize| {
            let reductions = (0..self.rounds.len()).filter(|&id| self.rounds[id] == round + 1).filter(is_inner);
            let is_due = |store: &&Store| self.level_of_store(store) == Level::Sweep && self.rounds[store.1] == round;
            (Vec::from_iter(reductions), Vec::from_iter(self.results().filter(is_due)))
        };
        let rounds = self.rounds.iter().max().filter(|_| self.swept != 0).map_or(0, |last| last + 1);
        (0..rounds).map(sweep).filter(|(reductions, stores)| reductions.len() + stores.len() > 0).collect()
    }

    pub fn compares_tensors(&self) -> bool {
        let list = &self.nest.exprs.list;
        let is_exact = |id: Id| match list[id] {
            Expr::Widen(x) => !list[x].dtype().is_float(),
            other => matches!(other, Expr::Number(_)),
        };
        list.iter().any(|expr| matches!(*expr, Expr::Select(_, [x, y, ..]) if !is_exact(x) && !is_exact(y)))
    }

    pub fn reads(&self, operand: usize) -> bool {
        self.nest.loads.iter().any(|load| load.buffer == Buffer::Operand(operand))
    }

    /// Whether a result may lie where an operand does: each place is then read by one core, before that core writes it.
    pub fn may_overwrite(&self, operand: usize, result: usize) -> bool {
        let Some(store) = self.results().find(|(access, _)| access.buffer == Buffer::Result(result)) else {
            return true;
        };
        let nest = &self.nest;
        let is_safe = |(id, load): (Id, &Access)| {
            let others = nest.stores.iter().filter(|other| other.0 != store.0).map(|&(_, id)| id);
            let is_read_once = || self.repeats(store) == 0 || !nest.exprs.needed_by(others, |_| false)[id];
            let is_alike = Access { buffer: store.0.buffer, ..load.clone() } == store.0;
            let is_swept = self.level_of_store(store) == Level::Sweep;
            is_alike && !is_swept && (self.shared != 0 || self.shares == 1) && is_read_once()
        };
        let load =
            |(id, expr): (Id, &Expr)| if let Expr::Load(at, _) = *expr { Some((id, &nest.loads[at])) } else { None };
        nest.exprs
            .list
            .iter()
            .enumerate()
            .filter_map(load)
            .filter(|it| it.1.buffer == Buffer::Operand(operand))
            .all(is_safe)
    }

    /// The number of shares with which the busiest core is done soonest. A job's own work counts as part of a trip.
    fn best_shares(&self, cores: i64, leaves_partials: bool) -> i64 {
        let (jobs, trips) = (self.tiles(self.kept), self.tiles(self.shared));
        let (fewest, overhead) = if leaves_partials { (2, 4) } else { (1, 1) };
        let time = |&shares: &i64| divide_up(jobs * shares, cores) * (4 * divide_up(trips, shares) + overhead);
        (fewest..=cores.min(trips)).min_by_key(time).unwrap_or(fewest)
    }
}

fn in_two_kernels(nest: &Nest, [swept, summed]: [Loops; 2], workspace: u64, chip: &Chip) -> Result<Vec<Schedule>> {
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
