//! The memory of a small cell.
//!
//! A *loose* block is the least that the allocator can give. In a *placed* one, all that a worker
//! touches is in one cache line that no other cell shares. That takes longer to allocate, so it is
//! for blocks that are used many times. The cell's address tells which kind it is in.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use crate::sync;

const LINE: usize = 64;
/// Holds the cell of a task whose captures and result are each up to 24 bytes.
const LOOSE: Layout = layout(104, 16);
const PLACED: Layout = layout(2 * LINE, LINE);
/// Where the cell is in a placed block.
const OFFSET: usize = PLACED.size() - LOOSE.size();
const _: () = assert!(OFFSET % LOOSE.align() == size_of::<u64>());

/// Owns the room for one small cell, with nothing in it.
pub(super) struct Block(NonNull<u8>);

// SAFETY: it is only memory.
unsafe impl Send for Block {}

impl Block {
    pub(super) const fn holds<T>() -> bool {
        size_of::<T>() <= LOOSE.size() && align_of::<T>() <= size_of::<u64>()
    }

    #[inline]
    pub(super) fn loose() -> Self {
        // SAFETY: the size is not zero.
        Self(unsafe { allocate(LOOSE) })
    }

    pub(super) fn placed() -> Self {
        // SAFETY: the size is not zero, and the offset is less.
        Self(unsafe { allocate(PLACED).add(OFFSET) })
    }

    #[inline]
    pub(super) fn is_placed(&self) -> bool {
        is_placed(self.0.as_ptr())
    }

    /// Takes its cache lines from other cores, without waiting for them.
    #[inline]
    pub(super) fn touch(&mut self) {
        for at in [0, LINE - OFFSET, LOOSE.size() - 1] {
            // SAFETY: the room is this long, and nothing is in it.
            unsafe { self.0.add(at).write_volatile(0) };
        }
    }

    #[inline]
    pub(super) fn into_raw(self) -> NonNull<u8> {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    ///
    /// `cell` must come from [`into_raw`](Self::into_raw), and must not be used again.
    #[inline]
    pub(super) unsafe fn from_raw(cell: NonNull<u8>) -> Self {
        Self(cell)
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it owns a block of the kind that its address tells.
        unsafe {
            match self.is_placed() {
                true => alloc::dealloc(self.0.as_ptr().sub(OFFSET), PLACED),
                false => alloc::dealloc(self.0.as_ptr(), LOOSE),
            }
        }
    }
}

/// Asks the cache for what a worker needs of the cell at `address`, without touching it.
#[inline]
pub(super) fn prefetch(address: *const u8) {
    sync::prefetch_to_write(address.wrapping_add(LINE - OFFSET), 1);
    if !is_placed(address) {
        sync::prefetch_to_write(address.wrapping_add(LOOSE.size() - 1), 1);
    }
}

/// # Safety
///
/// The size must not be zero.
#[inline]
pub(super) unsafe fn allocate(layout: Layout) -> NonNull<u8> {
    // SAFETY: by the caller's promise.
    let block: *mut u8 = unsafe { alloc::alloc(layout) };
    NonNull::new(block).unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

#[inline]
fn is_placed(cell: *const u8) -> bool {
    !cell.addr().is_multiple_of(LOOSE.align())
}

const fn layout(size: usize, align: usize) -> Layout {
    match Layout::from_size_align(size, align) {
        Ok(layout) => layout,
        Err(_) => panic!("the alignment is a power of two"),
    }
}
