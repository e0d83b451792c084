//! pool-durable beside riverqueue and apalis. Run it as `cargo xtask bench durable`.

#![forbid(unsafe_code)]

mod apalis;
mod backlog;
mod ours;
mod peer;
mod place;
mod river;
mod workload;

use anyhow::ensure;
use clap::{Parser, ValueEnum};

use crate::{
    place::{Place, Store},
    workload::Workload,
};

/// Measures tasks per second, with an fsync for every commit.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench durable")]
struct Cli {
    /// Use only this store
    #[arg(long, global = true)]
    store: Option<Store>,
    /// Run only this workload
    #[arg(long)]
    workload: Option<Workload>,
    /// Measure only this library, and check no target
    #[arg(long)]
    library: Option<Library>,
    /// How many runs each median is of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Fail if a target is missed
    #[arg(long)]
    strict: bool,
    #[command(subcommand)]
    backlog: Option<backlog::Command>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Library {
    PoolDurable,
    Riverqueue,
    Apalis,
}

fn main() -> anyhow::Result<()> {
    let cli: Cli = Cli::parse();
    let mut stores: Vec<Store> = chosen(cli.store);
    if cli.store.is_none() && place::server().is_err() {
        eprintln!("SKIPPED PostgreSQL: it is not installed");
        stores = vec![Store::Sqlite];
    }
    if let Some(command) = cli.backlog {
        return command.run(&stores);
    }
    let mut missed: usize = 0;
    for &store in &stores {
        for workload in chosen(cli.workload) {
            missed += usize::from(!compare(store, workload, &cli)?);
        }
    }
    println!("targets missed: {missed}");
    ensure!(missed == 0 || !cli.strict, "a target was missed");
    Ok(())
}

/// Prints one row, and returns false if it misses its target.
fn compare(store: Store, workload: Workload, cli: &Cli) -> anyhow::Result<bool> {
    let libraries: Vec<Library> = chosen(cli.library);
    let mut rates: Vec<Vec<f64>> = vec![Vec::new(); libraries.len()];
    // The libraries take turns, so that a slow spell of the machine falls on all of them.
    for _ in 0..cli.runs {
        for (library, rates) in libraries.iter().zip(&mut rates) {
            let place: Place = Place::new(store)?;
            rates.push(match library {
                Library::PoolDurable => ours::measure(&place, workload)?,
                Library::Riverqueue => peer::measure::<river::River>(&place, workload)?,
                Library::Apalis => peer::measure::<apalis::Apalis>(&place, workload)?,
            });
        }
    }
    println!("{store:?}, {workload:?}");
    let mut medians: Vec<f64> = Vec::new();
    for (library, rates) in libraries.iter().zip(&mut rates) {
        rates.sort_by(f64::total_cmp);
        let median: f64 = rates[rates.len() / 2];
        println!(
            "  {:<12}{median:>9.0} /s  {rates:.0?}",
            format!("{library:?}")
        );
        medians.push(median);
    }
    let [ours, river, apalis] = medians[..] else {
        return Ok(true);
    };
    let (ratio, target): (f64, f64) = (ours / river.max(apalis), workload.target(store));
    let verdict: &str = if ratio >= target { "met" } else { "MISSED" };
    let (over_river, over_apalis): (f64, f64) = (ours / river, ours / apalis);
    println!(
        "  {over_river:.2}x riverqueue, {over_apalis:.2}x apalis; target {target}x the faster: {verdict}"
    );
    Ok(ratio >= target)
}

fn chosen<T: ValueEnum>(only: Option<T>) -> Vec<T> {
    only.map_or_else(|| T::value_variants().to_vec(), |one| vec![one])
}
