//! A steady step allocates nothing on the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::idle_step::IdleStep;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work. The trait's own `realloc` and `alloc_zeroed` go through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_steady_step_allocates_nothing() {
    let mut step = IdleStep::new();
    let after_load = ALLOCATIONS.get();
    assert!(after_load > 0, "the counter counts");
    (0..3).for_each(|_| step.launch());
    assert_eq!(ALLOCATIONS.get(), after_load);
}
