//! Durations, cut to a size that neither `Instant` nor SQL overflows on.

use std::time::{Duration, Instant};

/// A century, which stands in for any longer time.
pub(crate) const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// The instant `duration` from now.
pub(crate) fn after(duration: Duration) -> Instant {
    Instant::now() + duration.min(FOREVER)
}

/// The time left before `deadline`.
pub(crate) fn until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

/// Whole milliseconds, rounded up so that a delay never ends early.
pub(crate) fn millis(duration: Duration) -> i64 {
    duration.min(FOREVER).as_nanos().div_ceil(1_000_000) as i64
}
