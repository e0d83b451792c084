//! Runs the README's example as a new user would, in a project outside the workspace.
//!
//! The project has no lock file, so it gets the newest dependencies that the manifests allow.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, TempDir, cmd};

use super::archives::{self, PROFILE};
use crate::workspace::{Package, Workspace};

/// The only crate that the example may need.
const FRONT_DOOR: &str = "pool-executors";

pub(super) fn from_packages(sh: &Shell, workspace: &Workspace) -> Result<String> {
    let library: &Package = (workspace.libraries().find(|it| it.name == FRONT_DOOR))
        .with_context(|| format!("{FRONT_DOOR} is not published"))?;
    let (home, patches): (TempDir, String) = archives::unpack(sh, workspace)?;
    run_example(
        sh,
        home.path(),
        &format!("'{}'\n{patches}", library.version),
    )
}

pub(super) fn from_git(sh: &Shell, workspace: &Workspace) -> Result<String> {
    // A repository of its own, so that changes which are not committed yet count too.
    let repository: PathBuf = workspace.target_directory.join("packaging/snapshot.git");
    sh.remove_path(&repository)?;
    sh.create_dir(&repository)?;
    // A git hook sets this, and it would outweigh --git-dir.
    let git = || {
        cmd!(sh, "git --git-dir={repository}")
            .env_remove("GIT_INDEX_FILE")
            .quiet()
    };
    git().args(["init", "--quiet", "--bare"]).run()?;
    git().args(["--work-tree=.", "add", "--all"]).run()?;
    let tree: String = git().arg("write-tree").read()?;
    let commit: String = git()
        .args(["-c", "user.name=xtask", "-c", "user.email=", "commit-tree"])
        .args(["--no-gpg-sign", "-m", "Snapshot", &tree])
        .read()?;
    git().args(["update-ref", "HEAD", &commit]).run()?;

    let url: String = serde_json::to_string(&format!("file://{}", repository.display()))?;
    let home: TempDir = sh.create_temp_dir()?;
    run_example(sh, home.path(), &format!("{{ git = {url} }}"))
}

/// `source` is what follows the dependency's name in the manifest.
fn run_example(sh: &Shell, home: &Path, source: &str) -> Result<String> {
    let readme: String = sh.read_file("README.md")?;
    let example: String = first_sample(&readme).context("README.md has no Rust sample")?;
    let manifest: String = format!(
        "[package]\nname = 'readme-example'\nedition = '2024'\n\
         {PROFILE}[dependencies]\n{FRONT_DOOR} = {source}\n"
    );
    let _folder = sh.push_dir(home);
    sh.write_file("Cargo.toml", manifest)?;
    sh.write_file("src/main.rs", example)?;
    let printed: String = cmd!(sh, "cargo run").read()?;
    Ok(format!("the README's example ran, and printed {printed:?}"))
}

fn first_sample(markdown: &str) -> Option<String> {
    let mut lines = markdown.lines();
    lines.find(|line| line.starts_with("```rust"))?;
    let code: Vec<&str> = lines.take_while(|line| !line.starts_with("```")).collect();
    Some(code.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::first_sample;

    #[test]
    fn the_example_is_the_first_rust_block_whatever_the_line_ends() {
        let readme = "```toml\na\n```\n\n```rust\nb\n\nc\n```\n```rust\nd\n```\n";
        for text in [readme.to_owned(), readme.replace('\n', "\r\n")] {
            assert_eq!(first_sample(&text).as_deref(), Some("b\n\nc"));
        }
        assert_eq!(first_sample("```sh\na\n```\n"), None);
    }
}
