//! The lanes' one lock, and how threads share it when tasks are tiny.
//!
//! Moving the table between cores costs several times what a tiny task does. So threads that fight
//! over the lock take turns of some microseconds, and a worker that keeps running dry lets the
//! submitter write a batch first. Neither decides whether a task runs, only when.

use std::ops::DerefMut;
use std::time::Duration;

use pool_core::__private::sync::atomic::AtomicU32;
use pool_core::__private::sync::atomic::Ordering::Relaxed;
use pool_core::__private::sync::{self, TurnMutex};

/// How long a worker holds back, and how much the others must get done for that to have paid.
const DALLY: Duration = Duration::from_micros(10);
const BATCH: usize = 32;
/// The calls that go without a dally after one that did not pay.
const REST: u32 = 512;

pub(super) struct Lock<T> {
    value: TurnMutex<T>,
    /// Only a hint, so it needs no ordering.
    rest: AtomicU32,
}

impl<T> Lock<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            value: TurnMutex::new(value),
            rest: AtomicU32::new(REST),
        }
    }

    pub(super) fn lock(&self) -> impl DerefMut<Target = T> {
        self.value.lock()
    }

    /// For the paths that every task takes.
    #[inline]
    pub(super) fn lock_in_turn(&self) -> impl DerefMut<Target = T> {
        self.value.lock_in_turn()
    }

    /// Holds back for a moment, for as long as the others make good use of that.
    pub(super) fn dally(&self) {
        if !sync::SPINS {
            return;
        }
        if let Some(rest) = self.rest.load(Relaxed).checked_sub(1) {
            return self.rest.store(rest, Relaxed);
        }
        let before: usize = self.value.uses();
        sync::dally(DALLY);
        if self.value.uses().wrapping_sub(before) < BATCH {
            self.rest.store(REST, Relaxed);
        }
    }
}
