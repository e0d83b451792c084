//! Segments that take no more tasks, and wait for their turn.

use std::collections::VecDeque;

use pool_core::__private::Segment;
use pool_core::{Task, TaskKey};

/// Places that it keeps when it is empty.
const KEPT: usize = 8;

/// Oldest first, and so in order of id. None is empty.
#[derive(Default)]
pub(crate) struct Sealed(VecDeque<Segment>);

impl Sealed {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn push(&mut self, mut segment: Segment) {
        compact(&mut segment);
        if !segment.tasks.is_empty() {
            self.0.push_back(segment);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Segment> {
        self.take(0)
    }

    /// Takes the oldest task.
    #[inline(always)]
    pub(crate) fn pop_task(&mut self) -> Option<Task> {
        match self.0.front_mut()? {
            first if first.tasks.len() > 1 => first.tasks.pop(),
            _ => self.pop()?.tasks.pop(),
        }
    }

    pub(crate) fn remove(&mut self, key: TaskKey<'_>) -> Option<Task> {
        let index: usize = (self.0.binary_search_by_key(&key.position(), |it| it.id)).ok()?;
        let task: Task = self.0[index].tasks.remove(key)?;
        match self.0[index].tasks.is_empty() {
            true => drop(self.take(index)),
            false => compact(&mut self.0[index]),
        }
        Some(task)
    }

    fn take(&mut self, index: usize) -> Option<Segment> {
        let segment: Segment = self.0.remove(index)?;
        if self.is_empty() {
            self.0.shrink_to(KEPT);
        }
        Some(segment)
    }
}

/// Keeps a few tasks from holding on to a whole segment's memory.
pub(crate) fn compact(segment: &mut Segment) {
    if segment.tasks.is_sparse() {
        segment.tasks.shrink_to_fit(segment.id);
    }
}
