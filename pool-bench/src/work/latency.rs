//! Workloads that measure single tasks and single submitters, not the average.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;
use parking_lot::Mutex;

use super::{from_submitters, percentile, run, sample};
use crate::contender::Contender;
use crate::job::Job;
use crate::protocol::Sample;
use crate::tally::{self, Tally};

pub(super) fn paced<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    let [called, returned, started] = [job.tasks; 3].map(stamps);
    let before: Tally = Tally::now();
    let cpu: ProcessTime = ProcessTime::now();
    from_submitters(job, &|ids| {
        for id in ids {
            pause(Duration::from_micros(job.gap));
            let start: &'static AtomicU64 = &started[id as usize];
            called[id as usize].store(clock(), Ordering::Relaxed);
            pool.execute(move || {
                start.store(clock(), Ordering::Relaxed);
                tally::done(id);
            });
            returned[id as usize].store(clock(), Ordering::Relaxed);
        }
    });
    before.wait(job.tasks)?;
    let cpu: Duration = cpu.elapsed();

    let since_call = |ends: &[AtomicU64]| -> Vec<u64> {
        std::iter::zip(called, ends)
            .map(|(call, end)| end.load(Ordering::Relaxed) - call.load(Ordering::Relaxed))
            .collect()
    };
    let (mut submit, mut start) = (since_call(returned), since_call(started));
    Ok(sample([
        ("cpu", cpu.as_nanos() as f64 / job.tasks as f64),
        ("start_p50", percentile(&mut start, 0.5)),
        ("start_p99", percentile(&mut start, 0.99)),
        ("start_p999", percentile(&mut start, 0.999)),
        ("submit_p99", percentile(&mut submit, 0.99)),
        ("submit_p999", percentile(&mut submit, 0.999)),
    ]))
}

/// Every submitter pushes for the same time. A starved one waits long, and gets few tasks in.
pub(super) fn contest<P: Contender>(pool: &P, job: &Job) -> Result<Sample> {
    const LENGTH: u64 = 150_000_000;
    let Job { body, .. } = *job;
    let before: Tally = Tally::now();
    let longest: AtomicU64 = AtomicU64::new(0);
    let shares: Mutex<Vec<u64>> = Mutex::default();
    let end: LazyLock<u64, _> = LazyLock::new(|| clock() + LENGTH);
    from_submitters(job, &|_| {
        let (mut accepted, mut worst, mut last) = (0, 0, clock());
        while last < *end {
            pool.execute(move || run(body, 1));
            let now: u64 = clock();
            (accepted, worst, last) = (accepted + 1, worst.max(now - last), now);
        }
        longest.fetch_max(worst, Ordering::Relaxed);
        shares.lock().push(accepted);
    });
    let mut shares: Vec<u64> = shares.into_inner();
    let tasks: u64 = shares.iter().sum();
    before.wait_for_ids(tasks, tasks)?;
    let fair: f64 = tasks as f64 / job.submitters as f64;
    Ok(sample([
        ("longest", longest.into_inner() as f64),
        ("unfairness", fair / percentile(&mut shares, 0.0).max(1.0)),
    ]))
}

/// An entry for each task. Leaked, so that a task reaches its entry without a reference count, and
/// filled with ones, so that no page is first touched while it is timed.
pub(super) fn stamps(tasks: u64) -> &'static [AtomicU64] {
    Vec::leak((0..tasks).map(|_| 1.into()).collect())
}

/// Nanoseconds since the first call.
pub(super) fn clock() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}

/// Sleeps, or spins if the gap is too short for the system's timers.
fn pause(gap: Duration) {
    if gap >= Duration::from_micros(200) {
        thread::sleep(gap);
    } else if !gap.is_zero() {
        let start: Instant = Instant::now();
        while start.elapsed() < gap {
            std::hint::spin_loop();
        }
    }
}
