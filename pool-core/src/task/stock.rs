//! Memory for cells, and what a thread remembers about the last ones that it made.
//!
//! A thread that submits a batch and then joins it would spend most of its time in the allocator,
//! and waiting for cells to come back from a worker's cache one by one. So it keeps the blocks that
//! it frees, up to 144 KiB in all, and uses the order of its submits to foresee its joins.
//!
//! Where handles are dropped it is the worker that frees the cells. It gathers their blocks into
//! bundles, and leaves those in a small depot for the submitters.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::mem;
use std::ptr::NonNull;
use std::sync::Weak;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::block::{self, Block};
use crate::engine::Engine;

/// Checkers should see every block freed.
const KEEPS_BLOCKS: bool = !cfg!(any(loom, miri, sanitized));
/// The most submits that a thread remembers, and so the most blocks that it keeps.
const REMEMBERED: usize = 1024;
/// The blocks in a bundle, and the most bundles in the depot.
const BUNDLE: usize = 32;
const BUNDLES: usize = 16;
/// How many cells the cache is asked for at a time.
const STRIDE: u32 = 16;

/// Numbers the cells that one thread makes. It wraps.
#[derive(Clone, Copy)]
pub(super) struct Serial(u32);

struct Stock {
    free: Vec<Block>,
    /// The latest cells by serial. They may be gone, so these are only hints for the cache.
    made: Vec<*const u8>,
    next: u32,
    /// Placed blocks that it has allocated, less the loose ones that it would have kept if placed.
    placed: usize,
    /// The pool of the last handle that was dropped here, and how many more references to it the
    /// stock owns. Using them again saves counting.
    pool: Weak<Engine>,
    references: usize,
}

/// No one waits for its lock, so a fork in the middle of a visit leaves the child only slower.
struct Depot {
    is_stocked: AtomicBool,
    bundles: parking_lot::Mutex<Vec<Vec<Block>>>,
}

static DEPOT: Depot = Depot {
    is_stocked: AtomicBool::new(false),
    bundles: parking_lot::Mutex::new(Vec::new()),
};

std::thread_local! {
    static STOCK: RefCell<Stock> = const {
        RefCell::new(Stock {
            free: Vec::new(),
            made: Vec::new(),
            next: 0,
            placed: 0,
            pool: Weak::new(),
            references: 0,
        })
    };
}

/// Allocates room for a `T`, which must not be zero-sized.
#[inline]
pub(super) fn allocate<T>() -> (NonNull<T>, Serial) {
    const { assert!(size_of::<T>() > 0) };
    let room = |stock: Option<&mut Stock>| match Block::holds::<T>() {
        true => stock.map_or_else(Block::loose, Stock::take).into_raw(),
        // SAFETY: the size is not zero.
        false => unsafe { block::allocate(Layout::new::<T>()) },
    };
    let kept = with_stock(|stock| {
        let cell: NonNull<u8> = room(Some(stock));
        (cell, stock.remember(cell))
    });
    let (cell, serial): (NonNull<u8>, Serial) = kept.unwrap_or_else(|| (room(None), Serial(0)));
    (cell.cast(), serial)
}

/// Frees the room without dropping what is in it.
///
/// # Safety
///
/// It must come from [`allocate`] for the same `T`, and must not be used again.
#[inline]
pub(super) unsafe fn release<T>(cell: NonNull<T>, has_run: bool) {
    if !Block::holds::<T>() {
        // SAFETY: by the caller's promise it was allocated with this layout.
        return unsafe { alloc::dealloc(cell.as_ptr().cast(), Layout::new::<T>()) };
    }
    // SAFETY: by the caller's promise it was a block.
    let block: Block = unsafe { Block::from_raw(cell.cast()) };
    if KEEPS_BLOCKS {
        with_stock(|stock| stock.keep(block, has_run));
    }
}

/// A clone of `pool`.
#[inline]
pub(super) fn refer_to(pool: &Weak<Engine>) -> Weak<Engine> {
    let kept = with_stock(|stock| stock.pool.ptr_eq(pool).then(|| stock.take_reference())?);
    kept.flatten().unwrap_or_else(|| pool.clone())
}

/// Keeps `pool` for [`refer_to`], or drops it.
#[inline]
pub(super) fn keep_reference(pool: Weak<Engine>) {
    with_stock(|stock| match stock.pool.ptr_eq(&pool) {
        _ if !KEEPS_BLOCKS => {}
        true if stock.references == REMEMBERED => {}
        true => {
            mem::forget(pool);
            stock.references += 1;
        }
        false => stock.change_pool(pool),
    });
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

    /// One stride ahead.
    #[inline(never)]
    fn prefetch_next(self) {
        with_stock(|stock| {
            let ahead: u32 = stock.next.wrapping_sub(self.0);
            if ahead <= REMEMBERED as u32 {
                for step in STRIDE..ahead.min(2 * STRIDE) {
                    let index: usize = self.0.wrapping_add(step) as usize % REMEMBERED;
                    stock.made.get(index).inspect(|&&it| block::prefetch(it));
                }
            }
        });
    }
}

impl Stock {
    #[inline]
    fn take(&mut self) -> Block {
        self.free.pop().unwrap_or_else(|| self.restock())
    }

    #[inline(never)]
    fn restock(&mut self) -> Block {
        if let Some(bundle) = DEPOT.withdraw() {
            self.free.extend(bundle);
            self.free.iter_mut().for_each(Block::touch);
        }
        self.free.pop().unwrap_or_else(|| {
            if !KEEPS_BLOCKS || self.placed == REMEMBERED {
                return Block::loose();
            }
            self.placed += 1;
            Block::placed()
        })
    }

    #[inline]
    fn keep(&mut self, block: Block, has_run: bool) {
        // Only a cell that goes to a worker and back gains much.
        let most: usize = if has_run { REMEMBERED } else { BUNDLE };
        // No more than the thread has made, so one that only runs tasks keeps at most a bundle.
        match self.free.len() < self.made.len().min(most) {
            true if block.is_placed() => self.free.push(block),
            true => self.placed = self.placed.saturating_sub(1),
            false if self.made.len() < BUNDLE => self.pass_on(block),
            false => {}
        }
    }

    #[inline(never)]
    fn pass_on(&mut self, block: Block) {
        self.free
            .reserve_exact(BUNDLE.saturating_sub(self.free.len()));
        self.free.push(block);
        if self.free.len() >= BUNDLE {
            DEPOT.deposit(mem::take(&mut self.free));
        }
    }

    #[inline]
    fn remember(&mut self, cell: NonNull<u8>) -> Serial {
        let serial: u32 = self.next;
        self.next = serial.wrapping_add(1);
        match self.made.get_mut(serial as usize % REMEMBERED) {
            Some(place) => *place = cell.as_ptr(),
            None => self.made.push(cell.as_ptr()),
        }
        Serial(serial)
    }

    #[inline]
    fn take_reference(&mut self) -> Option<Weak<Engine>> {
        self.references = self.references.checked_sub(1)?;
        // SAFETY: the copy owns one of the references to this pool that the stock forgot.
        Some(unsafe { std::ptr::read(&self.pool) })
    }

    #[inline(never)]
    fn change_pool(&mut self, pool: Weak<Engine>) {
        while self.take_reference().is_some() {}
        self.pool = pool;
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        self.change_pool(Weak::new());
        // So that a pool's workers leave nothing behind. If the depot is busy, they stay until the
        // next thread ends.
        (0..BUNDLES).map_while(|_| DEPOT.withdraw()).for_each(drop);
    }
}

impl Depot {
    /// Frees the blocks if there is no place for them.
    fn deposit(&self, bundle: Vec<Block>) {
        if let Some(mut bundles) = self.bundles.try_lock().filter(|it| it.len() < BUNDLES) {
            bundles.push(bundle);
            self.is_stocked.store(true, Relaxed);
        }
    }

    fn withdraw(&self) -> Option<Vec<Block>> {
        let mut bundles = (self.is_stocked.load(Relaxed)).then(|| self.bundles.try_lock())??;
        self.is_stocked.store(bundles.len() > 1, Relaxed);
        bundles.pop()
    }
}

/// `None` while the thread is ending, or if an allocator submits a task.
#[inline(always)]
fn with_stock<R>(code: impl FnOnce(&mut Stock) -> R) -> Option<R> {
    let borrow = |stock: &RefCell<Stock>| Some(code(&mut *stock.try_borrow_mut().ok()?));
    STOCK.try_with(borrow).ok()?
}
