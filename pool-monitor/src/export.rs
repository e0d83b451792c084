//! Publishing through the `metrics` facade, under the names that Micrometer gives Prometheus.
//!
//! Each metric is looked up anew in each round, so a recorder may be installed at any time.

use metrics::{Histogram, Label, counter, gauge, histogram};
use pool_core::Stats;

use crate::meter::{REASONS, Totals};
use crate::{Cause, Latency, Reading};

/// The most samples that a histogram is given for each second, since recorders store each one.
const MAX_SAMPLE_RATE: f64 = 100_000.0;

/// Publishes one pool's metrics.
pub(crate) struct Exporter(Label);

impl Exporter {
    pub(crate) fn new(pool: &str) -> Self {
        Self(Label::new("name", pool.to_owned()))
    }

    pub(crate) fn gauges(&self, stats: &Stats, stuck: usize) {
        let capacity: f64 = stats.queue_capacity.map_or(f64::INFINITY, |it| it as f64);
        let set = |name: &'static str, help: &'static str, value: f64| {
            metrics::describe_gauge!(name, help);
            gauge!(name, vec![self.0.clone()]).set(value);
        };
        #[rustfmt::skip]
        let counts: [(&str, &str, usize); 7] = [
            ("executor_pool_size_threads", "Workers.", stats.pool_size),
            ("executor_pool_core_threads", "The core size.", stats.core_size),
            ("executor_pool_max_threads", "The max size.", stats.max_size),
            ("executor_overflow_threads", "Threads that a policy started.", stats.overflow_threads),
            ("executor_active_threads", "Threads that are in a task.", stats.active),
            ("executor_queued_tasks", "Tasks waiting for a worker.", stats.queued),
            ("executor_stuck_tasks", "Tasks running past the watchdog's limit.", stuck),
        ];
        for (name, help, count) in counts {
            set(name, help, count as f64);
        }
        let room: f64 = (capacity - stats.queued as f64).max(0.0);
        set(
            "executor_queue_capacity_tasks",
            "The queue's bound.",
            capacity,
        );
        set("executor_queue_remaining_tasks", "Room in the queue.", room);
    }

    pub(crate) fn counters(&self, old: (&Stats, &Totals), new: (&Stats, &Totals)) {
        let grown = |count: fn(&Stats) -> u64| count(new.0) - count(old.0);
        #[rustfmt::skip]
        let counts: [(&str, &str, u64); 5] = [
            ("executor_completed_tasks_total", "Tasks that ran.", grown(|it| it.completed)),
            ("executor_panicked_tasks_total", "Tasks that panicked.", grown(|it| it.panicked)),
            ("executor_discarded_tasks_total", "Tasks that a policy dropped.", grown(|it| it.discarded)),
            ("executor_caller_ran_tasks_total", "Tasks run by their submitter.", grown(|it| it.ran_on_caller)),
            ("executor_overflowed_tasks_total", "Tasks given a thread by a policy.", grown(|it| it.overflowed)),
        ];
        for (name, help, count) in counts {
            self.count(name, help, None, count);
        }
        for (at, (_, reason)) in REASONS.into_iter().enumerate() {
            let count: u64 = new.1.rejected[at] - old.1.rejected[at];
            let reason: Option<Label> = Some(Label::new("reason", reason));
            self.count(
                "executor_rejected_tasks_total",
                "Tasks handed back.",
                reason,
                count,
            );
        }
    }

    pub(crate) fn histograms(&self, reading: &Reading) {
        let budget: u64 = (MAX_SAMPLE_RATE * reading.interval.as_secs_f64().max(0.1)) as u64;
        let record = |name: &'static str, help: &'static str, times: &Latency| {
            metrics::describe_histogram!(name, metrics::Unit::Seconds, help);
            replay(times, budget, &histogram!(name, vec![self.0.clone()]));
        };
        record("executor_seconds", "Run time.", &reading.run_time);
        record("executor_idle_seconds", "Queue wait.", &reading.queue_wait);
    }

    pub(crate) fn alarm(&self, cause: &Cause) {
        let cause: Option<Label> = Some(Label::new("cause", cause.label()));
        self.count("executor_alarms_total", "Alarms raised.", cause, 1);
    }

    fn count(&self, name: &'static str, help: &'static str, label: Option<Label>, count: u64) {
        let labels: Vec<Label> = [self.0.clone()].into_iter().chain(label).collect();
        metrics::describe_counter!(name, help);
        counter!(name, labels).increment(count);
    }
}

/// Records `times`, thinned evenly by rank if there are more than `budget`.
fn replay(times: &Latency, budget: u64, histogram: &Histogram) {
    let share: f64 = (budget as f64 / times.count() as f64).min(1.0);
    let (mut seen, mut recorded): (u64, usize) = (0, 0);
    for (time, count) in times.buckets() {
        seen += count;
        let due: usize = (seen as f64 * share).round() as usize;
        if due > recorded {
            histogram.record_many(time, due - recorded);
            recorded = due;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;

    #[derive(Default)]
    struct Samples(Mutex<Vec<f64>>);

    impl metrics::HistogramFn for Samples {
        fn record(&self, value: f64) {
            self.0.lock().unwrap().push(value);
        }
    }

    #[test]
    fn thinning_keeps_the_shape() {
        let (mut times, samples) = (Latency::default(), Arc::new(Samples::default()));
        (times.0[1], times.0[2]) = (9_900_000, 100_000);
        replay(&times, 1000, &Histogram::from_arc(samples.clone()));
        let samples = samples.0.lock().unwrap();
        let slow = samples.iter().filter(|it| **it > 1.5e-9).count();
        assert_eq!((samples.len(), slow), (1000, 10));
    }
}
