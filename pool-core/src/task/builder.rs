//! Per-task options.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::options::Options;
use super::{Home, Task, TaskHandle, TaskInfo};
use crate::engine::Engine;
use crate::{PoolHandle, Reason, Rejected, RejectionPolicy, sync};

/// Submits one task with options. Made by [`PoolHandle::task`].
#[must_use = "nothing is submitted until `execute` or `submit` is called"]
#[derive(Clone)]
pub struct TaskBuilder<'a> {
    pub(crate) pool: &'a PoolHandle,
    pub(crate) options: Options,
    pub(crate) policy: Option<&'a dyn RejectionPolicy>,
}

impl<'a> TaskBuilder<'a> {
    /// Names the task, for errors, hooks and reports.
    #[inline]
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.options.name = Some(name.into());
        self
    }

    /// Sets the priority, for a queue that orders by it. Higher runs first; the default is 0.
    #[inline]
    pub fn priority(mut self, priority: i32) -> Self {
        self.options.priority = priority;
        self
    }

    /// Sets a deadline. If it passes while the task is queued, the task never runs and its handle
    /// says [`Expired`](crate::JoinError::Expired). If the task is running by then, it gets the
    /// [cancel signal](crate::cancel), and its handle still gets what it returns. A wait for room
    /// in the queue ends at the deadline too.
    #[inline]
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.options.deadline = Some(deadline);
        self
    }

    /// Sets the [`deadline`](Self::deadline) to `limit` from now. `Duration::MAX` means none.
    #[inline]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.deadline = sync::deadline_after(limit);
        self
    }

    /// Uses `policy` instead of the pool's own if there is no room for this task.
    #[inline]
    pub fn policy(mut self, policy: &'a dyn RejectionPolicy) -> Self {
        self.policy = Some(policy);
        self
    }

    /// As [`PoolHandle::execute`], with these options.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    pub fn execute(self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        if self.options.deadline.is_some() {
            return self.submit(code).map(drop);
        }
        let (pool, policy) = (self.pool, self.policy);
        let info: TaskInfo = self.into_info();
        pool.engine.execute(Task::plain(code, info), policy)
    }

    /// As [`PoolHandle::submit`], with these options.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    pub fn submit<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (pool, policy) = (self.pool, self.policy);
        let (task, handle) = self.make_with_handle(code, pool.home())?;
        pool.engine.execute(task, policy)?;
        Ok(free_slot_if_expired(handle))
    }

    /// As [`PoolHandle::submit_async`], with these options.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    pub async fn submit_async<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        let pool: &PoolHandle = self.pool;
        let (task, handle) = self.make_with_handle(code, pool.home())?;
        pool.engine.execute_async(task).await?;
        Ok(free_slot_if_expired(handle))
    }

    #[inline]
    pub(crate) fn new(pool: &'a PoolHandle, site: &'static Location<'static>) -> Self {
        Self {
            pool,
            options: Options::at(site),
            policy: None,
        }
    }

    #[inline]
    pub(crate) fn make(self, code: impl FnOnce() + Send + 'static) -> Result<Task, Rejected> {
        // The timer reaches a task through its cell, which only a task with a handle has.
        if self.options.deadline.is_some() {
            let home: Home = self.pool.home();
            return Ok(self.make_with_handle(code, home)?.0);
        }
        Ok(Task::plain(code, self.into_info()))
    }

    #[inline(always)]
    pub(crate) fn make_with_handle<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
        home: Home,
    ) -> Result<(Task, TaskHandle<T>), Rejected> {
        let (engine, deadline): (&Engine, _) = (&self.pool.engine, self.options.deadline);
        let (task, handle) = Task::shared(code, self.into_info(), home);
        match deadline {
            Some(deadline) => Ok((arm(engine, task, handle.canceller(), deadline)?, handle)),
            None => Ok((task, handle)),
        }
    }

    #[inline]
    pub(crate) fn into_info(self) -> TaskInfo {
        self.options.into_info(&self.pool.engine)
    }
}

/// The timer cannot take a task out of the queue if it expires on its way in.
#[inline]
fn free_slot_if_expired<T>(handle: TaskHandle<T>) -> TaskHandle<T> {
    let deadline: Option<Instant> = handle.info().deadline();
    if deadline.is_some() && handle.cell().state().is_claimed() && sync::has_passed(deadline) {
        handle.home().remove(handle.cell());
    }
    handle
}

fn arm(
    engine: &Engine,
    task: Task,
    canceller: super::Canceller,
    deadline: Instant,
) -> Result<Task, Rejected> {
    match engine.expire_at(deadline, canceller) {
        Ok(()) => Ok(task),
        Err(_) if !engine.ctl.load().is_running() => {
            Err(engine.reject(task, Reason::ShutDown, None))
        }
        Err(error) => Err(engine.reject(task, Reason::NoThread, Some(error))),
    }
}

impl fmt::Debug for TaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("name", &self.options.name)
            .field("priority", &self.options.priority)
            .field("deadline", &self.options.deadline)
            .finish_non_exhaustive()
    }
}
