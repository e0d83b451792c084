//! Runs seeded scripts on this pool and on Java's, and compares the two after every step. Run it
//! as `cargo xtask jdk`.

#![forbid(unsafe_code)]

mod compare;
mod generate;
mod java;

use std::time::Instant;

use anyhow::Context;
use compare::Tally;
use generate::Script;
use java::Java;

fn main() -> anyhow::Result<()> {
    let mut args: pico_args::Arguments = pico_args::Arguments::from_env();
    let seed: u64 = args.value_from_str("--seed")?;
    let first: u64 = args.value_from_str("--first")?;
    let scripts: u64 = args.value_from_str("--scripts")?;
    let unknown: Vec<std::ffi::OsString> = args.finish();
    anyhow::ensure!(unknown.is_empty(), "unknown arguments: {unknown:?}");

    let start: Instant = Instant::now();
    let mut java: Java = Java::start()?;
    let mut tally: Tally = Tally::default();
    for number in (first..=u64::MAX).take(scripts.try_into()?) {
        let script: Script = Script::play(seed, number);
        let compared = java
            .play(&script)
            .and_then(|seen| tally.compare(&script, &seen));
        compared.with_context(|| {
            format!("replay: cargo xtask jdk --seed {seed} --first {number} --scripts 1")
        })?;
    }
    java.finish()?;
    print!("seed {seed} passed in {:.1?}: {tally}", start.elapsed());
    Ok(())
}
