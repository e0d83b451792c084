//! What is measured on the path of each task. Workers share no counter, and call no recorder.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cpu_time::ThreadTime;
use pool_core::{Hooks, Outcome, Reason, Rejected, TaskContext, TaskInfo, Wants};
use thread_local::ThreadLocal;

use crate::CarrySpans;
use crate::latency::{self, BUCKETS, Latency};

/// The reasons that rejections are counted by, with their labels.
pub(crate) const REASONS: [(Reason, &str); 5] = [
    (Reason::Full, "full"),
    (Reason::NoThread, "no_thread"),
    (Reason::WouldDeadlock, "would_deadlock"),
    (Reason::TimedOut, "timed_out"),
    (Reason::ShutDown, "shut_down"),
];

/// Reading a thread's CPU time is a system call, so it is done once in this much run time.
const CPU_STRIDE_NANOS: u64 = 500_000;

/// A watched pool's hooks.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<Counts>);

/// The sums of a [`Meter`]. None ever falls.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) queue_wait: Latency,
    pub(crate) run_time: Latency,
    pub(crate) work: Work,
    /// In the order of [`REASONS`].
    pub(crate) rejected: [u64; REASONS.len()],
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    pub(crate) tasks: u64,
    pub(crate) run_nanos: u64,
    pub(crate) cpu_nanos: u64,
    /// The part of `run_nanos` that `cpu_nanos` covers.
    pub(crate) covered_nanos: u64,
}

#[derive(Default)]
struct Counts {
    /// A new thread takes over the shard of one that has ended.
    shards: ThreadLocal<Box<Shard>>,
    rejected: [AtomicU64; REASONS.len()],
}

/// Written by one thread.
#[repr(align(128))]
struct Shard {
    run_nanos: AtomicU64,
    cpu_nanos: AtomicU64,
    covered_nanos: AtomicU64,
    queue_wait: [AtomicU64; BUCKETS],
    run_time: [AtomicU64; BUCKETS],
}

impl Meter {
    pub(crate) fn totals(&self) -> Totals {
        let mut totals: Totals = Totals::default();
        let sum = |into: &mut Latency, counts: &[AtomicU64]| {
            (into.0.iter_mut().zip(counts)).for_each(|(sum, count)| *sum += count.load(Relaxed));
        };
        for shard in &self.0.shards {
            sum(&mut totals.queue_wait, &shard.queue_wait);
            sum(&mut totals.run_time, &shard.run_time);
            // Five hundred busy threads pass 2^64 nanoseconds in a year; only differences are used.
            let work: &mut Work = &mut totals.work;
            work.run_nanos = work.run_nanos.wrapping_add(shard.run_nanos.load(Relaxed));
            work.cpu_nanos = work.cpu_nanos.wrapping_add(shard.cpu_nanos.load(Relaxed));
            work.covered_nanos =
                (work.covered_nanos).wrapping_add(shard.covered_nanos.load(Relaxed));
        }
        totals.work.tasks = totals.run_time.count();
        totals.rejected = self.0.rejected.each_ref().map(|count| count.load(Relaxed));
        totals
    }
}

impl Totals {
    /// The rejections that overload caused, and not shutdown.
    pub(crate) fn refused(&self) -> u64 {
        let counts = REASONS.iter().zip(self.rejected);
        (counts.filter(|((reason, _), _)| *reason != Reason::ShutDown))
            .map(|(_, count)| count)
            .sum()
    }
}

impl Hooks for Meter {
    fn after(&self, _: &TaskInfo, outcome: &Outcome<'_>) {
        let shard: &Shard = self.0.shards.get_or(Shard::new);
        if let Some(wait) = outcome.queue_wait {
            add(&shard.queue_wait[latency::bucket_of(nanos(wait))], 1);
        }
        if let Some(time) = outcome.run_time.map(nanos) {
            add(&shard.run_time[latency::bucket_of(time)], 1);
            let run_nanos: u64 = add(&shard.run_nanos, time);
            if run_nanos - shard.covered_nanos.load(Relaxed) >= CPU_STRIDE_NANOS {
                shard.read_cpu_time(run_nanos);
            }
        }
    }

    fn rejected(&self, rejected: &Rejected) {
        if let Some(at) = REASONS.iter().position(|it| it.0 == rejected.reason()) {
            self.0.rejected[at].fetch_add(1, Relaxed);
        }
    }

    fn capture(&self) -> Option<Box<dyn TaskContext>> {
        CarrySpans.capture()
    }

    fn wants(&self) -> Wants {
        Wants {
            times: true,
            context: true,
        }
    }
}

impl Shard {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self {
            run_nanos: AtomicU64::new(0),
            cpu_nanos: AtomicU64::new(0),
            covered_nanos: AtomicU64::new(0),
            queue_wait: [const { AtomicU64::new(0) }; BUCKETS],
            run_time: [const { AtomicU64::new(0) }; BUCKETS],
        })
    }

    #[cold]
    fn read_cpu_time(&self, run_nanos: u64) {
        thread_local!(static COUNTED: Cell<u64> = const { Cell::new(0) });
        if let Ok(now) = ThreadTime::try_now().map(|now| nanos(now.as_duration())) {
            add(&self.cpu_nanos, now.saturating_sub(COUNTED.replace(now)));
        }
        self.covered_nanos.store(run_nanos, Relaxed);
    }
}

/// Adds to a counter that no other thread writes, and returns the sum.
#[inline]
fn add(counter: &AtomicU64, amount: u64) -> u64 {
    let sum: u64 = counter.load(Relaxed) + amount;
    counter.store(sum, Relaxed);
    sum
}

#[inline]
fn nanos(time: Duration) -> u64 {
    time.as_nanos() as u64
}
