//! How far ahead of its pool a runner claims.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(50);

/// As many tasks as ended in the last period or two, up to a limit.
///
/// Quick tasks get large batches. Slow ones get none, so they stay free for other runners, a
/// higher priority does not queue behind them, and a crash interrupts little.
pub(super) struct Prefetch {
    limit: usize,
    since: Instant,
    current: usize,
    previous: usize,
}

impl Prefetch {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            since: Instant::now(),
            current: 0,
            previous: 0,
        }
    }

    pub(super) fn record(&mut self, ended: usize) {
        let age: Duration = self.since.elapsed();
        if age >= PERIOD {
            self.previous = if age < PERIOD * 2 { self.current } else { 0 };
            self.current = 0;
            self.since = Instant::now();
        }
        self.current += ended;
    }

    pub(super) fn size(&self) -> usize {
        if self.since.elapsed() >= PERIOD * 2 {
            return 0;
        }
        // One task ending says nothing of the rate.
        (self.current + self.previous)
            .saturating_sub(1)
            .min(self.limit)
    }
}
