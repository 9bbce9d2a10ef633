//! The kernel of an [`Upsample`].
//!
//! Along each axis a result is 3/4 of the nearer element and 1/4 of the farther, and an edge is its own neighbour. Only
//! whole rows of a tile can be shifted or interleaved, so the columns are resampled between two transposes.

use std::fmt::Display;

use jumar_ir::Chip;

use super::Kernel;
use super::text::{STORE, Text, element, in_type, joined, shaped};
use crate::nest::Buffer;
use crate::upsample::Upsample;

const NEAR: f32 = 0.75;
const FAR: f32 = 0.25;

/// A float32 tile.
#[derive(Clone)]
struct Tile {
    name: String,
    sizes: [i64; 2],
}

impl Tile {
    fn ty(&self) -> String {
        shaped("tensor", &self.sizes, "f32")
    }
}

/// Some rows of a plane in memory.
struct Rows {
    first: String,
    count: String,
}

struct Writer<'u> {
    upsample: &'u Upsample,
    text: Text,
}

pub(crate) fn write(upsample: &Upsample, chip: &Chip) -> Kernel {
    let mut writer = Writer { upsample, text: Text::default() };
    let ([block, blocks], jobs) = (writer.text.grid(), writer.text.size_parameter("jobs", upsample.jobs()));
    writer.text.open();
    writer.job();
    writer.text.close(format_args!("scf.for %job = {block} to {jobs} step {blocks}"));
    writer.text.finish("upsample", upsample.jobs().min(chip.vector_cores().into()))
}

impl Writer<'_> {
    fn job(&mut self) {
        let (upsample, [from, to]) = (self.upsample, self.upsample.scales());
        let tiles = self.text.size_parameter("tiles", upsample.tiles_per_plane());
        let height = self.text.size_parameter("height", upsample.sizes[1]);
        let plane = self.index("plane", "divsi", "%job", &tiles);
        let tile = self.index("", "remsi", "%job", &tiles);
        let first = self.with_number("first_row", "muli", &tile, upsample.tile[0]);
        let end = self.with_number("", "addi", &first, upsample.tile[0]);
        let end = self.index("end_row", "minsi", &end, &height);

        // The source's rows, with one more on each side where the plane has it.
        let [start, stop, limit] = [&first, &end, &height].map(|row| self.with_number("", "muli", row, from));
        let (above, below) = (self.with_number("", "subi", &start, 1), self.with_number("", "addi", &stop, 1));
        let (low, high) = (self.with_number("low", "maxsi", &above, 0), self.index("high", "minsi", &below, &limit));
        let rows = Rows { count: self.index("rows", "subi", &high, &low), first: low };
        let skipped = self.index("skipped", "subi", &rows.first, &above);
        let blend = self.blended_planes(&plane, &rows, &skipped, &limit);
        let (last, last_read) = (self.index("", "subi", &stop, &above), self.index("", "subi", &high, &start));
        let blend = self.with_row_repeated(&blend, &skipped, 0);
        let blend = self.with_row_repeated(&blend, last_read, last);

        let turned = self.resampled(&blend);
        let turned = self.transposed(&turned);
        let width = from * upsample.sizes[2];
        let edged = self.empty([turned.sizes[0] + 2, turned.sizes[1]]);
        let edged = self.with_rows(&edged, &turned, 1, 1);
        let edged = self.with_row_repeated(&edged, 1, 0);
        let edged = self.with_row_repeated(&edged, width, width + 1);
        let turned = self.resampled(&edged);
        let result = self.transposed(&turned);

        let count = self.index("", "subi", &end, &first);
        let [first, count, height] = [&first, &count, &height].map(|row| self.with_number("", "muli", row, to));
        self.store(&result, &plane, &Rows { first, count }, &height);
    }

    /// The weighted sum of the planes around `plane` of the result, with `rows` from the row `skipped` on.
    fn blended_planes(&mut self, plane: &str, rows: &Rows, skipped: &str, height: &str) -> Tile {
        let (upsample, [from, to]) = (self.upsample, self.upsample.scales());
        let depth = self.text.size_parameter("depth", upsample.sizes[0]);
        let [source_depth, result_depth] = [from, to].map(|scale| self.with_number("", "muli", &depth, scale));
        let (volume, level) =
            (self.index("volume", "divsi", plane, &result_depth), self.index("level", "remsi", plane, &result_depth));
        let (origin, top) =
            (self.index("", "muli", &volume, &source_depth), self.with_number("", "subi", &source_depth, 1));
        // One more than the first plane, which may be -1.
        let after_first = if upsample.is_gradient {
            self.with_number("", "muli", &level, 2)
        } else {
            let next = self.with_number("", "addi", &level, 1);
            self.with_number("", "divsi", &next, 2)
        };
        let zero = self.text.float(0.0);
        let start = self.filled(&zero, [from * upsample.tile[0] + 2, from * upsample.tile[1]]);

        self.text.open();
        let after = self.index("", "addi", &after_first, "%tap");
        let source = self.with_number("", "subi", &after, 1);
        let source = self.with_number("", "maxsi", &source, 0);
        let source = self.index("", "minsi", &source, &top);
        let source = self.index("source", "addi", &origin, &source);
        // A plane of the larger volume is near the one of the smaller at half its level.
        let (large, small) = if upsample.is_gradient {
            (self.with_number("", "addi", &after, 1), self.with_number("", "addi", &level, 1))
        } else {
            (self.with_number("", "addi", &level, 2), after)
        };
        let halved = self.with_number("", "divsi", &large, 2);
        let is_near = self.text.op(2, "is_near", format_args!("arith.cmpi eq, {halved}, {small} : index"));
        let [near, far] = [NEAR, FAR].map(|weight| self.text.float(weight));
        let weight = self.text.op(2, "weight", format_args!("arith.select {is_near}, {near}, {far} : f32"));
        let (loaded, weights) =
            (self.load(start.sizes, &source, rows, skipped, height), self.filled(&weight, start.sizes));
        let term = self.binary("mulf", &loaded, &weights);
        let sum = self.binary("addf", &Tile { name: "%so_far".into(), ..start }, &term);
        let (ty, [first, taps, one]) = (sum.ty(), [0, upsample.taps(), 1].map(|it| self.text.index(it)));
        self.text.line(2, format_args!("scf.yield {} : {ty}", sum.name));
        let carried = format!("iter_args(%so_far = {}) -> ({ty})", start.name);
        self.text.close(format_args!("%blend = scf.for %tap = {first} to {taps} step {one} {carried}"));
        Tile { name: "%blend".into(), ..sum }
    }

    /// Doubles or halves the rows of a tile that has a neighbour above them and one below.
    fn resampled(&mut self, tile: &Tile) -> Tile {
        let (inner, far) = (tile.sizes[0] - 2, self.scaled(tile, FAR));
        if self.upsample.is_gradient {
            let [above, upper, lower, below] = [0, 1, 2, 3].map(|first| self.rows(&far, first, inner / 2, 2));
            let (outer, near) = (self.binary("addf", &above, &below), self.binary("addf", &upper, &lower));
            let near = self.scaled(&near, NEAR / FAR);
            return self.binary("addf", &near, &outer);
        }
        let near = self.rows(tile, 1, inner, 1);
        let (near, doubled) = (self.scaled(&near, NEAR), self.empty([2 * inner, tile.sizes[1]]));
        [0, 1].into_iter().fold(doubled, |doubled, parity| {
            let far = self.rows(&far, 2 * parity, inner, 1);
            let sum = self.binary("addf", &near, &far);
            self.with_rows(&doubled, &sum, parity, 2)
        })
    }

    fn load(&mut self, sizes: [i64; 2], plane: &str, rows: &Rows, skipped: &str, height: &str) -> Tile {
        let (element, width) = (element(self.upsample.dtype), self.upsample.scales()[0] * self.upsample.sizes[2]);
        let (memory, memory_type) = self.in_memory(Buffer::Operand(0), plane, rows, height, width);
        let whole = shaped("memref", &sizes, element);
        let part = format!("memref<?x{width}x{element}, strided<[{}, 1], offset: ?>>", sizes[1]);
        let buffer = self.text.op(2, "buffer", format_args!("memref.alloc() : {whole}"));
        let window = format!("[{skipped}, 0] [{}, {width}] [1, 1]", rows.count);
        let target = self.text.op(2, "", format_args!("memref.subview {buffer}{window} : {whole} to {part}"));
        self.text.line(2, format_args!("memref.copy {memory}, {target} : {memory_type} to {part}"));
        let narrow = self.text.op(2, "", format_args!("bufferization.to_tensor {buffer} restrict writable : {whole}"));
        let [from, to] = [element, "f32"].map(|element| shaped("tensor", &sizes, element));
        self.tile(sizes, format_args!("arith.extf {narrow} : {from} to {to}"))
    }

    fn store(&mut self, tile: &Tile, plane: &str, rows: &Rows, height: &str) {
        let (element, width) = (element(self.upsample.dtype), self.upsample.scales()[1] * self.upsample.sizes[2]);
        let (memory, memory_type) = self.in_memory(Buffer::Result(0), plane, rows, height, width);
        let (whole, part) = (shaped("tensor", &tile.sizes, element), format!("tensor<?x{width}x{element}>"));
        let narrow = self.text.op(1, "", format_args!("arith.truncf {} : {} to {whole}", tile.name, tile.ty()));
        let window = format!("[0, 0] [{}, {width}] [1, 1]", rows.count);
        let filled = self.text.op(1, "", format_args!("tensor.extract_slice {narrow}{window} : {whole} to {part}"));
        self.text.line(1, format_args!("{STORE} {filled} in writable {memory} : ({part}, {memory_type}) -> ()"));
    }

    /// A view of some rows, and its type.
    fn in_memory(&mut self, buffer: Buffer, plane: &str, rows: &Rows, height: &str, width: i64) -> (String, String) {
        let row = self.index("", "muli", plane, height);
        let row = self.index("", "addi", &row, &rows.first);
        let (offset, element) = (self.with_number("at", "muli", &row, width), element(self.upsample.dtype));
        let (all, sizes) = (shaped("memref", &["?"], element), [rows.count.clone(), width.to_string()]);
        let ty = shaped("memref", &in_type(&sizes), &format!("{element}, strided<[{width}, 1], offset: ?>"));
        let place = format!("offset: [{offset}], sizes: [{}], strides: [{width}, 1]", joined(sizes));
        let buffer = self.text.buffer(buffer, all.clone());
        let cast = format!("memref.reinterpret_cast {buffer} to {place} : {all} to {ty}");
        (self.text.op(self.text.depth(), "", cast), ty)
    }

    fn with_row_repeated(&mut self, tile: &Tile, from: impl Display, to: impl Display) -> Tile {
        let row = self.rows(tile, from, 1, 1);
        self.with_rows(tile, &row, to, 1)
    }

    fn rows(&mut self, tile: &Tile, first: impl Display, count: i64, step: i64) -> Tile {
        let sizes = [count, tile.sizes[1]];
        let (window, part) = (format!("[{first}, 0] [{}] [{step}, 1]", joined(sizes)), shaped("tensor", &sizes, "f32"));
        self.tile(sizes, format_args!("tensor.extract_slice {}{window} : {} to {part}", tile.name, tile.ty()))
    }

    fn with_rows(&mut self, tile: &Tile, rows: &Tile, first: impl Display, step: i64) -> Tile {
        let place = format!("{}[{first}, 0] [{}] [{step}, 1]", tile.name, joined(rows.sizes));
        let types = format!("{} into {}", rows.ty(), tile.ty());
        self.tile(tile.sizes, format_args!("tensor.insert_slice {} into {place} : {types}", rows.name))
    }

    fn transposed(&mut self, tile: &Tile) -> Tile {
        let sizes = [tile.sizes[1], tile.sizes[0]];
        Tile { name: self.text.transposed(1, &tile.name, [&tile.ty(), &shaped("tensor", &sizes, "f32")]), sizes }
    }

    fn scaled(&mut self, tile: &Tile, factor: f32) -> Tile {
        let factor = self.text.float(factor);
        let factors = self.filled(&factor, tile.sizes);
        self.binary("mulf", tile, &factors)
    }

    fn binary(&mut self, op: &str, left: &Tile, right: &Tile) -> Tile {
        self.tile(left.sizes, format_args!("arith.{op} {}, {} : {}", left.name, right.name, left.ty()))
    }

    fn filled(&mut self, number: &str, sizes: [i64; 2]) -> Tile {
        Tile { name: self.text.filled(self.text.depth(), number, "f32", &shaped("tensor", &sizes, "f32")), sizes }
    }

    fn empty(&mut self, sizes: [i64; 2]) -> Tile {
        self.tile(sizes, format_args!("tensor.empty() : {}", shaped("tensor", &sizes, "f32")))
    }

    fn tile(&mut self, sizes: [i64; 2], op: impl Display) -> Tile {
        Tile { name: self.text.op(self.text.depth(), "", op), sizes }
    }

    fn index(&mut self, hint: &str, op: &str, left: &str, right: &str) -> String {
        self.text.pure(self.text.depth(), hint, format!("arith.{op} {left}, {right} : index"))
    }

    fn with_number(&mut self, hint: &str, op: &str, left: &str, right: i64) -> String {
        if (op, right) == ("muli", 1) {
            return left.to_owned();
        }
        let right = self.text.index(right);
        self.index(hint, op, left, &right)
    }
}
