//! When a pool needs attention.

use std::fmt;
use std::time::{Duration, Instant};

use pool_core::{ConfigError, Stats};
use pool_policies::dump::Dump;

/// A pool's alarm thresholds. `None` turns one off.
///
/// ```
/// let alarms = pool_monitor::Alarms {
///     stuck_after: Some(std::time::Duration::from_secs(5)),
///     cancel_stuck: true,
///     ..Default::default()
/// };
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarms {
    /// Report a task that is still running after this long, once. The default is a minute.
    pub stuck_after: Option<Duration>,
    /// Then send it the [cancel signal](pool_core::cancel). Off by default.
    pub cancel_stuck: bool,
    /// The busy workers, in percent of the max size, from 1 to 100. The default is 80.
    pub busy_percent: Option<u64>,
    /// The queued tasks, in percent of the capacity, from 1 to 100. The default is 80.
    pub queue_percent: Option<u64>,
    /// The tasks rejected or discarded since the last such alarm. The default is 1.
    pub rejections: Option<u64>,
    /// How long each of those three stays quiet after it fires. The default is two minutes.
    pub silence: Duration,
    /// Raise no alarm at all. Stuck tasks are still counted and cancelled.
    pub muted: bool,
}

/// A threshold was reached. It displays as a message made from the figures that reached it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Alarm {
    /// The pool's name.
    pub pool: String,
    /// Which threshold.
    pub cause: Cause,
    /// The pool's figures then.
    pub stats: Stats,
}

/// Why an [`Alarm`] was raised.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cause {
    /// These workers' tasks have just passed [`Alarms::stuck_after`].
    Stuck(Dump),
    /// See [`Alarms::busy_percent`].
    Busy,
    /// See [`Alarms::queue_percent`].
    QueueFilling,
    /// This many tasks were rejected or discarded since the last such alarm.
    Rejections(u64),
}

/// What the alarms that have a silence period remember.
#[derive(Debug, Default)]
pub(crate) struct Thresholds {
    fired: [Option<Instant>; 3],
    lost_reported: u64,
}

impl Default for Alarms {
    fn default() -> Self {
        Self {
            stuck_after: Some(Duration::from_secs(60)),
            cancel_stuck: false,
            busy_percent: Some(80),
            queue_percent: Some(80),
            rejections: Some(1),
            silence: Duration::from_secs(120),
            muted: false,
        }
    }
}

impl Alarms {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        for (setting, percent) in [
            ("busy_percent", self.busy_percent),
            ("queue_percent", self.queue_percent),
        ] {
            if percent.is_some_and(|it| !(1..=100).contains(&it)) {
                return Err(ConfigError::new(setting, "must be from 1 to 100, or off"));
            }
        }
        let (setting, problem): (&str, &str) = match (self.rejections, self.stuck_after) {
            (Some(0), _) => ("rejections", "must be at least 1, or off"),
            (_, Some(Duration::ZERO)) => ("stuck_after", "must be above zero, or off"),
            (_, None) if self.cancel_stuck => ("cancel_stuck", "needs stuck_after to be on"),
            _ => return Ok(()),
        };
        Err(ConfigError::new(setting, problem))
    }
}

impl Cause {
    /// One word for it, as in the `cause` label of `executor_alarms_total`.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Stuck(_) => "stuck",
            Self::Busy => "busy",
            Self::QueueFilling => "queue",
            Self::Rejections(_) => "rejections",
        }
    }
}

impl Thresholds {
    /// The alarms that are due. `lost` counts every task rejected or discarded so far.
    pub(crate) fn judge(&mut self, alarms: &Alarms, stats: &Stats, lost: u64) -> Vec<Cause> {
        if alarms.muted || alarms.rejections.is_none() {
            self.lost_reported = lost;
        }
        let reaches = |part: usize, whole: usize, percent: Option<u64>| {
            percent.is_some_and(|it| whole > 0 && part as u128 * 100 >= whole as u128 * it as u128)
        };
        let capacity: usize = stats.queue_capacity.unwrap_or(0);
        let newly_lost: u64 = lost - self.lost_reported;
        let candidates: [Option<Cause>; 3] = [
            reaches(stats.active, stats.max_size, alarms.busy_percent).then_some(Cause::Busy),
            reaches(stats.queued, capacity, alarms.queue_percent).then_some(Cause::QueueFilling),
            (alarms.rejections.filter(|it| newly_lost >= *it))
                .map(|_| Cause::Rejections(newly_lost)),
        ];
        let mut due: Vec<Cause> = Vec::new();
        for (cause, fired) in candidates.into_iter().zip(&mut self.fired) {
            let is_silent: bool =
                alarms.muted || fired.is_some_and(|at| at.elapsed() < alarms.silence);
            let Some(cause) = cause.filter(|_| !is_silent) else {
                continue;
            };
            *fired = Some(Instant::now());
            if let Cause::Rejections(_) = cause {
                self.lost_reported = lost;
            }
            due.push(cause);
        }
        due
    }
}

impl fmt::Display for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pool, cause, stats } = self;
        write!(f, "pool {pool:?} ")?;
        match cause {
            Cause::Stuck(dump) => return write!(f, "has stuck tasks, in these {dump}"),
            Cause::Busy => write!(f, "has {} of {} workers busy", stats.active, stats.max_size)?,
            Cause::QueueFilling => f.write_str("is running out of room in its queue")?,
            Cause::Rejections(count) => write!(f, "has rejected or discarded {count} tasks")?,
        }
        write!(f, ": {stats}")
    }
}
