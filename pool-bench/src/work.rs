//! The workloads that every pool runs, each written once over [`Contender`].

pub(crate) mod checksum;
pub(crate) mod groups;
mod held;
pub(crate) mod lanes;
mod latency;
mod throughput;
pub(crate) mod timers;

use std::hint::black_box;
use std::ops::Range;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::contender::Contender;
use crate::job::{Body, Job, Shape, Work};
use crate::protocol::Sample;
use crate::tally::{self, Tally};

/// Runs one round each time that it is called.
pub(crate) type Round = Box<dyn FnMut() -> Result<Sample>>;

/// Builds the pool for a job. It lives as long as the process, as most pools do.
pub(crate) fn prepare<P: Contender>(job: Job) -> Round {
    let mut built: Option<&'static P> = None;
    Box::new(move || {
        let mut pool = || -> Result<&'static P> {
            let pool: &'static P = built.get_or_insert_with(|| Box::leak(Box::new(P::build(&job))));
            if job.shape != Shape::Cached {
                start_workers(pool, job.workers)?;
            }
            Ok(pool)
        };
        match job.work {
            Work::Burst => throughput::burst(pool()?, &job),
            Work::Handles => throughput::handles(pool()?, &job),
            Work::Nested => throughput::nested(pool()?, &job),
            Work::Waves => throughput::waves(pool()?, &job),
            Work::Backlog => held::backlog(pool()?, &job),
            Work::Memory => held::memory(pool()?, &job),
            Work::Overflow => held::overflow(pool()?, &job),
            Work::Paced => latency::paced(pool()?, &job),
            Work::Contest => latency::contest(pool()?, &job),
            Work::Lifecycle => throughput::lifecycle::<P>(&job),
            Work::Map => groups::window_of_handles(pool()?, &job),
            work => bail!("this contender has no way to do {work:?}"),
        }
    })
}

/// Does a task's work and counts it.
#[inline]
pub(crate) fn run(body: Body, id: u64) {
    /// Steps of [`churn`] that take about 0.85 µs.
    const SHORT: u32 = 470;
    match body {
        Body::Empty => {}
        Body::Short => churn(id, SHORT),
        Body::Sleep => thread::sleep(Duration::from_millis(1)),
        Body::Mixed if id.is_multiple_of(1024) => churn(id, 100 * SHORT),
        Body::Mixed if id.is_multiple_of(16) => churn(id, SHORT),
        Body::Mixed => {}
    }
    tally::done(id);
}

/// As [`run`], for a task whose result is its id.
#[inline]
pub(crate) fn answer(body: Body, id: u64) -> u64 {
    run(body, id);
    id
}

/// Times `submit`, and the wait until the tasks numbered `0..tasks` have all run.
pub(crate) fn timed(tasks: u64, submit: impl FnOnce() -> Result<()>) -> Result<Sample> {
    let before: Tally = Tally::now();
    let start: Instant = Instant::now();
    submit()?;
    before.wait(tasks)?;
    Ok(per_task(start, tasks))
}

/// The time since `start`, in nanoseconds for each task.
pub(crate) fn per_task(start: Instant, tasks: u64) -> Sample {
    sample([("time", start.elapsed().as_nanos() as f64 / tasks as f64)])
}

pub(crate) fn sample<const N: usize>(figures: [(&str, f64); N]) -> Sample {
    Sample::from(figures.map(|(key, value)| (key.to_owned(), value)))
}

/// The job's task ids, a batch at a time.
pub(crate) fn batches(job: &Job) -> impl Iterator<Item = Range<u64>> + use<> {
    let Job { tasks, batch, .. } = *job;
    (0..tasks.div_ceil(batch)).map(move |n| n * batch..tasks.min((n + 1) * batch))
}

/// The value that the given share of `values` does not exceed.
pub(crate) fn percentile(values: &mut [u64], share: f64) -> f64 {
    let rank: usize = (values.len() as f64 * share).ceil() as usize;
    *values.select_nth_unstable(rank.saturating_sub(1)).1 as f64
}

/// Gives each submitter its share of the ids, and returns when the first of them began.
fn from_submitters(job: &Job, submit: &(dyn Fn(Range<u64>) + Sync)) -> Instant {
    let ready: Barrier = Barrier::new(job.submitters as usize);
    let submitter = |n: u64| {
        ready.wait();
        let start: Instant = Instant::now();
        submit(job.tasks * n / job.submitters..job.tasks * (n + 1) / job.submitters);
        start
    };
    thread::scope(|scope| {
        let others: Vec<thread::ScopedJoinHandle<Instant>> = (1..job.submitters)
            .map(|n| scope.spawn(move || submitter(n)))
            .collect();
        let start: Instant = submitter(0);
        others
            .into_iter()
            .map(|other| other.join().expect("no submit fails"))
            .fold(start, Instant::min)
    })
}

/// Keeps every worker busy for a moment, so that no pool starts threads while it is timed.
fn start_workers<P: Contender>(pool: &P, workers: usize) -> Result<()> {
    let before: Tally = Tally::now();
    let tasks: u64 = 2 * workers as u64;
    let until: Instant = Instant::now() + Duration::from_micros(1000 + 50 * tasks);
    for id in 0..tasks {
        pool.execute(move || {
            thread::sleep(until.saturating_duration_since(Instant::now()));
            tally::done(id);
        });
    }
    before.wait(tasks)
}

/// A chain of xorshift steps, which no compiler can shorten. The Java driver has the same one.
#[inline(never)]
fn churn(seed: u64, steps: u32) {
    let mut x: u64 = seed | 1;
    for _ in 0..steps {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
    }
    black_box(x);
}
