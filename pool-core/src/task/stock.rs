//! Memory for cells, and what a thread remembers about the last ones that it made.
//!
//! A thread that submits a batch and then joins it would spend most of its time in the allocator,
//! and waiting for cells to come back from a worker's cache one by one. So it keeps the blocks that
//! it frees, up to 128 KiB, and uses the order of its submits to foresee its joins.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::ptr::NonNull;

use crate::sync;

/// Holds the cell of a task whose captures and result are each up to 24 bytes.
const BLOCK: Layout = Layout::new::<[u64; 13]>();
/// Checkers should see every block freed.
const KEEPS_BLOCKS: bool = !cfg!(any(loom, miri, sanitized));
/// The most submits remembered, and so the most blocks kept.
const REMEMBERED: usize = 1024;
/// How many cells the cache is asked for at a time.
const STRIDE: u32 = 16;

/// Numbers the cells that one thread makes. It wraps.
#[derive(Clone, Copy)]
pub(super) struct Serial(u32);

#[derive(Default)]
struct Stock {
    /// Unused allocations of `BLOCK`.
    free: Vec<NonNull<u8>>,
    /// The latest cells by serial. They may be gone, so these are only hints for the cache.
    made: Vec<*const u8>,
    next: u32,
}

std::thread_local! {
    static STOCK: RefCell<Stock> = const {
        RefCell::new(Stock { free: Vec::new(), made: Vec::new(), next: 0 })
    };
}

/// Allocates room for a `T`, which must not be zero-sized.
#[inline]
pub(super) fn allocate<T>() -> (NonNull<T>, Serial) {
    const { assert!(size_of::<T>() > 0) };
    let fresh = || {
        // SAFETY: the size is not zero.
        let block: *mut u8 = unsafe { alloc::alloc(layout::<T>()) };
        NonNull::new(block).unwrap_or_else(|| alloc::handle_alloc_error(layout::<T>()))
    };
    let kept = with_stock(|stock| {
        let block: Option<NonNull<u8>> = is_small::<T>().then(|| stock.free.pop()).flatten();
        let block: NonNull<u8> = block.unwrap_or_else(fresh);
        (block, stock.remember(block))
    });
    let (block, serial): (NonNull<u8>, Serial) = kept.unwrap_or_else(|| (fresh(), Serial(0)));
    (block.cast(), serial)
}

/// Frees a block without dropping what is in it.
///
/// # Safety
///
/// It must come from [`allocate`] for the same `T`, and must not be used again.
#[inline]
pub(super) unsafe fn release<T>(block: NonNull<T>) {
    let keep = |stock: &mut Stock| {
        // No more than the thread has made, so one that only runs tasks keeps nothing.
        let is_wanted: bool = KEEPS_BLOCKS && stock.free.len() < stock.made.len();
        is_wanted.then(|| stock.free.push(block.cast()))
    };
    if !is_small::<T>() || with_stock(keep).flatten().is_none() {
        // SAFETY: by the caller's promise it was allocated with this layout.
        unsafe { alloc::dealloc(block.as_ptr().cast(), layout::<T>()) };
    }
}

impl Serial {
    /// The cell is being joined, so the ones made after it probably will be.
    #[inline]
    pub(super) fn foresee(self) {
        if self.0.is_multiple_of(STRIDE) {
            self.prefetch_next();
        }
    }

    /// How many cells this thread has made since `cell`, if it remembers making that.
    pub(super) fn followers<T>(self, cell: *const T) -> usize {
        let count = |stock: &mut Stock| {
            let is_mine: bool = stock.made.get(self.0 as usize % REMEMBERED) == Some(&cell.cast());
            is_mine.then(|| stock.next.wrapping_sub(self.0).saturating_sub(1) as usize)
        };
        with_stock(count).flatten().unwrap_or(0)
    }

    #[inline(never)]
    fn prefetch_next(self) {
        with_stock(|stock| {
            let ahead: u32 = stock.next.wrapping_sub(self.0);
            if (2..=REMEMBERED as u32).contains(&ahead) {
                for step in 1..ahead.min(STRIDE + 1) {
                    let index: usize = self.0.wrapping_add(step) as usize % REMEMBERED;
                    stock.made.get(index).inspect(|&&cell| prefetch(cell));
                }
            }
        });
    }
}

/// Asks the cache for the cell at `address`, without touching it.
#[inline]
pub(super) fn prefetch(address: *const u8) {
    sync::prefetch_to_write(address, BLOCK.size());
}

impl Stock {
    #[inline]
    fn remember(&mut self, block: NonNull<u8>) -> Serial {
        let serial: u32 = self.next;
        self.next = serial.wrapping_add(1);
        match self.made.get_mut(serial as usize % REMEMBERED) {
            Some(place) => *place = block.as_ptr(),
            None => self.made.push(block.as_ptr()),
        }
        Serial(serial)
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        for block in &self.free {
            // SAFETY: the stock owns it, and small cells all have this layout.
            unsafe { alloc::dealloc(block.as_ptr(), BLOCK) };
        }
    }
}

/// `None` while the thread is ending, or if an allocator submits a task.
#[inline]
fn with_stock<R>(code: impl FnOnce(&mut Stock) -> R) -> Option<R> {
    let borrow = |stock: &RefCell<Stock>| Some(code(&mut *stock.try_borrow_mut().ok()?));
    STOCK.try_with(borrow).ok()?
}

const fn is_small<T>() -> bool {
    size_of::<T>() <= BLOCK.size() && align_of::<T>() <= BLOCK.align()
}

const fn layout<T>() -> Layout {
    if is_small::<T>() {
        BLOCK
    } else {
        Layout::new::<T>()
    }
}
