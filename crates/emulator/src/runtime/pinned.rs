//! Host memory from `aclrtMallocHost`, or registered: the only kind that a queued copy may use.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use crate::fault::{Result, ensure, fault};

pub(crate) static PINNED: Mutex<Pinned> = Mutex::new(Pinned(BTreeMap::new()));

pub(crate) struct Pinned(BTreeMap<usize, Region>);

#[derive(Clone, Copy)]
enum Region {
    Allocated(Layout),
    /// So many bytes of the client's own.
    Registered(usize),
}

impl Region {
    fn size(self) -> usize {
        match self {
            Self::Allocated(layout) => layout.size(),
            Self::Registered(size) => size,
        }
    }
}

impl Pinned {
    pub fn allocate(&mut self, size: usize) -> Result<usize> {
        ensure!(size > 0, INVALID_PARAM, "cannot allocate 0 bytes");
        let refused = || fault!(OUT_OF_MEMORY, "the host has no {size} bytes");
        let layout = Layout::from_size_align(size, 64).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let address = ptr::NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refused)?;
        let address = address.as_ptr().expose_provenance();
        self.0.insert(address, Region::Allocated(layout));
        Ok(address)
    }

    pub fn free(&mut self, address: usize) -> Result {
        let Some(&Region::Allocated(layout)) = self.0.get(&address) else {
            return Err(fault!(INVALID_PARAM, "{address:#x} is not pinned memory"));
        };
        self.0.remove(&address);
        // SAFETY: `allocate` made it with this layout, and it has just left the map.
        unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) };
        Ok(())
    }

    /// # Safety
    /// The bytes stay valid until they are unregistered.
    pub unsafe fn register(&mut self, address: usize, size: usize) -> Result {
        ensure!(address != 0 && size > 0, INVALID_PARAM, "cannot register {size} bytes at {address:#x}");
        let overlaps = self.holds(address, 1) || self.0.range(address..address.saturating_add(size)).next().is_some();
        ensure!(!overlaps, INVALID_PARAM, "the memory at {address:#x} is pinned already");
        self.0.insert(address, Region::Registered(size));
        Ok(())
    }

    pub fn unregister(&mut self, address: usize) -> Result {
        let is_registered = matches!(self.0.get(&address), Some(Region::Registered(_)));
        ensure!(is_registered, INVALID_PARAM, "{address:#x} is not registered");
        self.0.remove(&address);
        Ok(())
    }

    pub fn holds(&self, address: usize, count: usize) -> bool {
        let nearest = self.0.range(..=address).next_back();
        nearest.is_some_and(|(start, region)| (address - start).saturating_add(count) <= region.size())
    }

    pub fn bytes(&mut self, address: usize, count: usize) -> Result<&mut [u8]> {
        ensure!(self.holds(address, count), INVALID_PARAM, "pinned memory was freed before a queued copy had run");
        // SAFETY: the range is allocated, and ACL's contract keeps the client off it while a copy is queued.
        Ok(unsafe { std::slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), count) })
    }
}
