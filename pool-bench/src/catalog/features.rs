//! The rows of the features that only some pools have.

use pool_executors::BACKLOG;

use super::{OURS_ABORT, RUST_PEERS, Row};
use crate::job::{Body, Job, Shape, Via, Work};
use crate::protocol::Target::{self, Times, Within};

pub(super) const SCHEDULERS: [&str; 3] = ["scheduled-thread-pool", "java-stpe", "java-stpe-remove"];
pub(super) const MAPS: [&str; 2] = ["pariter", "channel"];

#[rustfmt::skip] // A table reads best with one job on a line.
pub(super) fn rows(base: Job) -> Vec<Row> {
    let waits: Job = Job { shape: Shape::Waits, slots: BACKLOG, ..base };
    let lanes: Job = Job { work: Work::Lanes, ..waits };
    vec![
        Row::new("timers", Job { work: Work::Timers, tasks: 1_000_000, batch: 1_000_000, gap: 1000, ..base })
            .against(&SCHEDULERS)
            .time("schedule a million timers with scattered delays, then cancel them", Times(2.0)),
        Row::new("lateness", Job { work: Work::Lateness, tasks: 1000, gap: 100, ..base })
            .against(&SCHEDULERS)
            .figure("lateness p50", "late_p50", "due time to first instruction, 1,000 timers in 100 ms", Target::None)
            .figure("lateness p99", "late_p99", "due time to first instruction, 1,000 timers in 100 ms", Times(1.0)),
        Row::new("scope", Job { work: Work::Scope, batch: base.tasks, ..base })
            .against(&["rayon"])
            .time("400,000 borrowing tasks spawned in one scope", Times(2.0)),
        Row::new("await-one", Job { work: Work::Await, tasks: 5000, ..waits })
            .against(&["tokio"])
            .time("on tokio: `submit_async` one, await it, repeat", Times(2.0)),
        Row::new("await-many", Job { work: Work::Await, tasks: 100_000, batch: 1000, ..waits })
            .against(&["tokio"])
            .time("on tokio: `submit_async` 1,000, await them all, repeat", Times(2.0)),
        Row::new("map", Job { work: Work::Map, body: Body::Short, tasks: 50_000, batch: 64, ..base })
            .against(&MAPS)
            .time("short tasks, results in order, a window of 64", Target::None),
        Row::new("lanes-few", Job { keys: 10, ..lanes })
            .against(&["shards"])
            .time("400,000 empty tasks on 10 keys", Target::None),
        Row::new("lanes-many", Job { keys: 1_000_000, tasks: 1_000_000, ..lanes })
            .against(&["shards"])
            .time("an empty task on each of a million keys", Target::None),
        Row::new("monitored", Job { via: Via::Monitored, ..base })
            .against(&RUST_PEERS)
            .time("burst under a `Monitor` with a Prometheus recorder, which at this rate times a sample of the tasks; peers are unmonitored", Times(1.0)),
        Row::new("report", Job { work: Work::Overflow, shape: Shape::Sheds, via: Via::AbortWithReport, slots: 1024, ..base })
            .against(&[OURS_ABORT])
            .time("a rejection under `AbortWithReport`", Within(100.0)),
    ]
}
