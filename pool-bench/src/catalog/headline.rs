//! The rows that every general pool can run.

use pool_executors::BACKLOG;

use super::Row;
use crate::job::{Body, Job, Shape, Work};
use crate::protocol::Stage;
use crate::protocol::Target::{AtMost, Times, Within};

#[rustfmt::skip] // A table reads best with one job on a line.
pub(super) fn rows(base: Job) -> Vec<Row> {
    let cores: usize = base.workers;
    let submitters: u64 = 4 * cores as u64;
    let wide: usize = (32 * cores).min(2048);
    let sleepers: usize = (100 * cores).min(2048);
    vec![
        Row::new("burst", base)
            .time("1 submitter, 400,000 empty tasks", Times(2.5)),
        Row::new("fan-in", Job { submitters, ..base })
            .time(&format!("burst from {submitters} submitters"), Times(3.0)),
        Row::new("wide", Job { workers: wide, ..base })
            .time(&format!("burst on {wide} workers"), Times(3.0)),
        Row::new("bounded", Job { shape: Shape::CallerRuns, slots: 1024, ..base })
            .time("burst into 1,024 slots, caller runs", Times(2.0)),
        Row::new("handles", Job { work: Work::Handles, tasks: 100_000, batch: 1000, ..base })
            .time("submit 1,000, join them all, repeat", Times(2.0)),
        Row::new("round-trip", Job { work: Work::Handles, tasks: 5000, ..base })
            .time("submit one, join it, repeat", Times(3.0)),
        Row::new("nested", Job { work: Work::Nested, tasks: 524_287, ..base })
            .time("a binary tree of 524,287 tasks that submit tasks", Times(2.0)),
        Row::new("short-work", Job { body: Body::Short, tasks: 30_000 * cores as u64, ..base })
            .time("tasks of about 0.85 µs", Times(1.0)),
        Row::new("blocking", Job { body: Body::Sleep, workers: sleepers, tasks: 50 * sleepers as u64, ..base })
            .time(&format!("{sleepers} workers, tasks sleep 1 ms"), Within(3.0)),
        Row::new("trickle", Job { work: Work::Paced, tasks: 200, gap: 1000, ..base })
            .figure("cold-start p50", "start_p50", "submit to first instruction after 1 ms idle", Within(5.0))
            .figure("cold-start p99", "start_p99", "submit to first instruction after 1 ms idle", Within(5.0))
            .figure("trickle", "cpu", "CPU time per task at one task per ms", Within(10.0)),
        Row::new("memory", Job { work: Work::Memory, tasks: 400_000, ..base })
            .on(Stage::Fresh)
            .figure("memory", "bytes", "bytes per queued 16-byte closure", AtMost(48.0)),
        Row::new("back-pressure", Job { shape: Shape::Waits, slots: BACKLOG, ..base })
            .time(&format!("burst through `fixed({cores})`, the submitter waiting when full"), Times(2.0)),
        Row::new("hand-off", Job { work: Work::Waves, shape: Shape::Cached, tasks: 12_800, batch: 64, ..base })
            .time("bursts of 64 short tasks on `cached()`", Times(2.0)),
    ]
}
