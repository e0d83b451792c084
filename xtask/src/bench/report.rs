//! Tables that read well both on a terminal and as Markdown.

use std::path::PathBuf;

use anyhow::Result;
use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;
use serde::Serialize;
use xshell::Shell;

use super::build;
use super::protocol::{Suite, Target};
use super::results::{Line, Peer, Results};
use super::stats::Spread;

/// Writes NAME.json and NAME.md.
pub(super) fn save(sh: &Shell, name: &str, json: &impl Serialize, markdown: &str) -> Result<()> {
    let path: PathBuf = build::output(sh).join(name);
    sh.write_file(
        path.with_extension("json"),
        serde_json::to_string_pretty(json)?,
    )?;
    sh.write_file(path.with_extension("md"), markdown)?;
    Ok(())
}

pub(super) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table: Table = Table::new();
    table
        .load_style(ASCII_MARKDOWN)
        .set_header(header)
        .add_rows(rows);
    table.to_string()
}

/// Every table of a comparison.
pub(super) fn whole(suite: Suite, results: &Results) -> String {
    let lines: &[Line] = &results.lines;
    let mut parts: Vec<String> = vec![match suite {
        Suite::Main => summary(lines),
        Suite::Sweep => cases(lines),
    }];
    if lines.iter().any(|line| !line.peers.is_empty()) {
        parts.extend([
            "Each peer's figure, and its ratio to ours:".into(),
            peers(lines),
            losses(lines),
        ]);
    }
    parts.push(format!("{}\n", results.machine));
    parts.join("\n\n")
}

/// Ours beside the best peer and the target.
pub(super) fn summary(lines: &[Line]) -> String {
    let header: [&str; 7] = [
        "row",
        "ours",
        "best peer",
        "ratio",
        "range",
        "target",
        "met",
    ];
    table(
        &header,
        lines.iter().map(|line| {
            let met: &str = line
                .met()
                .map_or("", |met| if met { "yes" } else { "**no**" });
            let mut cells: Vec<String> = standing(line);
            cells.extend([target(line.figure.target), met.into()]);
            cells
        }),
    )
}

/// Ours beside the best peer, with what each case is, worst first.
pub(super) fn cases(lines: &[Line]) -> String {
    let header: [&str; 6] = ["case", "work", "ours", "best peer", "ratio", "range"];
    table(
        &header,
        worst_first(lines).into_iter().map(|line| {
            let mut cells: Vec<String> = standing(line);
            cells.insert(1, line.figure.work.clone());
            cells
        }),
    )
}

/// Each peer's median and ratio. Peers that are in few rows share the last column.
pub(super) fn peers(lines: &[Line]) -> String {
    let widest: Option<&Line> = lines.iter().max_by_key(|line| line.peers.len());
    let columns: Vec<&str> = widest
        .iter()
        .flat_map(|line| &line.peers)
        .map(|peer| &*peer.name)
        .collect();
    let cell = |peer: &Peer| format!("{} ({})", median(&peer.values), times(peer.ratio.median));
    table(
        &[&["row"], &*columns, &["others"]].concat(),
        lines.iter().map(|line| {
            let mut cells: Vec<String> = vec![line.figure.label.clone()];
            cells.extend(columns.iter().map(|column| {
                line.peers
                    .iter()
                    .find(|peer| peer.name == *column)
                    .map(cell)
                    .unwrap_or_default()
            }));
            let others: Vec<String> = line
                .peers
                .iter()
                .filter(|peer| !columns.contains(&&*peer.name))
                .map(|peer| format!("{} {}", peer.name, cell(peer)))
                .collect();
            cells.push(others.join(", "));
            cells
        }),
    )
}

/// Every line that a peer wins, worst first.
pub(super) fn losses(lines: &[Line]) -> String {
    let mut lost: Vec<&Line> = worst_first(lines);
    lost.retain(|line| lead(line) < 1.0);
    if lost.is_empty() {
        return "No peer wins a row.".into();
    }
    let header: [&str; 5] = [
        "row that a peer wins",
        "ours",
        "best peer",
        "ratio",
        "range",
    ];
    table(&header, lost.into_iter().map(standing))
}

/// A figure to about three digits, with thousands set apart.
pub(super) fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => thousands(value.round() as u64),
    }
}

pub(super) fn times(ratio: f64) -> String {
    format!("{}x", number(ratio))
}

pub(super) fn range(spread: Spread) -> String {
    format!("{} to {}", number(spread.low), number(spread.high))
}

pub(super) fn median(values: &[f64]) -> String {
    number(Spread::of(values).median)
}

fn worst_first(lines: &[Line]) -> Vec<&Line> {
    let mut lines: Vec<&Line> = lines.iter().collect();
    lines.sort_by(|a, b| lead(a).total_cmp(&lead(b)));
    lines
}

/// Our ratio to the best peer.
fn lead(line: &Line) -> f64 {
    line.rival().map_or(f64::INFINITY, |peer| peer.ratio.median)
}

fn thousands(n: u64) -> String {
    match n {
        ..1000 => n.to_string(),
        _ => format!("{},{:03}", thousands(n / 1000), n % 1000),
    }
}

/// The row, ours, the best peer, the ratio and its range. With no peer, the range is of ours.
fn standing(line: &Line) -> Vec<String> {
    let ours: String = format!("{} {}", median(&line.ours), line.figure.unit);
    let rest: [String; 3] = match line.rival() {
        Some(peer) => [
            format!("{} ({})", median(&peer.values), peer.name),
            times(peer.ratio.median),
            range(peer.ratio),
        ],
        None => [String::new(), String::new(), range(Spread::of(&line.ours))],
    };
    [line.figure.label.clone(), ours]
        .into_iter()
        .chain(rest)
        .collect()
}

fn target(target: Target) -> String {
    match target {
        Target::Times(times) => format!("{times}x"),
        Target::Within(percent) => format!("within {percent}%"),
        Target::AtMost(limit) => format!("at most {limit}"),
        Target::None => String::new(),
    }
}
