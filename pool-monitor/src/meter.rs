//! What is measured on the path of each task. Workers share no counter, and call no recorder.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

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

/// Timing a task costs several times what a tiny one does. So while a pool finishes more tasks a
/// second than this, only a sample is timed, and each stands for those that follow it.
const FLOOD_RATE: f64 = 100_000.0;
/// A prime, so that no short cycle of tasks keeps step with it.
const SAMPLE_STRIDE: u32 = 61;
/// How many tasks a worker runs between two looks at its own rate.
const BEAT: u64 = 4096;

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
    is_flooded: AtomicBool,
    rejected: Rejections,
}

/// Away from what every task reads.
#[derive(Default)]
#[repr(align(128))]
struct Rejections([AtomicU64; REASONS.len()]);

/// Written by one thread.
#[repr(align(128))]
struct Shard {
    /// The last task that was timed.
    last_wait: AtomicU64,
    last_run: AtomicU64,
    run_nanos: AtomicU64,
    cpu_nanos: AtomicU64,
    covered_nanos: AtomicU64,
    queue_wait: [AtomicU64; BUCKETS],
    run_time: [AtomicU64; BUCKETS],
}

impl Meter {
    /// Starts or ends sampling, by how many `tasks` the pool has finished in `time`.
    pub(crate) fn note_rate(&self, tasks: u64, time: Duration) {
        let is_flooded: bool = tasks as f64 > FLOOD_RATE * time.as_secs_f64();
        self.0.is_flooded.store(is_flooded, Relaxed);
    }

    /// A flood is noticed at once, without waiting for the monitor's next round.
    fn count_timed(&self) {
        thread_local!(static BEGUN: Cell<(u64, Option<Instant>)> = const { Cell::new((0, None)) });
        let (tasks, since): (u64, Option<Instant>) = BEGUN.get();
        match since {
            Some(since) if tasks < BEAT => BEGUN.set((tasks + 1, Some(since))),
            _ => {
                if let Some(since) = since.filter(|_| !self.0.is_flooded.load(Relaxed)) {
                    self.note_rate(tasks, since.elapsed());
                }
                BEGUN.set((1, Some(Instant::now())));
            }
        }
    }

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
        totals.rejected = self
            .0
            .rejected
            .0
            .each_ref()
            .map(|count| count.load(Relaxed));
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
        if let Some(time) = outcome.run_time {
            shard.last_run.store(nanos(time), Relaxed);
            shard
                .last_wait
                .store(outcome.queue_wait.map_or(0, nanos), Relaxed);
            self.count_timed();
        }
        let (wait, time): (u64, u64) =
            (shard.last_wait.load(Relaxed), shard.last_run.load(Relaxed));
        add(&shard.queue_wait[latency::bucket_of(wait)], 1);
        add(&shard.run_time[latency::bucket_of(time)], 1);
        let run_nanos: u64 = add(&shard.run_nanos, time);
        if run_nanos - shard.covered_nanos.load(Relaxed) >= CPU_STRIDE_NANOS {
            shard.read_cpu_time(run_nanos);
        }
    }

    fn rejected(&self, rejected: &Rejected) {
        if let Some(at) = REASONS.iter().position(|it| it.0 == rejected.reason()) {
            self.0.rejected.0[at].fetch_add(1, Relaxed);
        }
    }

    fn times_next(&self) -> bool {
        thread_local!(static TURN: Cell<u32> = const { Cell::new(0) });
        !self.0.is_flooded.load(Relaxed) || {
            let turn: u32 = TURN.get();
            TURN.set(turn.checked_sub(1).unwrap_or(SAMPLE_STRIDE - 1));
            turn == 0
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
            last_wait: AtomicU64::new(0),
            last_run: AtomicU64::new(0),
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

#[cfg(test)]
mod tests {
    use pool_core::ThreadPool;
    use pool_queues::LinkedQueue;
    use pool_testkit::{Latch, watchdog};

    use super::*;

    #[derive(Clone, Default)]
    struct Timed(Arc<AtomicU64>);

    impl Hooks for Timed {
        fn after(&self, _: &TaskInfo, outcome: &Outcome<'_>) {
            assert_eq!(outcome.run_time.is_some(), outcome.queue_wait.is_some());
            self.0.fetch_add(outcome.run_time.is_some().into(), Relaxed);
        }
    }

    #[test]
    fn a_flood_is_sampled_but_every_task_is_counted_and_seen() {
        let _watchdog = watchdog();
        let (meter, timed) = (Meter::default(), Timed::default());
        let pool = ThreadPool::builder(LinkedQueue::unbounded()).core_size(1);
        let pool = pool
            .hooks(meter.clone())
            .hooks(timed.clone())
            .build()
            .unwrap();
        let run = |tasks: u32| {
            (0..tasks).for_each(|_| pool.execute(|| ()).unwrap());
            pool.wait_idle();
            (timed.0.swap(0, Relaxed), meter.totals().work.tasks)
        };
        meter.note_rate(200_000, Duration::from_secs(1));
        assert_eq!(run(10 * SAMPLE_STRIDE + 1), (11, 611));

        let (started, gate) = (Latch::new(1), Latch::new(1));
        let (starting, held) = (started.clone(), gate.clone());
        let hold = move || (starting.count_down(), held.wait());
        pool.task().name("untimed").submit(hold).unwrap();
        started.wait();
        let [first, second] = [(); 2].map(|()| pool.workers().remove(0).task.unwrap());
        gate.count_down();
        assert_eq!(
            (first.info.name(), first.started),
            (Some("untimed"), second.started)
        );
        assert_eq!(run(0), (0, 612));

        meter.note_rate(50_000, Duration::from_secs(1));
        assert_eq!(run(100), (100, 712));
    }
}
