//! A pool's sizes and limits, and the rules that they must keep.

use std::time::Duration;

use crate::{ConfigError, MAX_SIZE};

/// The order in which a pool that has all its core threads uses its queue and its extra threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Growth {
    /// Queue the task, and start an extra thread only if the queue is full. This is Java's order.
    #[default]
    QueueFirst,
    /// Use a free worker, or else start an extra thread, and queue only at the max size.
    ThreadsFirst,
}

/// A pool's sizes and limits. [`ThreadPool::tune`](crate::ThreadPool::tune) changes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Up to this many workers, each task starts a new one. They stay when idle.
    pub core_size: usize,
    /// The most workers there can be.
    pub max_size: usize,
    /// How long a worker beyond the core size stays idle before it retires.
    pub keep_alive: Duration,
    /// Whether core workers retire after the keep-alive too.
    pub core_timeout: bool,
    /// The queue's bound, or `None` for none. Not every queue can change it.
    pub queue_capacity: Option<usize>,
    /// How the pool grows. It is fixed when the pool is built.
    pub growth: Growth,
}

impl Settings {
    /// Makes the checks that `build` and `tune` make.
    ///
    /// # Errors
    ///
    /// Names a setting that is impossible.
    pub fn check(&self) -> Result<(), ConfigError> {
        let (core, max): (usize, usize) = (self.core_size, self.max_size);
        let (setting, problem): (&str, String) = if core > MAX_SIZE {
            (
                "core_size",
                format!("{core} is over the limit of {MAX_SIZE}"),
            )
        } else if max > MAX_SIZE {
            ("max_size", format!("{max} is over the limit of {MAX_SIZE}"))
        } else if max == 0 {
            ("max_size", "must be at least 1".into())
        } else if max < core {
            (
                "max_size",
                format!("{max} is below the core_size of {core}"),
            )
        } else if self.core_timeout && self.keep_alive.is_zero() {
            (
                "keep_alive",
                "must be above zero when core_timeout is on".into(),
            )
        } else if self.growth == Growth::QueueFirst
            && self.queue_capacity.is_none()
            && max > core.max(1)
        {
            let problem: String = format!(
                "{max} can never be reached, because a queue-first pool grows past its core_size \
                 of {core} only when its queue is full; use a bounded queue or Growth::ThreadsFirst"
            );
            ("max_size", problem)
        } else {
            return Ok(());
        };
        Err(ConfigError::new(setting, problem))
    }

    pub(crate) fn check_change_from(&self, old: &Self, ordered: bool) -> Result<(), ConfigError> {
        if self.growth != old.growth {
            return Err(ConfigError::new(
                "growth",
                "cannot change while the pool runs",
            ));
        }
        if (self.queue_capacity == Some(0)) != (old.queue_capacity == Some(0)) {
            let problem: &str = "cannot change to or from 0 while the pool runs";
            return Err(ConfigError::new("queue_capacity", problem));
        }
        self.check_for(ordered)
    }

    pub(crate) fn check_for(&self, ordered: bool) -> Result<(), ConfigError> {
        if ordered && self.max_size != 1 {
            let problem: &str = "must be 1 in a pool that promises to run tasks in order";
            return Err(ConfigError::new("max_size", problem));
        }
        self.check()
    }

    /// The number of workers that idleness does not go below.
    pub(crate) fn floor(&self) -> usize {
        if self.core_timeout { 0 } else { self.core_size }
    }
}
