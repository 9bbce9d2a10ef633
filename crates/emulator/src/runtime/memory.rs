//! Device memory.
//!
//! Its addresses are made up and never reused. So the host cannot read through one, and a stale one is always caught.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::fault::{Result, ensure, fault};

/// Every floating-point type reads these bytes as NaN.
pub(super) const JUNK: u8 = 0xff;
/// Kernels move whole blocks of this many bytes, so ACL adds slack to every allocation.
pub(super) const BLOCK: usize = 32;
const ALIGNMENT: usize = 512;
/// What a dry device claims to have, so that any model fits.
const DRY_CAPACITY: usize = 1 << 40;

struct Allocation {
    size: usize,
    /// With the slack. Empty on a dry device.
    bytes: Vec<u8>,
}

pub(crate) struct Memory {
    allocations: BTreeMap<usize, Allocation>,
    held: usize,
    pub capacity: usize,
    /// Whether addresses are only checked, and nothing is stored.
    pub dry: bool,
}

impl Memory {
    pub fn new(capacity: usize, dry: bool) -> Self {
        Self { allocations: BTreeMap::new(), held: 0, capacity: if dry { DRY_CAPACITY } else { capacity }, dry }
    }

    pub fn held(&self) -> usize {
        self.held
    }

    pub fn available(&self) -> usize {
        self.capacity.saturating_sub(self.held)
    }

    pub fn owns(&self, address: usize) -> bool {
        self.allocations.contains_key(&address)
    }

    pub(super) fn allocate(&mut self, size: usize) -> Result<usize> {
        static NEXT: AtomicUsize = AtomicUsize::new(0x1200_0000_0000);
        ensure!(size > 0, INVALID_PARAM, "cannot allocate 0 bytes");
        let (available, capacity) = (self.available(), self.capacity);
        ensure!(size <= available, OUT_OF_MEMORY, "cannot allocate {size} bytes: {available} of {capacity} are free");
        let (mut bytes, with_slack) = (Vec::new(), size.next_multiple_of(BLOCK) + BLOCK);
        if !self.dry {
            bytes.try_reserve_exact(with_slack).map_err(|_| fault!(OUT_OF_MEMORY, "the host has no {size} bytes"))?;
            bytes.resize(with_slack, JUNK);
        }
        let address = NEXT.fetch_add(with_slack.next_multiple_of(ALIGNMENT) + ALIGNMENT, Ordering::Relaxed);
        self.allocations.insert(address, Allocation { size, bytes });
        self.held += size;
        Ok(address)
    }

    /// Returns the size that it had.
    pub(super) fn free(&mut self, address: usize) -> Result<usize> {
        let freed = self.allocations.remove(&address);
        let size =
            freed.ok_or_else(|| fault!(INVALID_PARAM, "{address:#x} is not an allocation, or is freed already"))?.size;
        self.held -= size;
        Ok(size)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.around(address).is_some()
    }

    fn around(&self, address: usize) -> Option<(&usize, &Allocation)> {
        self.allocations.range(..=address).next_back().filter(|(start, it)| address - **start < it.size)
    }

    /// The allocation that holds `count` bytes at `address`, and their place in it.
    fn locate(&self, address: usize, count: usize) -> Result<(usize, Range<usize>)> {
        let Some((&start, Allocation { size, .. })) = self.around(address) else {
            return Err(fault!(INVALID_PARAM, "{address:#x} is not device memory: it was freed, or never allocated"));
        };
        let offset = address - start;
        ensure!(
            count <= size - offset,
            INVALID_PARAM,
            "{count} bytes at offset {offset} overrun an allocation of {size}"
        );
        Ok((start, offset..offset + count))
    }

    pub fn check(&self, address: usize, count: usize) -> Result {
        if count == 0 { Ok(()) } else { self.locate(address, count).map(drop) }
    }

    /// The bytes at `address`. A dry device has none.
    pub fn bytes(&self, address: usize, count: usize) -> Result<&[u8]> {
        if count == 0 {
            return Ok(&[]);
        }
        let (start, range) = self.locate(address, count)?;
        Ok(self.allocations[&start].bytes.get(range).unwrap_or_default())
    }

    /// The bytes at `address`, and `slack` more, which must be under a block. A dry device has none.
    pub fn bytes_mut(&mut self, address: usize, count: usize, slack: usize) -> Result<&mut [u8]> {
        if count == 0 {
            return Ok(&mut []);
        }
        let (start, range) = self.locate(address, count)?;
        let allocation = self.allocations.get_mut(&start);
        Ok(allocation.and_then(|it| it.bytes.get_mut(range.start..range.end + slack)).unwrap_or_default())
    }

    pub fn write(&mut self, address: usize, source: &[u8]) -> Result {
        let target = self.bytes_mut(address, source.len(), 0)?;
        target.copy_from_slice(&source[..target.len()]);
        Ok(())
    }

    /// A dry device reads as zeros.
    pub fn read(&self, address: usize, target: &mut [u8]) -> Result {
        match self.bytes(address, target.len())? {
            [] => target.fill(0),
            source => target.copy_from_slice(source),
        }
        Ok(())
    }
}
