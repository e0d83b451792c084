//! Puts the last runs' figures into the docs.

use anyhow::{Context, Result};
use xshell::Shell;

use super::protocol::Suite;
use super::results::{Line, Results};
use super::{chart, report};

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";

pub(super) fn run(sh: &Shell) -> Result<()> {
    let main: Results = Results::load(sh, Suite::Main)?.context("run `cargo xtask bench` first")?;
    let mut blocks: Vec<(&str, String)> = vec![
        ("machine", main.machine.to_string()),
        ("main", report::summary(&main.lines)),
        ("main work", work(&main.lines)),
        ("main peers", report::peers(&main.lines)),
        ("main losses", report::losses(&main.lines)),
    ];
    match Results::load(sh, Suite::Sweep)? {
        Some(sweep) => blocks.extend([
            ("sweep", report::cases(&sweep.lines)),
            ("sweep losses", report::losses(&sweep.lines)),
        ]),
        None => println!("The sweep's tables are left as they are: it has not been run."),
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
