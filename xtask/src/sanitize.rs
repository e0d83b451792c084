//! `cargo xtask sanitize`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

/// The test binaries that reach the unsafe code.
const SUITES: &[&str] = &[
    "--package=pool-executors",
    "--test=soundness",
    "--test=footprint",
    "--package=pool-queues",
    "--test=queues",
];
/// Stops pool-core from reusing the memory of task cells, which would hide a use after free.
const NO_REUSE: &str = r#"profile.dev.package.pool-core.rustflags=["--cfg=sanitized"]"#;
/// Runs each test binary under valgrind. Without fair turns a spinning thread starves the rest, and
/// a kept block is "possibly" lost since it is known only by a pointer to its middle.
const MEMCHECK: &str = "target.'cfg(all())'.runner='valgrind --quiet --error-exitcode=1 \
    --fair-sched=yes --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite'";

/// Runs the tests of the unsafe code under AddressSanitizer, ThreadSanitizer and, where they are
/// installed, valgrind's Memcheck and Miri.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs only the tests whose names contain one of these.
    filters: Vec<String>,
    /// Uses this checker alone.
    #[arg(long, value_name = "CHECKER")]
    only: Option<Checker>,
    /// Builds the tests and does not run them.
    #[arg(long)]
    no_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Checker {
    Address,
    Thread,
    Memcheck,
    Miri,
}

enum Verdict {
    Passed,
    Failed,
    /// What is missing.
    NotRun(String),
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> anyhow::Result<()> {
        let mut report: Vec<String> = Vec::new();
        let mut is_clean: bool = true;
        for (checker, name) in [
            (Checker::Address, "AddressSanitizer"),
            (Checker::Thread, "ThreadSanitizer"),
            (Checker::Memcheck, "Memcheck"),
            (Checker::Miri, "Miri"),
        ] {
            let is_chosen: bool = self.only.is_none_or(|only| only == checker);
            let verdict: Verdict = match checker {
                _ if !is_chosen => Verdict::NotRun("--only left it out".into()),
                Checker::Address => self.sanitize(sh, "address", None)?,
                Checker::Thread => match std_source(sh) {
                    Ok(source) => self.sanitize(sh, "thread", Some(source))?,
                    Err(missing) => Verdict::NotRun(missing.to_string()),
                },
                Checker::Memcheck => self.memcheck(sh),
                Checker::Miri => self.interpret(sh),
            };
            let is_extra: bool = matches!(checker, Checker::Memcheck | Checker::Miri);
            let is_optional: bool = !is_chosen || (is_extra && self.only.is_none());
            let (is_fine, text): (bool, String) = match verdict {
                Verdict::Passed if self.no_run => (true, "built, and did not run".into()),
                Verdict::Passed => (true, "passed".into()),
                Verdict::Failed => (false, "FAILED".into()),
                Verdict::NotRun(why) => (is_optional, format!("did not run: {why}")),
            };
            is_clean &= is_fine;
            report.push(format!("{name}: {text}"));
        }
        println!("{}", report.join("\n"));
        ensure!(is_clean, "a checker failed or could not run");
        Ok(())
    }

    /// Given the source of std, it builds that with the sanitizer too.
    fn sanitize(&self, sh: &Shell, kind: &str, std: Option<PathBuf>) -> anyhow::Result<Verdict> {
        // Naming the target keeps the flag away from build scripts and macros.
        let host: String = cmd!(sh, "rustc --print host-tuple").read()?;
        let build_std: Option<&str> = std.as_ref().map(|_| "-Zbuild-std");
        let test = cmd!(
            sh,
            "cargo test {SUITES...} {build_std...} --no-fail-fast
            -Zprofile-rustflags --config={NO_REUSE}
            --target={host} --target-dir=target/sanitize/{kind}"
        )
        // The flags are unstable. This way they apply to the compiler that builds the releases.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", format!("-Zsanitizer={kind}"))
        .env("ASAN_OPTIONS", "detect_stack_use_after_return=1")
        .env("TSAN_OPTIONS", "halt_on_error=1")
        // Cargo's one way to take the source from outside the toolchain.
        .envs(std.map(|source| ("__CARGO_TESTS_ONLY_SRC_ROOT", source)));
        Ok(self.finish(test))
    }

    /// The one checker that sees an ordinary build, in which threads keep and pass on cells' memory.
    fn memcheck(&self, sh: &Shell) -> Verdict {
        if cmd!(sh, "valgrind --version").read().is_err() {
            return Verdict::NotRun("valgrind is not installed".into());
        }
        self.finish(cmd!(
            sh,
            "cargo test -p pool-executors --test=soundness --config={MEMCHECK}"
        ))
    }

    fn interpret(&self, sh: &Shell) -> Verdict {
        let miri = || cmd!(sh, "rustup run nightly cargo miri");
        if miri().arg("--version").ignore_stderr().read().is_err() {
            let hint: &str = "it is not installed (rustup +nightly component add miri rust-src)";
            return Verdict::NotRun(hint.into());
        }
        // Only this suite is small enough for an interpreter.
        let test: &[&str] = &["test", "-p", "pool-executors", "--test=soundness"];
        self.finish(miri().args(test).arg("--target-dir=target/sanitize/miri"))
    }

    fn finish(&self, test: xshell::Cmd<'_>) -> Verdict {
        let test: xshell::Cmd<'_> = test.args(self.no_run.then_some("--no-run"));
        match test.args(["--", "--quiet"]).args(&self.filters).run() {
            Ok(()) => Verdict::Passed,
            Err(_) => Verdict::Failed,
        }
    }
}

/// The source of this compiler's std: its own, or else conda-forge's copy.
///
/// ThreadSanitizer cannot see the locks of a std that was built without it, and reports races that
/// are not there.
fn std_source(sh: &Shell) -> anyhow::Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";

    let own: PathBuf = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?).join(LIBRARY);
    if own.exists() {
        return Ok(own);
    }
    let banner: String = cmd!(sh, "rustc --version").read()?;
    let version: &str = banner.split(' ').nth(1).context("rustc gave no version")?;
    let prefix: PathBuf = (sh.current_dir()).join(format!("target/sanitize/rust-src-{version}"));
    if !prefix.join(LIBRARY).exists() {
        cmd!(
            sh,
            "micromamba create -qy --no-deps -p {prefix} -c conda-forge rust-src={version}"
        )
        .run()
        .context("it needs the source of std (rustup component add rust-src)")?;
    }
    // Cargo compares paths as text.
    Ok(prefix.join(LIBRARY).canonicalize()?)
}
