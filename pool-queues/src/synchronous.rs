use pool_core::{Task, WorkQueue};

/// A queue that holds nothing: each task goes straight to a free worker, or to a new one.
///
/// A worker is free by the time its task's value or panic reaches the handle, so a submit that
/// follows such a join finds it free, unless another submit comes first. A handle that is cancelled
/// or expires is settled at once, while the task may still hold its worker.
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
