//! `cargo xtask loom`.

/// Not available yet.
#[derive(clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self, _sh: &xshell::Shell) -> anyhow::Result<()> {
        anyhow::bail!("`loom` is not available yet")
    }
}
