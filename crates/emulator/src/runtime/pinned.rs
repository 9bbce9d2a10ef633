//! Host memory from `aclrtMallocHost`, the only kind that a queued copy may use.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use crate::fault::{Result, ensure, fault};

pub(crate) static PINNED: Mutex<Pinned> = Mutex::new(Pinned(BTreeMap::new()));

pub(crate) struct Pinned(BTreeMap<usize, Layout>);

impl Pinned {
    pub fn allocate(&mut self, size: usize) -> Result<usize> {
        ensure!(size > 0, INVALID_PARAM, "cannot allocate 0 bytes");
        let refused = || fault!(OUT_OF_MEMORY, "the host has no {size} bytes");
        let layout = Layout::from_size_align(size, 64).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let address = ptr::NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refused)?;
        let address = address.as_ptr().expose_provenance();
        self.0.insert(address, layout);
        Ok(address)
    }

    pub fn free(&mut self, address: usize) -> Result {
        let layout =
            self.0.remove(&address).ok_or_else(|| fault!(INVALID_PARAM, "{address:#x} is not pinned memory"))?;
        // SAFETY: `allocate` made it with this layout, and it has just left the map.
        unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) };
        Ok(())
    }

    pub fn holds(&self, address: usize, count: usize) -> bool {
        let nearest = self.0.range(..=address).next_back();
        nearest.is_some_and(|(start, layout)| (address - start).saturating_add(count) <= layout.size())
    }

    pub fn bytes(&mut self, address: usize, count: usize) -> Result<&mut [u8]> {
        ensure!(self.holds(address, count), INVALID_PARAM, "pinned memory was freed before a queued copy had run");
        // SAFETY: the range is allocated, and ACL's contract keeps the client off it while a copy is queued.
        Ok(unsafe { std::slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), count) })
    }
}
