//! Device memory.
//!
//! Its addresses are made up and never reused. So the host cannot read through one, and a stale one is always caught.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::mapping::Piece;
use super::{Token, lock};
use crate::fault::{Fault, Result, ensure, fault};

/// Every floating-point type reads these bytes as NaN.
pub(super) const JUNK: u8 = 0xff;
/// Kernels move whole blocks of this many bytes, so ACL adds slack to every allocation.
pub(super) const BLOCK: usize = 32;
const ALIGNMENT: usize = 512;
/// What a dry device claims to have, so that any model fits.
const DRY_CAPACITY: usize = 1 << 40;

/// The size and the device of all memory in the process, by its address.
static OWNERS: Mutex<BTreeMap<usize, (usize, i32)>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(super) struct Allocation {
    pub size: usize,
    /// With the slack. Empty on a dry device.
    pub bytes: Vec<u8>,
    /// Whether it is made of pieces that the client has mapped.
    pub is_mapped: bool,
}

pub(crate) struct Memory {
    device: i32,
    pub(super) allocations: BTreeMap<usize, Allocation>,
    pub(super) pieces: BTreeMap<Token, Piece>,
    pub(super) held: usize,
    /// The other devices that copies may reach.
    pub peers: BTreeSet<i32>,
    pub capacity: usize,
    /// Whether addresses are only checked, and nothing is stored.
    pub dry: bool,
}

/// The start of `size` addresses that have never been used, with a gap after them.
pub(super) fn fresh_addresses(size: usize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1200_0000_0000);
    NEXT.fetch_add(size.next_multiple_of(ALIGNMENT) + ALIGNMENT, Ordering::Relaxed)
}

/// The device that has memory at `address`.
pub(crate) fn owner_of(address: usize) -> Option<i32> {
    let nearest = lock(&OWNERS).range(..=address).next_back().map(|(start, entry)| (*start, *entry));
    nearest.and_then(|(start, (size, device))| (address - start < size).then_some(device))
}

pub(super) fn is_any_owned(address: usize, size: usize) -> bool {
    owner_of(address).is_some() || lock(&OWNERS).range(address..address + size).next().is_some()
}

pub(super) fn disown(address: usize) {
    lock(&OWNERS).remove(&address);
}

impl Drop for Memory {
    fn drop(&mut self) {
        if !self.allocations.is_empty() {
            lock(&OWNERS).retain(|_, (_, device)| *device != self.device);
        }
    }
}

impl Memory {
    pub fn new(device: i32, capacity: usize, dry: bool) -> Self {
        let capacity = if dry { DRY_CAPACITY } else { capacity };
        Self {
            device,
            allocations: BTreeMap::new(),
            pieces: BTreeMap::new(),
            held: 0,
            peers: BTreeSet::new(),
            capacity,
            dry,
        }
    }

    pub fn held(&self) -> usize {
        self.held
    }

    pub fn available(&self) -> usize {
        self.capacity.saturating_sub(self.held)
    }

    pub(super) fn check_room(&self, size: usize) -> Result {
        ensure!(size > 0, INVALID_PARAM, "cannot allocate 0 bytes");
        let (available, capacity) = (self.available(), self.capacity);
        ensure!(size <= available, OUT_OF_MEMORY, "cannot allocate {size} bytes: {available} of {capacity} are free");
        Ok(())
    }

    pub(super) fn claim(&self, address: usize, size: usize) {
        lock(&OWNERS).insert(address, (size, self.device));
    }

    pub(super) fn allocate(&mut self, size: usize) -> Result<usize> {
        self.check_room(size)?;
        let (mut bytes, with_slack) = (Vec::new(), size.next_multiple_of(BLOCK) + BLOCK);
        if !self.dry {
            bytes.try_reserve_exact(with_slack).map_err(|_| fault!(OUT_OF_MEMORY, "the host has no {size} bytes"))?;
            bytes.resize(with_slack, JUNK);
        }
        let address = fresh_addresses(with_slack);
        self.allocations.insert(address, Allocation { size, bytes, is_mapped: false });
        self.claim(address, size);
        self.held += size;
        Ok(address)
    }

    /// Returns the size that it had.
    pub(super) fn free(&mut self, address: usize) -> Result<usize> {
        let size = self.allocations.get(&address).filter(|it| !it.is_mapped).map(|it| it.size);
        let size =
            size.ok_or_else(|| fault!(INVALID_PARAM, "{address:#x} is not an allocation, or is freed already"))?;
        self.allocations.remove(&address);
        disown(address);
        self.held -= size;
        Ok(size)
    }

    pub(super) fn around(&self, address: usize) -> Option<(&usize, &Allocation)> {
        self.allocations.range(..=address).next_back().filter(|(start, it)| address - **start < it.size)
    }

    /// The allocation that holds `count` bytes at `address`, and their place in it.
    fn locate(&self, address: usize, count: usize) -> Result<(usize, Range<usize>)> {
        let (&start, Allocation { size, .. }) = self.around(address).ok_or_else(|| self.not_held(address))?;
        let offset = address - start;
        ensure!(
            count <= size - offset,
            INVALID_PARAM,
            "{count} bytes at offset {offset} overrun an allocation of {size}"
        );
        Ok((start, offset..offset + count))
    }

    pub(super) fn is_on_peer(&self, address: usize) -> bool {
        !self.peers.is_empty() && owner_of(address).is_some_and(|owner| self.peers.contains(&owner))
    }

    pub(super) fn not_held(&self, address: usize) -> Fault {
        match owner_of(address) {
            Some(other) => {
                let rule = "only a copy may reach it, after aclrtDeviceEnablePeerAccess";
                fault!(INVALID_PARAM, "{address:#x} is memory of device {other}, not of {}: {rule}", self.device)
            }
            None => fault!(INVALID_PARAM, "{address:#x} is not device memory: it was freed, or never allocated"),
        }
    }

    /// A peer's memory is checked only when it is used.
    pub fn check(&self, address: usize, count: usize) -> Result {
        if count == 0 || self.is_on_peer(address) { Ok(()) } else { self.locate(address, count).map(drop) }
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
