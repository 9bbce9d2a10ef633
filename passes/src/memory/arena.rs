//! Gives each buffer an offset.
//!
//! The values saved for a later stage are all alive at a cut, so they are packed first, in the order of their making.
//! From there the later stages are planned onward and forward in reverse: either way saved values only leave, and
//! temporaries fill the holes that they leave before they grow the stage's scratch block.
//!
//! A buffer that the side stream touches has its memory for the whole stage, so that reuse never makes a stream wait.

use std::collections::{BTreeMap, BTreeSet};

use jumar_ir::Stage;
use smallvec::SmallVec;

use super::buffers::Plan;
use crate::program::{Place, Region};

/// The place of each buffer, and the size of each block.
pub(super) struct Arena {
    pub places: Vec<Place>,
    pub constant_bytes: u64,
    pub saved_bytes: u64,
    pub scratch_bytes: Vec<u64>,
}

/// Kernels move whole 32-byte blocks and may touch one past the end. Each buffer starts on a multiple of 64.
fn footprint(bytes: u64) -> u64 {
    (bytes.next_multiple_of(32) + 32).next_multiple_of(64)
}

pub(super) fn place(plan: &Plan) -> Arena {
    let mut places: Vec<Option<Place>> =
        plan.buffers.iter().map(|b| b.region.map(|region| Place { region, offset: 0 })).collect();
    let mut spans: Vec<Option<(usize, usize)>> = vec![None; places.len()];
    for (time, step) in plan.steps.iter().enumerate() {
        step.buffers().for_each(|buffer| spans[buffer].get_or_insert((time, time)).1 = time);
    }
    let size = |buffer: usize| footprint(plan.buffers[buffer].bytes);
    let (mut constant_bytes, mut saved_bytes) = (0, 0);
    for (buffer, place) in places.iter_mut().enumerate() {
        let crosses = spans[buffer].is_some_and(|(first, last)| plan.steps[first].stage != plan.steps[last].stage);
        let (region, end) = match plan.buffers[buffer].region {
            Some(Region::Constants) => (Region::Constants, &mut constant_bytes),
            None if crosses => (Region::Saved, &mut saved_bytes),
            _ => continue,
        };
        *place = Some(Place { region, offset: *end });
        *end += size(buffer);
    }

    let plan_stage = |&stage: &Stage| {
        let mut times: Vec<usize> = (0..plan.steps.len()).filter(|&time| plan.steps[time].stage == stage).collect();
        let is_reversed = stage == Stage::Forward;
        if is_reversed {
            times.reverse();
        }
        let (mut saved, mut scratch) = (Holes::default(), Holes::default());
        let aside = times.iter().map(|&time| &plan.steps[time]).filter(|step| step.is_on_side_stream);
        let pinned: BTreeSet<usize> = aside.flat_map(|step| step.buffers()).collect();
        for &buffer in &pinned {
            places[buffer]
                .get_or_insert_with(|| Place { region: Region::Scratch, offset: scratch.take_or_grow(size(buffer)) });
        }
        for time in times {
            let mut touched: SmallVec<[usize; 8]> =
                plan.steps[time].buffers().filter(|&b| plan.buffers[b].region.is_none()).collect();
            touched.sort_unstable();
            touched.dedup();
            for &buffer in &touched {
                places[buffer].get_or_insert_with(|| match saved.take(size(buffer)) {
                    Some(offset) => Place { region: Region::Saved, offset },
                    None => Place { region: Region::Scratch, offset: scratch.take_or_grow(size(buffer)) },
                });
            }
            for buffer in touched.into_iter().filter(|buffer| !pinned.contains(buffer)) {
                let leaves = spans[buffer].is_some_and(|(first, last)| time == if is_reversed { first } else { last });
                if let Some(Place { region, offset }) = places[buffer].filter(|_| leaves) {
                    if region == Region::Saved { &mut saved } else { &mut scratch }.give_back(offset, size(buffer));
                }
            }
        }
        scratch.end
    };
    let scratch_bytes = Stage::ALL.iter().map(plan_stage).collect();
    let untouched = Place { region: Region::Scratch, offset: 0 };
    Arena {
        places: places.into_iter().map(|place| place.unwrap_or(untouched)).collect(),
        constant_bytes,
        saved_bytes,
        scratch_bytes,
    }
}

/// The free stretches of one block.
#[derive(Default)]
struct Holes {
    size_at: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
    end: u64,
}

impl Holes {
    /// Takes from the smallest hole that fits.
    fn take(&mut self, wanted: u64) -> Option<u64> {
        let &(size, offset) = self.by_size.range((wanted, 0)..).next()?;
        self.remove(offset, size);
        if size > wanted {
            self.give_back(offset + wanted, size - wanted);
        }
        Some(offset)
    }

    fn take_or_grow(&mut self, wanted: u64) -> u64 {
        self.take(wanted).unwrap_or_else(|| {
            let offset = self.end - self.remove_ending_at(self.end);
            self.end = offset + wanted;
            offset
        })
    }

    fn give_back(&mut self, offset: u64, size: u64) {
        let before = self.remove_ending_at(offset);
        let after = self.size_at.get(&(offset + size)).copied().unwrap_or(0);
        self.remove(offset + size, after);
        self.size_at.insert(offset - before, before + size + after);
        self.by_size.insert((before + size + after, offset - before));
    }

    /// Removes the hole that ends at `end`, and returns its size, or 0 if there is none.
    fn remove_ending_at(&mut self, end: u64) -> u64 {
        let last = self.size_at.range(..end).next_back().map(|(&offset, &size)| (offset, size));
        let Some((offset, size)) = last.filter(|(offset, size)| offset + size == end) else { return 0 };
        self.remove(offset, size);
        size
    }

    fn remove(&mut self, offset: u64, size: u64) {
        self.size_at.remove(&offset);
        self.by_size.remove(&(size, offset));
    }
}
