//! Checks, from outside the pool, that a round left no thread and no memory behind.

use std::thread;
use std::time::Duration;

use pool_testkit::{Latch, live_bytes};

use crate::watch::{self, ensure};

/// What process-wide tables may grow by. It is for the whole run, so the smallest leak adds up.
const SLACK: usize = 32 << 10;
/// More threads than any round has.
const CROWD: usize = 700;

pub(crate) struct Baseline {
    bytes: usize,
    threads: Option<usize>,
}

impl Baseline {
    pub(crate) fn take() -> Self {
        let threads: Option<usize> = count_threads();
        // parking_lot keeps a table as large as the most threads that ever waited at once.
        let crowd: Latch = Latch::new(CROWD);
        thread::scope(|scope| {
            for _ in 0..CROWD {
                scope.spawn(|| {
                    crowd.count_down();
                    crowd.wait();
                });
            }
        });
        await_threads(threads);
        let bytes: usize = live_bytes();
        Self { bytes, threads }
    }

    pub(crate) fn check(&self) {
        watch::phase("waiting for the process's threads to go");
        await_threads(self.threads);
        let grown: usize = live_bytes().saturating_sub(self.bytes);
        ensure!(grown <= SLACK, "{grown} bytes have leaked since the start");
    }
}

/// The kernel lists a thread for a moment after it has been joined.
fn await_threads(expected: Option<usize>) {
    while count_threads() > expected {
        thread::sleep(Duration::from_micros(50));
    }
}

fn count_threads() -> Option<usize> {
    Some(std::fs::read_dir("/proc/self/task").ok()?.count())
}
