//! Whether pool-durable's memory and drain rate hold as the backlog grows a hundredfold.

use std::{env, fs, process};

use anyhow::{Context, ensure};

use crate::{
    ours,
    place::{Place, Store},
    workload::BACKLOG,
};

const ADDRESS: &str = "POOL_DURABLE_BENCH_ADDRESS";

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Command {
    /// Compare pool-durable's drain of a small backlog and a large one (Linux only)
    Backlog {
        /// The size of the large backlog
        #[arg(long, default_value_t = 5_000_000)]
        tasks: u64,
    },
    /// A step of `backlog`
    #[command(hide = true)]
    Fill { tasks: u64 },
    /// A step of `backlog`, whose process's peak memory is then the drain's alone
    #[command(hide = true)]
    Drain { tasks: u64 },
}

impl Command {
    pub fn run(self, stores: &[Store]) -> anyhow::Result<()> {
        let queue = || ours::open(&env::var(ADDRESS)?);
        match self {
            Self::Fill { tasks } => ours::fill(&queue()?, tasks)?,
            Self::Drain { tasks } => {
                println!("{:.0} {}", ours::drain(&queue()?, tasks)?, peak_kib()?)
            }
            Self::Backlog { tasks } => {
                for &store in stores {
                    let (small, large) = (measure(store, BACKLOG)?, measure(store, tasks)?);
                    ensure!(
                        large.0 * 2 >= small.0,
                        "the drain rate fell by more than half"
                    );
                    ensure!(large.1 * 2 <= small.1 * 3, "memory grew by more than half");
                }
            }
        }
        Ok(())
    }
}

/// Returns tasks per second, and the peak resident memory in KiB.
fn measure(store: Store, tasks: u64) -> anyhow::Result<(u64, u64)> {
    let place: Place = Place::new(store)?;
    let step = |name: &str| {
        let output: process::Output = process::Command::new(env::current_exe()?)
            .args([name, &tasks.to_string()])
            .env(ADDRESS, &place.address)
            .output()?;
        ensure!(
            output.status.success(),
            "{name}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?)
    };
    step("fill")?;
    let figures: String = step("drain")?;
    place.expect(tasks, "durable_tasks WHERE state = 'done'")?;
    let (rate, peak) = figures.trim().split_once(' ').context("no figures")?;
    println!("{store:?}, a backlog of {tasks}: {rate} /s, {peak} KiB at most");
    Ok((rate.parse()?, peak.parse()?))
}

fn peak_kib() -> anyhow::Result<u64> {
    let status: String = fs::read_to_string("/proc/self/status")?;
    let peak: Option<&str> = status
        .split_whitespace()
        .skip_while(|&word| word != "VmHWM:")
        .nth(1);
    Ok(peak.context("no VmHWM")?.parse()?)
}
