//! What a kernel moves and computes. Copies overlap computing, so it takes the longer of the two on its busiest core.

use jumar_ir::{Chip, DType};

use crate::expr::{Expr, Id, Unary};
use crate::nest::{Access, Buffer, Loops, members};
use crate::schedule::{Level, Schedule};
use crate::tiling::{VECTOR, divide_up};

/// A copy moves whole blocks of this many bytes.
const BLOCK_BYTES: f64 = 32.0;

/// The modelled work of a group's kernels.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Work {
    /// How many kernels it launches.
    launches: usize,
    /// The bytes that they read and write.
    pub bytes: u64,
    /// Their time, without that of launching them.
    pub seconds: f64,
}

impl Work {
    /// Its time with that of its launches.
    pub fn total_seconds(&self) -> f64 {
        self.seconds + self.launches as f64 * crate::LAUNCH_SECONDS
    }

    /// Of some launches. In each, a schedule's jobs go to the cores after those of the one before.
    pub(crate) fn of<'s>(launches: impl Iterator<Item = &'s [Schedule]>, chip: &Chip) -> Self {
        let (mut work, cores) = (Self::default(), i64::from(chip.vector_cores()));
        for schedules in launches {
            // The first core is the busiest if there is one schedule.
            let (mut loads, mut first) = (vec![[0.0; 2]; if schedules.len() == 1 { 1 } else { cores as usize }], 0);
            for schedule in schedules {
                let (jobs, trips) = (schedule.jobs(), schedule.tiles(schedule.shared));
                let [once, job, trip] = schedule.tally();
                let each_job = [0, 1].map(|part| job[part] + divide_up(trips, schedule.shares) as f64 * trip[part]);
                for turn in 0..jobs.min(loads.len() as i64) {
                    let (load, own) = (&mut loads[((first + turn) % cores) as usize], divide_up(jobs - turn, cores));
                    *load = [0, 1].map(|part| load[part] + once[part] + own as f64 * each_job[part]);
                }
                first = (first + jobs) % cores;
                let all_trips = (trips * schedule.tiles(schedule.kept)) as f64;
                let bytes = once[0] * jobs.min(cores) as f64 + job[0] * jobs as f64 + trip[0] * all_trips;
                work.bytes = work.bytes.saturating_add(bytes.round() as u64);
            }
            work.seconds += loads.into_iter().map(|load| core_seconds(load, chip)).fold(0.0, f64::max);
            work.launches += 1;
        }
        work
    }

    /// Of one launch, each of whose jobs takes the same bytes and cycles.
    pub(crate) fn of_equal_jobs(jobs: i64, job: [f64; 2], chip: &Chip) -> Self {
        let turns = divide_up(jobs, chip.vector_cores().into()) as f64;
        Self { launches: 1, bytes: (jobs as f64 * job[0]) as u64, seconds: turns * core_seconds(job, chip) }
    }
}

/// A core has an equal share of the memory's bandwidth.
fn core_seconds([bytes, cycles]: [f64; 2], chip: &Chip) -> f64 {
    (bytes * f64::from(chip.vector_cores()) / chip.memory_bandwidth).max(cycles / chip.clock())
}

impl Schedule {
    /// The bytes and the cycles that a block spends once, on each job, and on each trip.
    fn tally(&self) -> [[f64; 2]; 3] {
        let (mut totals, sweep) = ([[0.0; 2]; 3], self.tiles(self.swept) as f64);
        let mut spend = |level: Level, work: [f64; 2]| {
            let (total, times) =
                (&mut totals[level.min(Level::Trip) as usize], if level == Level::Sweep { sweep } else { 1.0 });
            *total = [0, 1].map(|part| total[part] + times * work[part]);
        };
        for (id, &expr) in self.nest.exprs.list.iter().enumerate().filter(|&(id, _)| self.levels[id] < Level::Sweep) {
            let is_swept = matches!(expr, Expr::Reduce(.., at) if self.nest.reductions[at].over & self.swept != 0);
            spend(if is_swept { Level::Sweep } else { self.levels[id] }, self.work(id));
        }
        for (reductions, stores) in self.sweeps() {
            let reduced = reductions.iter().flat_map(|&id| self.nest.exprs.list[id].operands());
            let roots = reduced.chain(stores.iter().map(|store| store.1));
            let needed = self.nest.exprs.needed_by(roots, |id| self.levels[id] < Level::Sweep);
            let computed = (0..needed.len()).filter(|&id| needed[id] && self.levels[id] == Level::Sweep);
            computed.for_each(|id| spend(Level::Sweep, self.work(id)));
        }
        self.results().for_each(|store| spend(self.level_of_store(store), self.copy(&store.0)));
        self.partials().for_each(|(access, _)| spend(Level::Job, self.copy(access)));
        totals
    }

    fn work(&self, id: Id) -> [f64; 2] {
        let (list, varies) = (&self.nest.exprs.list, &self.nest.varies);
        let is_spread = |&&operand: &&Id| {
            !matches!(list[operand], Expr::Number(_)) && (varies[operand] ^ varies[id]) & self.tiling.spanned() != 0
        };
        let instructions = match list[id] {
            Expr::Number(_) | Expr::Argument(_) => 0,
            Expr::Load(at, _) => return self.copy(&self.nest.loads[at]),
            Expr::Widen(x) if list[x].dtype() == DType::U1 => 4,
            Expr::Widen(x) if list[x].dtype() == DType::Bool => 2,
            Expr::Narrow(_, DType::Bool) => 3,
            Expr::Bits(_) => 2,
            Expr::Unary(Unary::Erf, _) => 24,
            Expr::Select(_, operands) => 2 + operands.iter().filter(is_spread).count(),
            Expr::Reduce(_, x, at) => {
                let over = self.nest.reductions[at].over;
                let is_masked = members(over).any(|at| self.tiling.cuts[at].is_ragged());
                return [0.0, (1.0 + f64::from(is_masked)) * self.passes(varies[x] | over)];
            }
            _ => 1,
        };
        [0.0, instructions as f64 * self.passes(varies[id])]
    }

    /// The cycles of one instruction over a tile of something that changes along `loops`.
    fn passes(&self, loops: Loops) -> f64 {
        divide_up(members(loops).map(|at| self.tiling.cuts[at].tile).product(), VECTOR) as f64
    }

    fn copy(&self, access: &Access) -> [f64; 2] {
        if access.buffer == Buffer::Position {
            return [0.0, 3.0 * self.passes(access.loops())];
        }
        let (cuts, spanned) = (&self.tiling.cuts, access.loops() & self.tiling.spanned());
        let filled = |at: usize| cuts[at].size as f64 / cuts[at].tiles() as f64;
        let inner = members(spanned).rfind(|&at| access.strides[at] == 1);
        let row = inner.map_or(1.0, filled) * access.dtype.bits() as f64 / 8.0;
        let rows: f64 = members(spanned).filter(|&at| Some(at) != inner).map(filled).product();
        let is_transposed = access.strides[self.tiling.columns] > 1;
        [rows * row.max(BLOCK_BYTES), if is_transposed { self.passes(spanned) } else { 0.0 }]
    }
}
