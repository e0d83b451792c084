//! `--against REV`: times the working tree and another revision in turns.
//!
//! Every case gets a first pass. One that looks slower is then measured anew, for longer, and
//! fails only if the sign test shows, from those rounds alone, that it is slower.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;
use xshell::{Shell, cmd};

use super::process::{self, Process, Row};
use super::protocol::{OURS, Sample, Suite};
use super::stats::{Spread, median_at_least, ratios};
use super::{Options, build, report};

/// A slowdown under this passes, however sure: moving code about in the binary does as much.
const TOLERANCE: f64 = 1.05;
/// The chance that a case just at the tolerance fails.
const RISK: f64 = 0.001;
/// The rounds of the second pass, as a multiple of the first's.
const LONGER: usize = 4;
/// The fewest rounds in the first pass with which the second can reach [`RISK`].
const FEWEST_ROUNDS: usize = 3;

pub(super) fn run(sh: &Shell, revision: &str, options: &Options) -> Result<()> {
    ensure!(
        options.rounds.get() >= FEWEST_ROUNDS,
        "--against needs {FEWEST_ROUNDS} rounds or more"
    );
    let commit: String = format!("{revision}^{{commit}}");
    let commit: String = cmd!(
        sh,
        "git rev-parse --verify --quiet --end-of-options {commit}"
    )
    .read()
    .with_context(|| format!("{revision:?} names no commit"))?;
    let home: PathBuf = build::output(sh).join("against");
    let folders: [PathBuf; 2] = [home.join(&commit), home.join("working-tree")];
    if !options.no_build {
        build_both(sh, &commit, &home, &folders)?;
    }
    if options.build_only {
        return Ok(());
    }

    let (old, mut cases) = (cases(sh, &folders[0])?, cases(sh, &folders[1])?);
    options.check_rows(&cases.iter().map(Case::name).collect::<Vec<&str>>())?;
    cases.retain(|case| options.wants_row(case.name()));
    let mut verdicts: Vec<Verdict> = Vec::new();
    for case in cases {
        if !old.iter().any(|other| other.name() == case.name()) {
            println!("{} is skipped: {revision} does not have it.", case.name());
            continue;
        }
        eprintln!("{}", case.name());
        let mut found: Vec<Verdict> = case.measure(sh, &folders, options.rounds.get())?;
        if found.iter().any(|verdict| verdict.ratio.median > TOLERANCE) {
            found = case.measure(sh, &folders, LONGER * options.rounds.get())?;
        }
        verdicts.extend(found);
    }
    ensure!(
        !verdicts.is_empty(),
        "the two revisions have none of the chosen rows in common"
    );

    let markdown: String = markdown(&commit, &verdicts);
    println!("{markdown}");
    report::save(sh, "against", &verdicts, &markdown)?;
    let slower: Vec<&str> = verdicts
        .iter()
        .filter(|v| v.slower)
        .map(|v| &*v.label)
        .collect();
    ensure!(
        slower.is_empty(),
        "slower than {revision}: {}",
        slower.join(", ")
    );
    Ok(())
}

/// Builds each revision's own harness, since the other's may not compile against its API.
fn build_both(sh: &Shell, commit: &str, home: &Path, [old, new]: &[PathBuf; 2]) -> Result<()> {
    const TARGETS: [&str; 4] = ["--bin", "pool-bench", "--bench", "parts"];
    build::cargo(sh, &TARGETS, new)?;
    let (source, archive) = (home.join("source"), home.join("source.tar"));
    // The stamp spares a rebuild of the same commit; -m makes cargo rebuild any other.
    let stamp: PathBuf = source.join(commit);
    if !stamp.exists() {
        sh.remove_path(&source)?;
        sh.create_dir(&source)?;
        cmd!(sh, "git archive -o {archive} {commit}")
            .quiet()
            .run()?;
        cmd!(sh, "tar -xmf {archive} -C {source}").quiet().run()?;
        sh.write_file(stamp, "")?;
    }
    let _folder = sh.push_dir(&source);
    let _target = sh.push_env("CARGO_TARGET_DIR", home.join("target"));
    build::cargo(sh, &TARGETS, old)
        .with_context(|| format!("cannot build the benchmarks of {commit}"))
}

enum Case {
    Row(Row),
    Criterion(String),
}

#[derive(Serialize)]
struct Verdict {
    label: String,
    unit: String,
    old: Vec<f64>,
    new: Vec<f64>,
    /// New over old, round by round.
    ratio: Spread,
    /// What the ratio's median is at least, if there were enough rounds to say.
    at_least: Option<f64>,
    slower: bool,
}

fn cases(sh: &Shell, folder: &Path) -> Result<Vec<Case>> {
    let parts: PathBuf = build::program(folder, "parts");
    let benches: String = cmd!(sh, "{parts} --bench --list").read()?;
    let benches = benches
        .lines()
        .filter_map(|line| line.strip_suffix(": benchmark"));
    let rows = process::rows(sh, folder)?
        .into_iter()
        .filter(|row| row.suite == Suite::Main);
    Ok(rows
        .map(Case::Row)
        .chain(benches.map(|name| Case::Criterion(name.into())))
        .collect())
}

impl Case {
    fn name(&self) -> &str {
        match self {
            Case::Row(row) => &row.name,
            Case::Criterion(name) => name,
        }
    }

    fn measure(&self, sh: &Shell, folders: &[PathBuf; 2], rounds: usize) -> Result<Vec<Verdict>> {
        let mut samples: [Vec<Sample>; 2] = Default::default();
        for round in 0..rounds {
            for side in [round % 2, 1 - round % 2] {
                // A new process each time, so that luck in memory layout counts as noise.
                samples[side].push(match self {
                    Case::Row(row) => Process::contender(&folders[side], row, OURS)?.round()?,
                    Case::Criterion(name) => criterion(sh, &folders[side], name)?,
                });
            }
        }
        let verdict = |label: &str, key: &str, unit: &str| -> Result<Verdict> {
            let [old, new] = samples.each_ref().map(|side| {
                let values: Option<Vec<f64>> =
                    side.iter().map(|sample| sample.get(key).copied()).collect();
                values.with_context(|| format!("a revision does not report {key:?} for {label}"))
            });
            Ok(Verdict::new(label, unit, old?, new?))
        };
        match self {
            Case::Row(row) => row
                .figures
                .iter()
                .map(|f| verdict(&f.label, &f.key, &f.unit))
                .collect(),
            Case::Criterion(name) => Ok(vec![verdict(name, "time", "ns")?]),
        }
    }
}

impl Verdict {
    fn new(label: &str, unit: &str, old: Vec<f64>, new: Vec<f64>) -> Verdict {
        let ratios: Vec<f64> = ratios(&new, &old);
        let at_least: Option<f64> = median_at_least(&ratios, RISK);
        Verdict {
            label: label.into(),
            unit: unit.into(),
            ratio: Spread::of(&ratios),
            slower: at_least.is_some_and(|ratio| ratio > TOLERANCE),
            at_least,
            old,
            new,
        }
    }
}

/// One short run of a criterion bench.
fn criterion(sh: &Shell, folder: &Path, name: &str) -> Result<Sample> {
    let parts: PathBuf = build::program(folder, "parts");
    let home: tempfile::TempDir = tempfile::tempdir()?;
    cmd!(
        sh,
        "{parts} --bench --exact {name} --noplot --sample-size 10 --nresamples 1001"
    )
    .args(["--warm-up-time", "0.005", "--measurement-time", "0.015"])
    .env("CRITERION_HOME", home.path())
    .output()?;
    let estimates: String = sh.read_file(home.path().join(name).join("new/estimates.json"))?;
    let time: Option<f64> =
        serde_json::from_str::<Value>(&estimates)?["median"]["point_estimate"].as_f64();
    Ok(Sample::from([(
        "time".into(),
        time.context("criterion gave no median")?,
    )]))
}

fn markdown(commit: &str, verdicts: &[Verdict]) -> String {
    let header: [&str; 8] = [
        "case",
        &commit[..10],
        "working tree",
        "new / old",
        "range",
        "at least",
        "rounds",
        "verdict",
    ];
    let rows = verdicts.iter().map(|verdict| {
        vec![
            verdict.label.clone(),
            format!("{} {}", report::median(&verdict.old), verdict.unit),
            format!("{} {}", report::median(&verdict.new), verdict.unit),
            report::times(verdict.ratio.median),
            report::range(verdict.ratio),
            verdict.at_least.map(report::times).unwrap_or_default(),
            verdict.new.len().to_string(),
            if verdict.slower { "**slower**" } else { "ok" }.into(),
        ]
    });
    report::table(&header, rows) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rounds in which the machine flips between a fast and a slow state, out of step.
    fn verdict(slowdown: f64) -> Verdict {
        let state = |round: usize| if round % 8 < 4 { 10.0 } else { 30.0 };
        let old = (0..36).map(state).collect();
        let new = (1..37).map(|round| state(round) * slowdown).collect();
        Verdict::new("case", "ns", old, new)
    }

    #[test]
    fn a_slowdown_far_smaller_than_the_machines_swings_fails() {
        assert!(verdict(1.1).slower);
    }

    #[test]
    fn the_machines_swings_alone_pass() {
        assert!(!verdict(1.0).slower);
    }
}
