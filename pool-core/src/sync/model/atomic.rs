//! Loom's atomics, with two additions.
//!
//! Loom bounds preemptions but not stale reads, whose combinations swamp a model of a whole pool.
//! So its atomic holds only the number of a write. That tells a stale read from a fresh one, and
//! an execution that has used up its share reads the newest write from then on.
//!
//! Loom also remembers only the last access to an atomic. A thread that loads and then stores hides
//! another thread's earlier load, and the order in which the store comes first is never tried. So
//! each reader leaves a mark of its own, which the next writer touches.

use std::fmt;
use std::sync::{Mutex, MutexGuard};

use loom::MAX_THREADS;
use loom::sync::{Condvar, atomic as raw};
pub use std::sync::atomic::Ordering;

use super::world;
use Ordering::Relaxed;

/// The number of no write. Comparing with it fails, and so reads the newest write.
const NO_WRITE: usize = usize::MAX;

/// What an [`Atomic`] can hold.
pub trait Word: Copy + PartialEq {
    /// The value for the account of a failure.
    fn shown(self) -> Option<u64>;
}

/// An atomic of any type, with the methods of std's.
pub struct Atomic<T> {
    write: raw::AtomicUsize,
    history: Mutex<History<T>>,
}

struct History<T> {
    values: Vec<T>,
    /// To loom, notifying a condvar that has no waiter is an access that orders no memory.
    marks: [Option<Condvar>; MAX_THREADS],
    /// Who has loaded since the last write.
    has_read: [bool; MAX_THREADS],
}

/// As std's.
pub type AtomicBool = Atomic<bool>;

/// As std's.
#[track_caller]
pub fn fence(order: Ordering) {
    world::note("fence", None);
    raw::fence(order);
}

#[expect(missing_docs, reason = "they are std's methods")]
impl<T: Word> Atomic<T> {
    pub fn new(value: T) -> Self {
        Self {
            write: raw::AtomicUsize::new(0),
            history: Mutex::new(History {
                values: vec![value],
                marks: Default::default(),
                has_read: Default::default(),
            }),
        }
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> T {
        if world::with(|world| !world.is_exploring || world.stale_reads == 0) {
            return self.newest(order);
        }
        let write: usize = self.write.load(order);
        let me: usize = world::me();
        let mut history = self.history();
        let (value, is_stale): (T, bool) =
            (history.values[write], write + 1 < history.values.len());
        history.has_read[me] = true;
        world::unexplored(|| history.marks[me].get_or_insert_default().notify_one());
        if is_stale {
            world::with(|world| world.stale_reads = world.stale_reads.saturating_sub(1));
        }
        world::note(if is_stale { "STALE load" } else { "load" }, value.shown());
        value
    }

    #[track_caller]
    pub fn store(&self, value: T, order: Ordering) {
        self.take_turn();
        let write: usize = self.append(value);
        world::unexplored(|| self.write.store(write, order));
        world::note("store", value.shown());
    }

    #[track_caller]
    pub fn swap(&self, value: T, order: Ordering) -> T {
        self.modify(order, |_| value)
    }

    #[track_caller]
    pub fn compare_exchange(
        &self,
        expected: T,
        value: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        match self.take_turn() {
            found if found == expected => Ok(self.replace(value, success)),
            _ => Err(self.value_of(world::unexplored(|| self.newest_write(failure)))),
        }
    }

    #[track_caller]
    pub fn compare_exchange_weak(
        &self,
        expected: T,
        value: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        self.compare_exchange(expected, value, success, failure)
    }

    #[track_caller]
    pub fn fetch_update(
        &self,
        success: Ordering,
        failure: Ordering,
        mut step: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut seen: T = self.load(failure);
        while let Some(value) = step(seen) {
            match self.compare_exchange(seen, value, success, failure) {
                Ok(before) => return Ok(before),
                Err(found) => seen = found,
            }
        }
        Err(seen)
    }

    /// A load that is never stale.
    #[track_caller]
    pub(super) fn newest(&self, order: Ordering) -> T {
        let value: T = self.value_of(self.newest_write(order));
        world::note("load", value.shown());
        value
    }

    #[track_caller]
    fn modify(&self, order: Ordering, step: impl FnOnce(T) -> T) -> T {
        self.replace(step(self.take_turn()), order)
    }

    /// Lets other threads go first, and returns the value after them.
    fn take_turn(&self) -> T {
        self.value_of(self.newest_write(Relaxed))
    }

    #[track_caller]
    fn replace(&self, value: T, order: Ordering) -> T {
        let write: usize = self.append(value);
        world::note("update to", value.shown());
        self.value_of(world::unexplored(|| self.write.swap(write, order)))
    }

    fn newest_write(&self, order: Ordering) -> usize {
        let outcome: Result<usize, usize> = self.write.compare_exchange(NO_WRITE, 0, order, order);
        outcome.expect_err("no write has that number")
    }

    /// Numbers a write, and shows loom that it races with the loads before it.
    fn append(&self, value: T) -> usize {
        let mut history = self.history();
        let has_read: [bool; MAX_THREADS] = std::mem::take(&mut history.has_read);
        for (mark, _) in history.marks.iter().zip(has_read).filter(|(_, it)| *it) {
            world::unexplored(|| mark.iter().for_each(Condvar::notify_one));
        }
        history.values.push(value);
        history.values.len() - 1
    }

    fn value_of(&self, write: usize) -> T {
        self.history().values[write]
    }

    fn history(&self) -> MutexGuard<'_, History<T>> {
        self.history.try_lock().expect("no thread switch holds it")
    }
}

impl<T: Word + Default> Default for Atomic<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> fmt::Debug for Atomic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Atomic").finish_non_exhaustive()
    }
}

macro_rules! operations {
    ($type:ty: $($name:ident $step:expr),+) => {
        impl Atomic<$type> {$(
            /// As std's.
            #[track_caller]
            pub fn $name(&self, operand: $type, order: Ordering) -> $type {
                self.modify(order, |value| $step(value, operand))
            }
        )+}
    };
}

macro_rules! words {
    ($($type:ty),+) => {$(
        impl Word for $type {
            fn shown(self) -> Option<u64> {
                Some(self as u64)
            }
        }

        operations!($type: fetch_or std::ops::BitOr::bitor, fetch_and std::ops::BitAnd::bitand);
    )+};
}

macro_rules! integers {
    ($($name:ident $type:ty),+) => {$(
        /// As std's.
        pub type $name = Atomic<$type>;

        words!($type);
        operations!($type: fetch_add <$type>::wrapping_add, fetch_sub <$type>::wrapping_sub);
        operations!($type: fetch_max Ord::max, fetch_min Ord::min);
    )+};
}

words!(bool);
integers!(AtomicU8 u8, AtomicU32 u32, AtomicU64 u64, AtomicUsize usize);
integers!(AtomicI32 i32, AtomicIsize isize);
