//! A lock for sections of a few nanoseconds, on the path of every task.
//!
//! Nobody is woken when it is released, so releasing is a plain store, and that halves its cost. A
//! waiter spins, then yields, and then naps, which lets a holder of any priority finish.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{hint, thread};

use parking_lot::lock_api::{self, GuardSend, RawMutex};

/// Rounds of spinning, and the pauses in the first. Each round has twice as many as the last.
const SPINS: u32 = 5;
const PAUSES: u32 = 4;
const YIELDS: u32 = 8;
const NAP: Duration = Duration::from_micros(20);

/// Collisions this close together, so many times in a row, are a fight.
const RAPID: Duration = Duration::from_micros(1);
const FIGHT: u8 = 3;
/// A rival that does this much in a [`RAPID`] time gets a turn.
const STREAM: usize = 8;
const TURN: Duration = Duration::from_micros(50);
/// The time between two looks at whether the rival is still using its turn.
const GLANCE: Duration = Duration::from_micros(3);

/// Holds a [`BriefMutex`].
pub type BriefGuard<'a, T> = lock_api::MutexGuard<'a, RawBriefMutex, T>;

/// A mutex that must never be held across anything slow.
pub type BriefMutex<T> = lock_api::Mutex<RawBriefMutex, T>;

/// The state of a [`BriefMutex`].
#[derive(Debug)]
pub struct RawBriefMutex {
    is_locked: AtomicBool,
    /// Asks newcomers to let a waiter go first. A thread that locks in a loop leaves no gap.
    is_wanted: AtomicBool,
}

// SAFETY: only the swap that changes `is_locked` from false succeeds, and it acquires what the last
// holder's store released.
unsafe impl RawMutex for RawBriefMutex {
    const INIT: Self = Self {
        is_locked: AtomicBool::new(false),
        is_wanted: AtomicBool::new(false),
    };
    type GuardMarker = GuardSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.is_wanted.load(Relaxed) && !self.is_locked.swap(true, Acquire)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.is_locked.store(false, Release);
    }
}

impl RawBriefMutex {
    #[cold]
    fn wait(&self) {
        let mut round: u32 = 0;
        loop {
            if round > 0 {
                self.is_wanted.store(round < SPINS, Relaxed);
            }
            match round {
                ..SPINS => (0..PAUSES << round).for_each(|_| hint::spin_loop()),
                _ if round < SPINS + YIELDS => thread::yield_now(),
                _ => thread::sleep(NAP),
            }
            if !self.is_locked.swap(true, Acquire) {
                return self.is_wanted.store(false, Relaxed);
            }
            round = round.saturating_add(1);
        }
    }
}

/// Locks `mutex` for a thread that may be doing little else. Its rivals count what they do under
/// the lock in `progress`.
///
/// Two such threads would pass the lock's cache line back and forth for every operation. Taking
/// turns of some microseconds is several times faster for both.
#[inline]
pub fn lock_in_turns<'a, T>(mutex: &'a BriefMutex<T>, progress: &AtomicUsize) -> BriefGuard<'a, T> {
    mutex.try_lock().unwrap_or_else(|| {
        give_way(progress);
        mutex.lock()
    })
}

#[cold]
fn give_way(progress: &AtomicUsize) {
    thread_local!(static LAST: Cell<Option<(Instant, u8)>> = const { Cell::new(None) });

    let now: Instant = Instant::now();
    let collisions: u8 = match LAST.take() {
        Some((time, collisions)) if now - time < RAPID => collisions + 1,
        _ => 1,
    };
    if collisions < FIGHT {
        return LAST.set(Some((now, collisions)));
    }
    let mut seen: usize = progress.load(Relaxed);
    let mut is_streaming = || {
        let before: usize = std::mem::replace(&mut seen, progress.load(Relaxed));
        seen.wrapping_sub(before) >= STREAM
    };
    super::dally(RAPID);
    while is_streaming() && now.elapsed() < TURN {
        thread::yield_now();
        super::dally(GLANCE);
    }
}
