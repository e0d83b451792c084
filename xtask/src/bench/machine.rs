//! What a set of figures was measured on.

use std::fmt;
use std::path::Path;
use std::thread::available_parallelism;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use xshell::{Shell, cmd};

const VERSIONS: &str = "versions.txt";

#[derive(Serialize, Deserialize)]
pub(super) struct Machine {
    pub(super) cpu: String,
    pub(super) cores: usize,
    system: String,
    /// The compiler, the JVM and each peer crate.
    versions: Vec<String>,
}

impl Machine {
    /// This machine, running the programs in `folder`.
    pub(super) fn this(sh: &Shell, folder: &Path) -> Result<Machine> {
        let versions: String = sh
            .read_file(folder.join(VERSIONS))
            .context("nothing has been built yet")?;
        let cpuinfo: String = sh.read_file("/proc/cpuinfo").unwrap_or_default();
        let cpu: Option<&str> = cpuinfo
            .lines()
            .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));

        Ok(Machine {
            cpu: cpu.unwrap_or("an unknown CPU").to_owned(),
            cores: available_parallelism()?.get(),
            system: system(),
            versions: versions.lines().map(String::from).collect(),
        })
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Machine {
            cpu,
            cores,
            system,
            versions,
        } = self;
        write!(
            f,
            "Measured on {cores} cores of {cpu}, {system}, with {}.",
            versions.join(", ")
        )
    }
}

/// Notes in `folder` what its programs were built from, which may change before they are run.
pub(super) fn note_versions(sh: &Shell, folder: &Path) -> Result<()> {
    let mut versions: Vec<String> = vec![rustc(sh)?];
    if let Ok(java) = cmd!(sh, "java --version").ignore_stderr().read() {
        versions.extend(java.lines().next().map(String::from));
    }
    let tree = |features: &[&str]| {
        cmd!(
            sh,
            "cargo tree -p pool-bench --depth 1 -e normal --prefix none {features...}"
        )
        .read()
    };
    let (plain, all) = (tree(&[])?, tree(&["--features", "peers"])?);
    versions.extend(
        all.lines()
            // tokio is in both, as the async rows' runtime.
            .filter(|line| !plain.contains(line) || line.starts_with("tokio "))
            .map(|line| line.replace(" v", " ")),
    );
    Ok(sh.write_file(folder.join(VERSIONS), versions.join("\n"))?)
}

/// The compiler's name and version number.
pub(super) fn rustc(sh: &Shell) -> Result<String> {
    let version: String = cmd!(sh, "rustc --version").read()?;
    Ok(version.split(' ').take(2).collect::<Vec<&str>>().join(" "))
}

pub(super) fn system() -> String {
    format!("{} {}", std::env::consts::ARCH, std::env::consts::OS)
}
