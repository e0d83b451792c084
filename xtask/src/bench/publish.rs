//! Puts the last runs' figures into the docs.

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use super::process::{self, Row};
use super::protocol::Suite;
use super::results::{Line, Results};
use super::{build, chart, report};

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";

pub(super) fn run(sh: &Shell) -> Result<()> {
    let main: Results = complete(sh, Suite::Main)?.context("run `cargo xtask bench` first")?;
    let mut blocks: Vec<(&str, String)> = vec![
        (
            "machine",
            format!("{} {}", main.machine, rounds(&main.lines)),
        ),
        ("main", report::summary(&main.lines)),
        ("main work", work(&main.lines)),
        ("main peers", report::peers(&main.lines)),
        ("main losses", report::losses(&main.lines)),
    ];
    match complete(sh, Suite::Sweep)? {
        Some(sweep) => blocks.push((
            "sweep",
            format!(
                "{}\n\n{}",
                report::cases(&sweep.lines),
                rounds(&sweep.lines)
            ),
        )),
        None => println!("The sweep's table is left as it is: it has not been run."),
    }
    let mut page: String = sh.read_file(PAGE)?;
    for (name, text) in blocks {
        page = fill(&page, name, &text)?;
    }
    sh.write_file(PAGE, page)?;
    sh.write_file(CHART, chart::draw(&main).to_string() + "\n")?;
    println!("Rewrote {PAGE} and {CHART}.");
    Ok(())
}

/// A suite's last results. A table with a row or a peer left out could hide a loss, so is refused.
fn complete(sh: &Shell, suite: Suite) -> Result<Option<Results>> {
    let Some(results) = Results::load(sh, suite)? else {
        return Ok(None);
    };
    let rows: Vec<Row> = process::rows(sh, &build::output(sh).join("bin"))?;
    let is_whole = |row: &Row| {
        row.figures.iter().all(|figure| {
            results.lines.iter().any(|line| {
                line.figure.label == figure.label && line.peers.len() + 1 == row.contenders.len()
            })
        })
    };
    let lacking: Vec<&str> = rows
        .iter()
        .filter(|row| row.suite == suite && !is_whole(row))
        .map(|row| &*row.name)
        .collect();
    ensure!(
        lacking.is_empty(),
        "the {} results lack rows or peers; measure them with `--keep --row {}`",
        Results::name(suite),
        lacking.join(",")
    );
    Ok(Some(results))
}

fn rounds(lines: &[Line]) -> String {
    let fewest: Option<usize> = lines.iter().map(|line| line.ours.len()).min();
    format!("Each row had at least {} rounds.", fewest.unwrap_or(0))
}

fn work(lines: &[Line]) -> String {
    let rows = lines
        .iter()
        .map(|line| vec![line.figure.label.clone(), line.figure.work.clone()]);
    report::table(&["row", "work"], rows)
}

/// Replaces what stands between `<!-- NAME -->` and the next `<!-- end -->`.
fn fill(page: &str, name: &str, text: &str) -> Result<String> {
    let (open, close) = (format!("<!-- {name} -->"), "<!-- end -->");
    let (before, after) = page
        .split_once(&open)
        .and_then(|(before, rest)| Some((before, rest.split_once(close)?.1)))
        .with_context(|| format!("{PAGE} has no {open} with an {close} after it"))?;
    Ok(format!("{before}{open}\n\n{text}\n\n{close}{after}"))
}
