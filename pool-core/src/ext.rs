//! For executors that keep tasks themselves and run them on a pool, as the scheduler and keyed
//! lanes do.
//!
//! Such an executor makes its tasks with [`task`] and [`task_with_handle`], keeps them in a
//! [`Backlog`], and hears of shutdown as a [`Tenant`]. To get a worker it [`resume`]s a [`carrier`]
//! that calls [`run`].

mod room;
mod series;
mod ticket;

use std::io;
use std::panic::Location;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub use room::Room;
pub use series::Series;
pub use ticket::Ticket;

use crate::context::{self, Role};
use crate::engine::Callback;
pub use crate::engine::{Alarm, Closing, Hold, Tenant};
use crate::task::Home;
use crate::task::closure::Closure;
use crate::{PoolHandle, Reason, Rejected, Task, TaskBuilder, TaskHandle, TaskInfo, TaskKey};

/// Where an executor keeps tasks that have handles, so that the handles can reach them.
pub trait Backlog: Send + Sync + 'static {
    /// The pool that will run the tasks.
    fn pool(&self) -> &PoolHandle;

    /// Takes out a task that was cancelled, has expired, or is being run by its joiner. Only
    /// its husk is left, which the backlog may return or drop itself.
    fn remove(&self, key: TaskKey<'_>) -> Option<Task>;

    /// A worker of the pool is about to wait for this task, which has not started.
    fn help(&self, key: TaskKey<'_>) -> Help;
}

/// How a worker that joins a task in a [`Backlog`] can avoid starving its pool.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Help {
    /// The worker may run the task now.
    RunIt,
    /// The backlog has just [`run`] the task on this thread, or something else has changed.
    AskAgain,
    /// The task is not due. Ask again at this time, if there is one.
    NotBefore(Option<Instant>),
    /// The task must wait for whoever is [`holding`] this token, or for a free worker.
    Behind(usize),
}

impl Help {
    /// The answer for a task whose backlog has no reason of its own to hold it back.
    pub fn as_if_queued(pool: &PoolHandle) -> Self {
        match pool.engine.ordered {
            true => Self::Behind(pool.engine.id()),
            false => Self::RunIt,
        }
    }
}

/// Has the pool tell `tenant` of its shutdown, if the tenant is still alive then.
pub fn register(pool: &PoolHandle, tenant: Weak<dyn Tenant>) {
    pool.engine.add_tenant(tenant);
}

/// Notes that the task will be held back for `delay`, so that hooks do not take that time for a
/// wait in the queue.
#[inline]
pub fn delayed(mut options: TaskBuilder<'_>, delay: Duration) -> TaskBuilder<'_> {
    options.options.delay = delay;
    options
}

/// Makes a task with the builder's options, and does not submit it.
///
/// # Errors
///
/// If it has a deadline and the pool's timer cannot start.
#[inline]
pub fn task(
    options: TaskBuilder<'_>,
    code: impl FnOnce() + Send + 'static,
) -> Result<Task, Rejected> {
    options.make(code)
}

/// As [`task`], with a handle that will look for the task in `backlog`.
///
/// # Errors
///
/// If it has a deadline and the pool's timer cannot start.
#[inline]
pub fn task_with_handle<T: Send + 'static>(
    options: TaskBuilder<'_>,
    backlog: Arc<dyn Backlog>,
    code: impl FnOnce() -> T + Send + 'static,
) -> Result<(Task, TaskHandle<T>), Rejected> {
    options.make_with_handle(code, Home::Backlog(backlog))
}

/// Makes a task that is only a means to [`run`] others. Hooks and stats do not see it run, and
/// `shutdown_now` drops it. Queues, policies and errors take it for the task that `info` describes.
#[inline]
pub fn carrier(info: TaskInfo, code: impl FnOnce() + Send + 'static) -> Task {
    Task::from_closure(Closure::new::<true, _>(code), info)
}

/// Runs a task on this thread: with hooks and stats if the thread is serving `pool`, and otherwise
/// as [`Task::run`] does.
#[inline]
pub fn run(pool: &PoolHandle, task: Task) {
    let mut task: Option<Task> = Some(task);
    context::with_worker_of(&pool.engine, |worker| {
        task.take().map(|task| worker.run_carried(task))
    });
    if let Some(task) = task {
        task.run();
    }
}

/// Runs `code` as the holder of `token`, so that a wait cycle through it is found. A token is the
/// address of something that stays where it is while tasks wait [`Behind`](Help::Behind) it.
#[inline]
pub fn holding<R>(token: usize, code: impl FnOnce() -> R) -> R {
    context::enter(Role::Holding(token), code)
}

/// Whether this thread is [`holding`] the token.
pub fn holds(token: usize) -> bool {
    context::with_roles(|mut roles| {
        roles.any(|role| matches!(role, Role::Holding(held) if held == token))
    })
}

/// Queues `code`, as a [`carrier`] for work that was accepted earlier. It ignores the bound and the
/// policy, is never evicted, takes turns with the queue, and is allowed after `shutdown`. After
/// `shutdown_now` it is dropped.
///
/// `lock` is the caller's guard. It is dropped once the carrier is queued, so that no one sees the
/// work while the pool looks idle, and before a thread factory can be called.
#[track_caller]
pub fn resume(pool: &PoolHandle, code: impl FnOnce() + Send + 'static, lock: impl Sized) {
    let carrier: Task = carrier(TaskInfo::at(Location::caller()), code);
    drop(pool.engine.resume_and_unlock(carrier, lock));
}

/// How many tasks and carriers wait for a worker.
#[inline]
pub fn queued(pool: &PoolHandle) -> usize {
    pool.engine.queued()
}

/// Starts a worker if the pool has none. Call it before accepting a task.
///
/// # Errors
///
/// Why the thread could not start.
#[inline]
pub fn ensure_worker(pool: &PoolHandle) -> io::Result<()> {
    pool.engine.ensure_first_worker()
}

/// Whether only the husk is left of a task that was cancelled or has expired.
#[inline]
pub fn is_spent(task: &Task) -> bool {
    task.is_spent()
}

/// Hands a task back in the pool's name. The pool counts it and tells its hooks.
pub fn reject(pool: &PoolHandle, task: Task, reason: Reason, cause: Option<io::Error>) -> Rejected {
    pool.engine.reject(task, reason, cause)
}

/// Calls `callback` on the pool's timer thread at `time`. It must be quick, since the thread serves
/// every deadline. If the pool terminates first, as it does where there is no time, the callback is
/// dropped then.
///
/// # Errors
///
/// If the pool has terminated, or the timer thread cannot start.
pub fn alarm(
    pool: &PoolHandle,
    time: Option<Instant>,
    callback: impl FnOnce() + Send + 'static,
) -> io::Result<Alarm> {
    pool.engine
        .set_alarm(time, Callback::Call(Box::new(callback)))
}
