//! The soak: round after round of random pools under random abuse, with every task on a ledger.
//! Run it as `cargo xtask stress`.

#![forbid(unsafe_code)]

mod audit;
mod batch;
mod faults;
mod job;
mod leaks;
mod ledger;
mod ops;
mod plan;
mod plant;
mod rest;
mod round;
mod tenants;
mod turns;
mod watch;

use std::time::{Duration, Instant};

use audit::Totals;
use leaks::Baseline;
use plan::Plan;
use plant::Plant;
use pool_testkit::{COUNTING, Counting};

#[global_allocator]
static HEAP: Counting = COUNTING;

const REPORT_EVERY: Duration = Duration::from_secs(30);

fn main() -> anyhow::Result<()> {
    let mut args: pico_args::Arguments = pico_args::Arguments::from_env();
    let seed: u64 = args.value_from_str("--seed")?;
    let seconds: Option<u64> = args.opt_value_from_str("--seconds")?;
    let tasks: Option<u64> = args.opt_value_from_str("--tasks")?;
    let only: Option<u64> = args.opt_value_from_str("--round")?;
    let skips_floods: bool = args.contains("--no-floods");
    let patience: u64 = args.value_from_str("--patience")?;
    let plant: Option<Plant> = args.opt_value_from_str("--plant")?;
    let unknown: Vec<std::ffi::OsString> = args.finish();
    anyhow::ensure!(unknown.is_empty(), "unknown arguments: {unknown:?}");

    println!("stress: seed {seed}");
    watch::start(Duration::from_secs(patience));
    let baseline: Baseline = Baseline::take();
    let start: Instant = Instant::now();
    let mut reported: Instant = start;
    let mut totals: Totals = Totals::default();
    let mut plans = (0..)
        .map(|round| Plan::new(seed, only.unwrap_or(round)))
        .filter(|plan| only.is_some() || !(skips_floods && plan.is_flood));
    while seconds.is_none_or(|limit| start.elapsed().as_secs() < limit)
        && tasks.is_none_or(|limit| totals.ran < limit)
    {
        let plan: Plan = plans.next().expect("they never end");
        round::play(plan, plant, &mut totals);
        baseline.check();
        if reported.elapsed() >= REPORT_EVERY {
            reported = Instant::now();
            println!("{:.0?}: {} tasks ran", start.elapsed(), totals.ran);
        }
    }
    println!("passed in {:.1?}: {totals}", start.elapsed());
    Ok(())
}
