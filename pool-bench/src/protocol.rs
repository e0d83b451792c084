//! What the benchmark processes and `cargo xtask bench` say to each other. xtask includes this file.
//!
//! `pool-bench list` prints the [`Row`]s as JSON. A contender's process, Rust or Java, runs one
//! round for each line on its standard input, and answers with a [`Sample`] on one line.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The contender that every ratio is about.
pub(crate) const OURS: &str = "ours";

/// What one round measured, by [`Figure::key`]. Lower is always better.
pub(crate) type Sample = BTreeMap<String, f64>;

/// One job and those who compete at it. `J` is the job, which xtask passes on unread.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row<J> {
    pub(crate) name: String,
    pub(crate) suite: Suite,
    pub(crate) stage: Stage,
    pub(crate) job: J,
    /// Names that begin with `java-` run in the Java driver.
    pub(crate) contenders: Vec<String>,
    pub(crate) figures: Vec<Figure>,
}

/// The command that runs a row.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Suite {
    Main,
    Sweep,
}

/// The conditions in which a row's processes run.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// Warmed up once, and idle between rounds.
    Warm,
    /// A new process for each round, and no warm-up: freed memory would hide growth.
    Fresh,
    /// Warm, and held to one CPU.
    OneCpu,
    /// Warm, beside another process that spins.
    BusyNeighbour,
}

/// One line of the published table.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Figure {
    pub(crate) label: String,
    pub(crate) work: String,
    pub(crate) key: String,
    pub(crate) unit: String,
    pub(crate) target: Target,
}

/// What ours aims for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Target {
    /// This many times as fast as the fastest peer.
    Times(f64),
    /// No more than this many percent above the best peer.
    Within(f64),
    /// No more than this, in the figure's unit.
    AtMost(f64),
    /// Shown beside a baseline, with no aim.
    None,
}
