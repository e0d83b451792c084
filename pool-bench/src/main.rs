//! Runs one contender at one job. `cargo xtask bench` starts a process for each and compares them.

#![forbid(unsafe_code)]

mod catalog;
mod contender;
mod job;
mod ours;
#[cfg(feature = "peers")]
mod peers;
mod protocol;
mod tally;
mod work;

use std::io;

use anyhow::{Context, Result};
use clap::Parser;

use crate::catalog::OURS_ABORT;
use crate::job::{Job, Via};
use crate::protocol::OURS;
use crate::work::Round;

/// One contender at one benchmark row.
#[derive(Parser)]
enum Command {
    /// Runs a row by itself and prints each round, as for a profiler.
    Run {
        row: String,
        #[arg(default_value = OURS)]
        contender: String,
        #[arg(long, default_value_t = 9)]
        rounds: u32,
    },
    /// Prints every row as JSON.
    List,
    /// Runs a round of a job, given as JSON, for each line of standard input.
    Serve { contender: String, job: String },
    /// Keeps one core busy until standard input closes.
    Spin,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Run {
            row,
            contender,
            rounds,
        } => {
            let found: Option<catalog::Row> = catalog::rows().into_iter().find(|r| r.name == row);
            let job: Job = found
                .with_context(|| format!("no row is called {row:?}"))?
                .job;
            let mut round: Round = prepare(&contender, job)?;
            for _ in 0..rounds {
                println!("{:.1?}", round()?);
            }
        }
        Command::List => println!("{}", serde_json::to_string(&catalog::rows())?),
        Command::Serve { contender, job } => {
            let mut round: Round = prepare(&contender, serde_json::from_str(&job)?)?;
            for request in io::stdin().lines() {
                request?;
                println!("{}", serde_json::to_string(&round()?)?);
            }
        }
        Command::Spin => {
            std::thread::spawn(|| {
                loop {
                    std::hint::black_box(());
                }
            });
            io::copy(&mut io::stdin(), &mut io::sink())?;
        }
    }
    Ok(())
}

fn prepare(contender: &str, job: Job) -> Result<Round> {
    match contender {
        OURS => ours::prepare(job),
        OURS_ABORT => ours::prepare(Job {
            via: Via::Abort,
            ..job
        }),
        #[cfg(feature = "peers")]
        peer => peers::prepare(peer, job),
        #[cfg(not(feature = "peers"))]
        peer => anyhow::bail!("{peer:?} needs a build with `--features peers`"),
    }
}
