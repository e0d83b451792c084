//! `cargo xtask bench`.

mod against;
mod build;
mod chart;
mod check;
mod compare;
mod durable;
mod machine;
mod process;
#[path = "../../pool-bench/src/protocol.rs"]
mod protocol;
mod publish;
mod report;
mod results;
mod stats;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use xshell::Shell;

use protocol::Suite;

/// Times the pool beside its peers, or checks it for regressions. Reports go to target/bench.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Fails if the working tree is slower than this revision, beyond the noise.
    #[arg(long, value_name = "REV", conflicts_with_all = ["check", "contender", "keep"])]
    against: Option<String>,
    /// Fails if allocations, bytes or instructions per task exceed the committed baseline.
    #[arg(long, conflicts_with_all = ["row", "contender", "rounds", "keep"])]
    check: bool,
    /// Rewrites the baseline of --check.
    #[arg(long, requires = "check")]
    bless: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Times sizes, conditions and ways to submit beyond the main table, one axis at a time.
    Sweep,
    /// Rewrites the tables in docs/performance.md and the chart from the last runs.
    Publish,
    /// Times durable tasks beside riverqueue and apalis, on SQLite and PostgreSQL.
    Durable(durable::Args),
}

/// What to run.
#[derive(clap::Args)]
struct Options {
    /// Only the rows whose names begin with one of these.
    #[arg(long, global = true, value_delimiter = ',', value_name = "NAMES")]
    row: Vec<String>,
    /// Only ours and these peers; `ours` alone builds no peers.
    #[arg(long, global = true, value_delimiter = ',', value_name = "NAMES")]
    contender: Vec<String>,
    /// Interleaved rounds for each row.
    #[arg(long, global = true, default_value = "9")]
    rounds: NonZeroUsize,
    /// Keeps the last report's other rows.
    #[arg(long, global = true)]
    keep: bool,
    /// Builds, and measures nothing.
    #[arg(long, global = true, conflicts_with = "no_build")]
    build_only: bool,
    /// Measures what was last built.
    #[arg(long, global = true)]
    no_build: bool,
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> Result<()> {
        ensure!(
            self.command.is_none() || !(self.check || self.against.is_some()),
            "--check and --against take no subcommand"
        );
        match (self.command, self.against) {
            (Some(Command::Sweep), _) => compare::run(sh, Suite::Sweep, &self.options),
            (Some(Command::Publish), _) => publish::run(sh),
            (Some(Command::Durable(args)), _) => args.run(sh, &self.options),
            (None, Some(revision)) => against::run(sh, &revision, &self.options),
            (None, None) if self.bless => check::bless(sh, &self.options),
            (None, None) if self.check => check::run(sh, &self.options),
            (None, None) => compare::run(sh, Suite::Main, &self.options),
        }
    }
}

impl Options {
    fn wants_row(&self, name: &str) -> bool {
        self.row.is_empty() || self.row.iter().any(|start| name.starts_with(start))
    }

    fn wants_contender(&self, name: &str) -> bool {
        name == protocol::OURS
            || self.contender.is_empty()
            || self.contender.iter().any(|wanted| wanted == name)
    }

    /// Fails on a `--row` that matches none of `names`.
    fn check_rows(&self, names: &[&str]) -> Result<()> {
        for start in &self.row {
            ensure!(
                names.iter().any(|name| name.starts_with(start)),
                "no row begins with {start:?}; the rows are {}",
                names.join(", ")
            );
        }
        Ok(())
    }
}
