use std::panic::Location;
use std::sync::Arc;

use crate::task::Home;
use crate::{PoolHandle, Rejected, Task, TaskBuilder, TaskHandle, ThreadPool};

/// Something that runs tasks. Take a `&dyn Executor` to leave the choice of pool to your caller.
///
/// ```
/// use pool_core::{Executor, Rejected, Task};
///
/// /// Runs each task at once, which can make a test easier to follow.
/// struct Inline;
///
/// impl Executor for Inline {
///     fn execute_task(&self, task: Task) -> Result<(), Rejected> {
///         task.run();
///         Ok(())
///     }
/// }
///
/// let executor: &dyn Executor = &Inline;
/// assert_eq!(executor.submit(|| 6 * 7)?.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Executor: Send + Sync {
    /// Accepts a task, such as one that a [`Rejected`] gave back.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    fn execute_task(&self, task: Task) -> Result<(), Rejected>;

    /// The pool that queues the tasks, if there is one. A wrapper passes this on, so that cancelling
    /// frees a slot and joining from a worker cannot starve the pool.
    fn pool(&self) -> Option<&PoolHandle> {
        None
    }
}

impl dyn Executor + '_ {
    /// As [`PoolHandle::execute`].
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    #[track_caller]
    pub fn execute(&self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.execute_task(Task::new(code))
    }

    /// As [`PoolHandle::submit`].
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[track_caller]
    pub fn submit<T: Send + 'static>(
        &self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (info, home) = match self.pool() {
            Some(pool) => (pool.task().into_info(), pool.home()),
            None => (crate::TaskInfo::at(Location::caller()), Home::NOWHERE),
        };
        let (task, handle) = Task::shared(code, info, home);
        self.execute_task(task).map(|()| handle)
    }
}

impl Executor for PoolHandle {
    #[inline]
    fn execute_task(&self, mut task: Task) -> Result<(), Rejected> {
        // A task that was made away from the pool lacks what the pool's hooks ask for.
        if self.engine.hooks.watch_submits() && task.info.is_plain() {
            let mut options: TaskBuilder<'_> = TaskBuilder::new(self, task.info.site());
            if let Some(name) = task.info.details().and_then(|it| it.name.clone()) {
                options = options.name(name);
            }
            task.info = options.priority(task.info.priority()).into_info();
        }
        self.engine.execute(task, None)
    }

    fn pool(&self) -> Option<&PoolHandle> {
        Some(self)
    }
}

impl Executor for ThreadPool {
    #[inline]
    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        (**self).execute_task(task)
    }

    fn pool(&self) -> Option<&PoolHandle> {
        Some(self)
    }
}

impl<E: Executor + ?Sized> Executor for Arc<E> {
    fn execute_task(&self, task: Task) -> Result<(), Rejected> {
        (**self).execute_task(task)
    }

    fn pool(&self) -> Option<&PoolHandle> {
        (**self).pool()
    }
}
