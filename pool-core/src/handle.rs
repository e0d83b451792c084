//! Submitting to a pool and observing it.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::context::{self, Role};
use crate::engine::{Engine, OwnPolicy, Under};
use crate::task::{Home, cell};
use crate::{
    Abort, Rejected, RunState, Settings, Stats, TaskBuilder, TaskHandle, TaskInfo, Tracking,
    WorkerInfo, sync,
};

/// Submits tasks to a pool and observes it. It is cheap to clone, and does not keep the pool
/// running: once the [`ThreadPool`](crate::ThreadPool) is dropped, submits fail as shut down.
///
/// A task gets a new worker if the pool is below its core size, else a place in the queue, else a
/// new worker if the pool is below its max size. [`Growth`](crate::Growth) can swap the last two.
/// If all three fail, the [`RejectionPolicy`](crate::RejectionPolicy) decides.
#[derive(Clone)]
pub struct PoolHandle {
    pub(crate) engine: Arc<Engine>,
}

impl PoolHandle {
    /// The pool whose task or hook this thread is running, if any.
    pub fn current() -> Option<Self> {
        context::with_roles(|mut roles| roles.find_map(Role::engine).map(Engine::handle))
    }

    /// Runs `code` on the pool. A panic in it is counted and reaches the hooks.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    #[track_caller]
    pub fn execute(&self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        (self.engine).execute_code(code, Location::caller(), OwnPolicy)
    }

    /// Runs `code` on the pool, and returns a handle to its result.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    #[track_caller]
    pub fn submit<T: Send + 'static>(
        &self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        self.submit_under(code, self.describe(), OwnPolicy)
    }

    /// As [`execute`](Self::execute), but it skips the policy, and so never waits for room.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    #[track_caller]
    pub fn try_execute(&self, code: impl FnOnce() + Send + 'static) -> Result<(), Rejected> {
        self.engine.execute_code(code, Location::caller(), Abort)
    }

    /// As [`submit`](Self::submit), but it skips the policy, and so never waits for room.
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[inline]
    #[track_caller]
    pub fn try_submit<T: Send + 'static>(
        &self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> Result<TaskHandle<T>, Rejected> {
        self.submit_under(code, self.describe(), Abort)
    }

    /// As [`submit`](Self::submit), for async code on any runtime. It skips the policy and awaits
    /// room instead, so it neither blocks the runtime's thread nor runs the task on it.
    ///
    /// Dropping the future before it is ready drops the task unrun. For a time limit, give the task
    /// a [deadline](TaskBuilder::deadline).
    ///
    /// # Errors
    ///
    /// [`Rejected`] gives back a task that was not accepted.
    #[track_caller]
    pub fn submit_async<T: Send + 'static>(
        &self,
        code: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = Result<TaskHandle<T>, Rejected>> + Send {
        self.task().submit_async(code)
    }

    /// Starts describing a task with a name, a priority, a deadline or a policy of its own.
    ///
    /// ```
    /// # fn run(pool: &pool_core::PoolHandle) -> Result<(), Box<dyn std::error::Error>> {
    /// let limit = std::time::Duration::from_secs(2);
    /// let report = pool.task().name("report").timeout(limit).submit(|| "done")?;
    /// # Ok(()) }
    /// ```
    #[inline]
    #[track_caller]
    pub fn task(&self) -> TaskBuilder<'_> {
        TaskBuilder::new(self, Location::caller())
    }

    /// The pool's name.
    pub fn name(&self) -> &str {
        &self.engine.name
    }

    /// Where the pool is in its life.
    #[inline]
    pub fn state(&self) -> RunState {
        self.engine.ctl.load().state()
    }

    /// The pool's sizes and limits.
    pub fn settings(&self) -> Settings {
        self.engine.settings()
    }

    /// The pool's figures.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// The pool's workers and overflow threads, oldest first. They show their tasks while
    /// [`track_tasks`](Self::track_tasks), the policy or the hooks ask for that.
    pub fn workers(&self) -> Vec<WorkerInfo> {
        (self.engine.slots().into_iter().map(WorkerInfo::of)).collect()
    }

    /// Has workers note which task they run and since when, at the cost of a clock read for each.
    pub fn track_tasks(&self) -> Tracking {
        Tracking::new(Arc::clone(&self.engine))
    }

    /// Waits until no task is queued or running, including those that tasks submit meanwhile.
    ///
    /// In the pool's own tasks and hooks that could never come about, so there it returns `false`
    /// at once. Everywhere else it returns `true`.
    pub fn wait_idle(&self) -> bool {
        self.engine.wait_idle()
    }

    /// Waits at most `limit` for the pool to terminate, and says whether it has. By then every
    /// thread that the pool started has been joined. It does not start a shutdown.
    ///
    /// In the pool's own tasks and hooks it returns `false` at once.
    pub fn await_termination(&self, limit: Duration) -> bool {
        self.engine.await_termination(sync::deadline_after(limit))
    }

    /// As [`await_termination`](Self::await_termination) with no limit, for async code.
    pub async fn terminated(&self) {
        self.engine.terminated().await;
    }

    #[inline]
    pub(crate) fn home(&self) -> Home {
        Home::of(&self.engine)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn describe(&self) -> TaskInfo {
        self.engine.describe(Location::caller())
    }

    #[inline(always)]
    pub(crate) fn submit_under<T: Send + 'static>(
        &self,
        code: impl FnOnce() -> T + Send + 'static,
        info: TaskInfo,
        under: impl Under,
    ) -> Result<TaskHandle<T>, Rejected> {
        let (ticket, receiver) = cell::new(code, info.clone(), self.home());
        let handle: TaskHandle<T> = TaskHandle::new(receiver);
        self.engine.execute_ticket(ticket, info, under)?;
        Ok(handle)
    }
}

impl fmt::Debug for PoolHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolHandle")
            .field("name", &self.name())
            .field("stats", &self.stats())
            .finish()
    }
}
