//! Counting memory. The counts cover the whole process, so such tests must not run side by side.

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Stats, StatsAlloc};

/// The type of [`COUNTING`].
pub type Counting = &'static StatsAlloc<System>;

/// Install it with `#[global_allocator] static HEAP: Counting = COUNTING;`.
pub const COUNTING: Counting = &INSTRUMENTED_SYSTEM;

/// Bytes allocated and not yet freed.
pub fn live_bytes() -> usize {
    let stats: Stats = COUNTING.stats();
    stats
        .bytes_allocated
        .saturating_sub(stats.bytes_deallocated)
}

/// Allocations and reallocations so far.
pub fn allocations() -> usize {
    let stats: Stats = COUNTING.stats();
    stats.allocations + stats.reallocations
}
