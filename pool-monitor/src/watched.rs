//! One pool under a monitor.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pool_core::{ConfigError, PoolHandle, RunningTask, Stats, WorkerInfo};
use pool_policies::dump::Dump;

use crate::alarm::Thresholds;
use crate::export::Exporter;
use crate::history::History;
use crate::meter::{Meter, Totals};
use crate::{Alarm, Alarms, Cause, Latency, Load};

/// What a [`Monitor`](crate::Monitor) knows about one pool. It is cheap to clone.
#[derive(Clone)]
pub struct Watched(Arc<Inner>);

/// What the monitor saw in one round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reading {
    /// The pool's figures.
    pub stats: Stats,
    /// The time since the round before.
    pub interval: Duration,
    /// How long the tasks that ended in that time had been queued.
    pub queue_wait: Latency,
    /// How long they ran.
    pub run_time: Latency,
}

struct Inner {
    pool: PoolHandle,
    meter: Meter,
    exporter: Exporter,
    state: Mutex<State>,
}

struct State {
    alarms: Alarms,
    thresholds: Thresholds,
    /// The runs that were stuck in the last round, and have been reported.
    reported: Vec<RunningTask>,
    at: Instant,
    totals: Totals,
    reading: Reading,
    history: History,
}

impl Watched {
    /// The pool's alarm thresholds.
    pub fn alarms(&self) -> Alarms {
        self.0.state.lock().alarms
    }

    /// Replaces them, from the next round on.
    ///
    /// # Errors
    ///
    /// Names a threshold that is impossible, and changes nothing.
    pub fn set_alarms(&self, alarms: Alarms) -> Result<(), ConfigError> {
        alarms.check().map(|()| self.0.state.lock().alarms = alarms)
    }

    /// What the last round saw.
    pub fn reading(&self) -> Reading {
        self.0.state.lock().reading.clone()
    }

    /// The load in the ten minutes up to the last round, or `None` if no task ended in them.
    /// [`Load::advice`] turns it into sizes.
    pub fn load(&self) -> Option<Load> {
        self.0.state.lock().history.load()
    }

    pub(crate) fn new(pool: PoolHandle, meter: Meter) -> Self {
        let at: Instant = Instant::now();
        let state: State = State {
            alarms: Alarms::default(),
            thresholds: Thresholds::default(),
            reported: Vec::new(),
            at,
            totals: Totals::default(),
            reading: Reading {
                stats: pool.stats(),
                interval: Duration::ZERO,
                queue_wait: Latency::default(),
                run_time: Latency::default(),
            },
            history: History::new(at),
        };
        Self(Arc::new(Inner {
            exporter: Exporter::new(pool.name()),
            state: Mutex::new(state),
            pool,
            meter,
        }))
    }

    pub(crate) fn pool(&self) -> &PoolHandle {
        &self.0.pool
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Reads the pool, publishes its metrics, and returns the alarms that are due.
    pub(crate) fn round(&self) -> Vec<Alarm> {
        let Inner { pool, exporter, .. } = &*self.0;
        let mut state = self.0.state.lock();
        let alarms: Alarms = state.alarms;
        let stuck: Vec<WorkerInfo> = self.stuck_workers(alarms.stuck_after);
        let stats: Stats = self.read(&mut state);
        exporter.gauges(&stats, stuck.len());
        let lost: u64 = state.totals.refused() + stats.discarded;
        let mut causes: Vec<Cause> = state.thresholds.judge(&alarms, &stats, lost);
        let unreported: Vec<WorkerInfo> = state.unreported(&stuck);
        drop(state);

        if !unreported.is_empty() {
            causes.push(Cause::Stuck(Dump::of_workers(pool, &unreported)));
        }
        // Only now, or the dump would miss where they were.
        if alarms.cancel_stuck {
            stuck
                .iter()
                .flat_map(|it| &it.task)
                .for_each(RunningTask::signal);
        }
        let alarm = |cause: Cause| {
            exporter.alarm(&cause);
            let pool: String = pool.name().to_owned();
            Alarm { pool, cause, stats }
        };
        causes.into_iter().map(alarm).collect()
    }

    fn read(&self, state: &mut State) -> Stats {
        let (at, stats): (Instant, Stats) = (Instant::now(), self.0.pool.stats());
        let totals: Totals = self.0.meter.totals();
        let reading: Reading = Reading {
            stats,
            interval: at - state.at,
            queue_wait: totals.queue_wait.since(&state.totals.queue_wait),
            run_time: totals.run_time.since(&state.totals.run_time),
        };
        self.0
            .meter
            .note_rate(reading.run_time.count(), reading.interval);
        let exporter: &Exporter = &self.0.exporter;
        exporter.counters((&state.reading.stats, &state.totals), (&stats, &totals));
        exporter.histograms(&reading);
        state.history.add(at, &stats, &totals);
        (state.at, state.totals, state.reading) = (at, totals, reading);
        stats
    }

    fn stuck_workers(&self, limit: Option<Duration>) -> Vec<WorkerInfo> {
        // Even with no limit, since a look is what dates the start of a task that was not timed.
        let mut workers: Vec<WorkerInfo> = self.0.pool.workers();
        let limit: Duration = limit.unwrap_or(Duration::MAX);
        let now: Instant = Instant::now();
        workers.retain(|it| (it.task.as_ref()).is_some_and(|task| now - task.started >= limit));
        workers
    }
}

impl State {
    fn unreported(&mut self, stuck: &[WorkerInfo]) -> Vec<WorkerInfo> {
        if self.alarms.muted {
            self.reported.clear();
            return Vec::new();
        }
        let is_new = |task: &RunningTask| !self.reported.contains(task);
        let new = stuck
            .iter()
            .filter(|it| it.task.as_ref().is_some_and(is_new));
        let new: Vec<WorkerInfo> = new.cloned().collect();
        self.reported = stuck.iter().filter_map(|it| it.task.clone()).collect();
        new
    }
}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watched").field(&self.0.pool).finish()
    }
}
