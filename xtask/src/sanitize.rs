//! `cargo xtask sanitize`.

/// Not available yet.
#[derive(clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn run(self, _sh: &xshell::Shell) -> anyhow::Result<()> {
        anyhow::bail!("`sanitize` is not available yet")
    }
}
