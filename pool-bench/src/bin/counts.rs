//! Runs one path for callgrind, without the counting allocator and its atomics.

#![forbid(unsafe_code)]

use anyhow::{Context, Result};
use clap::Parser;
use pool_bench::{PATHS, Path};

/// Runs one path.
#[derive(Parser)]
struct Args {
    path: String,
    tasks: u32,
}

fn main() -> Result<()> {
    let Args { path, tasks } = Args::parse();
    let found: Option<&Path> = PATHS.iter().find(|known| known.name == path);
    found
        .with_context(|| format!("no path is called {path:?}"))?
        .run(tasks)?;
    Ok(())
}
