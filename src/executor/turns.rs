//! A chip that saturates has one overflow flag for all its streams, so threads take turns on it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use jumar_ir::Chip;

/// By context, since one may be opened or borrowed many times.
static LOCKS: Mutex<BTreeMap<usize, Weak<Mutex<()>>>> = Mutex::new(BTreeMap::new());

/// The lock of one device, or none if its chip has infinities.
#[derive(Debug, Clone)]
pub(crate) struct Turns(Option<Arc<Mutex<()>>>);

impl Turns {
    pub(super) fn of(context: &jumar_acl::Device, chip: &Chip) -> Self {
        if !chip.capabilities().saturates {
            return Self(None);
        }
        let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&context.id()).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(context.id(), Arc::downgrade(&lock));
        Self(Some(lock))
    }

    /// Waits for this thread's turn, which lasts until the result is dropped.
    #[must_use]
    pub fn take(&self) -> Option<MutexGuard<'_, ()>> {
        self.0.as_ref().map(|lock| lock.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
