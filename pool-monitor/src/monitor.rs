//! The thread that looks after pools.

use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;
use pool_core::{ConfigError, PoolBuilder, RunState, ThreadPool};

use crate::meter::Meter;
use crate::ticker::{self, Ticker};
use crate::{Alarm, Watched};

/// Watches any number of pools from one thread. It is cheap to clone.
///
/// In each round it publishes their metrics, looks for stuck tasks and raises [`Alarm`]s, which are
/// logged through `tracing`. The thread ends once every clone is dropped and every pool that it
/// watches has terminated.
#[derive(Clone)]
pub struct Monitor(Arc<Inner>);

/// Describes a monitor. Made by [`Monitor::builder`].
#[must_use = "nothing is watched until `start` is called"]
pub struct MonitorBuilder {
    period: Duration,
    callbacks: Vec<Callback>,
}

type Callback = Box<dyn Fn(&Alarm) + Send + Sync>;

struct Inner {
    /// Each keeps the monitor alive until its pool has terminated.
    pools: Mutex<Vec<(Watched, Monitor)>>,
    callbacks: Vec<Callback>,
    ticker: OnceLock<Ticker>,
}

impl Monitor {
    /// Starts a monitor that makes a round each second, and only logs its alarms.
    ///
    /// # Errors
    ///
    /// Why its thread could not start.
    pub fn new() -> io::Result<Self> {
        Self::builder().start()
    }

    /// Starts describing a monitor.
    pub fn builder() -> MonitorBuilder {
        MonitorBuilder {
            period: Duration::from_secs(1),
            callbacks: Vec::new(),
        }
    }

    /// Builds a pool, and watches it with the default [`Alarms`](crate::Alarms) until it terminates.
    ///
    /// # Errors
    ///
    /// Names a setting that is impossible. A name that another running pool of this monitor has is
    /// one, since their metrics would mix.
    pub fn watch(&self, builder: PoolBuilder) -> Result<ThreadPool, ConfigError> {
        let meter: Meter = Meter::default();
        let pool: ThreadPool = builder.hooks(meter.clone()).build()?;
        let mut pools = self.0.pools.lock();
        let is_taken: bool = (pools.iter().map(|(other, _)| other.pool()))
            .any(|other| other.name() == pool.name() && other.state() != RunState::Terminated);
        if !is_taken {
            pools.push((Watched::new(pool.handle(), meter), self.clone()));
            return Ok(pool);
        }
        // Dropping the pool runs its hooks.
        drop(pools);
        let problem: String = format!("a pool called {:?} is watched already", pool.name());
        Err(ConfigError::new("name", problem))
    }

    /// The watched pool of that name, for its alarms, readings and load.
    pub fn pool(&self, name: &str) -> Option<Watched> {
        let pools = self.0.pools.lock();
        let newest = pools.iter().rfind(|(it, _)| it.pool().name() == name);
        newest.map(|(watched, _)| watched.clone())
    }

    /// Makes a round now, on this thread: before a scrape, say, or before the program ends.
    pub fn refresh(&self) {
        let pools: Vec<(Watched, Self)> = self.0.pools.lock().clone();
        for (watched, _) in &pools {
            // Asked first, so that the last round has the final counts.
            let has_ended: bool = watched.pool().state() == RunState::Terminated;
            ticker::contain(|| watched.round().iter().for_each(|alarm| self.raise(alarm)));
            if has_ended {
                self.0.pools.lock().retain(|(other, _)| !other.is(watched));
            }
        }
    }

    fn raise(&self, alarm: &Alarm) {
        tracing::warn!(pool = ?alarm.pool, cause = alarm.cause.label(), "{alarm}");
        for callback in &self.0.callbacks {
            ticker::contain(|| callback(alarm));
        }
    }
}

impl MonitorBuilder {
    /// Sets the time between rounds, at least a millisecond. The default is a second. With
    /// `Duration::MAX`, only [`Monitor::refresh`] makes rounds.
    pub fn period(mut self, period: Duration) -> Self {
        self.period = period;
        self
    }

    /// Adds a callback. It runs on the thread that makes the round, and holds that up; its panics
    /// are contained.
    pub fn on_alarm(mut self, callback: impl Fn(&Alarm) + Send + Sync + 'static) -> Self {
        self.callbacks.push(Box::new(callback));
        self
    }

    /// Starts the monitor.
    ///
    /// # Errors
    ///
    /// Why its thread could not start.
    pub fn start(self) -> io::Result<Monitor> {
        let inner: Arc<Inner> = Arc::new(Inner {
            pools: Mutex::default(),
            callbacks: self.callbacks,
            ticker: OnceLock::new(),
        });
        let monitor = Arc::downgrade(&inner);
        let round = move || {
            monitor
                .upgrade()
                .map(Monitor)
                .iter()
                .for_each(Monitor::refresh)
        };
        let ticker: Ticker = Ticker::start("pool-monitor", self.period, round)?;
        inner.ticker.get_or_init(|| ticker);
        Ok(Monitor(inner))
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pools = self.0.pools.lock();
        let names: Vec<&str> = pools.iter().map(|(it, _)| it.pool().name()).collect();
        f.debug_struct("Monitor").field("pools", &names).finish()
    }
}

impl fmt::Debug for MonitorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MonitorBuilder")
            .field("period", &self.period)
            .finish_non_exhaustive()
    }
}
