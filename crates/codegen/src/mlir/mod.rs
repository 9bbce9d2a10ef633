//! Writes a kernel in the form that the vendor's Triton front end gives to its compiler.
//!
//! `text` keeps the lines and names, `loops` the structure, `values` the arithmetic and `copies` the memory.

mod copies;
mod loops;
mod text;
pub(crate) mod upsample;
mod values;

use jumar_ir::Chip;

use self::text::Text;
use crate::nest::{Buffer, Loops};
use crate::schedule::Schedule;

/// A kernel's text, and how to launch it for one set of sizes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kernel {
    /// The name of its function.
    pub name: &'static str,
    /// Its MLIR.
    pub text: String,
    /// What it takes after the lock and the workspace of the vendor's, and before the grid.
    pub arguments: Vec<Argument>,
    /// The size of its grid, along the first axis.
    pub blocks: u32,
}

/// An argument of a kernel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Argument {
    /// An address.
    Buffer(Buffer),
    /// An `i64`.
    Size(i64),
    /// An `f32`.
    Number(f32),
}

struct Writer<'s> {
    schedule: &'s Schedule,
    text: Text,
}

pub(crate) fn write(name: &'static str, schedules: &[Schedule], chip: &Chip) -> Kernel {
    let blocks = schedules.iter().map(Schedule::jobs).fold(0, i64::saturating_add).min(chip.vector_cores().into());
    let mut text = Text::default();
    let [block, count] = text.grid();
    if let [schedule] = schedules {
        text = Writer { schedule, text }.jobs(&block, &count);
    } else {
        // Each starts on the block after the last job of the one before, so that small ones run side by side.
        let mut start = 0;
        for (number, schedule) in schedules.iter().enumerate() {
            let turn = text.size_parameter(&format!("turn{number}"), blocks - start);
            let busy = text.size_parameter(&format!("busy{number}"), schedule.jobs().min(blocks));
            let turned = text.op(0, "turned", format_args!("arith.addi {block}, {turn} : index"));
            let first = text.op(0, "first_job", format_args!("arith.remsi {turned}, {count} : index"));
            let has_job = text.op(0, "has_job", format_args!("arith.cmpi slt, {first}, {busy} : index"));
            let part = Writer { schedule, text: Text::of_part(number) }.jobs(&first, &count);
            text.enclose(format_args!("scf.if {has_job}"), part);
            start = (start + schedule.jobs()) % blocks;
        }
    }
    text.finish(name, blocks)
}

impl Writer<'_> {
    /// The loops of the tile among `loops`, rows first.
    fn axes(&self, loops: Loops) -> Vec<usize> {
        let tiling = &self.schedule.tiling;
        tiling.rows.into_iter().chain([tiling.columns]).filter(|at| loops >> at & 1 == 1).collect()
    }

    /// The sizes of a tile along some axes. One number is a tile of one element.
    fn sizes(&self, axes: &[usize]) -> Vec<i64> {
        axes.iter().map(|&at| self.schedule.tiling.cuts[at].tile).chain(axes.is_empty().then_some(1)).collect()
    }

    /// The type of a tile of something that changes along `loops`.
    fn tile_type(&mut self, loops: Loops, element: &str) -> String {
        let axes = self.axes(loops);
        let name = match axes[..] {
            [] => "one",
            [only] if only != self.schedule.tiling.columns => "column",
            [_] if self.schedule.tiling.rows.is_some() => "row",
            _ => "tile",
        };
        let name = if element == "f32" { format!("!{name}") } else { format!("!{name}_{element}") };
        self.text.alias(name, text::shaped("tensor", &self.sizes(&axes), element))
    }
}
