//! The checksum example, or its twin on another pool, as a whole program.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::{Round, per_task};
use crate::job::Job;

/// Times a program that `cargo xtask bench` has put beside this one, on files in the page cache.
pub(crate) fn prepare(program: &str, job: Job) -> Result<Round> {
    let here: PathBuf = env::current_exe()?;
    let program: PathBuf = here.with_file_name(format!("{program}{EXE_SUFFIX}"));
    let tree: PathBuf = here.with_file_name(format!("tree-{}-{}", job.tasks, job.capture));
    if !tree.exists() {
        let draft: PathBuf = tree.with_extension("draft");
        plant(&draft, &job)?;
        fs::rename(draft, &tree)?;
    }
    Ok(Box::new(move || {
        let start: Instant = Instant::now();
        let output: Output = Command::new(&program)
            .arg(&tree)
            .output()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let lines: usize = str::from_utf8(&output.stdout)?.lines().count();
        ensure!(
            output.status.success() && lines as u64 == job.tasks,
            "{lines} of {} files were hashed: {}",
            job.tasks,
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(per_task(start, job.tasks))
    }))
}

/// Writes a file for each task, 100 to a folder.
fn plant(tree: &Path, job: &Job) -> Result<()> {
    for id in 0..job.tasks {
        let folder: PathBuf = tree.join((id / 100).to_string());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(id.to_string()), vec![id as u8; job.capture])?;
    }
    Ok(())
}
