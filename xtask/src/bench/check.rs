//! `--check`: figures that do not depend on noise, against a committed baseline.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xshell::{Shell, cmd};

use super::{Options, build, machine, report};

const BASELINE: &str = "pool-bench/baseline.json";

/// Operations in the shorter of a path's two callgrind runs. The longer has twice as many, so
/// their difference is free of start-up costs.
const OPERATIONS: u32 = 20_000;

/// Callgrind counts nothing inside these. When they merge free blocks depends on which thread freed
/// last, which moved a path's count by a fifth from run to run. Allocations have their own figure.
const ALLOCATOR: [&str; 5] = ["malloc", "calloc", "realloc", "posix_memalign", "free"];

pub(super) fn run(sh: &Shell, options: &Options) -> Result<()> {
    let Some(now) = measure(sh, options)? else {
        return Ok(());
    };
    let baseline: Counts = serde_json::from_str(&sh.read_file(BASELINE)?).context(BASELINE)?;
    let findings: Vec<Finding> = compare(&baseline, &now);
    let rows = findings.iter().map(|finding| {
        let [baseline, now] =
            [finding.baseline, finding.now].map(|v| v.map(report::number).unwrap_or_default());
        let [path, count] =
            [&finding.path, &format!("{:?}", finding.count)].map(|text| text.to_lowercase());
        vec![path, count, baseline, now, finding.verdict.word().into()]
    });
    let mut markdown: String = report::table(
        &["path", "per operation", "baseline", "now", "verdict"],
        rows,
    ) + "\n";
    if baseline.toolchain != now.toolchain {
        markdown += &format!(
            "\nInstructions are not judged: the baseline is from {}, and this is {}.\n",
            baseline.toolchain, now.toolchain
        );
    }
    println!("{markdown}");
    report::save(sh, "check", &findings, &markdown)?;
    ensure!(
        findings
            .iter()
            .all(|finding| finding.verdict != Verdict::Worse
                && finding.verdict != Verdict::Unmatched),
        "the counts are worse than {BASELINE}, or do not match its paths; \
         if that is intended, run `cargo xtask bench --check --bless`"
    );
    Ok(())
}

pub(super) fn bless(sh: &Shell, options: &Options) -> Result<()> {
    if let Some(now) = measure(sh, options)? {
        sh.write_file(BASELINE, serde_json::to_string_pretty(&now)? + "\n")?;
        println!("Rewrote {BASELINE} for {}.", now.toolchain);
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Counts {
    toolchain: String,
    paths: BTreeMap<String, BTreeMap<Count, f64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Count {
    Allocations,
    /// Heap bytes held for each task while it is queued.
    Bytes,
    Instructions,
    /// Atomic read-modify-writes. One more is lost among the instructions, yet can halve the speed.
    Atomics,
}

#[derive(Serialize)]
struct Finding {
    path: String,
    count: Count,
    baseline: Option<f64>,
    now: Option<f64>,
    verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Verdict {
    Same,
    Better,
    Worse,
    /// Only one side has the figure.
    Unmatched,
    OtherToolchain,
}

impl Verdict {
    fn word(self) -> &'static str {
        match self {
            Verdict::Same => "ok",
            Verdict::Better => "better",
            Verdict::Worse => "**worse**",
            Verdict::Unmatched => "**unmatched**",
            Verdict::OtherToolchain => "not judged",
        }
    }
}

fn compare(baseline: &Counts, now: &Counts) -> Vec<Finding> {
    let mut pairs: BTreeMap<(&String, Count), [Option<f64>; 2]> = BTreeMap::new();
    for (side, counts) in [baseline, now].into_iter().enumerate() {
        for (path, figures) in &counts.paths {
            for (&count, &value) in figures {
                pairs.entry((path, count)).or_default()[side] = Some(value);
            }
        }
    }
    let judge = |count: Count, old: f64, new: f64| {
        let slack: f64 = match count {
            Count::Instructions if baseline.toolchain != now.toolchain => {
                return Verdict::OtherToolchain;
            }
            // The C library's copy and clock routines differ a little between machines.
            Count::Instructions => 0.5 + 0.02 * old,
            Count::Bytes => 0.5,
            Count::Allocations | Count::Atomics => 0.05,
        };
        match new - old {
            change if change > slack => Verdict::Worse,
            change if change < -slack => Verdict::Better,
            _ => Verdict::Same,
        }
    };
    pairs
        .into_iter()
        .map(|((path, count), [baseline, now])| Finding {
            path: path.clone(),
            count,
            baseline,
            now,
            verdict: baseline
                .zip(now)
                .map_or(Verdict::Unmatched, |(old, new)| judge(count, old, new)),
        })
        .collect()
}

/// `None` when only asked to build.
fn measure(sh: &Shell, options: &Options) -> Result<Option<Counts>> {
    cmd!(sh, "valgrind --version")
        .output()
        .context("--check needs valgrind")?;
    let folder: PathBuf = build::output(sh).join("bin");
    if !options.no_build {
        build::cargo(sh, &["--bin=counts", "--bin=heap"], &folder)?;
    }
    if options.build_only {
        return Ok(None);
    }
    let [program, heap] = ["counts", "heap"].map(|name| build::program(&folder, name));
    let mut paths: BTreeMap<String, BTreeMap<Count, f64>> =
        serde_json::from_str(&cmd!(sh, "{heap}").read()?)?;
    for (path, figures) in &mut paths {
        let short: [f64; 2] = callgrind(sh, &program, path, OPERATIONS)?;
        let long: [f64; 2] = callgrind(sh, &program, path, 2 * OPERATIONS)?;
        for (n, count) in [Count::Instructions, Count::Atomics]
            .into_iter()
            .enumerate()
        {
            figures.insert(count, (long[n] - short[n]) / f64::from(OPERATIONS));
        }
        // Two decimals keep the baseline's diffs readable.
        figures
            .values_mut()
            .for_each(|value| *value = (value.max(0.0) * 100.0).round() / 100.0);
    }
    Ok(Some(Counts {
        toolchain: format!("{} on {}", machine::rustc(sh)?, machine::system()),
        paths,
    }))
}

/// The instructions and the atomic operations of a whole run.
fn callgrind(sh: &Shell, program: &Path, path: &str, operations: u32) -> Result<[f64; 2]> {
    let file: tempfile::NamedTempFile = tempfile::NamedTempFile::new()?;
    let (profile, operations) = (file.path(), operations.to_string());
    cmd!(
        sh,
        "valgrind -q --tool=callgrind --collect-bus=yes --callgrind-out-file={profile}"
    )
    .args(ALLOCATOR.map(|function| format!("--toggle-collect={function}")))
    .arg("--collect-atstart=yes")
    .arg(program)
    .args([path, &operations])
    .quiet()
    .run()?;
    let profile: String = sh.read_file(profile)?;
    let totals: Option<(&str, &str)> = profile
        .lines()
        .find_map(|line| line.strip_prefix("totals: ")?.split_once(' '));
    let (instructions, atomics) = totals.context("callgrind wrote no totals")?;
    Ok([instructions.parse()?, atomics.parse()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(old: (&str, Count, f64), new: (&str, Count, f64)) -> Vec<Verdict> {
        let [old, new] = [old, new].map(|(toolchain, count, value)| Counts {
            toolchain: toolchain.into(),
            paths: [("execute".into(), [(count, value)].into())].into(),
        });
        compare(&old, &new)
            .iter()
            .map(|finding| finding.verdict)
            .collect()
    }

    #[test]
    fn one_more_atomic_is_worse_on_any_toolchain() {
        assert_eq!(
            verdicts(("a", Count::Atomics, 4.0), ("b", Count::Atomics, 5.0)),
            [Verdict::Worse]
        );
    }

    #[test]
    fn instructions_are_judged_only_on_the_baselines_toolchain() {
        let old = ("a", Count::Instructions, 100.0);
        assert_eq!(
            verdicts(old, ("a", Count::Instructions, 110.0)),
            [Verdict::Worse]
        );
        assert_eq!(
            verdicts(old, ("b", Count::Instructions, 110.0)),
            [Verdict::OtherToolchain]
        );
    }

    #[test]
    fn a_figure_on_one_side_only_is_not_passed() {
        let found = verdicts(("a", Count::Bytes, 32.0), ("a", Count::Allocations, 0.0));
        assert_eq!(found, [Verdict::Unmatched; 2]);
    }
}
