//! A task that waits for long, kept in one word.

use std::fmt;

use crate::task::state::Fate;
use crate::task::{Body, cell};
use crate::{Task, TaskInfo};

/// A task with a handle, in a fifth of the room. Dropping it is as dropping the [`Task`].
pub struct Ticket(pub(super) cell::Ticket);

impl Ticket {
    /// Shrinks a task from [`task_with_handle`](super::task_with_handle).
    ///
    /// # Panics
    ///
    /// If the task was made without a handle.
    #[inline]
    pub fn new(task: Task) -> Self {
        match task.body {
            Body::Shared(ticket) => Self(ticket),
            Body::Plain(_) => panic!("only a task that was made with a handle has a ticket"),
        }
    }

    /// The task again.
    #[inline]
    pub fn into_task(self) -> Task {
        let info: TaskInfo = self.info().clone();
        let body: Body = Body::Shared(self.0);
        Task { body, info }
    }

    /// The task's name, priority, deadline and submit site.
    #[inline]
    pub fn info(&self) -> &TaskInfo {
        &self.0.cell().info
    }

    /// As [`Task::set_position`].
    #[inline]
    pub fn set_position(&self, position: u64) {
        self.0.cell().set_position(position);
    }

    /// Whether the task has been cancelled, or has expired.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.0.cell().state().is_claimed()
    }

    /// Drops the task unrun, and settles its handle as shut down. Never panics.
    pub fn shut_down(self) {
        self.into_task().abandon(Fate::ShutDown);
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(self.info()).finish()
    }
}
