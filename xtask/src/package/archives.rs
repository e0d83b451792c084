//! Makes the `.crate` files, and checks what is in them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, TempDir, cmd};

use super::toolchain::Toolchain;
use crate::workspace::{Package, Workspace};

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

pub(super) fn verify(sh: &Shell, workspace: &Workspace) -> Result<String> {
    // Cargo serves the packages to each other from a registry in the target directory, and caches
    // them by its path and their version. So under a path that it has seen, it would verify each
    // against the others' old code. A link gives a new path and keeps the built dependencies.
    let scratch: TempDir = sh.create_temp_dir()?;
    let alias: PathBuf = scratch
        .path()
        .join(format!("target-{:x}", fastrand::u64(..)));
    #[cfg(unix)]
    {
        sh.create_dir(&workspace.target_directory)?;
        std::os::unix::fs::symlink(&workspace.target_directory, &alias)?;
    }
    package(sh, workspace)
        .env("CARGO_TARGET_DIR", alias)
        .run()?;
    let names: Vec<String> = workspace.libraries().map(stem).collect();
    Ok(names.join(", "))
}

pub(super) fn contents(sh: &Shell, workspace: &Workspace) -> Result<String> {
    let (home, patches): (TempDir, String) = unpack(sh, workspace)?;
    for library in workspace.libraries() {
        let read = |file: &str| -> Result<String> {
            (sh.read_file(home.path().join(stem(library)).join(file)))
                .with_context(|| format!("the package of {} lacks {file}", library.name))
        };
        read("README.md")?;
        for licence in LICENCES {
            ensure!(
                read(licence)? == sh.read_file(licence)?,
                "{}'s {licence} is not the workspace's; did git check out the link as text?",
                library.name
            );
        }
    }

    let manifest: String = format!("[workspace]\nresolver = '3'\nmembers = ['pool-*']\n{patches}");
    sh.write_file(home.path().join("Cargo.toml"), manifest + PROFILE)?;
    sh.copy_file("Cargo.lock", home.path())?;
    let toolchain: Toolchain = Toolchain::current(sh)?;
    let _folder = sh.push_dir(home.path());
    toolchain.check(
        sh,
        &[
            "--all-features",
            "--lib",
            "--bins",
            "--examples",
            "--test=*",
        ],
    )?;
    Ok("READMEs and licences; libraries, programs, examples and integration tests compile".into())
}

/// The workspace's own profile, without which another project could not reuse its builds.
pub(super) const PROFILE: &str = "[profile.dev]\ndebug = 'line-tables-only'\n";

/// Unpacks fresh packages into a temporary folder. Also returns the lines that make a manifest in
/// that folder take them in place of the registry's.
pub(super) fn unpack(sh: &Shell, workspace: &Workspace) -> Result<(TempDir, String)> {
    package(sh, workspace)
        .args(["--no-verify", "--quiet"])
        .run()?;
    let home: TempDir = sh.create_temp_dir()?;
    let _folder = sh.push_dir(home.path());
    let mut patches: String = "[patch.crates-io]\n".into();
    for library in workspace.libraries() {
        let stem: String = stem(library);
        let archive: PathBuf = workspace
            .target_directory
            .join(format!("package/{stem}.crate"));
        // With the archive's fixed dates, Cargo would take an earlier build for up to date.
        cmd!(sh, "tar -xzmf {archive}").quiet().run()?;
        patches += &format!("{} = {{ path = '{stem}' }}\n", library.name);
    }
    Ok((home, patches))
}

fn package<'a>(sh: &'a Shell, workspace: &Workspace) -> Cmd<'a> {
    let libraries = workspace.libraries().map(Package::flag);
    cmd!(sh, "cargo package --locked --allow-dirty {libraries...}")
}

/// The name of a library's archive, and of the folder in it.
fn stem(library: &Package) -> String {
    format!("{}-{}", library.name, library.version)
}
