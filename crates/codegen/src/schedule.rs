//! Decides which core visits which tile, and in what order.
//!
//! Cores take *jobs* in turn. A job has one tile along each *kept* loop, and a share of the tiles along the *shared*
//! loops, each of which is a *trip*. A trip runs through the *swept* loops once for each round of reductions over them.
//! A reduction over the shared loops leaves a partial result for each share, and a second kernel combines those in order.

use jumar_ir::Chip;

use crate::expr::{Expr, Id};
use crate::nest::{Access, Buffer, Loops, Nest, Store, members};
use crate::partials::in_two_kernels;
use crate::refusal::{Refusal, Result};
use crate::tiling::{Tiling, divide_up};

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
    pub fn new(nest: Nest, swept: Loops, summed: Loops, chip: &Chip) -> Result<Self> {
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
