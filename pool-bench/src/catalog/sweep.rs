//! Inputs that the pool was not tuned on, one axis at a time.

use std::cmp::Ordering;

use pool_executors::{BACKLOG, MAX_THREADS};

use super::features::{MAPS, SCHEDULERS};
use super::{RUST_PEERS, Row};
use crate::job::{Body, Job, Shape, Via, Work};
use crate::protocol::{Stage, Suite, Target};

/// No peer may win a case.
const LEVEL: Target = Target::Times(1.0);

pub(super) fn rows(base: Job) -> Vec<Row> {
    let base: Job = Job {
        tasks: 100_000,
        ..base
    };
    [
        ways(base),
        features(base),
        sizes(base),
        conditions(base),
        tails(base),
    ]
    .concat()
    .into_iter()
    .map(|row| Row {
        suite: Suite::Sweep,
        ..row
    })
    .collect()
}

fn case(name: &str, work: &str, job: Job) -> Row {
    Row::new(name, job).time(work, LEVEL)
}

#[rustfmt::skip] // A table reads best with one job on a line.
fn ways(base: Job) -> Vec<Row> {
    let waits: Job = Job { shape: Shape::Waits, slots: BACKLOG, ..base };
    let full: Job = Job { work: Work::Overflow, shape: Shape::Sheds, slots: 1024, ..base };
    [
        ("call-handle", "burst through a `PoolHandle`", Via::Handle, base),
        ("call-dyn", "burst through `dyn Executor`", Via::Dyn, base),
        ("call-try", "burst of `try_execute`", Via::TryExecute, base),
        ("call-submit", "burst of `submit`, each handle dropped; peers make no handle", Via::Submit, base),
        ("call-sites", "burst from two lines of code in turn", Via::Sites, base),
        ("call-named", "burst of named tasks; peers have no names", Via::Named, base),
        ("call-deadline", "burst of tasks with a deadline; peers have no deadlines", Via::Deadline, base),
        ("queue-array", "back-pressure on an `ArrayQueue`", Via::Array, waits),
        ("queue-priority", "burst on a `PriorityQueue`; peers have no priorities", Via::Priority, base),
        ("queue-priorities", "the same with eight priorities in turn", Via::Priorities, base),
        ("queue-synchronous", "back-pressure with no queue", Via::Synchronous, Job { slots: 0, tasks: 3000, ..waits }),
        ("policy-block", "back-pressure with 1,024 slots", Via::Block, Job { slots: 1024, ..waits }),
        ("policy-abort", "a submit to a full pool", Via::Abort, full),
        ("policy-discard", "a submit to a full pool", Via::Discard, full),
        ("policy-evict", "`DiscardOldest` on a full pool; peers drop the newest", Via::DiscardOldest, full),
        ("policy-new-thread", "`NewThreadRuns`, then `Block`, with 1,024 slots; peers only wait", Via::NewThreadRuns, Job { slots: 1024, tasks: 20_000, ..waits }),
        ("preset-single", "back-pressure on `single()`", Via::Single, Job { workers: 1, ..waits }),
        ("preset-cpu-bound", "back-pressure on `cpu_bound()`", Via::CpuBound, waits),
        ("preset-io-bound", "back-pressure on `io_bound(9.0)`", Via::IoBound, Job { workers: (10 * base.workers).min(MAX_THREADS), ..waits }),
        ("preset-cached", "burst on `cached()`", Via::Usual, Job { shape: Shape::Cached, tasks: 20_000, ..base }),
        ("preset-unbounded-cached", "burst on `unbounded::cached()`", Via::UnboundedCached, Job { shape: Shape::Cached, tasks: 20_000, ..base }),
    ]
    .map(|(name, work, via, job)| case(name, work, Job { via, ..job }))
    .into()
}

#[rustfmt::skip]
fn features(base: Job) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (batch, tasks) in [(4, 8000), (10_000, 100_000)] {
        let group: Job = Job { work: Work::Handles, batch, tasks, ..base };
        rows.extend([
            case(&format!("group-all-{batch}"), "`invoke_all`, by size; peers join each handle", Job { via: Via::InvokeAll, ..group }),
            case(&format!("group-completion-{batch}"), "a `TaskGroup`, by size; peers join in submit order", Job { via: Via::Completion, ..group }),
            case(&format!("group-any-{batch}"), "`invoke_any`, by size", Job { work: Work::Race, ..group }).against(&["java-tpe", "java-fjp"]),
            case(&format!("scope-{batch}"), "scopes, by size", Job { work: Work::Scope, ..group }).against(&["rayon"]),
        ]);
    }
    for (batch, tasks) in [(4, 10_000), (1024, 100_000)] {
        rows.push(case(&format!("map-{batch}"), "ordered map of empty tasks, by window", Job { work: Work::Map, batch, tasks, ..base }).against(&MAPS));
    }
    let waits: Job = Job { shape: Shape::Waits, slots: BACKLOG, ..base };
    for keys in [1, 1000] {
        rows.push(case(&format!("lanes-{keys}"), "empty tasks, by keys", Job { work: Work::Lanes, keys, ..waits }).against(&["shards"]));
    }
    for (name, job) in [("round-trip", Job { work: Work::Handles, tasks: 3000, ..base }), ("short-work", Job { body: Body::Short, tasks: 30_000, ..base })] {
        rows.push(case(&format!("monitored-{name}"), "under a `Monitor`; peers are unmonitored", Job { via: Via::Monitored, ..job }).against(&RUST_PEERS));
    }
    let timers: Job = Job { work: Work::Timers, ..base };
    rows.extend([
        case("await-full", "on tokio: 100,000 at once, past the bound; tokio has none", Job { work: Work::Await, batch: base.tasks, ..waits }).against(&["tokio"]),
        case("timers-one", "schedule a time-out, cancel it, repeat", timers).against(&SCHEDULERS),
        case("timers-same-delay", "schedule 100,000 with one delay, then cancel them", Job { batch: base.tasks, ..timers }).against(&SCHEDULERS),
    ]);
    for (name, tasks, capture) in [("small", 5000, 1 << 10), ("large", 50, 1 << 20)] {
        let work: String = format!("the checksum example, for each of {tasks} files of {} KiB", capture >> 10);
        rows.push(case(&format!("checksum-{name}"), &work, Job { work: Work::Checksum, tasks, capture, ..base }).against(&["rayon"]));
    }
    rows
}

#[rustfmt::skip]
fn sizes(base: Job) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for capture in [0, 24, 32, 64, 256, 1024] {
        // A Java lambda holds anything large by reference, so Java has no such case.
        rows.push(case(&format!("capture-{capture}"), "burst, by bytes captured", Job { capture, ..base }).against(&RUST_PEERS));
    }
    for workers in [1, 4, 16, 256] {
        rows.push(case(&format!("workers-{workers}"), "burst, by workers", Job { workers, ..base }));
    }
    for submitters in [2, 16, 64] {
        rows.push(case(&format!("submitters-{submitters}"), "burst, by submitters", Job { submitters, ..base }));
    }
    for (batch, tasks) in [(10, 5000), (1000, 50_000), (100_000, 100_000), (10_000_000, 10_000_000)] {
        let row: Row = case(&format!("backlog-{batch}"), "queue behind held workers, then drain", Job { work: Work::Backlog, batch, tasks, ..base });
        rows.push(match batch.cmp(&base.tasks) {
            // Held many times a round, ForkJoinPool can fail to start the last holding task.
            Ordering::Less => row.against(&[&RUST_PEERS[..], &["java-tpe"]].concat()),
            Ordering::Equal => row,
            // The other peers need many seconds for one round of the largest.
            Ordering::Greater => row.against(&["rayon", "channel", "java-fjp"]),
        });
    }
    rows
}

#[rustfmt::skip]
fn conditions(base: Job) -> Vec<Row> {
    let round_trip: Job = Job { work: Work::Handles, tasks: 1000, ..base };
    let waits: Job = Job { shape: Shape::Waits, slots: BACKLOG, tasks: 200_000, ..base };
    let mut rows: Vec<Row> = vec![
        case("mixed", "tasks of 0, 0.85 and 85 µs", Job { body: Body::Mixed, ..base }),
        // threadpool and rayon cannot wait for their threads, and blocking's pool never ends.
        case("build-and-drop", "build a pool, run one task, end the pool", Job { work: Work::Lifecycle, tasks: 100, ..base })
            .against(&["rusty_pool", "threadfin", "tokio", "channel", "java-tpe", "java-fjp"]),
    ];
    for (stage, name, work) in [(Stage::OneCpu, "one-cpu", "on one CPU"), (Stage::BusyNeighbour, "neighbour", "beside a spinning process")] {
        for (kind, job) in [("burst", base), ("round-trip", round_trip), ("back-pressure", waits)] {
            rows.push(case(&format!("{name}-{kind}"), &format!("{kind} {work}"), job).on(stage));
        }
    }
    rows
}

#[rustfmt::skip]
fn tails(base: Job) -> Vec<Row> {
    let submitters: u64 = 4 * base.workers as u64;
    let paced: Job = Job { work: Work::Paced, tasks: 50_000, ..base };
    let tail = |row: Row, what: &str, work: &str| {
        let name: String = row.name.clone();
        row.figure(&format!("{name} {what} p99"), &format!("{what}_p99"), work, LEVEL)
            .figure(&format!("{name} {what} p99.9"), &format!("{what}_p999"), work, LEVEL)
    };
    let steady: Row = Row::new("steady", Job { tasks: 3000, gap: 20, ..paced });
    vec![
        tail(tail(steady, "submit", "one task every 20 µs"), "start", "one task every 20 µs"),
        tail(Row::new("flood", paced), "submit", "each submit of a burst"),
        tail(Row::new("crowd", Job { submitters, ..paced }), "submit", &format!("each submit, from {submitters} submitters")),
        Row::new("starvation", Job { work: Work::Contest, body: Body::Short, shape: Shape::Waits, slots: BACKLOG, submitters, ..base })
            .figure("starvation wait", "longest", &format!("the longest submit, with {submitters} submitters on a full pool"), LEVEL)
            .figure("starvation share", "unfairness", "a fair share of the tasks over the smallest share", LEVEL),
    ]
}
