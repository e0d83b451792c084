//! Workloads for a scheduler.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::latency::{clock, stamps};
use super::{Round, batches, per_task, percentile, sample};
use crate::contender::Scheduler;
use crate::job::{Job, Work};
use crate::protocol::Sample;
use crate::tally::{self, Tally};

/// A delay that no round outlasts.
const FAR: Duration = Duration::from_secs(3600);
/// The time to schedule every timer before the first is due.
const LEAD: Duration = Duration::from_millis(10);

pub(crate) fn prepare<S: Scheduler>(job: Job) -> Round {
    if job.work == Work::Timers {
        return Box::new(move || cancelled::<S>(&job));
    }
    let scheduler: S = S::build(&job);
    Box::new(move || lateness(&scheduler, &job))
}

/// Each round has a new scheduler, since some keep a cancelled timer until it is due. What they
/// would then spend on it is not timed.
fn cancelled<S: Scheduler>(job: &Job) -> Result<Sample> {
    let scheduler: S = S::build(job);
    let mut timers: Vec<S::Timer> = Vec::with_capacity(job.batch as usize);
    let before: Tally = Tally::now();
    let start: Instant = Instant::now();
    for ids in batches(job) {
        timers.extend(
            ids.map(|id| scheduler.schedule(FAR + offset(job, id), move || tally::done(id))),
        );
        timers.drain(..).for_each(S::cancel);
    }
    // A scheduler that only passed the requests on must catch up to run this.
    scheduler.schedule(Duration::ZERO, || tally::done(0));
    before.wait(1)?;
    let sample: Sample = per_task(start, job.tasks);

    // Freeing the timers must not spill into the next contender's round.
    let (last, freed) = mpsc::channel::<()>();
    scheduler.schedule(2 * FAR, move || last.send(()).expect("it is awaited"));
    drop(scheduler);
    ensure!(freed.recv().is_err(), "a timer ran before it was due");
    Ok(sample)
}

fn lateness<S: Scheduler>(scheduler: &S, job: &Job) -> Result<Sample> {
    let started: &'static [AtomicU64] = stamps(job.tasks);
    let before: Tally = Tally::now();
    let first: u64 = clock() + LEAD.as_nanos() as u64;
    let due = |id: u64| first + offset(job, id).as_nanos() as u64;
    for (id, start) in (0..).zip(started) {
        let delay: Duration = Duration::from_nanos(due(id).saturating_sub(clock()));
        scheduler.schedule(delay, move || {
            start.store(clock(), Ordering::Relaxed);
            tally::done(id);
        });
    }
    // Polling meanwhile would keep a core awake for the timers.
    thread::sleep(LEAD + Duration::from_micros(job.gap * job.tasks));
    before.wait(job.tasks)?;
    let mut late: Vec<u64> = (0..)
        .zip(started)
        .map(|(id, start)| start.load(Ordering::Relaxed).checked_sub(due(id)))
        .collect::<Option<_>>()
        .context("a timer ran before it was due")?;
    Ok(sample([
        ("late_p50", percentile(&mut late, 0.5)),
        ("late_p99", percentile(&mut late, 0.99)),
    ]))
}

/// Spaces due times a gap apart, in an order unlike that of the ids. The factor is a prime.
fn offset(job: &Job, id: u64) -> Duration {
    Duration::from_micros(job.gap * (id * 7919 % job.tasks))
}
