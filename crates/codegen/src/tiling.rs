//! Chooses the tile: a block of rows and columns that fits a core's buffer, with room to load the next one.
//!
//! A size stays out of the kernel's text wherever it may be a batch or a sequence, so tiles come in few shapes.

use jumar_ir::{Chip, DType};

use crate::nest::{Access, Buffer, Loops, Nest};
use crate::refusal::{Refusal, Result};
use crate::room::Room;

/// The elements of 32 bytes of 16-bit data, on which every row of a tile starts.
pub(crate) const LANES: i64 = 16;
/// The float32 elements of one vector instruction.
pub(crate) const VECTOR: i64 = 64;
/// The elements of a tile whose rows may be those of a batch. A small batch pays for all the instructions of a larger one,
/// and with a smaller one a core's time goes into starting its copies.
const USUAL_TILE: i64 = 4096;
const SMALLEST_TILE: i64 = 512;
/// A mask's rows are as long as a sequence, so its tiles have one width.
const MASK_COLUMNS: i64 = 128;
/// With narrower tiles, what is loaded for each column serves more rows.
const WIDEST_FREE_TILE: i64 = 1024;
const WIDEST_TRANSPOSED_TILE: i64 = 128;

/// A loop, cut into tiles.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cut {
    pub size: i64,
    pub tile: i64,
    /// How much of each tile is filled, if that is given at launch.
    pub step: Option<i64>,
    /// Whether the size is in the text. The tile then divides it.
    pub is_static: bool,
    /// Whether the text may count on a single tile.
    pub is_whole: bool,
}

impl Cut {
    pub fn tiles(&self) -> i64 {
        divide_up(self.size, self.step.unwrap_or(self.tile))
    }

    pub fn is_ragged(&self) -> bool {
        !self.is_static && self.tile > 1
    }

    fn any(size: i64, tile: i64) -> Self {
        Self { size, tile, step: None, is_static: false, is_whole: false }
    }

    fn exact(size: i64, tile: i64) -> Self {
        Self { size, tile, step: None, is_static: true, is_whole: size == tile }
    }

    fn within(size: i64, tile: i64) -> Self {
        Self { size, tile, step: None, is_static: false, is_whole: true }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Tiling {
    pub cuts: Vec<Cut>,
    /// The loop along a tile's rows, if it has several.
    pub rows: Option<usize>,
    pub columns: usize,
}

pub(crate) fn divide_up(size: i64, part: i64) -> i64 {
    (size + part - 1) / part
}

fn power_above(size: i64) -> i64 {
    (size.max(1) as u64).next_power_of_two() as i64
}

fn power_below(size: i64) -> i64 {
    1 << size.max(1).ilog2()
}

impl Tiling {
    /// `swept` are the loops that one core must run through alone.
    pub fn choose(nest: &Nest, swept: Loops, chip: &Chip) -> Result<Self> {
        let columns = nest.sizes.len() - 1;
        let across =
            nest.accesses().find(|it| it.strides[columns] > 1).map(|it| it.strides.iter().position(|&s| s == 1));
        let is_transposed = across.is_some();
        let rows = across.map_or(Ok(usual_rows(nest)), |rows| rows.map(Some).ok_or(Refusal::Layout))?;
        let room = Room::new(nest, rows, swept, chip);
        let chooser = Chooser { nest, swept, room, cores: chip.vector_cores().into(), is_transposed };

        let mut cuts: Vec<_> = nest.sizes.iter().map(|&size| Cut::any(size, 1)).collect();
        cuts[columns] = chooser.columns(columns, rows)?;
        if let Some(rows) = rows {
            cuts[rows] = chooser.rows(rows, &cuts[columns]);
        }
        chooser.even_out(&mut cuts, rows.unwrap_or(columns));
        let tiling = Self { rows: rows.filter(|&rows| cuts[rows].tile > 1), columns, cuts };
        if nest.accesses().all(|access| tiling.can_copy(access)) { Ok(tiling) } else { Err(Refusal::Layout) }
    }

    /// The loops that a tile spans.
    pub fn spanned(&self) -> Loops {
        1 << self.columns | self.rows.map_or(0, |rows| 1 << rows)
    }

    /// The loops that have a single tile.
    pub fn whole(&self) -> Loops {
        self.cuts.iter().enumerate().map(|(at, cut)| Loops::from(cut.is_whole) << at).sum()
    }

    fn can_copy(&self, access: &Access) -> bool {
        let (down, along) = (self.rows.map_or(0, |rows| access.strides[rows]), access.strides[self.columns]);
        let others = || access.strides[..self.columns].iter();
        match (access.buffer, access.dtype) {
            _ if down < 0 || along < 0 => false,
            (Buffer::Position, _) => along == 1 && others().all(|&stride| stride == 0),
            (_, DType::U1) => along == 1 && others().all(|&stride| stride % 8 == 0),
            (_, DType::Bool | DType::I32 | DType::I64) if along > 1 => false,
            _ => along == 1 || down == 1 || (down, along) == (0, 0),
        }
    }
}

/// The innermost loop that fills a tile with the columns, or else the longest.
fn usual_rows(nest: &Nest) -> Option<usize> {
    let (&columns, outer) = nest.sizes.split_last()?;
    let can_step = |&at: &usize| {
        nest.accesses().all(|it| it.strides[at] >= 0 && (it.strides[outer.len()] != 0 || it.strides[at] <= 1))
    };
    let candidates = || (0..outer.len()).filter(can_step);
    let fills = |at: &usize| outer[*at] * columns >= SMALLEST_TILE;
    candidates().rfind(fills).or_else(|| candidates().max_by_key(|&at| outer[at]))
}

struct Chooser<'n> {
    nest: &'n Nest,
    swept: Loops,
    room: Room,
    cores: i64,
    is_transposed: bool,
}

impl Chooser<'_> {
    fn is_swept(&self, at: usize) -> bool {
        self.swept >> at & 1 == 1
    }

    /// Fills the tiles along a loop only so far that each core gets as many. The text stays that of any other size.
    fn even_out(&self, cuts: &mut [Cut], at: usize) {
        let cut = cuts[at];
        if !cut.is_ragged() || cut.is_whole || self.is_swept(at) {
            return;
        }
        let others = (0..cuts.len()).filter(|&other| other != at && !self.is_swept(other));
        let others: i64 = others.map(|other| cuts[other].tiles()).product();
        let tiles = divide_up(others * cut.tiles(), self.cores) * self.cores / others;
        let multiple = match () {
            () if at == cuts.len() - 1 => VECTOR,
            () if self.is_transposed => LANES,
            () => 1,
        };
        // Each tile costs all its instructions, however empty it is.
        let step = divide_up(cut.size, tiles).max(cut.tile / 2);
        cuts[at].step = Some((divide_up(step, multiple) * multiple).min(cut.tile));
    }

    /// Whether a tile of one whole row fits. It needs no mask, and nothing is repeated along it.
    fn fills_the_buffer_alone(&self, size: i64) -> bool {
        let is_one_sweep = self.swept.count_ones() == 1 && !self.is_transposed;
        is_one_sweep && size % LANES == 0 && self.room.holds_one_row(size)
    }

    fn columns(&self, at: usize, rows: Option<usize>) -> Result<Cut> {
        let size = self.nest.sizes[at];
        let for_each_core = power_above(self.nest.volume(self.nest.all() & !self.swept) / self.cores);
        let widest = self.room.columns(if self.is_transposed { LANES } else { 1 });
        let limit = match rows {
            _ if widest < LANES => return Err(Refusal::Layout),
            Some(_) if self.nest.is_of_masks() => return Ok(Cut::any(size, MASK_COLUMNS.min(power_below(widest)))),
            _ if self.is_swept(at) && size > widest && self.fills_the_buffer_alone(size) => size,
            Some(_) if self.is_swept(at) && size > widest && self.room.each_column > 0 => widest.min(WIDEST_FREE_TILE),
            _ if self.is_swept(at) => widest,
            None if size <= SMALLEST_TILE => return Ok(Cut::any(size, SMALLEST_TILE.min(power_below(widest)))),
            None => return Ok(Cut::any(size, USUAL_TILE.min(power_below(widest)))),
            Some(_) if self.is_transposed => widest.min(WIDEST_TRANSPOSED_TILE),
            Some(rows) if self.is_swept(rows) => (for_each_core.min(self.room.columns(VECTOR))).max(VECTOR).min(widest),
            Some(_) => widest.min(WIDEST_FREE_TILE),
        };
        let divides = |tile: &i64| size % tile == 0;
        Ok(if size <= limit && size % LANES == 0 {
            Cut::exact(size, size)
        } else if size <= limit / LANES * LANES {
            // The pixels of a plain map come in few sizes, and a sequence in many.
            let is_plane = at > 1 && self.nest.reductions.iter().all(|it| it.over != 1 << at);
            let tile = if is_plane { divide_up(size, LANES) * LANES } else { power_above(size) };
            Cut::within(size, tile.clamp(LANES, limit / LANES * LANES))
        } else if let Some(tile) = (limit / 4 / VECTOR + 1..=limit / VECTOR).map(|it| it * VECTOR).rfind(divides) {
            Cut::exact(size, tile)
        } else {
            Cut::any(size, power_below(limit))
        })
    }

    fn rows(&self, at: usize, columns: &Cut) -> Cut {
        let (size, step) = (self.nest.sizes[at], if self.is_transposed { LANES } else { 1 });
        let most = (self.room.rows(columns.tile) / step).max(1) * step;
        // The pixels of a blocked map, which come in few sizes.
        if columns.size == LANES && at > 0 {
            let fewest = divide_up(size, most);
            let even = (fewest..=2 * fewest).find(|tiles| size % (tiles * step) == 0);
            let tile = divide_up(size, fewest * step) * step;
            return even
                .map_or(Cut { is_whole: fewest == 1, ..Cut::any(size, tile) }, |it| Cut::exact(size, size / it));
        }
        // A single tile spares a second reading.
        if self.is_swept(at) && self.nest.stores.iter().any(|(access, _)| access.strides[at] != 0) {
            let tile = power_above(size).max(VECTOR).min(most);
            return Cut { is_whole: size <= tile, ..Cut::any(size, tile) };
        }
        let needed = if size < LANES && at > 0 { power_above(size) } else { most };
        Cut::any(size, power_below(USUAL_TILE / columns.tile).min(needed).max(step).min(most))
    }
}
