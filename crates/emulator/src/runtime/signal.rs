//! Wakes the threads that wait for another thread, or for another process.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::lock;

/// Locks that come free and deadlines that pass are not announced, so a thread that may await one looks this often.
pub(super) const TICK: Duration = Duration::from_millis(20);

static CHANGES: Mutex<u64> = Mutex::new(0);
static CHANGED: Condvar = Condvar::new();

/// Says that something has happened which a thread may be waiting for.
pub(super) fn announce() {
    *lock(&CHANGES) += 1;
    CHANGED.notify_all();
}

/// Made before a thread looks at the state, so that it misses no change that comes before it sleeps.
pub(super) struct Watch(u64);

impl Watch {
    pub fn start() -> Self {
        Self(*lock(&CHANGES))
    }

    pub fn sleep(self, at_most: Duration) {
        drop(CHANGED.wait_timeout_while(lock(&CHANGES), at_most, |changes| *changes == self.0));
    }
}
