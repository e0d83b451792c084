//! `cargo xtask loom`.

use anyhow::ensure;
use xshell::{Shell, cmd};

/// Checks the pool's protocols in every schedule within a bound, with the loom model checker.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs only the models whose names contain one of these.
    filters: Vec<String>,
    /// Uses the lower bounds that suit CI.
    #[arg(long)]
    short: bool,
    /// The most preemptions in an execution, in place of each model's own bound.
    #[arg(long, value_name = "N")]
    preemptions: Option<u8>,
    /// The most loads in an execution that see an older write than the newest.
    #[arg(long, value_name = "N")]
    stale_reads: Option<u8>,
    /// Prints the models' names and runs nothing.
    #[arg(long)]
    list: bool,
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> anyhow::Result<()> {
        let flags: [Option<String>; 4] = [
            self.short.then(|| "--short".into()),
            self.list.then(|| "--list".into()),
            self.preemptions.map(|n| format!("--preemptions={n}")),
            self.stale_reads.map(|n| format!("--stale-reads={n}")),
        ];
        let arguments = flags.into_iter().flatten().chain(self.filters);
        // A directory of its own, since the flag would make cargo rebuild everything else.
        let build: &[&str] = &[
            "--config=pool-loom/profile.toml",
            "--target-dir=target/loom",
        ];
        let has_passed: bool = cmd!(sh, "cargo run -p pool-loom {build...} -- {arguments...}")
            .env("RUSTFLAGS", "--cfg loom")
            .quiet()
            .run()
            .is_ok();
        ensure!(has_passed, "the model checks did not pass");
        Ok(())
    }
}
