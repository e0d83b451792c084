//! Times ours beside its peers, in interleaved rounds.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::machine::{self, Machine};
use super::process::{self, Process, Row, is_java};
use super::protocol::{Figure, OURS, Sample, Stage, Suite};
use super::results::{Line, Results};
use super::{Options, build, report};

/// After this many rounds, the sweep drops each peer that was [`FAR_BEHIND`] in every one.
const HEATS: usize = 2;
/// The best peer's figure times this.
const FAR_BEHIND: f64 = 2.0;

pub(super) fn run(sh: &Shell, suite: Suite, options: &Options) -> Result<()> {
    let folder: PathBuf = build::output(sh).join("bin");
    let wanted = |kind: fn(&str) -> bool| {
        options.contender.is_empty() || options.contender.iter().any(|name| kind(name))
    };
    let java: bool = wanted(is_java) && build::has_java(sh);
    if wanted(is_java) && !java {
        println!("Java's pools are skipped: `java` and `javac` are not both on the PATH.");
    }
    if !options.no_build {
        let peers: bool = wanted(|name| !name.starts_with(OURS) && !is_java(name));
        let features: &str = if peers { "peers" } else { "" };
        let programs: &str = match suite {
            Suite::Main => "--bin=pool-bench",
            Suite::Sweep => "--bins",
        };
        build::cargo(sh, &[programs, "--features", features], &folder)?;
        if java {
            build::java(sh, &folder)?;
        }
        machine::note_versions(sh, &folder)?;
    }
    if options.build_only {
        return Ok(());
    }

    let mut rows: Vec<Row> = process::rows(sh, &folder)?;
    rows.retain(|row| row.suite == suite);
    let order: Vec<String> = rows
        .iter()
        .flat_map(|row| &row.figures)
        .map(|f| f.label.clone())
        .collect();
    let mut results: Results = Results {
        machine: Machine::this(sh, &folder)?,
        lines: Vec::new(),
    };
    if options.keep
        && let Some(last) = Results::load(sh, suite)?
    {
        results.lines = last.lines;
        results
            .lines
            .retain(|line| order.contains(&line.figure.label));
    }
    for mut row in select(sh, rows, options)? {
        row.contenders
            .retain(|name| options.wants_contender(name) && (java || !is_java(name)));
        let start: Instant = Instant::now();
        for line in measure(&folder, &row, options.rounds.get())? {
            results
                .lines
                .retain(|old| old.figure.label != line.figure.label);
            results.lines.push(line);
        }
        eprintln!("{} took {:.1?}", row.name, start.elapsed());
        results
            .lines
            .sort_by_key(|line| order.iter().position(|label| *label == line.figure.label));
        // After each row, so that an interrupted run can be resumed with --keep.
        report::save(
            sh,
            Results::name(suite),
            &results,
            &report::whole(suite, &results),
        )?;
    }
    println!("{}", report::whole(suite, &results));
    println!(
        "Saved as {}.json and .md",
        build::output(sh).join(Results::name(suite)).display()
    );
    Ok(())
}

fn select(sh: &Shell, mut rows: Vec<Row>, options: &Options) -> Result<Vec<Row>> {
    fn names(row: &Row) -> impl Iterator<Item = &str> {
        row.figures.iter().map(|figure| figure.label.as_str())
    }
    options.check_rows(&rows.iter().flat_map(names).collect::<Vec<&str>>())?;
    rows.retain(|row| names(row).any(|name| options.wants_row(name)));
    for name in &options.contender {
        ensure!(
            rows.iter().any(|row| row.contenders.contains(name)),
            "none of the chosen rows has a contender called {name:?}"
        );
    }
    let one_cpu = |row: &Row| row.stage == Stage::OneCpu;
    if rows.iter().any(one_cpu) && cmd!(sh, "taskset --version").output().is_err() {
        println!("The one-CPU rows are skipped: `taskset` is not on the PATH.");
        rows.retain(|row| !one_cpu(row));
    }
    Ok(rows)
}

/// A contender and its rounds so far.
struct Entrant<'a> {
    name: &'a str,
    process: Option<Process>,
    samples: Vec<Sample>,
}

fn measure(folder: &Path, row: &Row, rounds: usize) -> Result<Vec<Line>> {
    let _neighbour: Option<Process> = (row.stage == Stage::BusyNeighbour)
        .then(|| Process::neighbour(folder))
        .transpose()?;
    let start = |name: &str| Process::contender(folder, row, name);
    let mut entrants: Vec<Entrant> = Vec::new();
    for name in &row.contenders {
        entrants.push(Entrant {
            name,
            process: (row.stage != Stage::Fresh)
                .then(|| start(name))
                .transpose()?,
            samples: Vec::new(),
        });
    }

    let mut order: Vec<usize> = (0..entrants.len()).collect();
    for round in 1..=rounds {
        for &n in &order {
            let entrant: &mut Entrant = &mut entrants[n];
            entrant.samples.push(match &mut entrant.process {
                Some(process) => process.round()?,
                None => start(entrant.name)?.round()?,
            });
        }
        // Nobody is always first, or always after the same neighbour.
        order.rotate_left(1);
        if round.is_multiple_of(2) {
            order.reverse();
        }
        if row.suite == Suite::Sweep && round == HEATS {
            order.retain(|&n| !is_far_behind(&entrants[n], &entrants, &row.figures));
        }
    }
    row.figures
        .iter()
        .map(|figure| line(figure, &entrants))
        .collect()
}

fn is_far_behind(entrant: &Entrant, all: &[Entrant], figures: &[Figure]) -> bool {
    let behind = |round: usize, key: &String| {
        all.iter().filter(|other| other.name != OURS).any(|other| {
            Option::zip(
                entrant.samples[round].get(key),
                other.samples[round].get(key),
            )
            .is_some_and(|(its, others)| *its > FAR_BEHIND * others)
        })
    };
    entrant.name != OURS && (0..HEATS).all(|round| figures.iter().all(|f| behind(round, &f.key)))
}

fn line(figure: &Figure, entrants: &[Entrant]) -> Result<Line> {
    let mut ours: Vec<f64> = Vec::new();
    let mut peers: Vec<(String, Vec<f64>)> = Vec::new();
    for Entrant { name, samples, .. } in entrants {
        let values: Vec<f64> = samples
            .iter()
            .map(|sample| sample.get(&figure.key).copied())
            .collect::<Option<_>>()
            .with_context(|| format!("{name} did not report {:?}", figure.key))?;
        match *name {
            OURS => ours = values,
            _ => peers.push((name.to_string(), values)),
        }
    }
    Ok(Line::new(figure.clone(), ours, peers))
}
