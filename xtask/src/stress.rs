//! `cargo xtask stress`.

use std::time::{SystemTime, UNIX_EPOCH};

use xshell::{Cmd, Shell, cmd};

/// Soaks random pools in tasks and injected faults, and accounts for every task.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stop after this many seconds [default: 20, unless --tasks is given]
    #[arg(long)]
    seconds: Option<u64>,
    /// Stop once this many tasks have run
    #[arg(long)]
    tasks: Option<u64>,
    /// Decides every round's pool, operations and faults [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// Repeat only this round of the seed, as a failure suggests
    #[arg(long, requires = "seed")]
    round: Option<u64>,
    /// Leave out the long rounds, to try many more pools in the same time
    #[arg(long)]
    no_floods: bool,
    /// Seconds without progress that count as a hang
    #[arg(long, default_value_t = 30)]
    patience: u64,
    /// Break the queue on purpose, to see the run fail
    #[arg(long, value_parser = ["lose", "forget", "leak", "stall"])]
    plant: Option<String>,
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> anyhow::Result<()> {
        let now: u64 = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let seconds: Option<u64> = self.seconds.or(self.tasks.is_none().then_some(20));
        let mut soak: Cmd<'_> = cmd!(sh, "cargo run --release -p pool-proof --bin stress --");
        for (flag, number) in [
            ("--seed", self.seed.or(Some(now))),
            ("--seconds", seconds),
            ("--tasks", self.tasks),
            ("--round", self.round),
            ("--patience", Some(self.patience)),
        ] {
            if let Some(number) = number {
                soak = soak.args([flag, &number.to_string()]);
            }
        }
        if let Some(plant) = &self.plant {
            soak = soak.args(["--plant", plant]);
        }
        Ok(soak.args(self.no_floods.then_some("--no-floods")).run()?)
    }
}
