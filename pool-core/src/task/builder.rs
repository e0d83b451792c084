//! Per-task options.

use std::borrow::Cow;
use std::fmt;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::info::{Attachments, Details};
use super::{Home, Task, TaskHandle, TaskInfo};
use crate::engine::{Alarm, Engine, Luggage};
use crate::sync::{self, Mutex};
use crate::{Abort, PoolHandle, Reason, Rejected, RejectionPolicy};

/// Submits one task with options. Made by [`PoolHandle::task`].
#[must_use = "nothing is submitted until `execute` or `submit` is called"]
#[derive(Clone)]
pub struct TaskBuilder<'a> {
    pub(crate) pool: &'a PoolHandle,
    site: &'static Location<'static>,
    name: Option<Cow<'static, str>>,
    priority: i32,
    deadline: Option<Instant>,
    pub(crate) policy: Option<&'a dyn RejectionPolicy>,
    /// How long the task is held back on purpose, which is no part of its wait for a worker.
    pub(crate) delay: Duration,
}

impl<'a> TaskBuilder<'a> {
    /// Names the task, for errors, hooks and reports.
    pub fn name(mut self, name: impl Into<Cow<'static, str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the priority, for a queue that orders by it. Higher runs first; the default is 0.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Sets a deadline. If it passes while the task is queued, the task never runs and its handle
    /// says [`Expired`](crate::JoinError::Expired). If the task is running by then, it gets the
    /// [cancel signal](crate::cancel), and its handle still gets what it returns. A wait for room
    /// in the queue ends at the deadline too.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Sets the [`deadline`](Self::deadline) to `limit` from now. `Duration::MAX` means none.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.deadline = sync::deadline_after(limit);
        self
    }

    /// Uses `policy` instead of the pool's own if there is no room for this task.
    pub fn policy(mut self, policy: &'a dyn RejectionPolicy) -> Self {
        self.policy = Some(policy);
        self
    }

    /// As [`PoolHandle::execute`], with these options.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    pub fn execute(self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        if self.deadline.is_some() {
            return self.submit(code).map(drop);
        }
        let (pool, policy) = (self.pool, self.policy);
        pool.engine.execute(self.make(code)?, policy)
    }

    /// As [`PoolHandle::submit`], with these options.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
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
            site,
            name: None,
            priority: 0,
            deadline: None,
            policy: None,
            delay: Duration::ZERO,
        }
    }

    #[inline]
    pub(crate) fn never_waiting(self) -> Self {
        self.policy(&Abort)
    }

    #[inline]
    pub(crate) fn make(self, code: impl FnOnce() + Send + 'static) -> Result<Task, Rejected> {
        // The timer reaches a task through its cell, which only a task with a handle has.
        if self.deadline.is_some() {
            let home: Home = self.pool.home();
            return Ok(self.make_with_handle(code, home)?.0);
        }
        Ok(Task::plain(code, self.into_info()))
    }

    #[inline]
    pub(crate) fn make_with_handle<T: Send + 'static>(
        self,
        code: impl FnOnce() -> T + Send + 'static,
        home: Home,
    ) -> Result<(Task, TaskHandle<T>), Rejected> {
        let (engine, deadline): (&Engine, _) = (&self.pool.engine, self.deadline);
        let (task, handle) = Task::shared(code, self.into_info(), home);
        match deadline {
            Some(deadline) => Ok((arm(engine, task, handle.canceller(), deadline)?, handle)),
            None => Ok((task, handle)),
        }
    }

    #[inline]
    pub(crate) fn into_info(self) -> TaskInfo {
        let has_options: bool =
            self.name.is_some() || self.priority != 0 || self.deadline.is_some();
        let engine: &Engine = &self.pool.engine;
        let luggage: Luggage = engine.hooks.on_submit(engine);
        match has_options || luggage.is_timed || !luggage.contexts.is_empty() {
            true => self.into_details(luggage),
            false => TaskInfo::at(self.site),
        }
    }

    fn into_details(self, Luggage { is_timed, contexts }: Luggage) -> TaskInfo {
        let submitted: Option<Instant> = is_timed.then(sync::now);
        let has_attachments: bool = self.deadline.is_some() || !contexts.is_empty();
        let alarm: Option<Alarm> = None;
        TaskInfo::detailed(Details {
            site: self.site,
            name: self.name,
            priority: self.priority,
            deadline: self.deadline,
            submitted: submitted.and_then(|now| now.checked_add(self.delay)),
            is_passed_over: !is_timed && self.pool.engine.hooks.wants_times(),
            attachments: has_attachments
                .then(|| Box::new(Mutex::new(Attachments { contexts, alarm }))),
        })
    }
}

/// The timer cannot take a task out of the queue if it expires on its way in.
#[inline]
fn free_slot_if_expired<T>(handle: TaskHandle<T>) -> TaskHandle<T> {
    if sync::has_passed(handle.info().deadline()) && handle.cell().state().is_claimed() {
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
    let alarm: Alarm = match engine.set_alarm(Some(deadline), Box::new(move || canceller.expire()))
    {
        Ok(alarm) => alarm,
        Err(_) if !engine.ctl.load().is_running() => {
            return Err(engine.reject(task, Reason::ShutDown, None));
        }
        Err(error) => return Err(engine.reject(task, Reason::NoThread, Some(error))),
    };
    if let Some(attachments) = task.info.attachments() {
        attachments.lock().alarm = Some(alarm);
    }
    Ok(task)
}

impl fmt::Debug for TaskBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskBuilder")
            .field("name", &self.name)
            .field("priority", &self.priority)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}
