//! What the nodes said they did, checked against what the database ends up with.

use std::{
    collections::{HashMap, HashSet},
    str::FromStr,
};

use anyhow::{Context, bail, ensure};

/// A line of a node's output. `crash_node` says when each is printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    Acknowledged {
        id: u64,
        payload: u64,
    },
    Started {
        id: u64,
        token: u64,
        crashes: u64,
    },
    Ended {
        id: u64,
        token: u64,
    },
    SetAside,
    /// A task that is done at the end, and the token of the run whose result it holds.
    Done {
        id: u64,
        payload: u64,
        token: u64,
    },
    Reopened {
        count: u64,
    },
}

#[derive(Default)]
pub(super) struct Ledger(Vec<Event>);

impl FromStr for Event {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> anyhow::Result<Self> {
        let mut words = line.split(' ');
        let name: Option<&str> = words.next();
        let numbers: Vec<u64> = words
            .map(str::parse)
            .collect::<Result<_, _>>()
            .unwrap_or_default();
        Ok(match (name, numbers.as_slice()) {
            (Some("acknowledged"), &[id, payload]) => Self::Acknowledged { id, payload },
            (Some("started"), &[id, token, crashes]) => Self::Started { id, token, crashes },
            (Some("ended"), &[id, token]) => Self::Ended { id, token },
            (Some("set-aside"), [_]) => Self::SetAside,
            (Some("done"), &[id, payload, token]) => Self::Done { id, payload, token },
            (Some("reopened"), &[count]) => Self::Reopened { count },
            _ => bail!("a node printed {line:?}"),
        })
    }
}

/// Whether a process died inside the run of a task that had met no crash before.
pub(super) fn cuts_a_run_short(events: &[Event]) -> bool {
    events.iter().any(|event| {
        matches!(*event, Event::Started { id, token, crashes: 0 } if !events.contains(&Event::Ended { id, token }))
    })
}

impl Ledger {
    pub(super) fn record(&mut self, events: Vec<Event>) {
        self.0.extend(events);
    }

    /// Returns a summary, or the first broken promise.
    pub(super) fn verify(&self) -> anyhow::Result<String> {
        let mut done: HashMap<u64, (u64, u64)> = HashMap::new();
        let mut ended: HashSet<(u64, u64)> = HashSet::new();
        let mut reopened: Option<u64> = None;
        for &event in &self.0 {
            match event {
                Event::Done { id, payload, token } => drop(done.insert(id, (payload, token))),
                Event::Ended { id, token } => drop(ended.insert((id, token))),
                Event::Reopened { count } => reopened = Some(count),
                _ => {}
            }
        }
        let reopened: u64 = reopened.context("the last node did not report")?;
        ensure!(
            reopened == 0,
            "{reopened} rows were written to after they were done"
        );

        let result = |id: u64| {
            done.get(&id)
                .copied()
                .with_context(|| format!("task {id} was lost"))
        };
        let mut runs: HashSet<(u64, u64)> = HashSet::new();
        let (mut acknowledged, mut set_aside): (usize, usize) = (0, 0);
        for &event in &self.0 {
            match event {
                Event::Acknowledged { id, payload } => {
                    ensure!(
                        result(id)?.0 == payload,
                        "task {id} was lost, and its id reused"
                    );
                    acknowledged += 1;
                }
                Event::Started { id, token, .. } => {
                    ensure!(runs.insert((id, token)), "task {id} ran twice on one claim");
                    ensure!(token <= result(id)?.1, "task {id} ran after its completion");
                }
                Event::Done { id, token, .. } => {
                    ensure!(
                        ended.contains(&(id, token)),
                        "task {id} is done, but did not run"
                    );
                }
                Event::SetAside => set_aside += 1,
                _ => {}
            }
        }
        ensure!(acknowledged > 0, "no task was acknowledged");
        let (runs, cut): (usize, usize) = (runs.len(), runs.len() - ended.len());
        Ok(format!(
            "{acknowledged} tasks acknowledged, none lost, none run after its completion; \
             {runs} runs, {cut} cut short; {set_aside} set aside after three kills, then retried"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verify(lines: &str) -> Result<String, String> {
        let events = lines
            .split(", ")
            .map(|line| line.parse().unwrap())
            .collect();
        Ledger(events).verify().map_err(|error| error.to_string())
    }

    #[test]
    fn each_broken_promise_is_found() {
        let good =
            "acknowledged 1 7, started 1 1 0, started 1 2 1, ended 1 2, done 1 7 2, reopened 0";
        assert!(verify(good).unwrap().contains("2 runs, 1 cut short"));
        for (extra, fault) in [
            ("acknowledged 2 8", "task 2 was lost"),
            ("acknowledged 1 8", "its id reused"),
            ("started 1 2 1", "twice on one claim"),
            ("started 1 3 0", "after its completion"),
            ("done 2 8 1", "did not run"),
            ("reopened 1", "after they were done"),
        ] {
            assert!(
                verify(&format!("{good}, {extra}"))
                    .unwrap_err()
                    .contains(fault),
                "{extra}"
            );
        }
    }
}
