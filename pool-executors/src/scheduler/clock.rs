//! A scheduler's time: nanoseconds since its clock was made.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use pool_core::__private::sync::{self, Mutex};

use super::agenda::Agenda;

/// A time that no clock reaches, 584 years on. Longer delays end up here.
pub(super) const NEVER: u64 = u64::MAX;

/// A clock that moves only when told to, so that a test of scheduled work need not sleep.
///
/// ```
/// use std::time::Duration;
/// use pool_executors::{ManualClock, Scheduler};
///
/// let (pool, clock) = (pool_executors::fixed(1)?, ManualClock::new());
/// let scheduler = Scheduler::with_clock(&pool, &clock);
/// let reminder = scheduler.after(Duration::from_secs(3600)).submit(|| "ring")?;
///
/// clock.advance(Duration::from_secs(3600));
/// pool.wait_idle();
/// assert!(reminder.is_done());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Clones share the time. Deadlines and time limits stay on the real clock.
#[derive(Clone)]
pub struct ManualClock {
    start: Instant,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    now: u64,
    agendas: Vec<Weak<Agenda>>,
}

pub(super) enum Clock {
    Real { start: Instant },
    Manual(ManualClock),
}

impl ManualClock {
    /// A clock that stands at this moment.
    pub fn new() -> Self {
        Self {
            start: sync::now(),
            shared: Arc::default(),
        }
    }

    /// Moves the clock on, in one step. When it returns, what has come due is with the pool, so
    /// [`wait_idle`](pool_core::PoolHandle::wait_idle) waits for it.
    pub fn advance(&self, time: Duration) {
        let mut shared = self.shared.lock();
        shared.now = shared.now.saturating_add(nanos(time)).min(NEVER - 1);
        shared.agendas.retain(|agenda| agenda.strong_count() > 0);
        let agendas: Vec<Weak<Agenda>> = shared.agendas.clone();
        drop(shared);
        for agenda in agendas.iter().filter_map(Weak::upgrade) {
            agenda.tick();
        }
    }

    /// The time on this clock, as [`Scheduler::at`](crate::Scheduler::at) takes it.
    pub fn now(&self) -> Instant {
        self.start + self.elapsed()
    }

    /// How far it has been moved.
    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.shared.lock().now)
    }

    pub(super) fn drive(&self, agenda: Weak<Agenda>) {
        self.shared.lock().agendas.push(agenda);
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.elapsed()).finish()
    }
}

impl Clock {
    #[inline]
    pub(super) fn now(&self) -> u64 {
        match self {
            Self::Real { .. } => self.time_of(sync::now()),
            Self::Manual(clock) => clock.shared.lock().now,
        }
    }

    #[inline]
    pub(super) fn time_of(&self, instant: Instant) -> u64 {
        let (Self::Real { start } | Self::Manual(ManualClock { start, .. })) = self;
        nanos(instant.saturating_duration_since(*start))
    }

    /// When `time` will come by itself, if it will.
    pub(super) fn instant_of(&self, time: u64) -> Option<Instant> {
        match self {
            Self::Real { start } if time != NEVER => start.checked_add(Duration::from_nanos(time)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn is_manual(&self) -> bool {
        matches!(self, Self::Manual(_))
    }
}

#[inline]
pub(super) fn nanos(time: Duration) -> u64 {
    (time.as_secs().saturating_mul(1_000_000_000)).saturating_add(time.subsec_nanos().into())
}
