//! Checks the promise of an ordered pool and of each lane: tasks run one at a time, and each
//! submitter's in the order it submitted them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::ledger::Id;
use crate::plan::MAX_SUBMITTERS;
use crate::round::Round;
use crate::watch::ensure;

/// The lanes that are watched.
pub(crate) const LANES: u8 = 3;

/// One for each watched lane, and one for the pool.
#[derive(Default)]
pub(crate) struct Lines([Line; LANES as usize + 1]);

#[derive(Default)]
struct Line {
    is_busy: AtomicBool,
    last_run: [AtomicU32; MAX_SUBMITTERS],
}

#[derive(Clone, Copy)]
pub(crate) struct Turn {
    line: u8,
    submitter: u8,
}

/// A turn in progress.
pub(crate) struct Taken(Arc<Round>, u8);

impl Turn {
    pub(crate) fn in_pool(submitter: u8) -> Self {
        Self::in_lane(LANES, submitter)
    }

    pub(crate) fn in_lane(line: u8, submitter: u8) -> Self {
        Self { line, submitter }
    }

    pub(crate) fn take(self, id: Id) -> Taken {
        let round: Arc<Round> = Round::current();
        let line: &Line = &round.lines.0[usize::from(self.line)];
        let is_alone: bool = !line.is_busy.swap(true, Relaxed);
        ensure!(
            is_alone,
            "{} ran beside another in line {}",
            id.read(),
            self.line
        );
        let last: Id = Id(line.last_run[usize::from(self.submitter)].swap(id.0, Relaxed));
        ensure!(
            last.0 <= id.0,
            "{} overtook {} in line {}",
            last.read(),
            id.read(),
            self.line
        );
        if id.0 < 4096 && id.0.is_multiple_of(32) {
            std::thread::yield_now();
        }
        Taken(round, self.line)
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.lines.0[usize::from(self.1)]
            .is_busy
            .store(false, Relaxed);
    }
}
