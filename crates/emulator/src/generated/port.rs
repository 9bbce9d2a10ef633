//! A kernel's way to device memory, which notes what each block touches.

use std::borrow::Cow;
use std::ops::Range;

use super::tile::{Data, Element, Tile, View, check_room, misuse, spread};
use crate::fault::{Result, ensure};
use crate::runtime::{Memory, spoil};
use crate::tensor::walk::{Walk, gather_bytes, scatter_bytes};
use crate::tensor::{Overflow, Tensor};

/// A shorter run of bytes costs as much as this.
const SHORTEST_RUN: usize = 32;

/// What a launch does with one pointer: the bytes after it that it reaches, and whether it writes any.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub bytes: usize,
    pub is_written: bool,
}

pub enum Port<'a> {
    /// Nothing is read or written, and tiles hold zeros.
    Counting {
        reaches: Vec<Reach>,
        moved: usize,
    },
    Running(Running<'a>),
}

pub struct Running<'a> {
    pub memory: &'a mut Memory,
    /// By parameter.
    pub addresses: &'a [usize],
    /// By parameter, whether the launch writes near what it reaches. Only then can a read race.
    pub is_contested: Vec<bool>,
    pub touches: Vec<Touch>,
    pub is_broken: bool,
}

pub struct Touch {
    bytes: Range<usize>,
    block: u32,
    is_write: bool,
    pointer: usize,
}

impl Touch {
    /// Whether all that starts later and races with `earlier` races with this one too.
    fn stands_for(&self, earlier: &Self) -> bool {
        (earlier.block, earlier.is_write) == (self.block, self.is_write) && earlier.bytes.end <= self.bytes.end
    }
}

/// Some elements behind a pointer, as one block uses them.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub pointer: usize,
    pub element: Element,
    pub view: &'a View,
    pub block: u32,
}

impl Access<'_> {
    fn count(&self, reaches: &mut [Reach], is_write: bool) -> usize {
        let (reach, size, run) = (&mut reaches[self.pointer], self.element.size(), self.view.run());
        reach.bytes = reach.bytes.max(self.view.end().saturating_mul(size));
        reach.is_written |= is_write;
        self.view.len().checked_div(run).map_or(0, |runs| runs * (run * size).max(SHORTEST_RUN))
    }
}

impl Port<'_> {
    pub fn is_counting(&self) -> bool {
        matches!(self, Self::Counting { .. })
    }

    pub fn load(&mut self, access: Access) -> Result<Tile> {
        check_room(access.element, &access.view.sizes)?;
        match self {
            Self::Running(running) if access.view.len() > 0 => return running.load(access),
            Self::Running(_) => {}
            Self::Counting { reaches, moved } => *moved += access.count(reaches, false),
        }
        Ok(Tile::zeros(access.element, &access.view.sizes))
    }

    pub fn store(&mut self, access: Access, tile: &Tile) -> Result {
        check_room(access.element, &access.view.sizes)?;
        match self {
            Self::Running(running) if access.view.len() > 0 => return running.store(access, tile),
            Self::Running(_) => {}
            Self::Counting { reaches, moved } => *moved += access.count(reaches, true),
        }
        Ok(())
    }
}

impl Running<'_> {
    /// Returns the address of the first element, and the bytes from there to the end of the last.
    fn touch(&mut self, Access { pointer, element, view, block }: Access, is_write: bool) -> Result<(usize, usize)> {
        let (base, size) = (self.addresses[pointer], element.size());
        // This is counted from the pointer, so that no offset leads into another allocation.
        self.memory.check(base, view.end().saturating_mul(size)).map_err(|fault| misuse(fault.message))?;
        if self.is_contested[pointer] {
            let walk = Walk::new(&view.sizes, [&view.strides]);
            let (runs, run) = if walk.steps == [1] { (1, walk.row) } else { (walk.row, 1) };
            walk.rows([view.offset], &mut |[first]| {
                for start in (0..runs).map(|index| base + (first + index * walk.steps[0] as usize) * size) {
                    self.touches.push(Touch { bytes: start..start + run * size, block, is_write, pointer });
                }
            });
        }
        Ok((base + view.offset * size, (view.end() - view.offset) * size))
    }

    fn load(&mut self, access: Access) -> Result<Tile> {
        let ((address, span), Access { element, view, .. }) = (self.touch(access, false)?, access);
        let mut bytes = Cow::Borrowed(self.memory.bytes(address, span)?);
        if view.run() != view.len() {
            bytes = gather_bytes(&bytes, element.size(), &view.sizes, &view.strides).into();
        }
        let tensor = Tensor::from_bytes(element.dtype(), &view.sizes, &bytes);
        let data = match element.is_float() {
            true => Data::Floats(tensor.floats().into_owned().into()),
            false => Data::Ints(tensor.ints().into_owned().into()),
        };
        Ok(Tile::new(element, &view.sizes, data))
    }

    fn store(&mut self, access: Access, tile: &Tile) -> Result {
        if let Some(position) = tile.first_unfilled() {
            let cause = "depends on a part of a tile that was never filled";
            return Err(misuse(format!("element {position} of the {:?} that are stored {cause}", tile.shape)));
        }
        let ((address, span), Access { element, view, .. }) = (self.touch(access, true)?, access);
        let tensor = match &tile.data {
            Data::Floats(values) => Tensor::from_floats(&view.sizes, spread(values, view.len()).to_vec()),
            Data::Ints(values) => Tensor::from_ints(&view.sizes, spread(values, view.len()).to_vec()),
        };
        let tensor = tensor.with_dtype(element.dtype());
        let tensor = if self.is_broken { spoil(&tensor) } else { tensor };
        let target = self.memory.bytes_mut(address, span, 0)?;
        if view.run() == view.len() {
            tensor.write_bytes(target, Overflow::Infinity);
        } else {
            let mut bytes = vec![0; view.len() * element.size()];
            tensor.write_bytes(&mut bytes, Overflow::Infinity);
            scatter_bytes(target, element.size(), &view.sizes, &view.strides, &bytes);
        }
        Ok(())
    }

    /// Blocks run in no order, so none may touch what another writes.
    pub fn check_races(mut self) -> Result {
        self.touches.sort_unstable_by_key(|touch| touch.bytes.start);
        let mut open: Vec<&Touch> = Vec::new();
        for touch in &self.touches {
            open.retain(|earlier| earlier.bytes.end > touch.bytes.start);
            for earlier in open.iter().filter(|earlier| earlier.block != touch.block) {
                let (blocks, offset) =
                    ([earlier.block, touch.block], touch.bytes.start - self.addresses[touch.pointer]);
                let verb = if earlier.is_write && touch.is_write { "both write" } else { "read and write" };
                ensure!(
                    !(earlier.is_write || touch.is_write),
                    AI_CORE_EXCEPTION,
                    "the blocks {blocks:?} {verb} byte {offset} of parameter {}",
                    touch.pointer
                );
            }
            open.retain(|earlier| !touch.stands_for(earlier));
            open.push(touch);
        }
        Ok(())
    }
}
