use pool_core::{Task, WorkQueue};

/// A queue that holds nothing: each task goes straight to a free worker, or to a new one.
///
/// A worker is free from the moment its last task's handle is settled, so a submit that follows a
/// join is never refused.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SynchronousQueue;

impl SynchronousQueue {
    /// Makes the queue.
    pub fn new() -> Self {
        Self
    }
}

impl WorkQueue for SynchronousQueue {
    fn offer(&self, task: Task) -> Result<(), Task> {
        Err(task)
    }

    fn poll(&self) -> Option<Task> {
        None
    }

    fn close(&self) {}

    fn len(&self) -> usize {
        0
    }

    fn capacity(&self) -> Option<usize> {
        Some(0)
    }
}
