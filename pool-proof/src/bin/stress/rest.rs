//! Checks on a pool that its submitters have left alone. A shutdown wakes every worker, so it would
//! hide a task that was stranded or a count that had drifted.

use std::thread;
use std::time::Duration;

use pool_executors::policies::Block;
use pool_executors::{Growth, Settings};
use pool_testkit::Latch;

use crate::job::{Act, Job};
use crate::ledger::{self, Mark};
use crate::ops::{self, Origin};
use crate::round::Round;
use crate::watch::{self, ensure};

pub(crate) fn examine(round: &Round) {
    watch::phase("waiting for the pool to be idle");
    round.saboteur.set_calm(true);
    ensure!(round.pool.wait_idle(), "wait_idle refused a submitter");
    // The timer and threads that are stopping can still be at work on their own tasks.
    for entry in ledger::entries() {
        let is_settled: bool = entry.count(&[Mark::Dropped, Mark::MayExpire, Mark::Reentrant]) > 0;
        ensure!(is_settled, "the pool is idle, but still has {entry}");
    }

    let settings: Settings = round.pool.settings();
    watch::phase("running tasks that wait for each other");
    for _ in 0..2 {
        meet(round, &settings);
    }
    if settings.keep_alive < Duration::from_secs(1) {
        watch::phase("waiting for the pool to shrink");
        let floor: usize = settings.core_size * usize::from(!settings.core_timeout);
        while round.pool.stats().pool_size > floor {
            thread::sleep(Duration::from_micros(100));
        }
        let size: usize = round.pool.stats().pool_size;
        ensure!(size == floor, "the pool shrank to {size}, not {floor}");
    }
    round.saboteur.set_calm(false);
}

/// Runs as many tasks at once as the pool has promised to, none of which ends before all have begun.
fn meet(round: &Round, settings: &Settings) {
    let parties: usize = match (settings.growth, settings.queue_capacity) {
        (Growth::ThreadsFirst, _) | (_, Some(0)) => settings.max_size,
        (Growth::QueueFirst, _) => settings.core_size.max(1),
    };
    let everyone: Latch = Latch::new(parties);
    for _ in 0..parties {
        let everyone: Latch = everyone.clone();
        ops::offer(
            round,
            Origin::Patient,
            Job::new(round, Act::Nothing),
            |job| {
                round.pool.task().policy(&Block::new()).execute(move || {
                    everyone.count_down();
                    everyone.wait();
                    job.work();
                })
            },
        );
    }
    everyone.wait();
}
