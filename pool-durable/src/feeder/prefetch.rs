//! How far ahead of its pool a runner claims.

use std::time::{Duration, Instant};

/// The shortest and the longest period.
const PERIOD: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));

/// As many tasks as ended in the last period or two, up to a limit.
///
/// Quick tasks get large batches. Slow ones get none, so they stay free for other runners, a
/// higher priority does not queue behind them, and a crash interrupts little.
pub(super) struct Prefetch {
    limit: usize,
    period: Duration,
    since: Instant,
    current: usize,
    previous: usize,
}

impl Prefetch {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            period: PERIOD.0,
            since: Instant::now(),
            current: 0,
            previous: 0,
        }
    }

    /// A period must span commits, or a distant database would make quick tasks look slow.
    pub(super) fn commit_took(&mut self, time: Duration) {
        self.period = time.saturating_mul(2).clamp(PERIOD.0, PERIOD.1);
    }

    pub(super) fn record(&mut self, ended: usize) {
        let age: Duration = self.since.elapsed();
        if age >= self.period {
            self.previous = if age < self.period * 2 {
                self.current
            } else {
                0
            };
            self.current = 0;
            self.since = Instant::now();
        }
        self.current += ended;
    }

    pub(super) fn size(&self) -> usize {
        if self.since.elapsed() >= self.period * 2 {
            return 0;
        }
        // One task ending says nothing of the rate.
        (self.current + self.previous)
            .saturating_sub(1)
            .min(self.limit)
    }
}
