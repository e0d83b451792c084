//! `cargo xtask test`.

use xshell::{Shell, cmd};

/// Runs all tests and doctests.
#[derive(clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> anyhow::Result<()> {
        cmd!(
            sh,
            "cargo test --workspace --exclude pool-bench --all-features"
        )
        .run()?;
        Ok(())
    }
}
