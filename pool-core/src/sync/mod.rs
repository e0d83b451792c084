//! The one door to locks, atomics, parking, spawning, spinning and the clock.
//!
//! Built with `--cfg loom`, the same names come from the model checker, so the models run the
//! code that ships.

#[cfg_attr(loom, path = "model.rs")]
#[cfg_attr(not(loom), path = "native.rs")]
mod backend;
#[cfg(not(loom))]
#[allow(unsafe_code)]
mod brief;
#[allow(unsafe_code)]
mod cache;
mod turns;

use std::time::{Duration, Instant};

pub use backend::*;
#[cfg(loom)]
pub use backend::{Mutex as BriefMutex, MutexGuard as BriefGuard};
#[cfg(not(loom))]
pub use brief::{BriefGuard, BriefMutex, lock_in_turns};
pub(crate) use cache::{prefetch, prefetch_to_write};
pub use turns::TurnMutex;

/// Taking turns only saves time, so a model leaves it out.
#[cfg(loom)]
pub fn lock_in_turns<'a, T>(
    mutex: &'a BriefMutex<T>,
    _: &atomic::AtomicUsize,
) -> MutexGuard<'a, T> {
    mutex.lock()
}

/// Lets a few microseconds pass without touching shared memory.
pub fn dally(time: Duration) {
    let start: Instant = now();
    while SPINS && now() - start < time {
        (0..4).for_each(|_| spin_loop());
    }
}

/// The moment `limit` from now, or `None` if that is too far away to represent.
pub fn deadline_after(limit: Duration) -> Option<Instant> {
    now().checked_add(limit)
}

/// Whether `time` has come. `None` never does, and costs no clock read.
#[inline]
pub fn has_passed(time: Option<Instant>) -> bool {
    time.is_some_and(|time| time <= now())
}
