//! `cargo xtask crash`.

mod ledger;
mod node;

use std::{
    ffi::OsString,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use tempfile::TempDir;
use xshell::{Shell, cmd};

use self::{
    ledger::{Event, Ledger},
    node::{Node, Program},
};
use crate::test::postgres::Postgres;

const RESUME_LIMIT: Duration = Duration::from_secs(1);
const POSTGRES_NODES: usize = 3;
const KILLS_PER_SERVER_RESTART: u32 = 25;

/// Kills processes that submit and run durable tasks, then checks that none was lost or run again
/// after its completion was recorded.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many processes to kill on each store
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u32).range(10..))]
    kills: u32,
    /// Use only this store
    #[arg(long)]
    store: Option<Store>,
    /// Seeds the pauses before the kills
    #[arg(long, default_value_t = fastrand::u64(..), hide_default_value = true)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Store {
    Sqlite,
    Postgres,
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> anyhow::Result<()> {
        cmd!(
            sh,
            "cargo build --package pool-durable --all-features --example crash_node"
        )
        .run()?;
        // Examples are built beside this program.
        let path: PathBuf = std::env::current_exe()?
            .with_file_name("examples")
            .join("crash_node");
        println!("seed {}", self.seed);
        fastrand::seed(self.seed);
        if self.store != Some(Store::Postgres) {
            on_sqlite(path.clone(), self.kills).context("on SQLite")?;
        }
        if self.store != Some(Store::Sqlite) {
            on_postgres(path, self.kills).context("on PostgreSQL")?;
        }
        Ok(())
    }
}

fn on_sqlite(path: PathBuf, kills: u32) -> anyhow::Result<()> {
    let folder: TempDir = TempDir::with_prefix("pool-crash-")?;
    let program: Program = Program::set_up(path, folder.path().join("tasks.db").into())?;
    let mut ledger: Ledger = Ledger::default();
    let mut resumes: Vec<Duration> = Vec::new();
    let mut cut_short: bool = false;
    for kill in 0..kills {
        let started: Instant = Instant::now();
        let mut node: Node = program.spawn("work")?;
        // One kill in four falls while the process opens the file and recovers.
        if kill % 4 != 3 {
            let ran_at: Instant = node.wait_for(|event| {
                matches!(event, Event::Started { crashes, .. } if *crashes > 0 || !cut_short)
            })?;
            resumes.extend(cut_short.then(|| ran_at - started));
        }
        pause_at_random();
        let events: Vec<Event> = node.kill()?;
        cut_short = ledger::cuts_a_run_short(&events);
        ledger.record(events);
    }
    ledger.record(program.spawn("finish")?.finish()?);
    println!("SQLite: {kills} kills; {}", ledger.verify()?);

    resumes.sort();
    let slowest: Duration = *resumes.last().context("no kill fell during a run")?;
    let (count, median): (usize, Duration) = (resumes.len(), resumes[resumes.len() / 2]);
    println!(
        "SQLite: {count} restarts re-ran an interrupted task after {median:.0?} (median), {slowest:.0?} at most"
    );
    ensure!(
        slowest < RESUME_LIMIT,
        "a restart took over {RESUME_LIMIT:?} to resume"
    );
    Ok(())
}

fn on_postgres(path: PathBuf, kills: u32) -> anyhow::Result<()> {
    let mut server: Postgres = Postgres::start(&[])?;
    let program: Program = Program::set_up(path, OsString::from(server.url("postgres")))?;
    let mut ledger: Ledger = Ledger::default();
    let mut nodes: Vec<Node> = (0..POSTGRES_NODES)
        .map(|_| program.spawn("work"))
        .collect::<Result<_, _>>()?;
    let mut restarts: u32 = 0;
    for kill in 0..kills {
        if kill % KILLS_PER_SERVER_RESTART == 5 {
            // An immediate stop is a crash, which the server recovers from by its log.
            server.restart(["immediate", "fast"][restarts as usize % 2])?;
            restarts += 1;
            for node in &mut nodes {
                node.catch_up()?;
                node.wait_for(|event| matches!(event, Event::Acknowledged { .. }))
                    .context("after the server restarted")?;
            }
        }
        let mut node: Node = nodes.swap_remove(fastrand::usize(..POSTGRES_NODES));
        if kill % 4 != 3 {
            node.wait_for(|event| matches!(event, Event::Started { .. }))?;
        }
        pause_at_random();
        ledger.record(node.kill()?);
        nodes.push(program.spawn("work")?);
    }
    for node in nodes {
        ledger.record(node.kill()?);
    }
    ledger.record(program.spawn("finish")?.finish()?);
    println!(
        "PostgreSQL: {kills} kills among {POSTGRES_NODES} processes, {restarts} server restarts; {}",
        ledger.verify()?
    );
    Ok(())
}

fn pause_at_random() {
    thread::sleep(Duration::from_micros(fastrand::u64(..30_000)));
}
