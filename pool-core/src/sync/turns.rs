//! A brief lock that both submitters and workers take for every task.

use super::atomic::AtomicUsize;
use super::atomic::Ordering::Relaxed;
use super::{BriefGuard, BriefMutex, SPINS, lock_in_turns};

/// A [`BriefMutex`] that threads which fight over it take [in turns](lock_in_turns).
#[derive(Debug, Default)]
pub struct TurnMutex<T> {
    /// Written under the lock.
    uses: AtomicUsize,
    value: BriefMutex<T>,
}

impl<T> TurnMutex<T> {
    /// Wraps a value.
    pub fn new(value: T) -> Self {
        Self {
            uses: AtomicUsize::new(0),
            value: BriefMutex::new(value),
        }
    }

    /// Waits for the lock, on a path that is rare.
    pub fn lock(&self) -> BriefGuard<'_, T> {
        self.value.lock()
    }

    /// Waits for the lock, on a path that every task takes.
    #[inline]
    pub fn lock_in_turn(&self) -> BriefGuard<'_, T> {
        let guard: BriefGuard<'_, T> = lock_in_turns(&self.value, &self.uses);
        if SPINS {
            self.uses.store(self.uses().wrapping_add(1), Relaxed);
        }
        guard
    }

    /// How often it has been taken in turn. It wraps.
    #[inline]
    pub fn uses(&self) -> usize {
        self.uses.load(Relaxed)
    }
}
