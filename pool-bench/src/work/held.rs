//! Workloads that hold every worker, so that tasks pile up in the queue.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result};
use pool_bench::Held;

use super::{batches, per_task, run, sample, timed};
use crate::contender::Contender;
use crate::job::Job;
use crate::protocol::Sample;
use crate::tally::Tally;

pub(super) fn backlog<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    timed(job.tasks, || {
        batches(job).for_each(|ids| holding(pool, job, || queue(pool, job, ids)));
        Ok(())
    })
}

/// Growth of the resident set, which unlike a sum of requests includes the allocator's overhead.
pub(super) fn memory<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    let resident = || memory_stats::memory_stats().map(|stats| stats.physical_mem as f64);
    let before: Tally = Tally::now();
    let growth: Option<f64> = holding(pool, job, || {
        let empty: f64 = resident()?;
        queue(pool, job, 0..job.tasks);
        Some(resident()? - empty)
    });
    let growth: f64 = growth.context("this system does not report resident memory")?;
    before.wait(job.tasks)?;
    Ok(sample([("bytes", growth / job.tasks as f64)]))
}

/// Whichever tasks a pool sheds, exactly a queueful must be left to run.
pub(super) fn overflow<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    let Job { body, .. } = *job;
    // Every id is 1, since pools differ in which tasks they keep.
    let ones = |tasks: u64| std::iter::repeat_n(1, tasks as usize);
    let offer = |tasks: u64| ones(tasks).for_each(|id| pool.execute(move || run(body, id)));
    let slots: u64 = job.slots as u64;
    let before: Tally = Tally::now();
    let sample: Sample = holding(pool, job, || {
        offer(slots);
        let start: Instant = Instant::now();
        offer(job.tasks);
        per_task(start, job.tasks)
    });
    before.wait_for_ids(slots, slots)?;
    Ok(sample)
}

fn queue<P: Contender>(pool: &P, job: &Job, ids: Range<u64>) {
    let Job { body, .. } = *job;
    ids.for_each(|id| pool.execute(move || run(body, id)));
}

/// Calls `meanwhile` while every worker is blocked.
fn holding<P: Contender, T>(pool: &P, job: &Job, meanwhile: impl FnOnce() -> T) -> T {
    let _held: Held = Held::new(job.workers, |task| pool.execute(task));
    meanwhile()
}
