//! Compares the two pools. A difference passes only as one of those that docs/java.md lists, and
//! only in the circumstances that cause it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, bail, ensure};
use pool_executors::RunState;
use pool_proof::{Answer, Body, Fate, Handle, PolicyKind, QueueKind, Setup, Step, View};

use crate::generate::Script;
use crate::java::Seen;

#[derive(Default)]
pub(crate) struct Tally {
    scripts: u64,
    steps: usize,
    tasks: usize,
    deliberate: BTreeMap<Deliberate, u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Deliberate {
    DiscardSettles,
    ShutdownNowSettles,
    HandedBackAfterShutdown,
    NoVictim,
    CancelFreesSlot,
    CancelledIsNotCompleted,
    UnreachableMax,
}

impl Tally {
    pub(crate) fn compare(&mut self, script: &Script, java: &[Seen]) -> anyhow::Result<()> {
        // Each difference with its task or step, so that one that lasts is counted once.
        let mut found: BTreeSet<(Deliberate, usize)> = BTreeSet::new();
        let mut came_late: Vec<bool> = Vec::new();
        for (index, ((step, ours), theirs)) in script.steps.iter().zip(java).enumerate() {
            came_late.resize(ours.tasks.len(), ours.state != RunState::Running);
            let compared =
                compare_pools(script.setup, *step, ours, theirs).and_then(|difference| {
                    found.extend(difference.map(|it| (it, index)));
                    compare_tasks(script.setup, &came_late, ours, theirs, &mut found)
                });
            compared.with_context(|| {
                let steps: Vec<Step> = script.steps[..=index].iter().map(|it| it.0).collect();
                let setup: Setup = script.setup;
                format!("{setup:?}\n{steps:?}\nours: {ours:?}\nJava: {theirs:?}")
            })?;
        }
        let last: &Seen = java.last().context("the script is empty")?;
        ensure!(
            last.figures.starts_with("Terminated"),
            "neither pool terminated"
        );
        let in_java = [
            (Deliberate::CancelFreesSlot, last.removed),
            (Deliberate::CancelledIsNotCompleted, last.husks),
        ];
        for (difference, count) in found.into_iter().map(|(it, _)| (it, 1)).chain(in_java) {
            *self.deliberate.entry(difference).or_default() += count;
        }
        self.scripts += 1;
        self.steps += script.steps.len();
        self.tasks += last.tasks.len();
        Ok(())
    }
}

fn compare_pools(
    setup: Setup,
    step: Step,
    ours: &View,
    theirs: &Seen,
) -> anyhow::Result<Option<Deliberate>> {
    let figures: String = format!(
        "{:?} workers {} largest {} active {} queued {}",
        ours.state, ours.workers, ours.largest, ours.active, ours.queued
    );
    ensure!(figures == theirs.figures, "the figures differ");
    ensure!(
        ours.completed + theirs.husks == theirs.completed,
        "the completed counts differ"
    );
    match (step, &ours.answer, theirs.answer.as_str()) {
        (_, ours, theirs) if format!("{ours:?}") == theirs => Ok(None),
        (Step::Resize(core, max), Answer::Took(false), "WouldTake")
            if setup.queue.capacity().is_none() && max > core.max(1) =>
        {
            Ok(Some(Deliberate::UnreachableMax))
        }
        _ => bail!("the step's answers differ"),
    }
}

fn compare_tasks(
    setup: Setup,
    came_late: &[bool],
    ours: &View,
    theirs: &Seen,
    found: &mut BTreeSet<(Deliberate, usize)>,
) -> anyhow::Result<()> {
    ensure!(
        ours.tasks.len() == theirs.tasks.len(),
        "the numbers of tasks differ"
    );
    let evicts: bool = setup.policy == PolicyKind::DiscardOldest;
    for (task, (&Fate(body, handle), theirs)) in ours.tasks.iter().zip(&theirs.tasks).enumerate() {
        let difference: Deliberate = match (body, handle, theirs.as_str()) {
            _ if format!("{body:?}/{handle:?}") == *theirs => continue,
            (Body::Dropped, Handle::Discarded, "Dropped/Open")
                if !came_late[task] && (evicts || setup.policy == PolicyKind::Discard) =>
            {
                Deliberate::DiscardSettles
            }
            (Body::Dropped, Handle::ShutDown, "Returned/Open") => Deliberate::ShutdownNowSettles,
            (Body::Refused, Handle::Absent, "Dropped/Open" | "Dropped/Absent")
                if came_late[task] && setup.policy != PolicyKind::Abort =>
            {
                Deliberate::HandedBackAfterShutdown
            }
            (Body::Refused, Handle::Absent, "StackOverflow/Absent")
                if evicts && setup.queue == QueueKind::Synchronous =>
            {
                Deliberate::NoVictim
            }
            _ => bail!("task {task} is {body:?}/{handle:?} here and {theirs} in Java"),
        };
        found.insert((difference, task));
    }
    Ok(())
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            scripts,
            steps,
            tasks,
            ..
        } = self;
        writeln!(
            f,
            "{scripts} scripts, {steps} steps, {tasks} tasks, and only deliberate differences"
        )?;
        for (difference, count) in &self.deliberate {
            let what: &str = match difference {
                Deliberate::DiscardSettles => "a discarded task's handle is settled",
                Deliberate::ShutdownNowSettles => "shutdown_now settles a queued task's handle",
                Deliberate::HandedBackAfterShutdown => {
                    "a task is handed back after shutdown, not dropped"
                }
                Deliberate::NoVictim => "DiscardOldest with no victim hands the task back",
                Deliberate::CancelFreesSlot => "a cancelled task frees its slot",
                Deliberate::CancelledIsNotCompleted => {
                    "a cancelled task is not counted as completed"
                }
                Deliberate::UnreachableMax => "a max size that cannot be reached is refused",
            };
            writeln!(f, "{count:>8}  {what}")?;
        }
        Ok(())
    }
}
