//! The ways in which a user may build the libraries.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::Finding;
use super::toolchain::Toolchain;
use crate::workspace::{Package, Workspace};

/// The most crates that pool-core may bring into a program, besides itself.
const MOST_LINKED: usize = 12;
const TARGETS: [&str; 4] = [
    "x86_64-pc-windows-msvc",
    "x86_64-apple-darwin",
    "aarch64-unknown-linux-gnu",
    // The one 32-bit target with threads that conda-forge has for the minimum version.
    "wasm32-unknown-emscripten",
];
/// It bundles SQLite, so even a check for another target needs that target's C compiler.
const BUILDS_C: &str = "pool-durable";

pub(super) fn dependencies(sh: &Shell) -> Result<String> {
    let tree: String = cmd!(
        sh,
        "cargo tree --locked --package=pool-core --all-features --edges=normal,no-proc-macro --prefix=none"
    )
    .read()?;
    // After pool-core's own, each line starts with a name and a version.
    let crates: BTreeSet<String> = (tree.lines().skip(1))
        .map(|line| line.split(' ').take(2).collect::<Vec<&str>>().join(" "))
        .collect();
    let count: usize = crates.len();
    let list: String = Vec::from_iter(crates).join(", ");
    let summary: String =
        format!("pool-core links {count} crates, of {MOST_LINKED} allowed: {list}");
    ensure!(count <= MOST_LINKED, summary);
    Ok(summary)
}

pub(super) fn features(sh: &Shell, workspace: &Workspace) -> Result<String> {
    let toolchain: Toolchain = Toolchain::current(sh)?;
    let mut checked: Vec<String> = Vec::new();
    for library in workspace.libraries() {
        // One crate at a time, or Cargo would add the features that the others ask for.
        let alone: [&str; 3] = ["--locked", "--no-default-features", &library.flag()];
        toolchain.check(sh, &alone)?;
        checked.push(library.name.clone());
        for feature in library.features.keys() {
            toolchain.check(sh, &[&alone[..], &["--features", feature]].concat())?;
            checked.push(format!("{}/{feature}", library.name));
        }
    }
    Ok(checked.join(", "))
}

pub(super) fn doc(sh: &Shell, workspace: &Workspace) -> Result<String> {
    // All features come last, so that those are the pages left behind.
    for features in ["--no-default-features", "--all-features"] {
        let libraries = workspace.libraries().map(Package::flag);
        cmd!(sh, "cargo doc --locked --no-deps {features} {libraries...}")
            .env("RUSTDOCFLAGS", "--deny=warnings")
            .run()?;
    }
    let pages: PathBuf = workspace.target_directory.join("doc");
    Ok(format!("no warnings; the pages are in {}", pages.display()))
}

pub(super) fn minimum_rust(sh: &Shell, workspace: &Workspace) -> Result<Finding> {
    let version: &str = minimum_version(workspace)?;
    let toolchain: Toolchain = match minimum_toolchain(sh, workspace, version) {
        Ok(toolchain) => toolchain,
        Err(why) => {
            let hint: String = format!("try `rustup toolchain install {version}`");
            return Ok(Finding::NotRun(format!("{why}; {hint}")));
        }
    };
    toolchain.check(sh, &with_all_features(workspace.libraries()))?;
    let compiler: String = toolchain.version(sh)?;
    Ok(Finding::Passed(format!("all features, with {compiler}")))
}

pub(super) fn platforms(sh: &Shell, workspace: &Workspace) -> Result<Vec<Finding>> {
    let mut toolchains: Vec<Toolchain> = vec![Toolchain::current(sh)?];
    if !TARGETS
        .iter()
        .all(|target| toolchains[0].has_target(target))
    {
        toolchains.extend(minimum_toolchain(
            sh,
            workspace,
            minimum_version(workspace)?,
        ));
    }
    let check = |target: &str| -> Result<Finding> {
        let Some(toolchain) = toolchains.iter().find(|it| it.has_target(target)) else {
            let hint: String = format!("try `rustup target add {target}`");
            return Ok(Finding::NotRun(format!(
                "no toolchain has {target}; {hint}"
            )));
        };
        let mut args: Vec<String> =
            with_all_features(workspace.libraries().filter(|it| it.name != BUILDS_C));
        args.push(format!("--target={target}"));
        toolchain.check(sh, &args)?;
        let compiler: String = toolchain.version(sh)?;
        Ok(Finding::Passed(format!(
            "all but {BUILDS_C} compile for {target}, with {compiler}"
        )))
    };
    TARGETS.into_iter().map(check).collect()
}

fn with_all_features<'a>(libraries: impl Iterator<Item = &'a Package>) -> Vec<String> {
    let flags: [String; 2] = ["--locked".into(), "--all-features".into()];
    libraries.map(Package::flag).chain(flags).collect()
}

fn minimum_version(workspace: &Workspace) -> Result<&str> {
    let mut stated = workspace.libraries().map(|it| it.rust_version.as_deref());
    let first: Option<&str> = stated.next().flatten();
    (first.filter(|_| stated.all(|other| other == first)))
        .context("the libraries do not all state the same rust-version")
}

fn minimum_toolchain(sh: &Shell, workspace: &Workspace, version: &str) -> Result<Toolchain> {
    let cache: PathBuf = workspace.target_directory.join("packaging");
    Toolchain::find(sh, version, &TARGETS, &cache)
}
