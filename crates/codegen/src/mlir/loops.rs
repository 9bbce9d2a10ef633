//! The loops over jobs, trips and sweeps, with the reductions that they carry.

use super::Writer;
use super::text::{Text, joined};
use crate::expr::{Expr, Id};
use crate::nest::{Loops, Store, members};
use crate::schedule::Level;
use crate::tiling::Cut;

impl Writer<'_> {
    pub(super) fn jobs(mut self, first: &str, blocks: &str) -> Text {
        let schedule = self.schedule;
        let shares = self.text.size_parameter("shares", schedule.shares);
        let kept = self.count(schedule.kept);
        let jobs = self.product(0, "jobs", kept, shares.clone());
        self.text.open();
        let share = self.text.op(1, "share", format_args!("arith.remsi %job, {shares} : index"));
        if schedule.kept != 0 {
            let place = self.text.op(1, "place", format_args!("arith.divsi %job, {shares} : index"));
            self.locate(schedule.kept, place);
        }

        let (trips, partials) = (self.count(schedule.shared), Vec::from_iter(schedule.partials().map(|it| it.1)));
        let totals = self.reducing_loop([&share, &trips, &shares], "trip", schedule.shared, &partials, Self::trip);
        for ((access, _), total) in schedule.partials().zip(totals) {
            let volume = self.volume(access.loops());
            let start = self.product(1, "start", share.clone(), volume);
            self.store_tile(access, total.0, total.1, Some(start));
        }
        self.stores(schedule.results().filter(|store| schedule.level_of_store(store) == Level::Job).collect());
        self.text.close(format_args!("scf.for %job = {first} to {jobs} step {blocks}"));
        self.text
    }

    fn trip(&mut self) {
        let schedule = self.schedule;
        for (reductions, stores) in schedule.sweeps() {
            let (zero, tiles, one) = (self.text.index(0), self.count(schedule.swept), self.text.index(1));
            let reduced = reductions.iter().flat_map(|&id| schedule.nest.exprs.list[id].operands());
            self.compute(reduced.chain(self.unrepeated(&stores)), Level::Trip);
            let totals = self.reducing_loop([&zero, &tiles, &one], "sweep", schedule.swept, &reductions, |writer| {
                let reduced = reductions.iter().flat_map(|&id| schedule.nest.exprs.list[id].operands());
                writer.compute(reduced.chain(writer.unrepeated(&stores)), Level::Sweep);
                writer.stores(stores.clone());
            });
            reductions.into_iter().zip(totals).for_each(|(id, (total, _))| self.text.set_value(2, id, total));
        }
        let stores = Vec::from_iter(schedule.results().filter(|store| schedule.level_of_store(store) == Level::Trip));
        let reduced = schedule.partials().flat_map(|store| schedule.nest.exprs.list[store.1].operands());
        self.compute(reduced.chain(self.unrepeated(&stores)), Level::Trip);
        self.stores(stores);
    }

    /// A loop over the tiles along `loops`. It gives each of its reductions, with the loops along which that changes.
    fn reducing_loop(
        &mut self,
        [from, to, step]: [&str; 3],
        name: &str,
        loops: Loops,
        reductions: &[Id],
        body: impl FnOnce(&mut Self),
    ) -> Vec<(String, Loops)> {
        let (nest, counter) = (&self.schedule.nest, self.text.name(name));
        let parts = Vec::from_iter(reductions.iter().filter_map(|&id| match nest.exprs.list[id] {
            Expr::Reduce(op, x, at) => Some((op, x, nest.reductions[at].over, self.text.name("so_far"))),
            _ => None,
        }));
        self.text.open();
        self.locate(loops, counter.clone());
        body(self);
        let (mut starts, mut types, mut nexts) = (Vec::new(), Vec::new(), Vec::new());
        for (op, x, over, so_far) in &parts {
            let span = nest.varies[*x] | over;
            starts.push(format!("{so_far} = {}", self.constant(op.identity() as f32, span)));
            types.push(self.tile_type(span, "f32"));
            let depth = self.text.depth();
            let term = self.operand(*x, span, depth);
            let next = self.binary(depth, *op, [so_far, &term], span);
            nexts.push(self.masked(next, so_far, span, *over));
        }
        let head = format!("scf.for {counter} = {from} to {to} step {step}");
        if parts.is_empty() {
            self.text.close(head);
            return Vec::new();
        }
        self.text.line(self.text.depth(), format_args!("scf.yield {} : {}", joined(nexts), joined(&types)));
        let totals = Vec::from_iter(parts.iter().map(|_| self.text.name("total")));
        self.text.close(format_args!(
            "{} = {head} iter_args({}) -> ({})",
            joined(&totals),
            joined(starts),
            joined(types)
        ));
        let finish = |((op, x, over, _), total): (&(_, Id, Loops, _), String)| {
            let span = nest.varies[*x] | over;
            (self.reduced(*op, total, span, *over), span & !over)
        };
        parts.iter().zip(totals).map(finish).collect()
    }

    /// The values of the stores that every turn makes. What only the others need is computed when they are made.
    fn unrepeated(&self, stores: &[&Store]) -> Vec<Id> {
        stores.iter().filter(|store| self.schedule.repeats(store) == 0).map(|store| store.1).collect()
    }

    /// Makes stores at the innermost level, after every load that it makes, since a result may lie on an operand.
    fn stores(&mut self, mut stores: Vec<&Store>) {
        let (schedule, depth) = (self.schedule, self.text.depth());
        stores.sort_by_key(|store| std::cmp::Reverse(schedule.repeats(store)));
        self.compute(self.unrepeated(&stores), Level::Sweep);
        for stores in stores.chunk_by(|left, right| schedule.repeats(left) == schedule.repeats(right)) {
            let repeats = schedule.repeats(stores[0]);
            let (in_view, has_share) = if depth == 1 { (repeats & schedule.kept, true) } else { (repeats, false) };
            let places = members(in_view).map(|at| self.place(at)).chain(has_share.then(|| "%share".to_owned()));
            let places = Vec::from_iter(places.filter(|_| repeats != 0));
            let sum = places
                .into_iter()
                .reduce(|sum, place| self.text.op(depth, "", format_args!("arith.addi {sum}, {place} : index")));
            let zero = self.text.index(0);
            let guard =
                sum.map(|sum| self.text.op(depth, "is_first", format_args!("arith.cmpi eq, {sum}, {zero} : index")));
            if guard.is_some() {
                self.text.open();
                self.compute_here(stores.iter().map(|store| store.1));
            }
            for (access, id) in stores {
                let tile = self.operand(*id, access.loops(), self.text.depth());
                self.store_tile(access, tile, access.loops(), None);
            }
            if let Some(guard) = guard {
                self.text.close(format_args!("scf.if {guard}"));
            }
        }
    }

    /// Finds the tile that `number` counts along each of `loops`.
    fn locate(&mut self, loops: Loops, mut number: String) {
        let (depth, outermost) = (self.text.depth(), members(loops).next());
        for at in members(loops).rev() {
            let mut tile = number.clone();
            if Some(at) != outermost {
                let tiles = self.count(1 << at);
                tile = self.text.op(depth, "", format_args!("arith.remsi {number}, {tiles} : index"));
                number = self.text.op(depth, "", format_args!("arith.divsi {number}, {tiles} : index"));
            }
            let step = self.step(at);
            self.text.line(depth, format_args!("{} = arith.muli {tile}, {step} : index", self.place(at)));
        }
    }

    /// How far apart the tiles along a loop start.
    fn step(&mut self, at: usize) -> String {
        match self.schedule.tiling.cuts[at] {
            Cut { step: Some(step), .. } => self.text.size_parameter(&format!("step{at}"), step),
            Cut { tile, .. } => self.text.index(tile),
        }
    }

    /// Where the tile at hand starts along a loop that has several.
    pub(super) fn place(&self, at: usize) -> String {
        format!("%i{at}")
    }

    /// How much of the tile at hand is filled along a ragged loop.
    pub(super) fn extent(&mut self, at: usize) -> String {
        let (cut, size) = (self.schedule.tiling.cuts[at], self.size(at));
        if cut.is_whole {
            return size;
        }
        let (depth, tile) = (self.schedule.level_of(1 << at) as usize, self.step(at));
        let left = self.text.pure(depth, "left", format!("arith.subi {size}, {} : index", self.place(at)));
        self.text.pure(depth, &format!("filled{at}"), format!("arith.minsi {left}, {tile} : index"))
    }

    pub(super) fn size(&mut self, at: usize) -> String {
        let cut = self.schedule.tiling.cuts[at];
        if cut.is_static { self.text.index(cut.size) } else { self.text.size_parameter(&format!("size{at}"), cut.size) }
    }

    pub(super) fn product(&mut self, depth: usize, hint: &str, left: String, right: String) -> String {
        match (&*left, &*right) {
            ("%c1", _) => right,
            (_, "%c1") => left,
            _ => self.text.pure(depth, hint, format!("arith.muli {left}, {right} : index")),
        }
    }

    fn volume(&mut self, loops: Loops) -> String {
        members(loops).fold(self.text.index(1), |volume, at| {
            let size = self.size(at);
            self.product(0, "volume", volume, size)
        })
    }

    /// The number of tiles along `loops`.
    fn count(&mut self, loops: Loops) -> String {
        members(loops).fold(self.text.index(1), |count, at| {
            let cut = self.schedule.tiling.cuts[at];
            let tiles = match cut.tile {
                _ if cut.is_static => self.text.index(cut.tiles()),
                1 => self.size(at),
                _ => self.text.size_parameter(&format!("tiles{at}"), cut.tiles()),
            };
            self.product(0, "tiles", count, tiles)
        })
    }
}
