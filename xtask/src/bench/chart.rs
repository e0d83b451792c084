//! The README's chart: a panel of bars for each headline row, fastest first.

use svg::Document;
use svg::node::element::{Group, Rectangle, Text};

use super::report;
use super::results::{Line, Results};
use super::stats::Spread;

const ROWS: [&str; 6] = ["burst", "fan-in", "wide", "handles", "round-trip", "nested"];
const COLUMNS: usize = 3;

const MARGIN: f64 = 16.0;
const HEADER: f64 = 66.0;
const PANEL_WIDTH: f64 = 306.0;
const PANEL_HEADER: f64 = 40.0;
const NAME_WIDTH: f64 = 128.0;
const LONGEST_BAR: f64 = 122.0;
const BAR_STEP: f64 = 17.0;

const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";
const ACCENT: &str = "#c2410c";

pub(super) fn draw(results: &Results) -> Document {
    let lines: Vec<&Line> = results
        .lines
        .iter()
        .filter(|line| ROWS.contains(&&*line.figure.label))
        .collect();
    let bars: usize = lines
        .iter()
        .map(|line| line.peers.len() + 1)
        .max()
        .unwrap_or(0);
    let panel_height: f64 = PANEL_HEADER + BAR_STEP * bars as f64 + MARGIN;
    let width: f64 = MARGIN + PANEL_WIDTH * COLUMNS as f64;
    let height: f64 = HEADER + panel_height * lines.len().div_ceil(COLUMNS) as f64;
    let caption: String = format!(
        "Medians of {} interleaved rounds on {} cores of {}. Each panel has its own linear scale.",
        lines.first().map_or(0, |line| line.ours.len()),
        results.machine.cores,
        results.machine.cpu,
    );
    // Its own background keeps it legible on a dark page.
    let page: Document = Document::new()
        .set("viewBox", (0.0, 0.0, width, height))
        .set("width", width)
        .set("font-family", "Helvetica, Arial, sans-serif")
        .set("font-size", 12)
        .add(rectangle(0.0, 0.0, width, height, "#ffffff"))
        .add(heading(MARGIN, 28.0, "Nanoseconds per task (shorter is faster)").set("font-size", 17))
        .add(text(MARGIN, 47.0, &caption, FAINT));
    lines.into_iter().enumerate().fold(page, |page, (n, line)| {
        let x: f64 = MARGIN + PANEL_WIDTH * (n % COLUMNS) as f64;
        let y: f64 = HEADER + panel_height * (n / COLUMNS) as f64;
        page.add(panel(line).set("transform", format!("translate({x} {y})")))
    })
}

fn panel(line: &Line) -> Group {
    let ours: (&str, f64, &str) = ("this pool", Spread::of(&line.ours).median, ACCENT);
    let peers = line.peers.iter().map(|peer| {
        let name: &str = match &*peer.name {
            "java-fjp" => "Java ForkJoinPool",
            "java-tpe" => "ThreadPoolExecutor",
            "channel" => "crossbeam-channel",
            name => name,
        };
        (name, Spread::of(&peer.values).median, FAINT)
    });
    let mut bars: Vec<(&str, f64, &str)> = peers.chain([ours]).collect();
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let longest: f64 = bars[bars.len() - 1].1;

    let group: Group = Group::new()
        .add(heading(0.0, 14.0, &line.figure.label).set("font-size", 14))
        .add(text(0.0, 30.0, &line.figure.work, FAINT));
    bars.into_iter()
        .enumerate()
        .fold(group, |group, (n, (name, value, colour))| {
            let y: f64 = PANEL_HEADER + BAR_STEP * n as f64;
            let length: f64 = (10.0 * LONGEST_BAR * value / longest).round() / 10.0;
            group
                .add(text(NAME_WIDTH - 6.0, y + 10.0, name, colour).set("text-anchor", "end"))
                .add(rectangle(NAME_WIDTH, y, length, 12.0, colour))
                .add(text(
                    NAME_WIDTH + length.ceil() + 4.0,
                    y + 10.0,
                    &report::number(value),
                    colour,
                ))
        })
}

fn heading(x: f64, y: f64, words: &str) -> Text {
    text(x, y, words, INK).set("font-weight", "bold")
}

fn text(x: f64, y: f64, words: &str, colour: &str) -> Text {
    Text::new(words).set("x", x).set("y", y).set("fill", colour)
}

fn rectangle(x: f64, y: f64, width: f64, height: f64, colour: &str) -> Rectangle {
    Rectangle::new()
        .set("x", x)
        .set("y", y)
        .set("width", width)
        .set("height", height)
        .set("fill", colour)
}
