//! When a failed task runs again.

use std::time::Duration;

/// How often a failing task is run, and how long it waits between runs.
///
/// The wait doubles with each failure up to a cap, and is then shortened by a random part of up
/// to a half. The default is 20 attempts, from 1 second up to 1 hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub(crate) attempts: u32,
    first: Duration,
    cap: Duration,
}

impl Retry {
    pub(crate) const DEFAULT: Self = Self::attempts(20);

    /// Runs a failing task `attempts` times in all; 1 means no retry. A runner refuses 0.
    pub const fn attempts(attempts: u32) -> Self {
        Self {
            attempts,
            first: Duration::from_secs(1),
            cap: Duration::from_secs(60 * 60),
        }
    }

    /// Sets the wait after the first failure, and the longest wait.
    #[must_use]
    pub const fn backoff(self, first: Duration, cap: Duration) -> Self {
        Self { first, cap, ..self }
    }

    /// The wait after `failures` failed runs, or `None` if that was the last attempt.
    pub(crate) fn wait_after(&self, failures: u32) -> Option<Duration> {
        // After 128 doublings even a nanosecond has saturated.
        let full: Duration = (1..failures.min(128))
            .fold(self.first, |wait, _| wait.saturating_mul(2))
            .min(self.cap);
        (failures < self.attempts).then(|| full - (full / 2).mul_f64(fastrand::f64()))
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn waits_double_up_to_the_cap_with_jitter() {
        fastrand::seed(1);
        let retry =
            Retry::attempts(u32::MAX).backoff(Duration::from_secs(2), Duration::from_secs(10));
        for (failures, full) in [(1, 2), (2, 4), (3, 8), (4, 10), (u32::MAX - 1, 10)] {
            let full = Duration::from_secs(full);
            let waits: HashSet<_> = (0..50).flat_map(|_| retry.wait_after(failures)).collect();
            assert_eq!(waits.len(), 50);
            assert!(waits.iter().all(|wait| (full / 2..=full).contains(wait)));
        }
    }

    #[test]
    fn the_last_attempt_has_no_wait_and_huge_waits_do_not_overflow() {
        let retry = Retry::attempts(3).backoff(Duration::MAX, Duration::MAX);
        assert!(retry.wait_after(2).unwrap() >= Duration::MAX / 3);
        assert_eq!(retry.wait_after(3), None);
    }
}
