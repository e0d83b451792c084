//! Prints each path's allocations and bytes per task, as JSON.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use anyhow::Result;
use pool_bench::{PATHS, PerTask};
use pool_testkit::{COUNTING, Counting};

#[global_allocator]
static HEAP: Counting = COUNTING;

fn main() -> Result<()> {
    let mut figures: BTreeMap<&str, PerTask> = BTreeMap::new();
    for path in &PATHS {
        figures.insert(path.name, path.run(50_000)?);
    }
    println!("{}", serde_json::to_string(&figures)?);
    Ok(())
}
