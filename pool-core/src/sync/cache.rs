//! Hints to the processor's cache. They never touch memory, so any address will do.
//!
//! An atomic operation waits for the cache misses before it, so in a loop that takes a lock for
//! each task, misses come one at a time. Asking for many lines at once lets them overlap.

const LINE: usize = 64;

/// Starts fetching `count` values from `first` on, which this thread is about to read.
#[inline]
pub(crate) fn prefetch<T>(first: *const T, count: usize) {
    for _line in lines(first, count) {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        // SAFETY: the instruction cannot fault, and changes nothing that a program can see.
        unsafe {
            std::arch::asm!("prefetcht0 [{}]", in(reg) _line, options(nomem, nostack));
        }
    }
}

/// As [`prefetch`], for values that this thread is about to write. It does nothing for a line that
/// this core has a copy of, even one that it may only read.
#[inline]
pub(crate) fn prefetch_to_write<T>(first: *const T, count: usize) {
    for _line in lines(first, count) {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        // SAFETY: as for `prefetch`. Processors that lack the instruction skip it, except the
        // first 64-bit Pentium 4s, which end the process.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nomem, nostack));
        }
    }
}

#[inline]
fn lines<T>(first: *const T, count: usize) -> impl Iterator<Item = usize> {
    (0..(count * size_of::<T>()).div_ceil(LINE))
        .map(move |line| first.addr().wrapping_add(line * LINE))
}
