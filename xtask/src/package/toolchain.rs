//! Finds compilers, and checks code with them.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use xshell::{Cmd, Shell, cmd};

pub(super) struct Toolchain {
    sysroot: PathBuf,
}

impl Toolchain {
    /// The one that runs this command.
    pub(super) fn current(sh: &Shell) -> Result<Toolchain> {
        Toolchain::of(cmd!(sh, "rustc"))
    }

    /// Rustup's copy of `version`, or else conda-forge's with `targets`, which is kept in `cache`.
    pub(super) fn find(
        sh: &Shell,
        version: &str,
        targets: &[&str],
        cache: &Path,
    ) -> Result<Toolchain> {
        // Asking rustup for a toolchain by name could make it download one.
        let installed: String = cmd!(sh, "rustup toolchain list").read().unwrap_or_default();
        if let Some(name) = installed
            .split_whitespace()
            .find(|name| is_release(name, version))
        {
            return Toolchain::of(cmd!(sh, "rustup run {name} rustc"));
        }

        let host: String = cmd!(sh, "rustc --print host-tuple").read()?;
        let targets: Vec<&str> = targets.iter().copied().chain([&*host]).collect();
        let sysroot: PathBuf = cache.join(format!("rust-{version}"));
        let fetched: Toolchain = Toolchain { sysroot };
        if !fetched.program("rustc").exists() || !targets.iter().all(|it| fetched.has_target(it)) {
            let prefix: &Path = &fetched.sysroot;
            // micromamba refuses a folder that an interrupted fetch left behind.
            sh.remove_path(prefix)?;
            let stds = targets
                .iter()
                .map(|target| format!("rust-std-{target}={version}"));
            cmd!(
                sh,
                "micromamba create -qy --no-deps -p {prefix} -c conda-forge rust={version} {stds...}"
            )
            .run()
            .with_context(|| format!("rustup has no Rust {version}, and micromamba gave none"))?;
        }
        Ok(fetched)
    }

    pub(super) fn has_target(&self, target: &str) -> bool {
        (self.sysroot.join("lib/rustlib").join(target).join("lib")).is_dir()
    }

    /// Such as `rustc 1.89.0`.
    pub(super) fn version(&self, sh: &Shell) -> Result<String> {
        let banner: String = sh.cmd(self.program("rustc")).arg("--version").read()?;
        Ok(banner.split(' ').take(2).collect::<Vec<&str>>().join(" "))
    }

    /// Runs `cargo check`, and fails on a warning too.
    pub(super) fn check(&self, sh: &Shell, args: &[impl AsRef<OsStr>]) -> Result<()> {
        #[derive(Deserialize)]
        struct Line {
            message: Diagnostic,
        }
        #[derive(Deserialize)]
        struct Diagnostic {
            rendered: String,
        }

        let shown: String = cmd!(sh, "cargo check {args...}").to_string();
        eprintln!("$ {shown}");
        // Denying warnings through RUSTFLAGS would rebuild every dependency.
        let cargo: PathBuf = self.program("cargo");
        let check: Cmd<'_> = cmd!(sh, "{cargo} check {args...} --message-format=json")
            .env("RUSTC", self.program("rustc"));
        let output: Output = Command::from(check).stderr(Stdio::inherit()).output()?;
        let diagnostics: String = (String::from_utf8_lossy(&output.stdout).lines())
            .flat_map(serde_json::from_str::<Line>)
            .map(|line| line.message.rendered)
            .collect();
        eprint!("{diagnostics}");
        ensure!(output.status.success(), "`{shown}` failed");
        ensure!(diagnostics.is_empty(), "`{shown}` gave warnings");
        Ok(())
    }

    fn of(rustc: Cmd<'_>) -> Result<Toolchain> {
        let sysroot: PathBuf = rustc.arg("--print=sysroot").read()?.into();
        Ok(Toolchain { sysroot })
    }

    fn program(&self, name: &str) -> PathBuf {
        self.sysroot.join(format!("bin/{name}{EXE_SUFFIX}"))
    }
}

/// Whether rustup's toolchain `name` is `version`, or a patch release of it.
fn is_release(name: &str, version: &str) -> bool {
    (name.strip_prefix(version)).is_some_and(|rest| rest.starts_with(['.', '-']))
}

#[cfg(test)]
mod tests {
    use super::is_release;

    #[test]
    fn only_a_toolchain_of_that_version_counts() {
        assert!(is_release("1.89-x86_64-unknown-linux-gnu", "1.89"));
        assert!(is_release("1.89.0-aarch64-apple-darwin", "1.89"));
        assert!(!is_release("1.100.0-aarch64-apple-darwin", "1.10"));
        assert!(!is_release("stable-x86_64-unknown-linux-gnu", "1.89"));
    }
}
