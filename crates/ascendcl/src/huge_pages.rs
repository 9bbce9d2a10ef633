//! Kernels fill large, short-lived buffers, whose page faults would take longer than their arithmetic.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

/// The system's allocator, which asks for huge pages where some fit.
struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let skipped = block.align_offset(HUGE_PAGE);
        // SAFETY: the range lies within the block, and this advice changes no contents. A refusal does no harm.
        unsafe { libc::madvise(block.add(skipped).cast(), (size - skipped) & !(HUGE_PAGE - 1), libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call goes to the system's allocator.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
