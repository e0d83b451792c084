//! Every row: its job, its contenders and its targets. Sizes scale with the core count.

mod features;
mod headline;
mod sweep;

use std::num::NonZeroUsize;
use std::thread;

use crate::job::{Body, Job, Shape, Via, Work};
use crate::protocol::{Figure, OURS, Stage, Suite, Target};

pub(crate) type Row = crate::protocol::Row<Job>;

/// Our pool under `Abort`, as the baseline of another policy.
pub(crate) const OURS_ABORT: &str = "ours-abort";

pub(crate) fn rows() -> Vec<Row> {
    let base: Job = Job {
        work: Work::Burst,
        body: Body::Empty,
        shape: Shape::Unbounded,
        via: Via::Usual,
        workers: thread::available_parallelism().map_or(2, NonZeroUsize::get),
        slots: 0,
        submitters: 1,
        tasks: 400_000,
        batch: 1,
        capture: 16,
        gap: 0,
        keys: 0,
    };
    [
        headline::rows(base),
        features::rows(base),
        sweep::rows(base),
    ]
    .concat()
}

const RUST_PEERS: [&str; 7] = [
    "threadpool",
    "rayon",
    "rusty_pool",
    "threadfin",
    "tokio",
    "blocking",
    "channel",
];

impl Row {
    /// A row with no figures yet, among all the peers that can take the job's shape.
    fn new(name: &str, job: Job) -> Row {
        let peers: Vec<&str> = match job.shape {
            Shape::Unbounded => [&RUST_PEERS[..], &["java-tpe", "java-fjp"]].concat(),
            Shape::CallerRuns => vec!["threadfin", "channel", "java-tpe"],
            Shape::Waits | Shape::Sheds => vec!["threadfin", "channel"],
            Shape::Cached => vec!["tokio", "java-tpe"],
        };
        let row: Row = Row {
            name: name.to_owned(),
            suite: Suite::Main,
            stage: Stage::Warm,
            job,
            contenders: Vec::new(),
            figures: Vec::new(),
        };
        row.against(&peers)
    }

    fn against(mut self, peers: &[&str]) -> Row {
        self.contenders = [OURS]
            .iter()
            .chain(peers)
            .map(|&name| name.into())
            .collect();
        self
    }

    fn on(self, stage: Stage) -> Row {
        Row { stage, ..self }
    }

    /// Adds the usual figure, time per task, under the row's own name.
    fn time(self, work: &str, target: Target) -> Row {
        let label: String = self.name.clone();
        self.figure(&label, "time", work, target)
    }

    fn figure(mut self, label: &str, key: &str, work: &str, target: Target) -> Row {
        let unit: &str = match key {
            "bytes" => "bytes",
            "unfairness" => "times",
            _ => "ns",
        };
        self.figures.push(Figure {
            label: label.to_owned(),
            work: work.to_owned(),
            key: key.to_owned(),
            unit: unit.to_owned(),
            target,
        });
        self
    }
}
