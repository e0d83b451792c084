//! `cargo xtask bench durable`.

use std::path::PathBuf;

use xshell::{Cmd, Shell, cmd};

use super::Options;
use crate::test::postgres::{Postgres, find_program};

/// The comparison is a workspace of its own, so that the peers stay out of the main build.
const FOLDER: &str = "pool-bench/durable";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Passed on to the comparison; `help` lists them.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

impl Args {
    /// Builds the comparison and runs it beside a throwaway PostgreSQL.
    pub(crate) fn run(self, sh: &Shell, options: &Options) -> anyhow::Result<()> {
        let args: Vec<String> = self.args;
        if !options.no_build {
            // Not `--locked`: its lock file also covers the pool's own dependencies, which move on.
            cmd!(sh, "cargo build --release --manifest-path {FOLDER}/Cargo.toml --target-dir {FOLDER}/target").run()?;
        }
        if options.build_only {
            return Ok(());
        }
        let program: PathBuf = sh
            .current_dir()
            .join(FOLDER)
            .join("target/release/durable-bench");
        let postgres: Option<Postgres> = find_program("initdb")
            .map(|_| Postgres::start(&[]))
            .transpose()?;
        let mut bench: Cmd<'_> = cmd!(sh, "{program} {args...}");
        if let Some(postgres) = &postgres {
            bench = bench.env("POOL_DURABLE_BENCH_POSTGRES", postgres.url("postgres"));
        }
        Ok(bench.run()?)
    }
}
