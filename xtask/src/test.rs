//! `cargo xtask test`.

pub(crate) mod postgres;

use anyhow::ensure;
use xshell::{Cmd, Shell, cmd};

use self::postgres::{Postgres, find_program};
use crate::workspace::{Package, Workspace};

/// Its features bring in the peers, which the tests do not need.
const BENCHMARKS: &str = "pool-bench";

/// Runs all tests and doctests, with a throwaway PostgreSQL if its programs are installed.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fail, instead of skipping tests, if PostgreSQL or a tool that they use is missing
    #[arg(long)]
    require_postgres: bool,
    /// Run only pool-durable's tests
    #[arg(long)]
    durable: bool,
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> anyhow::Result<()> {
        // Both runs select the same packages and features, so the second builds nothing.
        let selection: &[String] = &match self.durable {
            true => ["--package=pool-durable".into(), "--all-features".into()],
            false => [
                "--workspace".into(),
                format!("--features={}", features(sh)?),
            ],
        };
        cmd!(sh, "cargo test {selection...}").run()?;

        if !self.has("initdb", "the PostgreSQL tests")? {
            return Ok(());
        }
        // No test cuts the power, and each creates and drops a database.
        let mut postgres: Postgres = Postgres::start(&["fsync=off", "max_connections=500"])?;
        // These tests are marked `ignore`, so that a plain `cargo test` shows them as not run.
        let mut tests: Cmd<'_> = cmd!(
            sh,
            "cargo test {selection...} --tests -- --ignored on_postgres"
        )
        .env("POOL_DURABLE_TEST_POSTGRES", postgres.url("postgres"));
        if sh.var_os("RUST_TEST_THREADS").is_none() {
            // They mostly wait, so their number need not follow that of the cores.
            tests = tests.arg("--test-threads=8");
        }
        tests = match self.has("pgbouncer", "the PgBouncer tests")? {
            true => tests.env(
                "POOL_DURABLE_TEST_PGBOUNCER",
                postgres.start_pgbouncer()?.to_string(),
            ),
            false => tests.args(["--skip", "pgbouncer"]),
        };
        tests = match self.has("openssl", "the TLS test")? {
            true => tests.env("POOL_DURABLE_TEST_CERTIFICATE", postgres.enable_tls()?),
            false => tests.args(["--skip", "tls"]),
        };
        if !self.has("faketime", "the test of a wrong clock")? {
            tests = tests.args(["--skip", "clock"]);
        }
        Ok(tests.run()?)
    }

    fn has(&self, program: &str, tests: &str) -> anyhow::Result<bool> {
        let found: bool = find_program(program).is_some();
        ensure!(
            found || !self.require_postgres,
            "{program} is not installed; on Debian, run .ci/install"
        );
        if !found {
            eprintln!("SKIPPED {tests}: {program} is not installed");
        }
        Ok(found)
    }
}

/// Every feature of every crate but the benchmarks, as `crate/feature,...`.
fn features(sh: &Shell) -> anyhow::Result<String> {
    let features: Vec<String> = (Workspace::read(sh)?.packages.iter())
        .filter(|package| package.name != BENCHMARKS)
        .flat_map(|Package { name, features, .. }| {
            features.keys().map(move |it| format!("{name}/{it}"))
        })
        .collect();
    Ok(features.join(","))
}
