//! Estimates how much of a core's buffer the vendor's compiler takes for a kernel, with double buffering.

use jumar_ir::{Chip, DType};

use crate::expr::{Expr, Unary};
use crate::nest::{Loops, Nest};

/// What the vendor's compiler keeps of the buffer, or loses to alignment.
pub(crate) const RESERVED_BYTES: i64 = 12 * 1024;
const LARGEST_TILE: i64 = 16384;

/// The buffer that a kernel takes, in bytes for each element, row and column of its tile.
pub(crate) struct Room {
    each_element: i64,
    each_row: i64,
    pub each_column: i64,
    /// For each element of a tile that is one whole row.
    each_of_one_row: i64,
    bytes: i64,
}

impl Room {
    pub fn new(nest: &Nest, rows: Option<usize>, swept: Loops, chip: &Chip) -> Self {
        let (column, row) = (1 << (nest.sizes.len() - 1), rows.map_or(0, |rows| 1 << rows));
        let taken = |span: Loops| {
            let is_of_span = |loops: Loops| loops & (row | column) == span;
            let copied = nest.accesses().filter(|it| is_of_span(it.loops())).map(|it| {
                let is_transposed = it.strides[nest.sizes.len() - 1] > 1;
                it.dtype.bits().div_ceil(8).max(2) as i64 * (2 + i64::from(is_transposed))
            });
            copied.sum::<i64>() + 4 * most_live(nest, swept, is_of_span)
        };
        // The compiler pads each number of a row to 32 bytes, and writes out what it cannot broadcast in passing.
        let (each_row, each_column) = if rows.is_some() { (8 * taken(row), taken(column)) } else { (0, 0) };
        let bytes = chip.capabilities().buffer_bytes - RESERVED_BYTES;
        let masks = nest
            .exprs
            .list
            .iter()
            .filter(|it| matches!(it, Expr::Reduce(.., at) if nest.reductions[*at].over == swept));
        let each_element = taken(row | column);
        // What is the same for every row is loaded once, and so has one buffer.
        let each_of_one_row = each_element - 4 * masks.count() as i64 + each_column / 2;
        Self { each_element: each_element + 8, each_row, each_column, each_of_one_row, bytes }
    }

    pub fn holds_one_row(&self, columns: i64) -> bool {
        columns * self.each_of_one_row <= self.bytes
    }

    /// The most columns of a tile with this many rows.
    pub fn columns(&self, rows: i64) -> i64 {
        ((self.bytes - rows * self.each_row) / (rows * self.each_element + self.each_column)).min(LARGEST_TILE / rows)
    }

    /// The most rows of a tile with this many columns.
    pub fn rows(&self, columns: i64) -> i64 {
        let left = self.bytes - columns * self.each_column;
        (left / (columns * self.each_element + self.each_row)).min(LARGEST_TILE / columns)
    }
}

/// The most float32 tiles of one span that are needed at once.
fn most_live(nest: &Nest, swept: Loops, is_of_span: impl Fn(Loops) -> bool) -> i64 {
    let list = &nest.exprs.list;
    let mut last_read: Vec<_> = (0..list.len()).collect();
    for (id, expr) in list.iter().enumerate() {
        for operand in expr.operands() {
            // What an inner loop reads outlives it.
            last_read[operand] =
                if nest.varies[operand] == nest.varies[id] { id } else { list.len() }.max(last_read[operand]);
            if matches!(expr, Expr::Reduce(..)) && last_read[operand] == list.len() {
                last_read[operand] = id;
            }
        }
    }
    let (mut changes, mut accumulators) = (vec![0; list.len() + 2], 0);
    for (id, &expr) in list.iter().enumerate() {
        match expr {
            Expr::Reduce(_, x, at) if is_of_span(nest.varies[x] | nest.reductions[at].over) => {
                accumulators += if nest.reductions[at].over == swept { 1 } else { 2 };
            }
            _ => {}
        }
        if is_of_span(nest.varies[id]) && !matches!(expr, Expr::Load(..)) {
            let scratch = match expr {
                Expr::Unary(Unary::Erf, _) => 4,
                Expr::Widen(x) if list[x].dtype() == DType::U1 => 3,
                _ => 0,
            };
            changes[id] += 1 + scratch;
            changes[id + 1] -= scratch;
            changes[last_read[id] + 1] -= 1;
        }
    }
    let live = changes.iter().scan(0, |live, change| {
        *live += change;
        Some(*live)
    });
    live.max().unwrap_or(0) + accumulators
}
