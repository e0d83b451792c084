//! `cargo xtask jdk`.

use xshell::{Shell, cmd};

/// Runs the same scripts on this pool and on Java's ThreadPoolExecutor, and compares every step.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many scripts to run. Every 16 cover each queue under each policy
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(1..))]
    scripts: u64,
    /// Decides every script
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The number of the first script, to replay a failure
    #[arg(long, default_value_t = 0)]
    first: u64,
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> anyhow::Result<()> {
        let [scripts, seed, first]: [String; 3] =
            [self.scripts, self.seed, self.first].map(|number| number.to_string());
        cmd!(sh, "cargo run -p pool-proof --bin jdk --")
            .args(["--scripts", &scripts, "--seed", &seed, "--first", &first])
            .run()?;
        Ok(())
    }
}
