//! `cargo xtask package`.

mod archives;
mod builds;
mod outside;
mod toolchain;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::Shell;

use crate::workspace::Workspace;

/// Checks that the libraries are ready for other projects to depend on.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Runs only these steps.
    steps: Vec<Step>,
    /// Fails, instead of skipping a check, if a toolchain or a target is missing.
    #[arg(long)]
    require_toolchains: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Step {
    /// pool-core links few crates.
    Deps,
    /// Each library compiles alone and with each of its features, without a warning.
    Features,
    /// rustdoc gives no warning, with all features or with none.
    Doc,
    /// `cargo package` verifies each library.
    Verify,
    /// Each package has its README and licences, and its examples and programs compile.
    Contents,
    /// An outside project runs the README's example from the packages.
    Outside,
    /// An outside project runs it from a git URL.
    Git,
    /// The libraries compile with the minimum Rust version.
    Msrv,
    /// Those that build no C code compile for Windows, macOS, Arm and a 32-bit target.
    Platforms,
}

/// What a step that did not fail has to say, about itself or one of its parts.
enum Finding {
    Passed(String),
    NotRun(String),
}

impl Args {
    pub(crate) fn run(self, sh: &Shell) -> Result<()> {
        let workspace: Workspace = Workspace::read(sh)?;
        // Projects outside the workspace then reuse its builds of the dependencies.
        sh.set_var("CARGO_TARGET_DIR", &workspace.target_directory);

        let mut report: Vec<String> = Vec::new();
        let (mut has_failed, mut has_skipped): (bool, bool) = (false, false);
        for step in Step::value_variants() {
            if !self.steps.is_empty() && !self.steps.contains(step) {
                continue;
            }
            let start: Instant = Instant::now();
            let findings: Result<Vec<Finding>> = step.run(sh, &workspace);
            report.push(format!("{} ({:.0?})", step.name(), start.elapsed()));
            match findings {
                Ok(findings) => report.extend(findings.iter().map(|finding| match finding {
                    Finding::Passed(what) => format!("  passed: {what}"),
                    Finding::NotRun(why) => {
                        has_skipped = true;
                        format!("  DID NOT RUN: {why}")
                    }
                })),
                Err(error) => {
                    has_failed = true;
                    report.push(format!("  FAILED: {error:#}"));
                }
            }
        }
        println!("\n{}", report.join("\n"));
        ensure!(!has_failed, "a step failed");
        ensure!(
            !(has_skipped && self.require_toolchains),
            "a toolchain or a target is missing"
        );
        Ok(())
    }
}

impl Step {
    fn run(self, sh: &Shell, workspace: &Workspace) -> Result<Vec<Finding>> {
        let passed: String = match self {
            Step::Deps => builds::dependencies(sh)?,
            Step::Features => builds::features(sh, workspace)?,
            Step::Doc => builds::doc(sh, workspace)?,
            Step::Verify => archives::verify(sh, workspace)?,
            Step::Contents => archives::contents(sh, workspace)?,
            Step::Outside => outside::from_packages(sh, workspace)?,
            Step::Git => outside::from_git(sh, workspace)?,
            Step::Msrv => return Ok(vec![builds::minimum_rust(sh, workspace)?]),
            Step::Platforms => return builds::platforms(sh, workspace),
        };
        Ok(vec![Finding::Passed(passed)])
    }

    fn name(self) -> String {
        let value: Option<clap::builder::PossibleValue> = self.to_possible_value();
        value.expect("no step is hidden").get_name().into()
    }
}
