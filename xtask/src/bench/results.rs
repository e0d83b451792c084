//! A comparison's figures, as its JSON holds them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use xshell::Shell;

use super::build;
use super::machine::Machine;
use super::protocol::{Figure, Suite, Target};
use super::stats::{Spread, ratios};

#[derive(Serialize, Deserialize)]
pub(super) struct Results {
    pub(super) machine: Machine,
    pub(super) lines: Vec<Line>,
}

/// One figure of one row.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) figure: Figure,
    /// Our value in each round.
    pub(super) ours: Vec<f64>,
    pub(super) peers: Vec<Peer>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Peer {
    pub(super) name: String,
    /// Its value in each round. The sweep drops a peer early if it is far behind the others.
    pub(super) values: Vec<f64>,
    /// Its value over ours, round by round.
    pub(super) ratio: Spread,
}

impl Results {
    /// The name of a suite's reports, without the extension.
    pub(super) fn name(suite: Suite) -> &'static str {
        match suite {
            Suite::Main => "main",
            Suite::Sweep => "sweep",
        }
    }

    /// The suite's last results, if it has been run.
    pub(super) fn load(sh: &Shell, suite: Suite) -> Result<Option<Results>> {
        let path: PathBuf = build::output(sh)
            .join(Self::name(suite))
            .with_extension("json");
        if !path.exists() {
            return Ok(None);
        }
        serde_json::from_str(&sh.read_file(&path)?)
            .with_context(|| format!("cannot read {}", path.display()))
    }
}

impl Line {
    pub(super) fn new(figure: Figure, ours: Vec<f64>, peers: Vec<(String, Vec<f64>)>) -> Line {
        let peers: Vec<Peer> = peers
            .into_iter()
            .map(|(name, values)| Peer {
                ratio: Spread::of(&ratios(&values, &ours)),
                name,
                values,
            })
            .collect();
        Line {
            figure,
            ours,
            peers,
        }
    }

    /// The peer against which ours does worst.
    pub(super) fn rival(&self) -> Option<&Peer> {
        self.peers
            .iter()
            .min_by(|a, b| a.ratio.median.total_cmp(&b.ratio.median))
    }

    /// Whether the target is met; `None` without a target, or without a peer to judge it by.
    pub(super) fn met(&self) -> Option<bool> {
        Some(match self.figure.target {
            Target::Times(times) => self.rival()?.ratio.median >= times,
            Target::Within(percent) => self.rival()?.ratio.median * (1.0 + percent / 100.0) >= 1.0,
            Target::AtMost(limit) => Spread::of(&self.ours).median <= limit,
            Target::None => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(target: Target) -> Line {
        let [label, work, key, unit] = Default::default();
        Line::new(
            Figure {
                label,
                work,
                key,
                unit,
                target,
            },
            vec![10.0, 30.0, 100.0],
            vec![
                ("slow".into(), vec![50.0, 150.0, 500.0]),
                ("near".into(), vec![9.0, 60.0, 96.0]),
            ],
        )
    }

    #[test]
    fn ratios_pair_each_round_with_the_same_round() {
        let line = line(Target::None);
        let rival = line.rival().unwrap();
        assert_eq!(rival.name, "near");
        assert_eq!(
            rival.ratio,
            Spread {
                median: 0.96,
                low: 0.9,
                high: 2.0
            }
        );
    }

    #[test]
    fn targets_are_judged_by_the_median() {
        assert_eq!(line(Target::Times(1.0)).met(), Some(false));
        assert_eq!(line(Target::Within(5.0)).met(), Some(true));
        assert_eq!(line(Target::Within(3.0)).met(), Some(false));
        assert_eq!(line(Target::AtMost(30.0)).met(), Some(true));
        assert_eq!(line(Target::AtMost(29.0)).met(), Some(false));
    }
}
