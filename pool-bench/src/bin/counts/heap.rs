//! An allocator that counts once it is told to.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

/// Off under callgrind, which would count these counters' atomics as the pool's.
static COUNTING: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicIsize = AtomicIsize::new(0);

pub(crate) fn start_counting() {
    COUNTING.store(true, Relaxed);
}

pub(crate) fn allocations() -> f64 {
    ALLOCATIONS.load(Relaxed) as f64
}

/// Bytes allocated less bytes freed.
pub(crate) fn bytes() -> f64 {
    BYTES.load(Relaxed) as f64
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if COUNTING.load(Relaxed) {
            ALLOCATIONS.fetch_add(1, Relaxed);
            BYTES.fetch_add(layout.size() as isize, Relaxed);
        }
        // SAFETY: the caller keeps `alloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if COUNTING.load(Relaxed) {
            BYTES.fetch_sub(layout.size() as isize, Relaxed);
        }
        // SAFETY: the caller keeps `dealloc`'s contract, and `System` made the block.
        unsafe { System.dealloc(block, layout) }
    }
}
