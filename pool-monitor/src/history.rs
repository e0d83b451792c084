//! The last ten minutes of a pool's load.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use pool_core::Stats;

use crate::Load;
use crate::meter::{Totals, Work};

const MEMORY: Duration = Duration::from_secs(600);
/// The least time between two points that are kept, and so the span of the peak rate.
const STEP: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct History {
    /// Never empty.
    points: VecDeque<Point>,
    latest: Point,
}

#[derive(Clone, Copy, Debug)]
struct Point {
    at: Instant,
    arrivals: u64,
    work: Work,
}

impl History {
    pub(crate) fn new(at: Instant) -> Self {
        let (arrivals, work): (u64, Work) = Default::default();
        let latest: Point = Point { at, arrivals, work };
        Self {
            points: [latest].into(),
            latest,
        }
    }

    pub(crate) fn add(&mut self, at: Instant, stats: &Stats, totals: &Totals) {
        // Work that was turned away is demand too.
        let diverted: u64 = totals.refused() + stats.discarded + stats.ran_on_caller;
        let present: u64 = (stats.active + stats.queued) as u64;
        self.latest = Point {
            at,
            arrivals: stats.completed + present + diverted,
            work: totals.work,
        };
        if self.points.back().is_none_or(|last| at - last.at >= STEP) {
            self.points.push_back(self.latest);
        }
        while self.points.get(1).is_some_and(|it| at - it.at >= MEMORY) {
            self.points.pop_front();
        }
    }

    /// `None` if no task has ended in that time.
    pub(crate) fn load(&self) -> Option<Load> {
        let (first, last): (&Point, &Point) = (self.points.front()?, &self.latest);
        let mean = |part: fn(&Work) -> u64, tasks: u64| {
            (part(&last.work).wrapping_sub(part(&first.work))).checked_div(tasks)
        };
        let run_nanos: u64 = mean(|it| it.run_nanos, last.work.tasks - first.work.tasks)?;
        let (cpu, covered) = (mean(|it| it.cpu_nanos, 1)?, mean(|it| it.covered_nanos, 1)?);
        let cpu_share: f64 = (cpu as f64 / covered as f64).min(1.0);
        let steps = self.points.iter().zip(self.points.iter().skip(1));
        let arrival_rate: f64 = rate((first, last));
        Some(Load {
            arrival_rate,
            peak_arrival_rate: steps.map(rate).fold(arrival_rate, f64::max),
            run_time: Duration::from_nanos(run_nanos),
            cpu_time: Duration::from_nanos(run_nanos).mul_f64(cpu_share),
        })
    }
}

fn rate((from, to): (&Point, &Point)) -> f64 {
    let seconds: f64 = (to.at - from.at).as_secs_f64().max(1e-9);
    to.arrivals.saturating_sub(from.arrivals) as f64 / seconds
}

#[cfg(test)]
mod tests {
    use pool_core::ThreadPool;
    use pool_queues::LinkedQueue;

    use super::*;

    #[test]
    fn rates_count_rejections_and_forget_an_old_peak() {
        let pool = ThreadPool::builder(LinkedQueue::unbounded()).build();
        let (mut stats, mut totals) = (pool.unwrap().stats(), Totals::default());
        let mut now = Instant::now();
        let mut history = History::new(now);
        let mut second = |completed: u64, rejected: u64| {
            now += STEP;
            stats.completed += completed;
            totals.rejected[0] += rejected;
            totals.work.tasks += completed;
            totals.work.run_nanos += completed * 8000;
            totals.work.covered_nanos += completed * 4000;
            totals.work.cpu_nanos += completed * 1000;
            history.add(now, &stats, &totals);
            history.load().unwrap()
        };
        second(100, 200);
        let load = second(100, 0);
        assert_eq!((load.arrival_rate, load.peak_arrival_rate), (200.0, 300.0));
        assert_eq!(
            (load.run_time.as_nanos(), load.cpu_time.as_nanos()),
            (8000, 2000)
        );
        let load = (0..600).fold(load, |_, _| second(10, 0));
        assert_eq!((load.arrival_rate, load.peak_arrival_rate), (10.0, 10.0));
    }
}
