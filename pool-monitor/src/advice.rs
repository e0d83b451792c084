//! Sizes that suit a load.

use std::fmt;
use std::time::Duration;

use pool_core::MAX_SIZE;

/// The share of their time that workers are planned to be busy. Waits grow steeply beyond it.
const UTILISATION: f64 = 0.75;
/// The longest queue that is advised. Behind very short tasks, memory is the limit and not time.
const MAX_CAPACITY: f64 = 1_000_000.0;

/// What a pool is asked to do. [`Watched::load`](crate::Watched::load) measures it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// Tasks submitted each second, including those that found no room.
    pub arrival_rate: f64,
    /// The same, in the busiest second.
    pub peak_arrival_rate: f64,
    /// A task's mean run time. It includes any wait for a CPU.
    pub run_time: Duration,
    /// The part of that spent on a CPU.
    pub cpu_time: Duration,
}

/// Sizes for a [`Load`]. It displays as one sentence, with the reasoning.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Advice {
    /// Enough workers for the mean rate.
    pub core_size: usize,
    /// Enough for the peak, unless the CPUs run out first.
    pub max_size: usize,
    /// As many tasks as the core workers get through in the wait that was allowed.
    pub queue_capacity: usize,
    reasoning: String,
}

impl Load {
    /// Sizes a pool that may use `cpus` CPUs, so that a task waits at most about `max_wait`.
    ///
    /// By Little's law, the arrival rate times the run time is the number of busy workers. The
    /// advice keeps them 75% busy, and has no more of them than the CPUs can serve.
    pub fn advice(&self, cpus: usize, max_wait: Duration) -> Advice {
        let run_time: f64 = self.run_time.as_secs_f64().max(1e-9);
        let cpu_share: f64 = (self.cpu_time.as_secs_f64() / run_time).min(1.0);
        let whole = |workers: f64| (workers as usize).clamp(1, MAX_SIZE);
        let needed = |rate: f64| whole((rate * run_time / UTILISATION).ceil());
        let useful: usize = whole((cpus.max(1) as f64 / cpu_share).round());
        let at_peak: usize = needed(self.peak_arrival_rate.max(self.arrival_rate));
        let core_size: usize = needed(self.arrival_rate).min(useful);
        // The core size, since a queue-first pool has no more workers until the queue is full.
        let drained: f64 = core_size as f64 * max_wait.as_secs_f64() / run_time;
        let limit: String = match at_peak > useful {
            true => format!("need {at_peak} workers, but {useful} use up all {cpus} CPUs"),
            false => format!("need {at_peak} workers at 75% use"),
        };
        let reasoning: String = format!(
            "{:.1} tasks a second of {:.1?} each ({:.0}% on a CPU) keep {:.1} workers busy, peaks \
             of {:.1} a second {limit}, and the core workers clear such a queue within {max_wait:?}",
            self.arrival_rate,
            self.run_time,
            cpu_share * 100.0,
            self.arrival_rate * run_time,
            self.peak_arrival_rate,
        );
        Advice {
            core_size,
            max_size: at_peak.min(useful),
            queue_capacity: drained.min(MAX_CAPACITY) as usize,
            reasoning,
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Use core_size {}, max_size {} and queue_capacity {}: {}.",
            self.core_size, self.max_size, self.queue_capacity, self.reasoning
        )
    }
}
