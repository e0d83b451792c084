//! What goes into one commit.

use std::{collections::VecDeque, time::Instant};

use crate::{Error, MAX_BATCH_BYTES, NewTask, Submitted, error::Result, lifecycle::Change};

/// A batch takes no further submit once it has this many tasks.
const FULL_AT: usize = 10_000;

/// One call's tasks, which are stored all together or not at all.
pub(crate) struct Submit {
    pub(crate) tasks: Vec<NewTask>,
    pub(crate) bytes: usize,
    pub(crate) deadline: Instant,
    pub(crate) reply: oneshot::Sender<Result<Vec<Submitted>>>,
}

impl Submit {
    pub(super) fn refuse(self, error: &Error) {
        let _ = self.reply.send(Err(error.clone()));
    }
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) submits: Vec<Submit>,
    pub(super) changes: Vec<Change>,
    /// Whether the feeder does its upkeep and claims.
    pub(super) fetch: bool,
    /// How many more changes the side connection is writing meanwhile.
    pub(super) on_the_side: usize,
}

impl Batch {
    pub(super) fn fill_from(&mut self, waiting: &mut VecDeque<Submit>) {
        let (mut tasks, mut bytes): (usize, usize) = (0, 0);
        while tasks < FULL_AT
            && bytes < MAX_BATCH_BYTES
            && let Some(submit) = waiting.pop_front()
        {
            tasks += submit.tasks.len();
            bytes += submit.bytes;
            self.submits.push(submit);
        }
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = &NewTask> {
        self.submits.iter().flat_map(|submit| &submit.tasks)
    }

    /// How many parts could each be committed without the others.
    pub(super) fn parts(&self) -> usize {
        self.submits.len() + self.changes.len() + usize::from(self.fetch)
    }

    pub(super) fn involves_feeder(&self) -> bool {
        self.parts() > self.submits.len()
    }

    /// Splits off the later half of two or more parts.
    pub(super) fn split_off(&mut self) -> Self {
        let half: usize = self.parts() / 2;
        let submits: usize = half.min(self.submits.len());
        Self {
            submits: self.submits.split_off(submits),
            changes: self.changes.split_off(half - submits),
            fetch: std::mem::take(&mut self.fetch),
            on_the_side: self.on_the_side,
        }
    }
}
