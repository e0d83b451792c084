//! One lane's waiting tasks, any of which can be taken out in constant time.

use std::collections::VecDeque;

use pool_core::{Task, TaskKey};

/// Places that a line may keep beyond its need.
const SLACK: usize = 16;

/// A task's position has the lane's tag in its upper half, and its number in the lower.
#[derive(Default)]
pub(super) struct Line {
    /// `None` only if the line is empty. Apart from the rest, so that one task costs no allocation.
    head: Option<Task>,
    /// With gaps where tasks were taken out.
    rest: VecDeque<Option<Task>>,
    /// The head's number. Numbers wrap.
    first: u32,
    gaps: u32,
}

/// The tag that the task was pushed with.
pub(super) fn tag_of(key: TaskKey<'_>) -> u32 {
    (key.position() >> 32) as u32
}

impl Line {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.places() - self.gaps as usize
    }

    #[inline]
    pub(super) fn head(&self) -> Option<&Task> {
        self.head.as_ref()
    }

    #[inline]
    pub(super) fn push(&mut self, task: Task, tag: u32) {
        let number: u32 = self.first.wrapping_add(self.places() as u32);
        task.set_position(u64::from(tag) << 32 | u64::from(number));
        match self.head {
            None => self.head = Some(task),
            Some(_) => self.rest.push_back(Some(task)),
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Task> {
        let task: Task = self.head.take()?;
        self.first = self.first.wrapping_add(1);
        while let Some(next) = self.rest.pop_front() {
            if next.is_some() {
                self.head = next;
                break;
            }
            self.first = self.first.wrapping_add(1);
            self.gaps -= 1;
        }
        if self.rest.capacity() > (self.rest.len() + SLACK) * 8 {
            self.rest.shrink_to(self.rest.len() * 2);
        }
        Some(task)
    }

    /// How many places are ahead of the task, if it is here.
    pub(super) fn find(&self, key: TaskKey<'_>) -> Option<usize> {
        let ahead: usize = (key.position() as u32).wrapping_sub(self.first) as usize;
        let place: &Option<Task> = match ahead {
            0 => &self.head,
            _ => self.rest.get(ahead - 1)?,
        };
        key.matches(place.as_ref()?).then_some(ahead)
    }

    /// Takes out the task that [`find`](Self::find) found.
    pub(super) fn remove(&mut self, ahead: usize, tag: u32) -> Option<Task> {
        if ahead == 0 {
            return self.pop();
        }
        let task: Task = self.rest[ahead - 1].take()?;
        self.gaps += 1;
        if self.gaps as usize > self.len() + SLACK {
            self.gaps = 0;
            for task in std::mem::take(&mut self.rest).into_iter().flatten() {
                self.push(task, tag);
            }
        }
        Some(task)
    }

    #[inline]
    fn places(&self) -> usize {
        usize::from(self.head.is_some()) + self.rest.len()
    }
}
