//! Builds the benchmark programs, and keeps them where a later `--no-build` finds them.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use xshell::{Shell, cmd};

/// Where programs and reports go.
pub(super) fn output(sh: &Shell) -> PathBuf {
    let target: PathBuf = sh
        .var_os("CARGO_TARGET_DIR")
        .map_or("target".into(), PathBuf::from);
    sh.current_dir().join(target).join("bench")
}

/// The path of a program that [`cargo`] put in `folder`.
pub(super) fn program(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}{EXE_SUFFIX}"))
}

/// Builds targets of pool-bench in the ordinary release profile, and copies them to `folder`.
pub(super) fn cargo(sh: &Shell, args: &[&str], folder: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Artifact {
        target: Target,
        executable: PathBuf,
    }
    #[derive(Deserialize)]
    struct Target {
        name: String,
    }

    let format: &str = "--message-format=json-render-diagnostics";
    let messages: String =
        cmd!(sh, "cargo build --release -p pool-bench {args...} {format}").read()?;
    sh.create_dir(folder)?;
    // Every other kind of message lacks an executable, and so does not parse.
    for artifact in messages.lines().flat_map(serde_json::from_str::<Artifact>) {
        sh.copy_file(&artifact.executable, program(folder, &artifact.target.name))?;
    }
    Ok(())
}

/// Whether there is a JDK to build and run the Java driver with.
pub(super) fn has_java(sh: &Shell) -> bool {
    ["java", "javac"]
        .iter()
        .all(|tool| cmd!(sh, "{tool} -version").quiet().output().is_ok())
}

/// Compiles the Java driver into `folder`.
pub(super) fn java(sh: &Shell, folder: &Path) -> Result<()> {
    let sources: Vec<PathBuf> = sh.read_dir("pool-bench/java")?;
    cmd!(sh, "javac -encoding UTF-8 -d {folder} {sources...}")
        .quiet()
        .run()
        .context("cannot compile the Java driver, which needs JDK 11 or later")
}
