//! What every library is asked to do.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use crate::place::Store;

/// How long submitters go on.
pub const SUBMIT_TIME: Duration = Duration::from_secs(1);
/// Tasks in one bulk call.
pub const BULK: u64 = 1_000;
/// Tasks stored before a drain.
pub const BACKLOG: u64 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Workload {
    OneSubmitter,
    SixteenSubmitters,
    BulkSubmit,
    /// From the start of the worker until the database has every task as done.
    Drain,
}

#[derive(Clone, Debug, Serialize, Deserialize, riverqueue::JobArgs)]
#[river(kind = "empty")]
pub struct Payload {
    pub n: u64,
}

impl Workload {
    /// The least ratio to the faster peer.
    pub fn target(self, store: Store) -> f64 {
        let (sqlite, postgres): (f64, f64) = match self {
            Self::OneSubmitter => (1.5, 1.5),
            Self::SixteenSubmitters => (8.0, 4.0),
            Self::BulkSubmit => (5.0, 10.0),
            Self::Drain => (10.0, 3.0),
        };
        if store == Store::Sqlite {
            sqlite
        } else {
            postgres
        }
    }

    /// How many submit at once, and how many tasks a call; `None` for the drain.
    pub fn submitters(self) -> Option<(usize, u64)> {
        match self {
            Self::OneSubmitter => Some((1, 1)),
            Self::SixteenSubmitters => Some((16, 1)),
            Self::BulkSubmit => Some((1, BULK)),
            Self::Drain => None,
        }
    }
}

pub fn payloads(count: u64) -> impl Iterator<Item = Payload> {
    (0..count).map(|n| Payload { n })
}

static RUNS: AtomicU64 = AtomicU64::new(0);

/// The body of every handler.
pub fn run_task() {
    RUNS.fetch_add(1, Ordering::Relaxed);
}

/// Waits until handlers have run `count` times since the last call.
pub fn await_runs(count: u64) -> anyhow::Result<()> {
    let mut progress: (u64, Instant) = (0, Instant::now());
    while progress.0 < count {
        thread::sleep(Duration::from_millis(2));
        let runs: u64 = RUNS.load(Ordering::Relaxed);
        if runs > progress.0 {
            progress = (runs, Instant::now());
        }
        ensure!(
            progress.1.elapsed().as_secs() < 60,
            "stalled after {runs} runs"
        );
    }
    RUNS.store(0, Ordering::Relaxed);
    Ok(())
}

pub fn rate(tasks: u64, since: Instant) -> f64 {
    tasks as f64 / since.elapsed().as_secs_f64()
}
