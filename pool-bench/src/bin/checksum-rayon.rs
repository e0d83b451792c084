//! The checksum example's job, as a user of rayon would write it.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rayon::iter::{ParallelBridge, ParallelIterator};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

fn main() -> Result<()> {
    let dir: PathBuf = std::env::args_os().nth(1).context("name a folder")?.into();
    WalkDir::new(dir)
        .into_iter()
        .par_bridge()
        .try_for_each(|entry| print_line(&entry?))
}

fn print_line(entry: &DirEntry) -> Result<()> {
    if entry.file_type().is_file() {
        let mut hasher: Sha256 = Sha256::new();
        io::copy(&mut File::open(entry.path())?, &mut hasher)?;
        let line: String = format!("{:x}  {}\n", hasher.finalize(), entry.path().display());
        io::stdout().write_all(line.as_bytes())?;
    }
    Ok(())
}
